"""Near-duplicate clustering of unit vectors by random projection trees, without comparing all pairs."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

_LEAF = 512
_TREES = 16


def cluster(vectors: NDArray[np.float32], least_cosine: float) -> NDArray[np.int32]:
    """A label for each vector, shared by those that a chain of close pairs joins.

    Each tree halves the set along random directions until the parts are small enough to compare in full.
    Close vectors are seldom parted by one cut, and so very seldom by every tree.
    """
    count = len(vectors)
    labels = np.arange(count, dtype=np.int32)
    if count < 2:
        return labels
    depth = max(int(np.ceil(np.log2(count / _LEAF))), 0)
    random = np.random.default_rng(0)
    for _ in range(_TREES if depth else 1):
        heights = random.standard_normal((depth, vectors.shape[1]), dtype=np.float32) @ vectors.T
        links = []
        for leaf in _leaves(np.arange(count), heights):
            near = vectors[leaf]
            pairs = labels[leaf[np.argwhere(near @ near.T >= least_cosine)]]
            links.append(pairs[pairs[:, 0] < pairs[:, 1]])
        first, second = np.concatenate(links).T
        graph = sparse.coo_array((np.ones(len(first), dtype=bool), (first, second)), shape=(count, count))
        labels = connected_components(graph, directed=False)[1][labels]
    return labels


def _leaves(members: NDArray[np.int64], heights: NDArray[np.float32]) -> Iterator[NDArray[np.int64]]:
    if not len(heights):
        yield members
        return
    for half in np.array_split(members[np.argsort(heights[0, members], kind="stable")], 2):
        yield from _leaves(half, heights[1:])
