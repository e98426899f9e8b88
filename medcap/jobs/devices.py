"""Whether the `trainer` settings, the launcher's tasks and the machines' devices fit each other."""

import logging
import os
import socket
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import torch

from medcap.errors import MedcapError, listing
from medcap.jobs.processes import Placement
from medcap.training.settings import TrainerSettings

log = logging.getLogger(__name__)


class RankDevice(NamedTuple):
    """Where one rank runs."""

    host: str
    local_rank: int
    gpu: str | None
    """The GPU's UUID. Its index says nothing where Slurm shows each task only its own."""

    @classmethod
    def of(cls, place: Placement, device: torch.device) -> "RankDevice":
        gpu = str(torch.cuda.get_device_properties(device).uuid) if device.type == "cuda" else None
        return cls(socket.gethostname(), place.local_rank, gpu)


def processes_to_start(settings: TrainerSettings, device: torch.device) -> int:
    """How many ranks medcap starts on this machine, when no launcher has started any."""
    available = torch.cuda.device_count() if device.type == "cuda" else 1
    wanted = _per_node(settings) or available
    if device.type == "cuda" and wanted > available:
        raise MedcapError(
            f"trainer.devices={wanted}, and there are {available} GPUs. Use trainer.devices=auto."
        )
    return wanted


def check_launcher(settings: TrainerSettings, place: Placement | None) -> None:
    """What each process can tell before it meets the others. One device, the default, leaves it to the launcher."""
    if place is None:
        if settings.num_nodes > 1:
            raise MedcapError(
                "Several nodes need a launcher: run this command with srun or torchrun, one task per GPU."
            )
        nodes = int(os.environ.get("SLURM_JOB_NUM_NODES", 1))
        if nodes > 1 and not {"SLURM_STEP_NUM_TASKS", "RANK"} & set(os.environ):
            log.warning(
                "This Slurm job has %d nodes, and the run uses one. Put srun before the command.", nodes
            )
    elif settings.devices != 1 and (wanted := _per_node(settings) * settings.num_nodes) not in (
        0,
        place.size,
    ):
        raise MedcapError(
            f"The launcher started {place.size} processes, and trainer.devices times trainer.num_nodes is "
            f"{wanted}. Make them agree, or use trainer.devices=auto."
        )


def check_rank_devices(settings: TrainerSettings, ranks: Sequence[RankDevice]) -> None:
    """Refuse what would otherwise fail inside NCCL, or be ignored."""
    if 0 < len(without := [rank.host for rank in ranks if rank.gpu is None]) < len(ranks):
        raise MedcapError(
            f"{len(without)} of the {len(ranks)} processes find no GPU, on {listing(sorted(set(without)))}. "
            "Give each task a GPU, and check the driver there, or use trainer=cpu."
        )
    for (host, gpu), count in Counter((rank.host, rank.gpu) for rank in ranks).items():
        if gpu is not None and count > 1:
            gpus = [rank.gpu for rank in ranks if rank.host == host]
            raise MedcapError(
                f"{len(gpus)} processes on {host} share {len(set(gpus))} GPU(s), and each needs its own. Start one "
                "task per GPU: srun --ntasks-per-node=N --gpus-per-node=N, or torchrun --nproc-per-node=gpu."
            )
    if settings.num_nodes not in (1, nodes := sum(rank.local_rank == 0 for rank in ranks)):
        raise MedcapError(
            f"trainer.num_nodes={settings.num_nodes}, and the launcher used {nodes}. "
            "Make them agree, or leave it out with trainer.devices=auto."
        )


def _per_node(settings: TrainerSettings) -> int:
    """The number of devices that the settings ask for on each node, or 0 for every device."""
    if isinstance(settings.devices, list):
        return len(settings.devices)
    return 0 if settings.devices in ("auto", -1) else int(settings.devices)
