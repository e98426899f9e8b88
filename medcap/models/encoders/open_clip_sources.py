"""From an OpenCLIP model's name to its settings and its weights file: on the hub, in a folder or in the library."""

import json
from pathlib import Path
from typing import Any

from medcap.errors import MedcapError, suggest
from medcap.models.hub import WEIGHTS_REMEDY, failing_as

_HUB = "hf-hub:"
_CONFIG_FILE = "open_clip_config.json"
_WEIGHTS_FILES = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")


def check_tag(library: Any, name: str, tag: str | None) -> None:
    if tag is not None and name not in library.list_models():
        _folder(library, name)  # A mistyped name is the likelier fault.
        raise MedcapError(f"{name} has only one set of weights. Leave encoder.tag out.")


def find_settings(library: Any, name: str, tag: str | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """The model's architecture, and what it says of its preprocessing."""
    if name in library.list_models():
        published = {} if tag is None else _published(library, name, tag)
        config = library.get_model_config(name)
        # OpenAI's weights, for one, need another activation than their architecture's name implies.
        return config | ({"quick_gelu": True} if published.get("quick_gelu") else {}), published
    folder = _folder(library, name)
    with failing_as(
        f"Cannot read the OpenCLIP model '{name}'",
        f"Check the name and the network, or give a folder with its {_CONFIG_FILE} as encoder.name.",
    ):
        path = folder / _CONFIG_FILE if folder else _download(library, name, _CONFIG_FILE)
        content = json.loads(path.read_bytes())
        return dict(content["model_cfg"]), dict(content.get("preprocess_cfg") or {})


def find_weights(library: Any, name: str, tag: str | None) -> str:
    """The path of the model's weights, which are downloaded if need be."""
    failure = f"Cannot get the weights of {name}"
    if name in library.list_models():
        published = _published(library, name, tag)
        with failing_as(failure, WEIGHTS_REMEDY):
            return str(library.download_pretrained(published))
    if (folder := _folder(library, name)) is None:
        with failing_as(failure, WEIGHTS_REMEDY):
            return str(_download(library, name))
    for file in _WEIGHTS_FILES:
        if (folder / file).is_file():
            return str(folder / file)
    raise MedcapError(f"{failure}: it has no {' or '.join(_WEIGHTS_FILES)}. Give encoder.weights=FILE.")


def _published(library: Any, name: str, tag: str | None) -> dict[str, Any]:
    if tag is not None and library.is_pretrained_cfg(name, tag):
        return dict(library.get_pretrained_cfg(name, tag))
    if not (tags := library.list_pretrained_tags_by_model(name)):
        raise MedcapError(
            f"OpenCLIP has no published weights for {name}. Leave encoder.tag out, and give "
            "encoder.weights=FILE, or ask for random weights with encoder.pretrained=false."
        )
    fault = "needs an encoder.tag, which names its weights" if tag is None else f"has no encoder.tag={tag}"
    raise MedcapError(f"OpenCLIP's {name} {fault}. {suggest(tag or '', tags)}")


def _folder(library: Any, name: str) -> Path | None:
    """The folder that `name` gives, or None for a model on the hub."""
    folder = None if name.startswith(_HUB) else Path(name.removeprefix("local-dir:")).expanduser()
    if folder is not None and not folder.is_dir():
        raise MedcapError(
            f"encoder.name={name} is neither a folder nor one of OpenCLIP's architectures. "
            f"A model on the hub is named {_HUB}OWNER/MODEL. {suggest(name, library.list_models())}"
        )
    return folder


def _download(library: Any, name: str, file: str = "") -> Path:
    """With no `file`, the library takes the weights, as safetensors where the model has them."""
    return Path(library.download_pretrained({"hf_hub": f"{name.removeprefix(_HUB)}/{file}"}))
