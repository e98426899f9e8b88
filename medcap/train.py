"""Train a model.

  python -m medcap.train model=attn_lstm loss=weighted                  # on the synthetic demo set
  python -m medcap.train model=attn_lstm data=roco data.root=DIR out=RUN
  python -m medcap.train model=nic task=captions schedule=two_phase data=roco data.root=DIR
  python -m medcap.train data=table data.labels=FILE data.images=DIR
  python -m medcap.train experiment=cradle_d data=imageclef data.root=DIR trainer=ddp logger=wandb
  python -m medcap.train -m loss=standard,weighted seed=0,1,2 out=SWEEP # one run folder per job
  python -m medcap.train sweep=ablation seed=0,1,2 data=roco data.root=DIR
  python -m medcap.train lr_scheduler=cosine callbacks=early_stopping logger=[wandb,tensorboard]
  python -m medcap.train resume=RUN                                     # or resume=SWEEP
  python -m medcap.train refit=RUN                                      # again, on train plus validation

Any value can be set, such as seed, trainer.max_epochs, data.batch_size, optim.lr, encoder.weights or cache_dir.
Add any other Trainer argument or callback: +trainer.limit_train_batches=5 +callbacks.NAME._target_=CLASS
Hydra's flags work: --cfg job, --info, --config-dir DIR, --config-path RUN and so on (--hydra-help lists them).
"""

import os
import re
import sys
import textwrap
from collections.abc import Sequence

import yaml

from medcap import api
from medcap.cli.command import guarded
from medcap.cli.flags import parse_flags
from medcap.cli.overrides import protect
from medcap.cli.tuning import ask_for_huge_pages
from medcap.config.compose import HYDRA_ERRORS, choices
from medcap.config.hydra_calls import environment, hydra_main, search_path
from medcap.errors import MedcapError
from medcap.jobs.request import Request


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return guarded(lambda: _train(list(sys.argv[1:] if argv is None else argv)))
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 1


def _train(arguments: list[str]) -> int:
    flags = parse_flags(arguments)
    if flags.help:
        print(f"{__doc__}\nConfig groups, as group=choice:")
        for group, names in choices(flags.config_dir).items():
            print(
                textwrap.fill(
                    ", ".join(names), 100, initial_indent=f"  {group:<14}", subsequent_indent=" " * 16
                )
            )
    elif flags.inspect:
        _ask_hydra(Request(arguments))
    elif flags.cfg:
        request = Request(arguments)
        config = request.grid().first if request.sweeps else request.single()[0]
        config.pop("provenance", None)
        print(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), end="")
    else:
        ask_for_huge_pages()
        result = api.train(*arguments, show=True)
        return int(isinstance(result, api.Sweep) and not result.complete)
    return 0


def _ask_hydra(request: Request) -> None:
    flags, overrides = request.flags, protect(request.overrides, sweep=True)
    line = os.environ.get("COMP_LINE", "")
    if "--shell-completion" not in flags.inspect:
        overrides += search_path(request.config_dirs)
    elif line and not (line := "".join(re.findall(r"medcap[ .]train( .*)", line))):
        return  # The other commands do not use Hydra.
    try:
        with environment("COMP_LINE", f"medcap{line}"):
            hydra_main(print, [*overrides, *flags.inspect, *["--resolve"] * flags.resolve], request.primary)
    except HYDRA_ERRORS as error:
        raise MedcapError(str(error)) from error


if __name__ == "__main__":
    sys.exit(main())
