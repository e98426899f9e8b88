"""Flags for inputs to distrust: images that are unlike the training data, blank pictures and DICOM fallbacks."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from scipy.special import bdtrik
from torch import Tensor
from torch.nn.functional import normalize

from medcap.data.images import decoding_pool
from medcap.features.examples import Examples
from medcap.features.pixels import BLANK, Picture, load_square
from medcap.inference.groups import group_numbers
from medcap.models import Features
from medcap.models.framing import Framing

log = logging.getLogger(__name__)
MOST_RECORDS = 2048
NEIGHBOUR = 5
CONFIDENCE = 0.95
UNFAMILIAR = "unlike the training images"
_FRAMING = Framing(224, 224)


@dataclass(frozen=True)
class Familiarity:
    """A sample of training features, with no ids or labels, and the distance from it past which an image is flagged.

    The distance is one minus the cosine to the fifth nearest. Standardised features would hide a new modality.
    """

    vectors: Tensor
    threshold: float
    parts: int | None = None
    """How many of the model's first encoders the vectors come from. None means all."""

    @classmethod
    def fit(cls, sample: Examples, false_alarms: float) -> Familiarity | None:
        """Measure each record with its own patient or article left out. None if there are too few for the rate."""
        vectors = torch.cat(sample.map(_directions, "Sampling the training features")).half()
        groups = group_numbers(sample.records)
        is_own = groups[:, None] == groups
        # A tolerance limit (Wilks): a plain quantile would pass `false_alarms` for half of all samples.
        rank = min(math.ceil(bdtrik(CONFIDENCE, len(vectors), 1 - false_alarms)) + 1, len(vectors))
        if (len(vectors) + 1) * false_alarms < 1 or (~is_own).sum(1).min() < NEIGHBOUR:
            log.info(
                "There are too few training images or patients for false_alarms=%g, so this model cannot flag "
                "unfamiliar images.",
                false_alarms,
            )
            return None
        distances = _distances((vectors.float() @ vectors.float().T).masked_fill_(is_own, -1))
        by_value = vectors[:, 0].argsort()  # So that their order says nothing of the table's rows.
        return cls(vectors[by_value], float(distances.kthvalue(rank).values))

    @classmethod
    def restore(cls, saved: Mapping[str, Any] | None) -> Familiarity | None:
        return None if saved is None else cls(**saved)

    def flags(self, features: Features) -> list[tuple[str, ...]]:
        """Each image's flags: `UNFAMILIAR` if it lies far from the training sample, and otherwise none."""
        features = Features.join(features.size, features.split()[: self.parts])
        distances = _distances(_directions(features) @ self.vectors.float().T)
        # The stored vectors are rounded, which alone must not flag a copy of a training image.
        return [(UNFAMILIAR,) if far else () for far in (distances > self.threshold + 1e-4).tolist()]


def _directions(features: Features) -> Tensor:
    """A unit vector for each image, on the CPU. With several encoders, a product of two is their mean cosine."""
    blocks = []
    for part in features.split():
        values = part["pooled" if "pooled" in part.tensors else min(part.tensors)].float()
        blocks.append(normalize(values.mean(1) if values.dim() == 3 else values))
    return torch.cat(blocks, dim=1).div(math.sqrt(len(blocks))).cpu()


def _distances(cosines: Tensor) -> Tensor:
    return 1 - cosines.topk(NEIGHBOUR).values[:, -1]


class PictureFlags:
    """Collects the flags that are raised while one batch's pictures are read, such as that one is blank.

    Pictures are keyed by identity, because a PIL image has no hash. So they must outlive this object.
    """

    def __init__(self) -> None:
        self._found: dict[int, set[str]] = {}

    def add(self, picture: Picture, flag: str) -> None:
        self._found.setdefault(id(picture), set()).add(flag)

    def look_at(self, pictures: Sequence[Picture]) -> None:
        """Read the pictures only to collect their flags. It is for a model that has no encoder to read them."""
        with decoding_pool() as pool:
            for _ in pool.map(lambda picture: load_square(picture, _FRAMING, self.add), pictures):
                pass

    def of(self, record: Sequence[Picture]) -> list[str]:
        """A fallback in any image counts. A record is blank only if all its images are, as volumes often end blank."""
        each = [self._found.get(id(picture), set()) for picture in record]
        return [BLANK] * all(BLANK in image_flags for image_flags in each) + sorted(
            set().union(*each) - {BLANK}
        )
