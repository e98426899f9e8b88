"""Predict medical concepts and captions from images. Research software: not for diagnosis."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from medcap.aliases import keep_old_modules
from medcap.contracts import Prediction
from medcap.errors import MedcapError

if TYPE_CHECKING:
    from medcap.inference.model import Model

__version__ = "0.1.0"
__all__ = ["MedcapError", "Prediction", "__version__", "load"]


def load(run: str | os.PathLike[str], *, trust: bool = False, device: str = "auto") -> Model:
    """Open a run folder, a checkpoint file or an export for prediction. It needs no data and no network.

    A string `OWNER/NAME` or `OWNER/NAME@REVISION` that is no local path names an export on the Hugging Face hub.
    `trust=True` lets the checkpoint build classes from outside medcap, which runs their code.
    """
    from medcap.inference.model import Model

    if not isinstance(run, str):  # A path object never names a model on the hub.
        run = Path(run).expanduser().absolute()
    return Model.load(run, trust=trust, device=device)


keep_old_modules(__name__)
