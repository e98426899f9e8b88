"""The accuracy of choice columns: `accuracy_NAME` for one column, and `accuracy` for the mean of those."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from medcap.errors import MedcapError, listing
from medcap.scoring.pair_scorer import Floats
from medcap.text.spelling import value_key

Choices: TypeAlias = Mapping[str, str]
"""One record's value for each choice column. An unknown value or an abstention is absent or blank."""

MEAN_ACCURACY = "accuracy"


def accuracy_name(column: str) -> str:
    return f"{MEAN_ACCURACY}_{column}"


def choice_scores(columns: Iterable[str]) -> list[str]:
    """The names of these columns' scores, with their mean first."""
    names = list(map(accuracy_name, columns))
    return [MEAN_ACCURACY, *names] if names else []


def names_accuracy(name: str) -> bool:
    """Whether it is an accuracy, for when the columns are not yet known. A user's own score has a dot."""
    return name.partition("_")[0] == MEAN_ACCURACY and "." not in name


def is_choice_score(name: str, columns: Iterable[str]) -> bool:
    return name in choice_scores(columns)


def scored_columns(name: str, columns: Iterable[str]) -> list[str]:
    """The columns that a score covers: all, one, or none for a score of concepts or captions."""
    return [column for column in columns if name in (MEAN_ACCURACY, accuracy_name(column))]


def per_record_accuracy(column: str, truth: Sequence[Choices], answers: Sequence[Choices]) -> Floats:
    """1 where the answer is right, 0 where it is wrong or the model abstains, NaN where the truth is unknown."""
    pairs = (
        (wanted.get(column), given.get(column, "")) for wanted, given in zip(truth, answers, strict=True)
    )
    return np.array([value_key(a) == value_key(b) if a else np.nan for a, b in pairs], dtype=np.float64)


def mean_accuracy(columns: Sequence[str], truth: Sequence[Choices], answers: Sequence[Choices]) -> float:
    """The mean of the columns' accuracies. A column with no known value is left out."""
    scores = (per_record_accuracy(column, truth, answers) for column in columns)
    means = [float(np.nanmean(own)) for own in scores if not np.isnan(own).all()]
    if not means:
        raise MedcapError(
            f"None of these {len(truth):,} records has a value for {listing(columns)}. "
            "Check the table, or choose another score."
        )
    return math.fsum(means) / len(means)


def column_values(column: str, truth: Iterable[Choices]) -> list[str]:
    """A column's values from the commonest down, each in its commonest spelling."""
    spellings = Counter(own[column] for own in truth if own.get(column))
    totals: Counter[str] = Counter()
    usual: dict[str, str] = {}
    for value in sorted(spellings, key=lambda value: (-spellings[value], value)):
        totals[value_key(value)] += spellings[value]
        usual.setdefault(value_key(value), value)
    return [usual[key] for key in sorted(totals, key=lambda key: (-totals[key], key))]


def blind_choices(columns: Iterable[str], train: Sequence[Choices]) -> dict[str, str]:
    """For each `accuracy_NAME`, the column's commonest training value."""
    return {accuracy_name(c): values[0] for c in columns if (values := column_values(c, train))}


def blind_record(columns: Iterable[str], blind: Mapping[str, object]) -> dict[str, str]:
    """The image-blind value of each column, from a run's blind answers by score."""
    return {column: str(blind[accuracy_name(column)]) for column in columns if accuracy_name(column) in blind}
