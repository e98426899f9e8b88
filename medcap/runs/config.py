"""Composes the config with Hydra, into plain values. Nothing here imports torch."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from medcap.cli.overrides import key_of, literal, protect, with_absolute_paths
from medcap.errors import MedcapError, suggest

Config = dict[str, Any]
_PACKAGE = Path(__file__).resolve().parents[1]
CONFIG_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
"""A wheel carries the checkout's `conf` inside the package."""
PART_GROUPS = ("encoder", "decoder", "codec", "loss", "search", "schedule", "optim", "augment")
_SOURCE_KEYS = {"data.root": "imageclef or data=roco", "data.labels": "table", "data.images": "table"}


def choices(config_dirs: Sequence[Path] = ()) -> dict[str, list[str]]:
    found: dict[str, set[str]] = {}
    for root in (CONFIG_DIR, *config_dirs):
        for path in root.glob("*/*.yaml"):
            found.setdefault(path.parent.name, set()).add(path.stem)
    return {group: sorted(names) for group, names in sorted(found.items())}


def take_config_dirs(arguments: Sequence[str]) -> tuple[list[str], list[Path]]:
    """Separate Hydra's `--config-dir DIR` from the other arguments."""
    rest, folders, remaining = [], [], iter(arguments)
    for argument in remaining:
        flag, equals, value = argument.partition("=")
        if flag not in ("--config-dir", "-cd"):
            rest.append(argument)
            continue
        folder = Path(value if equals else next(remaining, "")).expanduser()
        if not folder.parts or not folder.is_dir():
            raise MedcapError(f"--config-dir needs a folder of config groups, and '{folder}' is not one.")
        folders.append(folder.absolute())
    return rest, folders


def search_path(config_dirs: Sequence[Path]) -> list[str]:
    places = ",".join(literal(f"file://{folder}") for folder in config_dirs)
    return [f"hydra.searchpath=[{places}]"] if config_dirs else []


def compose_raw(overrides: Sequence[str], config_dirs: Sequence[Path] = ()) -> DictConfig:
    """Compose from overrides that `protect` has seen. It works inside a running Hydra sweep too."""
    outer = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
            return compose("config", [*overrides, *search_path(config_dirs)])
    finally:
        GlobalHydra.instance().hydra = outer


def compose_config(overrides: Sequence[str], config_dirs: Sequence[Path] = ()) -> Config:
    try:
        composed = compose_raw(overrides, config_dirs)
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        raise MedcapError(_explain(error, overrides, config_dirs)) from error
    _refuse_hidden_conflicts(composed, overrides, config_dirs)
    return resolved(composed)


def compose_data(arguments: Sequence[str]) -> Config:
    """The `data` settings, from arguments such as `data=roco data.root=DIR`."""
    return dict(compose_config(protect(arguments))["data"])


def resolved(composed: DictConfig) -> Config:
    try:
        missing = sorted(OmegaConf.missing_keys(composed))
        # An overlay's `???` cannot replace a default, so an overlay names the key that it needs in `required`.
        if "required" in composed and OmegaConf.select(composed, composed.required) is None:
            missing.append(composed.required)
        if missing:
            raise MedcapError(f"Missing a value: add {' '.join(f'{key}=...' for key in missing)}")
        config: Any = OmegaConf.to_container(composed, resolve=True)
    except OmegaConfBaseException as error:
        raise MedcapError(f"Cannot resolve {error.full_key}: {str(error).splitlines()[0]}") from error
    config.pop("required", None)
    return with_absolute_paths({**dict.fromkeys(PART_GROUPS), **config})


def amended(group: str, saved: Mapping[str, Any] | None, arguments: Sequence[str]) -> Config:
    """A group's saved settings, changed by arguments such as `search.width=5`, or replaced by `search=beam`."""
    if any(key_of(argument) == group for argument in arguments):
        return dict(compose_config(protect(arguments))[group] or {})
    return dict(apply_overrides({group: dict(saved or {})}, arguments)[group])


def apply_overrides(config: Config, arguments: Sequence[str]) -> Config:
    """Set existing keys of a saved config. Its own values are never interpolated."""
    for override in OverridesParser.create().parse_overrides(protect(arguments)):
        key = override.key_or_group
        if key not in (known := set(_keys(config))):
            raise MedcapError(f"Unknown option '{key}'. {_nearby(key, known)}")
        try:
            node: Any = OmegaConf.to_container(OmegaConf.create({"value": override.value()}), resolve=True)
        except OmegaConfBaseException as error:
            raise MedcapError(f"Cannot resolve {key}: {str(error).splitlines()[0]}") from error
        config = _with_value(config, key.split("."), with_absolute_paths({key: node["value"]})[key])
    return config


def _with_value(config: Config, path: Sequence[str], value: Any) -> Config:
    return {**config, path[0]: _with_value(config[path[0]], path[1:], value) if path[1:] else value}


def _keys(config: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _keys(value, f"{prefix}{key}.")
        elif key != "_target_":
            yield f"{prefix}{key}"


def _nearby(key: str, known: set[str]) -> str:
    siblings = {name for name in known if "." in key and name.split(".")[0] == key.split(".")[0]}
    if "." not in key and (nested := sorted(n for n in known if n.endswith((f".{key}", f".max_{key}")))):
        return f"Did you mean {' or '.join(map(repr, nested))}?"
    if key in _SOURCE_KEYS:
        return f"It needs a source that takes it, such as data={_SOURCE_KEYS[key]}. {suggest(key, siblings)}"
    return suggest(key, siblings or {name.split(".")[0] for name in known})


def _explain(error: Exception, overrides: Sequence[str], config_dirs: Sequence[Path]) -> str:
    groups = choices(config_dirs)
    for argument in overrides:
        group, name = key_of(argument), argument.partition("=")[2]
        if group in groups and name not in groups[group] and not argument.startswith("~"):
            return f"{group}={name} is not a choice. {suggest(name, groups[group])}"
    try:
        base: Any = OmegaConf.to_container(
            compose_raw([a for a in overrides if key_of(a) in groups], config_dirs)
        )
    except (HydraException, OmegaConfBaseException, ValueError):
        return str(error)
    known = {*_keys(base), *groups}
    for argument in overrides:
        if argument[0] != "+" and key_of(argument) not in known:
            key = key_of(argument)
            hint = f" Add another of the optimiser's own arguments as +{argument}" * key.startswith("optim.")
            return f"Unknown option '{key}' for these choices. {_nearby(key, known)}{hint}"
    return str(error)


def _refuse_hidden_conflicts(
    composed: DictConfig, overrides: Sequence[str], config_dirs: Sequence[Path]
) -> None:
    """An experiment's inline value would silently beat the group that the user chose on the command line."""
    keys = [key_of(argument) for argument in overrides]
    chosen = [group for group in PART_GROUPS if group in keys]
    if "experiment" not in keys or not chosen:
        return
    plain: Any = OmegaConf.to_container(
        compose_raw([a for a in overrides if key_of(a) in chosen], config_dirs)
    )
    final: Any = OmegaConf.to_container(composed)
    for group in chosen:
        for name, value in (final.get(group) or {}).items():
            if f"{group}.{name}" not in keys and (plain.get(group) or {}).get(name, ...) != value:
                raise MedcapError(
                    f"The experiment sets {group}.{name}={value}, which would override your choice of {group}=. "
                    f"Give {group}.{name}= yourself, or leave one of the two out."
                )
