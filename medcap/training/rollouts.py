"""Answers drawn from a decoder's own distribution, with their log-probabilities, for a policy gradient."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from medcap.models import Decoder, Features
from medcap.models.decoders.base import step_mask
from medcap.text import Codec


def roll_out(
    decoder: Decoder, features: Features, codec: Codec, samples: int, most_steps: int
) -> tuple[list[list[int]], Tensor]:
    """Each image's samples in turn, without END, and their log-probabilities [images, samples] with gradients.

    A sample that is cut off at `most_steps` never chose END, so its probability has no such factor.
    """
    device = next(decoder.parameters()).device
    banned = torch.tensor(codec.banned, dtype=torch.long).to(device, non_blocking=True)
    rows = torch.arange(features.size, device=device).repeat_interleave(samples)
    with _without_dropout(decoder):
        with torch.no_grad():
            state = decoder.reorder(decoder.start(features), rows)
            tokens, ended = [torch.full_like(rows, codec.start)], torch.zeros_like(rows, dtype=torch.bool)
            lengths = torch.zeros_like(rows)
            while len(tokens) <= most_steps and not ended.all():
                logits, state, *_ = decoder.step(state, tokens[-1])
                # One uniform number for each row is far cheaper than `multinomial`'s one for each token.
                bounds = logits.float().index_fill(1, banned, -torch.inf).softmax(1).cumsum(1)
                drawn = (1 - torch.rand_like(bounds[:, :1])) * bounds[:, -1:]
                tokens.append(torch.searchsorted(bounds, drawn)[:, 0])
                lengths += ~ended
                ended |= tokens[-1] == codec.end
        steps = torch.stack(tokens, dim=1)
        logits = decoder(features.select(rows), steps[:, :-1], lengths).logits
    owners, places = step_mask(lengths, steps.shape[1] - 1).nonzero(as_tuple=True)
    losses = nn.functional.cross_entropy(
        logits.float().index_fill(1, banned, -torch.inf), steps[owners, places + 1], reduction="none"
    )
    sums = losses.new_zeros(len(rows)).index_add(0, owners, -losses)
    written = torch.cat([(lengths - ended.long())[:, None], steps[:, 1:]], dim=1).tolist()
    return [own[:count] for count, *own in written], sums.view(-1, samples)


@contextmanager
def _without_dropout(decoder: Decoder) -> Iterator[None]:
    """Both passes must use one distribution. cuDNN's LSTM has a backward pass only in training mode."""
    modes = [(part, part.training) for part in decoder.modules()]
    for part, _ in modes:
        part.training = part.training and isinstance(part, nn.RNNBase)
    try:
        yield
    finally:
        for part, mode in modes:
            part.training = mode
