"""Image-blind captions for the claim scores and for the scores of report-generation papers."""

import random
from collections import Counter
from collections.abc import Sequence

from medcap.contracts import Answer, Truth
from medcap.scoring.answer_score import ScoreRules
from medcap.scoring.chexpert import observations
from medcap.scoring.claims import implied_claims
from medcap.scoring.registry import CHEXPERT_SCORES, CLAIM_SCORES, COCO_SCORES, build_scorer
from medcap.text.reports import CHEXPERT

MOST_CLAIMS = 30
TRIED_CAPTIONS = 200
SAMPLED_IMAGES = 1_000


def constant_captions(
    names: Sequence[str], train: Sequence[Truth], val: Sequence[Truth], rules: ScoreRules
) -> dict[str, Answer]:
    """For each of `names` that is such a score, the caption from `train` that does best on `val`, or on `train`.

    No caption beats an empty one on consistency or on unsupported findings.
    """
    if not (
        names := [name for name in names if name in (*CLAIM_SCORES, *COCO_SCORES, *CHEXPERT_SCORES)]
    ) or not any(train):
        return {}
    train = _sample(train)
    judged = _sample(val) or train
    captions = [text for references in train for text in references]

    def best(name: str, candidates: list[str]) -> str:
        table = build_scorer(name, judged, candidates, rules).table(len(judged), len(candidates))
        return candidates[int(table.mean(axis=1).argmax())]

    tried = [text for text, _ in Counter(captions).most_common(TRIED_CAPTIONS)]
    found: dict[str, Answer] = {name: best(name, tried) for name in names if name in COCO_SCORES}
    found |= {name: "" for name in names if name in CLAIM_SCORES}
    for name in (name for name in names if name in CHEXPERT_SCORES):
        found[name] = best(name, [*_commonest_observations(train, rules), *tried])
    if "claim_f1" in names:
        found["claim_f1"] = best("claim_f1", [*_commonest_claims(captions, rules), *tried])
    return found


def _sample(truth: Sequence[Truth]) -> list[Truth]:
    """The same images, whatever their order."""
    captioned = sorted(filter(None, truth))
    return random.Random(0).sample(captioned, min(len(captioned), SAMPLED_IMAGES))


def _commonest_observations(truth: Sequence[Truth], rules: ScoreRules) -> list[str]:
    """A normal report, and texts that affirm the commonest observation, the commonest two, and so on."""
    counts = Counter(name for texts in truth for name in sorted(observations(rules.vocabulary, texts) or ()))
    ranked = [CHEXPERT[name][0] for name, _ in counts.most_common() if CHEXPERT[name]]
    return ["Normal.", *(". ".join(ranked[:size]) for size in range(1, len(ranked) + 1))]


def _commonest_claims(captions: Sequence[str], rules: ScoreRules) -> list[str]:
    """Texts that make the commonest claim, the commonest two, and so on."""
    vocabulary, counts = rules.vocabulary, Counter[str]()
    for text in captions:
        counts.update(
            ("no " if status == "negated" else "") + vocabulary.say(facet, value)
            for facet, value, status in sorted(implied_claims(vocabulary, text))
            if status != "uncertain"
        )
    ranked = [words for words, _ in counts.most_common(MOST_CLAIMS)]
    return [". ".join(ranked[:size]) for size in range(1, len(ranked) + 1)]
