"""A trained caption model, steered by a trained concept model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from medcap.contracts import Prediction, Task
from medcap.errors import MedcapError, check_range, listing
from medcap.features.examples import Examples, Need
from medcap.inference.builder import Builder
from medcap.inference.checkpoint import Checkpoint
from medcap.inference.predictor import Predictor
from medcap.inference.predictors.sequence import SequencePredictor
from medcap.models import Features
from medcap.scoring.terms import Terms, training_terms
from medcap.search import ExpectedRougeSearch
from medcap.search.drafts import DraftScorer
from medcap.targets import Caption
from medcap.text.private_words import without_words

MOST_CONCEPTS = 2048
# The caption run's own search is never called, so its limits should not be warned of.
_UNUSED_SEARCH = {"_target_": "medcap.search.GreedySearch", "max_length": None, "no_repeat_ngram": 0}


class ConceptGuidedPredictor(Predictor):
    """Fits a ridge regression from the training images' true concepts to their captions' words.

    The regression is linear, so the concept model's confidences, put in place of true concepts, give each word's
    expected value. Training loads the two runs; a checkpoint rebuilds them from the recipes in `members`.
    """

    learns = (Caption,)
    alternative = "model=kernel"
    weights: Tensor
    """[concepts + 1, terms]. The last row is the value with no concept."""

    def __init__(
        self,
        task: Task,
        builder: Builder,
        search: ExpectedRougeSearch,
        captions_run: str,
        concepts_run: str,
        trust: bool,
        min_count: int,
        penalty: float,
        members: Sequence[dict[str, Any]] = (),
    ) -> None:
        super().__init__(task)
        if not isinstance(search, ExpectedRougeSearch):
            raise MedcapError("model=concept_guided needs task=captions and search=expected_rouge.")
        check_range("model.penalty", penalty, 1e-9, 10**9)
        check_range("model.min_count", min_count, 1, 100_000)
        if builder.restoring:
            writer = builder.predictor({**members[0], "search": _UNUSED_SEARCH})
            guide = builder.predictor(members[1])
        else:
            writer, guide = (
                Checkpoint.open(run).predictor(trust=trust) for run in (captions_run, concepts_run)
            )
        if not isinstance(writer, SequencePredictor) or writer.targets.rates_labels:
            raise MedcapError(
                f"model.captions_run={captions_run} does not write captions with a decoder. "
                "Give a run of model=transformer, pretrained_lm, vlm, nic or attn_lstm, trained with task=captions."
            )
        if not guide.targets.rates_labels:
            raise MedcapError(
                f"model.concepts_run={concepts_run} predicts {guide.targets.title} alone. "
                "Give a task=concepts run with labels."
            )
        search.adapt(writer.codec)
        self.writer, self.guide, self.search = writer, guide, search
        self.holds_training_data = writer.holds_training_data or guide.holds_training_data
        self.min_count, self.penalty = min_count, penalty
        self.terms = Terms([], 1.0)
        self.concepts: dict[str, int] = {}
        self.register_buffer("weights", torch.empty(0), persistent=False)

    def saved_settings(self) -> dict[str, Any]:
        return {"captions_run": "", "concepts_run": "", "members": [self.writer.recipe, self.guide.recipe]}

    def get_extra_state(self) -> Any:
        return {"terms": self.terms._asdict(), "concepts": self.concepts, "weights": self.weights.cpu()}

    def set_extra_state(self, state: Any) -> None:
        self.terms, self.concepts = Terms(**state["terms"]), state["concepts"]
        self.weights = state["weights"].to(self.weights)

    def needs(self) -> list[Need]:
        return [*self.writer.needs(), *self.guide.needs()]

    def fit(self, train: Examples, val: Examples) -> None:
        records = [record for record in train.records if record.concepts is not None]
        sets = [dict.fromkeys(map(str.upper, record.concepts or ()), 1.0) for record in records]
        commonest = Counter(concept for concept_set in sets for concept in concept_set).most_common(
            MOST_CONCEPTS
        )
        if not commonest:
            raise MedcapError(
                "The training images have captions and no concepts, and this model learns which words go with "
                "which concepts. Give data that has both, or use model=phrases."
            )
        self.concepts = {concept: column for column, (concept, _) in enumerate(commonest)}
        truths = [record.captions for record in records]
        self.terms = training_terms(without_words(truths, train.private_words), self.min_count)
        inputs = self._inputs(sets)
        scatter = (inputs.T @ inputs).toarray() + np.diag([self.penalty] * len(self.concepts) + [0])
        weights = np.linalg.solve(scatter, (inputs.T @ self.terms.values(truths)).toarray())
        self.weights = torch.from_numpy(weights).to(self.weights)
        said = {concept for confidences in self._rate(next(iter(val))) for concept in confidences}
        if said and not said & set(self.concepts):
            raise MedcapError(
                f"model.concepts_run predicts {listing(sorted(said), 3)}, and this data has other concepts, such "
                f"as {listing(self.concepts, 3)}. Give a run that was trained with this data's concepts."
            )

    def predict(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        values = (
            torch.from_numpy(self._inputs(self._rate(features)).toarray()).to(self.weights) @ self.weights
        )
        prepared, writer = self.writer.prepared(features.split()[0]), self.writer
        judges = [DraftScorer(self.terms, row) for row in values.double().cpu().numpy()]
        found = self.search.guided(writer.decoder, prepared, writer.codec, judges)
        return writer.present(prepared, found, explain=explain)

    def _rate(self, features: Features) -> list[dict[str, float]]:
        said = self.guide.predict(Features.join(features.size, features.split()[1:]))
        rated = (dict.fromkeys(found.concepts or (), 1.0) | found.confidences for found in said)
        return [{concept.upper(): value for concept, value in confidences.items()} for confidences in rated]

    def _inputs(self, rated: Sequence[Mapping[str, float]]) -> Any:
        """A sparse array [images, concepts + 1], whose last column is 1."""
        inputs = sparse.lil_array((len(rated), len(self.concepts) + 1))
        inputs[:, -1] = 1
        for row, confidences in enumerate(rated):
            for concept in confidences.keys() & self.concepts.keys():
                inputs[row, self.concepts[concept]] = confidences[concept]
        return inputs.tocsr()
