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
    """Open a trained model for prediction. A local one needs no data and no network.

    Args:
        run: A run folder, a checkpoint file or an export. `hf:OWNER/NAME` or `hf:OWNER/NAME@REVISION` downloads an
            export from the Hugging Face hub.
        trust: Let the checkpoint build classes from outside medcap, which runs their code.
        device: `auto`, `cpu`, `gpu` or `cuda:N`. `auto` takes a CUDA device if there is one.

    Returns:
        The model, whose `predict` and `explain` take image files, PIL images, arrays or tensors.

    Raises:
        MedcapError: If the model cannot be opened, or the device does not exist.
    """
    from medcap.inference.model import Model

    return Model.load(run, trust=trust, device=device)
