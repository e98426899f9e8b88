"""A user's own parts, each of which does at its stage what MISHAPS gives for this rank, and a rank to run them."""

import json
import os
import signal
import time

import torch
from pytorch_lightning import Callback

from medcap.errors import MedcapError
from medcap.jobs import watch
from medcap.models import TinyEncoder
from medcap.progress import track
from medcap.train import main

HOUR = 3600


def reach(stage):
    if not torch.distributed.is_initialized() and stage != "plan":
        return
    rank = os.environ.get("RANK") or os.environ.get("SLURM_PROCID")
    match json.loads(os.environ.get("MISHAPS", "{}")).get(stage, {}).get(rank):
        case "bug":
            raise ZeroDivisionError("on purpose")
        case "refusal":
            raise MedcapError("This node lacks a file. Copy it.")
        case "memory":
            torch.empty(2**60, dtype=torch.uint8)
        case "kill":
            signal.raise_signal(signal.SIGKILL)
        case "stop":
            signal.raise_signal(signal.SIGTERM)
        case "busy":
            time.sleep(HOUR)
        case "frozen":  # As a node that has lost power, which closes no connection.
            signal.raise_signal(signal.SIGSTOP)
        case "slow":
            for _ in track(range(110), "Working", 110):
                time.sleep(0.2)
        case "stuck":  # As in a collective of NCCL, from which no signal handler runs.
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            time.sleep(HOUR)


class Encoder(TinyEncoder):
    def __init__(self, image_size, width, resize=None):
        reach("start")
        super().__init__(image_size, width, resize)

    def extract(self, pixels):
        if pixels.std() > 0 and len(pixels) > 2:  # Real images, and not a probe of the shapes.
            reach("features")
        return super().extract(pixels)


class Stages(Callback):
    def __init__(self):
        reach("plan")

    def on_train_batch_start(self, trainer, *unused):
        if trainer.current_epoch == 1:
            reach("training")

    def on_validation_start(self, *unused):
        reach("validation")


def run_rank(arguments, environment, folder, output):
    """Leaving the group never returns here, as under NCCL once a rank has failed. The waits are shortened."""
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    with output.open("wb") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    if "MISHAPS" in environment and "slow" not in environment["MISHAPS"]:
        leave = torch.distributed.destroy_process_group
        torch.distributed.destroy_process_group = lambda own=None: leave(own) if own else time.sleep(HOUR)
        watch.AGREEMENT_SECONDS = 2
    if any(word in environment.get("MISHAPS", "") for word in ("stuck", "frozen")):
        watch.TIDYING_SECONDS = 3
    raise SystemExit(main(arguments))
