"""Train a model.

  python -m medcap.train model=attn_lstm loss=weighted                  # on the synthetic demo set
  python -m medcap.train model=attn_lstm data=roco data.root=DIR out=RUN
  python -m medcap.train model=nic task=captions schedule=two_phase data=roco data.root=DIR
  python -m medcap.train data=table data.labels=FILE data.images=DIR
  python -m medcap.train experiment=cradle_d data=imageclef data.root=DIR trainer=ddp logger=wandb
  python -m medcap.train -m loss=standard,weighted seed=0,1,2 out=SWEEP # one run folder per job
  python -m medcap.train sweep=ablation seed=0,1,2 data=roco data.root=DIR
  python -m medcap.train resume=RUN
  python -m medcap.train refit=RUN                                      # again, on train plus validation

Any value can be set, such as seed, trainer.max_epochs, data.batch_size, optim.lr, encoder.weights or cache_dir.
Add --cfg to print the whole config without training, and --config-dir DIR for your own config groups.
"""

import logging
import sys
import textwrap
from collections.abc import Sequence

import yaml

from medcap.cli.command import guarded
from medcap.cli.overrides import key_of, protect
from medcap.cli.tuning import ask_for_huge_pages
from medcap.errors import MedcapError
from medcap.runs.config import choices, compose_config, take_config_dirs
from medcap.runs.refitting import refit_config
from medcap.runs.resuming import resumed_config
from medcap.runs.sweeps.grid import Grid, is_hydra_key

log = logging.getLogger("medcap.train")
MULTIRUN = ("-m", "--multirun")


def main(argv: Sequence[str] | None = None) -> int:
    return guarded(lambda: _train(list(sys.argv[1:] if argv is None else argv)))


def _train(arguments: list[str]) -> int:
    arguments, config_dirs = take_config_dirs(arguments)
    if {"-h", "--help"} & set(arguments):
        print(f"{__doc__}\nConfig groups, as group=choice:")
        for group, names in choices(config_dirs).items():
            print(
                textwrap.fill(
                    ", ".join(names), 100, initial_indent=f"  {group:<12}", subsequent_indent=" " * 14
                )
            )
        return 0
    if show := bool({"--cfg", "-c"} & set(arguments)):
        arguments = [
            argument for argument in arguments if argument not in ("--cfg", "-c", "job", "--resolve")
        ]
    run, grid, keys = None, None, [key_of(argument) for argument in arguments]
    if {*MULTIRUN, "sweep"} & set(keys):
        if lone := {"resume", "refit"} & set(keys):
            raise MedcapError(
                f"{lone.pop()}= takes one run and no sweep. Name one job's folder, and leave -m out."
            )
        grid = Grid([argument for argument in arguments if argument not in MULTIRUN], config_dirs)
        config = grid.first
    elif idle := [key for key in keys if is_hydra_key(key) and key != "hydra.searchpath"]:
        raise MedcapError(
            f"{idle[0]} applies only to a sweep. Add -m, or name a single run's folder with out=."
        )
    elif "resume" in keys:
        config, run = resumed_config(arguments)
    elif "refit" in keys:
        config = refit_config(arguments)
    else:
        config = compose_config(protect(arguments), config_dirs)
        if "experiment" in keys and "data" not in keys and config["data"]["_target_"] == "medcap.data.Demo":
            log.warning("No data= was given, so this experiment runs on the synthetic demo set.")
    if show:
        print(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), end="")
        return 0
    ask_for_huge_pages()
    # Importing torch takes seconds, which help and typing errors skip.
    from medcap.runs.launch import launch
    from medcap.runs.sweeps.running import run_sweep
    from medcap.training.stopping import Stopped

    try:
        return launch(config, run)[1] if grid is None else run_sweep(grid)
    except Stopped as stop:
        return stop.exit_code


if __name__ == "__main__":
    sys.exit(main())
