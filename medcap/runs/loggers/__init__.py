"""The `logger` group. `history.csv` is always written, and a tracker sends the same values elsewhere."""

from medcap.runs.loggers.base import Tracker
from medcap.runs.loggers.building import build_trackers
from medcap.runs.loggers.tensorboard import TensorBoardTracker
from medcap.runs.loggers.wandb import WandbTracker

__all__ = ["TensorBoardTracker", "Tracker", "WandbTracker", "build_trackers"]
