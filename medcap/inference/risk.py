"""Conformal risk control (Angelopoulos et al., 2022): how sure a model must be before it states anything."""

import logging
import math
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

log = logging.getLogger(__name__)


def risk_threshold(confidences: Tensor, wrong: Tensor, groups: Sequence[str | None], risk: float) -> float:
    """The lowest threshold that keeps the risk. State only what has a confidence strictly above it.

    `confidences` and `wrong` are [records, candidate statements], for records that the model was not fitted on. A
    statement that is never made has the confidence -inf, and one whose truth is unknown is not wrong. `groups` gives
    each record's patient or article, or None for a record that stands alone.

    The loss is the share of a group's records with at least one wrong statement. For a new group that is
    exchangeable with these, its expectation is at most `risk`. The threshold is inf if the groups are too few.
    """
    names = [row if group is None else group for row, group in enumerate(groups)]
    sizes = Counter(names)
    # Equation 4: the new group counts as one more, whose loss may be 1.
    allowed = risk * (len(sizes) + 1) - 1 + 1e-9
    if allowed < 0:
        log.warning(
            "A risk of %g needs at least %d held-out patients or articles, and there are %d, so the model will "
            "abstain from everything. Give more data, or a higher risk.",
            risk,
            math.ceil(1 / risk - 1 - 1e-9),
            len(sizes),
        )
        return math.inf
    if not wrong.any():
        return -math.inf
    surest_wrong, order = confidences.where(wrong, -math.inf).amax(1).cpu().sort(descending=True)
    losses = torch.tensor([1 / sizes[name] for name in names], dtype=torch.float64)[order].cumsum(0)
    too_many = surest_wrong[losses > allowed]
    return float(too_many[0]) if len(too_many) else -math.inf
