"""The callbacks that turn a module's training into a run folder. The module itself needs none of them."""

from medcap.training.callbacks.checkpointer import Checkpointer
from medcap.training.callbacks.final_validation import FinalValidation
from medcap.training.callbacks.health import EncoderHealth
from medcap.training.callbacks.history import HistoryLogger

__all__ = ["Checkpointer", "EncoderHealth", "FinalValidation", "HistoryLogger"]
