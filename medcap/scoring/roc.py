"""A label's ROC curve and the area under it.

Each fold's model has a scale of its own, and the fold with the most positives was trained with the fewest. So ranking
one fold's records against another's biases AUROC, even below chance (Forman and Scholz, 2010). Here a positive is only
ever compared with the negatives of its own fold. With a single fold, that is the usual AUROC.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from medcap.scoring.intervals import UNDEFINED, Estimate, effective_groups, influence_interval
from medcap.scoring.outcomes import Rated
from medcap.scoring.pair_scorer import Floats, Indices

ROC_POINTS = 100


class Area(NamedTuple):
    value: float
    placements: Floats
    """For each record, the share of the other class that it is rightly ranked against. NaN if its fold has none."""
    influence: Floats
    """The derivative of the value by each record's weight."""
    cases: float
    """The effective number of groups in the smaller class."""


def area_under_roc(rated: Rated) -> Area | None:
    """The share of pairs of a positive and a negative that are in the right order. A tie counts half."""
    truth, chances, codes, _ = rated
    placements, rivals = np.full(len(truth), np.nan), np.zeros(len(truth))
    for positives, negatives in _sides(rated):
        # Only the positives are sorted, and they are usually few.
        levels = np.sort(chances[positives])
        below, reached = (np.searchsorted(levels, chances[negatives], side) for side in ("left", "right"))
        placements[negatives] = 1 - (below + reached) / (2 * len(positives))
        beaten = sum(np.bincount(ends, minlength=len(levels) + 1).cumsum() for ends in (below, reached))
        placements[positives] = np.take(beaten, levels.searchsorted(chances[positives])) / (
            2 * len(negatives)
        )
        rivals[positives], rivals[negatives] = len(negatives), len(positives)
    if not (pairs := rivals[truth].sum()):
        return None
    value = float(np.nansum(placements[truth] * rivals[truth]) / pairs)
    cases = min(effective_groups(codes[side & (rivals > 0)]) for side in (truth, ~truth))
    return Area(value, placements, np.nan_to_num(placements - value) * rivals / pairs, cases)


def auroc(rated: Rated) -> Estimate:
    area = area_under_roc(rated)
    return influence_interval(area.value, area.influence, rated.codes, area.cases) if area else UNDEFINED


def roc_curve(rated: Rated) -> list[list[float]]:
    """Points of (1 - specificity, sensitivity), thinned evenly along the curve to about `ROC_POINTS`.

    The folds' sensitivities are averaged, weighted by their pairs, so that the area under the curve is `auroc`.
    """
    if not (sides := list(_sides(rated))):
        return []
    curves = [_points(rated.chances[positives], rated.chances[negatives]) for positives, negatives in sides]
    points = curves[0]
    if len(curves) > 1:
        across = np.unique(np.concatenate([curve[:, 0] for curve in curves]))
        pairs = [len(positives) * len(negatives) for positives, negatives in sides]
        heights = np.average([_heights(curve, across) for curve in curves], axis=0, weights=pairs)
        points = np.column_stack([across.repeat(2), heights.ravel()])
    changes = np.diff(np.floor(points.sum(axis=1) * ROC_POINTS / 2)) > 0
    # Both ends of a long step stay, so that a tie is drawn as the slope that it is.
    return list(points[np.r_[True, changes] | np.r_[changes, True]].round(4).tolist())


def _sides(rated: Rated) -> Iterator[tuple[Indices, Indices]]:
    """The places of the positives and of the negatives, for each fold that has both."""
    for fold in np.unique(rated.folds[rated.truth]):
        inside = rated.folds == fold
        if len(negatives := np.flatnonzero(inside & ~rated.truth)):
            yield np.flatnonzero(inside & rated.truth), negatives


def _points(positives: Floats, negatives: Floats) -> Floats:
    levels = np.unique(np.r_[positives, negatives])[::-1]
    reaching = [
        (len(side) - np.sort(side).searchsorted(levels)) / len(side) for side in (negatives, positives)
    ]
    return np.vstack([(0, 0), np.column_stack(reaching)])


def _heights(curve: Floats, across: Floats) -> Floats:
    """[places, 2]: the curve's lowest and highest sensitivity at each place, which differ where it is upright."""
    x, y = curve.T
    first, last = x.searchsorted(across, "left"), x.searchsorted(across, "right") - 1
    between, is_corner = np.interp(across, x, y), first <= last
    return np.column_stack([np.where(is_corner, y[end], between) for end in (first, last)])
