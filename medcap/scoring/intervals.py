"""95% intervals, which count a patient or an article as one case where those are known.

A small sample can miss a rare failure altogether, and its own spread then says too little. So each end of an interval
comes from the sample plus one imagined case, most of which has the worst score for that end: the lowest possible for
the low end, the highest for the high end. The end is a quantile of that larger sample's mean under random (Dirichlet)
weights, as in the Bayesian bootstrap. A beta distribution with the same mean and variance stands in for the draws.

For 0s and 1s this is the Clopper-Pearson interval with a milder continuity correction.
"""

import math
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy  # Its submodules load when first used, which keeps --help quick.

from medcap.contracts import UNNAMED
from medcap.errors import MedcapError
from medcap.scoring.pair_scorer import Floats, Indices

Groups: TypeAlias = Sequence[str | None]
"""Each record's patient or article. A record with None is a group of its own."""
Estimate: TypeAlias = tuple[float, float, float]
"""A value and its interval. Whatever is undefined is NaN."""
Bounds: TypeAlias = tuple[float, float]
"""The lowest and the highest value that a score can take."""

ZERO_TO_ONE: Bounds = (0.0, 1.0)
UNBOUNDED: Bounds = (-math.inf, math.inf)
ENDS = ("", "_low", "_high")
"""The suffixes under which an estimate is stored."""
UNDEFINED: Estimate = (math.nan,) * 3
_TAIL = 0.025
_WORST = 0.85
"""The share of the imagined case that has the worst score. The rest has the best score in the sample.

Clopper-Pearson has 1 and Jeffreys has 0.5. At 0.8, the exact binomial coverage falls below 93%."""
_MANY = 200
"""With more varied cases than this, the worst score moves from the bound towards the worst in the sample."""
_ARTICLE = re.compile(r"PMC\d+", re.IGNORECASE)


def group_codes(groups: Groups) -> Indices:
    """A number for each record, which those of one group share."""
    codes: dict[str | int, int] = {}
    keys = (place if group is None else group for place, group in enumerate(groups))
    return np.array([codes.setdefault(key, len(codes)) for key in keys], dtype=np.intp)


def resampling(groups: Groups) -> dict[str, Any]:
    """What the intervals resample, and how many of those there are, as `metrics.json` says it."""
    named = {group for group in groups if group is not None}
    known = [group for group in named if not group.startswith(UNNAMED)]
    unit = "images" if not known else "articles" if all(map(_ARTICLE.fullmatch, known)) else "patients"
    return {"resampled": unit, "groups": len(named) + sum(group is None for group in groups)}


def stored(name: str, estimate: Sequence[float]) -> dict[str, float | None]:
    """An estimate as JSON holds it."""
    pairs = zip(ENDS, estimate, strict=True)
    return {name + end: None if math.isnan(value) else float(value) for end, value in pairs}


def exact_mean(values: Floats) -> float:
    return math.fsum(values.tolist()) / len(values)


def mean_with_interval(
    values: Floats, groups: Groups | None = None, bounds: Bounds | None = None
) -> Estimate:
    """The order of the values changes nothing. `bounds` default to 0 and 1 if every value lies between those.

    There is no interval for a single group of several records, nor for equal values that are `UNBOUNDED`.
    """
    if not len(values):
        return UNDEFINED
    mean, order = exact_mean(values), np.argsort(values)
    codes = np.arange(len(values)) if groups is None else group_codes(groups)
    sums, sizes = np.bincount(codes[order], values[order]), np.bincount(codes)
    if len(sizes) == 1 < len(values):
        return mean, math.nan, math.nan
    means, count = sums / sizes, effective_groups(codes)
    variance = math.fsum(np.square(sums - mean * sizes).tolist()) / len(values) ** 2
    seen = min(float(means.min()), mean), max(float(means.max()), mean)
    lowest, highest = bounds or _usual_bounds(values)
    if math.isinf(highest - lowest):
        ends = np.clip(_unbounded_ends(mean, variance, count, seen), lowest, highest)
        return mean, float(ends[0]), float(ends[1])
    # Cases that tie at the commonest value say nothing of how far off the others can be.
    varied = len(means) - np.unique(means.round(12), return_counts=True)[1].max()
    reach = (_MANY / max(varied, _MANY)) ** 4
    worst = seen[0] - reach * max(seen[0] - lowest, 0), seen[1] + reach * max(highest - seen[1], 0)
    low, high = interval_ends(mean, variance, count, worst, seen)
    return mean, min(max(float(low), lowest), mean), max(min(float(high), highest), mean)


def _usual_bounds(values: Floats) -> Bounds:
    return ZERO_TO_ONE if values.min() >= 0 and values.max() <= 1 else UNBOUNDED


def _unbounded_ends(mean: float, variance: float, groups: float, seen: Bounds) -> tuple[float, float]:
    """The sample's own extremes stand in for the bounds. Student's t widens the interval of very few groups."""
    if math.isclose(*seen, abs_tol=1e-15):
        return math.nan, math.nan
    low, high = interval_ends(mean, variance, groups, seen, seen)
    freedom = max(groups - 1, 1)
    half = float(scipy.special.stdtrit(freedom, 1 - _TAIL)) * math.sqrt(variance * (freedom + 1) / freedom)
    return min(float(low), mean - half), max(float(high), mean + half)


def paired_difference(
    a: Floats, b: Floats, groups: Groups | None = None, bounds: Bounds | None = None
) -> Estimate:
    """Compare two models on the same images: the mean of `a - b`, with its 95% interval.

    Args:
        a: `[images]`, the first model's score for each image. An image with NaN on either side is left out.
        b: `[images]`, the second model's scores, in the same order.
        groups: Each image's patient or article, whose images count as one case. None makes each image a case.
        bounds: The lowest and highest value that the score can take. None means 0 to 1 if all the scores lie there,
            and otherwise no bounds.

    Returns:
        The mean difference, and the low and high ends of its interval. An end that is undefined is NaN.

    Raises:
        ValueError: If `a` and `b` differ in length.
        MedcapError: If no image has a score on both sides.
    """
    if len(a) != len(b):
        raise ValueError(f"Paired scores must cover the same images, not {len(a)} and {len(b)}.")
    differences = np.asarray(a, dtype=np.float64) - b
    shared = np.flatnonzero(~np.isnan(differences))
    if not len(shared):
        raise MedcapError("No image has a score on both sides. Compare predictions for the same images.")
    lowest, highest = bounds or _usual_bounds(np.array([a, b])[:, shared])
    shared_groups = None if groups is None else [groups[i] for i in shared.tolist()]
    return mean_with_interval(differences[shared], shared_groups, (lowest - highest, highest - lowest))


def effective_groups(codes: Indices) -> float:
    """Kish's effective number of groups, which is less than their count when their sizes differ."""
    return len(codes) ** 2 / float(np.square(np.bincount(codes)).sum())


def influence_interval(value: float, influence: Floats, codes: Indices, groups: float) -> Estimate:
    """`influence` is the derivative of the value by each record's weight. A group's records move together."""
    low, high = interval_ends(value, np.square(np.bincount(codes, influence)).sum(), groups)
    return value, float(low), float(high)


def interval_ends(
    mean: Any, variance: Any, groups: Any, worst: Bounds = ZERO_TO_ONE, seen: Bounds = ZERO_TO_ONE
) -> tuple[Floats, Floats]:
    """The interval of a mean with this sampling variance and effective number of groups, for numbers or arrays.

    `worst` is the imagined case's score for each end, and `seen` are the sample's lowest and highest scores.
    """
    low = _low_end(mean, variance, groups, worst[0], seen[1])
    return low, 0 - _low_end(-mean, variance, groups, -worst[1], -seen[0])


def _low_end(mean: Any, variance: Any, groups: Any, worst: float, best: float) -> Floats:
    span = best - worst
    if span < 1e-12:
        return np.asarray(mean)
    share = np.clip((mean - worst) / span, 0, 1)
    # On a scale from 0 to 1, scores vary the most when each is 0 or 1.
    spread = np.clip(groups * variance / span**2, 0, share * (1 - share))
    centre = (groups * share + 1 - _WORST) / (groups + 1)
    square = (groups * (spread + share**2) + 1 - _WORST) / (groups + 1)
    size = (groups + 2) * centre * (1 - centre) / (square - centre**2) - 1
    quantile = scipy.special.betaincinv(size * centre, size * (1 - centre), _TAIL)
    return np.asarray(np.where(share > 0, np.minimum(worst + span * quantile, mean), mean))
