"""`resume=RUN`: the saved config, with the few changes that leave it the same run."""

from collections.abc import Sequence
from pathlib import Path

from medcap.cli.options import unquote
from medcap.cli.overrides import is_path_key, key_of
from medcap.errors import MedcapError
from medcap.runs.config import Config, amended, apply_overrides
from medcap.runs.folder import RunFolder

_GROUPS = ("trainer", "logger")
_CHANGEABLE = ("trainer.", "logger.", "cache", "data.workers")
_MACHINE_KEYS = ("accelerator", "devices", "num_nodes")


def resumed_config(arguments: Sequence[str]) -> tuple[Config, RunFolder]:
    named = [argument for argument in arguments if key_of(argument) == "resume"]
    path = Path(unquote(named[-1].partition("=")[2])).expanduser().absolute()
    if path.is_file() and path.suffix == ".ckpt" and path.name != "last.ckpt":
        raise MedcapError(
            f"Only last.ckpt holds the optimiser's state. Give the run's folder, or start a new run from these "
            f"weights with init.model={path}"
        )
    run = RunFolder(path.parents[1] if path.is_file() and path.suffix == ".ckpt" else path)
    config = run.read_config()
    changes = [argument for argument in arguments if argument not in named]
    for key in map(key_of, changes):
        if not (
            key in _GROUPS or key.startswith(_CHANGEABLE) or (key.startswith("data.") and is_path_key(key))
        ):
            raise MedcapError(
                f"{key} cannot change in a resumed run; trainer, logger, the data's paths, data.workers and the "
                f"cache can. To train on with other settings, start a new run with init.model={run.path}"
            )
    return with_changes(config, changes), run


def with_changes(config: Config, changes: Sequence[str]) -> Config:
    """A saved config with values set, and perhaps another choice of `trainer=` or `logger=`."""
    if chosen := [argument for argument in changes if key_of(argument) == "trainer"]:
        machine = amended("trainer", None, chosen)
        config["trainer"] |= {key: machine[key] for key in _MACHINE_KEYS}
    if chosen := [argument for argument in changes if key_of(argument) == "logger"]:
        config["logger"] = amended("logger", None, chosen)
    return apply_overrides(config, [argument for argument in changes if key_of(argument) not in _GROUPS])
