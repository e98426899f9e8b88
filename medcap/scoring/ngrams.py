"""Sparse counts of words and n-grams, one row to a text."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import scipy  # Its submodules load when first used, which keeps --help quick.

from medcap.scoring.pair_scorer import Floats, Indices

Counts: TypeAlias = Any
"""A SciPy CSR array, which has no type stubs."""
ENTRIES_AT_ONCE = 1_000_000


def lengths(texts: Sequence[Sequence[str]]) -> Indices:
    return np.array([len(text) for text in texts], dtype=np.intp)


def count_ngrams(texts: Sequence[Sequence[str]], orders: int) -> Iterator[Counts]:
    """Yield the counts of each order from 1 to `orders`."""
    flat = list(chain.from_iterable(texts))
    vocabulary = {word: index for index, word in enumerate(dict.fromkeys(flat))}
    words = np.fromiter(map(vocabulary.__getitem__, flat), dtype=np.int64, count=len(flat))
    owners = np.repeat(np.arange(len(texts)), lengths(texts))
    ends = np.cumsum(lengths(texts))[owners]
    starts, grams, width = np.arange(len(flat)), words, len(vocabulary)
    for extra in range(orders):
        if extra:
            fits = starts + extra < ends[starts]
            starts = starts[fits]
            kinds, grams = np.unique(
                grams[fits] * len(vocabulary) + words[starts + extra], return_inverse=True
            )
            width = len(kinds)
        yield scipy.sparse.csr_array(
            (np.ones(len(starts)), (owners[starts], grams)), shape=(len(texts), width + 1)
        )


def shared_columns(left: Counts, right: Counts) -> tuple[Counts, Counts]:
    """Drop the n-grams that only one side has: they never match, and most long ones are such."""
    shared = np.flatnonzero((left.sum(axis=0) > 0) & (right.sum(axis=0) > 0))
    return left[:, shared], right[:, shared]


def paired_sums(
    combine: Callable[[Counts, Counts], Counts], left: Counts, lefts: Indices, right: Counts, rights: Indices
) -> Floats:
    """For each k, the sum of `combine` of row `lefts[k]` of `left` and row `rights[k]` of `right`.

    A row is copied for every pair that it is in, so the pairs go in batches of about `ENTRIES_AT_ONCE` counts.
    """
    entries = np.cumsum(np.diff(left.indptr)[lefts] + np.diff(right.indptr)[rights], dtype=np.int64)
    cuts = np.flatnonzero(np.diff(entries // ENTRIES_AT_ONCE)) + 1
    batches = zip(np.split(lefts, cuts), np.split(rights, cuts), strict=True)
    return np.concatenate([row_sums(combine(left[rows], right[other])) for rows, other in batches])


def row_sums(counts: Counts) -> Floats:
    return np.asarray(counts @ np.ones(counts.shape[1]), dtype=np.float64)
