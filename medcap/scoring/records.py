"""Scores of records and their predictions: concepts or captions, and choice columns beside them."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from medcap.contracts import Answer, Prediction, Record, Task
from medcap.errors import MedcapError
from medcap.scoring.choices import choice_scores, per_record_accuracy, scored_columns
from medcap.scoring.gain import gain_with_interval
from medcap.scoring.intervals import (
    UNDEFINED,
    ZERO_TO_ONE,
    Estimate,
    exact_mean,
    mean_with_interval,
    resampling,
    stored,
)
from medcap.scoring.pair_scorer import Floats
from medcap.scoring.registry import LATEST, ScoreRules
from medcap.scoring.summary import SUFFIXES, per_image, summarise
from medcap.text.spelling import value_key


def check_choice_names(columns: Collection[str]) -> None:
    """Refuse a column such as `baseline`, whose accuracy would take another figure's key in `metrics.json`."""
    taken = {name + end for name in choice_scores(columns) for end in (*SUFFIXES[1:], "_images", "_answered")}
    for column, name in zip(columns, choice_scores(columns)[1:], strict=True):
        if name in taken:
            raise MedcapError(f"A choice column cannot be called '{column}': {name} is taken. Rename it.")


def per_record(
    name: str,
    task: Task,
    records: Sequence[Record],
    predictions: Sequence[Prediction],
    columns: Collection[str] = (),
    *,
    skip_empty: bool = False,
    rules: ScoreRules = LATEST,
    plain: bool = False,
) -> Floats:
    """Each record's value of any score, or NaN where the score leaves it out. Their mean is the score.

    For the mean accuracy of columns with blanks, that takes weights. `plain` gives the share that is right instead.
    """
    if own := scored_columns(name, columns):
        right = _right(own, records, [found.choices for found in predictions])
        return (
            np.asarray(np.ma.masked_invalid(right).mean(axis=0).filled(np.nan)) if plain else _pooled(right)
        )
    places = [place for place, record in enumerate(records) if record.truth(task) is not None]
    values = np.full(len(records), np.nan)
    values[places] = per_image(
        name,
        [records[place].truth(task, name) or () for place in places],
        [predictions[place].answer for place in places],
        skip_empty=skip_empty,
        rules=rules,
        unknown=[records[place].unknown for place in places],
    )
    return values


def summarise_records(
    task: Task,
    records: Sequence[Record],
    predictions: Sequence[Prediction],
    scores: Sequence[str],
    columns: Collection[str] = (),
    *,
    skip_empty: bool = False,
    blind: Mapping[str, Answer] | None = None,
    rules: ScoreRules = LATEST,
) -> dict[str, Any]:
    """One split of `metrics.json`: `scores` and every column's accuracy. Only `images` if nothing has a truth."""
    pairs = list(zip(records, predictions, strict=True))
    names = [name for name in scores if not scored_columns(name, columns)]
    metrics: dict[str, Any] = {"images": 0}
    if names and (labelled := [(r, p.answer) for r, p in pairs if r.truth(task) is not None]):
        metrics = summarise(
            task,
            [record.truth(task) or () for record, _ in labelled],
            [answer for _, answer in labelled],
            scores=names,
            skip_empty=skip_empty,
            blind=blind,
            rules=rules,
            manual_truth=[record.truth(task, "secondary_f1") or () for record, _ in labelled],
            groups=[record.group for record, _ in labelled],
            unknown=[record.unknown for record, _ in labelled],
            ids=[record.id for record, _ in labelled],
        )
    if not (known := [(r, p.choices) for r, p in pairs if any(map(r.choices.get, columns))]):
        return metrics
    chosen, answers = [record for record, _ in known], [answer for _, answer in known]
    for name in choice_scores(columns):
        metrics |= _accuracy_figures(name, scored_columns(name, columns), chosen, answers, blind or {})
    if not metrics["images"]:
        metrics |= {"images": len(known), **resampling([record.group for record in chosen])}
        metrics["distinct"] = len(
            {tuple(value_key(own.get(c, "")) for c in columns) for own in answers}
        ) / len(answers)
    return metrics


def accuracy_with_interval(
    columns: Sequence[str], records: Sequence[Record], answers: Sequence[Mapping[str, str]]
) -> Estimate:
    values = _pooled(_right(columns, records, answers))
    known = np.flatnonzero(~np.isnan(values))
    return mean_with_interval(values[known], [records[i].group for i in known.tolist()], ZERO_TO_ONE)


def _accuracy_figures(
    name: str,
    columns: Sequence[str],
    records: Sequence[Record],
    answers: Sequence[Mapping[str, str]],
    blind: Mapping[str, Answer],
) -> dict[str, Any]:
    shares = _pooled(np.array([_gain_shares(column, records, answers) for column in columns]))
    known = np.flatnonzero(~np.isnan(shares))
    pairs = list(zip(records, answers, strict=True))
    said = (
        {value_key(answer.get(c, "")) for record, answer in pairs if record.choices.get(c)} for c in columns
    )
    gain = (0.0, 0.0, 0.0) if len(known) else UNDEFINED
    if any(len(own) > 1 for own in said):  # Shuffling equal answers changes nothing.
        right, groups = _pooled(_right(columns, records, answers)), [records[i].group for i in known.tolist()]
        gain = gain_with_interval(shares[known], right[known], groups, ZERO_TO_ONE)
    figures = stored(name, accuracy_with_interval(columns, records, answers)) | stored(f"{name}_gain", gain)
    usual = {c: str(blind[own]) for c in columns if (own := choice_scores([c])[1]) in blind}
    baseline = None
    if len(usual) == len(columns) and len(known):
        baseline = accuracy_with_interval(columns, records, [usual] * len(records))[0]
    given = [bool(answer.get(c)) for record, answer in pairs for c in columns if record.choices.get(c)]
    answered = sum(given) / len(given) if given else None
    return figures | {
        f"{name}_baseline": baseline,
        f"{name}_images": len(known),
        f"{name}_answered": answered,
    }


def _right(columns: Sequence[str], records: Sequence[Record], answers: Sequence[Mapping[str, str]]) -> Floats:
    truth = [record.choices for record in records]
    return np.array([per_record_accuracy(column, truth, answers) for column in columns])


def _pooled(values: Floats) -> Floats:
    """From [columns, records] with NaN for blanks, values whose mean and variance are the mean column's."""
    known = ~np.isnan(values)
    if known.any(axis=1).sum() <= 1:
        return np.asarray(values[known.any(axis=1).argmax()])
    values, known = values[known.any(axis=1)], known[known.any(axis=1)]
    covered = known.any(axis=0)
    means = np.array([[exact_mean(row[own])] for row, own in zip(values, known, strict=True)])
    weights = covered.sum() / known.sum(axis=1, keepdims=True)
    return np.where(covered, (means + np.nan_to_num(values - means) * weights).mean(axis=0), np.nan)


def _gain_shares(column: str, records: Sequence[Record], answers: Sequence[Mapping[str, str]]) -> Floats:
    """Each record's share of the image gain, as `gain` defines it. For accuracy the means are shares of values."""
    shares = np.full(len(records), np.nan)
    if not (known := [place for place, record in enumerate(records) if record.choices.get(column)]):
        return shares
    truth = [value_key(records[place].choices[column]) for place in known]
    given = [value_key(answers[place].get(column, "")) for place in known]
    true, said, count = Counter(truth), Counter(given), len(known)
    chance = sum(true[value] * said[value] for value in true)
    pairs = zip(truth, given, strict=True)
    shares[known] = [(count * (count * (a == b) - said[a] - true[b]) + chance) / count**2 for a, b in pairs]
    return shares
