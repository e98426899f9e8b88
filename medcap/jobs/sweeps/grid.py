"""A sweep's jobs as Hydra will make them, with the keys that only some of them have.

Hydra refuses such a key for a job that lacks it. So it is given to Hydra as `++KEY`, and taken out of those jobs again.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from importlib import metadata
from itertools import islice, product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, IntervalSweep, Override
from omegaconf import DictConfig, OmegaConf, open_dict

from medcap.cli.overrides import key_of, literal, protect
from medcap.config.compose import (
    MAIN,
    Config,
    Folders,
    choices,
    compose_raw,
    leaves,
    resolved,
    unknown_option,
)
from medcap.config.hydra_calls import Primary, hydra_main, search_path
from medcap.errors import MedcapError
from medcap.targets import score_called

MOST_JOBS = 10_000
_QUIET = {"hydra/hydra_logging": "none", "hydra/job_logging": "none", "hydra.job.name": "medcap"}
_OPTUNA = {"hydra.sweeper.max_failure_rate": "1.0"}  # By its own default, it gives up at the first failure.


class Lacking(NamedTuple):
    """The config keys that only some of a sweep's jobs have, because the jobs use different parts.

    For each combination of the swept `groups`' choices, `keys` has those that it lacks and another one has.
    """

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
    kept = [override for override in overrides if not sets_part(override)]
    return OmegaConf.to_container(compose_raw(kept, config_dirs, primary, checked=False))


def lacking_keys(overrides: Sequence[str], parts: Any) -> set[str]:
    """The keys that these overrides set, and that the chosen parts do not have."""
    return {
        key_of(override)
        for override in overrides
        if sets_part(override) and not _has(parts, key_of(override).split("."))
    }


def _has(node: Any, path: Sequence[str]) -> bool:
    if not path or not isinstance(node, dict):
        return not path or node is not None
    return path[0] in node and _has(node[path[0]], path[1:])


def forced(overrides: Iterable[str], keys: Collection[str]) -> list[str]:
    """The overrides, with `++` before those of these keys, so that Hydra adds a key wherever it is absent."""
    return [
        f"++{override.lstrip('+')}" if sets_part(override) and key_of(override) in keys else override
        for override in overrides
    ]


def remove_keys(composed: DictConfig, keys: Iterable[str]) -> None:
    """Delete these keys, and any node that held nothing else."""
    with open_dict(composed):
        for key in keys:
            while key:
                key, _, name = key.rpartition(".")
                del (node := OmegaConf.select(composed, key))[name]
                if node:
                    break


def is_hydra_key(key: str) -> bool:
    return key.startswith(("hydra.", "hydra/"))


def hydra_folder(composed: DictConfig, mode: str) -> str | None:
    """`hydra.run.dir` or `hydra.sweep.dir`, if the user has set it. It is another name for `out`."""
    node: Any = OmegaConf.to_container(composed.hydra[mode])
    if node["dir"].endswith("/${now:%Y-%m-%d}/${now:%H-%M-%S}") and node["dir"].count("/") == 2:
        return None
    if composed.get("out") is not None and "${out}" not in node["dir"]:
        raise MedcapError(f"out and hydra.{mode}.dir both name the folder. Keep one.")
    return str(composed.hydra[mode].dir)


class Grid:
    def __init__(
        self,
        arguments: Sequence[str],
        config_dirs: Folders,
        primary: Primary = MAIN,
        outside: Collection[str] = (),
    ) -> None:
        self.config_dirs, self.primary = config_dirs, primary
        self._given = protect(arguments, sweep=True, outside=outside)
        if "hydra.run.dir" in map(key_of, arguments):
            raise MedcapError(
                "hydra.run.dir is for a single run. Name a sweep's folder with out= or hydra.sweep.dir=."
            )
        composed = probe(self._given, config_dirs, primary)
        settings, out = composed.hydra, hydra_folder(composed, "sweep") or composed.get("out")
        self.out = None if out is None else Path(out).expanduser().absolute()
        if settings.job.chdir:
            raise MedcapError("hydra.job.chdir would change the meaning of relative paths. Leave it out.")
        self._default(_QUIET)
        raw: Any = OmegaConf.to_container(settings)
        self._default({"hydra.sweep.subdir": "."} if raw["sweep"]["subdir"] == "${hydra.job.num}" else {})
        self.optuna = "optuna" in settings.sweeper._target_
        self._default(_OPTUNA if self.optuna else {})
        if (
            self.optuna
            and raw["sweeper"].get("storage")
            and not metadata.version("sqlalchemy").startswith("1.")
        ):
            raise MedcapError(
                "hydra.sweeper.storage needs SQLAlchemy 1.4, because the sweeper uses Optuna 2. "
                'Install medcap again with that extra. In a clone: pip install ".[optuna]"'
            )
        if self.optuna and raw["sweeper"]["sampler"].get("seed", 0) is None:
            self._default(
                {"hydra.sweeper.sampler.seed": "0"}
            )  # A continued sweep must propose the same trials.
        shipped = [
            f"{k}={v}"
            for k, v in (raw["sweeper"].get("params") or {}).items()
            if not isinstance(v, dict | list)
        ]
        job_overrides = [a for a in self._given if not is_hydra_key(key_of(a)) and key_of(a) != "out"]
        parsed = OverridesParser.create().parse_overrides(
            protect(shipped, sweep=True, outside=outside) + job_overrides
        )
        self._axes = {override.key_or_group: override for override in parsed}
        self.varied = [key for key, override in self._axes.items() if override.is_sweep_override()]
        self.fixed = [key for key in (*self._axes, "out") if key not in self.varied]
        if (
            not self.optuna
            and prod(len(_values(axis, config_dirs)) for axis in self._axes.values()) > MOST_JOBS
        ):
            raise MedcapError(
                f"This sweep is over the limit of {MOST_JOBS:,} jobs. Split it, or search with Optuna."
            )
        self.first_settings = settings_of(first_values(self._lines(), config_dirs))
        self.lacking = self._find_lacking(set(map(key_of, job_overrides)))
        self.first = next(self.configs())

    def _lines(self) -> list[str]:
        return [str(override.input_line) for override in self._axes.values()]

    def _combinations(self, only: Collection[str] | None) -> Iterator[tuple[str, ...]]:
        axes = [
            _values(o, self.config_dirs)[: None if only is None or key in only else 1]
            for key, o in self._axes.items()
        ]
        return product(*axes)

    def _find_lacking(self, typed: Collection[str]) -> Lacking:
        groups = [key for key in self.varied if key in choices([*self.config_dirs, self.primary.folder])]
        if not groups or not any(map(sets_part, self._lines())):
            return Lacking((), {})
        parts = {
            tuple(map(settings_of(job).get, groups)): chosen_parts(job, self.config_dirs, self.primary)
            for job in self._combinations(groups)
        }
        found = {choice: lacking_keys(self._lines(), part) for choice, part in parts.items()}
        nowhere = set.intersection(*found.values())
        known = (key for part in parts.values() for key, _ in leaves(part) if not key.startswith("hydra."))
        if message := unknown_option([line for line in self._lines() if key_of(line) in nowhere], known):
            raise MedcapError(message)
        # Hydra also composes the sweep once with the swept groups at their defaults.
        unswept = [
            override
            for override in first_values(self._lines(), self.config_dirs)
            if key_of(override) not in groups
        ]
        by_default = lacking_keys(unswept, chosen_parts(unswept, self.config_dirs, self.primary))
        partial = (by_default.union(*found.values()) - nowhere).intersection(typed)
        self._given = forced(self._given, partial)
        return Lacking(groups, {choice: keys & partial for choice, keys in found.items()})

    def configs(self, only: Collection[str] | None = None) -> Iterator[Config]:
        """Each combination's config, with an interval at its start. `only` names the keys to vary."""
        for every in self._combinations(only):
            lacking = self.lacking.of(settings_of(every))
            overrides = [override for override in every if key_of(override) not in lacking]
            try:
                yield resolved(compose_raw(overrides, self.config_dirs, self.primary), "sweep")
            except MedcapError as error:
                job = " ".join(override for override in overrides if key_of(override) in self.varied)
                raise MedcapError(f"{error} (In the job with {job}.)" if job else str(error)) from error

    def run(self, job: Callable[[DictConfig], float], folder: Path) -> None:
        """Have Hydra call `job` with each job's config, here or wherever its launcher sends it."""
        if self.optuna:
            is_lower = score_called(self.first["select"]).lower_is_better
            self._default({"hydra.sweeper.direction": "minimize" if is_lower else "maximize"})
        given = [a for a in self._given if key_of(a) not in ("hydra.sweep.dir", "hydra.output_subdir")]
        hydra_overrides = [f"hydra.sweep.dir={literal(str(folder))}", "hydra.output_subdir=null"]
        hydra_main(
            job, ["--multirun", *given, *hydra_overrides, *search_path(self.config_dirs)], self.primary
        )

    def _default(self, settings: dict[str, str]) -> None:
        given = set(map(key_of, self._given))
        self._given += [f"{key}={value}" for key, value in settings.items() if key not in given]


def probe(overrides: Sequence[str], config_dirs: Folders, primary: Primary) -> DictConfig:
    """The first job's raw config. Keys that it lacks are left out, since another job may have them."""
    first = first_values(overrides, config_dirs)
    lacking = (
        lacking_keys(first, chosen_parts(first, config_dirs, primary))
        if any(map(sets_part, first))
        else set()
    )
    kept = [override for override in first if key_of(override) not in lacking or override.startswith("+")]
    return compose_raw(kept, config_dirs, primary, checked=False)


def settings_of(overrides: Sequence[str]) -> dict[str, str]:
    """One job's values as text, by key."""
    parsed = OverridesParser.create().parse_overrides(list(overrides))
    return {o.key_or_group: "null" if o.value() is None else str(o.value()) for o in parsed}


def first_values(overrides: Sequence[str], config_dirs: Folders) -> list[str]:
    """The overrides of a sweep's first job."""
    return [
        _values(override, config_dirs)[0]
        for override in OverridesParser.create().parse_overrides(list(overrides))
    ]


def _values(override: Override, config_dirs: Folders) -> list[str]:
    key, value = override.get_key_element(), override.value()
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if isinstance(value, IntervalSweep):
        return [f"{key}={value.start}"]
    names = (
        value.filter(choices(config_dirs).get(key, []))
        if isinstance(value, Glob)
        else override.sweep_string_iterator()
    )
    if values := [f"{key}={name}" for name in islice(names, MOST_JOBS + 1)]:
        return values
    raise MedcapError(f"{override.input_line} gives no value, so the sweep has no job.")
