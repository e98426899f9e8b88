"""A search keeps its books on the host, and waits for a GPU once in each step."""

import torch
from torch import Tensor


def sent(values: Tensor, device: torch.device) -> Tensor:
    """Host values on `device`. The copy joins a GPU's queue, so nothing waits for it."""
    return values.to(device, non_blocking=True)


def fetched(scores: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Both on the host, by one copy. Double precision holds either exactly."""
    both = torch.stack([scores.double(), tokens.double()]).cpu()
    return both[0].float(), both[1].long()
