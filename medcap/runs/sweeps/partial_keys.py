"""Keys that only some of a sweep's jobs have, as `schedule.lr` beside `schedule=frozen,two_phase`.

Hydra refuses such a key for a job that lacks it. So it is given to Hydra as `++KEY`, and taken out of those jobs again.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from omegaconf import DictConfig, OmegaConf, open_dict

from medcap.cli.overrides import key_of
from medcap.runs.config import Folders, compose_raw
from medcap.runs.hydra_calls import Primary


class Lacking(NamedTuple):
    """For each combination of the swept `groups`' choices, the keys that it lacks and that another one has."""

    groups: Sequence[str]
    keys: Mapping[tuple[str | None, ...], set[str]]

    def of(self, settings: Mapping[str, str]) -> set[str]:
        return self.keys.get(tuple(map(settings.get, self.groups)), set())


def sets_part(override: str) -> bool:
    """Whether it changes a value within a part, such as `optim.lr=0.1`. One with a single + always adds its key."""
    key = key_of(override)
    adds_or_deletes = override.startswith(("+", "~")) and not override.startswith("++")
    return "." in key and not (adds_or_deletes or key.startswith("hydra") or {"/", "@"} & set(key))


def chosen_parts(overrides: Sequence[str], config_dirs: Folders, primary: Primary) -> Any:
    """One job's plain config, before any value within a part is changed."""
    kept = [own for own in overrides if not sets_part(own)]
    return OmegaConf.to_container(compose_raw(kept, config_dirs, primary, checked=False))


def lacking_keys(overrides: Sequence[str], parts: Any) -> set[str]:
    """The keys that these overrides set, and that the chosen parts do not have."""
    return {key_of(own) for own in overrides if sets_part(own) and not _has(parts, key_of(own).split("."))}


def _has(node: Any, path: Sequence[str]) -> bool:
    if not path or not isinstance(node, dict):
        return not path or node is not None
    return path[0] in node and _has(node[path[0]], path[1:])


def forced(overrides: Iterable[str], keys: Collection[str]) -> list[str]:
    """The overrides, with these keys added wherever they are absent."""
    return [f"++{own.lstrip('+')}" if sets_part(own) and key_of(own) in keys else own for own in overrides]


def remove_keys(composed: DictConfig, keys: Iterable[str]) -> None:
    """Delete these keys, and any node that held nothing else."""
    with open_dict(composed):
        for key in keys:
            while key:
                key, _, name = key.rpartition(".")
                del (node := OmegaConf.select(composed, key))[name]
                if node:
                    break
