"""Each fold's own scores in a pooled cross-validation, and their spread."""

import statistics
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from medcap.contracts import Prediction, Record
from medcap.scoring.intervals import resampling, stored
from medcap.scoring.score import Score


def fold_rows(
    records: Sequence[Record], predictions: Sequence[Prediction], scores: Sequence[Score]
) -> list[dict[str, Any]]:
    """A row for each fold, with the scores that an evaluation of that fold alone gives."""
    rows = []
    for fold in sorted({record.fold or 0 for record in records}):
        places = [at for at, record in enumerate(records) if record.fold == fold]
        members, said = [records[at] for at in places], [predictions[at] for at in places]
        values = np.array([score.values(members, said) for score in scores])
        groups = [record.group for record in compress(members, ~np.isnan(values).all(axis=0))]
        row: dict[str, Any] = {"fold": fold, "images": len(groups), "groups": resampling(groups)["groups"]}
        for score, own in zip(scores, values, strict=True):
            row |= stored(score.name, score.estimate(members, own))
        rows.append(row)
    return rows


def fold_spread(rows: Sequence[dict[str, Any]], scores: Sequence[Score]) -> dict[str, float | None]:
    """Each score's mean and sample standard deviation over the folds that have it, as `metrics.json` has them."""
    found = {}
    for score in scores:
        values = [row[score.name] for row in rows if row[score.name] is not None]
        found[f"{score.name}_fold_mean"] = statistics.fmean(values) if values else None
        found[f"{score.name}_fold_std"] = statistics.stdev(values) if len(values) > 1 else None
    return found
