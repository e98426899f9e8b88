"""Names of models on the Hugging Face hub."""

import os
import re

HUB_PREFIX = "hf:"
_NAME = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}(@\w[\w./-]*)?", re.ASCII)


def is_on_hub(run: str | os.PathLike[str]) -> bool:
    """Whether a run is asked for from the hub. Anything else is a path, and never leaves the machine."""
    return os.fspath(run).startswith(HUB_PREFIX)


def is_hub_name(name: str) -> bool:
    """Whether it reads `OWNER/NAME` or `OWNER/NAME@REVISION`."""
    return _NAME.fullmatch(name) is not None
