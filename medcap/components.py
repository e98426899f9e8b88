"""One configured object from its `_target_` and settings, with mistakes in them explained."""

import importlib
import inspect
import math
import re
import sys
import types
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from medcap.errors import MedcapError, suggest

T = TypeVar("T")
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("medcap.")


def find_class(settings: Mapping[str, Any], kind: type[T], group: str, *, trusted: bool) -> type[T]:
    """Without `trusted`, only a class defined in medcap is returned, and no other module is imported."""
    target = str(settings.get("_target_"))
    module, _, name = target.rpartition(".")
    refusal = MedcapError(
        f"The checkpoint's {group} is '{target}', which is not a class of medcap. Building it runs its code: "
        "if you trust the file's author, pass trust=true (trust=True in Python)."
    )
    if not trusted and not (target.startswith("medcap.") and "._" not in target):
        raise refusal
    if trusted:
        _import_from_working_folder()
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise MedcapError(
            f"Cannot import the {group} '{target}' ({error}). "
            "Check the name, and install its package or put its folder on PYTHONPATH."
        ) from error
    if not trusted and not (inspect.isclass(found) and is_built_in(found)):
        raise refusal
    if not (inspect.isclass(found) and issubclass(found, kind)):
        raise MedcapError(f"'{target}' cannot be the {group}: that must be a subclass of {kind.__name__}.")
    return found


def build_component(
    settings: Mapping[str, Any], kind: type[T], group: str, *, trusted: bool, **given: Any
) -> T:
    return construct(find_class(settings, kind, group, trusted=trusted), settings, group, **given)


def instantiate(settings: Mapping[str, Any], kind: type[T], group: str, **given: Any) -> T:
    """Build a part of a training config with Hydra's `instantiate`, nested `_target_`s included.

    Never use it on a checkpoint's settings: it calls whatever they name.
    """
    from hydra.errors import InstantiationException
    from hydra.utils import instantiate as build

    if not isinstance(settings, Mapping) or "_target_" not in settings:
        raise MedcapError(
            f"{group} names no class. Choose one, or add +{group}._target_=package.module.Class"
        )
    _import_from_working_folder()
    try:
        factory = build(escaped(settings), _partial_=True, _convert_="all")
        built = construct(factory.func, factory.keywords, group, **given)
    except MedcapError:
        raise
    except Exception as error:
        cause = error.__cause__ if isinstance(error, InstantiationException) and error.__cause__ else error
        raise MedcapError(f"Cannot build {group}, '{settings['_target_']}': {cause}") from error
    if not isinstance(built, kind):
        wanted = f"{kind.__module__.partition('.')[0]}'s {kind.__name__}"
        raise MedcapError(f"'{settings['_target_']}' cannot be {group}: that must be a subclass of {wanted}.")
    return built


def escaped(value: Any) -> Any:
    """Plain settings in a form that OmegaConf gives back unchanged, with no `${...}` interpolated."""
    if isinstance(value, Mapping):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escaped(item) for item in value]
    return (
        re.sub(r"(\\*)\$\{", lambda found: found[1] * 2 + r"\${", value) if isinstance(value, str) else value
    )


def _import_from_working_folder() -> None:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # `python -m` has it there, and the `medcap` script should agree.


def construct(cls: type[T], settings: Mapping[str, Any], group: str, /, **given: Any) -> T:
    """`given` holds arguments that the caller supplies, beside the user's `settings`."""
    arguments = {key: value for key, value in settings.items() if key != "_target_"}
    parameters = inspect.signature(cls).parameters
    prefix = f"{group}." if group else ""
    open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for key, value in arguments.items():
        if key in given or (key not in parameters and not open_ended):
            raise MedcapError(f"Unknown option {prefix}{key}. {suggest(key, set(parameters) - set(given))}")
        if key in parameters:
            arguments[key] = checked(f"{prefix}{key}", value, parameters[key].annotation)
    for key, parameter in parameters.items():
        optional = parameter.default is not parameter.empty or parameter.kind.name.startswith("VAR")
        if not optional and key not in arguments and key not in given:
            raise MedcapError(f"{cls.__name__} needs a value for {prefix}{key}.")
    try:
        return cls(**arguments, **given)
    except (ValueError, RuntimeError) as error:  # How torch refuses a size, a rate or a probability.
        raise MedcapError(f"The {group}'s settings are not valid: {error}") from error


def checked(key: str, value: Any, hint: Any) -> Any:
    """Refuse a value that does not fit a simple type hint. A number serves where text is wanted."""
    if isinstance(value, float) and math.isnan(value):
        raise MedcapError(f"{key}=nan is not valid. Give a number.")
    if isinstance(hint, str):  # Postponed annotations, of which only the simple ones are checked.
        simple = {kind.__name__: kind for kind in _EXPECTED} | {"None": type(None)}
        kinds = tuple(simple.get(name.strip(), object) for name in hint.split("|"))
    else:
        kinds = (
            typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)
        )
    if not all(kind in _EXPECTED or kind is type(None) for kind in kinds):
        return value
    if type(value) in kinds or (type(value) is int and float in kinds):
        return value
    if type(value) in (int, float) and str in kinds:
        return str(value)
    expected = " or ".join(_EXPECTED.get(kind, "null") for kind in kinds)
    raise MedcapError(f"{key}={'null' if value is None else value} is not valid. Give {expected}.")
