"""Each score against something independent: the organisers' figures, the paper and the reference packages."""

import math
import re
import string
from types import SimpleNamespace

import numpy as np
import pytest

from medcap.errors import MedcapError
from medcap.scoring import ScoreRules, per_image, summarise
from medcap.scoring.registry import answer_score
from tests.scoring import samples
from tests.scoring.samples import mean_score

SMALL_BERT = "distilbert/distilbert-base-uncased"


def prepared(text):
    return re.sub(r"\d+", "number", text.lower()).translate(str.maketrans("", "", string.punctuation))


def test_bleu_of_every_vector(shared):
    def read(name):
        lines = (shared / f"vectors/captions_{name}.tsv").read_text(encoding="utf-8").splitlines()
        return dict(line.split("\t") for line in lines)

    truth, run, expected = read("truth"), read("run"), read("expected")
    scores = per_image("bleu", [(text,) for text in truth.values()], [run[name] for name in truth])
    assert scores == pytest.approx([float(expected[name]) for name in truth], abs=1e-8)


def test_table_5_of_the_2017_paper(shared):
    paper = (shared / "papers/lyndon2017_neural_captioning.txt").read_text(encoding="utf-8")
    rows = re.findall(r"\tActual\t(.*)\n.*\tPredicted\t(.*)\n.*\tScores\t(.*)", paper)
    assert len(rows) == 3
    for number, (actual, predicted, printed) in enumerate(rows):
        expected = [float(figure) for figure in re.findall(r": ([\d.]+)", printed)]
        if number == 0:  # The paper prints this row's BLEU2 and BLEU3 in each other's place.
            expected[2], expected[3] = expected[3], expected[2]
        metrics = summarise("captions", [(actual,)], [predicted], scores=["bleu"])
        assert math.floor(metrics["bleu"] * 10_000) / 10_000 == expected[0]
        assert [metrics[f"bleu{order}"] for order in range(1, 5)] == pytest.approx(expected[1:], abs=1e-4)


@pytest.mark.parametrize(
    ("truth", "answer", "expected"),
    [
        (
            ("preoperative lateral radiograph of the right knee",),
            "lateral radiograph right knee",
            math.exp(-0.25),
        ),
        (("knee hip",), "hip knee knee lung", 0.5**0.25),
        (("of the",), "a", 1),
        (("knee",), "", 0),
        (("knee",), "hip", 0),
        (("knee lung", "hip lung"), "hip knee", 1),
        (("knee knee lung", "knee hip lung"), "knee knee knee", (2 / 3 * 1 / 2) ** 0.25),
        (("knee", "knee rib lung"), "knee hip", 0.5**0.25),  # Equally close: the shorter sets the penalty.
        (("knee", "hip rib lung knee"), "knee lung rib", math.exp(1 - 4 / 3)),
    ],
)
def test_bleu_by_hand(truth, answer, expected):
    assert mean_score("bleu", [truth], [answer]) == pytest.approx(expected)


@pytest.mark.parametrize("most", [1, 3])
def test_rouge1_equals_rouge_score(most):
    from rouge_score.rouge_scorer import RougeScorer

    truth = [*samples.references(80, 0, most), ("肺",), ("knee",), ("...",)]
    answers = [*samples.captions(80, 1), "肺", "", "knee"]
    expected = [
        RougeScorer(["rouge1"]).score_multi(list(map(prepared, wanted)), prepared(answer))["rouge1"].fmeasure
        for wanted, answer in zip(truth, answers, strict=True)
    ]
    official = per_image("rouge1", truth, answers, rules=ScoreRules(edition=2025))
    assert official == pytest.approx(expected, abs=1e-12)
    # Without an edition, the Chinese word is read and "naïve" stays whole.
    whole = RougeScorer(["rouge1"], tokenizer=SimpleNamespace(tokenize=re.compile(r"\w+").findall))
    expected = [
        whole.score_multi(list(map(prepared, wanted)), prepared(answer))["rouge1"].fmeasure
        for wanted, answer in zip(truth, answers, strict=True)
    ]
    assert expected[80] == 1 and per_image("rouge1", truth, answers) == pytest.approx(expected, abs=1e-12)
    assert mean_score("rouge1", [("...",)], [""]) == 1


@pytest.mark.parametrize("most", [1, 3])
def test_cider_equals_pycocoevalcap(most):
    from pycocoevalcap.cider.cider import Cider

    truth = [*samples.references(80, 2, most), ("",), ("mass",)]
    answers = [*samples.captions(60, 3), *(wanted[0] + " mass" for wanted in truth[60:80]), "", ""]
    _, expected = Cider().compute_score(
        {place: list(map(prepared, wanted)) for place, wanted in enumerate(truth)},
        {place: [prepared(answer)] for place, answer in enumerate(answers)},
    )
    assert per_image("cider", truth, answers) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(("edition", "idf"), [(2023, False), (2025, True)])
def test_bertscore_equals_bert_score_with_a_small_model(edition, idf):
    bert_score = pytest.importorskip("bert_score")
    truth, answers = samples.references(4, 4, 2), samples.captions(4, 5)
    given, wanted = list(map(prepared, answers)), [list(map(prepared, texts)) for texts in truth]
    try:
        expected = bert_score.score(given, wanted, model_type=SMALL_BERT, num_layers=5, idf=idf, nthreads=0)[
            2
        ]
    except OSError as error:
        pytest.skip(f"{SMALL_BERT} cannot be downloaded: {error}")
    rules = ScoreRules(edition, SMALL_BERT)
    assert per_image("bertscore", truth, answers, rules=rules) == pytest.approx(expected.tolist(), abs=1e-5)
    edges = per_image("bertscore", [("",), ("",), ("knee",), ("hip",)], ["", "hip", "", "hip"], rules=rules)
    assert edges == pytest.approx([1, 0, 0, 1], abs=1e-5)


def test_f1_rules():
    truth, answers = [("c1", "C2"), (), (), ("C3",)], [("C1", "c1", "C9", "C8"), (), ("C1",), ()]
    assert per_image("f1", truth, answers).tolist() == [0.4, 1, 0, 0]
    np.testing.assert_array_equal(per_image("f1", truth, answers, skip_empty=True), [0.4, np.nan, np.nan, 0])
    with pytest.raises(MedcapError, match="leaves out all"):
        mean_score("f1", [()], [()], skip_empty=True)


def test_secondary_f1_gains_a_concept_in_2025():
    truth, answers = [("C0040405", "C0920367", "C1"), ("C1",)], [("C0040405", "C2"), ("C0040405",)]
    assert mean_score("secondary_f1", truth, answers, rules=ScoreRules(2024)) == 1
    assert mean_score("secondary_f1", truth, answers, rules=ScoreRules(2025)) == pytest.approx(2 / 3)


def test_a_users_function():
    assert mean_score("tests.scoring.samples.jaccard", [("a", "b")], [("b", "c")]) == pytest.approx(1 / 3)
    with pytest.raises(MedcapError, match="finite number"):
        mean_score("tests.scoring.samples.undefined", [("a",)], [("a",)])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("bleu", "not a score for task=concepts"),
        ("absent.function", "PYTHONPATH"),
        ("tests.scoring.samples.WORDS", "not a function"),
    ],
)
def test_bad_score_names(name, message):
    with pytest.raises(MedcapError, match=message):
        answer_score("concepts", name)
