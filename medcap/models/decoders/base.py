"""The interface through which every search drives every decoder."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from medcap.models.features import Features


@dataclass
class DecoderState:
    """What a decoder carries from step to step. A row is one beam or sample, and every image has equally many.

    Attributes:
        rows: Tensors of [rows, ...], with each image's rows together.
        images: Tensors of [images, ...]. An image's rows share them, so a beam never copies them.
    """

    rows: dict[str, Tensor]
    images: dict[str, Tensor]


class Step(NamedTuple):
    """The result of `Decoder.step`.

    Attributes:
        logits: [rows, vocabulary], for the next token.
        state: The state after this step.
        attention: [rows, regions], if the decoder attends.
        gate: [rows], the factor on the attended features, if the decoder has one.
    """

    logits: Tensor
    state: DecoderState
    attention: Tensor | None = None
    gate: Tensor | None = None


class Decoded(NamedTuple):
    """The result of a teacher-forced pass.

    Attributes:
        logits: [tokens, vocabulary], packed, with no padding: all of the first image's steps, then the second's,
            as in `inputs[step_mask(lengths, steps)]`.
        attention: [images, steps, regions], zero at padded steps, if the decoder attends.
        gate: [images, steps], zero at padded steps, if the decoder has one.
    """

    logits: Tensor
    attention: Tensor | None = None
    gate: Tensor | None = None


def step_mask(lengths: Tensor, steps: int) -> Tensor:
    """Mark the steps that are not padding. Only lengths can tell, because some tokenizers have no padding token.

    Args:
        lengths: [images], the number of real steps.
        steps: The padded length.

    Returns:
        [images, steps], True at real steps.
    """
    return torch.arange(steps, device=lengths.device) < lengths[:, None]


class Decoder(nn.Module):
    """Writes a sequence of tokens from an image's features.

    A subclass takes the arguments `spec`, the encoder's `EncoderSpec`, and `vocabulary`, the number of tokens. It
    implements `start` and `step`, which are enough for training and for every search.
    """

    kinds: tuple[str, ...] = ("pooled",)
    """The kinds of feature that it reads."""
    attends: bool = False
    """Whether it reports attention over the grid."""

    def fit(self, targets: Iterable[Sequence[int]]) -> None:
        """Choose first weights from the data. It is called once, before training, and by default does nothing.

        Args:
            targets: Each training target's token ids, with its END.
        """

    def start(self, features: Features) -> DecoderState:
        """Read the images.

        Args:
            features: A batch's features, of the kinds in `kinds`.

        Returns:
            The state before the START token, with one row for each image.
        """
        raise NotImplementedError

    def step(self, state: DecoderState, tokens: Tensor) -> Step:
        """Feed one token to each row.

        Args:
            state: From `start`, `step` or `reorder`. A search may use it again, so do not change it in place.
            tokens: [rows], the latest token of each, which at first is START.

        Returns:
            The logits of the next token, and the new state.
        """
        raise NotImplementedError

    def reorder(self, state: DecoderState, rows: Tensor, images: Tensor | None = None) -> DecoderState:
        """Select and repeat a state's rows, as a search does when beams branch or end.

        Args:
            state: The state to select from.
            rows: [new rows], indices that may repeat, with equally many for each remaining image.
            images: [new images], the indices of the images that remain. None keeps them all.

        Returns:
            The state of those rows.
        """
        shared = (
            state.images
            if images is None
            else {k: v.index_select(0, images) for k, v in state.images.items()}
        )
        return DecoderState(
            {name: tensor.index_select(0, rows) for name, tensor in state.rows.items()}, shared
        )

    def forward(self, features: Features, inputs: Tensor, lengths: Tensor) -> Decoded:
        """Teacher forcing: score each next token, given the true ones before it.

        This version calls `step` for each token. A subclass may do it faster.

        Args:
            features: The batch's features.
            inputs: [images, steps]: START, each image's token ids, then padding.
            lengths: [images], the number of real steps, START included.

        Returns:
            Packed logits, and any attention and gate.
        """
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
