"""An encoder's output (`Features`) and the description of its shapes (`EncoderSpec`)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from medcap.contracts import Record
from medcap.errors import MedcapError


@dataclass(frozen=True)
class EncoderSpec:
    """The shapes of an encoder's features, from which a decoder or a head takes its sizes."""

    widths: dict[str, int]
    """The width of each kind of feature on offer: `grid`, `pooled` and perhaps `logits`."""
    grid: tuple[int, int]
    """The grid's rows and columns."""

    def width(self, kind: str) -> int:
        """The number of channels in one kind of feature.

        Args:
            kind: Such as `grid` or `pooled`.

        Raises:
            MedcapError: The encoder does not give that kind.
        """
        if kind not in self.widths:
            raise MedcapError(
                f"This encoder gives no '{kind}' features, only {', '.join(self.widths)}. "
                "Choose one of those (decoder.source=pooled), or another encoder, such as encoder=resnet18."
            )
        return self.widths[kind]


class Bag(NamedTuple):
    """The vectors of each of one record's images."""

    vectors: Tensor
    """[images, width], in half precision on the CPU."""
    stacks: list[int]
    """How many consecutive images each stack has. An image that is in none counts as a stack of one."""


@dataclass
class Features:
    """A batch's features by kind, as in `features["grid"]`.

    Attributes:
        size: The number of images, or of records after `per_record`.
        tensors: `grid` is [images, regions, channels], row by row. The other kinds are [images, channels].
        parts: For a predictor that reads several encoders, the features of each. `tensors` is then empty.
        records: The records that they belong to, if known, so that retrieval can leave out a record's own group.
            A predictor must not read their labels.
        contexts: For a decoder that is prompted, the text that each image's prompt begins with.
        bags: For a predictor that pools slices, each record's `Bag`.
    """

    size: int
    tensors: dict[str, Tensor] = field(default_factory=dict)
    parts: tuple[Features, ...] = ()
    records: tuple[Record, ...] = ()
    contexts: tuple[str, ...] = ()
    bags: tuple[Bag, ...] = ()

    def __getitem__(self, kind: str) -> Tensor:
        return self.tensors[kind]

    @classmethod
    def join(cls, size: int, parts: Sequence[Features]) -> Features:
        """Combine several encoders' features of the same `size` images. A single part is returned as it is."""
        return parts[0] if len(parts) == 1 else cls(size, parts=tuple(parts))

    def split(self) -> tuple[Features, ...]:
        """The inverse of `join`."""
        return (self,) if self.tensors else self.parts

    def select(self, images: Tensor) -> Features:
        """Take some of the batch.

        Args:
            images: [chosen], indices that may repeat.

        Returns:
            Those images' features, records, contexts and bags, in that order.
        """
        tensors = {
            kind: tensor[images.to(tensor.device, non_blocking=images.is_cpu)]
            for kind, tensor in self.tensors.items()
        }
        places = images.tolist() if self.records or self.contexts or self.bags else []
        return Features(
            len(images),
            tensors,
            tuple(part.select(images) for part in self.parts),
            tuple(self.records[place] for place in places if self.records),
            tuple(self.contexts[place] for place in places if self.contexts),
            tuple(self.bags[place] for place in places if self.bags),
        )

    def per_record(self, counts: Sequence[int]) -> Features:
        """Average the features of each record's images.

        Args:
            counts: How many consecutive images each record has.

        Returns:
            One row for each record, in single precision.
        """
        tensors = {kind: tensor.float() for kind, tensor in self.tensors.items()}
        if len(counts) != self.size:
            tensors = {
                kind: torch.stack([views.mean(0) for views in tensor.split(list(counts))])
                for kind, tensor in tensors.items()
            }
        return Features(len(counts), tensors)
