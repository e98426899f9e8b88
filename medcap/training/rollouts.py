"""Answers drawn from a decoder's own distribution, with their log-probabilities, for a policy gradient."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from medcap.models import Decoder, Features
from medcap.models.decoders.base import step_mask
from medcap.search.base import to_device
from medcap.search.sampling import drop_ended
from medcap.text import Codec


def roll_out(
    decoder: Decoder, features: Features, codec: Codec, samples: int, most_steps: int
) -> tuple[list[list[int]], Tensor]:
    """Each image's samples in turn, without END, and their log-probabilities [images, samples] with gradients.

    A sample that is cut off at `most_steps` never chose END, so its probability has no such factor.
    """
    device = next(decoder.parameters()).device
    banned = to_device(torch.tensor(codec.banned, dtype=torch.long), device)
    with _without_dropout(decoder):
        steps, lengths = _draw(decoder, features, codec, samples, most_steps, banned)
        owners = torch.arange(features.size).repeat_interleave(samples)
        logits = decoder(
            features.select(owners), to_device(steps[:, :-1], device), to_device(lengths, device)
        ).logits
    rows, places = step_mask(lengths, steps.shape[1] - 1).nonzero(as_tuple=True)
    losses = nn.functional.cross_entropy(
        logits.float().index_fill(1, banned, -torch.inf),
        to_device(steps[rows, places + 1], device),
        reduction="none",
    )
    sums = losses.new_zeros(len(steps)).index_add(0, to_device(rows, device), -losses)
    written = [[token for token in own if token != codec.end] for own in steps[:, 1:].tolist()]
    return written, sums.view(-1, samples)


@torch.no_grad()
def _draw(
    decoder: Decoder, features: Features, codec: Codec, samples: int, most_steps: int, banned: Tensor
) -> tuple[Tensor, Tensor]:
    """On the CPU: each sample's tokens from START on, padded with END, and the number of steps that it took."""
    device, images, places = banned.device, features.size, torch.arange(features.size * samples)
    state = decoder.reorder(decoder.start(features), to_device(places // samples, device))
    steps, lengths = torch.full((len(places), most_steps + 1), codec.end), torch.zeros_like(places)
    steps[:, 0], live = codec.start, torch.ones_like(places, dtype=torch.bool)
    for step in range(most_steps):
        logits, state, *_ = decoder.step(state, to_device(steps[places, step], device))
        # One uniform number for each row is far cheaper than `multinomial`'s one for each token.
        bounds = logits.float().index_fill(1, banned, -torch.inf).softmax(1).cumsum(1)
        drawn = (1 - torch.rand_like(bounds[:, :1])) * bounds[:, -1:]
        tokens = torch.searchsorted(bounds, drawn)[:, 0].cpu()
        steps[places[live], step + 1] = tokens[live]
        lengths[places[live]] += 1
        live &= tokens != codec.end
        if not live.any():
            break
        state, rows, going = drop_ended(decoder, state, live.view(images, -1), device)
        images, places, live = len(going), places[rows], live[rows]
    return steps[:, : int(lengths.max()) + 1], lengths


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
