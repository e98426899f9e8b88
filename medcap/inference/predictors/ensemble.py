"""An ensemble of trained runs."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from medcap.contracts import Prediction, Task
from medcap.errors import MedcapError
from medcap.features.examples import Examples, Need
from medcap.inference.builder import Builder
from medcap.inference.checkpoint import load_members
from medcap.inference.predictors.base import Predictor
from medcap.models import Features
from medcap.scoring import score_records
from medcap.scoring.registry import build_scorer

ROUNDS = 8
SIZE_FACTORS = (1.0, 0.8, 1.25, 0.65, 1.5, 2.0)


class Ballot:
    """The members' predictions for one image, ready to be combined under any weights."""

    def __init__(self, predictions: Sequence[Prediction], task: Task) -> None:
        self.predictions, self.task = predictions, task
        answers = [prediction.answer for prediction in predictions]
        self.support: NDArray[np.float64]  # [members, candidates]
        if task == "captions":
            scorer = build_scorer("rouge1", [(str(answer),) for answer in answers], answers)
            self.support = scorer.table(len(answers), len(answers)).T
        else:
            rated = [dict.fromkeys(found.concepts or (), 1.0) | found.confidences for found in predictions]
            self.concepts = sorted(set().union(*rated))
            self.support = np.array([[own.get(concept, 0.0) for concept in self.concepts] for own in rated])
            self.votes = np.array([[concept in answer for concept in self.concepts] for answer in answers])
            self.sizes = np.array([len(answer) for answer in answers])

    def combine(self, weights: NDArray[np.float64], size_factor: float) -> Prediction:
        """The caption that the others agree with most, or the best-supported concepts."""
        support = weights @ self.support
        if self.task == "captions":
            return self.predictions[int(np.where(weights > 0, support, -1).argmax())]
        ranked = [index for index in np.lexsort((-(weights @ self.votes), -support)) if support[index] > 0]
        confidences = {self.concepts[index]: float(support[index]) for index in ranked}
        size = int(size_factor * float(weights @ self.sizes) + 0.5)
        return Prediction(concepts=tuple(confidences)[:size], confidences=confidences)


class EnsemblePredictor(Predictor):
    """A weighted vote. It gives the members' mean number of concepts times a factor, so a normal study can stay empty.

    With `tune`, that factor and the members' weights are chosen on validation by greedy forward selection.
    Training loads `runs`; a checkpoint rebuilds them from the recipes in `members`.
    """

    reads_training_images = False

    def __init__(
        self,
        task: Task,
        builder: Builder,
        runs: Sequence[str],
        trust: bool,
        tune: bool,
        score: str,
        members: Sequence[dict[str, Any]] = (),
    ) -> None:
        super().__init__(task)
        if builder.restoring:
            self._members = [builder.predictor(recipe) for recipe in members]
        else:
            self._members, self.members_seen = load_members(runs, trust=trust)
        if len(self._members) < 2 or any(member.task != task for member in self._members):
            raise MedcapError("An ensemble needs two or more runs, all for concepts or all for captions.")
        self.members = nn.ModuleList(self._members)
        self.holds_training_data = any(member.holds_training_data for member in self._members)
        self.tune, self.score, self.saw_validation = tune, score, not tune
        self.weights, self.size_factor = np.full(len(self._members), 1 / len(self._members)), 1.0

    def saved_settings(self) -> dict[str, Any]:
        return {"runs": [], "members": [member.recipe for member in self._members]}

    def get_extra_state(self) -> Any:
        return {"weights": self.weights.tolist(), "size_factor": self.size_factor}

    def set_extra_state(self, state: Any) -> None:
        self.weights, self.size_factor = np.array(state["weights"]), state["size_factor"]

    def needs(self) -> list[Need]:
        return [need for member in self._members for need in member.needs()]

    def fit(self, train: Examples, val: Examples) -> None:
        """The members are already fitted."""

    def calibrate(self, val: Examples) -> None:
        if not self.tune:
            return
        ballots = [
            ballot for batch in val.map(self._ballots, "Predicting with the members") for ballot in batch
        ]
        self.weights, self.size_factor = val.world.on_rank_zero(lambda: self._tuned(ballots, val))

    def _tuned(self, ballots: Sequence[Ballot], val: Examples) -> tuple[NDArray[np.float64], float]:
        def quality(counts: NDArray[np.float64], factor: float) -> float:
            answers = [ballot.combine(counts / counts.sum(), factor).answer for ballot in ballots]
            return score_records(
                self.score, self.task, val.records, answers, skip_empty=val.skip_empty, rules=val.rules
            )

        counts, tried = np.zeros(len(self._members)), [(quality(self.weights, 1.0), self.weights)]
        for _ in range(ROUNDS):
            options = ((quality(option, 1.0), option) for option in counts + np.eye(len(counts)))
            tried.append(max(options, key=lambda pair: pair[0]))
            counts = tried[-1][1]
        counts = max(tried, key=lambda pair: pair[0])[1]
        if self.task != "concepts":
            return counts / counts.sum(), self.size_factor
        return counts / counts.sum(), max(SIZE_FACTORS, key=lambda factor: quality(counts, factor))

    def predict(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        return [ballot.combine(self.weights, self.size_factor) for ballot in self._ballots(features, explain)]

    def _ballots(self, features: Features, explain: bool = False) -> list[Ballot]:
        parts, ends = features.split(), accumulate((len(m.needs()) for m in self._members), initial=0)
        said = [
            member.predict(Features.join(features.size, parts[first:end]), explain=explain)
            for member, (first, end) in zip(self._members, pairwise(ends), strict=True)
        ]
        return [Ballot(predictions, self.task) for predictions in zip(*said, strict=True)]
