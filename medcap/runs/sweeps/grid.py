"""A sweep's command line: what varies, and whether its jobs can be composed. Nothing here imports torch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import product
from pathlib import Path
from typing import Any

from hydra import initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf.errors import OmegaConfBaseException

from medcap.cli.options import unquote
from medcap.cli.overrides import key_of, literal, protect
from medcap.errors import MedcapError, require
from medcap.runs.config import CONFIG_DIR, Config, compose_config, search_path

HYDRA_ERRORS = (HydraException, OmegaConfBaseException)
_FOLDER_KEYS = ("out", "hydra.sweep.dir")
_QUIET = {
    "hydra/hydra_logging": "none",
    "hydra/job_logging": "none",
    "hydra.output_subdir": "null",
    "hydra.sweep.subdir": ".",
}
# Optuna's own defaults would look for the worst score, and give up at the first failure.
_OPTUNA = {"hydra.sweeper.direction": "maximize", "hydra.sweeper.max_failure_rate": "1.0"}
_PLUGINS = {
    "optuna": ("hydra_plugins.hydra_optuna_sweeper", "optuna", "An Optuna search"),
    "submitit": ("hydra_plugins.hydra_submitit_launcher", "slurm", "Launching through submitit"),
}


def is_hydra_key(key: str) -> bool:
    return key.startswith(("hydra.", "hydra/"))


class Grid:
    def __init__(self, arguments: Sequence[str], config_dirs: Sequence[Path]) -> None:
        self.config_dirs = config_dirs
        folders = [unquote(a.partition("=")[2]) for a in arguments if key_of(a) in _FOLDER_KEYS]
        if "" in folders:
            raise MedcapError("out= has no value. Give a path, or leave the option out.")
        self.out = Path(folders[-1]).expanduser().absolute() if folders and folders[-1] != "null" else None
        self._given = protect([a for a in arguments if key_of(a) not in _FOLDER_KEYS], sweep=True)
        self._default(_QUIET)
        settings = self._hydra_settings()
        if settings.job.chdir:
            raise MedcapError("hydra.job.chdir would change the meaning of relative paths. Leave it out.")
        self._optuna = "optuna" in settings.sweeper._target_
        if self._optuna:
            self._default(_OPTUNA)
        shipped = [f"{key}={values}" for key, values in (settings.sweeper.get("params") or {}).items()]
        parsed = OverridesParser.create().parse_overrides(
            protect(shipped, sweep=True) + [a for a in self._given if not is_hydra_key(key_of(a))]
        )
        self._axes = {override.key_or_group: override for override in parsed}
        self.varied = [key for key, override in self._axes.items() if override.is_sweep_override()]
        self.first = next(self.configs())

    def configs(self) -> Iterator[Config]:
        """Each combination's config, with an interval at its start."""
        for overrides in product(*map(_values, self._axes.values())):
            try:
                yield compose_config(overrides, self.config_dirs)
            except MedcapError as error:
                job = " ".join(override for override in overrides if key_of(override) in self.varied)
                raise MedcapError(f"{error} (In the job with {job}.)" if job else str(error)) from error

    def run(self, job: Any, folder: Path) -> None:
        """Have Hydra call `job` with each job's config, here or wherever its launcher sends it."""
        from unittest.mock import patch  # It is slow to import, and `--help` comes through this module.

        # Optuna's grid sampler stops the study after its last point, which raises outside `Study.optimize`.
        # Hydra's plugin, which counts the trials itself, survives that only if the last trial succeeded.
        with self._hydra() as hydra, patch("optuna.Study.stop") if self._optuna else nullcontext():
            hydra.multirun(
                "config", job, [*self._overrides(), f"hydra.sweep.dir={literal(str(folder))}"], False
            )

    def _default(self, settings: dict[str, str]) -> None:
        given = set(map(key_of, self._given))
        self._given += [f"{key}={value}" for key, value in settings.items() if key not in given]

    def _overrides(self) -> list[str]:
        return [*self._given, *search_path(self.config_dirs)]

    @contextmanager
    def _hydra(self) -> Iterator[Any]:
        """`hydra.main` would read `sys.argv` and call `sys.exit`, so this uses the object behind it."""
        with initialize_config_dir(str(CONFIG_DIR), job_name="medcap", version_base="1.3"):
            yield GlobalHydra.instance().hydra

    def _hydra_settings(self) -> Any:
        try:
            with self._hydra() as hydra:
                return hydra.compose_config("config", self._overrides(), RunMode.MULTIRUN).hydra
        except HYDRA_ERRORS as error:
            for word, plugin in _PLUGINS.items():
                if isinstance(error, MissingConfigException) and word in str(error.missing_cfg_file):
                    require(*plugin)
            own = [a for a in self._given if not is_hydra_key(key_of(a))]
            firsts = [_values(override)[0] for override in OverridesParser.create().parse_overrides(own)]
            compose_config(firsts, self.config_dirs)  # It explains a mistake better, if it is not in hydra.*.
            raise MedcapError(str(error)) from error


def _values(override: Override) -> list[str]:
    key, value = override.get_key_element(), override.value()
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if isinstance(value, IntervalSweep):
        return [f"{key}={value.start}"]
    if override.is_choice_sweep() or override.is_range_sweep():
        if values := [f"{key}={value}" for value in override.sweep_string_iterator()]:
            return values
        raise MedcapError(f"{override.input_line} gives no value, so the sweep has no job.")
    raise MedcapError(f"{override.input_line} is not supported. List the choices, with commas.")
