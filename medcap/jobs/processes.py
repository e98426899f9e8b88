"""The processes of a job: starting them on this machine, and joining those that torchrun or Slurm started."""

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NamedTuple

import torch
import torch.distributed as distributed
from lightning_fabric.plugins.environments.slurm import SLURMEnvironment
from torch.distributed.rendezvous import rendezvous

from medcap.distributed import World
from medcap.errors import MedcapError
from medcap.jobs.watch import TIDYING_SECONDS, Watch
from medcap.training.settings import TrainerSettings, usable_cores
from medcap.training.stopping import on_stop_signal

SUPERVISED = "MEDCAP_SUPERVISED"
PATIENCE = timedelta(hours=12)
"""How long a rank waits for one that is still working, such as on a check of every image."""
ARRIVAL = timedelta(minutes=5)
"""How long a rank waits for the others to start. Before they have met, only their launcher sees one die."""
GRACE_SECONDS = TIDYING_SECONDS + 5
"""How long the other ranks get after one has ended badly. The first may be closing its W&B run."""


class Placement(NamedTuple):
    rank: int
    size: int
    local_rank: int


def placement() -> Placement | None:
    """This process's place among those that a launcher started, or None if it is alone."""
    for names in (
        ("RANK", "WORLD_SIZE", "LOCAL_RANK"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
    ):
        if all(name in os.environ for name in names) and int(os.environ[names[1]]) > 1:
            return Placement(*(int(os.environ[name]) for name in names))
    return None


@contextmanager
def joined(
    place: Placement | None,
    device: torch.device,
    watch: Watch | None = None,
    timeout_minutes: float = TrainerSettings.timeout_minutes,
) -> Iterator[World]:
    """Join the job's other processes for the length of a block, and give their `World`.

    If the block fails on some ranks only, or none makes progress, it raises on all, and they end soon after.
    """
    watch = watch or Watch()
    if os.environ.pop(SUPERVISED, None):
        threading.Thread(target=_die_with_supervisor, daemon=True).start()
    if place is None:
        had_group = distributed.is_initialized()
        try:
            with watch.reporting():
                yield World()
        finally:
            if distributed.is_initialized() and not had_group:  # DDP on one device made it.
                distributed.destroy_process_group()
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    store = _meet(place, device)
    watch.start(speaks=place.local_rank == 0)
    watch.limit_stalls(store, timeout_minutes)
    try:
        with watch.reporting():
            yield World(place.rank, place.size, watched=True)
    finally:
        watch.close()


def _meet(place: Placement, device: torch.device) -> Any:
    if "RANK" not in os.environ:
        _take_address_from_slurm()
    backend = "gloo" if device.type == "cpu" or not distributed.is_nccl_available() else "cpu:gloo,cuda:nccl"
    try:
        store, _, _ = next(rendezvous("env://", place.rank, place.size, timeout=ARRIVAL))
        distributed.init_process_group(
            backend, store=store, rank=place.rank, world_size=place.size, timeout=PATIENCE
        )
    except (RuntimeError, ValueError) as error:
        raise MedcapError(
            f"Rank {place.rank} could not meet the job's other processes, {place.size} in all: "
            f"{str(error).splitlines()[0]}\nLook for an error from one of them. Each must run this command, and "
            "reach the first at MASTER_ADDR and a free MASTER_PORT. GLOO_SOCKET_IFNAME chooses the network."
        ) from error
    store.set_timeout(PATIENCE)  # NCCL connects through the store at its first use.
    return store


def _take_address_from_slurm() -> None:
    """Set `MASTER_ADDR` and `MASTER_PORT` from Slurm's variables, unless they are set already.

    Each job step gets a port of its own. A `SLURMEnvironment` object is not used, because it refuses `srun -n`.
    """
    nodes = os.environ.get("SLURM_STEP_NODELIST") or os.environ.get("SLURM_NODELIST", "127.0.0.1")
    number = int(os.environ.get("SLURM_JOB_ID", 0)) + 101 * int(os.environ.get("SLURM_STEP_ID", 0))
    os.environ.setdefault("MASTER_ADDR", SLURMEnvironment.resolve_root_node_address(nodes))
    os.environ.setdefault("MASTER_PORT", str(15_000 + number % 10_000))


def supervise(arguments: Sequence[str], count: int, show: bool = True) -> int:
    """Run `medcap.train` as `count` ranks, and return the first failing exit code. None outlives this call.

    Lightning's own launcher repeats `sys.argv`, which in a sweep makes every rank run the whole sweep.
    """
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    defaults = {"OMP_NUM_THREADS": str(max(1, usable_cores() // count))}
    if sys.platform != "win32":
        defaults["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    shared = {**defaults, **os.environ, SUPERVISED: "1", "WORLD_SIZE": str(count)}
    shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    shared["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))  # Where the caller found its own parts.
    results = None if show else subprocess.DEVNULL
    ranks: list[subprocess.Popen[bytes]] = []

    def forward(number: int, frame: object) -> None:
        for rank in ranks if sys.platform != "win32" else ():  # A Windows console tells each process itself.
            rank.send_signal(number)

    try:
        for index in range(count):
            environment = {**shared, "RANK": str(index), "LOCAL_RANK": str(index)}
            command = [sys.executable, "-m", "medcap.train", *arguments]
            # In a session of their own, the ranks get Ctrl-C once, from here, and not from the terminal too.
            ranks.append(
                subprocess.Popen(
                    command, env=environment, stdin=subprocess.PIPE, stdout=results, start_new_session=True
                )
            )
        with on_stop_signal(forward):
            return _wait(ranks)
    finally:
        for rank in ranks:
            rank.kill()
            rank.communicate()


def _wait(ranks: Sequence[subprocess.Popen[bytes]]) -> int:
    failure, deadline = 0, float("inf")
    while time.monotonic() < deadline:
        codes = [rank.poll() for rank in ranks]
        if not failure and (failure := next((code for code in codes if code), 0)):
            deadline = time.monotonic() + GRACE_SECONDS
        if None not in codes:
            break
        time.sleep(0.05)
    killed = min((code for code in codes if code), default=0)  # It is why the others failed.
    return 128 - killed if killed < 0 else failure


def _die_with_supervisor() -> None:
    """End this rank when its standard input closes, which happens even if the supervisor is killed outright."""
    os.read(0, 1)
    os._exit(1)
