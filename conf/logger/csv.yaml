# history.csv alone, which the other loggers write too.
_target_: medcap.app.loggers.Tracker
