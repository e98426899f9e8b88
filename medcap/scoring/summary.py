"""Scores for a whole split: per image, their mean, and the summary that `metrics.json` holds."""

import logging
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from medcap.contracts import Answer, Record, Task, Truth
from medcap.errors import MedcapError
from medcap.scoring.bleu import Bleu
from medcap.scoring.gain import gain_shares, gain_with_interval
from medcap.scoring.intervals import Groups, exact_mean, mean_with_interval, resampling
from medcap.scoring.overlap import concept_set
from medcap.scoring.pair_scorer import Floats
from medcap.scoring.registry import (
    CLAIM_SCORES,
    LATEST,
    LOWER_IS_BETTER,
    SCORES,
    ScoreRules,
    build_scorer,
    check_score,
    counts_image,
    default_scores,
    reads_any_script,
    score_bounds,
)
from medcap.scoring.unknowns import KnownLabelsOnly, Unknown
from medcap.text.scripts import is_latin, spaced

log = logging.getLogger(__name__)
SUFFIXES = ("", "_low", "_high", "_gain", "_gain_low", "_gain_high", "_baseline")


class _Scored:
    """One score of the images that it covers. They are sorted, so that row order cannot change the result."""

    def __init__(
        self,
        name: str,
        truth: Sequence[Truth],
        answers: Sequence[Answer],
        skip_empty: bool,
        rules: ScoreRules,
        blind: Answer | None = None,
        groups: Groups | None = None,
        unknown: Unknown | None = None,
    ) -> None:
        if len(truth) != len(answers):
            raise ValueError(f"{len(truth)} truths cannot be scored against {len(answers)} answers.")
        self.places = [
            place for place, wanted in enumerate(truth) if counts_image(name, wanted, skip_empty, rules)
        ]
        groups, unknown = groups or [None] * len(truth), unknown or [()] * len(truth)
        self.places.sort(key=lambda at: (truth[at], answers[at], groups[at] or "", sorted(unknown[at])))
        self.name = name
        self.groups = [groups[place] for place in self.places]
        self.images = np.arange(len(self.places))
        self.values: Floats = np.zeros(0)
        if not self.places:
            return
        given = [
            _canonical(answers[place]) if name in SCORES["concepts"] else answers[place]
            for place in self.places
        ]
        kinds = list(dict.fromkeys(given if blind is None else [*given, blind]))
        index = {answer: position for position, answer in enumerate(kinds)}
        self.answers = np.array([index[answer] for answer in given])
        self.blind = None if blind is None else np.full(len(given), index[blind])
        build = partial(build_scorer, name, [truth[place] for place in self.places], rules=rules)
        masks = [unknown[place] for place in self.places]
        masked = any(masks) and not isinstance(kinds[0], str)
        self.scorer = KnownLabelsOnly(build, kinds, masks) if masked else build(kinds)
        self.values = self.scorer(self.images, self.answers)

    def figures(self) -> tuple[float | None, ...]:
        """One value for each of `SUFFIXES`."""
        if not self.places:
            return (None,) * len(SUFFIXES)
        bounds = score_bounds(self.name)
        score, gain = mean_with_interval(self.values, self.groups, bounds), (0.0, 0.0, 0.0)
        if (self.answers != self.answers[0]).any():  # Shuffling equal answers changes nothing.
            shares, lower = gain_shares(self.scorer, self.answers, self.values), self.name in LOWER_IS_BETTER
            gain = gain_with_interval(shares, self.values, self.groups, bounds, lower_is_better=lower)
        baseline = None if self.blind is None else exact_mean(self.scorer(self.images, self.blind))
        figures = *score, *gain, baseline
        return tuple(None if value is None or math.isnan(value) else value for value in figures)


def _canonical(answer: Answer) -> Answer:
    return " ".join(answer.split()) if isinstance(answer, str) else tuple(concept_set(answer))


def per_image(
    name: str,
    truth: Sequence[Truth],
    answers: Sequence[Answer],
    *,
    skip_empty: bool = False,
    rules: ScoreRules = LATEST,
    unknown: Unknown | None = None,
) -> Floats:
    """Each image's score, or NaN where the score leaves the image out."""
    scored = _Scored(name, truth, answers, skip_empty, rules, unknown=unknown)
    values = np.full(len(truth), np.nan)
    values[scored.places] = scored.values
    return values


def mean_score(
    name: str,
    truth: Sequence[Truth],
    answers: Sequence[Answer],
    *,
    skip_empty: bool = False,
    rules: ScoreRules = LATEST,
) -> float:
    scored = _Scored(name, truth, answers, skip_empty, rules)
    if not scored.places:
        raise MedcapError(
            f"{name} leaves out all {len(truth):,} images, because none has a true label that it covers. "
            "Check the labels, or choose another score."
        )
    return exact_mean(scored.values)


def score_records(
    name: str,
    task: Task,
    records: Sequence[Record],
    answers: Sequence[Answer],
    *,
    skip_empty: bool = False,
    rules: ScoreRules = LATEST,
) -> float:
    """The mean score of labelled records, each against the truth that this score uses."""
    truth = [record.truth(task, name) or () for record in records]
    return mean_score(name, truth, answers, skip_empty=skip_empty, rules=rules)


def summarise(
    task: Task,
    truth: Sequence[Truth],
    answers: Sequence[Answer],
    *,
    scores: Sequence[str] | None = None,
    skip_empty: bool = False,
    blind: Mapping[str, Answer] | None = None,
    rules: ScoreRules = LATEST,
    manual_truth: Sequence[Truth] | None = None,
    groups: Groups | None = None,
    unknown: Unknown | None = None,
    ids: Sequence[str] = (),
) -> dict[str, Any]:
    """One split of `metrics.json`. A score that leaves out every image is None.

    `manual_truth` replaces `truth` for secondary F1. The intervals resample `groups`, and each image's `unknown`
    labels are left out of its score. Similarity finds the pictures by their `ids`.
    """
    if not answers:
        raise MedcapError("There are no images to score. Check that the split has labelled images.")
    metrics: dict[str, Any] = {}
    precisions: dict[str, float] = {}
    for name in dict.fromkeys(default_scores(task) if scores is None else scores):
        check_score(task, name)
        wanted = {"secondary_f1": manual_truth, "similarity": [(own,) for own in ids]}.get(name) or truth
        scored = _Scored(name, wanted, answers, skip_empty, rules, (blind or {}).get(name), groups, unknown)
        metrics.update(zip((name + suffix for suffix in SUFFIXES), scored.figures(), strict=True))
        if name == "secondary_f1":
            metrics["secondary_images"] = len(scored.places)
        if name == "claim_f1":
            metrics["claim_images"] = len(scored.places)
        if scored.places and isinstance(scored.scorer, Bleu):
            orders = scored.scorer.precisions(scored.images, scored.answers)
            precisions = {f"bleu{order}": exact_mean(values) for order, values in enumerate(orders, 1)}
    if task == "captions":
        _warn_of_scripts(truth, answers, rules, "bertscore" in metrics)
    if any(name in metrics for name in CLAIM_SCORES) and not any(
        counts_image("claim_f1", own, skip_empty, rules) for own in truth
    ):
        log.warning(
            "No reference makes a claim that the vocabulary knows, so the claim scores mean nothing here. "
            "The built-in one is for radiology in English: put your captions' words in claim_vocabulary=FILE."
        )
    main = default_scores(task)[0]
    counted = [place for place, wanted in enumerate(truth) if counts_image(main, wanted, skip_empty, rules)]
    metrics["images"] = len(counted)
    metrics |= resampling([groups[place] if groups else None for place in counted])
    given = [_canonical(answer) for answer in answers]
    metrics["distinct"] = len(set(given)) / len(given)
    sizes = [len(spaced(answer).split() if isinstance(answer, str) else answer) for answer in given]
    mean = sum(sizes) / len(sizes)
    if task == "concepts":
        return {**metrics, "concepts_min": min(sizes), "concepts_mean": mean, "concepts_max": max(sizes)}
    return {**metrics, **precisions, "words_mean": mean}


def _warn_of_scripts(
    truth: Sequence[Truth], answers: Sequence[Answer], rules: ScoreRules, bertscore: bool
) -> None:
    pairs = zip(truth, answers, strict=True)
    if not (count := sum(not all(map(is_latin, (*own, str(answer)))) for own, answer in pairs)):
        return
    if not reads_any_script(truth, rules):
        remedy = (
            "The references are all Latin text"
            if rules.edition is None
            else "Leave edition= out to score them"
        )
        log.warning(
            "%d of %d images have captions in a script other than Latin, which the organisers' scores do not read. %s.",
            *(count, len(truth), remedy),
        )
    if bertscore and rules.bertscore_model == ScoreRules.bertscore_model:
        log.warning(
            "%d of %d images have captions in a script other than Latin, and BERTScore's model reads English. "
            "Give a multilingual one as bertscore_model=.",
            *(count, len(truth)),
        )
