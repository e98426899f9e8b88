"""Sizes and frequencies: what each split holds, and how the concepts are spread."""

import statistics
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from medcap.analysis.audit.incidence import by_frequency
from medcap.contracts import UNNAMED, Record

CAP = 19
"""The 2019 attention model was trained only on images with at most this many concepts."""
_TAIL_STEPS = (1, 2, 5, 10, 20, 50, 100, 1000)


@dataclass
class Spread:
    least: int
    median: float
    mean: float
    most: int
    counts: dict[int, int]


@dataclass
class Cap:
    limit: int
    records_over: int
    labels_over: int
    """Lost if each record is cut to the limit."""
    labels_of_records_over: int
    """Lost if those records are left out."""


@dataclass
class SplitCounts:
    records: int
    images: int
    groups: int
    labelled: int
    labels: int
    distinct_concepts: int
    concepts_per_record: Spread | None
    cap: Cap
    captions: int
    distinct_captions: int
    words_per_caption: Spread | None


@dataclass
class TailStep:
    least_records: int
    concepts: int
    label_share: float


@dataclass
class Unseen:
    """A split's labels that no training record has, and so no model can predict."""

    concepts: dict[str, int]
    labels: int
    records: int


def count_split(records: Sequence[Record]) -> SplitCounts:
    sizes = [len(set(record.concepts)) for record in records if record.concepts is not None]
    over = [size for size in sizes if size > CAP]
    captions = [caption for record in records for caption in record.captions]
    return SplitCounts(
        records=len(records),
        images=sum(len(record.images) for record in records),
        groups=len(
            {record.group for record in records if record.group and not record.group.startswith(UNNAMED)}
        ),
        labelled=len(sizes),
        labels=sum(sizes),
        distinct_concepts=len({concept for record in records for concept in record.concepts or ()}),
        concepts_per_record=_spread(sizes),
        cap=Cap(CAP, len(over), sum(over) - CAP * len(over), sum(over)),
        captions=len(captions),
        distinct_captions=len(set(captions)),
        words_per_caption=_spread([len(caption.split()) for caption in captions]),
    )


def long_tail(frequencies: Collection[int]) -> list[TailStep]:
    """How many concepts and labels a vocabulary keeps at each of several minimum frequencies."""
    kept = {least: [count for count in frequencies if count >= least] for least in _TAIL_STEPS}
    total = sum(frequencies)
    return [TailStep(least, len(counts), sum(counts) / total) for least, counts in kept.items() if counts]


def unseen_labels(records: Sequence[Record], known: Collection[str]) -> Unseen:
    new = [[concept for concept in record.concepts or () if concept not in known] for record in records]
    counts = by_frequency(new)
    return Unseen(counts, sum(counts.values()), sum(map(bool, new)))


def _spread(values: list[int]) -> Spread | None:
    if not values:
        return None
    counts = dict(sorted(Counter(values).items()))
    return Spread(min(values), statistics.median(values), statistics.fmean(values), max(values), counts)
