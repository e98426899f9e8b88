"""medcap from Python. Each function takes its command's arguments, as strings, and raises `MedcapError`.

`show=True` also prints what the command prints. Importing this module does not import torch.
"""

from __future__ import annotations

import logging
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medcap.cli.command import messages, user_errors
from medcap.cli.options import parse_options
from medcap.commands import evaluation, exporting
from medcap.errors import MedcapError, listing
from medcap.jobs.finished import Metrics, Run, Sweep
from medcap.outputs import Outputs

if TYPE_CHECKING:
    from medcap.jobs.request import Request
    from medcap.training import BaseModule, DataModule

__all__ = ["MedcapError", "Run", "Sweep", "build", "evaluate", "export", "save", "score", "train"]
log = logging.getLogger(__name__)


def train(*arguments: str, show: bool = False) -> Run | Sweep:
    """Train, resume or refit a run, or run a sweep, as `python -m medcap.train` does.

    Ctrl-C saves the run before `KeyboardInterrupt` is raised.

    Args:
        *arguments: The command's arguments, one string each, such as `"model=tagger"`. `"-m"` asks for a sweep.
        show: Also print what the command prints.

    Returns:
        The finished run, or a `Sweep` if a sweep was started or resumed.
    """
    from medcap.jobs.resuming import resumed_path
    from medcap.jobs.sweeps.folder import SweepRecord

    with messages(), user_errors():
        request = _request(arguments)
        if "resume" in request.keys and (
            record := SweepRecord.read(folder := resumed_path(request.overrides))
        ):
            if len(arguments) > 1:
                raise MedcapError(
                    "A sweep goes on with its own arguments. Give resume= alone, or name one job."
                )
            with chdir(record.working_folder):
                return _sweep(_request(record.arguments), folder, show)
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
    with messages(), user_errors():
        request = _request(arguments)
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


def evaluate(*arguments: str | os.PathLike[str] | Run, show: bool = False) -> Metrics:
    """Score a run on a split and write the results, as `python -m medcap.evaluate` does.

    Args:
        *arguments: The command's arguments, one string each, such as `"split=val"`. In place of `run=`, the first
            may be a path or the `Run` that `train` returned. A `Run` is trusted unless `trust=` is given.
        show: Also print what the command prints.

    Returns:
        The scores by split, as in `metrics.json`. `metrics["f1"]` is short for that figure of the first split.
    """
    with messages(), user_errors():
        options = parse_options(evaluation.Options, _with_run(arguments))
        return Metrics(evaluation.evaluate(options, show=show))


def export(*arguments: str | os.PathLike[str] | Run, show: bool = False) -> Path:
    """Write a run's model as a folder to share, as `python -m medcap.export` does.

    Args:
        *arguments: The command's arguments, one string each, such as `"out=shared_model"`. The run may come first,
            as in `evaluate`.
        show: Also print what the command prints.

    Returns:
        The folder that was written.
    """
    with messages(), user_errors():
        return exporting.export(parse_options(exporting.Options, _with_run(arguments)), show=show)


def score(*arguments: str, show: bool = False) -> dict[str, Any]:
    """Score a file of predictions against the truth, as `python -m medcap.score` does.

    Args:
        *arguments: The command's arguments, one string each.
        show: Also print what the command prints.

    Returns:
        The scores, as the command prints them with `json=true`.
    """
    from medcap.commands import file_scores

    with messages(), user_errors():
        return file_scores.score(parse_options(file_scores.Options, _strings(arguments)), show=show)


def _with_run(arguments: Sequence[str | os.PathLike[str] | Run]) -> list[str]:
    words = list(arguments)
    if words and isinstance(words[0], Run) and not any(str(word).startswith("trust=") for word in words):
        words.append("trust=true")
    if words and (
        isinstance(first := words[0], os.PathLike) or "=" not in str(first) or Path(first).exists()
    ):
        words[0] = f"run={os.fspath(first)}"
    return _strings(words)


def _strings(arguments: Sequence[object]) -> list[str]:
    if odd := [argument for argument in arguments if not isinstance(argument, str)]:
        raise MedcapError(
            f'Give each argument as its own string, such as "seed=1", not as a {type(odd[0]).__name__}.'
        )
    return list(map(str, arguments))


def _request(arguments: Sequence[str]) -> Request:
    from medcap.jobs.request import Request

    request = Request(_strings(arguments))
    if request.flags.inspect or request.flags.cfg or request.flags.help:
        raise MedcapError("--help, --cfg and --info only print. Give them to python -m medcap.train.")
    return request


def _sweep(request: Request, resumed: Path | None, show: bool) -> Sweep:
    grid = request.grid()
    from medcap.jobs.sweeps.running import run_jobs

    with _as_a_guest():
        return Sweep(*run_jobs(grid, request.arguments, resumed, show=show))


@contextmanager
def _as_a_guest() -> Iterator[None]:
    """Leave the caller's random numbers alone, and end on a signal as Python itself would."""
    import torch

    from medcap.training.stopping import Stopped

    try:
        with torch.random.fork_rng(devices=[]):
            yield
    except Stopped as stop:
        raise (
            KeyboardInterrupt() if stop.exit_code == 128 + signal.SIGINT else SystemExit(stop.exit_code)
        ) from None
