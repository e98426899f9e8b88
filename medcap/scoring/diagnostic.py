"""Diagnostic accuracy for each label: its rates at a threshold, its ranking and its calibration, with intervals."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy  # Its submodules load when first used, which keeps --help quick.
from numpy.typing import NDArray

from medcap.scoring.intervals import (
    UNDEFINED,
    Estimate,
    effective_groups,
    influence_interval,
    interval_ends,
    stored,
)
from medcap.scoring.outcomes import Outcomes, Rated
from medcap.scoring.pair_scorer import Floats, Indices
from medcap.scoring.roc import auroc

RATES = ("sensitivity", "specificity", "ppv", "npv")
RANKINGS = ("auroc", "average_precision", "brier")
"""The figures that need probabilities."""
_ROUNDING = 1e-9
Flags = NDArray[np.bool_]


def label_rows(
    outcomes: Outcomes, thresholds: Mapping[str, float], *, rankings: bool = True
) -> list[dict[str, Any]]:
    """A row of plain values for each label. `thresholds` are by upper-case label, and are only recorded."""
    if not (len(outcomes.rows) and outcomes.labels):
        return []
    positives, unknown = outcomes.truth.sum(axis=0), outcomes.unknown.sum(axis=0)
    rates, rows = _rates(outcomes), []
    for place, label in enumerate(outcomes.labels):
        row: dict[str, Any] = {"column": outcomes.column, "label": label, "positives": int(positives[place])}
        row["negatives"] = len(outcomes.rows) - int(positives[place] + unknown[place])
        row["threshold"] = thresholds.get(label.upper())
        estimates: dict[str, Sequence[float]] = {n: rate[place] for n, rate in zip(RATES, rates, strict=True)}
        if rankings:
            rated = outcomes.rated(place)
            estimates.update(zip(RANKINGS, _rankings(rated) if rated else [UNDEFINED] * 3, strict=True))
            if outcomes.folds.any():
                across = rated and rated._replace(folds=np.zeros_like(rated.folds))
                estimates["auroc_across_folds"] = auroc(across) if across else UNDEFINED
        for name, estimate in estimates.items():
            row |= stored(name, estimate)
        rows.append(row)
    return rows


def positives_needed(sensitivity: float) -> int:
    """The fewest positive patients, n, for which the rank ceil(sensitivity (n + 1)) is at most n."""
    return max(math.ceil((sensitivity - _ROUNDING) / (1 - sensitivity)), 1)


def thresholds_for(outcomes: Outcomes, sensitivity: float) -> dict[str, float]:
    """For each label with enough positives, the threshold that gives new patients this sensitivity on average.

    Of n positive patients, it is the probability of rank ceil(sensitivity (n + 1)) from the top, because a new one
    is as likely to fall into any of the n + 1 gaps. A patient's k positive images count 1 / k each.
    """
    thresholds = {}
    for place, label in enumerate(outcomes.labels):
        if not (rated := outcomes.rated(place)):
            continue
        truth, chances, codes, _ = rated
        _, patients, sizes = np.unique(codes[truth], return_inverse=True, return_counts=True)
        if len(sizes) >= positives_needed(sensitivity):
            order = np.argsort(-chances[truth])
            ranks = np.cumsum(1 / sizes[patients[order]])
            last = np.searchsorted(ranks[:-1], sensitivity * (len(sizes) + 1) - _ROUNDING)
            thresholds[label.upper()] = float(chances[truth][order[last]])
    return thresholds


def calibration_curve(truth: Flags, chances: Floats) -> list[list[float]]:
    """For each equal-width bin of probability that is not empty: its mean, its share of positives and its size."""
    bins = np.searchsorted(np.linspace(0, 1, 11 if len(truth) >= 1000 else 6)[1:-1], chances)
    sizes, means, shares = (np.bincount(bins, weights).tolist() for weights in (None, chances, truth))
    return [
        [mean / size, share / size, size]
        for size, mean, share in zip(sizes, means, shares, strict=True)
        if size
    ]


def _rates(outcomes: Outcomes) -> list[list[list[float]]]:
    """For each of `RATES` and each label, an estimate. Only sparse counts by group are ever held."""
    count = len(outcomes.codes)
    members = scipy.sparse.csr_array((np.ones(count), (outcomes.codes, np.arange(count))))
    sizes, nobody = members.sum(axis=1), np.zeros(members.shape[0])
    both = outcomes.truth.multiply(outcomes.said)
    true, said, hits, unknown = (
        members @ incidence for incidence in (outcomes.truth, outcomes.said, both, outcomes.unknown)
    )
    return [
        _rate(true - hits, nobody, true),
        _rate(said - hits, sizes, -true - unknown),
        _rate(said - hits, nobody, said),
        _rate(true - hits, sizes, -said - unknown),
    ]


def _rate(errors: Any, base: Floats, change: Any) -> list[list[float]]:
    """1 - errors / cases, where a group has `base + change` cases. Both arrays are [groups, labels]."""
    cases = base.sum() + change.sum(axis=0)
    squares = base @ base + 2 * (change.T @ base) + change.multiply(change).sum(axis=0)
    products = errors.T @ base + errors.multiply(change).sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):  # A rate of no cases is NaN.
        wrong = errors.sum(axis=0) / cases
        variance = (
            errors.multiply(errors).sum(axis=0) - 2 * wrong * products + wrong**2 * squares
        ) / cases**2
        ends = interval_ends(1 - wrong, variance, cases**2 / squares)
        return list(np.column_stack([1 - wrong, *ends]).tolist())


def _rankings(rated: Rated) -> tuple[Estimate, Estimate, Estimate]:
    """AUROC, average precision and the Brier score. Only the positives are sorted, and they are usually few."""
    truth, chances, codes, _ = rated
    if not len(truth):
        return UNDEFINED, UNDEFINED, UNDEFINED
    errors = np.square(chances - truth)
    mean = float(errors.mean())
    brier = influence_interval(mean, (errors - mean) / len(errors), codes, effective_groups(codes))
    if truth.all() or not truth.any():
        return UNDEFINED, UNDEFINED, brier
    levels = np.sort(chances[truth])
    positives, cases = len(levels), effective_groups(codes[truth])
    below, reached = (np.searchsorted(levels, chances, side) for side in ("left", "right"))

    def past(places: Indices) -> Floats:
        """For each positive, from the lowest, how many of these records have a place beyond it."""
        return np.bincount(places, minlength=positives + 1)[::-1].cumsum()[::-1][1:].astype(np.float64)

    # A record adds to the precision at each positive that it reaches if it is true, and dilutes it either way.
    called, rivals, positive_places = past(reached), past(reached[~truth]), below[truth]
    precisions = 1 - rivals / called
    average = float(precisions.mean())
    adds, dilutes = (np.r_[0, np.cumsum(part / called)] for part in (1, precisions))
    influence = -dilutes[reached]
    influence[truth] += adds[reached[truth]] + precisions[positive_places] - average
    return auroc(rated), influence_interval(average, influence / positives, codes, cases), brier
