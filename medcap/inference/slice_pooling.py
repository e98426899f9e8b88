"""Learnt pooling over a record's images, for a finding that lies on a few slices of a scan."""

import logging
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from medcap.contracts import Record
from medcap.errors import MedcapError
from medcap.features.examples import Examples
from medcap.inference.heads import Head
from medcap.inference.multiple_instance import (
    Detectors,
    Sample,
    contrast,
    fit_detectors,
    has_neighbours,
    roots,
)
from medcap.models import EncoderSpec, Features
from medcap.models.features import Bag

log = logging.getLogger(__name__)
POOLINGS = ("learnt", "mean")
NO_NEIGHBOURS = "too few slices for a model that compares them"
MOST_LABELS = 64
"""So many of the commonest concepts, and of each column's values, may get a detector."""
MOST_SLICES = 200_000
"""The detectors learn from a fixed sample of the training records that has about so many images."""


class SlicePooling(nn.Module):
    """A linear detector for each label, which scores every image of a record, and a soft maximum of those scores.

    A label is *focal* if cross-validation shows that the soft maximum predicts it better than the mean of the features
    does alone. Its logit then comes from here. Every other label keeps its model's own, which reads the mean.

    Args:
        spec: The encoder's.
        concepts: The model's concepts, the commonest first.
        heads: Its further columns' heads.
    """

    kinds = ("pooled", "peak")
    """The vectors of each image whose `roots` it reads, end to end."""
    weights: Tensor
    """[labels, width]: the detectors. A label with too few records has zeros."""
    contrasts: Tensor
    """[labels]: 1 where a detector scores an image against its neighbours, and otherwise 0."""
    mean_weights: Tensor
    """[labels, width], on the mean of the roots."""
    scales: Tensor
    """[labels], on the soft maximum. It is above 0 for a focal label, and otherwise 0."""
    offsets: Tensor

    def __init__(self, spec: EncoderSpec, concepts: Sequence[str], heads: Sequence[Head]) -> None:
        super().__init__()
        self._heads = heads
        outputs = [concepts[:MOST_LABELS], *(head.classes[:MOST_LABELS] for head in heads)]
        self.labels, self._sizes = [label for part in outputs for label in part], list(map(len, outputs))
        self._places = {label.upper(): place for place, label in enumerate(self.labels)}
        width = spec.width("pooled") + spec.width("grid")
        for name in ("weights", "mean_weights"):
            self.register_buffer(name, torch.zeros(len(self.labels), width))
        for name in ("contrasts", "scales", "offsets"):
            self.register_buffer(name, torch.zeros(len(self.labels)))

    @classmethod
    def called(
        cls, pooling: str, spec: EncoderSpec, concepts: Sequence[str], heads: Sequence[Head]
    ) -> "SlicePooling | None":
        """What `model.pooling` asks for. The mean needs nothing."""
        if pooling not in POOLINGS:
            raise MedcapError(f"model.pooling={pooling} is not a choice. Use learnt or mean.")
        return cls(spec, concepts, heads) if pooling == "learnt" else None

    def fit(self, train: Examples) -> dict[Record, Tensor]:
        """Learn the detectors, and choose the focal labels.

        Returns:
            For each record that it learnt from, the logits [labels] of a fit that lacks the record's patient.
        """
        images = sum(len(record.images) for record in train.records)
        sample = train.sample(math.ceil(len(train) * min(1, MOST_SLICES / images)))
        # Lightning validates in inference mode, whose tensors can take no gradient.
        with torch.inference_mode(False), torch.no_grad():
            read, presence = Sample.of(sample), self._presence(sample)
            fitted, held_out = train.world.on_rank_zero(lambda: fit_detectors(read, presence))
        for name in Detectors._fields:
            self.get_buffer(name).copy_(getattr(fitted, name))
        focal = [label for label, scale in zip(self.labels, self.scales.tolist(), strict=True) if scale]
        log.info(
            "%d of %d labels take the soft maximum over slices, and the others the mean.%s",
            *(len(focal), len(self.labels), f" Those are: {', '.join(focal)}." if focal else ""),
        )
        return dict(zip(sample.records, held_out, strict=True))

    def _presence(self, examples: Examples) -> Tensor:
        """[records, labels]: 1 where a record has the label, 0 where it lacks it, and NaN where that is unknown."""
        concepts, rows = [label.upper() for label in self.labels[: self._sizes[0]]], []
        for record in examples.records:
            has, unknown = (set(map(str.upper, part)) for part in (record.concepts or (), record.unknown))
            is_labelled = record.concepts is not None and bool(has or not examples.skip_empty)
            rows.append(
                [name in has if is_labelled and name not in unknown else math.nan for name in concepts]
            )
        parts = [torch.tensor(rows, dtype=torch.float32)]
        for head, size in zip(self._heads, self._sizes[1:], strict=True):
            codes = head.codes(record.values for record in examples.records)[:, None]
            parts.append((codes == torch.arange(size)).float().masked_fill(codes.isnan(), math.nan))
        return torch.cat(parts, dim=1)

    def forward(self, features: Features) -> Tensor:
        """[B, labels] logits. Only those of the focal labels mean anything."""
        rows = []
        for bag in features.bags:
            vectors = roots(bag.vectors).to(self.weights)
            soft_maximum = self._scores(vectors, bag.stacks).logsumexp(0) - math.log(len(vectors))
            rows.append(self.scales * soft_maximum + self.mean_weights @ vectors.mean(0) + self.offsets)
        return torch.stack(rows)

    def _scores(self, vectors: Tensor, stacks: list[int]) -> Tensor:
        """[images, labels], from the roots of one record's vectors."""
        scores = vectors @ self.weights.T
        return torch.where(self.contrasts > 0.5, contrast(scores, stacks), scores)

    def flags(self, bag: Bag) -> tuple[str, ...]:
        """`NO_NEIGHBOURS` if a detector compares slices with their neighbours, and this record's have none."""
        return (NO_NEIGHBOURS,) if (self.contrasts > 0.5).any() and not has_neighbours(bag) else ()

    def best_image(self, label: str, bag: Bag) -> int:
        """The place of the image that a label's detector scores highest, among one record's."""
        scores = self._scores(roots(bag.vectors).to(self.weights), bag.stacks)
        return int(scores[:, self._places[label.upper()]].argmax())

    def merged(
        self, logits: Tensor, concepts: Tensor, columns: Sequence[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """A model's own outputs, with `logits` [B, labels] in place of those of the focal labels."""
        merged = []
        parts = zip(logits.split(self._sizes, 1), (self.scales > 0).split(self._sizes), strict=True)
        for at, (own, (pooled, is_focal)) in enumerate(zip((concepts, *columns), parts, strict=True)):
            places = is_focal.nonzero().flatten().to(own.device)
            pooled = pooled.to(own)[:, places]
            if at:  # In a softmax, a focal value's odds stand against all the other values together.
                others = own.index_fill(1, places, -math.inf).logsumexp(1, keepdim=True)
                pooled = pooled + others if len(places) < own.shape[1] else logsigmoid(pooled)
            merged.append(own.index_copy(1, places, pooled))
        return merged[0], merged[1:]

    def detects(self, label: str) -> bool:
        """Whether a label has a detector."""
        return label.upper() in self._places and bool(self.weights[self._places[label.upper()]].any())

    def region_scores(self, label: str, grid: Tensor, pooled: Tensor) -> Tensor:
        """[regions]: each region's part of one image's score, from its grid [regions, channels] and pooled vector.

        A channel's peak belongs to the region that has it. The pooled vector counts only if it is the grid's mean.
        """
        peaks, regions = grid.max(0)
        # A root is its value times 1 / sqrt|value|, so with these weights the score is linear in the features.
        slopes = torch.cat([pooled, peaks]).abs().clamp(min=1e-6).rsqrt()
        weights = slopes * self.weights[self._places[label.upper()]].cpu()
        on_pooled, on_peak = weights.split([len(pooled), len(peaks)])
        scores = torch.zeros(len(grid)).index_add(0, regions, on_peak * (peaks - grid.mean(0)))
        if pooled.shape == peaks.shape and torch.allclose(grid.mean(0), pooled, rtol=0.01, atol=0.01):
            scores += grid @ on_pooled / len(grid)
        return scores
