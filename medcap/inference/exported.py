"""The export format: a checkpoint as safetensors and JSON, in a folder or on the Hugging Face hub.

What JSON cannot say is an object with one key that starts with `$`.
"""

import hashlib
import json
import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from medcap.data.cache_home import cache_home
from medcap.errors import MedcapError
from medcap.formats.atomic import write_json
from medcap.formats.hub_names import HUB_PREFIX, is_hub_name
from medcap.models.hub import failing_as
from medcap.permissions import make_private_folder

EXPORT_FORMAT = 1
CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
_FORMAT_KEY = "medcap_export_format"
_CONTAINERS: dict[str, type] = {"$tuple": tuple, "$set": set, "$bytes": bytes}


def export_files(content: Mapping[str, Any]) -> dict[str, bytes]:
    """A checkpoint's content as files, by name. All its text is in `CONFIG`, where it can be read and searched."""
    packer = Packer()
    config = {
        key: packer.pack(content[key], "" if key == "state" else key)
        for key in ("medcap", "scores", "familiarity", "state")
        if key in content
    }
    weights = safetensors.torch.save(packer.tensors, {"format": "pt"})
    config = {_FORMAT_KEY: EXPORT_FORMAT, "weights_sha256": hashlib.sha256(weights).hexdigest(), **config}
    text = json.dumps(config, indent=1, ensure_ascii=False, allow_nan=False) + "\n"
    return {WEIGHTS: weights, CONFIG: text.encode(errors="backslashreplace")}


def read_export(folder: Path, *, tensors: bool = True) -> dict[str, Any]:
    """The content, as a checkpoint has it. With `tensors=False` it is the header alone."""
    config = _read_config(folder / CONFIG, str(folder))
    if tensors:
        _check_weights(folder / WEIGHTS, config.get("weights_sha256"))
    try:
        stored = safetensors.torch.load_file(folder / WEIGHTS) if tensors else {}
        keys: tuple[str, ...] = ("medcap", "familiarity", "state") if tensors else ("medcap",)
        keys += ("scores",) * ("scores" in config)
        return {key: unpack(config[key], stored, folder) for key in keys}
    except (KeyError, TypeError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        raise MedcapError(
            f"{folder} is damaged: its {CONFIG} does not describe its weights ({type(error).__name__}). "
            "Copy the export again."
        ) from error


def download(name: str | os.PathLike[str]) -> Path:
    """The folder of `hf:OWNER/NAME[@REVISION]` in the hub's cache. Only an export's weights are fetched."""
    from huggingface_hub import constants, hf_hub_download

    constants.HF_HUB_DISABLE_TELEMETRY = True
    if not is_hub_name(plain := Path(name).as_posix().removeprefix(HUB_PREFIX)):
        raise MedcapError(
            f"{name} is not the name of a model on the hub. Give {HUB_PREFIX}OWNER/NAME[@REVISION]."
        )
    repository, _, revision = plain.partition("@")

    def fetch(file: str, revision: str | None) -> Path:
        with failing_as(f"The hub gave no {file} for {name}", "Check OWNER/NAME@REVISION and the network."):
            return Path(hf_hub_download(repository, file, revision=revision))

    _read_config(config := fetch(CONFIG, revision or None), f"{repository} on the hub")
    return fetch(WEIGHTS, config.parent.name).parent  # The cache names that folder after its commit.


def remember_provenance(config: bytes, provenance: Mapping[str, Any]) -> None:
    """Keep in the cache what an export leaves out, so that its maker can still check data against it."""
    with suppress(OSError, MedcapError):
        make_private_folder((note := _note(config)).parent)
        write_json(note, provenance)


def recall_provenance(folder: Path) -> Any:
    """What `remember_provenance` kept for this export, or None."""
    with suppress(OSError, ValueError):
        return json.loads(_note((folder / CONFIG).read_bytes()).read_bytes())
    return None


def _note(config: bytes) -> Path:
    return cache_home() / "exports" / f"v1-{hashlib.sha256(config).hexdigest()[:32]}.json"


def _read_config(path: Path, source: str) -> dict[str, Any]:
    try:
        config = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError, RecursionError) as error:
        raise MedcapError(
            f"The {CONFIG} of {source} is missing or damaged. Copy the export again."
        ) from error
    if not isinstance(config, dict) or not isinstance(config.get(_FORMAT_KEY), int):
        raise MedcapError(
            f"{source} is not a run folder, nor one that medcap.export wrote. "
            "To train on a pretrained model, give it as encoder.name or decoder.name."
        )
    if config[_FORMAT_KEY] > EXPORT_FORMAT:
        raise MedcapError(
            f"{source} has export format {config[_FORMAT_KEY]}, and this medcap reads up to format "
            f"{EXPORT_FORMAT}. Upgrade medcap."
        )
    return config


def _check_weights(path: Path, digest: object) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == digest:
                return
    raise MedcapError(
        f"{path} is missing, damaged or from another export. Copy the export again. "
        "In a git clone, run `git lfs pull`."
    )


class Packer:
    """Collects the `tensors` of whatever it packs. Tied weights are kept once."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._names: dict[tuple[Any, ...], str] = {}

    def pack(self, value: Any, name: str = "") -> Any:
        """Turn a value into plain data, with its tensors replaced by their names in `tensors`.

        `name` is the value's dotted place. A `PurePath` names something that lies beside the packed files.
        """
        if isinstance(value, Tensor):
            # A product's rounding depends on how its matrices are laid out.
            by_column = value.dim() == 2 and not value.is_contiguous() and value.T.is_contiguous()
            return {"$columns" if by_column else "$tensor": self._keep(value, name)}
        if isinstance(value, Mapping):
            packed = {key: self.pack(item, f"{name}.{key}".lstrip(".")) for key, item in value.items()}
            if all(isinstance(key, str) and not key.startswith("$") for key in packed):
                return packed
            return {"$pairs": [[self.pack(key, name), item] for key, item in packed.items()]}
        if isinstance(value, list):
            return [self.pack(item, f"{name}.{place}") for place, item in enumerate(value)]
        for tag, kind in _CONTAINERS.items():
            if isinstance(value, kind):
                return {tag: self.pack(list(value), name)}  # type: ignore[call-overload]
        if isinstance(value, PurePath):
            return {"$beside": value.name}
        if isinstance(value, float) and not math.isfinite(value):
            return {"$float": str(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        raise MedcapError(
            f"An export cannot hold {name}, which is a {type(value).__name__}. "
            "Make that part save tensors, numbers, text, lists and dictionaries."
        )

    def _keep(self, tensor: Tensor, name: str) -> str:
        identity = (tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride())
        if identity not in self._names:
            self._names[identity] = name = f"{name}#{len(self.tensors)}" if name in self.tensors else name
            self.tensors[name] = tensor.detach().clone(memory_format=torch.contiguous_format)
        return self._names[identity]


def unpack(value: Any, tensors: Mapping[str, Tensor], folder: Path) -> Any:
    """Undo `Packer.pack`. The tensors are copied, so that they are aligned in memory as a checkpoint's are."""
    if isinstance(value, list):
        return [unpack(item, tensors, folder) for item in value]
    if not isinstance(value, dict):
        return value
    match [(key, unpack(item, tensors, folder)) for key, item in value.items()]:
        case [("$tensor", name)]:
            return tensors[name].clone()
        case [("$columns", name)]:
            return tensors[name].T.clone(memory_format=torch.contiguous_format).T
        case [("$pairs", list(pairs))]:
            return dict(pairs)
        case [("$float", text)]:
            return float(text)
        case [("$beside", name)] if re.fullmatch(r"[\w-]+", name):
            return str(folder.absolute() / name)
        case [(tag, list(items))] if tag in _CONTAINERS:
            return _CONTAINERS[tag](items)
        case [(tag, _)] if tag.startswith("$"):
            raise ValueError(f"{tag} is not valid")
        case pairs:
            return dict(pairs)
