"""Where a padded batch's real steps go when a recurrent decoder takes them one time step after another."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence


class Packing(NamedTuple):
    order: Tensor
    """The rows, longest first."""
    sizes: Tensor
    """On the host: how many of those rows each time step has."""
    places: Tensor
    """Each packed step's place in the flattened [B, T] batch."""
    by_image: Tensor
    """The packed steps in the order of `inputs[step_mask(...)]`."""

    @classmethod
    def of(cls, lengths: Tensor, steps: int) -> "Packing":
        """It is worked out on the host, so a GPU is waited for only once."""
        places = torch.arange(len(lengths) * steps).view(-1, steps)
        packed = pack_padded_sequence(places, lengths.cpu(), batch_first=True, enforce_sorted=False)
        assert packed.sorted_indices is not None
        order, places, by_image = (
            part.to(lengths.device, non_blocking=True)
            for part in (packed.sorted_indices, packed.data, packed.data.argsort())
        )
        return cls(order, packed.batch_sizes, places, by_image)
