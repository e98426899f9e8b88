"""What BLEURT and image-caption similarity share: fetching a model, and choosing its device."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from medcap.errors import MedcapError, require

BATCH = 16


@contextmanager
def loading(score: str, model: str) -> Iterator[None]:
    try:
        yield
    except MedcapError:
        raise
    except Exception as error:  # The hub client and each file format raise their own kinds.
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise MedcapError(
            f"Cannot load '{model}' for {score}: {reason}\n"
            f"Check the network, or give a folder or another name as {score}_model=."
        ) from error


def model_folder(score: str, model: str) -> Path:
    if (folder := Path(model).expanduser()).is_dir():
        return folder
    return Path(require("huggingface_hub", score, score).snapshot_download(model))


def torch_and_device(device: str | None) -> tuple[Any, str]:
    torch = require("torch", "hf", "This score")
    return torch, device or ("cuda" if torch.cuda.is_available() else "cpu")
