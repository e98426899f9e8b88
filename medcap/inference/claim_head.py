"""Ridge regression from an image to the claims that its caption would make."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from medcap.errors import MedcapError
from medcap.features.examples import Examples
from medcap.models import EncoderSpec, Features, Standardiser
from medcap.text.claims import Claim, Reader, Reading, Vocabulary, load_vocabulary

log = logging.getLogger(__name__)
VERSION = 1
MOST_RECORDS = 20_000
PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
SILENCE = {"modality": 0.0, "region": 0.0, "side": 0.0, "plane": 0.1}
"""How much a caption that says nothing of a facet counts against its values. For other facets it counts in full.

Every image has a modality and a region, named or not. Some, such as most sonograms, have no standard plane.
"""


class ClaimHead(nn.Module):
    """Scores each claim that `min_count` training records make. A score is a rough probability, and may pass 0 or 1."""

    weights: Tensor

    def __init__(self, spec: EncoderSpec, min_count: int, facets: Sequence[str]) -> None:
        super().__init__()
        self.min_count, self.facets = min_count, facets
        self.kinds = tuple(kind for kind in ("pooled", "mean") if kind in spec.widths)
        self.scalers = nn.ModuleDict({kind: Standardiser(kind, spec.width(kind)) for kind in self.kinds})
        self.register_buffer("weights", torch.empty(0), persistent=False)
        self.vocabulary = load_vocabulary()
        self.claims: list[Claim] = []

    @cached_property
    def read(self) -> Callable[[str], Reading]:
        return lru_cache(maxsize=1 << 16)(Reader(self.vocabulary).read)

    def fit(self, train: Examples) -> None:
        self.vocabulary = train.rules.vocabulary
        self.__dict__.pop("read", None)
        if len(train) > MOST_RECORDS:
            log.info("Learning the claims from %d of %d training images.", MOST_RECORDS, len(train))
            train = train.sample(MOST_RECORDS)
        made = [set(self._made(truth)) for truth in train.truths("captions")]
        counts = Counter(
            claim for record_claims in made for claim in record_claims if claim.facet in self.facets
        )
        self.claims = sorted(claim for claim, count in counts.items() if count >= self.min_count)
        batches = train.map(
            lambda features: {kind: features[kind].cpu() for kind in self.kinds}, "Reading batches"
        )
        for kind, scaler in zip(self.kinds, self.scalers.values(), strict=True):
            assert isinstance(scaler, Standardiser)
            scaler.fit(batch[kind] for batch in batches)
        device = self.weights.device
        inputs = torch.cat(
            [self._embed({k: v.to(device) for k, v in batch.items()}).cpu() for batch in batches]
        )
        named = [{_topic(claim) for claim in record_claims} for record_claims in made]
        weights = inputs.new_zeros(inputs.shape[1] + 1, len(self.claims))
        for topic in set(map(_topic, self.claims)):
            columns = [column for column, claim in enumerate(self.claims) if _topic(claim) == topic]
            targets = torch.tensor(
                [[self.claims[column] in record_claims for column in columns] for record_claims in made]
            )
            importance = torch.tensor(
                [1.0 if topic in record_topics else SILENCE.get(topic[0], 1.0) for record_topics in named]
            )
            weights[:, columns] = _ridge(inputs, targets.float(), importance)
        self.weights = weights.to(device)

    def _made(self, captions: Iterable[str]) -> Iterable[Claim]:
        """The captions' firm claims, and the broader ones that follow from them."""
        vocabulary = self.vocabulary
        for caption in captions:
            for claim in self.read(caption).claims:
                facet, value, status = claim[:3]
                if facet == "side" and status == "affirmed":
                    yield from (Claim(facet, value, status, about) for about in (claim.about, ""))
                elif status == "affirmed":
                    broader = vocabulary.lineage(facet, value)
                    yield from (
                        Claim(facet, broader_value)
                        for broader_value in broader
                        if not vocabulary.vague(facet, broader_value)
                    )
                elif status == "negated" and facet not in SILENCE and not claim.partial:
                    yield Claim(facet, value, status)

    def _embed(self, features: Features | dict[str, Tensor]) -> Tensor:
        blocks = [normalize(scaler(features[kind]), dim=1) for kind, scaler in self.scalers.items()]
        return torch.cat(blocks, dim=1) / math.sqrt(len(blocks))

    def forward(self, features: Features) -> list[dict[Claim, float]]:
        rows = torch.addmm(self.weights[-1], self._embed(features), self.weights[:-1]).tolist()
        return [dict(zip(self.claims, row, strict=True)) for row in rows]

    def get_extra_state(self) -> Any:
        return {
            "version": VERSION,
            "vocabulary": self.vocabulary.to_dict(),
            "claims": [list(claim[:4]) for claim in self.claims],
            "weights": self.weights.cpu(),
        }

    def set_extra_state(self, state: Any) -> None:
        if state["version"] > VERSION:
            raise MedcapError("This checkpoint's claims come from a later medcap. Upgrade medcap.")
        self.vocabulary = Vocabulary(state["vocabulary"], "The checkpoint's claim vocabulary")
        self.__dict__.pop("read", None)
        self.claims = [Claim(*claim) for claim in state["claims"]]
        self.weights = state["weights"].to(self.weights)


def _topic(claim: Claim) -> tuple[str, str]:
    """The question that a claim answers, such as the side of the cyst."""
    return claim.facet, claim.about


def _ridge(inputs: Tensor, targets: Tensor, importance: Tensor) -> Tensor:
    """Weighted ridge regression, at the penalty with the least leave-one-out error. The last row is the intercept."""
    inputs, targets, importance = (part[importance > 0] for part in (inputs, targets, importance))
    total, root = importance.sum(), importance.sqrt()[:, None]
    # Two imagined records make no claim, so that a side which five captions out of five name is not yet certain.
    centre, offsets = importance @ inputs / total, importance @ targets / (total + 2)
    left, spectrum, right = torch.linalg.svd((inputs - centre) * root, full_matrices=False)
    wanted = (targets - importance @ targets / total) * root
    projected = left.T @ wanted

    def error(penalty: float) -> float:
        kept = spectrum.square() / (spectrum.square() + penalty)
        leverages = left.square() @ kept + importance / total
        return float(((wanted - (left * kept) @ projected) / (1 - leverages[:, None])).square().sum())

    weights = (right.T * (spectrum / (spectrum.square() + min(PENALTIES, key=error)))) @ projected
    return torch.cat([weights, (offsets - centre @ weights)[None]])
