"""A digest of the code and settings of a user's own encoder, so that an edited one is not served old features.

It reads the code that is loaded, not the files, so it is right in a notebook and after an edit that is not loaded.
"""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, ModuleType

import numpy as np
import torch
from torch import nn

from medcap.components import is_built_in

_LIBRARIES = ("medcap", "torch", "torchvision", "timm", "transformers", "numpy", *sys.stdlib_module_names)
_OF_EVERY_MODULE = {*vars(nn.Module()), "spec"}


def code_digest(encoder: nn.Module) -> str:
    """Empty for medcap's own encoders, whose `identity` and `CACHE_VERSION` stand for their code."""
    if is_built_in(type(encoder)):
        return ""
    reader = _Reader(type(encoder).__module__.partition(".")[0])
    return hashlib.sha256("\n".join(reader.read(encoder)).encode(errors="replace")).hexdigest()


class _Reader:
    """Follows what the code refers to, through the user's own modules and no further than an installed library."""

    def __init__(self, package: str) -> None:
        self.package = package
        self.seen: dict[tuple[int, tuple[str, ...]], object] = {}

    def is_own(self, module: str) -> bool:
        package, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", None) or ""
        return package == self.package or not (package in _LIBRARIES or "-packages" in file)

    def read(self, value: object, names: tuple[str, ...] = ()) -> Iterator[str]:
        """`names` are those that the referring code uses, which are all that it can take from a module."""
        if isinstance(value, str | bytes | int | float | None | torch.dtype):
            yield repr(value)
        elif isinstance(value, torch.Tensor | np.ndarray):
            yield hashlib.sha256(repr(value.tolist()).encode()).hexdigest()
        elif isinstance(value, set | frozenset):
            yield from sorted("".join(self.read(item)) for item in value)
        elif (key := (id(value), names if isinstance(value, ModuleType) else ())) not in self.seen:
            self.seen[key] = value
            yield getattr(value, "__qualname__", None) or getattr(value, "__name__", type(value).__qualname__)
            for part, used in self._parts(value, names):
                yield from self.read(part, used)

    def _parts(self, value: object, names: tuple[str, ...]) -> Iterator[tuple[object, tuple[str, ...]]]:
        parts: list[object] = []
        if isinstance(value, list | tuple | dict):
            parts = [*value.items()] if isinstance(value, dict) else [*value]
        elif isinstance(value, CodeType):
            parts = [value.co_code, value.co_names, value.co_consts]
        elif isinstance(value, ModuleType):
            parts = [vars(value).get(name) for name in names] if self.is_own(value.__name__) else []
        elif isinstance(value, FunctionType) and self.is_own(value.__globals__.get("__name__", "")):
            names = _names(value.__code__)
            parts = [value.__code__, value.__defaults__, value.__kwdefaults__]
            parts += [*inspect.getclosurevars(value).nonlocals.values(), *map(value.__globals__.get, names)]
        elif isinstance(value, type):
            members = {k: v for k, v in vars(value).items() if callable(v) or not k.startswith("__")}
            parts = [members, value.__bases__] if self.is_own(value.__module__) else []
        elif isinstance(value, nn.Module):  # Its weights are in the key already.
            settings = {k: v for k, v in vars(value).items() if k not in _OF_EVERY_MODULE}
            parts = [type(value), settings, dict(value.named_children())]
            parts += [b for k, b in value.named_buffers(recurse=False) if k not in value.state_dict()]
        elif isinstance(value, partial):
            parts = [value.func, value.args, value.keywords]
        else:  # A method, a property, a decorated function, or an object of the user's own class.
            parts = [getattr(value, name, None) for name in ("__func__", "fget", "func", "__wrapped__")]
            parts += (
                [type(value), getattr(value, "__dict__", None)] if self.is_own(type(value).__module__) else []
            )
        return ((part, names) for part in parts)


def _names(code: CodeType) -> tuple[str, ...]:
    inner = (
        name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)
    )
    return (*code.co_names, *inner)
