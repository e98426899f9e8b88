"""The interface through which every search drives every decoder."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from medcap.models.features import Features


@dataclass
class DecoderState:
    rows: dict[str, Tensor]
    """Tensors whose first dimension is B * K, with each image's K rows together."""
    images: dict[str, Tensor]
    """Tensors whose first dimension is B. An image's rows share them, so a beam never copies them."""


class Step(NamedTuple):
    logits: Tensor  # [B * K, V]
    state: DecoderState
    attention: Tensor | None = None  # [B * K, N]
    gate: Tensor | None = None  # [B * K]


class Decoded(NamedTuple):
    """A teacher-forced pass. Attention and gate are zero at padded steps."""

    logits: Tensor  # [real steps, V], in the order of `inputs[step_mask(...)]`
    attention: Tensor | None = None  # [B, T, N]
    gate: Tensor | None = None  # [B, T]


def step_mask(lengths: Tensor, steps: int) -> Tensor:
    """[B, T], true at real steps. Padding is known by length alone, because some tokenizers have no token for it."""
    return torch.arange(steps, device=lengths.device) < lengths[:, None]


class Decoder(nn.Module):
    """Subclasses take `spec` (an `EncoderSpec`) and `vocabulary` (its size), and implement `start` and `step`."""

    kinds: tuple[str, ...] = ("pooled",)
    """The kinds of feature that it reads."""
    attends: bool = False
    """Whether it reports attention over the grid."""

    def fit(self, targets: Iterable[Sequence[int]]) -> None:
        """Choose first weights from the training targets, each with its END. It is called once, before training."""

    def start(self, features: Features) -> DecoderState:
        """The state before the START token, with one row per image."""
        raise NotImplementedError

    def step(self, state: DecoderState, tokens: Tensor) -> Step:
        """Feed one token to each row."""
        raise NotImplementedError

    def reorder(self, state: DecoderState, rows: Tensor, images: Tensor | None = None) -> DecoderState:
        """Keep `rows`, which may repeat. `images` lists the images that remain, when some have finished."""
        shared = (
            state.images
            if images is None
            else {k: v.index_select(0, images) for k, v in state.images.items()}
        )
        return DecoderState(
            {name: tensor.index_select(0, rows) for name, tensor in state.rows.items()}, shared
        )

    def forward(self, features: Features, inputs: Tensor, lengths: Tensor) -> Decoded:
        """Teacher forcing on `inputs` [B, T], one `step` at a time. Subclasses may do it faster."""
        state, steps = self.start(features), []
        for tokens in inputs.unbind(1):
            steps.append(self.step(state, tokens))
            state = steps[-1].state
        real = step_mask(lengths, inputs.shape[1])
        attention = [step.attention for step in steps if step.attention is not None]
        gates = [step.gate for step in steps if step.gate is not None]
        return Decoded(
            torch.stack([step.logits for step in steps], dim=1)[real],
            torch.stack(attention, dim=1) * real[..., None] if attention else None,
            torch.stack(gates, dim=1) * real if gates else None,
        )
