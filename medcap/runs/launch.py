"""Starts or resumes a run: checks first, then the run folder, then one process or several."""

import logging
from pathlib import Path

import torch

from medcap.cli.command import command_line
from medcap.errors import MedcapError
from medcap.outputs import guard_run_folder
from medcap.runs.config import Config
from medcap.runs.folder import FORMAT_VERSION, RunFolder, refuse_used
from medcap.runs.job import Job
from medcap.runs.plan import Plan
from medcap.runs.processes import Placement, joined, placement, supervise
from medcap.training.settings import TrainerSettings
from medcap.training.stopping import STOP_SIGNALS, Stopped, stopping_at_once

log = logging.getLogger(__name__)


def launch(
    config: Config, run: RunFolder | None = None, *, in_sweep: bool = False, show: bool = True
) -> tuple[RunFolder, int]:
    """Train a new run, or go on with `run`. Returns its folder and the exit code. A signal raises `Stopped`."""
    if run is None and (run := RunFolder.requeued(config)) is not None:
        config = run.read_config()
    guard_run_folder(config["out"] if run is None else None, config["cache_dir"])
    plan, place = Plan(config), placement()
    device = plan.trainer.device(place.local_rank if place else 0)
    processes = _processes_to_start(plan.trainer, place, device)
    if place is not None and place.rank > 0:
        logging.getLogger("medcap").setLevel(logging.ERROR)
    with stopping_at_once(), joined(place, device) as world:
        if run is None and config["out"] is not None:
            world.on_rank_zero(lambda: refuse_used(Path(config["out"])))
        if run is None or not run.last.is_file():
            world.on_rank_zero(lambda: _refuse_lost_progress(run, plan))
            world.each(lambda: plan.dry_run(device))
        data = plan.data_module(world)
        data.setup("fit")
        opened = world.on_rank_zero(lambda: _open_folder(config, run, data.source.fingerprint(plan.task)))
        # A CUDA error spoils its process for good, which would fail every later job of a sweep.
        if processes > 1 or (in_sweep and place is None and device.type == "cuda"):
            del data, plan
            _raise_for(supervise([f"resume={opened.path}"], processes, show), opened)
            return opened, 0
        try:
            Job(plan, data, opened, device, place.local_rank if place else 0).execute(show)
        except Stopped as stop:
            log.warning("Stopped by %s. Go on with: %s", stop, command_line("train", resume=opened.path))
            raise
    return opened, 0


def _raise_for(code: int, run: RunFolder) -> None:
    if code - 128 in STOP_SIGNALS:
        raise Stopped(code - 128)
    if code:
        text = run.log_file.read_text("utf-8") if run.log_file.is_file() else ""
        _, failed, reason = text.rpartition(" ERROR ")
        error = MedcapError(
            f"The run's processes ended with exit code {code}. {reason.strip() if failed else ''}"
        )
        error.exit_code, error.shown = code, code == MedcapError.exit_code
        raise error


def _refuse_lost_progress(run: RunFolder | None, plan: Plan) -> None:
    """Without `last.ckpt`, only a run that was killed around the end of its first epoch may begin again."""
    if run is None or not plan.trains:
        return
    if run.metrics_file.exists() or (run.history_file.is_file() and len(run.read_history()) > 1):
        raise MedcapError(
            f"{run.last} is missing, and training afresh would replace this run's results. "
            f"Restore it, or start a new run from the best weights with init.model={run.path}"
        )


def _open_folder(config: Config, run: RunFolder | None, fingerprint: str) -> RunFolder:
    if run is None:
        return RunFolder.create(config, fingerprint)
    if fingerprint != config["provenance"]["data_fingerprint"]:
        raise MedcapError(
            f"The data's images, ids or labels have changed since {run.path} began, so it cannot be resumed. "
            f"Restore the data, or start a new run from its weights with init.model={run.path}"
        )
    with run.locked():
        run.write_config(
            {**config, "out": str(run.path), "provenance": config["provenance"] | {"format": FORMAT_VERSION}}
        )
    return run


def _processes_to_start(settings: TrainerSettings, place: Placement | None, device: torch.device) -> int:
    available = torch.cuda.device_count() if device.type == "cuda" else 1
    every = settings.devices in ("auto", -1)
    wanted = (
        available
        if every
        else len(settings.devices)
        if isinstance(settings.devices, list)
        else int(settings.devices)
    )
    if place is not None:
        if not every and settings.devices != 1 and wanted * settings.num_nodes != place.size:
            raise MedcapError(
                f"The launcher started {place.size} processes, and trainer.devices times trainer.num_nodes is "
                f"{wanted * settings.num_nodes}. Make them agree, or use trainer.devices=auto."
            )
        return 1
    if settings.num_nodes > 1:
        raise MedcapError(
            "Several nodes need a launcher: run this command with srun or torchrun, one task per GPU."
        )
    if device.type == "cuda" and wanted > available:
        raise MedcapError(
            f"trainer.devices={wanted}, and there are {available} GPUs. Use trainer.devices=auto."
        )
    return wanted
