"""Captions put together from the phrases of similar training images."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from medcap.contracts import Prediction, Task
from medcap.errors import MedcapError
from medcap.features.examples import Examples
from medcap.inference.claim_head import ClaimHead
from medcap.inference.predictors.base import Predictor
from medcap.inference.ridge import KernelRidge
from medcap.models import Encoder, Features
from medcap.ranges import check_range
from medcap.scoring.terms import Terms, training_terms
from medcap.search.composing import WITNESSES, Composer
from medcap.search.drafts import Draft, Judge
from medcap.text.claims import Claim
from medcap.text.phrases import PhraseBook, Role

log = logging.getLogger(__name__)
WIDENINGS = (1, 2, 4)
SHOWN_NEIGHBOURS = 5
LEAST_READ_SHARE = 0.1
CHECKED_FACETS = ("modality", "plane", "region", "side")


class PhrasePredictor(Predictor):
    """Estimates each word's value by kernel ridge regression, then joins phrases that contain the best words.

    If the neighbours' phrases make no sentence it tries more neighbours, and finally returns a whole caption.
    A stock caption, which several neighbours share, also competes whole, since a composed sentence has one form and
    repeats no word. With `min_probability`, a phrase may name only a modality, plane, region or side that likely.
    """

    holds_training_data = True

    def __init__(
        self,
        task: Task,
        encoder: Encoder,
        min_count: int,
        penalty: float | Sequence[float],
        landmarks: int,
        neighbours: int,
        width: int,
        fluency: float,
        min_probability: float | None = None,
    ) -> None:
        super().__init__(task, encoder)
        if task != "captions":
            raise MedcapError(
                "model=phrases writes captions. Use task=captions, or for concepts model=kernel."
            )
        check_range("model.min_count", min_count, 1, 100_000)
        check_range("model.neighbours", neighbours, 1, 100_000)
        check_range("model.width", width, 1, 1024)
        check_range("model.fluency", fluency, 0, 1_000_000)
        check_range("model.min_probability", min_probability, 0, 1)
        self.min_count, self.neighbours, self.width, self.fluency = min_count, neighbours, width, fluency
        self.head = KernelRidge(task, encoder.spec, penalty, landmarks)
        self.kinds = self.head.kinds
        self.terms = Terms([], 1.0)
        self.min_probability = min_probability or 0.0
        self.claims = ClaimHead(encoder.spec, min_count, CHECKED_FACETS) if min_probability else None

    @cached_property
    def composer(self) -> Composer:
        book = PhraseBook(self.head.memory.truths, accents=self.terms.accents)
        return Composer(book, self.width, self.fluency)

    def fit(self, train: Examples, val: Examples) -> None:
        truths = train.truths(self.task)
        self.terms = training_terms(truths, self.min_count)
        self.head.fit(train, self.terms.values(truths))
        if self.claims is not None:
            self.claims.fit(train)
        self.__dict__.pop("composer", None)
        kinds = self.composer.book.kinds
        read = sum(any(kind.role is Role.VERB for kind in own) for own in kinds)
        if read < LEAST_READ_SHARE * len(kinds):
            log.warning(
                'Only %d of %d training images have a caption such as "CT of the chest showing a mass", so most '
                "answers will be other images' whole captions. Try model=pretrained_lm for this data.",
                read,
                len(kinds),
            )

    def predict(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        memory = self.head.memory
        similarities = memory(features)
        nearest = similarities.topk(min(self.neighbours * WIDENINGS[-1], len(memory))).indices.tolist()
        shown = memory.nearest(similarities, SHOWN_NEIGHBOURS)
        judges = (Judge(self.terms, values) for values in self.head(features).double().cpu().numpy())
        rated = self.claims(features) if self.claims is not None else [{}] * features.size
        captions = map(self._caption, judges, nearest, (partial(self._is_likely, own) for own in rated))
        return [Prediction(caption=text, neighbours=own) for text, own in zip(captions, shown, strict=True)]

    def _is_likely(self, probabilities: Mapping[Claim, float], text: str) -> bool:
        """Whether each claim is likely, or a kind or part of what is: the liver, in a picture of the abdomen."""
        if self.claims is None:
            return True
        lineage = self.claims.vocabulary.lineage
        return all(
            any(
                probabilities.get(Claim(facet, kind), 0) >= self.min_probability
                for kind in lineage(facet, value)
            )
            for facet, value, status, *_ in self.claims.read(text).claims
            if facet in CHECKED_FACETS and status == "affirmed"
        )

    def _caption(self, judge: Judge, nearest: list[int], allowed: Callable[[str], bool]) -> str:
        whole = Counter(text for row in nearest[: self.neighbours] for text in self.head.memory.truths[row])
        sentences = (
            self.composer(judge, nearest[: self.neighbours * factor], allowed) for factor in WIDENINGS
        )
        sentence = next(filter(None, sentences), None)
        stock = [text for text, count in whole.items() if count >= WITNESSES and allowed(text)]
        options = [*stock, sentence] if sentence else list(filter(allowed, whole)) or list(whole)
        return max(options, key=lambda text: judge.score(Draft(tail=text)))

    def shuffle_cases(self) -> None:
        """Its head moves the captions, which the composer knows by their places."""
        self.__dict__.pop("composer", None)

    def get_extra_state(self) -> Any:
        return self.terms._asdict()

    def set_extra_state(self, state: Any) -> None:
        self.terms = Terms(**state)
        self.__dict__.pop("composer", None)
