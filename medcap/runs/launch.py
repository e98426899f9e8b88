"""Starts or resumes a run: checks first, then the run folder, then one process or several."""

import logging
from pathlib import Path

import torch

from medcap.cli.command import command_line
from medcap.distributed import choose_device
from medcap.errors import MedcapError
from medcap.runs.config import Config
from medcap.runs.folder import RunFolder, refuse_used
from medcap.runs.job import Job, read_data
from medcap.runs.plan import Plan
from medcap.runs.processes import Placement, joined, placement, supervise
from medcap.training.keeper import LAST
from medcap.training.settings import TrainerSettings
from medcap.training.stopping import STOP_SIGNALS, Stopped, stopping_at_once

log = logging.getLogger(__name__)


def launch(config: Config, run: RunFolder | None = None, *, in_sweep: bool = False) -> tuple[RunFolder, int]:
    """Train a new run, or go on with `run`, and give the exit code. A signal raises `Stopped`."""
    if run is None and (run := RunFolder.requeued(config)) is not None:
        config = run.read_config()
    plan, place = Plan(config), placement()
    device = choose_device(plan.trainer.accelerator, place.local_rank if place else 0)
    plan.trainer.precision_on(device)
    processes = _processes_to_start(plan.trainer, place, device)
    if place is not None and place.rank > 0:
        logging.getLogger("medcap").setLevel(logging.ERROR)
    with stopping_at_once(), joined(place, device) as world:
        if run is None and config["out"] is not None:
            world.on_rank_zero(lambda: refuse_used(Path(config["out"])))
        if run is None or not (run.checkpoints / LAST).is_file():
            world.each(plan.dry_run)
        data = world.on_rank_zero(lambda: read_data(plan))
        opened = world.on_rank_zero(lambda: _open_folder(config, run, data.fingerprint(plan.task)))
        # A CUDA error spoils its process for good, which would fail every later job of a sweep.
        if processes > 1 or (in_sweep and place is None and device.type == "cuda"):
            del data, plan
            code = supervise([f"resume={opened.path}"], processes)
            if code - 128 in STOP_SIGNALS:
                raise Stopped(code - 128)
            return opened, code
        try:
            Job(plan, data, opened, world, device).execute()
        except Stopped as stop:
            log.warning("Stopped by %s. Go on with: %s", stop, command_line("train", resume=opened.path))
            raise
    return opened, 0


def _open_folder(config: Config, run: RunFolder | None, fingerprint: str) -> RunFolder:
    if run is None:
        return RunFolder.create(config, fingerprint)
    if fingerprint != config["provenance"]["data_fingerprint"]:
        raise MedcapError(
            f"The data's images, ids or labels have changed since {run.path} began, so it cannot be resumed. "
            f"Restore the data, or start a new run from its weights with init.model={run.path}"
        )
    with run.locked():
        run.write_config({**config, "out": str(run.path)})
    return run


def _processes_to_start(settings: TrainerSettings, place: Placement | None, device: torch.device) -> int:
    available = torch.cuda.device_count() if device.type == "cuda" else 1
    wanted = settings.devices if isinstance(settings.devices, int) else available
    if place is not None:
        if settings.devices not in ("auto", 1) and wanted * settings.num_nodes != place.size:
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
