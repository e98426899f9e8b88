"""A column with a number to predict for each record, such as an age or a laboratory value."""

import logging
import math
import re
import statistics
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from medcap.contracts import Prediction, Record, Value
from medcap.errors import MedcapError
from medcap.formats.tables import Table
from medcap.scoring.gain import gain_shares
from medcap.scoring.pair_scorer import Floats, Indices, PairScorer
from medcap.targets.base import CardTable, Statements
from medcap.targets.column import ColumnTarget

log = logging.getLogger(__name__)
LARGEST = 1e15
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,3})?|[-+]?inf")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Number(ColumnTarget):
    """It is scored by the mean absolute error, so its image-blind answer is the median.

    Attributes:
        centre: The median of the training split.
        spread: The unit in which models learn: the mean distance from the median. The largest tenth of the distances
            are capped, so that a code such as 9999 does not swamp the rest.
        is_signed: Whether training has a value below 0. If not, no answer is below 0.
    """

    centre: float = 0.0
    spread: float = 1.0
    is_signed: bool = True

    kind = "number"
    purpose = "a number each"
    score_name = "mae"
    score_title = "MAE"
    mean_title = "Mean MAE"
    bounds = (0.0, math.inf)
    lower_is_better = merges_by_patient = True

    @classmethod
    def tidy(cls, table: Table, name: str, cells: Sequence[str]) -> Sequence[str]:
        """A decimal comma is read, unless it may mark thousands. `inf`, a value off the scale, is unknown."""
        texts, place = list(map(_plain, cells)), f"{table.path}: '{name}'"
        commas = [text for text in texts if "," in text]
        if commas and (any("." in text for text in texts) or all(map(_THOUSANDS.fullmatch, commas))):
            raise MedcapError(
                f"{place} has numbers such as {commas[0][:30]}, whose commas may mark thousands or decimals. "
                "Save them with a decimal point, and no mark for thousands."
            )
        if all(text.endswith("%") for text in texts if text):
            texts = [text.removesuffix("%").strip() for text in texts]
        numbers = []
        for row, cell, text in zip(table.rows, cells, texts, strict=True):
            number = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan
            if text and not (abs(number) <= LARGEST or (text.endswith("inf") and math.isinf(number))):
                raise MedcapError(
                    f"{table.path}, line {row.line}: the number column '{name}' holds {cell[:40]!r}. Write a number "
                    f"alone, with no unit or '<', of size {LARGEST:g} at most, or leave the cell empty."
                )
            numbers.append(number)
        if endless := sum(map(math.isinf, numbers)):
            log.info("%s has %d infinite value(s), which are read as unknown.", place, endless)
        return [repr(number) if math.isfinite(number) else "" for number in numbers]

    @classmethod
    def recognises(cls, said: Sequence[str], true: Sequence[str]) -> bool:
        """Classes can be numbers too, but then no answer is a fraction that the truth lacks."""
        answers, truths = (
            [float(text.replace(",", ".")) for text in map(_plain, cells) if _NUMBER.fullmatch(text)]
            for cells in (said, true)
        )
        return len(answers) > 0.8 * len(said) and any(
            value % 1 > 0 for value in set(answers).difference(truths)
        )

    @classmethod
    def learn(cls, name: str, cells: Sequence[str]) -> Self:
        values, centre = _floats(cells), float(cls.constant(cells))
        distances = np.abs(values - centre)
        spread = (
            np.minimum(distances, np.quantile(distances, 0.9, method="lower")).mean() or distances.mean() or 1
        )
        return cls(name, centre, float(spread), bool(values.min() < 0))

    @classmethod
    def constant(cls, cells: Sequence[str]) -> str:
        return repr(statistics.median(map(float, cells)))

    @classmethod
    def overview(cls, cells: Sequence[str]) -> str:
        low, middle, high = np.quantile(_floats(cells), [0, 0.5, 1])
        return f"median {middle:.6g}, from {low:.6g} to {high:.6g}"

    def standardised(self, value: Value) -> float:
        return (float(value) - self.centre) / self.spread

    def restored(self, standardised: float) -> float:
        """Undo `standardised`, to about a thousandth of the spread."""
        value = round(self.centre + standardised * self.spread, 3 - math.floor(math.log10(self.spread)))
        return value if self.is_signed else max(0.0, value)

    def compare(self, records: Sequence[Record], said: Sequence[Value]) -> Floats:
        if lacking := [record.id for record, value in zip(records, said, strict=True) if value == ""]:
            raise MedcapError(
                f"The predictions have no '{self.name}' for {len(lacking):,} record(s), such as {lacking[0]}, and an "
                "error needs a number. Give one for every record, or name the records to score with ids=FILE."
            )
        return np.abs(_floats(self.known_cells(records)) - _floats(said))

    def gain_shares(self, records: Sequence[Record], said: Sequence[Value]) -> Floats:
        answers, given = np.unique(_floats(said), return_inverse=True)
        errors = _AbsoluteError(_floats(self.known_cells(records)), answers)
        return gain_shares(errors, given, self.compare(records, said))

    def patient_truth(self, cells: Sequence[str]) -> str:
        return repr(statistics.mean(map(float, cells)))

    def patient_answer(self, merged: Prediction, answers: Sequence[Prediction]) -> Prediction:
        mean = statistics.mean(float(self.cell(found)) for found in answers)
        return replace(merged, values=merged.values | {self.name: mean})

    def true_cells(self, record: Record) -> Sequence[object]:
        """As a number, since a spreadsheet would take text that starts with a minus for a formula."""
        return [float(record.values[self.name]) if self.is_known(record) else ""]

    def statements(self, record: Record, prediction: Prediction) -> Statements:
        remark = f"True {self.describe_truth(record)}" if self.is_known(record) else ""
        return Statements({self.describe(prediction): None}, None, remark)

    def card(self) -> CardTable:
        row = self.name, f"{self.centre:.6g}"
        return CardTable(
            "It estimates a number in each of these fields", ("Field", "Median in training"), [row]
        )


@dataclass(frozen=True)
class _AbsoluteError(PairScorer):
    truth: Floats
    answers: Floats

    def __call__(self, images: Indices, answers: Indices) -> Floats:
        return np.abs(self.truth[images] - self.answers[answers])

    def exact_means(self, answers: Indices) -> tuple[Floats, Floats]:
        return _mean_distances(self.truth, self.answers[answers]), _mean_distances(
            self.answers[answers], self.truth
        )


def _mean_distances(points: Floats, others: Floats) -> Floats:
    """Each point's mean distance from all the others, by their sorted sums."""
    others = np.sort(others)
    below, sums = np.searchsorted(others, points), np.r_[0, np.cumsum(others)]
    return np.asarray((points * (2 * below - len(others)) + sums[-1] - 2 * sums[below]) / len(others))


def _floats(cells: Sequence[Value]) -> Floats:
    return np.array(list(map(float, cells)))


def _plain(cell: str) -> str:
    """In lower case, with ASCII in place of full-width forms and the minus sign."""
    return unicodedata.normalize("NFKC", cell).replace("−", "-").strip().lower()
