"""Tells the name of a model on the Hugging Face hub from a path."""

import os
import re

_NAME = re.compile(r"(\w[\w.-]{0,95})/(\w[\w.-]{0,95})(@\w[\w./-]*)?", re.ASCII)
_FILE_ENDINGS = (".ckpt", ".pt", ".pth", ".json", ".yaml", ".safetensors")


def is_hub_name(name: str | os.PathLike[str]) -> bool:
    """Whether it reads `OWNER/NAME` or `OWNER/NAME@REVISION`, and nothing suggests a mistyped path.

    An `OWNER` that is in the working folder, or is medcap's own `outputs`, does, and so does a file's ending.
    """
    found = _NAME.fullmatch(os.fspath(name).replace(os.sep, "/"))
    if found is None:
        return False
    return not (found[1] == "outputs" or os.path.lexists(found[1]) or found[2].endswith(_FILE_ENDINGS))
