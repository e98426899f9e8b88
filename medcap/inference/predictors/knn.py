"""Retrieval: an answer made from those of the most similar training images."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from medcap.contracts import Neighbour, Prediction, Task
from medcap.errors import MedcapError, check_range
from medcap.features.examples import Examples
from medcap.inference.heads import with_answers
from medcap.inference.memory import Memory
from medcap.inference.predictor import Columns
from medcap.inference.predictors.classifier import Classifier
from medcap.models import Encoder, Features
from medcap.search import ConsensusSearch, ExpectedF1Search, Search
from medcap.search.consensus import most_central

log = logging.getLogger(__name__)
TUNING_IMAGES = 4096


class Nearest(NamedTuple):
    """One image's nearest training records, nearest first."""

    neighbours: tuple[Neighbour, ...]
    """Among those that have concepts or captions."""
    voters: list[list[int]]
    """For each further column, the places in the memory of those that have a value."""


class KnnPredictor(Classifier):
    """k nearest neighbours. `k` is a number, or a list from which `score` on validation chooses.

    With no search, it gives the neighbours' most central caption by ROUGE-1, or their r commonest concepts, r being
    their mean count. Each further column is voted on by the k nearest records that have a value for it.
    """

    kinds = ("pooled",)
    holds_training_data = True
    calibrated = ("count", *Classifier.calibrated)
    calibrates_heads = True
    count: Tensor

    def __init__(
        self,
        task: Task,
        encoder: Encoder,
        k: int | Sequence[int],
        score: str,
        search: Search | None = None,
        columns: Columns = (),
        has_labels: bool = True,
        risk: float | None = None,
    ) -> None:
        super().__init__(task, encoder, columns, has_labels, risk)
        sizes = list(k) if isinstance(k, Sequence) else [k]
        if not sizes or any(type(size) is not int or size < 1 for size in sizes):
            raise MedcapError(f"model.k={k} is not valid. Give a whole number from 1, or a list of them.")
        # Every pair of the neighbours' captions is scored.
        check_range("model.k", max(sizes), 1, 1024 if task == "captions" else 10_000)
        if search is not None and not (
            isinstance(search, ExpectedF1Search | ConsensusSearch) and task in search.tasks
        ):
            raise MedcapError(
                "model=knn cannot use this search. Leave search= out, or use search=expected_f1 for concepts "
                "and search=consensus for captions."
            )
        self.sizes, self.score, self.search = sorted(set(sizes)), score, search
        self.memory = Memory(task, encoder.spec, self.kinds)
        self.register_buffer("count", torch.tensor(self.sizes[0]))

    def fit(self, train: Examples, val: Examples) -> None:
        self.memory.fit(self.informative(train))
        self.__dict__.pop("_codes", None)

    def shuffle_cases(self) -> None:
        self.memory.shuffle()
        self.__dict__.pop("_codes", None)

    @cached_property
    def _codes(self) -> list[Tensor]:
        """For each further column, the codes of the stored records."""
        return [
            head.codes(self.memory.values.get(name, {}) for name in self.memory.ids) for head in self.heads
        ]

    def calibrate_proposals(self, val: Examples) -> None:
        if len(self.sizes) == 1 and not self.heads:
            return
        val, ids = self.informative(val).sample(TUNING_IMAGES), self.memory.ids
        batches = val.map(lambda features: self._nearest(features, self.sizes[-1] + 1), "Finding neighbours")
        # A model that was fitted on validation too must not be tuned on finding each image itself.
        others = [
            Nearest(
                tuple(neighbour for neighbour in neighbours if neighbour.id != record.id) or neighbours,
                [[place for place in places if ids[place] != record.id] for places in voters],
            )
            for record, (neighbours, voters) in zip(val.records, chain.from_iterable(batches), strict=True)
        ]

        def quality(count: int) -> float:
            score = self.targets_on(val).score(self.score)
            return score.merit(score.mean(val.records, self._predictions(others, count)))

        if len(self.sizes) > 1:
            self.count.fill_(val.world.on_rank_zero(lambda: max(self.sizes, key=quality)))
            log.info("Validation chose k=%d.", int(self.count))
        for head, outputs in zip(self.heads, self._votes(others, int(self.count)), strict=True):
            head.calibrate(outputs, head.codes(record.values for record in val.records))

    def propose(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        nearest = self._nearest(features, count := int(self.count))
        pairs = zip(self._predictions(nearest, count), nearest, strict=True)
        columns = self.targets.columns
        return [
            replace(found, neighbours=self.memory.with_values(near.neighbours, columns))
            for found, near in pairs
        ]

    def known_labels(self) -> list[str]:
        truths = self.memory.truths if self.task == "concepts" else ()
        return sorted({name.upper(): name for truth in truths for name in truth}.values())

    def answer(self, neighbours: Sequence[Neighbour]) -> Prediction:
        """The concepts or the caption that one image's neighbours give. They come nearest first."""
        return self._concepts(neighbours) if self.task == "concepts" else self._caption(neighbours)

    def _nearest(self, features: Features, count: int) -> list[Nearest]:
        if self.search is not None:
            self.search.make_room(max(map(len, self.memory.truths)))
        similarities: Tensor = self.memory(features)

        def without(absent: Tensor) -> tuple[Tensor, int]:
            hidden = similarities.masked_fill(absent.to(similarities.device), -2)
            return hidden, min(count, len(absent) - int(absent.sum()))

        labelled = similarities, count
        if self.targets.has_labels and self.memory.unlabelled:
            absent = torch.zeros(len(self.memory), dtype=torch.bool)
            labelled = without(absent.index_fill_(0, torch.tensor(self.memory.unlabelled), True))
        voters = [torch.topk(*without(codes.isnan())).indices.tolist() for codes in self._codes]
        return [
            Nearest(neighbours, places)
            for neighbours, *places in zip(self.memory.nearest(*labelled), *voters, strict=True)
        ]

    def _predictions(self, nearest: Sequence[Nearest], count: int) -> list[Prediction]:
        answers = [self.answer(found.neighbours[:count]) for found in nearest]
        return with_answers(self.heads, answers, self._votes(nearest, count))

    def _votes(self, nearest: Sequence[Nearest], count: int) -> list[Tensor]:
        """Each further column's outputs."""
        pairs = enumerate(zip(self.heads, self._codes, strict=True))
        return [
            head.vote(codes, [near.voters[at][:count] for near in nearest]) for at, (head, codes) in pairs
        ]

    def _caption(self, neighbours: Sequence[Neighbour]) -> Prediction:
        captions = [str(neighbour.answer) for neighbour in neighbours]
        score = self.search.score if isinstance(self.search, ConsensusSearch) else "rouge1"
        return Prediction(caption=captions[most_central(captions, score)])

    def _concepts(self, neighbours: Sequence[Neighbour]) -> Prediction:
        spellings: dict[str, str] = {}
        spelt = ((spellings.setdefault(name.upper(), name) for name in found.answer) for found in neighbours)
        sets = [list(dict.fromkeys(concepts)) for concepts in spelt]
        votes = Counter(concept for concepts in sets for concept in concepts)
        shares = {concept: count / len(sets) for concept, count in votes.items()}
        doubters: dict[str, list[list[str]]] = {}
        for found, concept_list in zip(neighbours, sets, strict=True):
            for key in spellings.keys() & map(str.upper, self.memory.unknown.get(found.id, ())):
                doubters.setdefault(spellings[key], []).append(concept_list)
        # Where a concept is unknown, it is taken to be as common as among the neighbours that know.
        for concept, doubting in sorted(doubters.items()):
            shares[concept] = votes[concept] / max(len(sets) - len(doubting), votes[concept])
            for concept_list in doubting[: round(shares[concept] * len(doubting))]:
                concept_list.append(concept)
        ranked = sorted(
            shares, key=lambda concept: -shares[concept]
        )  # Ties go to the nearer image's concept.
        if isinstance(self.search, ExpectedF1Search):
            chosen = self.search.from_sets(sets)[0]
        else:
            chosen = ranked[: int(sum(map(len, sets)) / len(sets) + 0.5)]
        return Prediction(
            concepts=tuple(chosen), confidences={concept: shares[concept] for concept in ranked}
        )
