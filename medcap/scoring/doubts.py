"""The given labels that a model which never saw them disagrees with.

These are cleanlab's `find_label_issues` with `filter_by="predicted_neq_given"`, ranked by `self_confidence`
(Northcutt et al., 2021): a label is doubtful if another answer is likelier, and the less likely it is, the more so.
A probability of exactly 0 means that the fold's model never learnt the label, which is no reason to doubt it.
"""

from typing import NamedTuple

import numpy as np

from medcap.scoring.outcomes import Outcomes


class Doubt(NamedTuple):
    row: int
    """The record's place in the split."""
    label: str
    """The label, or the choice column."""
    given: str
    """1 or 0 for a label, and the value for a column."""
    probability: float
    """The model's probability of what was given."""
    likeliest: str
    """What the model would have in its place."""


def label_doubts(outcomes: Outcomes) -> list[Doubt]:
    """Each label is judged by itself, as present or absent."""
    found = []
    for place, label in enumerate(outcomes.labels):
        if (chances := outcomes.probabilities.get(label.upper())) is None:
            continue
        truth, unknown = (side[:, [place]].toarray()[:, 0] > 0 for side in (outcomes.truth, outcomes.unknown))
        chances = chances[outcomes.rows].astype(np.float64)
        given = np.where(truth, chances, 1 - chances)
        found += [
            Doubt(
                int(outcomes.rows[at]), label, str(int(truth[at])), float(given[at]), str(int(not truth[at]))
            )
            for at in np.flatnonzero((given < 0.5) & ~unknown & (chances > 0))
        ]
    return found


def value_doubts(outcomes: Outcomes) -> list[Doubt]:
    """A column's values compete, and each record has one."""
    if not (
        rated := [at for at, value in enumerate(outcomes.labels) if value.upper() in outcomes.probabilities]
    ):
        return []
    chances = np.column_stack([outcomes.probabilities[outcomes.labels[at].upper()] for at in rated])[
        outcomes.rows
    ]
    truth = outcomes.truth[:, rated].toarray() > 0
    given, names = (chances * truth).sum(axis=1), [outcomes.labels[at] for at in rated]
    return [
        Doubt(
            int(outcomes.rows[at]),
            outcomes.column,
            names[truth[at].argmax()],
            float(given[at]),
            names[chances[at].argmax()],
        )
        for at in np.flatnonzero((given > 0) & (given < chances.max(axis=1)))
    ]
