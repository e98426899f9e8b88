"""Concepts and further columns from kernel ridge regression on frozen features, fitted in closed form."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from medcap.contracts import Evidence, Prediction, Record, Task
from medcap.errors import MedcapError
from medcap.features.examples import Examples, Need
from medcap.features.pixels import Picture
from medcap.features.text import text_features
from medcap.inference.caption_stack import CaptionStack
from medcap.inference.decision import ConceptDecision, Ratings, log_odds
from medcap.inference.heads import SHARPNESS, with_answers
from medcap.inference.maps import evidence_of, is_mean_of, output_names
from medcap.inference.predictor import Columns
from medcap.inference.predictors.pooling_classifier import PoolingClassifier
from medcap.inference.ridge import KernelRidge
from medcap.inference.slice_pooling import SlicePooling
from medcap.models import Encoder, Features
from medcap.search import Search
from medcap.targets import ColumnTarget, Concepts
from medcap.text import Codec

log = logging.getLogger(__name__)
MOST_CONCEPTS = 8192
"""The fit holds several arrays of landmarks by concepts, so only this many of the commonest get a score."""
NEIGHBOURS_SHOWN = 5
FEWEST_CAPTIONS = 100


class KernelPredictor(PoolingClassifier):
    """Kernel ridge regression to concepts and values. It is tuned on held-out training groups.

    Only a `risk` reads validation. `use_captions` adds a `CaptionStack`, and None adds one where that can be done.
    """

    learns = (Concepts, ColumnTarget)
    alternative = "model=transformer"
    holds_training_data = True

    def __init__(
        self,
        task: Task,
        encoder: Encoder,
        codec: Codec,
        penalty: float | Sequence[float],
        landmarks: int,
        search: Search | None = None,
        columns: Columns = (),
        has_labels: bool = True,
        risk: float | None = None,
        use_captions: bool | None = False,
        pooling: str = "mean",
    ) -> None:
        super().__init__(task, encoder, columns, has_labels, risk)
        self.decision = ConceptDecision(codec, search, thresholds="shared")
        self.head = KernelRidge(task, encoder.spec, penalty, landmarks)
        self.kinds = self.head.kinds
        self.pooling = SlicePooling.called(pooling, encoder.spec, self.decision.names, self.heads)
        self.stack = None if use_captions is False else CaptionStack()
        self._tower, self._needs_captions = encoder.text_tower, bool(use_captions)
        if use_captions and self._tower is None:
            raise MedcapError(
                "model.use_captions=true needs a pretrained SigLIP, such as encoder=siglip_base. "
                "Choose one, or leave the option out."
            )

    def saved_settings(self) -> dict[str, Any]:
        return {} if self.stack is None else {"use_captions": None}  # A checkpoint has no text tower.

    def settled(self) -> dict[str, Any]:
        return {"use_captions": bool(self.stack)}

    def fit(self, train: Examples, val: Examples) -> None:
        train, main = self.informative(train), self.targets_on(train).main
        records, truths = train.records, train.truths(self.task)
        if (concepts := len(self.decision.names)) > MOST_CONCEPTS:
            log.info("Of %d concepts, only the %d commonest can be predicted.", concepts, MOST_CONCEPTS)
        unlabelled = frozenset(at for at, record in enumerate(records) if not main.is_informative(record))
        doubts = (
            self.decision.incidence([record.unknown for record in records])[:, :MOST_CONCEPTS].T.tolil().rows
        )
        targets = [self.decision.incidence(truths)[:, :MOST_CONCEPTS]]
        unknown = [unlabelled.union(rows) if rows else unlabelled for rows in doubts]
        codes = [head.codes(record.values for record in records) for head in self.heads]
        for head, column in zip(self.heads, codes, strict=True):
            targets.append(head.regression_targets(column))
            unknown += [frozenset(column.isnan().nonzero().flatten().tolist())] * head.size
        captioned = self._learn_captions(train)
        rows, scores = self.head.fit(train, sparse.hstack(targets, format="csr"), unknown)
        scores, outputs = self._split(scores)
        pooled = self._fit_pooling(train, rows)
        if self.pooling:
            outputs = self.pooling.merged(pooled, scores, outputs)[1]
        for head, part, column in zip(self.heads, outputs, codes, strict=True):
            head.calibrate(part, column[rows])
        if places := [place for place, row in enumerate(rows) if row not in unlabelled]:
            held_out = train.subset([rows[place] for place in places])
            logits = self._fit_stack(scores.cpu()[places], held_out, captioned)
            if self.pooling:
                logits = self.pooling.merged(pooled[places], logits, [part[places] for part in outputs])[0]
            self.decision.fit(
                Ratings.of(logits),
                held_out.truths(self.task),
                skip_empty=held_out.skip_empty,
                unknown=[record.unknown for record in held_out.records],
            )

    def _fit_pooling(self, train: Examples, rows: Sequence[int]) -> Tensor:
        """Fit the pooling, and return its logits for these rows, each from a fit that lacks the row."""
        if self.pooling is None:
            return torch.empty(0)
        held_out, chosen = self.pooling.fit(train), train.subset(rows)
        logits = torch.cat([self.pooling(features).cpu() for features in chosen])
        return torch.stack([held_out.get(*pair) for pair in zip(chosen.records, logits, strict=True)])

    def _learn_captions(self, train: Examples) -> Sequence[Record]:
        """Give the stack its captions, and return the records that they are of."""
        if self.stack is None:
            return ()
        main = self.targets_on(train).main
        usable = [
            row
            for row, record in enumerate(train.records)
            if record.captions and not record.unknown and main.is_informative(record)
        ]
        if self._tower is None or len(usable) < FEWEST_CAPTIONS or not self.decision.names:
            if self._needs_captions:
                raise MedcapError(
                    f"model.use_captions=true needs {FEWEST_CAPTIONS} training records with a caption and known "
                    f"labels, and this data has {len(usable):,}. Leave the option out."
                )
            return ()
        sample = train.subset(usable).sample(max(self.head.landmarks, FEWEST_CAPTIONS))
        try:
            captions = text_features(self._tower, [record.captions[0] for record in sample.records], sample)
        except MedcapError as error:
            raise MedcapError(
                f"{error}\nTo train without the captions, add model.use_captions=false."
            ) from error
        log.info("Learning the concepts from %d training captions too.", len(sample))
        targets = self.decision.incidence(sample.truths(self.task))[:, :MOST_CONCEPTS]
        self.stack.learn_captions(captions, _pooled(sample), targets)
        return sample.records

    def _fit_stack(self, scores: Tensor, held_out: Examples, captioned: Sequence[Record]) -> Tensor:
        """Weigh the captions' scores against the concepts' own, and return the held-out records' logits."""
        if not self.stack:
            return log_odds(scores)
        present, doubts = (
            torch.from_numpy(self.decision.incidence(concept_sets)[:, :MOST_CONCEPTS].toarray()).float()
            for concept_sets in (held_out.truths(self.task), [record.unknown for record in held_out.records])
        )
        targets = present.masked_fill_(doubts.bool(), torch.nan)
        return self.stack.learn_weights(scores, _pooled(held_out), targets, held_out.records, captioned)

    def propose(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        logits, columns = self.logits(features)
        predictions = with_answers(self.heads, self.decision(logits), columns)
        if not explain:
            return predictions
        memory = self.head.memory
        nearest = (
            memory.with_values(near, self.targets.columns)
            for near in memory.nearest(memory(features), NEIGHBOURS_SHOWN)
        )
        return [
            replace(found, neighbours=neighbours)
            for found, neighbours in zip(predictions, nearest, strict=True)
        ]

    def evidence_for(self, image: Picture, label: str) -> Evidence:
        """Grad-CAM (Selvaraju et al., 2017), through the kinds of feature that are the mean of the grid."""
        assert self.encoder is not None
        found = Need(self.encoder, (*self.kinds, "grid")).encode([image])
        grid = found["grid"][0]
        if not (means := [kind for kind in self.kinds if is_mean_of(grid, found[kind][0])]):
            raise MedcapError(
                "With this encoder, model=kernel reads nothing that belongs to a region of the image, so it has no "
                "map. Train model=tagger, or choose another encoder, such as encoder=resnet18."
            )
        output = output_names(self.known_labels(), self.heads).index(label)
        with torch.inference_mode(False), torch.enable_grad():
            vectors = {kind: found[kind].clone().requires_grad_() for kind in self.kinds}
            score = self.head(Features(1, vectors))[0, output]
            slopes = torch.autograd.grad(score, [vectors[kind] for kind in means])
        return evidence_of(self.encoder, [label], torch.stack(slopes).sum(0) @ grid.T)[0]

    def known_labels(self) -> list[str]:
        return self.decision.names[:MOST_CONCEPTS]

    def label_thresholds(self) -> dict[str, float]:
        return self._with_risk(self.decision.named_thresholds())

    def _rate(self, features: Features, keys: Sequence[str]) -> NDArray[np.float32]:
        return self.decision.probabilities(self.logits(features)[0], keys)

    def mean_logits(self, features: Features) -> tuple[Tensor, list[Tensor]]:
        scores, columns = self._split(self.head(features))
        return self.stack(scores, features["pooled"]) if self.stack else log_odds(scores), columns

    def _split(self, scores: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The concepts' scores, and each further column's outputs."""
        sizes = [head.size for head in self.heads]
        concepts, *columns = scores.split([scores.shape[1] - sum(sizes), *sizes], dim=1)
        return concepts, [SHARPNESS * outputs for outputs in columns]


def _pooled(examples: Examples) -> Tensor:
    return torch.cat([features["pooled"].cpu() for features in examples])
