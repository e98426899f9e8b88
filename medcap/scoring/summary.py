"""The scores of a split's concepts or captions, as `metrics.json` holds them."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from medcap.contracts import Answer, Task, Truth
from medcap.errors import MedcapError
from medcap.scoring.answer_score import LATEST, ScoredAnswers, ScoreRules, canonical
from medcap.scoring.intervals import Groups, resampling
from medcap.scoring.registry import CLAIM_SCORES, DEFAULT_SCORES, answer_score, reads_any_script
from medcap.scoring.score import Blind
from medcap.scoring.unknowns import Unknown
from medcap.text.scripts import is_latin, spaced

log = logging.getLogger(__name__)


def summarise(
    task: Task,
    truth: Sequence[Truth],
    answers: Sequence[Answer],
    *,
    scores: Sequence[str] | None = None,
    skip_empty: bool = False,
    blind: Blind | None = None,
    rules: ScoreRules = LATEST,
    groups: Groups | None = None,
    unknown: Unknown | None = None,
    truth_for: Mapping[str, Sequence[Truth | None]] | None = None,
) -> dict[str, Any]:
    """Score one answer for each image.

    Args:
        task: `concepts` or `captions`.
        truth: Each image's concepts, or its reference captions.
        answers: Each image's predicted concepts, or its caption.
        scores: The scores' names. By default they are F1, or ROUGE-1, BLEU and CIDEr.
        skip_empty: Whether F1 leaves out images with no true concept.
        blind: The image-blind answer for each score that is to have a baseline.
        rules: The edition's rules, and the models that some scores run.
        groups: Each image's patient or article, which the intervals count once.
        unknown: Each image's labels that are neither present nor absent.
        truth_for: Another truth for some of the scores, such as the manual one for secondary F1.

    Returns:
        Each score with its interval, image gain and baseline, and counts. A score that leaves out every image is None.
    """
    if not answers:
        raise MedcapError("There are no images to score. Check that the split has labelled images.")
    metrics: dict[str, Any] = {}
    for name in dict.fromkeys(DEFAULT_SCORES[task] if scores is None else scores):
        score, wanted = (
            answer_score(task, name, skip_empty=skip_empty, rules=rules),
            (truth_for or {}).get(name, truth),
        )
        metrics |= ScoredAnswers(score, wanted, answers, (blind or {}).get(name), groups, unknown).figures()
    main = answer_score(task, DEFAULT_SCORES[task][0], skip_empty=skip_empty, rules=rules)
    counted = [groups[place] if groups else None for place, wanted in enumerate(truth) if main.counts(wanted)]
    given = list(map(canonical, answers))
    metrics |= {"images": len(counted), **resampling(counted), "distinct": len(set(given)) / len(given)}
    sizes = list(map(answer_size, given))
    if not isinstance(answers[0], str):
        return metrics | {
            "concepts_min": min(sizes),
            "concepts_mean": sum(sizes) / len(sizes),
            "concepts_max": max(sizes),
        }
    _warn_of_scripts(truth, answers, rules, "bertscore" in metrics)
    if metrics.keys() & CLAIM_SCORES and not any(
        map(answer_score(task, "claim_f1", rules=rules).counts, truth)
    ):
        log.warning(
            "No reference makes a claim that the vocabulary knows, so the claim scores mean nothing here. "
            "The built-in one is for radiology in English: put your captions' words in claim_vocabulary=FILE."
        )
    return metrics | {"words_mean": sum(sizes) / len(sizes)}


def answer_size(answer: Answer) -> int:
    """The number of its concepts or words."""
    return len(spaced(answer).split() if isinstance(answer, str) else answer)


def _warn_of_scripts(
    truth: Sequence[Truth], answers: Sequence[Answer], rules: ScoreRules, bertscore: bool
) -> None:
    pairs = zip(truth, answers, strict=True)
    if not (count := sum(not all(map(is_latin, (*references, str(answer)))) for references, answer in pairs)):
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
