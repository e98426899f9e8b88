"""Captions that state only the claims which the model is sure of."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from medcap.contracts import Prediction, Task
from medcap.errors import MedcapError, check_range
from medcap.features.examples import Examples
from medcap.inference.claim_head import ClaimHead
from medcap.inference.predictor import Predictor
from medcap.inference.risk import risk_threshold
from medcap.models import Encoder, Features
from medcap.targets import Caption
from medcap.text.claims import FACETS, Claim, Reading, Vocabulary, contradicts_itself, verdicts
from medcap.text.sentences import write_caption

log = logging.getLogger(__name__)
LEAST_SCORE = 0.5
HEAD_START = {"modality": 0.1}
"""Added to a facet's scores. A caption with no modality is of little use, so that is the last claim to go."""


class ClaimPredictor(Predictor):
    """Writes the claims whose score is above a threshold, which validation sets to keep `risk`.

    A caption is wrong if it contradicts its references or itself, or names a finding that they lack.
    """

    calibrated = ("_extra_state",)
    learns = (Caption,)
    alternative = "model=kernel"

    def __init__(self, task: Task, encoder: Encoder, risk: float, min_count: int) -> None:
        super().__init__(task, encoder)
        check_range("model.risk", risk, 0.001, 0.5)
        check_range("model.min_count", min_count, 1, 100_000)
        self.risk, self.threshold = risk, math.inf
        self.head = ClaimHead(encoder.spec, min_count, FACETS)
        self.kinds = self.head.kinds

    def fit(self, train: Examples, val: Examples) -> None:
        self.head.fit(train)
        if not self.head.claims:
            raise MedcapError(
                f"No modality, region or finding of the claim vocabulary is in {self.head.min_count} training "
                "captions. The built-in one is for radiology in English: put your captions' words in "
                "claim_vocabulary=FILE, lower model.min_count, or use experiment=best_captions."
            )

    def calibrate(self, val: Examples) -> None:
        """Judge each caption that some threshold would give, as it reads once written."""
        vocabulary, read = self.head.vocabulary, self.head.read
        rated = (
            claim_confidences
            for batch in val.map(self.head, "Calibrating batches")
            for claim_confidences in batch
        )
        confidences, wrong = [], []
        for scores, truth in zip(rated, val.truths(self.task), strict=True):
            ranked = _ranked(vocabulary, scores)
            drafts = (write_caption(vocabulary, list(ranked)[: count + 1]) for count in range(len(ranked)))
            references = [read(text) for text in truth]
            # The padding lets an image have no claim at all.
            confidences.append(torch.tensor([*ranked.values(), -math.inf], dtype=torch.float64))
            wrong.append(
                torch.tensor([*(_is_wrong(vocabulary, read(text), references) for text in drafts), False])
            )
        self.threshold = risk_threshold(
            pad_sequence(confidences, batch_first=True, padding_value=-math.inf),
            pad_sequence(wrong, batch_first=True),
            [record.group for record in val.records],
            self.risk,
        )
        if self.threshold < math.inf:
            least = max(self.threshold, LEAST_SCORE)
            log.info("At model.risk=%g, a claim needs a score above %.3f.", self.risk, least)

    def predict(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        vocabulary = self.head.vocabulary
        ranked = (_ranked(vocabulary, scores) for scores in self.head(features))
        sure = (
            [claim for claim, confidence in confidences.items() if confidence > self.threshold]
            for confidences in ranked
        )
        return [Prediction(caption=write_caption(vocabulary, claims)) for claims in sure]

    def get_extra_state(self) -> Any:
        return {"threshold": self.threshold, "risk": self.risk}

    def set_extra_state(self, state: Any) -> None:
        if state["risk"] != self.risk:
            raise MedcapError(
                f"model.risk cannot change from {state['risk']} without validation images to calibrate it on. "
                "Train a new run at that risk, then refit it."
            )
        self.threshold = float(state["threshold"])


def _ranked(vocabulary: Vocabulary, scores: Mapping[Claim, float]) -> dict[Claim, float]:
    """The likely claims, surest first, less those that clash with a surer one. A higher threshold only drops some."""
    kept: dict[Claim, float] = {}
    raised = {claim: score + HEAD_START.get(claim.facet, 0) for claim, score in scores.items()}
    for claim, score in sorted(raised.items(), key=lambda pair: -pair[1]):
        if score > LEAST_SCORE and not any(_clash(vocabulary, claim, other) for other in kept):
            kept[claim] = score
    return kept


def _clash(vocabulary: Vocabulary, one: Claim, other: Claim) -> bool:
    if (one.facet, one.about) != (other.facet, other.about):
        return False
    if one.status != other.status:
        return contradicts_itself(vocabulary, Reading((one, other)))
    if one.facet in ("plane", "side"):
        return True
    if one.facet == "modality":  # One must be a kind of the other, as PET/CT is of CT.
        both = one.value, other.value
        return not any(vocabulary.lineage("modality", value).issuperset(both) for value in both)
    return one.facet == "region" and not vocabulary.compatible("region", one.value, other.value)


def _is_wrong(vocabulary: Vocabulary, caption: Reading, references: Sequence[Reading]) -> bool:
    return contradicts_itself(vocabulary, caption) or any(
        verdict == "contradicted"
        or (verdict == "unsupported" and claim.facet == "finding" and claim.status != "negated")
        for claim, verdict in zip(caption.claims, verdicts(vocabulary, caption, references), strict=True)
    )
