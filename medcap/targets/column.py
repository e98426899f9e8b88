"""A further column of a table to predict, with one value for each record, and the scores of such columns."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from medcap.contracts import Answer, Prediction, Record, Truth, Value
from medcap.errors import MedcapError, listing
from medcap.formats.tables import Table
from medcap.formats.tables.content import read_values
from medcap.scoring import Score
from medcap.scoring.gain import gain_with_interval
from medcap.scoring.intervals import UNDEFINED, Bounds, exact_mean, paired_difference, stored
from medcap.scoring.pair_scorer import Floats
from medcap.scoring.score import GAP, Blind
from medcap.targets.base import Pair, Target
from medcap.text.spelling import value_key


@dataclass(frozen=True)
class ColumnTarget(Target):
    """A kind of column is a subclass, listed in `COLUMN_KINDS`, with a head in `medcap.inference.heads`.

    A kind called `KIND` gets the options `data.KIND_columns` and `score KIND_columns=`, and a score for each column
    beside their mean. A subclass's further fields are what it learns from the training split. They need defaults,
    and a checkpoint stores them.
    """

    name: str

    kind: ClassVar[str]
    purpose: ClassVar[str]
    """What such columns hold, for `--help`."""
    score_name: ClassVar[str]
    """The name of the mean score, which has no `_`. One column's is this, `_`, and the column's name."""
    score_title: ClassVar[str]
    mean_title: ClassVar[str]
    bounds: ClassVar[Bounds]
    lower_is_better: ClassVar[bool] = False

    @classmethod
    def option(cls) -> str:
        return f"{cls.kind}_columns"

    @classmethod
    def tidy(cls, table: Table, name: str, cells: Sequence[str]) -> Sequence[str]:
        """A column's cells as records keep them. "" is unknown. A cell that is no such value raises `MedcapError`."""
        raise NotImplementedError

    @classmethod
    def read_labels(cls, table: Table, index: int) -> Sequence[str]:
        """The `tidy` cells of a label table's column, which may be held to stricter rules than a file to score."""
        return cls.tidy(table, table.name(index), read_values(table, index))

    @classmethod
    def recognises(cls, said: Sequence[str], true: Sequence[str]) -> bool:
        """Whether these filled cells of two files can only be of this kind, where no option names the column."""
        return False

    @classmethod
    def learn(cls, name: str, cells: Sequence[str]) -> Self:
        """The column, from its known cells in the training split. There is at least one."""
        raise NotImplementedError

    @classmethod
    def constant(cls, cells: Sequence[str]) -> str:
        """The one answer that scores best on these known cells."""
        raise NotImplementedError

    @classmethod
    def overview(cls, cells: Sequence[str]) -> str:
        """These known cells in a few words, for the audit."""
        raise NotImplementedError

    def compare(self, records: Sequence[Record], said: Sequence[Value]) -> Floats:
        """Each record's score. Every record has a truth, and "" is an abstention."""
        raise NotImplementedError

    def gain_shares(self, records: Sequence[Record], said: Sequence[Value]) -> Floats:
        """Each record's share of the image gain, as `medcap.scoring.gain` defines it."""
        raise NotImplementedError

    def patient_truth(self, cells: Sequence[str]) -> str:
        """One patient's cell, from the known cells of their records. "" is unknown."""
        raise NotImplementedError

    def patient_answer(self, merged: Prediction, answers: Sequence[Prediction]) -> Prediction:
        """`merged`, with the one answer for a patient whose records got these."""
        raise NotImplementedError

    def for_patient(self, merged: Pair, visits: Sequence[Pair], passing: Collection[str]) -> Pair:
        (record, found), cells = merged, self.known_cells([record for record, _ in visits])
        if cells and (cell := self.patient_truth(cells)):
            record = replace(record, values={**record.values, self.name: cell})
        return record, self.patient_answer(found, [answer for _, answer in visits])

    def joined(self, other: Self) -> Self:
        """The column of an ensemble whose members have this one and that one."""
        return self

    def with_confidences(self, prediction: Prediction, stated: Mapping[str, float]) -> Prediction:
        """Undo `confidences`, given a file's by upper-case name."""
        return prediction

    def stored(self) -> dict[str, Any]:
        return {"kind": self.kind, **asdict(self)}

    @property
    def header(self) -> str:
        return self.name

    @property
    def score(self) -> "ColumnScore":
        return ColumnScore.of(type(self), [self], self.name)

    def token(self, value: Value) -> str:
        """How a value is shown among labels."""
        return f"{self.name}: {value}"

    def is_known(self, record: Record) -> bool:
        return bool(record.values.get(self.name))

    def known_cells(self, records: Sequence[Record]) -> list[str]:
        return [record.values[self.name] for record in records if self.is_known(record)]

    def cell(self, prediction: Prediction) -> Value:
        return prediction.values.get(self.name, "")

    def true_cells(self, record: Record) -> Sequence[object]:
        return [record.values.get(self.name, "")]

    def describe(self, prediction: Prediction, most: int | None = None) -> str:
        return "" if (value := self.cell(prediction)) == "" else self.token(value)

    def describe_truth(self, record: Record, most: int | None = None) -> str:
        return self.token(record.values[self.name])

    def blind_answers(
        self, train: Sequence[Record], val: Sequence[Record], scores: Sequence[str] = ()
    ) -> dict[str, Answer]:
        return {self.score.name: self.constant(cells)} if (cells := self.known_cells(train)) else {}

    def better_blind(self, records: Sequence[Record], blind: Blind, *, is_validation: bool) -> Blind:
        return self.blind_answers(records, ()) if self.score.name in blind else {}


@dataclass(frozen=True, kw_only=True)
class ColumnScore(Score):
    """The score of one column, or the mean of several columns' scores. A column with no known value is left out."""

    columns: Sequence[ColumnTarget]

    @classmethod
    def of(cls, kind: type[ColumnTarget], columns: Sequence[ColumnTarget], name: str | None = None) -> Self:
        """`name` is the column's, or None for the mean."""
        key = kind.score_name if name is None else f"{kind.score_name}_{name}"
        return cls(
            name=key,
            title=kind.mean_title if name is None else f"{kind.score_title}, {name}",
            bounds=kind.bounds,
            lower_is_better=kind.lower_is_better,
            count_key=f"{key}_images",
            splits_by_record=False,
            columns=columns,
        )

    def truth(self, record: Record) -> Truth | None:
        return (
            tuple(column.describe_truth(record) for column in self.columns if column.is_known(record)) or None
        )

    def values(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> Floats:
        return _weighted(self._table(records, predictions))

    def shown_values(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> Floats:
        return np.asarray(np.ma.masked_invalid(self._table(records, predictions)).mean(axis=0).filled(np.nan))

    def mean(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> float:
        rows = (row[~np.isnan(row)] for row in self._table(records, predictions))
        if not (means := [exact_mean(row) for row in rows if len(row)]):
            raise MedcapError(
                f"None of these {len(records):,} records has a value for {listing(c.name for c in self.columns)}. "
                "Check the table, or choose another score."
            )
        return math.fsum(means) / len(means)

    def figures(
        self, records: Sequence[Record], predictions: Sequence[Prediction], blind: Blind
    ) -> dict[str, Any]:
        """Its entries in `metrics.json`: one for each of `SUFFIXES`, its gap and its counts."""
        name, values = self.name, self.values(records, predictions)
        known = np.flatnonzero(~np.isnan(values))
        pairs = list(zip(records, predictions, strict=True))
        said = [[str(c.cell(found)) for record, found in pairs if c.is_known(record)] for c in self.columns]
        gain = (0.0, 0.0, 0.0) if len(known) else UNDEFINED
        if any(
            len(set(map(value_key, cells))) > 1 for cells in said
        ):  # Shuffling equal answers changes nothing.
            shares, groups = (
                _weighted(self._table(records, predictions, gain=True)),
                [records[i].group for i in known.tolist()],
            )
            gain = gain_with_interval(
                shares[known], values[known], groups, self.bounds, lower_is_better=self.lower_is_better
            )
        baseline, gap, given = None, UNDEFINED, [bool(cell) for cells in said for cell in cells]
        if len(known) and (usual := self.blind_prediction(blind)):
            usual_values, patients = self.values(records, [usual] * len(records)), [r.group for r in records]
            baseline = exact_mean(usual_values[known])
            gap = paired_difference(values, usual_values, patients, self.bounds)
        return {
            **stored(name, self.estimate(records, values)),
            **stored(f"{name}_gain", gain),
            f"{name}_baseline": baseline,
            **stored(name + GAP, gap),
            f"{name}_images": len(known),
            f"{name}_answered": sum(given) / len(given) if given else None,
        }

    def blind_prediction(self, blind: Blind) -> Prediction | None:
        if not all(column.score.name in blind for column in self.columns):
            return None
        return Prediction(concepts=(), values={c.name: str(blind[c.score.name]) for c in self.columns})

    def _table(
        self, records: Sequence[Record], predictions: Sequence[Prediction], *, gain: bool = False
    ) -> Floats:
        """[columns, records]: each score or share of the gain, and NaN where the truth is unknown."""
        table = np.full((len(self.columns), len(records)), np.nan)
        for row, column in zip(table, self.columns, strict=True):
            if known := [place for place, record in enumerate(records) if column.is_known(record)]:
                measure = column.gain_shares if gain else column.compare
                row[known] = measure(
                    [records[at] for at in known], [column.cell(predictions[at]) for at in known]
                )
        return table


def _weighted(table: Floats) -> Floats:
    """One value for each record, weighted so that their mean and its variance are those of the columns' mean score.

    `table` is [columns, records], and NaN marks an unlabelled cell.
    """
    known = ~np.isnan(table)
    if known.any(axis=1).sum() <= 1:
        return np.asarray(table[known.any(axis=1).argmax()])
    table, known = table[known.any(axis=1)], known[known.any(axis=1)]
    covered = known.any(axis=0)
    means = np.array([[exact_mean(row[filled])] for row, filled in zip(table, known, strict=True)])
    weights = covered.sum() / known.sum(axis=1, keepdims=True)
    return np.where(covered, (means + np.nan_to_num(table - means) * weights).mean(axis=0), np.nan)
