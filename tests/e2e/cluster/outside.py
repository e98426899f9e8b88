"""A user's own code: a decoder, and a module that reports on each rank and causes trouble when it is told to."""

import json
import os
import signal
import time
from pathlib import Path

import torch
from torch import nn

from medcap.models import Decoder
from medcap.models.decoders.base import DecoderState, Step
from medcap.training import AttentionModule


class GruDecoder(Decoder):
    def __init__(self, spec, vocabulary, size):
        super().__init__()
        self.image, self.embedding = nn.Linear(spec.width("pooled"), size), nn.Embedding(vocabulary, size)
        self.cell, self.project = nn.GRUCell(size, size), nn.Linear(size, vocabulary)
        self.dropout, self.never_used = nn.Dropout(0.3), nn.Linear(1, 1)

    def start(self, features):
        return DecoderState({"hidden": self.image(features["pooled"])}, {})

    def step(self, state, tokens):
        hidden = self.cell(self.embedding(tokens), state.rows["hidden"])
        return Step(self.project(self.dropout(hidden)), DecoderState({"hidden": hidden}, {}))


class Probe(AttentionModule):
    """PROBE_TROUBLE maps a step, from 1, to a method's name and its arguments. The last rank calls it."""

    def on_train_batch_start(self, batch, batch_idx):
        super().on_train_batch_start(batch, batch_idx)
        trouble = json.loads(os.environ.get("PROBE_TROUBLE", "{}")).get(str(self.state.step + 1))
        if trouble and self.global_rank == self.trainer.world_size - 1:
            getattr(self, trouble[0])(*trouble[1:])

    def on_train_end(self):
        report = {"pid": os.getpid(), "state": self.predictor.state_dict(), "loss": repr(vars(self.loss))}
        torch.save(report, Path(self.trainer.default_root_dir, f"rank{self.global_rank}.pt"))

    def signal_self(self, name):
        signal.raise_signal(signal.Signals[name])

    def signal_group(self, name):
        assert os.getpgid(0) == os.getpid(), "only in a process group that the test made"
        os.killpg(0, signal.Signals[name])

    def interrupt_supervisor(self):
        """As Ctrl-C in a terminal does. It then waits for the supervisor to pass the signal on."""
        os.kill(os.getppid(), signal.SIGINT)
        while not any(getattr(callback, "signal", 0) for callback in self.trainer.callbacks):
            time.sleep(0.01)

    def fail_with_seed(self, seed):
        if self.data.seed == seed:
            raise ZeroDivisionError("on purpose")

    def fill_disk(self, room):
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))

    def die_in_next_write_of_last(self):
        save = torch.save

        def save_half(content, file):
            save(content, file)
            if "optimizer_states" in content:
                file.truncate(file.tell() // 2)
                signal.raise_signal(signal.SIGKILL)

        torch.save = save_half
