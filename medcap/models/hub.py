"""What every use of the `transformers` library shares."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from medcap.errors import require

_ABOUT_THE_FILE = {"architectures", "dtype", "torch_dtype", "id2label", "label2id", "transformers_version"}
_FETCHES_CODE = {"auto_map", "custom_pipelines", "quantization_config"}


@contextmanager
def quiet_transformers(purpose: str) -> Iterator[Any]:
    """The library, without its bars and loading reports. The caller checks for itself what was loaded."""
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
