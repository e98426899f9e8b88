"""A pre-norm transformer that attends to the image's regions, trained from scratch."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from medcap.errors import MedcapError
from medcap.models.decoders.base import Decoded, Decoder, DecoderState, Step, step_mask
from medcap.models.features import EncoderSpec, Features
from medcap.models.limits import check_stack
from medcap.models.standardiser import Standardiser


class _RealSteps(NamedTuple):
    """Moves values between [rows, steps, D] and [real steps, D]. A mask would make the host wait for a GPU."""

    rows: int
    steps: int
    places: Tensor | None
    """None when there is no padding."""

    def take(self, padded: Tensor) -> Tensor:
        flat = padded.flatten(0, 1)
        return flat if self.places is None else flat.index_select(0, self.places)

    def pad(self, flat: Tensor) -> Tensor:
        if self.places is not None:
            flat = flat.new_zeros(self.rows * self.steps, flat.shape[1]).index_copy_(0, self.places, flat)
        return flat.view(self.rows, self.steps, -1)


class TransformerDecoder(Decoder):
    """A transformer decoder. The attention that it reports is the mean over its layers and heads.

    All layers share the regions' keys and values: there are far more regions than words, so a projection for each
    layer would be most of the cost.

    Args:
        spec: The encoder's shapes.
        vocabulary: The number of tokens.
        hidden_size: The width of the layers, a multiple of twice `heads`.
        layers: The number of layers.
        heads: The number of attention heads.
        dropout: The rate on the inputs, on each sublayer's output and before the logits.
        standardise: Scale each feature channel by its training mean and spread.
    """

    kinds = ("grid",)
    attends = True

    def __init__(
        self,
        spec: EncoderSpec,
        vocabulary: int,
        hidden_size: int,
        layers: int,
        heads: int,
        dropout: float,
        standardise: bool,
    ) -> None:
        super().__init__()
        check_stack(layers, hidden_size)
        if heads < 1 or hidden_size % (2 * heads):
            raise MedcapError(
                "decoder.heads must be 1 or more, and decoder.hidden_size a multiple of twice that."
            )
        width, self.heads = spec.width("grid"), heads
        self.standardise = Standardiser("grid", width) if standardise else nn.Identity()
        self.regions = nn.Linear(width, 2 * hidden_size)
        self.places = nn.Parameter(0.1 * torch.randn(math.prod(spec.grid), 2 * hidden_size))
        self.summary = nn.Linear(width, hidden_size)
        self.embedding = nn.Embedding(vocabulary, hidden_size)
        self.dropout = nn.Dropout(dropout)
        self.blocks = nn.ModuleList(_Block(hidden_size, heads, dropout) for _ in range(layers))
        self.norm = nn.LayerNorm(hidden_size)
        self.bias = nn.Parameter(torch.zeros(vocabulary))
        # The embedding is also the output projection, which needs small weights.
        nn.init.normal_(self.embedding.weight, std=hidden_size**-0.5)

    def start(self, features: Features) -> DecoderState:
        grid = self.standardise(features["grid"])
        keys, values = (
            _split(part, self.heads).contiguous() for part in (self.regions(grid) + self.places).chunk(2, -1)
        )
        summary = self.summary(self.dropout(grid.mean(1)))
        return DecoderState({}, {"keys": keys, "values": values, "summary": summary})

    def step(self, state: DecoderState, tokens: Tensor) -> Step:
        logits, attention, state = self._run(state, tokens[:, None], _RealSteps(len(tokens), 1, None))
        return Step(logits, state, attention[:, 0])

    def forward(self, features: Features, inputs: Tensor, lengths: Tensor) -> Decoded:
        real = step_mask(lengths, inputs.shape[1])
        places = _RealSteps(len(inputs), inputs.shape[1], real.flatten().nonzero()[:, 0])
        logits, attention, _ = self._run(self.start(features), inputs, places)
        return Decoded(logits, attention * real[..., None])

    def _run(
        self, state: DecoderState, inputs: Tensor, real: _RealSteps
    ) -> tuple[Tensor, Tensor, DecoderState]:
        """Either whole sequences from the start, or one more step. Only attention ever sees the padding."""
        summary, size = state.images["summary"], self.embedding.embedding_dim
        seen = state.rows["past0"].shape[-2] if state.rows else 0
        hidden = (
            self.embedding(inputs) * size**0.5
            + _sinusoids(torch.arange(seen, seen + inputs.shape[1], device=inputs.device), size)
            + summary[:, None].expand(-1, len(inputs) // len(summary), -1).reshape(-1, 1, size)
        )
        hidden = self.dropout(real.take(hidden))
        pasts, attentions = {}, []
        for index, block in enumerate(self.blocks):
            name = f"past{index}"
            hidden, attention, pasts[name] = block(hidden, real, state.rows.get(name), state.images)
            attentions.append(attention)
        logits = nn.functional.linear(self.dropout(self.norm(hidden)), self.embedding.weight, self.bias)
        return logits, torch.stack(attentions).mean(0), DecoderState(pasts, state.images)


class _Block(nn.Module):
    def __init__(self, size: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.words_in = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 3 * size))
        self.words_out = nn.Linear(size, size)
        self.image_in = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, size))
        self.image_out = nn.Linear(size, size)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(size), nn.Linear(size, 4 * size), nn.GELU(), nn.Linear(4 * size, size)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(
        self, hidden: Tensor, real: _RealSteps, past: Tensor | None, image: dict[str, Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """`hidden` is [real steps, D]. `past` holds the words' keys, then their values: [B * K, 2 * heads, T, *]."""
        projected = _split(real.pad(self.words_in(hidden)), 3 * self.heads)
        queries, new = projected.split([self.heads, 2 * self.heads], dim=1)
        known = new if past is None else torch.cat([past, new], dim=2)
        keys, values = known.chunk(2, dim=1)
        mixed = scaled_dot_product_attention(queries, keys, values, is_causal=past is None)
        hidden = hidden + self.dropout(self.words_out(real.take(_merge(mixed))))

        # An image's rows become further queries of that image, so its regions are never copied.
        by_image = real.pad(self.image_in(hidden)).view(len(image["keys"]), -1, hidden.shape[-1])
        queries = _split(by_image, self.heads)
        attention = (queries * queries.shape[-1] ** -0.5 @ image["keys"].mT).float().softmax(-1)
        mixed = _merge(attention @ image["values"])
        hidden = hidden + self.dropout(self.image_out(real.take(mixed)))

        hidden = hidden + self.dropout(self.feed_forward(hidden))
        return hidden, attention.mean(1).view(real.rows, real.steps, -1), known


def _split(values: Tensor, heads: int) -> Tensor:
    return torch.unflatten(values, -1, (heads, -1)).transpose(1, 2)


def _merge(values: Tensor) -> Tensor:
    return values.transpose(1, 2).flatten(2)


def _sinusoids(positions: Tensor, size: int) -> Tensor:
    """Fixed position codes, so that no length is too long."""
    angles = positions[:, None] * 10_000 ** (-torch.arange(0, size, 2, device=positions.device) / size)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)
