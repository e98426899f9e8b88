"""`refit=RUN`: that run's recipe again, on its training and validation splits together.

No validation is left to choose with, so every choice is the first run's: its number of epochs, the epoch at which
its encoder began to train, its vocabulary and its thresholds.
"""

from collections.abc import Sequence
from pathlib import Path

from medcap.cli.options import unquote
from medcap.cli.overrides import key_of
from medcap.errors import MedcapError
from medcap.runs.config import Config, Folders, apply_overrides
from medcap.runs.folder import RunFolder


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
