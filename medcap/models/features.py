"""An encoder's output (`Features`) and the description of its shapes (`EncoderSpec`)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from medcap.contracts import Record
from medcap.errors import MedcapError


@dataclass(frozen=True)
class EncoderSpec:
    widths: dict[str, int]
    """The width of each kind of feature on offer: `grid`, `pooled` and perhaps `logits`."""
    grid: tuple[int, int]

    def width(self, kind: str) -> int:
        if kind not in self.widths:
            raise MedcapError(
                f"This encoder gives no '{kind}' features, only {', '.join(self.widths)}. "
                "Choose one of those (decoder.source=pooled), or another encoder, such as encoder=resnet18."
            )
        return self.widths[kind]


@dataclass
class Features:
    """A batch's features by kind: `grid` is [B, N, C], and the other kinds are [B, C].

    A predictor that reads several encoders gets one entry of `parts` for each.
    """

    size: int
    tensors: dict[str, Tensor] = field(default_factory=dict)
    parts: tuple[Features, ...] = ()
    records: tuple[Record, ...] = ()
    """Whose they are, where that is known, so that retrieval can leave out a record's own group. Never for labels."""
    contexts: tuple[str, ...] = ()
    """For a decoder that is prompted: the text that each image's prompt begins with."""

    def __getitem__(self, kind: str) -> Tensor:
        return self.tensors[kind]

    @classmethod
    def join(cls, size: int, parts: Sequence[Features]) -> Features:
        return parts[0] if len(parts) == 1 else cls(size, parts=tuple(parts))

    def split(self) -> tuple[Features, ...]:
        """The inverse of `join`."""
        return (self,) if self.tensors else self.parts

    def select(self, images: Tensor) -> Features:
        tensors = {
            kind: tensor[images.to(tensor.device, non_blocking=images.is_cpu)]
            for kind, tensor in self.tensors.items()
        }
        places = images.tolist() if self.records or self.contexts else []
        return Features(
            len(images),
            tensors,
            tuple(part.select(images) for part in self.parts),
            tuple(self.records[place] for place in places if self.records),
            tuple(self.contexts[place] for place in places if self.contexts),
        )

    def per_record(self, counts: Sequence[int]) -> Features:
        """Single-precision features, averaged over each record's `counts` consecutive images."""
        tensors = {kind: tensor.float() for kind, tensor in self.tensors.items()}
        if len(counts) != self.size:
            tensors = {
                kind: torch.stack([views.mean(0) for views in tensor.split(list(counts))])
                for kind, tensor in tensors.items()
            }
        return Features(len(counts), tensors)
