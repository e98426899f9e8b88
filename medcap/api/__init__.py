"""medcap from Python. Each function takes its command's arguments, as strings, and raises `MedcapError`.

`show=True` also prints what the command prints. Importing this package imports neither torch nor pandas.
"""

from medcap.api.commands import audit, evaluate, export, label, predict, report, score
from medcap.api.results import Audit, Evaluation, Figure, Page
from medcap.api.training import build, save, train
from medcap.errors import MedcapError
from medcap.jobs.finished import Run, Sweep

__all__ = [
    "Audit",
    "Evaluation",
    "Figure",
    "MedcapError",
    "Page",
    "Run",
    "Sweep",
    "audit",
    "build",
    "evaluate",
    "export",
    "label",
    "predict",
    "report",
    "save",
    "score",
    "train",
]
