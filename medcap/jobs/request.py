"""What a training command's arguments ask for: a new run, a resumed or refitted one, or a sweep."""

import logging
from collections.abc import Sequence
from pathlib import Path

import yaml
from omegaconf import DictConfig, OmegaConf

from medcap.cli.command import command_line
from medcap.cli.flags import parse_flags
from medcap.cli.overrides import is_path_key, key_of, outside_groups, protect
from medcap.config.compose import MAIN, PART_GROUPS, Config, compose_raw, resolved, start_from
from medcap.config.hydra_calls import CONFIG_DIR, Primary
from medcap.errors import MedcapError, listing
from medcap.jobs.resuming import refit_config, resumed_config
from medcap.jobs.sweeps.grid import Grid, hydra_folder, is_hydra_key, probe
from medcap.runs.folder import RunFolder, with_later_keys

log = logging.getLogger(__name__)
_READ = {
    *PART_GROUPS,
    *OmegaConf.load(CONFIG_DIR / "config.yaml"),
    "task",
    "select",
    "model",
    "logger",
    "hydra",
}
_TRUE_OF_ONE_RUN = (
    "hydra.run.dir=",
    "hydra.job.name=",
    "hydra.mode=RUN",
    "hydra.job.chdir=false",
    "hydra.output_subdir=null",
)


class Request:
    """The parsed command line of `train`, which gives the config of one run or the grid of a sweep.

    Nothing here imports torch, so a typing error is answered at once.
    """

    def __init__(self, arguments: Sequence[str]) -> None:
        self.arguments, self.flags = list(arguments), parse_flags(arguments)
        self.overrides = [a for a in self.flags.overrides if key_of(a) != "hydra.searchpath"]
        self.keys = set(map(key_of, self.overrides))
        self.config_dirs: list[Path | str] = [_folder("--config-dir", name) for name in self.flags.config_dir]
        for argument in set(self.flags.overrides) - set(self.overrides):
            self.config_dirs += OmegaConf.from_dotlist([argument.lstrip("+")]).hydra.searchpath
        self.primary, self.outside = self._find_primary(), set[str]()
        self.sweeps = self.flags.multirun or "sweep" in self.keys or "hydra.mode=MULTIRUN" in self.overrides
        if lone := {"resume", "refit"} & self.keys:
            if self.sweeps or self.primary != MAIN:
                raise MedcapError(
                    f"{lone.pop()}= takes one folder, and no sweep or other config. Leave those out."
                )
        elif not self.flags.inspect and (
            self.config_dirs or self.primary != MAIN or "_target_" in str(self.keys)
        ):
            # The user's own files may name their own parts, whose keys are left as typed, or ask for a sweep.
            choosing = protect([a for a in self.overrides if not is_path_key(key_of(a))], sweep=True)
            first = probe(choosing, self.config_dirs, self.primary)
            self.outside = outside_groups(OmegaConf.to_container(first))  # type: ignore[arg-type]
            self.sweeps |= str(first.hydra.mode).endswith("MULTIRUN")

    def _find_primary(self) -> Primary:
        """Find the primary config file. If it is the user's, medcap's own groups stay on the search path."""
        path, name = self.flags.config_path, (self.flags.config_name or "config").removesuffix(".yaml")
        folders = [_folder("--config-path", path)] if path else [CONFIG_DIR, *map(Path, self.config_dirs)]
        folder = next((folder for folder in folders if (folder / f"{name}.yaml").is_file()), None)
        if folder is None:
            raise MedcapError(
                f"There is no {name}.yaml in {listing(folders)}. Check --config-path and --config-name."
            )
        if Primary(folder, name) == MAIN:
            return MAIN
        try:
            content = dict(yaml.safe_load((folder / f"{name}.yaml").read_bytes()) or {})
        except (yaml.YAMLError, TypeError, ValueError) as error:
            raise MedcapError(f"{folder / name}.yaml is not a valid config: {error}") from error
        if "provenance" in content:
            return start_from({**with_later_keys(content), "out": None}, self.overrides)
        if name == "config" and "config" in content.get("defaults", ()):
            raise MedcapError(
                f"{folder / name}.yaml would include itself in place of medcap's config. Rename it."
            )
        self.config_dirs += [*content.get("hydra", {}).get("searchpath", ()), CONFIG_DIR]
        return Primary(folder, name)

    def grid(self) -> Grid:
        return Grid(self.overrides, self.config_dirs, self.primary, self.outside)

    def single(self) -> tuple[Config, RunFolder | None]:
        """The config of one run, and its folder if it has begun."""
        if "resume" in self.keys:
            return resumed_config(self.overrides, self.config_dirs)
        config = (
            refit_config(self.overrides, self.config_dirs) if "refit" in self.keys else self._new_config()
        )
        return {**config, "provenance": {"command": command_line("train", *self.arguments)}}, None

    def _new_config(self) -> Config:
        composed = compose_raw(protect(self.overrides, outside=self.outside), self.config_dirs, self.primary)
        hydra = composed.hydra
        idle = [a for a in self.overrides if is_hydra_key(key_of(a)) and not a.startswith(_TRUE_OF_ONE_RUN)]
        idle += [
            f"hydra.{key}"
            for key in ("callbacks", "job.env_set", "job.chdir")
            if OmegaConf.select(hydra, key)
        ]
        if idle:
            raise MedcapError(
                f"{key_of(idle[0])} applies only to a sweep. Add -m, which can also run one job."
            )
        config = from_composed(composed, hydra_folder(composed, "run"))
        if (
            "experiment" in self.keys
            and "data" not in self.keys
            and config["data"]["_target_"] == "medcap.data.Demo"
        ):
            log.warning("No data= was given, so this experiment runs on the synthetic demo set.")
        return config


def from_composed(composed: DictConfig, out: str | None = None) -> Config:
    if lacking := [key for key in ("model", "data", "trainer", "task", "init") if key not in composed]:
        raise MedcapError(
            f"This config has no {listing(lacking)}. Begin its defaults list with medcap's `config`."
        )
    text = OmegaConf.to_yaml(composed)
    if unread := [k for k in map(str, composed) if k not in {*_READ, "required"} and f"${{{k}" not in text]:
        log.warning("medcap saves %s and does not read it. Check the name, if it should.", listing(unread))
    return resolved(composed, out)


def _folder(flag: str, name: str) -> Path:
    if not name or not Path(name).expanduser().is_dir():
        raise MedcapError(f"{flag} needs a folder of configs, and '{name}' is not one.")
    return Path(name).expanduser().absolute()
