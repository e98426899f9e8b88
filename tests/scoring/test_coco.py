import numpy as np
import pytest

from medcap.scoring import per_image, summarise
from medcap.scoring.coco import report_words
from medcap.scoring.registry import COCO_SCORES
from tests.scoring import samples
from tests.scoring.samples import mean_score


def packages_scores(truth, answers):
    """BLEU-1 to 4, ROUGE-L and each image's ROUGE-L."""
    bleu, rouge = (pytest.importorskip(f"pycocoevalcap.{name}.{name}") for name in ("bleu", "rouge"))
    wanted = {at: [" ".join(report_words(text)) for text in own] for at, own in enumerate(truth)}
    given = {at: [" ".join(report_words(text))] for at, text in enumerate(answers)}
    mean, each = rouge.Rouge().compute_score(wanted, given)
    return [*bleu.Bleu(4).compute_score(wanted, given, verbose=0)[0], mean], each


def test_sentence_ends_are_words_and_other_punctuation_is_deleted():
    assert (
        " ".join(report_words("A 2.5 cm X-ray (arrow), seen. No mass . End"))
        == "a 25 cm xray arrow seen . no mass . end"
    )


@pytest.mark.parametrize(
    ("truth", "answers"),
    [
        (samples.references(300, 1, 1), samples.captions(300, 2, longest=5)),
        (samples.references(300, 3, 4), samples.captions(300, 4, longest=90)),
        (
            [("the lungs are clear . no effusion .",), ("a b c", "a b c d e")],
            ["the lungs are clear .", "a b c d"],
        ),
        ([("a b",), ("",), ("c",), ("",)], ["", "a", "c", ""]),
        ([("a b",)], [""]),
        ([("a b",)], ["c"]),
    ],
)
def test_bleu_and_rouge_l_equal_pycocoevalcap(truth, answers):
    expected, each = packages_scores(truth, answers)
    metrics = summarise("captions", truth, answers, scores=COCO_SCORES)
    assert [metrics[name] for name in COCO_SCORES] == pytest.approx(expected, abs=1e-12)
    assert per_image("rouge_l", truth, answers) == pytest.approx(each, abs=1e-12)


def test_corpus_bleus_interval_and_gain_match_scoring_the_corpus_anew():
    truth = samples.references(200, 5, 1)
    halves = zip(truth, samples.captions(200, 6, longest=2), strict=True)
    answers = [" ".join([*own.split()[:3], other]) for (own,), other in halves]
    metrics, chance = summarise("captions", truth, answers, scores=["coco_bleu2"]), np.random.default_rng(0)

    def anew(images, given):
        return mean_score("coco_bleu2", [truth[at] for at in images], [answers[at] for at in given])

    resampled = [anew(draw, draw) for draw in chance.integers(200, size=(100, 200))]
    shuffled = [anew(range(200), chance.permutation(200)) for _ in range(30)]
    assert metrics["coco_bleu2_high"] - metrics["coco_bleu2_low"] == pytest.approx(
        3.92 * np.std(resampled), rel=0.2
    )
    assert metrics["coco_bleu2_gain"] == pytest.approx(metrics["coco_bleu2"] - np.mean(shuffled), abs=0.005)
