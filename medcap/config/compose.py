"""Composes the config with Hydra, into plain values, and explains mistakes in it. Nothing here imports torch."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from medcap.cli.options import split_list
from medcap.cli.overrides import key_of, outside_groups, protect, with_absolute_paths
from medcap.components import escaped
from medcap.config.columns import follow_direction, with_default_select
from medcap.config.hydra_calls import CONFIG_DIR, Primary, compose, typed_overrides
from medcap.contracts import VIEW_KEYS
from medcap.errors import MedcapError, require, suggest
from medcap.formats.hub_names import is_on_hub

Config = dict[str, Any]
Folders = Sequence[Path | str]
HYDRA_ERRORS = (HydraException, OmegaConfBaseException, ValueError)
PART_GROUPS = (
    "encoder",
    "decoder",
    "codec",
    "loss",
    "search",
    "schedule",
    "optim",
    "augment",
    "lr_scheduler",
)
_RUN_KEYS = (("init", "model"), ("init", "encoder"), ("model", "captions_run"), ("model", "concepts_run"))
SHARED_DATA_KEYS = (
    "batch_size",
    "workers",
    "skip_bad",
    "names",
    "types",
    "limit",
    "folds",
    "fold",
    "fold_as",
    "stratify",
    "keep_related",
    "allow_shared_patients",
    *VIEW_KEYS,
)
MAIN, SAVED = Primary(), Primary(name="saved_run")
_SOURCE_KEYS = {"data.root": "imageclef or data=roco", "data.labels": "table", "data.images": "table"}
_OPEN_ENDED = ("optim", "trainer", "lr_scheduler", "callbacks", "logger")
_PLUGINS = {
    "optuna": ("hydra_plugins.hydra_optuna_sweeper", "optuna", "An Optuna search"),
    "submitit": ("hydra_plugins.hydra_submitit_launcher", "slurm", "Launching through submitit"),
}


def choices(config_dirs: Folders = ()) -> dict[str, list[str]]:
    found: dict[str, set[str]] = {}
    for root in (CONFIG_DIR, *config_dirs):
        for path in Path(root).glob("*/*.yaml"):
            found.setdefault(path.parent.name, set()).add(path.stem)
    return {group: sorted(names) for group, names in sorted(found.items())}


def compose_raw(
    overrides: Sequence[str], config_dirs: Folders = (), primary: Primary = MAIN, *, checked: bool = True
) -> DictConfig:
    """The unresolved config with its `hydra` node, from overrides that `protect` has seen.

    `checked=False` allows conflicts that the rest of a command's overrides may settle.
    """
    try:
        composed = compose(overrides, config_dirs, primary)
    except HYDRA_ERRORS as error:
        raise MedcapError(_explain(error, overrides, config_dirs, primary)) from error
    if checked:
        _refuse_hidden_conflicts(composed, overrides, config_dirs, primary)
    return composed


def compose_config(overrides: Sequence[str], config_dirs: Folders = (), primary: Primary = MAIN) -> Config:
    return resolved(compose_raw(overrides, config_dirs, primary))


def compose_data(arguments: Sequence[str]) -> Config:
    """The `data` settings, from arguments such as `data=roco data.root=DIR`."""
    return dict(compose_config(protect(arguments))["data"])


def resolved(composed: DictConfig, out: str | None = None) -> Config:
    """Resolve a composed config into plain values, and set its `out` if that is given.

    `${hydra:runtime.output_dir}` is the run folder, as `${out}` is.
    """
    raw = _without_hydra(composed) | ({} if out is None else {"out": escaped(out)})
    typed = set(map(key_of, typed_overrides(composed.hydra) if "hydra" in composed else ()))
    raw = with_default_select(raw, typed)
    text = re.sub(r"(?<!\\)\$\{hydra:(runtime\.output_dir|run\.dir)\}", "${out}", json.dumps(raw))
    if raw.get("out") is None and re.search(r"(?<!\\)\$\{out\}", text):
        raise MedcapError("A value refers to the run folder, which has no name yet. Add out=RUN.")
    if "hydra" in composed:  # Outside a running Hydra job, its resolver has nothing to read.
        text = re.sub(r"(?<!\\)\$\{hydra:", "${hydra.", text)
    try:
        node = OmegaConf.create(json.loads(text) if text != json.dumps(raw) else raw)
        node.hydra = composed.get("hydra")
        missing = sorted(key for key, value in leaves(raw) if value == "???")
        # An overlay's `???` cannot replace a default, so an overlay names the key that it needs in `required`.
        if "required" in raw and OmegaConf.select(node, raw["required"]) is None:
            missing.append(raw["required"])
        if missing:
            raise MedcapError(f"Missing a value: add {' '.join(f'{key}=...' for key in missing)}")
        config = {key: _plain(node[key]) for key in raw if key != "required"}
    except OmegaConfBaseException as error:
        raise MedcapError(f"Cannot resolve {error.full_key}: {str(error).splitlines()[0]}") from error
    follow_direction(config, typed)
    absolute = with_absolute_paths({**dict.fromkeys(PART_GROUPS), **config})
    for group, key in _RUN_KEYS:
        name = config[group].get(key) if isinstance(config.get(group), dict) else None
        if isinstance(name, str) and is_on_hub(name):
            absolute[group][key] = name
    return absolute


def _plain(value: Any) -> Any:
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


def start_from(saved: Config, arguments: Sequence[str]) -> Primary:
    """Make a saved config the primary one. A group that `arguments` choose replaces the saved settings."""
    saved, keys = deepcopy(saved), set(map(key_of, arguments))
    if fixed := keys & {"model", "task", "experiment"}:
        raise MedcapError(
            f"{fixed.pop()}= cannot change a saved config, as it chooses other parts too. Start afresh."
        )
    groups = (*PART_GROUPS, "logger", "callbacks", "data", "trainer", "sweep")
    for group in keys.intersection(groups) - {"data", "trainer"}:
        saved.pop(group, None)
    if "data" in keys:
        saved["data"] = {key: value for key, value in saved["data"].items() if key in SHARED_DATA_KEYS}
    if saved.get("data"):  # Null shows scans as they were shown before each of these keys.
        saved["data"] = saved["data"] | {key: saved["data"].get(key) for key in VIEW_KEYS}
        later = {"stratify": False, "keep_related": True, "allow_shared_patients": False}
        saved["data"] = later | saved["data"]
    if "trainer" in keys:
        saved["trainer"] |= {"accelerator": "auto", "devices": 1, "num_nodes": 1}
    node = {key: value for key, value in saved.items() if value is not None or key not in PART_GROUPS}
    node.pop("provenance", None)
    ConfigStore.instance().store(
        SAVED.name, {"defaults": ["_self_", *({g: None} for g in groups)], **escaped(node)}
    )
    return SAVED


def amended(group: str, saved: Mapping[str, Any] | None, arguments: Sequence[str]) -> Config:
    """A group's saved settings, changed by arguments such as `search.width=5`, or replaced by `search=beam`."""
    if any(key_of(argument) == group for argument in arguments):
        given = set(map(key_of, arguments))
        kept = [key for key in VIEW_KEYS if group == "data" and f"data.{key}" not in given]
        views = {key: (saved or {}).get(key) for key in kept}
        return dict(compose_config(protect(arguments))[group] or {}) | views
    return dict(apply_overrides({group: dict(saved or {})}, arguments)[group])


def apply_overrides(config: Config, arguments: Sequence[str], config_dirs: Folders = ()) -> Config:
    """A saved config as these arguments change it. Its own values are never interpolated."""
    if not arguments:
        return config
    protected = protect(arguments, outside=outside_groups(config))
    return compose_config(protected, config_dirs, start_from(config, arguments))


def leaves(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value with its dotted key."""
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _nearby(key: str, known: set[str]) -> str:
    siblings = {name for name in known if "." in key and name.split(".")[0] == key.split(".")[0]}
    if "." not in key and (nested := sorted(n for n in known if n.endswith((f".{key}", f".max_{key}")))):
        return f"Did you mean {' or '.join(map(repr, nested))}?"
    if key in _SOURCE_KEYS:
        return f"It needs a source that takes it, such as data={_SOURCE_KEYS[key]}. {suggest(key, siblings)}"
    return suggest(key, siblings or {name.split(".")[0] for name in known})


def _without_hydra(composed: DictConfig) -> Config:
    config: Any = OmegaConf.to_container(composed)
    return {key: value for key, value in config.items() if key != "hydra"}


def _explain(error: Exception, overrides: Sequence[str], config_dirs: Folders, primary: Primary) -> str:
    for word, plugin in _PLUGINS.items():
        if isinstance(error, MissingConfigException) and word in str(error.missing_cfg_file):
            require(*plugin)
    groups = choices(config_dirs)
    for argument in overrides:
        group, names = key_of(argument), split_list(argument.partition("=")[2])
        for name in names if group in groups and not argument.startswith("~") else ():
            if name not in groups[group]:
                return f"{group}={name} is not a choice. {suggest(name, groups[group])}"
    try:
        base = _without_hydra(compose([a for a in overrides if key_of(a) in groups], config_dirs, primary))
    except HYDRA_ERRORS:
        return str(error)
    return unknown_option(overrides, {*(key for key, _ in leaves(base)), *groups}) or str(error)


def unknown_option(overrides: Sequence[str], keys: Iterable[str]) -> str | None:
    """The message for the first override that sets none of these keys."""
    known = {key for key in keys if not key.endswith("_target_")}
    for argument in overrides:
        key, group = key_of(argument), key_of(argument).split(".")[0]
        if argument[0] != "+" and key not in known and not key.startswith("hydra") and "_target_" not in key:
            hint = f" Add another of its class's own arguments as +{argument}" * (group in _OPEN_ENDED)
            return f"Unknown option '{key}' for these choices. {_nearby(key, known)}{hint}"
    return None


def _refuse_hidden_conflicts(
    composed: DictConfig, overrides: Sequence[str], config_dirs: Folders, primary: Primary
) -> None:
    """Refuse an experiment whose inline value would silently override a group chosen on the command line."""
    keys = [key_of(argument) for argument in overrides]
    chosen = [group for group in PART_GROUPS if group in keys]
    if not chosen or ("experiment" not in keys and primary in (MAIN, SAVED)):
        return
    folders = [*config_dirs, primary.folder]
    plain = _without_hydra(compose([a for a in overrides if key_of(a) in chosen], folders, MAIN))
    for group in chosen:
        for name, value in (_without_hydra(composed).get(group) or {}).items():
            if f"{group}.{name}" not in keys and (plain.get(group) or {}).get(name, ...) != value:
                raise MedcapError(
                    f"The experiment sets {group}.{name}={value}, which would override your choice of {group}=. "
                    f"Give {group}.{name}= yourself, or leave one of the two out."
                )
