"""An ensemble of trained runs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray
from torch import nn

from medcap.contracts import Prediction, Task
from medcap.errors import MedcapError, listing
from medcap.features.examples import Examples, Need
from medcap.inference.builder import Builder
from medcap.inference.checkpoint import Checkpoint
from medcap.inference.heads import Head, with_answers
from medcap.inference.predictor import Predictor
from medcap.inference.predictors.claims import ClaimPredictor
from medcap.inference.predictors.classifier import Classifier
from medcap.inference.slice_pooling import SlicePooling
from medcap.models import Features
from medcap.scoring.registry import build_scorer
from medcap.targets import column_kind_of, score_called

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
            self.support = np.array(
                [[confidences.get(concept, 0.0) for concept in self.concepts] for confidences in rated]
            )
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


class EnsemblePredictor(Classifier):
    """A weighted vote. It gives the members' mean number of concepts times a factor, so a normal study can stay empty.

    With `tune`, that factor and the members' weights are chosen on validation by greedy forward selection.
    Each further column mixes the members' answers with weights of its own, which its head chooses.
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
        risk: float | None = None,
    ) -> None:
        if builder.restoring:
            loaded = [builder.predictor(recipe) for recipe in members]
        else:
            loaded = [Checkpoint.open(run).predictor(trust=trust) for run in runs]
        if len(loaded) < 2 or any(member.task != task for member in loaded):
            raise MedcapError("An ensemble needs two or more runs, all for concepts or all for captions.")
        super().__init__(task, None, _shared_columns(loaded), loaded[0].targets.has_labels, risk)
        self._members, self.members = loaded, nn.ModuleList(loaded)
        self.holds_training_data = any(member.holds_training_data for member in loaded)
        self.tune, self.score = tune, score
        self.weights, self.size_factor = np.full(len(loaded), 1 / len(loaded)), 1.0
        self.column_weights = [self.weights.tolist() for _ in self.heads]
        first = next((member for member in loaded if member.needs()), loaded[0])
        if known := first.familiarity:  # A sample of its own would cost a pass over training images.
            self.familiarity = replace(known, parts=known.parts or len(first.needs()))

    def saved_settings(self) -> dict[str, Any]:
        return {"runs": [], "members": [member.recipe for member in self._members]}

    def get_extra_state(self) -> Any:
        state = {"weights": self.weights.tolist(), "size_factor": self.size_factor}
        return state | {"choice_weights": self.column_weights}

    def set_extra_state(self, state: Any) -> None:
        self.weights, self.size_factor = np.array(state["weights"]), state["size_factor"]
        self.column_weights = state.get("choice_weights", [])

    def needs(self) -> list[Need]:
        return [need for member in self._members for need in member.needs()]

    def poolings(self) -> list[SlicePooling | None]:
        return [pooling for member in self._members for pooling in member.poolings()]

    def fit(self, train: Examples, val: Examples) -> None:
        """Do nothing, because the members are already fitted."""

    def known_labels(self) -> list[str]:
        known = [member.known_labels() for member in self._members]
        return (
            list({name.upper(): name for member_labels in known for name in member_labels}.values())
            if all(known)
            else []
        )

    def calibrate_proposals(self, val: Examples) -> None:
        if not self.tune:
            return
        val = self.informative(val)
        ballots = [
            ballot for batch in val.map(self._ballots, "Predicting with the members") for ballot in batch
        ]
        if self.targets.has_labels:
            self.weights, self.size_factor = val.world.on_rank_zero(lambda: self._tuned(ballots, val))
        for at, head in enumerate(self.heads):
            rated, codes = _rated(head, ballots), head.codes(record.values for record in val.records)
            if (known := ~codes.isnan()).any():
                self.column_weights[at] = head.mixing_weights(rated[known.numpy()], codes[known]).tolist()
            head.calibrate(head.mixed(rated @ self.column_weights[at]), codes)

    def _tuned(self, ballots: Sequence[Ballot], val: Examples) -> tuple[NDArray[np.float64], float]:
        main = self.targets_on(val).main
        # The number of concepts, which is tuned here, changes neither a column's score nor AUROC.
        is_of_others = (column_kind_of(self.score) and self.heads) or score_called(
            self.score
        ).needs_confidences
        score = main.score(main.default_scores[0] if is_of_others else self.score)

        def quality(counts: NDArray[np.float64], factor: float) -> float:
            found = [ballot.combine(counts / counts.sum(), factor) for ballot in ballots]
            return score.merit(score.mean(val.records, found))

        counts, tried = np.zeros(len(self._members)), [(quality(self.weights, 1.0), self.weights)]
        for _ in range(ROUNDS):
            options = ((quality(option, 1.0), option) for option in counts + np.eye(len(counts)))
            tried.append(max(options, key=lambda pair: pair[0]))
            counts = tried[-1][1]
        counts = max(tried, key=lambda pair: pair[0])[1]
        if self.task != "concepts":
            return counts / counts.sum(), self.size_factor
        return counts / counts.sum(), max(SIZE_FACTORS, key=lambda factor: quality(counts, factor))

    def propose(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        ballots = self._ballots(features, explain)
        found = [ballot.combine(self.weights, self.size_factor) for ballot in ballots]
        pairs = zip(self.heads, self.column_weights, strict=True)
        return with_answers(
            self.heads, found, (head.mixed(_rated(head, ballots) @ weights) for head, weights in pairs)
        )

    def probabilities(self, features: Features, labels: Sequence[str]) -> NDArray[np.float32] | None:
        """The members' weighted mean. A ballot would lack the labels that no member has among its likeliest."""
        rated = [member.probabilities(part, labels) for member, part in self._shares(features)]
        if len(whole := [rows for rows in rated if rows is not None]) < len(rated):
            return super().probabilities(features, labels)
        return np.tensordot(self.weights, whole, 1).astype(np.float32)

    def _shares(self, features: Features) -> list[tuple[Predictor, Features]]:
        """Each member, with the features that it reads."""
        parts, ends = features.split(), accumulate((len(m.needs()) for m in self._members), initial=0)
        pairs = zip(self._members, pairwise(ends), strict=True)
        return [(member, Features.join(features.size, parts[first:end])) for member, (first, end) in pairs]

    def _ballots(self, features: Features, explain: bool = False) -> list[Ballot]:
        said = [
            (member.propose if _abstains(member) else member.predict)(part, explain=explain)
            for member, part in self._shares(features)
        ]
        return [Ballot(predictions, self.task) for predictions in zip(*said, strict=True)]


def kept_risk(predictor: Predictor) -> float | None:
    """The risk that a model keeps to by abstaining, if any."""
    if isinstance(predictor, ClaimPredictor):
        return predictor.risk
    return predictor.abstention.risk if isinstance(predictor, Classifier) and predictor.abstention else None


def _abstains(member: Predictor) -> TypeGuard[Classifier]:
    return isinstance(member, Classifier) and member.abstention is not None


def _rated(head: Head, ballots: Sequence[Ballot]) -> NDArray[np.float64]:
    """[records, outputs, members]: what the members say of one further column."""
    rated = np.array([[head.ballot(found) for found in ballot.predictions] for ballot in ballots])
    return np.ascontiguousarray(rated.transpose(0, 2, 1))


def _shared_columns(members: Sequence[Predictor]) -> list[dict[str, Any]]:
    """The members' further columns, each with all that any of them has learnt of it."""
    each = [member.targets for member in members]
    if len({(targets.has_labels, frozenset(targets.kinds.items())) for targets in each}) > 1:
        outputs = {listing(["labels"] * targets.has_labels + sorted(targets.names), 1000) for targets in each}
        raise MedcapError(
            f"These runs predict different things: {'; '.join(sorted(outputs))}. "
            f"Combine runs with the same {each[0].columns_title}, all with labels or all without."
        )
    found = {column.name: column for column in each[0].columns}
    for column in (column for targets in each[1:] for column in targets.columns):
        found[column.name] = found[column.name].joined(column)
    return [column.stored() for column in found.values()]
