"""The figures that a clinical paper gives beside its main score, as the plain values of `statistics/SPLIT.json`."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from medcap.contracts import Prediction, Record, Task
from medcap.errors import listing
from medcap.scoring import diagnostic
from medcap.scoring.choices import choice_scores, scored_columns
from medcap.scoring.intervals import mean_with_interval, resampling, stored
from medcap.scoring.outcomes import Outcomes, Probabilities, choice_outcomes, label_outcomes
from medcap.scoring.pair_scorer import Floats
from medcap.scoring.records import accuracy_with_interval, per_record
from medcap.scoring.registry import LATEST, ScoreRules, score_bounds
from medcap.scoring.subgroups import subgroups

log = logging.getLogger(__name__)
SMALL_GROUP = 30
"""A subgroup with fewer patients, articles or images than this is marked."""
MOST_CURVES = 18
MOST_SUBGROUP_LABELS = 50
Row = dict[str, Any]


@dataclass(frozen=True)
class Answered:
    """A split's records, with what a model says of them and what it is able to say."""

    task: Task
    records: Sequence[Record]
    predictions: Sequence[Prediction]
    probabilities: Probabilities | None = None
    labels: Collection[str] | None = ()
    """The model's labels, where they are known. None if it predicts none."""
    choices: Mapping[str, Collection[str]] = field(default_factory=dict)
    skip_empty: bool = False

    def outcomes(self) -> list[Outcomes]:
        pairs = self.records, self.predictions
        found = [choice_outcomes(column, *pairs, values) for column, values in self.choices.items()]
        if self.task == "concepts" and self.labels is not None:
            found.insert(
                0, label_outcomes(*pairs, self.probabilities, known=self.labels, skip_empty=self.skip_empty)
            )
        return [own for own in found if len(own.rows) and own.labels]


def clinical_statistics(
    answered: Answered,
    scores: Sequence[str],
    *,
    thresholds: Mapping[str, float] | None = None,
    by: Sequence[str] = (),
    sensitivity: float | None = None,
    validation: Answered | None = None,
    rules: ScoreRules = LATEST,
) -> dict[str, Any]:
    """`thresholds` are the run's own, by label. `sensitivity` chooses others on `validation`."""
    parts = answered.outcomes()
    own = {label.upper(): float(value) for label, value in (thresholds or {}).items()}
    found: dict[str, Any] = {
        "labels": [row for part in parts for row in diagnostic.label_rows(part, {} if part.column else own)],
        "sensitivity": sensitivity,
        "at_sensitivity": [],
        "confusion": [row for part in parts if part.column for row in _confusion(part)],
        "curves": [curve for part in parts for curve in _curves(part)],
        "subgroups": _subgroups(answered, parts, scores, by, rules) if by else [],
        "notes": [note for part in parts if (note := _lacking(part))],
    }
    if answered.probabilities and answered.probabilities.partial:
        found["notes"].append(
            "A label that an answer does not rate counts as probability 0, which can lower its AUROC."
        )
    if sensitivity is not None and validation is not None:
        chosen = {part.column: diagnostic.thresholds_for(part, sensitivity) for part in validation.outcomes()}
        without = []
        for part in parts:
            own = chosen.get(part.column, {})
            found["at_sensitivity"] += diagnostic.label_rows(part.at(own), own, rankings=False)
            without += [
                f"{part.column}: {label}" if part.column else label
                for label in part.labels
                if label.upper() in part.probabilities and label.upper() not in own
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
    drawable = ((label, own[:2]) for label, own in each if own and own[0].any() and not own[0].all())
    return [
        {
            "column": part.column,
            "label": label,
            "roc": diagnostic.roc_curve(*rated),
            "calibration": diagnostic.calibration_curve(*rated),
        }
        for label, rated in islice(drawable, MOST_CURVES)
    ]


def _subgroups(
    answered: Answered, parts: Sequence[Outcomes], scores: Sequence[str], by: Sequence[str], rules: ScoreRules
) -> list[Row]:
    records, predictions, columns = answered.records, answered.predictions, answered.choices

    def measure(name: str, members: Sequence[Record], said: Sequence[Prediction]) -> Floats:
        return per_record(name, answered.task, members, said, skip_empty=answered.skip_empty, rules=rules)

    values = {
        name: measure(name, records, predictions) for name in scores if not scored_columns(name, columns)
    }
    counted = np.array([any(map(record.choices.get, columns)) for record in records])
    for own in values.values():
        counted |= ~np.isnan(own)
    scored, rows = np.flatnonzero(counted), []
    for column in dict.fromkeys(by):
        for title, inner in subgroups(
            [records[i].attributes.get(column, "") for i in scored.tolist()]
        ).items():
            places = scored[inner]
            members = [records[place] for place in places]
            groups = resampling([record.group for record in members])["groups"]
            row: Row = {"by": column, "value": title, "images": len(places), "groups": groups}
            row["small"] = groups < SMALL_GROUP
            for name, whole in values.items():
                # COCO's BLEU is a corpus score, and not a mean. CIDEr keeps the whole split's word weights.
                own = (
                    measure(name, members, [predictions[i] for i in places])
                    if "coco_bleu" in name
                    else whole[places]
                )
                kept = np.flatnonzero(~np.isnan(own))
                units = [members[place].group for place in kept]
                row |= stored(name, mean_with_interval(own[kept], units, score_bounds(name)))
            answers = [predictions[place].choices for place in places]
            for name in choice_scores(columns):
                row |= stored(name, accuracy_with_interval(scored_columns(name, columns), members, answers))
            subsets = (part.subset(places, MOST_SUBGROUP_LABELS) for part in parts)
            rows.append(
                row | {"labels": [own for part in subsets for own in diagnostic.label_rows(part, {})]}
            )
    return rows
