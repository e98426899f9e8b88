"""The `logger` group. `history.csv` is always written, and a tracker sends the same values elsewhere."""

from medcap.app.loggers.base import Tracker

__all__ = ["Tracker"]
