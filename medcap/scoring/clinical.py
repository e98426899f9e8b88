"""The figures that a clinical paper gives beside its main score, as the plain values of `statistics/SPLIT.json`."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from medcap.contracts import Prediction, Record
from medcap.errors import listing
from medcap.scoring import diagnostic
from medcap.scoring.intervals import UNDEFINED, resampling, stored
from medcap.scoring.outcomes import Outcomes
from medcap.scoring.pair_scorer import Floats, Indices
from medcap.scoring.roc import roc_curve
from medcap.scoring.score import Score
from medcap.scoring.subgroups import subgroups

log = logging.getLogger(__name__)
SMALL_GROUP = 30
"""A subgroup with fewer patients, articles or images than this is marked."""
MOST_CURVES = 18
MOST_SUBGROUP_LABELS = 50
Row = dict[str, Any]


@dataclass(frozen=True)
class Answered:
    """A split's records, with what a model says of them. `Targets.answered` makes it."""

    records: Sequence[Record]
    predictions: Sequence[Prediction]
    outcomes: Sequence[Outcomes]
    partly_rated: bool = False
    """Whether a probability of 0 may only mean that the label was not rated."""


def clinical_statistics(
    answered: Answered,
    scores: Sequence[Score],
    *,
    thresholds: Mapping[str, float] | None = None,
    by: Sequence[str] = (),
    sensitivity: float | None = None,
    validation: Answered | None = None,
) -> dict[str, Any]:
    """`thresholds` are the run's own, by label. `sensitivity` chooses others on `validation`."""
    parts = answered.outcomes
    cutoffs = {label.upper(): float(value) for label, value in (thresholds or {}).items()}
    found: dict[str, Any] = {
        "labels": [
            row for part in parts for row in diagnostic.label_rows(part, {} if part.column else cutoffs)
        ],
        "sensitivity": sensitivity,
        "at_sensitivity": [],
        "confusion": [row for part in parts if part.column for row in _confusion(part)],
        "curves": [curve for part in parts for curve in _curves(part)],
        "subgroups": _subgroups(answered, scores, by) if by else [],
        "notes": [note for part in parts if (note := _lacking(part))],
    }
    if any(row.get("auroc_across_folds") is not None and row["auroc"] is None for row in found["labels"]):
        found["notes"].append(
            "A label has no AUROC where no fold has both a positive and a negative. Use fewer data.folds."
        )
    if answered.partly_rated:
        found["notes"].append(
            "A label that an answer does not rate counts as probability 0, which can lower its AUROC."
        )
    if sensitivity is not None and validation is not None:
        chosen = {part.column: diagnostic.thresholds_for(part, sensitivity) for part in validation.outcomes}
        without = []
        for part in parts:
            cutoffs = chosen.get(part.column, {})
            found["at_sensitivity"] += diagnostic.label_rows(part.at(cutoffs), cutoffs, rankings=False)
            without += [
                f"{part.column}: {label}" if part.column else label
                for label in part.labels
                if label.upper() in part.probabilities and label.upper() not in cutoffs
            ]
        if without:
            needed = diagnostic.positives_needed(sensitivity)
            unit = resampling([record.group for record in validation.records])["resampled"]
            found["notes"].append(
                f"No threshold for {listing(without)}: sensitivity={sensitivity} needs at least {needed:,} "
                f"positive {unit} in the validation split. Add positives, or ask for a lower sensitivity."
            )
            log.warning("%s", found["notes"][-1])
    return found


def _lacking(part: Outcomes) -> str:
    lack, subject = "no AUROC, average precision or calibration", part.column or "its labels"
    if not part.probabilities:
        return f"This model gives no probabilities for {subject}, so there is {lack}."
    if unrated := sum(label.upper() not in part.probabilities for label in part.labels):
        kind = f"Values of {part.column}" if part.column else "Labels"
        return (
            f"{kind} with {lack}, as the model lacks them or they are the rarest of very many: {unrated:,}."
        )
    return ""


def _confusion(part: Outcomes) -> list[Row]:
    """The cells that are not 0. An abstention is an empty `predicted`."""
    names = [*part.labels, ""]
    numbers = np.arange(1, len(names))
    truth, said = ((side @ numbers).astype(int) - 1 for side in (part.truth, part.said))
    return [
        {"column": part.column, "truth": names[true], "predicted": names[given], "count": count}
        for (true, given), count in sorted(Counter(zip(truth.tolist(), said.tolist(), strict=True)).items())
    ]


def _curves(part: Outcomes) -> list[Row]:
    each = ((label, part.rated(place)) for place, label in enumerate(part.labels))
    drawable = (
        (label, rated) for label, rated in each if rated and rated.truth.any() and not rated.truth.all()
    )
    return [
        {
            "column": part.column,
            "label": label,
            "roc": roc_curve(rated),
            "calibration": diagnostic.calibration_curve(rated.truth, rated.chances),
        }
        for label, rated in islice(drawable, MOST_CURVES)
    ]


def scored_subgroups(
    records: Sequence[Record], values: Sequence[Floats], by: Iterable[str]
) -> dict[tuple[str, str], Indices]:
    """The places of each subgroup's records, by its column and value. `values` are each score's, for all records."""
    scored = np.flatnonzero(~np.isnan(np.reshape(values, (-1, len(records)))).all(axis=0))
    return {
        (column, title): scored[inner]
        for column in by
        for title, inner in subgroups(
            [records[at].attributes.get(column, "") for at in scored.tolist()]
        ).items()
    }


def _subgroups(answered: Answered, scores: Sequence[Score], by: Sequence[str]) -> list[Row]:
    records, predictions, rows = answered.records, answered.predictions, []
    values = [score.values(records, predictions) for score in scores]
    class_counts = [score.class_count(records) for score in scores]
    for (column, title), places in scored_subgroups(records, values, by).items():
        members, said = [records[place] for place in places], [predictions[place] for place in places]
        groups = resampling([record.group for record in members])["groups"]
        row: Row = {"by": column, "value": title, "images": len(places), "groups": groups}
        row["small"] = groups < SMALL_GROUP
        for score, whole, count in zip(scores, values, class_counts, strict=True):
            # Taking the whole split's values lets CIDEr keep the whole split's word weights.
            part = whole[places] if score.splits_by_record else score.values(members, said)
            is_comparable = score.class_count(members) == count
            row |= stored(score.name, score.estimate(members, part) if is_comparable else UNDEFINED)
        subsets = (outcomes.subset(places, MOST_SUBGROUP_LABELS) for outcomes in answered.outcomes)
        rows.append(row | {"labels": [one for part in subsets for one in diagnostic.label_rows(part, {})]})
    return rows
