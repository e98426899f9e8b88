"""The `logger` group. `history.csv` is always written, and a tracker sends the same values elsewhere."""

from medcap.app.loggers.base import Tracker
from medcap.app.loggers.tensorboard import TensorBoardTracker
from medcap.app.loggers.wandb import WandbTracker

__all__ = ["TensorBoardTracker", "Tracker", "WandbTracker"]
