"""Starts or resumes a run: checks first, then the run folder, then one process or several."""

import logging
import re
from pathlib import Path

import torch

from medcap.cli.command import command_line
from medcap.contracts import Task
from medcap.data.corpus import CheckedData
from medcap.errors import MedcapError
from medcap.inference.checkpoint import BEST
from medcap.runs.assembly import prepare_data
from medcap.runs.config import Config
from medcap.runs.devices import Seat, check_launcher, check_seats, processes_to_start
from medcap.runs.folder import FORMAT_VERSION, RunFolder, guard_run_folder, refuse_used
from medcap.runs.job import Job
from medcap.runs.plan import Plan
from medcap.runs.processes import Placement, joined, placement, supervise
from medcap.runs.watch import KILLED, Watch
from medcap.training.settings import TrainerSettings
from medcap.training.stopping import STOP_SIGNALS, Stopped, stopping_at_once

log = logging.getLogger(__name__)


def launch(
    config: Config, run: RunFolder | None = None, *, in_sweep: bool = False, show: bool = True
) -> tuple[RunFolder, int]:
    """Train a new run, or go on with `run`. Returns its folder and the exit code. A signal raises `Stopped`."""
    if run is None and (run := RunFolder.requeued(config)) is not None:
        config = run.read_config()
    place, watch = placement(), Watch()
    check_launcher(TrainerSettings.of(config["trainer"]), place)
    plan, device = _plan(config, run, place)
    processes = 1 if place else processes_to_start(plan.trainer, device)
    if place is not None and place.rank > 0:
        logging.getLogger("medcap").setLevel(logging.ERROR)
    with stopping_at_once(), joined(place, device, watch, plan.trainer.timeout_minutes) as world:
        if place is not None:
            check_seats(plan.trainer, world.gather(Seat.of(place, device)))
        if run is None and config["out"] is not None:
            world.on_rank_zero(lambda: refuse_used(Path(config["out"])))
        if run is None or not run.last.is_file():
            world.on_rank_zero(lambda: _refuse_lost_progress(run, plan))
            world.each(lambda: plan.dry_run(device, scores=world.is_rank_zero))
        data = plan.data_module(world)
        if run is None or not (run.last.is_file() or (not plan.trains and (run.path / BEST).is_file())):
            prepare_data(plan, data)
        data.setup("fit")
        opened = world.on_rank_zero(lambda: _open_folder(config, run, data.source, plan.task))
        # A CUDA error spoils its process for good, which would fail every later job of a sweep.
        if processes > 1 or (in_sweep and place is None and device.type == "cuda"):
            del data, plan
            _supervise(opened, processes, show)
            return opened, 0
        try:
            Job(plan, data, opened, device, place.local_rank if place else 0).execute(show, watch)
        except Stopped as stop:
            log.warning("Stopped by %s. Go on with: %s", stop, command_line("train", resume=opened.path))
            raise
    return opened, 0


def _plan(config: Config, run: RunFolder | None, place: Placement | None) -> tuple[Plan, torch.device]:
    try:
        guard_run_folder(config["out"] if run is None else None, config["cache_dir"])
        plan = Plan(config)
        return plan, plan.trainer.device(place.local_rank if place else 0)
    except Exception:
        if place is None:
            raise
        with joined(place, torch.device("cpu")):  # Only this node may lack a GPU or a file: tell the others.
            raise


def _supervise(run: RunFolder, processes: int, show: bool) -> None:
    """Train in other processes, and raise what ended them."""

    def logged() -> str:
        return run.log_file.read_text("utf-8", "replace") if run.log_file.is_file() else ""

    earlier = len(logged())
    code = supervise([f"resume={run.path}"], processes, show)
    if code - 128 in STOP_SIGNALS:
        raise Stopped(code - 128)
    if code:
        found = re.findall(r"(?ms)^[-\d]+ [\d:,]+ ERROR (.*?)(?=^[-\d]+ [\d:,]+ |\Z)", logged()[earlier:])
        reason = found[-1].strip() if found else f"One was killed. {KILLED}" if code > 128 else ""
        error = MedcapError(f"The run's processes ended with exit code {code}. {reason}")
        error.exit_code, error.shown = code, bool(found) or code == MedcapError.exit_code
        raise error


def _refuse_lost_progress(run: RunFolder | None, plan: Plan) -> None:
    """Without `last.ckpt`, only a run that was killed around the end of its first epoch may begin again."""
    if run is None or not plan.trains:
        return
    if run.metrics_file.exists() or (run.history_file.is_file() and len(run.read_history()) > 1):
        raise MedcapError(
            f"{run.last} is missing, and training afresh would replace this run's results. "
            f"Restore it, or start a new run from the best weights with init.model={run.path / BEST}"
        )


def _open_folder(config: Config, run: RunFolder | None, data: CheckedData, task: Task) -> RunFolder:
    fingerprint = data.fingerprint(task)
    if run is None:
        return RunFolder.create(config, fingerprint, private=not data.corpus.public)
    if fingerprint != config["provenance"]["data_fingerprint"]:
        raise MedcapError(
            f"The data's images, ids or labels have changed since {run.path} began, so it cannot be resumed. "
            f"Restore the data, or start a new run from its weights with init.model={run.path / BEST}"
        )
    with run.locked():
        run.write_config(
            {**config, "out": str(run.path), "provenance": config["provenance"] | {"format": FORMAT_VERSION}}
        )
    return run
