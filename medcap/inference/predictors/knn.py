"""Retrieval: an answer made from those of the most similar training images."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from medcap.contracts import Neighbour, Prediction, Task
from medcap.errors import MedcapError
from medcap.features.examples import Examples
from medcap.inference.memory import Memory, informative
from medcap.inference.predictors.base import Predictor
from medcap.models import Encoder, Features
from medcap.ranges import check_range
from medcap.scoring import score_records
from medcap.search import ConsensusSearch, ExpectedF1Search, Search
from medcap.search.consensus import most_central

log = logging.getLogger(__name__)
TUNING_IMAGES = 4096


class KnnPredictor(Predictor):
    """k nearest neighbours. `k` is a number, or a list from which `score` on validation chooses.

    With no search, it gives the neighbours' most central caption by ROUGE-1, or their r commonest concepts, r being
    their mean count.
    """

    kinds = ("pooled",)
    holds_training_data = True
    calibrated = ("count",)
    count: Tensor

    def __init__(
        self, task: Task, encoder: Encoder, k: int | Sequence[int], score: str, search: Search | None = None
    ) -> None:
        super().__init__(task, encoder)
        choices = list(k) if isinstance(k, Sequence) else [k]
        if not choices or any(type(choice) is not int or choice < 1 for choice in choices):
            raise MedcapError(f"model.k={k} is not valid. Give a whole number from 1, or a list of them.")
        # Every pair of the neighbours' captions is scored.
        check_range("model.k", max(choices), 1, 1024 if task == "captions" else 10_000)
        if search is not None and not (
            isinstance(search, ExpectedF1Search | ConsensusSearch) and task in search.tasks
        ):
            raise MedcapError(
                "model=knn cannot use this search. Leave search= out, or use search=expected_f1 for concepts "
                "and search=consensus for captions."
            )
        self.choices, self.score, self.search = sorted(set(choices)), score, search
        self.memory = Memory(task, encoder.spec, self.kinds)
        self.register_buffer("count", torch.tensor(self.choices[0]))

    def fit(self, train: Examples, val: Examples) -> None:
        self.memory.fit(informative(train, self.task))

    def calibrate(self, val: Examples) -> None:
        if len(self.choices) == 1:
            return
        val = informative(val, self.task).sample(TUNING_IMAGES)
        batches = val.map(
            lambda features: self._nearest(features, self.choices[-1] + 1), "Finding neighbours"
        )
        # A model that was fitted on validation too must not be tuned on finding each image itself.
        others = [
            [neighbour for neighbour in nearest if neighbour.id != record.id] or list(nearest)
            for record, nearest in zip(val.records, (row for batch in batches for row in batch), strict=True)
        ]

        def quality(count: int) -> float:
            answers = [self.answer(neighbours[:count]).answer for neighbours in others]
            return score_records(
                self.score, self.task, val.records, answers, skip_empty=val.skip_empty, rules=val.rules
            )

        self.count.fill_(val.world.on_rank_zero(lambda: max(self.choices, key=quality)))
        log.info("Validation chose k=%d.", int(self.count))

    def predict(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        return [
            replace(self.answer(neighbours), neighbours=neighbours)
            for neighbours in self._nearest(features, int(self.count))
        ]

    def answer(self, neighbours: Sequence[Neighbour]) -> Prediction:
        """The prediction that one image's neighbours give. They come nearest first."""
        return self._concepts(neighbours) if self.task == "concepts" else self._caption(neighbours)

    def _nearest(self, features: Features, count: int) -> list[tuple[Neighbour, ...]]:
        if self.search is not None:
            self.search.make_room(max(map(len, self.memory.truths)))
        return self.memory.nearest(self.memory(features), count)

    def _caption(self, neighbours: Sequence[Neighbour]) -> Prediction:
        captions = [str(neighbour.answer) for neighbour in neighbours]
        score = self.search.score if isinstance(self.search, ConsensusSearch) else "rouge1"
        return Prediction(caption=captions[most_central(captions, score)])

    def _concepts(self, neighbours: Sequence[Neighbour]) -> Prediction:
        spellings: dict[str, str] = {}
        spelt = ((spellings.setdefault(name.upper(), name) for name in found.answer) for found in neighbours)
        sets = [list(dict.fromkeys(concepts)) for concepts in spelt]
        votes = Counter(concept for concepts in sets for concept in concepts)
        ranked = votes.most_common()  # Ties go to the nearer image's concept.
        if isinstance(self.search, ExpectedF1Search):
            chosen = self.search.from_sets(sets)[0]
        else:
            chosen = [concept for concept, _ in ranked[: int(votes.total() / len(sets) + 0.5)]]
        return Prediction(
            concepts=tuple(chosen), confidences={concept: count / len(sets) for concept, count in ranked}
        )
