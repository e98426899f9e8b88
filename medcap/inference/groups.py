"""Tells which records share a patient or article, so that a fit can leave them out together."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from medcap.contracts import Record


def group_numbers(records: Iterable[Record]) -> Tensor:
    """A number for each record's group. A record with no group is one of its own."""
    names = [f"id {record.id}" if record.group is None else f"group {record.group}" for record in records]
    return torch.from_numpy(np.unique(names, return_inverse=True)[1])
