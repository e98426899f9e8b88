"""What each target's truth holds: its labels, values or ranges, how often each occurs, and in which records."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, NamedTuple, TypeAlias

from medcap.analysis.audit.incidence import LEAST_RECORDS
from medcap.contracts import SPLITS, Corpus, Record
from medcap.errors import MedcapError
from medcap.targets import TASKS, ColumnTarget, Target, TaskTarget, columns_called

FAR = 20
"""A number is far out if it is this many times as far from the median as three quarters of the numbers are."""
_MOST_RANGES = 12

Mark: TypeAlias = Literal["rare", "unseen", "far"]
Form: TypeAlias = Literal["class", "range", "text"]


class Row(NamedTuple):
    """A record with its split. A record's place is its position among all the corpus's rows."""

    split: str
    record: Record


class Values(NamedTuple):
    """A target's values, in the order in which they are shown."""

    form: Form
    """Whether they are its classes, ranges of its numbers, or those of its free texts that are repeated."""
    places: dict[str, list[int]]
    """The records that have each value."""
    far: frozenset[str] = frozenset()


@dataclass
class ValueCounts:
    value: str
    records: dict[str, int]
    """By split."""
    unknown: int
    """The records for which this label is neither present nor absent."""
    mark: Mark | None


@dataclass
class TargetCounts:
    name: str
    kind: str
    """The task, or the kind of column."""
    is_column: bool
    noun: str
    """What one of its `values` is called."""
    form: Form
    known: dict[str, int]
    """The records that have a truth, by split."""
    overview: str
    distinct_in_train: int
    """How many different truths the training records have."""
    refusal: str | None
    """Why training refuses this target, if it does."""
    values: list[ValueCounts]

    @property
    def is_labels(self) -> bool:
        """Whether its values are the data's concepts, which can have names, groups and caption words."""
        return self.form == "class" and not self.is_column

    def marked(self, mark: Mark) -> list[ValueCounts]:
        return [value for value in self.values if value.mark == mark]


def rows_of(corpus: Corpus) -> list[Row]:
    return [Row(split, record) for split in SPLITS for record in corpus.splits.get(split, ())]


def name_of(target: Target) -> str:
    """A task's name, or a column's."""
    return target.task if isinstance(target, TaskTarget) else target.header


def targets_of(corpus: Corpus) -> list[Target]:
    """Each task for which some record has a truth, and every further column."""
    records = [record for _, record in rows_of(corpus)]
    tasks = [kind(corpus.skip_empty, names=corpus.concept_names) for kind in TASKS.values()]
    return [*(task for task in tasks if any(map(task.truth, records))), *columns_called(corpus.columns)]


def find_values(target: Target, rows: Sequence[Row]) -> Values:
    known = [(place, record) for place, (_, record) in enumerate(rows) if target.is_known(record)]
    if target.has_classes:
        classes = _grouped((name, place) for place, record in known for name in set(target.classes(record)))
        prefix = target.token("") if isinstance(target, ColumnTarget) else ""
        return Values("class", {name.removeprefix(prefix): places for name, places in classes.items()})
    cells = [(cell, place) for place, record in known for cell in dict.fromkeys(target.true_cells(record))]
    if numbers := [(cell, place) for cell, place in cells if isinstance(cell, float)]:
        return _ranges(numbers)
    texts = _grouped((str(cell), place) for cell, place in cells)
    return Values("text", {text: places for text, places in texts.items() if len(places) > 1})


def count_target(target: Target, rows: Sequence[Row], *, patient_data: bool) -> TargetCounts:
    """Without `patient_data`, free text is left out."""
    known = {split: list[Record]() for split, _ in rows}
    for split, record in rows:
        if target.is_known(record):
            known[split].append(record)
    train, found = known.get("train", []), find_values(target, rows)
    unknown = Counter(label for _, record in rows for label in record.unknown)
    values = []
    for value, places in found.places.items() if patient_data or found.form != "text" else ():
        counts = dict.fromkeys(known, 0) | Counter(rows[place].split for place in places)
        mark = _rarity(counts["train"]) if train and found.form != "text" else None
        unknowns = unknown[value] if isinstance(target, TaskTarget) else 0
        values.append(ValueCounts(value, counts, unknowns, "far" if value in found.far else mark))

    if isinstance(target, ColumnTarget):
        kind, noun = target.kind, "range" if found.form == "range" else "value"
        cells = target.known_cells([record for _, record in rows])
        overview, refusal = target.overview(cells) if cells else "", _refusal(target, train)
    else:
        assert isinstance(target, TaskTarget)
        kind, noun = target.task, target.unit if target.is_labels else "repeated text"
        overview, refusal = "" if target.is_labels else _vocabulary(target, train), None
    return TargetCounts(
        name=name_of(target),
        kind=kind,
        is_column=isinstance(target, ColumnTarget),
        noun=noun,
        form=found.form,
        known={split: len(records) for split, records in known.items()},
        overview=overview,
        distinct_in_train=len({frozenset(target.classes(r) or target.true_cells(r)) for r in train}),
        refusal=refusal,
        values=values,
    )


def _rarity(in_train: int) -> Mark | None:
    return "unseen" if not in_train else "rare" if in_train < LEAST_RECORDS else None


def _refusal(column: ColumnTarget, train: Sequence[Record]) -> str | None:
    try:
        if train:
            column.learn(column.name, column.known_cells(train))
    except MedcapError as error:
        return str(error)
    return None


def _vocabulary(target: TaskTarget, train: Sequence[Record]) -> str:
    terms = Counter(term for record in train for term in target.term_spellings(target.truth(record) or ()))
    once = sum(count == 1 for count in terms.values())
    return f"different {target.unit}s in train: {len(terms):,}; used only once: {once:,}" if terms else ""


def _grouped(pairs: Iterable[tuple[str, int]]) -> dict[str, list[int]]:
    """Each value's places: the commonest first, and then by name."""
    places = defaultdict(list)
    for value, place in pairs:
        places[value].append(place)
    return dict(sorted(places.items(), key=lambda item: (-len(item[1]), item[0])))


def _ranges(numbers: Sequence[tuple[float, int]]) -> Values:
    """Round ranges, from the lowest up. A far-out number stands alone, and so does each of a few distinct ones."""
    middle = statistics.median(number for number, _ in numbers)
    distances = sorted(abs(number - middle) for number, _ in numbers)
    usual = distances[3 * (len(distances) - 1) // 4] or statistics.median_low(
        [d for d in distances if d] or [0]
    )
    distinct = {number for number, _ in numbers}
    far = {number for number in distinct if usual and abs(number - middle) > FAR * usual}
    titles = {number: _plain(Decimal(repr(number))) for number in distinct}
    if len(near := distinct - far) > _MOST_RANGES:
        titles |= _range_titles(near)
    places = defaultdict(list)
    for number, place in sorted(numbers):
        places[titles[number]].append(place)

    return Values("range", dict(places), frozenset(titles[number] for number in far))


def _range_titles(numbers: set[float]) -> dict[float, str]:
    """Decimals keep a number such as 0.3 out of the range below it."""
    least = Decimal(repr((max(numbers) - min(numbers)) / _MOST_RANGES))
    step = next(step for size in (1, 2, 5, 10) if (step := Decimal(size).scaleb(least.adjusted())) >= least)
    starts = {number: step * math.floor(Decimal(repr(number)) / step) for number in numbers}
    return {number: f"{_plain(start)} to under {_plain(start + step)}" for number, start in starts.items()}


def _plain(number: Decimal) -> str:
    return f"{number.normalize():f}"
