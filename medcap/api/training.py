"""Training from Python: as the command does it, or under the caller's own Trainer."""

from __future__ import annotations

import logging
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from medcap.api.arguments import command
from medcap.cli.command import user_errors
from medcap.cli.options import split_list
from medcap.cli.overrides import key_of
from medcap.errors import MedcapError, listing
from medcap.jobs.finished import Run, Sweep
from medcap.outputs import Outputs

if TYPE_CHECKING:
    import pandas as pd

    from medcap.jobs.request import Request
    from medcap.training import BaseModule, DataModule

log = logging.getLogger(__name__)


def train(*arguments: str, labels: pd.DataFrame | None = None, show: bool = False) -> Run | Sweep:
    """Train, resume or refit a run, or run a sweep, as `python -m medcap.train` does.

    Ctrl-C saves the run before `KeyboardInterrupt` is raised.

    Args:
        *arguments: The command's arguments, one string each, such as `"model=tagger"`. `"-m"` asks for a sweep.
        labels: The table of `data=table`, in place of `data.labels=FILE`. Each run keeps a copy in its folder.
        show: Also print what the command prints.

    Returns:
        The finished run, or a `Sweep` if a sweep was started or resumed.
    """
    from medcap.jobs.resuming import resumed_path
    from medcap.jobs.sweeps.folder import SweepRecord

    with command(arguments, labels) as words:
        if labels is not None:
            _check_labels(labels, words)
        request = _request(words)
        if "resume" in request.keys and (
            record := SweepRecord.read(folder := resumed_path(request.overrides))
        ):
            if len(arguments) > 1:
                raise MedcapError(
                    "A sweep goes on with its own arguments. Give resume= alone, or name one job."
                )
            with chdir(record.working_folder):
                return _sweep(
                    _request([_with_sweeps_table(word, folder) for word in record.arguments]), folder, show
                )
        if request.sweeps:
            return _sweep(request, None, show)
        config, run = request.single()
        from medcap.jobs import job

        with _as_a_guest():
            return Run(job.train(config, run, show=show).path)


def build(*arguments: str) -> tuple[BaseModule, DataModule]:
    """Build the LightningModule and the DataModule that `train` would use, to fit with your own Trainer.

    It reads the data, but makes no Trainer and no run folder.

    Args:
        *arguments: The arguments of `train` for one new run, without `-m` or `resume=`.

    Returns:
        The module, on the CPU and with its vocabulary and first weights, and its DataModule.

    Raises:
        MedcapError: If the model takes no gradient step, and so has no LightningModule.
    """
    with command(arguments) as words:
        request = _request(words)
        if request.sweeps or "resume" in request.keys:
            raise MedcapError("api.build makes one new module. To resume it, give your Trainer a ckpt_path.")
        config, _ = request.single()
        if idle := [
            key
            for key in request.keys
            if key.split(".")[0] in ("out", "keep", "trainer", "logger", "callbacks")
        ]:
            log.warning(
                "api.build makes no Trainer and no run folder. Set %s on your own.", listing(sorted(idle))
            )
        from medcap.jobs.assembly import new_module, prepare_data
        from medcap.jobs.plan import Plan

        plan = Plan(config)
        if not plan.trains:
            raise MedcapError(
                "This model takes no gradient step, so it has no LightningModule. Use api.train."
            )
        with _as_a_guest():
            plan.module(plan.predictor(None))  # What cannot work is refused before any data is read.
            data = plan.data_module()
            prepare_data(plan, data)
            return new_module(
                plan, data, plan.trainer.device(int(os.environ.get("LOCAL_RANK", 0)))
            ).cpu(), data


def save(module: BaseModule, path: str | os.PathLike[str]) -> Path:
    """Write a module's model as a checkpoint, which `medcap.load` and `run=` open.

    Args:
        module: The module that `build` returned. Its present weights are saved, without the optimiser.
        path: The file to write.

    Returns:
        The file's path.
    """
    from medcap.data.cache_home import cache_home
    from medcap.training import BaseModule

    if not isinstance(module, BaseModule):
        raise MedcapError(
            f"api.save takes the module that api.build returned, not a {type(module).__name__}."
        )
    file = Path(path).expanduser()
    with user_errors(), Outputs((), cache_home(), "model") as outputs:
        outputs.file(file)
        outputs.private = not module.meta.provenance.public
        module.as_checkpoint().save(outputs.staged(file))
    return file


def _request(arguments: Sequence[str]) -> Request:
    from medcap.jobs.request import Request

    request = Request(arguments)
    if request.flags.inspect or request.flags.cfg or request.flags.help:
        raise MedcapError("--help, --cfg and --info only print. Give them to python -m medcap.train.")
    return request


def _check_labels(frame: pd.DataFrame, arguments: Sequence[str]) -> None:
    """Refuse a frame for a run that has begun, and findings that would be learnt from their positives alone."""
    import pandas as pd

    from medcap.formats.tables.frames import tick_columns

    given = {key_of(argument): argument.partition("=")[2] for argument in arguments}
    if given.keys() & {"resume", "refit"}:
        raise MedcapError("A run goes on with the table that it was trained on. Leave labels= out.")
    named = [name.casefold() for name in split_list(given.get("data.label_columns", "[]"))]
    ticks = [name for name in tick_columns(pd.DataFrame(frame)) if not named or name.casefold() in named]
    if ticks and "data.blank" not in given:
        raise MedcapError(
            f"In the DataFrame, {listing(ticks)} is either present or missing, and a missing value is unknown, so no "
            'image would lack it. If missing means absent, add "data.blank=absent". If the column is no finding, '
            "drop it, or name the findings with data.label_columns."
        )


def _with_sweeps_table(argument: str, sweep: Path) -> str:
    """A stored argument of a sweep. If it names a DataFrame, it names the sweep's copy."""
    from medcap.data.kept_table import copy_name

    if key_of(argument) != "data.labels" or (name := copy_name(argument.partition("=")[2])) is None:
        return argument
    if (copy := next(sweep.rglob(name), None)) is None:
        raise MedcapError(
            f"{sweep} has no copy of its DataFrame, because no job began. Start the sweep anew."
        )
    return f"data.labels={copy}"


def _sweep(request: Request, resumed: Path | None, show: bool) -> Sweep:
    grid = request.grid()
    from medcap.jobs.sweeps.running import run_jobs

    with _as_a_guest():
        return Sweep(*run_jobs(grid, request.arguments, resumed, show=show))


@contextmanager
def _as_a_guest() -> Iterator[None]:
    """Leave the caller's random numbers and Hydra job alone, and end on a signal as Python itself would."""
    import torch

    from medcap.config.hydra_calls import keeping_hydra_job
    from medcap.training.stopping import Stopped

    try:
        with torch.random.fork_rng(devices=[]), keeping_hydra_job():
            yield
    except Stopped as stop:
        raise (
            KeyboardInterrupt() if stop.exit_code == 128 + signal.SIGINT else SystemExit(stop.exit_code)
        ) from None
