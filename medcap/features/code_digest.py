"""A digest of the code and settings of a user's own encoder, so that an edited one is not served old features.

Constants and settings are read from the loaded objects, and functions from their source. A function whose loaded
source is not certain gets a key that lasts for this process alone.
"""

import hashlib
import inspect
import logging
import re
import symtable
import sys
import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn

from medcap.components import is_built_in
from medcap.models import Encoder

log = logging.getLogger(__name__)
_LIBRARIES = ("medcap", "torch", "torchvision", "timm", "transformers", "numpy", *sys.stdlib_module_names)
_OF_EVERY_MODULE = {*vars(nn.Module()), "spec"}
_SOURCES: WeakKeyDictionary[CodeType, str] = WeakKeyDictionary()
"""Each function's source as it was first read, since a later edit of its file does not change what runs."""


def code_digest(encoder: Encoder) -> str:
    """A digest of an encoder's class, its attributes, and all of the user's code that they refer to.

    Args:
        encoder: Its weights are left out, as the cache's key has them already.

    Returns:
        A hexadecimal digest. It is empty for medcap's own encoders, whose `identity` stands for their code.
    """
    if is_built_in(type(encoder)):
        return ""
    reader = _Reader(type(encoder).__module__.partition(".")[0], encoder.defined_at)
    return hashlib.sha256("\n".join(reader.read(encoder)).encode(errors="replace")).hexdigest()


class _Reader:
    """Follows what the code refers to, through the user's own modules and no further than an installed library."""

    def __init__(self, package: str, loaded_at: float) -> None:
        self.package, self.loaded_at = package, loaded_at
        self.seen: dict[tuple[int, tuple[str, ...]], object] = {}

    def is_users(self, module: str) -> bool:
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
        elif isinstance(value, ModuleType):
            parts = [vars(value).get(name) for name in names] if self.is_users(value.__name__) else []
        elif isinstance(value, FunctionType) and self.is_users(value.__globals__.get("__name__", "")):
            source = _source(value, self.loaded_at)
            names = _names(source)
            parts = [source, value.__defaults__, value.__kwdefaults__]
            parts += [*inspect.getclosurevars(value).nonlocals.values(), *map(value.__globals__.get, names)]
        elif isinstance(value, type):
            members = {k: v for k, v in vars(value).items() if callable(v) or not k.startswith("__")}
            members.pop("defined_at", None)
            parts = [members, value.__bases__] if self.is_users(value.__module__) else []
        elif isinstance(value, nn.Module):  # Its weights are in the key already.
            settings = {k: v for k, v in vars(value).items() if k not in _OF_EVERY_MODULE}
            parts = [type(value), settings, dict(value.named_children())]
            parts += [b for k, b in value.named_buffers(recurse=False) if k not in value.state_dict()]
        elif isinstance(value, partial):
            parts = [value.func, value.args, value.keywords]
        else:  # A method, a property, a decorated function, or an object of the user's own class.
            parts = [getattr(value, name, None) for name in ("__func__", "fget", "func", "__wrapped__")]
            parts += (
                [type(value), getattr(value, "__dict__", None)]
                if self.is_users(type(value).__module__)
                else []
            )
        return ((part, names) for part in parts)


def _source(function: FunctionType, loaded_at: float) -> str:
    """The source of a function, or a random text if what was loaded by `loaded_at` cannot be known."""
    code = function.__code__  # Given the function, `inspect` would skip a decorator's wrapper.
    if code not in _SOURCES:
        try:
            source, file = inspect.getsource(code), Path(inspect.getfile(code))
            is_edited = file.exists() and file.stat().st_mtime > loaded_at  # A notebook's cell has no file.
            is_certain = not (is_edited or (function.__name__ == "<lambda>" and source.count("lambda") > 1))
        except OSError:  # A dataclass's generated methods follow from its fields.
            source, is_certain = "", function.__name__.startswith("__")
        if not is_certain:
            log.warning(
                "The encoder's features are cached for this process only, as the source of %s is not certain. "
                "Define it with def in a file or a notebook, and load it again after an edit.",
                function.__qualname__,
            )
            source += f"\n# {uuid.uuid4()}"
        _SOURCES[code] = source
    return _SOURCES[code]


def _names(source: str) -> tuple[str, ...]:
    """The global names and the attributes that a function's source uses."""
    try:
        tables = [symtable.symtable(f"if True:\n{source}" if source[:1].isspace() else source, "", "exec")]
    except SyntaxError:  # A lambda's lines need not be a whole statement.
        return tuple(sorted(set(re.findall(r"\w+", source))))
    names = set(re.findall(r"\.\s*(\w+)", source))
    for table in tables:
        tables += table.get_children()
        names.update(s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced())
    return tuple(sorted(names))
