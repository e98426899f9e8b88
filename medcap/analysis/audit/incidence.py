"""Which records have which concepts or words, as sparse matrices."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

LEAST_RECORDS = 5
"""Rarer concepts and words are ignored, because they often coincide by chance."""
_BLOCK = 256


def by_frequency(sets: Iterable[Iterable[str]]) -> dict[str, int]:
    """How many of the sets hold each term: the commonest first, and then by name."""
    counts = Counter(term for terms in sets for term in set(terms))
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


@dataclass
class Incidence:
    terms: list[str]
    counts: NDArray[np.int64]
    matrix: sparse.csr_array
    """Ones, with a row for each term and a column for each record."""

    def records(self, term: int) -> NDArray[np.int32]:
        return np.asarray(self.matrix.indices[self.matrix.indptr[term] : self.matrix.indptr[term + 1]])


def incidence(sets: Sequence[Collection[str]]) -> Incidence:
    """The terms that at least `LEAST_RECORDS` of the sets hold, the commonest first."""
    counts = {term: count for term, count in by_frequency(sets).items() if count >= LEAST_RECORDS}
    index = {term: row for row, term in enumerate(counts)}
    kept = [[index[term] for term in set(terms) if term in index] for terms in sets]
    starts = np.cumsum([0, *map(len, kept)])
    rows = np.fromiter((row for terms in kept for row in terms), np.int32)
    matrix = sparse.csc_array((np.ones_like(rows), rows, starts), shape=(len(index), len(sets)))
    return Incidence(list(counts), np.array(list(counts.values()), dtype=np.int64), matrix.tocsr())


def overlaps(
    first: Incidence, second: Incidence
) -> Iterator[tuple[int, NDArray[np.int32], NDArray[np.int32]]]:
    """For each term of `first`: the terms of `second` that it shares records with, and how many records.

    A block of terms at a time, because the whole product can take gigabytes.
    """
    by_record = second.matrix.T.tocsr()
    for start in range(0, len(first.terms), _BLOCK):
        shared = first.matrix[start : start + _BLOCK] @ by_record
        for row in range(shared.shape[0]):
            span = slice(shared.indptr[row], shared.indptr[row + 1])
            yield start + row, shared.indices[span], shared.data[span]
