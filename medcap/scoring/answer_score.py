"""Scores of an image's whole answer: its set of concepts, or its caption."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from PIL.Image import Image

from medcap.contracts import Answer, Prediction, Record, Truth
from medcap.errors import MedcapError, require
from medcap.scoring.gain import gain_shares, gain_with_interval
from medcap.scoring.intervals import (
    UNDEFINED,
    Groups,
    exact_mean,
    mean_with_interval,
    paired_difference,
    stored,
)
from medcap.scoring.overlap import concept_set
from medcap.scoring.pair_scorer import Floats, PairScorer
from medcap.scoring.score import GAP, SUFFIXES, Blind, Score
from medcap.scoring.similarity import MEDIMAGEINSIGHTS
from medcap.scoring.unknowns import KnownLabelsOnly, Unknown
from medcap.text.claims import Vocabulary, load_vocabulary


@dataclass(frozen=True)
class ScoreRules:
    edition: int | None = None
    """Decides secondary F1's concepts and BERTScore's idf weights. None means the latest rules, extended to
    captions in any script and to accented letters."""
    bertscore_model: str = "microsoft/deberta-xlarge-mnli"
    bertscore_layer: int | None = None
    """None means the layer that the `bert-score` package has tuned for the model."""
    device: str | None = field(default=None, compare=False)
    """Where a score's model runs. None means a GPU if there is one."""
    claim_vocabulary: Vocabulary | None = None
    """None means the built-in one."""
    bleurt_model: str = "lucadiliello/BLEURT-20-D12"
    similarity_model: str = MEDIMAGEINSIGHTS
    trust: bool = False
    """Whether the similarity model may run code that comes with it."""
    open_image: Callable[[str], Image] | None = None
    """Gives the picture of an id, for similarity."""

    @property
    def vocabulary(self) -> Vocabulary:
        return self.claim_vocabulary or load_vocabulary()


LATEST = ScoreRules()


@dataclass(frozen=True, kw_only=True)
class AnswerScore(Score):
    """A score that compares each answer with a truth, and can do so for any pair. That gives it an image gain.

    Attributes:
        build: Makes the `PairScorer` from the truths, the answers and the rules.
        truth_of: Takes the truth from a record.
        covers: Whether an image with this truth takes part. Without it, `skip_empty` decides.
        unordered: Whether the order of an answer's concepts makes no difference.
        extra: The module that it imports, if that comes with the extra of this score's name.
        not_for_selection: Why it cannot choose a checkpoint, if it cannot.
        skip_empty: Whether it leaves out images whose truth is empty.
        rules: The edition's rules, and the models that some scores run.
    """

    build: Callable[[Sequence[Truth], Sequence[Any], ScoreRules], PairScorer]
    truth_of: Callable[[Record], Truth | None]
    covers: Callable[[Truth, ScoreRules], bool] | None = None
    unordered: bool = False
    extra: str | None = None
    not_for_selection: str | None = None
    skip_empty: bool = False
    rules: ScoreRules = LATEST

    def check_installed(self) -> None:
        if self.extra is not None:
            require(self.extra, self.name, self.title)

    def scorer(self, truth: Sequence[Truth], answers: Sequence[Answer]) -> PairScorer:
        self.check_installed()
        return self.build(truth, answers, self.rules)

    def counts(self, truth: Truth) -> bool:
        """Whether an image with this truth takes part in the score."""
        return self.covers(truth, self.rules) if self.covers else bool(truth) or not self.skip_empty

    def truth(self, record: Record) -> Truth | None:
        return self.truth_of(record)

    def values(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> Floats:
        return self._of_records(records, predictions).by_image()

    def mean(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> float:
        return self._of_records(records, predictions).mean()

    def blind_prediction(self, blind: Blind) -> Prediction | None:
        if (answer := blind.get(self.name)) is None:
            return None
        return Prediction(caption=answer) if isinstance(answer, str) else Prediction(concepts=tuple(answer))

    def _of_records(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> "ScoredAnswers":
        truth, answers = list(map(self.truth_of, records)), [found.answer for found in predictions]
        groups, unknown = [record.group for record in records], [record.unknown for record in records]
        return ScoredAnswers(self, truth, answers, None, groups, unknown)


class ScoredAnswers:
    """One score of the images that it covers. They are sorted, so that row order cannot change the result.

    Args:
        truth: Each image's truth, or None where that is not known.
        blind: The image-blind answer, for the baseline.
        groups: Each image's patient or article, for the intervals.
        unknown: Each image's labels that are neither present nor absent.
    """

    def __init__(
        self,
        score: AnswerScore,
        truth: Sequence[Truth | None],
        answers: Sequence[Answer],
        blind: Answer | None = None,
        groups: Groups | None = None,
        unknown: Unknown | None = None,
    ) -> None:
        if len(truth) != len(answers):
            raise ValueError(f"{len(truth)} truths cannot be scored against {len(answers)} answers.")
        self.score, self.total = score, len(truth)
        counted = {
            at: wanted for at, wanted in enumerate(truth) if wanted is not None and score.counts(wanted)
        }
        groups, unknown = groups or [None] * len(truth), unknown or [()] * len(truth)
        self.places = sorted(
            counted, key=lambda at: (counted[at], answers[at], groups[at] or "", sorted(unknown[at]))
        )
        self.groups = [groups[place] for place in self.places]
        self.images = np.arange(len(self.places))
        self.values: Floats = np.zeros(0)
        if not self.places:
            return
        given = [canonical(answers[place]) if score.unordered else answers[place] for place in self.places]
        kinds = list(dict.fromkeys(given if blind is None else [*given, blind]))
        index = {answer: position for position, answer in enumerate(kinds)}
        self.answers = np.array([index[answer] for answer in given])
        self.blind = None if blind is None else np.full(len(given), index[blind])
        build = partial(score.scorer, [counted[place] for place in self.places])
        masks = [unknown[place] for place in self.places]
        masked = any(masks) and not isinstance(kinds[0], str)
        self.scorer = KnownLabelsOnly(build, kinds, masks) if masked else build(kinds)
        self.values = self.scorer(self.images, self.answers)

    def by_image(self) -> Floats:
        """Each image's score in the order given, or NaN where the score leaves the image out."""
        values = np.full(self.total, np.nan)
        values[self.places] = self.values
        return values

    def mean(self) -> float:
        if not self.places:
            raise MedcapError(
                f"{self.score.name} leaves out all {self.total:,} images, because none has a true label that it "
                "covers. Check the labels, or choose another score."
            )
        return exact_mean(self.values)

    def figures(self) -> dict[str, Any]:
        """Its entries in `metrics.json`. They are None if the score leaves out every image."""
        score = self.score
        keys, count = [score.name + suffix for suffix in SUFFIXES], {score.count_key: len(self.places)}
        found: dict[str, Any] = dict.fromkeys(keys) | {key: size for key, size in count.items() if key}
        found |= stored(score.name + GAP, UNDEFINED)
        if not self.places:
            return found
        estimate, gain = mean_with_interval(self.values, self.groups, score.bounds), (0.0, 0.0, 0.0)
        if (self.answers != self.answers[0]).any():  # Shuffling equal answers changes nothing.
            shares = gain_shares(self.scorer, self.answers, self.values)
            gain = gain_with_interval(
                shares, self.values, self.groups, score.bounds, lower_is_better=score.lower_is_better
            )
        baseline = math.nan
        if self.blind is not None:
            baseline = exact_mean(blind := self.scorer(self.images, self.blind))
            found |= stored(
                score.name + GAP, paired_difference(self.values, blind, self.groups, score.bounds)
            )
        figures = zip(keys, (*estimate, *gain, baseline), strict=True)
        found |= {key: value for key, value in figures if not math.isnan(value)}
        parts = self.scorer.parts(self.images, self.answers)
        return found | {key: exact_mean(values) for key, values in parts.items()}


def canonical(answer: Answer) -> Answer:
    """The answer without what makes no difference: spacing, and the case and order of concepts."""
    return " ".join(answer.split()) if isinstance(answer, str) else tuple(concept_set(answer))
