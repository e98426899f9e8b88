"""Finds an image's rows that are equal, as a beam's children and samples with one beginning are."""

from typing import NamedTuple

import torch
from torch import Tensor


class Twins(NamedTuple):
    distinct: Tensor
    """One row of each kind, image by image."""
    counts: list[int]
    """How many of those each image has."""
    copies: Tensor
    """`rows[distinct][copies]` equals `rows`."""


def find_twins(rows: Tensor, images: int) -> Twins | None:
    """For rows [images * K, D] on a CPU. None if there is nothing to share."""
    if len(rows) == images:
        return None
    places = torch.arange(len(rows))
    owners, sums = places // (len(rows) // images), rows.sum(1, dtype=torch.float32).view(torch.int32)
    kinds, copies = (owners * 2**32 + sums).unique(return_inverse=True)
    if len(kinds) == len(rows):
        return None
    distinct = torch.empty_like(kinds).scatter_reduce_(0, copies, places, "amin", include_self=False)
    if not torch.equal(rows[distinct[copies]], rows):  # Different rows can have one sum.
        return None
    return Twins(distinct, owners[distinct].bincount().tolist(), copies)
