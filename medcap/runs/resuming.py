"""`resume=RUN`: the saved config, with the few changes that leave it the same run."""

from collections.abc import Sequence
from pathlib import Path

from medcap.cli.options import unquote
from medcap.cli.overrides import is_path_key, key_of
from medcap.errors import MedcapError
from medcap.runs.config import Config, Folders, apply_overrides
from medcap.runs.folder import RunFolder

_CHANGEABLE = ("trainer", "logger", "callbacks", "cache", "data.workers")


def resumed_path(arguments: Sequence[str]) -> Path:
    named = [argument for argument in arguments if key_of(argument) == "resume"]
    return Path(unquote(named[-1].partition("=")[2])).expanduser().absolute()


def resumed_config(arguments: Sequence[str], config_dirs: Folders = ()) -> tuple[Config, RunFolder]:
    path = resumed_path(arguments)
    if path.is_file() and path.suffix == ".ckpt" and path.parts[-2:] != ("checkpoints", "last.ckpt"):
        raise MedcapError(
            f"Only last.ckpt holds the optimiser's state. Give the run's folder, or start a new run from these "
            f"weights with init.model={path}"
        )
    run = RunFolder(path.parents[1] if path.is_file() and path.suffix == ".ckpt" else path)
    config = run.read_config()
    changes = [argument for argument in arguments if key_of(argument) != "resume"]
    for key in map(key_of, changes):
        if not (key.startswith(_CHANGEABLE) or (key.startswith("data.") and is_path_key(key))):
            raise MedcapError(
                f"{key} cannot change in a resumed run; trainer, logger, callbacks, the data's paths, data.workers "
                f"and the cache can. To train on with other settings, start a new run with "
                f"init.model={run.checkpoints / 'best.ckpt'}"
            )
    return {**apply_overrides(config, changes, config_dirs), "provenance": config["provenance"]}, run
