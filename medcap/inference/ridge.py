"""Kernel ridge regression from an image to any sparse targets, such as its concepts or its caption's words."""

import logging
import random
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.linalg import cholesky, solve, solve_triangular

from medcap.contracts import Record, Task
from medcap.errors import MedcapError, check_range
from medcap.features.examples import Examples
from medcap.inference.memory import Memory
from medcap.models import EncoderSpec, Features
from medcap.progress import track

log = logging.getLogger(__name__)
HELD_OUT_IMAGES = 2048
ROWS_AT_ONCE = 1024
FEWEST_GROUPS = 5
MOST_PATTERNS = 64
"""Each different set of records with a known target needs a fit of its own."""
JITTER = 1e-5  # Duplicate images make the kernel matrix singular.
Columns: TypeAlias = list[int] | slice


class HeldOut(NamedTuple):
    """Scores for some training records, each from the fit that lacks its whole patient or article."""

    rows: list[int]
    scores: Tensor  # [rows, V], and the target's mean where it is unknown


class KernelRidge(nn.Module):
    """Kernel ridge regression from image features to any number of targets.

    The kernel is exp(similarity - 1), and the targets are centred on their training mean.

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

    def fit(
        self, train: Examples, targets: sparse.csr_array, unknown: Sequence[frozenset[int]] = ()
    ) -> HeldOut:
        """Fit the regression, and return held-out scores for some of the training records.

        `targets` has a row for each record. `unknown` has, for each target, the rows that its fit leaves out.
        """
        patterns = _patterns(unknown)
        self.memory.fit(train.sample(self.landmarks))
        if len(train) > self.landmarks:
            log.info("Approximating the kernel by %d of %d training images.", self.landmarks, len(train))
        centres, device = self.memory.vectors.double(), self.weights.device
        means = np.asarray(targets.mean(axis=0), dtype=np.float64)
        for absent, columns in ((absent, columns) for absent, columns in patterns.items() if absent):
            known = np.setdiff1d(range(len(train)), list(absent))
            means[columns] = targets[:, columns][known].sum(axis=0) / max(len(known), 1)
        offsets = torch.from_numpy(means).to(centres)
        root = cholesky(_plus_diagonal(_kernel(centres @ centres.T), JITTER))

        def inputs(rows: Sequence[int]) -> Tensor:
            """[landmarks, rows]: coordinates in which the kernel is a dot product."""
            vectors = torch.cat([self.memory.embed(features) for features in train.subset(rows)])
            # Rounded as the landmarks are, so that a landmark equals its own record.
            kernels = _kernel(centres @ vectors.half().to(centres).T)
            whitened: Tensor = solve_triangular(root, kernels, upper=False)
            return whitened

        def sums(rows: Sequence[int], columns: Columns) -> tuple[Tensor, Tensor]:
            """The two sides of the normal equations."""
            chosen_targets, centre = targets[:, columns], offsets[columns]
            scatter, moments = torch.zeros_like(root), centres.new_zeros(len(root), len(centre))
            firsts = range(0, len(rows), ROWS_AT_ONCE)
            for first in track(firsts, "Fitting the kernel", len(firsts)):
                block = inputs(part := rows[first : first + ROWS_AT_ONCE])
                scatter.addmm_(block, block.T)
                summed = chosen_targets[list(part)].T @ block.T.cpu().numpy()
                moments.add_(torch.from_numpy(summed).to(device).T).addr_(block.sum(1), centre, alpha=-1)
            return scatter, moments

        all_scatter, all_moments = sums(range(len(train)), slice(None))
        groups = _some_groups(train.records)
        rows = [row for group in groups for row in group]
        probes, wanted = inputs(rows), torch.from_numpy(targets[rows].toarray()).to(centres) - offsets
        weights = centres.new_empty(all_moments.shape, dtype=torch.float32)
        scores = torch.empty_like(wanted, dtype=torch.float32)
        for absent, columns in patterns.items():
            scatter, moments = all_scatter, all_moments[:, columns]
            if len(absent) > len(train) / 2:
                scatter, moments = sums(sorted(set(range(len(train))) - absent), columns)
            elif absent:
                lost_scatter, lost_moments = sums(sorted(absent), columns)
                scatter, moments = scatter - lost_scatter, moments - lost_moments
            kept = torch.tensor([row not in absent for row in rows]).to(centres)
            held_out = (
                (probes * kept, wanted[:, columns] * kept[:, None])
                if absent
                else (probes, wanted[:, columns])
            )
            solution, estimates = self._solve(scatter, moments, *held_out, [len(group) for group in groups])
            weights[:, columns] = solve_triangular(root.T, solution, upper=True).float()
            scores[:, columns] = (estimates + offsets[columns]).float()
        self.weights, self.offsets = weights, offsets.float()
        return HeldOut(rows, scores)

    def _solve(
        self, scatter: Tensor, moments: Tensor, probes: Tensor, wanted: Tensor, sizes: list[int]
    ) -> tuple[Tensor, Tensor]:
        """The weights at the best penalty, and the estimates for the probes, each without its own group."""

        def attempt(penalty: float) -> tuple[float, float, Tensor, Tensor]:
            factor = cholesky(_plus_diagonal(scatter.clone(), penalty))
            weights = torch.cholesky_solve(moments, factor)
            errors = wanted - probes.T @ weights
            leverages = solve_triangular(factor, probes, upper=False).split(sizes, dim=1)
            # Leaving a group out multiplies its errors by the inverse of I - H, H being its block of the hat matrix.
            for group_errors, leverage in zip(errors.split(sizes), leverages, strict=True):
                group_errors.copy_(solve(_plus_diagonal(-leverage.T @ leverage, 1), group_errors))
            return float(errors.square().sum()), penalty, weights, errors

        attempts = map(attempt, track(self.penalties, "Trying penalties", len(self.penalties)))
        _, penalty, weights, errors = min(attempts, key=lambda found: found[0])
        if len(self.penalties) > 1:
            log.info("Held-out training images chose the penalty %g.", penalty)
        return weights, wanted - errors

    def forward(self, features: Features) -> Tensor:
        """[B, V] estimates of the targets, which may fall outside the targets' range."""
        return torch.addmm(self.offsets, _kernel(self.memory(features)), self.weights)

    def shuffle_cases(self) -> None:
        self.weights = self.weights[self.memory.shuffle()]

    def get_extra_state(self) -> Any:
        return {"weights": self.weights.cpu(), "offsets": self.offsets.cpu()}

    def set_extra_state(self, state: Any) -> None:
        self.weights, self.offsets = state["weights"].to(self.weights), state["offsets"].to(self.offsets)


def _patterns(unknown: Sequence[frozenset[int]]) -> Mapping[frozenset[int], Columns]:
    """The targets that share each set of unknown rows."""
    if not any(unknown):
        return {frozenset(): slice(None)}
    found: dict[frozenset[int], list[int]] = {}
    for column, rows in enumerate(unknown):
        found.setdefault(rows, []).append(column)
    if len(found) > MOST_PATTERNS:
        raise MedcapError(
            f"The labels and further columns are known for {len(found):,} different sets of records. This model "
            f"makes a fit for each, and at most {MOST_PATTERNS}. Use model=tagger or model=knn, or fewer labels."
        )
    return found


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
