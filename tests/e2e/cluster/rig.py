"""Small runs, real processes and comparisons, shared by these tests."""

import csv
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from medcap.inference.checkpoint import Checkpoint

ROOT = Path(__file__).resolve().parents[3]
DATA = ["encoder=tiny", "data.size=48"]  # 32 training and 8 validation images
PROBE = "model.module=tests.e2e.cluster.outside.Probe"
SMALL = [*DATA, PROBE, "decoder.embedding_size=16", "decoder.hidden_size=32", "decoder.attention_size=8"]
SMALL += ["search.max_length=6", "optim.lr=0.02"]
TWO_PHASES = ["schedule=two_phase", "schedule.unfreeze_epoch=1", "schedule.lr=0.01"]
posix = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX signals")


def trouble(steps):
    return json.dumps({str(step): call for step, call in steps.items()})


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def start(*arguments, stdin=subprocess.DEVNULL, **environment):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, **environment},
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )


def finish(process, code=0):
    try:
        output = process.communicate(timeout=600)[0].decode("utf-8", "replace")
    finally:
        process.kill()
    assert process.returncode == code, output
    return output


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def weights(run, name="last"):
    state = Checkpoint.open(run / "checkpoints" / f"{name}.ckpt").state
    return {key: value for key, value in state.items() if torch.is_tensor(value)}


def progress(run):
    saved = Checkpoint.open(run / "checkpoints" / "last.ckpt").progress
    return saved["epoch"], saved["batch"]


def rank_reports(run, count=2):
    return [torch.load(run / f"rank{rank}.pt") for rank in range(count)]


def assert_same_run(run, other, tolerance=0.0):
    for name in ("last", "best"):
        torch.testing.assert_close(weights(run, name), weights(other, name), rtol=0, atol=tolerance)
    for file in ("metrics.json", "predictions/val.csv"):
        assert (run / file).read_bytes() == (other / file).read_bytes()
    for mine, theirs in zip(rows(run / "history.csv"), rows(other / "history.csv"), strict=True):
        for key in (
            key
            for key in mine
            if key.startswith(("loss/", "val/", "schedule/", "mine/", "step")) and mine[key]
        ):
            assert float(mine[key]) == pytest.approx(float(theirs[key]), rel=tolerance, abs=tolerance), key


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
