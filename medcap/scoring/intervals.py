"""Means and their 95% bootstrap intervals. Neither depends on the order of the values."""

import math

import numpy as np

from medcap.errors import MedcapError
from medcap.scoring.pair_scorer import Floats

RESAMPLES = 1000
_DRAWS_AT_ONCE = 250_000


def exact_mean(values: Floats) -> float:
    return math.fsum(values.tolist()) / len(values)


def mean_with_interval(values: Floats) -> tuple[float, float, float]:
    ordered, count = np.sort(values), len(values)
    if ordered[0] == ordered[-1]:
        return (exact_mean(values),) * 3
    random = np.random.default_rng(0)
    step = max(_DRAWS_AT_ONCE // count, 1)
    means = [
        ordered.take(random.integers(count, size=(min(step, RESAMPLES - done), count))).mean(axis=1)
        for done in range(0, RESAMPLES, step)
    ]
    low, high = np.quantile(np.concatenate(means), [0.025, 0.975])
    return exact_mean(values), float(low), float(high)


def paired_difference(a: Floats, b: Floats) -> tuple[float, float, float]:
    """The mean of `a - b` over the images that both scored, and its interval."""
    if len(a) != len(b):
        raise ValueError(f"Paired scores must cover the same images, not {len(a)} and {len(b)}.")
    differences = np.asarray(a, dtype=np.float64) - b
    differences = differences[~np.isnan(differences)]
    if not len(differences):
        raise MedcapError("No image has a score on both sides. Compare predictions for the same images.")
    return mean_with_interval(differences)
