"""Captions put together from the phrases of similar training images."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from scipy import sparse
from torch import Tensor

from medcap.contracts import Prediction, Task, Truth
from medcap.errors import MedcapError, check_range
from medcap.features.examples import Examples
from medcap.inference.claim_head import ClaimHead
from medcap.inference.predictor import Predictor
from medcap.inference.ridge import KernelRidge
from medcap.inference.sureness import Sureness
from medcap.models import Encoder, Features
from medcap.scoring.pair_scorer import Floats
from medcap.scoring.terms import Terms, training_terms
from medcap.search.cautious import CautiousWriter
from medcap.search.composing import WITNESSES, Composer
from medcap.search.drafts import Draft, DraftScorer
from medcap.targets import Caption
from medcap.text.claims import Claim
from medcap.text.phrases import PhraseBook, Role

log = logging.getLogger(__name__)
WIDENINGS = (1, 2, 4)
SHOWN_NEIGHBOURS = 5
LEAST_READ_SHARE = 0.1
TRIAL_IMAGES = 32
NOTHING_SURE = "Medical image."
CHECKED_FACETS = ("modality", "plane", "region", "side")


class PhrasePredictor(Predictor):
    """Estimates each word's value by kernel ridge regression, then joins phrases that contain the best words.

    If the neighbours' phrases make no sentence it tries more neighbours. A stock caption, which several neighbours
    share, also competes whole, since a composed sentence has one form and repeats no word. With `min_probability`, a
    phrase may name only a modality, plane, region or side that likely.

    Without `guess_findings`, the regression also scores the captions' statements, and a caption has only neutral words
    and sure statements. With it any phrase will do, and the last resort is a neighbour's whole caption. It is on by
    default here, and off in the config, because a stored recipe that lacks the key guessed.
    """

    holds_training_data = True
    learns = (Caption,)
    alternative = "model=kernel"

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
        guess_findings: bool = True,
    ) -> None:
        super().__init__(task, encoder)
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
        self.guess_findings = guess_findings
        self.sureness: Sureness | None = None

    @cached_property
    def composer(self) -> Composer:
        book = PhraseBook(self.head.memory.truths, accents=self.terms.accents)
        return Composer(book, self.width, self.fluency)

    @cached_property
    def writer(self) -> CautiousWriter:
        assert self.sureness is not None
        truths, reader = self.head.memory.truths, self.sureness.reader
        return CautiousWriter(truths, reader, self.width, self.fluency, accents=self.terms.accents)

    def fit(self, train: Examples, val: Examples) -> None:
        truths = train.truths(self.task)
        self.terms = training_terms(truths, self.min_count)
        self._forget_phrases()
        if self.claims is not None:
            self.claims.fit(train)
        if self.guess_findings:
            self._fit_to_guess(train, truths)
        else:
            self._fit_to_be_sure(train, truths)

    def _fit_to_be_sure(self, train: Examples, truths: Sequence[Truth]) -> None:
        self.sureness = Sureness.of(truths, train.rules.vocabulary)
        made, length = self.sureness.targets(truths), self.terms.typical_length
        # A statement is scaled to a word's value, so that it weighs no more in the choice of the penalty.
        rows, scores = self.head.fit(train, sparse.hstack([self.terms.values(truths), made / length], "csr"))
        self.sureness.calibrate(self._parts(scores)[1], made[rows].toarray())
        captions = [found.caption for found in self.predict_all(train.sample(TRIAL_IMAGES))]
        if captions.count(NOTHING_SURE) > len(captions) / 2:
            raise MedcapError(
                "model=phrases has nothing to say of most training images: it is sure of none of their captions' "
                'sentences, and finds no opening such as "CT of the chest". It knows radiology in English. Put '
                "your captions' modalities and regions in claim_vocabulary=FILE, give more images, or "
                "add model.guess_findings=true if the captions may state findings that are not there."
            )

    def _fit_to_guess(self, train: Examples, truths: Sequence[Truth]) -> None:
        self.sureness = None
        self.head.fit(train, self.terms.values(truths))
        kinds = self.composer.book.kinds
        read = sum(any(kind.role is Role.VERB for kind in caption_kinds) for caption_kinds in kinds)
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
        values, scores = self._parts(self.head(features))
        judges = (DraftScorer(self.terms, word_values) for word_values in values)
        rated = self.claims(features) if self.claims is not None else [{}] * features.size
        likely = (partial(self._is_likely, confidences) for confidences in rated)
        if self.sureness is None:
            captions = map(self._guess, judges, nearest, likely)
        else:
            captions = map(self._sure_caption, judges, nearest, map(self.sureness, scores), likely)
        return [
            Prediction(caption=text, neighbours=neighbours)
            for text, neighbours in zip(captions, shown, strict=True)
        ]

    def _parts(self, estimates: Tensor) -> tuple[Floats, Floats]:
        """The regression's values of the words, and its scores of the statements."""
        rows, words = estimates.double().cpu().numpy(), len(self.terms.columns)
        return rows[:, :words], rows[:, words:] * self.terms.typical_length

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

    def _sure_caption(
        self, judge: DraftScorer, nearest: list[int], sure: frozenset[str], likely: Callable[[str], bool]
    ) -> str:
        truths = [self.head.memory.truths[row] for row in nearest]
        captions = (
            self.writer(judge, truths[: self.neighbours * factor], sure, likely) for factor in WIDENINGS
        )
        return next(filter(None, captions), NOTHING_SURE)

    def _guess(self, judge: DraftScorer, nearest: list[int], allowed: Callable[[str], bool]) -> str:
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
        return self.terms._asdict() | ({"sureness": self.sureness.to_dict()} if self.sureness else {})

    def set_extra_state(self, state: Any) -> None:
        self.terms = Terms(**{key: value for key, value in state.items() if key != "sureness"})
        self.sureness = Sureness.from_dict(state["sureness"]) if "sureness" in state else None
        self._forget_phrases()

    def _forget_phrases(self) -> None:
        self.__dict__.pop("composer", None)
        self.__dict__.pop("writer", None)
