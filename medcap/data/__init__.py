from medcap.data.demo import Demo as Demo
