"""Predict medical concepts and captions from images. Research software: not for diagnosis."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from medcap.contracts import Prediction
from medcap.errors import MedcapError
from medcap.version import __version__

if TYPE_CHECKING:
    from medcap.inference.model import Model

__all__ = ["MedcapError", "Prediction", "__version__", "load"]


def load(run: str | os.PathLike[str], *, trust: bool = False, device: str = "auto") -> Model:
    """Open a run folder, a checkpoint file or an export for prediction. It needs no data and no network.

    `hf:OWNER/NAME` or `hf:OWNER/NAME@REVISION` downloads an export from the Hugging Face hub.
    `trust=True` lets the checkpoint build classes from outside medcap, which runs their code.
    """
    from medcap.inference.model import Model

    return Model.load(run, trust=trust, device=device)
