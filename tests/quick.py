"""Settings and readers for runs that take about a second."""

import csv
import json
from pathlib import Path

import torch

DATA = ("data.size=48",)
SMALL_DECODER = ("decoder.embedding_size=16", "decoder.hidden_size=24")
QUICK = (*DATA, "encoder=tiny", *SMALL_DECODER, "data.batch_size=8", "trainer.max_epochs=2")


def metrics(run, split="val"):
    return json.loads(Path(run, "metrics.json").read_text(encoding="utf-8"))[split]


def rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def weights(run, name="best", prefix=""):
    content = torch.load(Path(run, "checkpoints", f"{name}.ckpt"), weights_only=True)
    state = content.get("state") or {
        k.removeprefix("predictor."): v for k, v in content["state_dict"].items()
    }
    return {key: value for key, value in state.items() if key.startswith(prefix)}


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)
