"""Random sequences from any decoder, for searches that choose among them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from medcap.errors import check_range
from medcap.search.base import MOST_ROWS, Hypothesis, Search, to_device, to_host

if TYPE_CHECKING:
    from medcap.models import Decoder, Features
    from medcap.models.decoders.base import DecoderState
    from medcap.text import Codec

ROWS_AT_ONCE = 256


class SamplingSearch(Search):
    """Draws random sequences from a decoder, which subclasses turn into one answer.

    Sample k of every image takes the same Gumbel noise at each step (common random numbers), so an image's
    samples depend on `seed` and on that image alone.

    Args:
        samples: The number of sequences for each image.
        temperature: It divides the log-probabilities. Below 1, samples stay nearer to the likeliest.
        seed: Of the noise.
        max_length: As in `Search`.
        no_repeat_ngram: As in `Search`.
    """

    most_samples = 4 * MOST_ROWS

    def __init__(
        self, samples: int, temperature: float, seed: int, max_length: int | None, no_repeat_ngram: int | None
    ) -> None:
        super().__init__(max_length, no_repeat_ngram)
        check_range("search.samples", samples, 1, self.most_samples)
        check_range("search.temperature", temperature, 1e-6, 1000)
        check_range("search.seed", seed, 0, 2**64 - 1)
        self.samples, self.temperature, self.seed = samples, temperature, seed

    def draw(self, decoder: Decoder, features: Features, codec: Codec) -> list[list[Hypothesis]]:
        """Draw each image's samples.

        Args:
            decoder: In evaluation mode.
            features: The batch's features.
            codec: The decoder's codec.

        Returns:
            `samples` hypotheses for each image. One that has `max_length` tokens never ended. The confidences are
            the decoder's own probabilities, whatever the temperature.
        """
        chunks = torch.arange(features.size).split(max(1, ROWS_AT_ONCE // self.samples))
        return [found for chunk in chunks for found in self._draw(decoder, features.select(chunk), codec)]

    def _draw(self, decoder: Decoder, features: Features, codec: Codec) -> list[list[Hypothesis]]:
        device = next(decoder.parameters()).device
        random = torch.Generator().manual_seed(self.seed)
        results = [[Hypothesis([], []) for _ in range(self.samples)] for _ in range(features.size)]
        images = torch.arange(features.size)
        state = decoder.reorder(
            decoder.start(features), to_device(images.repeat_interleave(self.samples), device)
        )
        places = torch.arange(features.size * self.samples)  # of each row, in `results`
        history = torch.full((len(places), 1), codec.start)
        live = torch.ones_like(places, dtype=torch.bool)
        for _ in range(self.max_length):
            logits, state, *_ = decoder.step(state, to_device(history[:, -1], device))
            scores = self.allowed(logits, history[:, 1:], codec)
            noise = gumbel_noise(self.samples, scores.shape[1], random, device)
            noise = noise[to_device(places % self.samples, device)]
            tokens = noise.add_(scores, alpha=1 / self.temperature).argmax(1)
            chances, tokens = to_host(scores.gather(1, tokens[:, None]).squeeze(1).exp(), tokens)
            live = live & (tokens != codec.end)
            for place, token, chance in zip(
                *(v[live].tolist() for v in (places, tokens, chances)), strict=True
            ):
                sample = results[place // self.samples][place % self.samples]
                sample.tokens.append(token)
                sample.confidences.append(chance)
            history = torch.cat([history, tokens[:, None]], dim=1)
            if not live.any():
                break
            state, rows, going = drop_ended(decoder, state, live.view(len(images), -1), device)
            images, places, history, live = images[going], places[rows], history[rows], live[rows]
        return results


def gumbel_noise(samples: int, tokens: int, random: torch.Generator, device: torch.device) -> Tensor:
    """Noise for sampling: the highest of log-probabilities plus this noise is a random draw from them.

    Args:
        samples: The number of rows.
        tokens: The size of the vocabulary.
        random: A generator on the CPU, so that every device gets the same draws.
        device: Where the noise is wanted.

    Returns:
        [samples, tokens].
    """
    uniform = torch.rand(samples, tokens, generator=random).clamp_(min=1e-20)
    return -(-to_device(uniform, device).log()).log()


def drop_ended(
    decoder: Decoder, state: DecoderState, live: Tensor, device: torch.device
) -> tuple[DecoderState, Tensor, Tensor]:
    """Drop ended rows from a decoder's state. Some stay, as a decoder needs equally many rows for every image.

    Args:
        decoder: The decoder whose state it is.
        state: Its state.
        live: [images, rows of each], on the host, True where a sequence goes on.
        device: The decoder's device.

    Returns:
        The new state, the indices of the rows that it keeps, and those of the images that it keeps.
    """
    going, width = live.any(1).nonzero().squeeze(1), int(live.sum(1).max())
    if (len(going), width) == live.shape:
        return state, torch.arange(live.numel()), going
    live_first = live[going].byte().argsort(dim=1, descending=True, stable=True)[:, :width]
    rows = (going[:, None] * live.shape[1] + live_first).flatten()
    remaining = to_device(going, device) if len(going) < len(live) else None
    return decoder.reorder(state, to_device(rows, device), remaining), rows, going
