"""A column with one of several values for each record, such as the plane or the modality."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from medcap.contracts import Prediction, Record, Value
from medcap.errors import MedcapError, listing
from medcap.formats.cells import parse_list
from medcap.formats.tables import Table
from medcap.formats.tables.content import read_values
from medcap.formats.tables.labels import refuse_measurements, tidy_label
from medcap.scoring import LabelScores, per_label
from medcap.scoring.doubts import Doubt, value_doubts
from medcap.scoring.intervals import ZERO_TO_ONE
from medcap.scoring.outcomes import Outcomes, Probabilities, affordable, outcomes_of, ranked_labels
from medcap.scoring.pair_scorer import Floats
from medcap.targets.base import CardTable, Statements
from medcap.targets.column import ColumnTarget
from medcap.text.spelling import Speller, value_key

MOST_VALUES = 4096
VALUES_ON_A_CARD = 200


@dataclass(frozen=True)
class Choice(ColumnTarget):
    """It is scored by accuracy, and an abstention counts as wrong.

    Attributes:
        values: Those of the training split, from the commonest down.
    """

    values: list[str] = field(default_factory=list)

    kind = "choice"
    purpose = "one value each"
    score_name = "accuracy"
    score_title = "Accuracy"
    mean_title = "Mean accuracy"
    bounds = ZERO_TO_ONE
    has_classes = merges_by_patient = True

    @classmethod
    def tidy(cls, table: Table, name: str, cells: Sequence[str]) -> Sequence[str]:
        return list(map(tidy_label, cells))

    @classmethod
    def read_labels(cls, table: Table, index: int) -> Sequence[str]:
        """A cell that lists several values is refused, and so is a column of measurements."""
        cells = read_values(table, index)
        plain = {cell.casefold() for cell in cells}
        values = {}
        for cell in dict.fromkeys(cells):
            items = parse_list(cell) if cell.startswith(("['", '["', "[]")) else None
            parts = re.split(r"\s*[;|\n]\s*", cell.casefold())
            if len(items or ()) > 1 or (len(parts) > 1 and all(parts) and plain.issuperset(parts)):
                raise MedcapError(
                    f"{table.path}, line {table.rows[cells.index(cell)].line}: the choice column "
                    f"'{table.name(index)}' holds several values, {cell[:60]!r}. Keep one, or leave the cell empty. "
                    "A column with several values in a row belongs in data.label_columns."
                )
            values[cell] = tidy_label(cell if items is None else "".join(items))
        refuse_measurements(table, index, [values[cell] for cell in cells if cell])
        return [values[cell] for cell in cells]

    @classmethod
    def learn(cls, name: str, cells: Sequence[str]) -> Self:
        if len(values := list(_counted(cells))) > MOST_VALUES:
            raise MedcapError(
                f"The choice column '{name}' has {len(values):,} different values, and the limit is "
                f"{MOST_VALUES:,}. Merge some, or leave it out."
            )
        return cls(name, values)

    @classmethod
    def constant(cls, cells: Sequence[str]) -> str:
        return next(iter(_counted(cells)))

    @classmethod
    def overview(cls, cells: Sequence[str]) -> str:
        return listing((f"{value} ({count:,})" for value, count in _counted(cells).items()), 8, "; ")

    def compare(self, records: Sequence[Record], said: Sequence[Value]) -> Floats:
        return np.array([a == b for a, b in zip(*self._keys(records, said), strict=True)], dtype=np.float64)

    def gain_shares(self, records: Sequence[Record], said: Sequence[Value]) -> Floats:
        """Under shuffling, the mean accuracy of a truth or an answer is a value's share of the other side."""
        truth, given = self._keys(records, said)
        true, answered, count = Counter(truth), Counter(given), len(truth)
        chance = sum(true[value] * answered[value] for value in true)
        pairs = zip(truth, given, strict=True)
        return np.array(
            [(count * (count * (a == b) - answered[a] - true[b]) + chance) / count**2 for a, b in pairs]
        )

    def _keys(self, records: Sequence[Record], said: Sequence[Value]) -> tuple[list[str], list[str]]:
        return list(map(value_key, self.known_cells(records))), [value_key(str(value)) for value in said]

    def patient_truth(self, cells: Sequence[str]) -> str:
        """The commonest value. A tie is unknown."""
        (value, count), *others = _counted(cells).items()
        return "" if others and others[0][1] == count else value

    def patient_answer(self, merged: Prediction, answers: Sequence[Prediction]) -> Prediction:
        """The value with the highest mean probability, unless the model abstains on most of the records."""
        means: dict[str, float] = {}
        for found in answers:
            for value, chance in found.choice_confidences.get(self.name, {}).items():
                means[value] = means.get(value, 0) + chance / len(answers)
        is_answered = 2 * sum(self.cell(found) != "" for found in answers) >= len(answers)
        value = max(means, key=means.__getitem__, default="") if is_answered else ""
        return replace(
            merged,
            values=merged.values | {self.name: value},
            choice_confidences=merged.choice_confidences | {self.name: means},
        )

    def doubts(self, outcomes: Outcomes) -> list[Doubt]:
        return value_doubts(outcomes)

    def joined(self, other: Self) -> Self:
        """The folds of a cross-validation may each lack a rare value."""
        return replace(
            self, values=[*self.values, *(v for v in other.values if value_key(v) not in self.places)]
        )

    @cached_property
    def places(self) -> dict[str, int]:
        """Each value's place in `values`, by its `value_key`."""
        return {value_key(value): place for place, value in enumerate(self.values)}

    def statements(self, record: Record, prediction: Prediction) -> Statements:
        value, rated = str(self.cell(prediction)), prediction.choice_confidences.get(self.name, {})
        said = {self.token(value): rated.get(value)} if value else {}
        return Statements(said, self.classes(record) or None)

    def confidences(self, prediction: Prediction) -> Mapping[str, float]:
        rated = prediction.choice_confidences.get(self.name, {})
        return {self.token(value): confidence for value, confidence in rated.items()}

    def with_confidences(self, prediction: Prediction, stated: Mapping[str, float]) -> Prediction:
        start = self.token("").upper()
        rated = {
            label.removeprefix(start): value for label, value in stated.items() if label.startswith(start)
        }
        return replace(prediction, choice_confidences=prediction.choice_confidences | {self.name: rated})

    def classes(self, record: Record) -> Sequence[str]:
        return list(map(self.token, self.known_cells([record])))

    def class_scores(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> list[LabelScores]:
        _, truth, said = self._sets(records, predictions)
        return [row._replace(label=self.token(row.label)) for row in per_label(truth, said)]

    def outcomes(
        self, records: Sequence[Record], predictions: Sequence[Prediction], rated: Probabilities | None
    ) -> Outcomes:
        """Each value against the rest."""
        rows, truth, said = self._sets(records, predictions)
        values = ranked_labels(truth, said, self.values)
        stated = [found.choice_confidences.get(self.name, {}) for found in predictions]
        keys = {value.upper() for value in set().union(*stated)}
        wanted = affordable([value for value in values if value.upper() in keys], len(records))
        sets = truth, said, [()] * len(rows)
        return outcomes_of(self.name, values, records, rows, sets, Probabilities.of(wanted, stated))

    def _sets(
        self, records: Sequence[Record], predictions: Sequence[Prediction]
    ) -> tuple[list[int], list[tuple[str, ...]], list[tuple[str, ...]]]:
        """The places of the records with a truth, then their truths and answers as sets. An abstention is empty."""
        rows = [place for place, record in enumerate(records) if self.is_known(record)]
        said = [tuple(filter(None, [str(self.cell(predictions[row]))])) for row in rows]
        return rows, [(cell,) for cell in self.known_cells(records)], said

    @cached_property
    def _spell(self) -> Speller:
        return Speller(self.values, value_key)

    def respelled(self, record: Record) -> Record:
        if not self.is_known(record):
            return record
        return replace(record, values={**record.values, self.name: self._spell(record.values[self.name])})

    def new_classes(self, record: Record) -> Iterable[str]:
        return (
            f"{self.name}={cell}" for cell in self.known_cells([record]) if value_key(cell) not in self.places
        )

    def card(self) -> CardTable:
        row = self.name, listing(self.values, VALUES_ON_A_CARD, "; ")
        return CardTable("It chooses one value in each of these fields", ("Field", "Values"), [row])


def _counted(cells: Iterable[str]) -> dict[str, int]:
    """Each value's count from the commonest down, under its commonest spelling."""
    spellings, totals, usual = Counter(cells), Counter[str](), dict[str, str]()
    for value in sorted(spellings, key=lambda value: (-spellings[value], value)):
        totals[value_key(value)] += spellings[value]
        usual.setdefault(value_key(value), value)
    return {usual[key]: totals[key] for key in sorted(totals, key=lambda key: (-totals[key], key))}
