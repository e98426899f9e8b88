"""Truth, answers and probabilities as arrays of records by labels."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy  # Its submodules load when first used, which keeps --help quick.
from numpy.typing import NDArray

from medcap.contracts import Record
from medcap.scoring.intervals import group_codes
from medcap.scoring.pair_scorer import Floats, Indices

MOST_PROBABILITIES = 2**25
"""Records times labels. Beyond it, only the commonest labels get the figures that need probabilities."""
FEW_LABELS = 100
"""A model with at most this many labels gets a row for each, even one that is neither true nor predicted."""


class Probabilities(NamedTuple):
    labels: Sequence[str]
    values: NDArray[np.floating[Any]]
    """[records, labels]"""
    partial: bool = False
    """Whether a 0 may only mean that the label was not rated."""

    @classmethod
    def of(
        cls, labels: Sequence[str], confidences: Sequence[Mapping[str, float]], *, partial: bool = False
    ) -> "Probabilities":
        """A label that an image's confidences leave out has 0."""
        places = {label.upper(): place for place, label in enumerate(labels)}
        values = np.zeros((len(confidences), len(labels)))
        for row, stated in zip(values, confidences, strict=True):
            for label, value in stated.items():
                if (place := places.get(label.upper())) is not None:
                    row[place] = value
        return cls(labels, values, partial)

    @classmethod
    def joined(cls, parts: Sequence["Probabilities"]) -> "Probabilities":
        """The parts' records, one after another. A label that a part lacks has 0 there."""
        labels = {label.upper(): label for part in parts for label in part.labels}
        places = {key: place for place, key in enumerate(labels)}
        blocks = [np.zeros((len(part.values), len(labels)), part.values.dtype) for part in parts]
        for block, part in zip(blocks, parts, strict=True):
            block[:, [places[label.upper()] for label in part.labels]] = part.values
        return cls(list(labels.values()), np.vstack(blocks), any(part.partial for part in parts))


class Rated(NamedTuple):
    """One label, over the records where it is known."""

    truth: NDArray[np.bool_]
    chances: Floats
    codes: Indices
    """Each record's group."""
    folds: Indices


@dataclass(frozen=True)
class Outcomes:
    """The labels, or the classes of one column, over the records that have a truth for them."""

    column: str
    """Empty for labels."""
    labels: list[str]
    """The commonest first."""
    rows: Indices
    """Each record's place in the split, and in `probabilities`."""
    codes: Indices
    """Each record's group."""
    truth: Any
    said: Any
    unknown: Any
    """These three are sparse arrays of 0 and 1. An unknown label is neither true nor said."""
    probabilities: Mapping[str, NDArray[np.floating[Any]]]
    """By upper-case label."""
    folds: Indices
    """Each record's fold, which is 0 throughout unless a cross-validation is pooled."""

    def subset(self, rows: Indices, most_labels: int) -> "Outcomes":
        """Some of the split's records, and the commonest labels."""
        kept = np.flatnonzero(np.isin(self.rows, rows))
        arrays = {
            key: getattr(self, key)[:, :most_labels][kept].tocsc() for key in ("truth", "said", "unknown")
        }
        labels = self.labels[:most_labels]
        rows, codes, folds = self.rows[kept], self.codes[kept], self.folds[kept]
        return replace(self, labels=labels, rows=rows, codes=codes, folds=folds, **arrays)

    def rated(self, place: int) -> Rated | None:
        if (chances := self.probabilities.get(self.labels[place].upper())) is None:
            return None
        truth, unknown = np.zeros((2, len(self.rows)), dtype=bool)
        for flags, array in ((truth, self.truth), (unknown, self.unknown)):
            flags[array.indices[array.indptr[place] : array.indptr[place + 1]]] = True
        known = ~unknown
        return Rated(
            truth[known], chances[self.rows[known]].astype(np.float64), self.codes[known], self.folds[known]
        )

    def at(self, thresholds: Mapping[str, float]) -> "Outcomes":
        """The labels that have one of these thresholds, each said where its probability reaches it."""
        kept = [
            i
            for i, label in enumerate(self.labels)
            if label.upper() in thresholds and label.upper() in self.probabilities
        ]
        labels = [self.labels[place] for place in kept]
        passed = np.zeros((len(self.rows), len(kept)), dtype=bool)
        for place, key in enumerate(map(str.upper, labels)):
            passed[:, place] = self.probabilities[key][self.rows].astype(np.float64) >= thresholds[key]
        said, unknown = scipy.sparse.csc_array(passed).astype(np.float64), self.unknown[:, kept]
        said = said - said.multiply(unknown)
        return replace(self, labels=labels, truth=self.truth[:, kept], said=said, unknown=unknown)


def ranked_labels(
    truth: Iterable[Collection[str]], said: Iterable[Collection[str]], known: Collection[str] = ()
) -> list[str]:
    """The labels that are true or said, commonest first, and the `known` ones if they are few. Case is ignored."""
    counts = Counter(label for labels in truth for label in labels)
    others = {label for labels in said for label in labels}.union(known if len(known) <= FEW_LABELS else ())
    spelling = {label.upper(): label for label in (*sorted(others), *sorted(counts))}
    totals: Counter[str] = Counter()
    for label, count in counts.items():
        totals[label.upper()] += count
    return [spelling[key] for key in sorted(spelling, key=lambda key: (-totals[key], key))]


def affordable(labels: Sequence[str], records: int) -> Sequence[str]:
    """The first labels, whose probabilities fit in `MOST_PROBABILITIES`."""
    return labels[: max(MOST_PROBABILITIES // max(records, 1), FEW_LABELS)]


def outcomes_of(
    column: str,
    labels: list[str],
    records: Sequence[Record],
    rows: list[int],
    sets: Iterable[Sequence[Collection[str]]],
    probabilities: Probabilities | None,
) -> Outcomes:
    """`sets` are the true, the said and the unknown labels of the records at `rows`."""
    places = {label.upper(): place for place, label in enumerate(labels)}
    truth, said, unknown = (_incidence(label_sets, places) for label_sets in sets)
    unknown = (unknown - unknown.multiply(truth)).tocsc()
    rated = (
        zip(map(str.upper, probabilities.labels), probabilities.values.T, strict=True)
        if probabilities
        else ()
    )
    codes = group_codes([records[row].group for row in rows])
    said = said - said.multiply(unknown)
    folds = np.array([records[row].fold or 0 for row in rows], dtype=np.intp)
    return Outcomes(
        column, labels, np.array(rows, dtype=np.intp), codes, truth, said, unknown, dict(rated), folds
    )


def _incidence(sets: Sequence[Collection[str]], places: Mapping[str, int]) -> Any:
    rows = [[places[key] for key in set(map(str.upper, labels)) if key in places] for labels in sets]
    columns = np.array([place for row in rows for place in row], dtype=np.intp)
    starts = np.cumsum([0, *map(len, rows)])
    return scipy.sparse.csr_array(
        (np.ones(len(columns)), columns, starts), shape=(len(rows), len(places))
    ).tocsc()
