# history.csv alone, which the other loggers write too.
_target_: medcap.runs.loggers.Tracker
