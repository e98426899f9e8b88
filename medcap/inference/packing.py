"""A checkpoint's values as JSON and a flat set of tensors, and back, with nothing lost.

What JSON cannot say is an object with one key that starts with `$`.
"""

import math
import re
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

import torch
from torch import Tensor

from medcap.errors import MedcapError

_CONTAINERS: dict[str, type] = {"$tuple": tuple, "$set": set, "$bytes": bytes}


class Packer:
    """Collects the `tensors` of whatever it packs. Tied weights are kept once."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._names: dict[tuple[Any, ...], str] = {}

    def pack(self, value: Any, name: str = "") -> Any:
        """`name` is the value's dotted place. A `PurePath` names something that lies beside the packed files."""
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
