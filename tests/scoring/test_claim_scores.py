import random

import numpy as np
import pytest

from medcap.scoring import ScoreRules, per_image, summarise
from medcap.scoring.constant_captions import constant_captions
from medcap.scoring.registry import CLAIM_SCORES, LATEST
from medcap.text.claims import Reader, Vocabulary, contradicts_itself, verdicts
from tests.scoring.samples import mean_score


@pytest.mark.parametrize(
    ("references", "caption", "scores"),
    [
        (["Axial CT of a liver cyst"], "axial ct: hepatic cysts", (1, 1, 0)),
        # The reference also implies the abdomen: 2 claims in common, of 4 and 3.
        (["CT of a liver cyst"], "Abdominal CT of a mass", (4 / 7, 1, 1)),
        (["CT of the chest"], "MRI of the chest", (1 / 2, 0, 0)),
        (["CT. No effusion."], "CT of an effusion", (2 / 5, 0, 1)),
        (["CT"], "CT of a possible cyst", (2 / 3, 1, 1)),
        (["CT"], "CT with no cyst", (2 / 3, 1, 0)),
        (["A cyst"], "CT radiograph of a cyst", (1 / 2, 0, 0)),
        (["CT"], "", (0, 1, 0)),
        (["MRI", "CT of a cyst", "Figure 2"], "CT of a cyst", (1, 1, 0)),
        (["CT", "Figure 2"], "", (0, 1, 0)),
        (["Figure 2"], "A cyst", (np.nan, 1, 1)),
    ],
)
def test_the_three_scores_by_hand(references, caption, scores):
    found = [per_image(name, [tuple(references)], [caption])[0] for name in CLAIM_SCORES]
    assert found == pytest.approx(scores, nan_ok=True)


def test_text_that_the_vocabulary_cannot_read_has_no_claim_f1():
    assert (
        summarise("captions", [("胸部",), ("a dog",)], ["胸部", "a cat"], scores=["claim_f1"])["claim_f1"]
        is None
    )


def test_scores_and_gains_follow_from_the_verdicts_on_every_pair():
    phrases = "CT|MRI|PET/CT|axial|coronal|liver|knee|pelvis|unenhanced|contrast"
    phrases += "|left cyst|right cyst|no lesion|possible mass|tumour"
    chance, reader = random.Random(0), Reader()
    texts = [". ".join(chance.sample(phrases.split("|"), chance.randint(1, 3))) for _ in range(90)]
    answers, truth = texts[:30], list(zip(texts[30:60], texts[60:], strict=True))

    def judged(references, caption):
        reading = reader.read(caption)
        found = verdicts(reader.vocabulary, reading, list(map(reader.read, references)))
        named = [
            v
            for c, v in zip(reading.claims, found, strict=True)
            if c.facet == "finding" and c.status != "negated"
        ]
        consistent = "contradicted" not in found and not contradicts_itself(reader.vocabulary, reading)
        return consistent, any(verdict != "supported" for verdict in named)

    table = np.array([[judged(references, caption) for caption in answers] for references in truth])
    metrics = summarise("captions", truth, answers, scores=CLAIM_SCORES)
    for name, pairs in zip(CLAIM_SCORES[1:], table.transpose(2, 0, 1), strict=True):
        assert metrics[f"{name}_low"] < metrics[name] < metrics[f"{name}_high"]
        assert metrics[name] == pytest.approx(pairs.diagonal().mean())
        assert metrics[f"{name}_gain"] == pytest.approx(pairs.diagonal().mean() - pairs.mean())


def test_the_blind_caption_combines_claims_that_no_training_caption_does():
    train = [("CT of a cyst",), ("CT of the knee",), ("Axial view",), ("Axial MRI",), ("CT",), ()]
    val = [("Axial CT",), ("Axial CT",), ("MRI",)]
    blind = constant_captions(["rouge1", *CLAIM_SCORES, "rouge_l"], train, val, LATEST)
    assert blind == dict.fromkeys(CLAIM_SCORES, "") | {"claim_f1": "CT. axial", "rouge_l": "Axial MRI"}
    metrics = summarise("captions", val, ["CT", "CT", "MRI"], scores=CLAIM_SCORES, blind=blind)
    assert [metrics[f"{name}_baseline"] for name in CLAIM_SCORES] == pytest.approx([2 / 3, 1, 0])


def test_the_scores_read_by_the_rules_vocabulary():
    rules = ScoreRules(
        claim_vocabulary=Vocabulary({"version": 1, "extends": "default", "modality": {"CT": "tac"}})
    )
    assert mean_score("consistency", [("TAC",)], ["MRI"]) == 1
    assert mean_score("consistency", [("TAC",)], ["MRI"], rules=rules) == 0
