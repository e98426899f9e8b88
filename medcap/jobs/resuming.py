"""The config of `resume=RUN` and of `refit=RUN`, which both start from a run's saved one.

A refit has no validation to choose with, so every choice is the first run's: its number of epochs, the epoch at which
its encoder began to train, its vocabulary and its thresholds.
"""

from collections.abc import Sequence
from pathlib import Path

from medcap.cli.options import unquote
from medcap.cli.overrides import is_path_key, key_of
from medcap.config.compose import Config, Folders, apply_overrides
from medcap.errors import MedcapError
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


def refit_config(arguments: Sequence[str], config_dirs: Folders = ()) -> Config:
    from medcap.inference.checkpoint import Checkpoint

    named = [argument for argument in arguments if key_of(argument) == "refit"]
    run = RunFolder(Path(unquote(named[-1].partition("=")[2])).expanduser().absolute())
    config = run.read_config()
    if config["refit"] is not None or "runs" in config["model"]:
        raise MedcapError(
            f"{run.path} is a refit or an ensemble. Refit a run that chose its settings on validation."
        )
    if "captions_run" in config["model"]:
        raise MedcapError(
            f"{run.path} is made of two runs, which a refit would leave as they are. "
            "Refit each, then train model=concept_guided from those refits."
        )
    if not run.metrics_file.is_file():
        raise MedcapError(f"{run.path} has not finished. Resume it, then refit it.")
    if any(key_of(argument) == "model.risk" for argument in arguments):
        raise MedcapError(
            "model.risk is calibrated on validation, which a refit lacks. Train with it first, then refit that run."
        )
    del config["provenance"]
    config |= {"refit": str(run.path), "out": None, "keep": "last", "name": f"{config['name']}-refit"}
    if (epochs := Checkpoint.peek(run.path).about.epoch) is not None:
        frozen = sum(row["phase"] == "frozen" for row in run.read_history()[:epochs])
        scheduler = config["lr_scheduler"] or {}
        if "monitor" in scheduler:
            raise MedcapError(
                f"{run.path} set its rates by validation, which a refit lacks. Use lr_scheduler=cosine."
            )
        # Early stopping would watch a score of images that the refit trains on.
        config["callbacks"] = {
            name: c for name, c in config["callbacks"].items() if "monitor" not in (c or {})
        }
        config["trainer"]["max_epochs"] = epochs
        if frozen == epochs:
            config["schedule"] = {"_target_": "medcap.training.Frozen"}
        elif "unfreeze_epoch" in config["schedule"]:
            config["schedule"]["unfreeze_epoch"] = frozen
    return apply_overrides(config, [argument for argument in arguments if argument not in named], config_dirs)
