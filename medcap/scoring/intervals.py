"""95% intervals, which resample whole patients or articles where those are known.

A mean gets a percentile bootstrap. A share gets Wilson's interval at the sample size that its variance under that
same resampling implies. The variance has a closed form, so thousands of labels need no draws.
"""

import math
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from medcap.errors import MedcapError
from medcap.scoring.pair_scorer import Floats, Indices

Groups: TypeAlias = Sequence[str | None]
"""Each record's patient or article. A record with None is a group of its own."""
Estimate: TypeAlias = tuple[float, float, float]
"""A value and its interval. Whatever is undefined is NaN."""

RESAMPLES = 1000
ENDS = ("", "_low", "_high")
"""The suffixes under which an estimate is stored."""
UNDEFINED = (math.nan,) * 3
_DRAWS_AT_ONCE = 250_000
_Z = float(special.ndtri(0.975))
_ARTICLE = re.compile(r"PMC\d+", re.IGNORECASE)


def group_codes(groups: Groups) -> Indices:
    """A number for each record, which those of one group share."""
    codes: dict[str | int, int] = {}
    keys = (place if group is None else group for place, group in enumerate(groups))
    return np.array([codes.setdefault(key, len(codes)) for key in keys], dtype=np.intp)


def resampling(groups: Groups) -> dict[str, Any]:
    """What the intervals resample, and how many of those there are, as `metrics.json` says it."""
    named = {group for group in groups if group is not None}
    unit = "images" if not named else "articles" if all(map(_ARTICLE.fullmatch, named)) else "patients"
    return {"resampled": unit, "groups": len(named) + sum(group is None for group in groups)}


def stored(name: str, estimate: Sequence[float]) -> dict[str, float | None]:
    """An estimate as JSON holds it."""
    pairs = zip(ENDS, estimate, strict=True)
    return {name + end: None if math.isnan(value) else float(value) for end, value in pairs}


def exact_mean(values: Floats) -> float:
    return math.fsum(values.tolist()) / len(values)


def mean_with_interval(values: Floats, groups: Groups | None = None) -> Estimate:
    """The order of the values changes nothing. A single group of several records has no interval."""
    mean, order = exact_mean(values), np.argsort(values)
    codes = np.arange(len(values)) if groups is None else group_codes(groups)
    sums, sizes = np.bincount(codes[order], values[order]), np.bincount(codes)
    count, grouped = len(sizes), len(sizes) < len(values)
    if grouped and count == 1:
        return mean, math.nan, math.nan
    if values.min() == values.max():
        return mean, mean, mean
    order = np.lexsort((sizes, sums))
    sums, sizes = sums[order], sizes[order]
    random, step, means = np.random.default_rng(0), max(_DRAWS_AT_ONCE // count, 1), []
    for done in range(0, RESAMPLES, step):
        drawn = random.integers(count, size=(min(step, RESAMPLES - done), count))
        means.append(sums.take(drawn).sum(axis=1) / (sizes.take(drawn).sum(axis=1) if grouped else count))
    return mean, *percentiles(np.concatenate(means), count if grouped else None)


def percentiles(drawn: Floats, groups: int | None) -> tuple[float, float]:
    """The 95% interval of bootstrap draws. Those of few groups are too narrow, so it reaches as far as Student's t."""
    tail = 0.025
    if groups is not None and groups > 1:
        tail = special.ndtr(special.stdtrit(groups - 1, tail) * (groups / (groups - 1)) ** 0.5)
    low, high = np.quantile(drawn, [tail, 1 - tail])
    return float(low), float(high)


def score_with_interval(values: Floats, groups: Groups) -> Estimate:
    """As `mean_with_interval`, but a sample that is all 0 or all 1 keeps an interval of some width."""
    if values.min() == values.max() and values[0] in (0, 1):
        return share_with_interval(values, group_codes(groups))
    return mean_with_interval(values, groups)


def paired_difference(a: Floats, b: Floats, groups: Groups | None = None) -> Estimate:
    """The mean of `a - b` over the images that both scored, and its interval."""
    if len(a) != len(b):
        raise ValueError(f"Paired scores must cover the same images, not {len(a)} and {len(b)}.")
    differences = np.asarray(a, dtype=np.float64) - b
    shared = np.flatnonzero(~np.isnan(differences))
    if not len(shared):
        raise MedcapError("No image has a score on both sides. Compare predictions for the same images.")
    return mean_with_interval(
        differences[shared], None if groups is None else [groups[i] for i in shared.tolist()]
    )


def share_with_interval(values: Floats, codes: Indices) -> Estimate:
    """The mean of values from 0 to 1. For 0s and 1s with no groups, the interval is Wilson's own."""
    if not len(values):
        return UNDEFINED
    mean = exact_mean(values)
    return influence_interval(mean, (values - mean) / len(values), codes, effective_groups(codes))


def effective_groups(codes: Indices) -> float:
    """Kish's effective number of groups, which is less than their count when their sizes differ."""
    return len(codes) ** 2 / float(np.square(np.bincount(codes)).sum())


def influence_interval(value: float, influence: Floats, codes: Indices, groups: float) -> Estimate:
    """`influence` is the derivative of the value by each record's weight. A group's records move together."""
    low, high = wilson(value, np.square(np.bincount(codes, influence)).sum(), groups)
    return value, float(low), float(high)


def wilson(share: Any, variance: Any, groups: Any) -> tuple[Floats, Floats]:
    """Wilson's interval at the effective sample size share (1 - share) / variance, for numbers or arrays.

    That ratio is 0 / 0 for a sample that is all right, and unsteady for one with few errors. So one more group is
    added to both sides, whose images all agree. With no error, the size is then the number of groups.
    """
    share = np.clip(share, 0, 1)
    size = groups * (groups * share * (1 - share) + 0.25) / (groups**2 * np.maximum(variance, 0) + 0.25)
    centre = (share + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
    half = _Z * np.sqrt(share * (1 - share) / size + (_Z / (2 * size)) ** 2) / (1 + _Z**2 / size)
    return np.clip(centre - half, 0, share), np.clip(centre + half, share, 1)
