"""Checks medcap on this machine's GPUs, with synthetic data, random weights and no network.

    python -m benchmarks.gpu_check [only=[cpu,precision,devices,resume,speed]] [models=[nic,tagger]]

The exit code is 1 if a comparison fails, and 2 if there is no GPU.
"""

import logging
import math
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import torch

import medcap
from benchmarks.gpu_runs import FITTED, TRAINED, Runs, throughputs
from benchmarks.table import print_headings, print_row
from medcap import api
from medcap.cli.command import run_command
from medcap.cli.options import option
from medcap.contracts import Prediction
from medcap.errors import MedcapError

Part = Literal["cpu", "precision", "devices", "resume", "speed"]
TWO_PHASES = ("schedule=two_phase", "schedule.unfreeze_epoch=1", "schedule.lr=0.001")


@dataclass(frozen=True)
class Options:
    only: tuple[Part, ...] = option("the parts to run; otherwise all", ())
    models: tuple[Literal[*TRAINED, *FITTED], ...] = option("the models to compare; otherwise all", ())
    rehearse: bool = option(
        "let the CPU stand in for a GPU, which tries this program and nothing else", False
    )


class Check(NamedTuple):
    name: str
    measure: str
    limit: float
    difference: Callable[[], float] | str
    """Or why this machine cannot measure it."""


def loss_difference(ours: api.Run, theirs: api.Run) -> float:
    first, second = (torch.tensor([row["loss/total"] for row in run.history]) for run in (ours, theirs))
    return float((first / second - 1).abs().max())


def weight_difference(ours: api.Run, theirs: api.Run) -> float:
    """The distance between the last weights, over how far the second phase moved them."""

    def weights(run: api.Run, name: str) -> torch.Tensor:
        model = medcap.load(run.path / "checkpoints" / f"{name}.ckpt", device="cpu")
        return torch.cat([parameter.detach().flatten() for parameter in model.predictor.parameters()])

    wanted = weights(theirs, "best")
    return float((weights(ours, "best") - wanted).norm() / (weights(theirs, "best_frozen") - wanted).norm())


def differ(ours: Prediction, theirs: Prediction) -> bool:
    """A barely trained model gives most images one answer, so its confidences count too."""
    rated = ours.confidences.keys() & theirs.confidences.keys()
    if any(
        not math.isclose(ours.confidences[key], theirs.confidences[key], rel_tol=0.01, abs_tol=1e-4)
        for key in rated
    ):
        return True
    return (ours.caption, set(ours.concepts or ())) != (theirs.caption, set(theirs.concepts or ()))


def losses_on_both(runs: Runs, model: str) -> float:
    return loss_difference(runs.small(model), runs.small(model, accelerator="cpu"))


def answers_on_both(runs: Runs, model: str) -> float:
    """Training magnifies rounding, so both devices get the GPU's weights. A fitted model is fitted on each."""
    ours = runs.small(model)
    theirs = ours if model in TRAINED else runs.small(model, accelerator="cpu")
    found, wanted = (
        medcap.load(run.path, device=device).predict(runs.images(), explain=True)
        for run, device in ((ours, runs.accelerator), (theirs, "cpu"))
    )
    return sum(map(differ, found, wanted)) / len(found)


def mixed_losses(runs: Runs, model: str, precision: str) -> float:
    difference = loss_difference(runs.small(model, precision=precision), runs.small(model))
    if not difference:
        raise MedcapError(f"The losses equal fp32's exactly, so {precision} was not used.")
    return difference


def on_all_devices(runs: Runs) -> float:
    # Dropout and BatchNorm's batch statistics depend on how a batch is split.
    common = (*TWO_PHASES, "schedule.fixed_statistics=true", "decoder.dropout=0", "trainer.max_epochs=2")
    one, every = (runs.train("attn_lstm", *common, f"trainer.devices={n}") for n in (1, runs.devices))
    return weight_difference(every, one)


def resumed(runs: Runs) -> float:
    whole, part = (runs.train("attn_lstm", *TWO_PHASES, f"trainer.max_epochs={n}") for n in (3, 2))
    return weight_difference(api.train(f"resume={part.path}", "trainer.max_epochs=3"), whole)


def checks(runs: Runs, models: tuple[str, ...]) -> Iterator[tuple[Part, Check]]:
    loss, weights = "an epoch's loss", "weights, over their movement"
    for model in models:
        name = f"`{model}`: GPU and CPU"
        if model in TRAINED:
            yield "cpu", Check(name, loss, 0.02, partial(losses_on_both, runs, model))
        yield "cpu", Check(name, "images' predictions", 0.125, partial(answers_on_both, runs, model))
        for precision in ("bf16-mixed", "16-mixed") if model in TRAINED else ():
            work = partial(mixed_losses, runs, model, precision)
            known = work if precision in runs.precisions else "the device lacks it"
            yield "precision", Check(f"`{model}`: {precision} and fp32", loss, 0.05, known)
    several = partial(on_all_devices, runs) if runs.devices > 1 else "there is one device"
    yield "devices", Check("All devices and one", weights, 0.05, several)
    yield "resume", Check("A resumed run and a whole one", weights, 0.05, partial(resumed, runs))


def outcome(check: Check) -> tuple[str, str]:
    """The difference and the verdict. An error fails this check, and the others still run."""
    if isinstance(check.difference, str):
        return "", f"not run: {check.difference}"
    try:
        difference = check.difference()
    except Exception:
        traceback.print_exc()
        return "an error", "FAILED"
    return f"{difference:.3%}", "passed" if difference <= check.limit else "FAILED"


def check_machine(options: Options) -> int:
    if not (options.rehearse or torch.cuda.is_available()):
        raise MedcapError(
            f"PyTorch {torch.__version__} finds no GPU, so nothing was checked. "
            "Check the driver with nvidia-smi, and that this build of PyTorch has CUDA."
        )
    logging.getLogger("medcap").setLevel(logging.ERROR)
    started, verdicts = time.monotonic(), []
    with tempfile.TemporaryDirectory() as folder:
        runs = Runs(Path(folder), options.rehearse)
        print(f"medcap {medcap.__version__}, PyTorch {torch.__version__}, {runs.hardware}. Synthetic data.\n")
        print_headings(("Comparison", "Of", "Difference", "Limit", "Result"))
        for part, check in checks(runs, options.models or (*TRAINED, *FITTED)):
            if part in options.only or not options.only:
                difference, verdict = outcome(check)
                print_row((check.name, check.measure, difference, f"{check.limit:.1%}", verdict))
                verdicts.append(verdict.partition(":")[0])
        if "speed" in options.only or not options.only:
            print()
            print_headings(("Work on one device", "Precision", "Images a second", "Peak memory"))
            for row in throughputs(runs):
                print_row(row)
    counts = ", ".join(f"{verdicts.count(kind)} {kind.lower()}" for kind in ("passed", "FAILED", "not run"))
    print(f"\n{counts}, in {time.monotonic() - started:.0f} s.")
    return int("FAILED" in verdicts)


if __name__ == "__main__":
    sys.exit(run_command(Options, check_machine, sys.argv[1:] or ["only=[]"], __doc__))
