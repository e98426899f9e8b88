"""Helpers for loading pretrained models, from a hub or from a file."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import timm

from medcap.errors import MedcapError, require

_ABOUT_THE_FILE = {"architectures", "dtype", "torch_dtype", "id2label", "label2id", "transformers_version"}
_FETCHES_CODE = {"auto_map", "custom_pipelines", "quantization_config"}
WEIGHTS_REMEDY = (
    "Check the name and the network, give a file with encoder.weights=FILE, choose another encoder=, "
    "or ask for random weights with encoder.pretrained=false."
)


@contextmanager
def failing_as(failure: str, remedy: str) -> Iterator[None]:
    """Turn any error into a `MedcapError`. The hub client raises many kinds, which vary by version."""
    try:
        yield
    except Exception as error:
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise MedcapError(f"{failure}: {reason}\n{remedy}") from error


def read_weights(path: str) -> dict[str, Any]:
    if not Path(path).is_file():
        raise MedcapError(f"encoder.weights: there is no file {path}. A model's folder goes in encoder.name.")
    try:
        return dict(timm.models.load_state_dict(path, weights_only=True))
    except Exception as error:  # Pickle and safetensors each have their own errors.
        raise MedcapError(
            f"Cannot read {path} as weights ({type(error).__name__}). "
            "Give a .safetensors file, or a state dict that torch.save wrote."
        ) from error


@contextmanager
def quiet_transformers(purpose: str) -> Iterator[Any]:
    """Import `transformers`, and silence its progress bars and loading reports. Callers check what was loaded."""
    library = require("transformers", "hf", purpose)
    logging = library.utils.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield library
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def plain_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """A model's architecture as plain values, less whatever could make the library fetch or run code.

    An `attn_implementation`, for one, may name a kernel on the hub.
    """

    def kept(node: dict[str, Any]) -> dict[str, Any]:
        return {
            key: value
            for key, value in node.items()
            if key not in _ABOUT_THE_FILE | _FETCHES_CODE
            and not key.startswith("_")
            and "implementation" not in key
        }

    return dict(json.loads(json.dumps(dict(config), default=str), object_hook=kept))
