"""Runs `medcap.train` in a process of its own, noting its optimiser steps and its peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.memory import peak_bytes
from medcap.cli.tuning import ask_for_huge_pages, collecting_rarely
from medcap.errors import MedcapError
from medcap.train import main


class Watch(NamedTuple):
    seconds: float
    steps: list[float]
    """When each optimiser step ended, in seconds from the start of the process."""
    peak_bytes: int
    """The largest resident size. It counts the libraries and the mapped part of the feature cache too."""


def watch(arguments: Sequence[str], *, first_step_only: bool = False) -> Watch:
    with tempfile.TemporaryDirectory() as folder:
        notes = Path(folder, "notes.json")
        command = [sys.executable, "-m", __name__, str(notes), str(int(first_step_only)), *arguments]
        started = time.time()
        done = subprocess.run(command, stdout=subprocess.DEVNULL, cwd=Path(__file__).parents[1])
        seconds = time.time() - started
        if done.returncode:
            raise MedcapError(f"This run failed: {' '.join(arguments)}")
        steps, peak = json.loads(notes.read_bytes())
    return Watch(seconds, [moment - started for moment in steps], peak)


def _child(notes: str, first_step_only: str, *arguments: str) -> int:
    ask_for_huge_pages()  # The hook needs torch, so it is imported here just as the command would import it.
    with collecting_rarely():
        from torch.optim.optimizer import register_optimizer_step_post_hook

    steps: list[float] = []

    def save() -> None:
        Path(notes).write_text(json.dumps([steps, peak_bytes()]), encoding="ascii")

    def note_step(*unused: object) -> None:
        steps.append(time.time())
        if first_step_only == "1":
            save()
            os._exit(0)

    register_optimizer_step_post_hook(note_step)
    code = main(arguments)
    save()
    return code


if __name__ == "__main__":
    sys.exit(_child(*sys.argv[1:]))
