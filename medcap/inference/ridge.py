"""Kernel ridge regression from an image to any sparse targets, such as its concepts or its caption's words."""

import logging
import random
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.linalg import cholesky, solve, solve_triangular

from medcap.contracts import Record, Task
from medcap.errors import MedcapError
from medcap.features.examples import Examples
from medcap.inference.memory import Memory
from medcap.models import EncoderSpec, Features
from medcap.progress import track
from medcap.ranges import check_range

log = logging.getLogger(__name__)
HELD_OUT_IMAGES = 2048
ROWS_AT_ONCE = 1024
FEWEST_GROUPS = 5
JITTER = 1e-5  # Duplicate images make the kernel matrix singular.


class HeldOut(NamedTuple):
    """Scores for some training records, each from the fit that lacks its whole patient or article."""

    rows: list[int]
    scores: Tensor  # [rows, V]


class KernelRidge(nn.Module):
    """The kernel is exp(similarity - 1), and the targets are centred on their training mean.

    It is exact for up to `landmarks` training records. Beyond that all still count, but the function is a sum of
    kernels at a fixed sample of that many (the Nyström method). `penalty` is a number, or a list from which the
    held-out squared error chooses. The encoder must give its `kinds` of feature.
    """

    weights: Tensor
    offsets: Tensor

    def __init__(
        self, task: Task, spec: EncoderSpec, penalty: float | Sequence[float], landmarks: int
    ) -> None:
        super().__init__()
        self.penalties = list(penalty) if isinstance(penalty, Sequence) else [penalty]
        if not self.penalties or not all(type(v) in (int, float) for v in self.penalties):
            raise MedcapError(
                f"model.penalty={penalty} is not valid. Give a number above 0, or a list of them."
            )
        for value in self.penalties:
            check_range("model.penalty", value, 1e-9, 10**9)
        check_range("model.landmarks", landmarks, 1, 100_000)
        self.landmarks = landmarks
        self.kinds = tuple(kind for kind in ("pooled", "mean") if kind in spec.widths)
        self.memory = Memory(task, spec, self.kinds)
        self.register_buffer("weights", torch.empty(0), persistent=False)
        self.register_buffer("offsets", torch.empty(0), persistent=False)

    def fit(self, train: Examples, targets: sparse.csr_array) -> HeldOut:
        """`targets` has a row for each record."""
        self.memory.fit(train.sample(self.landmarks))
        if len(train) > self.landmarks:
            log.info("Approximating the kernel by %d of %d training images.", self.landmarks, len(train))
        centres, device = self.memory.vectors.double(), self.weights.device
        offsets = torch.from_numpy(np.asarray(targets.mean(axis=0))).to(centres)
        root = cholesky(_plus_diagonal(_kernel(centres @ centres.T), JITTER))

        def inputs(rows: Sequence[int]) -> Tensor:
            """[landmarks, rows]: coordinates in which the kernel is a dot product."""
            vectors = torch.cat([self.memory.embed(features) for features in train.subset(rows)])
            # Rounded as the landmarks are, so that a landmark equals its own record.
            kernels = _kernel(centres @ vectors.half().to(centres).T)
            whitened: Tensor = solve_triangular(root, kernels, upper=False)
            return whitened

        scatter, moments = torch.zeros_like(root), centres.new_zeros(len(root), len(offsets))
        firsts = range(0, len(train), ROWS_AT_ONCE)
        for first in track(firsts, "Fitting the kernel", len(firsts)):
            block = inputs(range(first, min(first + ROWS_AT_ONCE, len(train))))
            scatter.addmm_(block, block.T)
            summed = targets[first : first + ROWS_AT_ONCE].T @ block.T.cpu().numpy()
            moments.add_(torch.from_numpy(summed).to(device).T).addr_(block.sum(1), offsets, alpha=-1)

        groups = _some_groups(train.records)
        rows = [row for group in groups for row in group]
        probes, wanted = inputs(rows), torch.from_numpy(targets[rows].toarray()).to(centres) - offsets

        def attempt(penalty: float) -> tuple[float, float, Tensor, Tensor]:
            factor = cholesky(_plus_diagonal(scatter.clone(), penalty))
            weights = torch.cholesky_solve(moments, factor)
            errors = wanted - probes.T @ weights
            sizes = [len(group) for group in groups]
            leverages = solve_triangular(factor, probes, upper=False).split(sizes, dim=1)
            # Leaving a group out multiplies its errors by the inverse of I - H, H being its block of the hat matrix.
            for own, leverage in zip(errors.split(sizes), leverages, strict=True):
                own.copy_(solve(_plus_diagonal(-leverage.T @ leverage, 1), own))
            return float(errors.square().sum()), penalty, weights, errors

        attempts = map(attempt, track(self.penalties, "Trying penalties", len(self.penalties)))
        _, penalty, weights, errors = min(attempts, key=lambda found: found[0])
        if len(self.penalties) > 1:
            log.info("Held-out training images chose the penalty %g.", penalty)
        self.weights = solve_triangular(root.T, weights, upper=True).float().contiguous()
        self.offsets = offsets.float()
        return HeldOut(rows, (wanted - errors + offsets).float())

    def forward(self, features: Features) -> Tensor:
        """[B, V] estimates of the targets, which may fall outside the targets' range."""
        return torch.addmm(self.offsets, _kernel(self.memory(features)), self.weights)

    def get_extra_state(self) -> Any:
        return {"weights": self.weights.cpu(), "offsets": self.offsets.cpu()}

    def set_extra_state(self, state: Any) -> None:
        self.weights, self.offsets = state["weights"].to(self.weights), state["offsets"].to(self.offsets)


def _kernel(similarities: Tensor) -> Tensor:
    return (similarities - 1).exp_()


def _plus_diagonal(matrix: Tensor, amount: float) -> Tensor:
    matrix.diagonal().add_(amount)
    return matrix


def _some_groups(records: Sequence[Record]) -> list[list[int]]:
    """A fixed sample of whole groups. Too few groups would leave nothing to fit on, so each record is then one."""
    by_name: dict[str | int, list[int]] = {}
    for row, record in enumerate(records):
        by_name.setdefault(row if record.group is None else record.group, []).append(row)
    groups = list(by_name.values())
    if len(groups) < FEWEST_GROUPS:
        groups = [[row] for row in range(len(records))]
    random.Random(0).shuffle(groups)
    chosen, room = [], HELD_OUT_IMAGES
    for group in groups:
        if len(group) <= room:
            chosen.append(group)
            room -= len(group)
    return chosen or [groups[0][:room]]
