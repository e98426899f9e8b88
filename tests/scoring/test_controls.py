"""Image gain, intervals and the image-blind answers."""

import itertools
import json
import random

import numpy as np
import pytest

from medcap.formats.by_id import read_truth
from medcap.scoring import paired_difference, summarise
from medcap.scoring.pair_scorer import PairScorer
from tests.scoring import samples
from tests.scoring.samples import blind_answers, mean_score

CASES = [
    ("concepts", "f1", 0),
    ("concepts", "tests.scoring.samples.jaccard", 0),
    *(("captions", name, most) for name in ("rouge1", "bleu", "cider") for most in (1, 3)),
]


def example(task, most, count):
    if task == "concepts":
        return samples.concept_sets(count, 0), samples.concept_sets(count, 1)
    return samples.references(count, 0, most), samples.captions(count, 1)


@pytest.mark.parametrize(("task", "name", "most"), CASES)
def test_gain_is_the_score_less_its_mean_over_every_shuffle(task, name, most):
    truth, answers = example(task, most, 4)
    answers[3] = answers[0]
    shuffled = np.mean([mean_score(name, truth, order) for order in itertools.permutations(answers)])
    metrics = summarise(task, truth, answers, scores=[name])
    assert metrics[name] == mean_score(name, truth, answers)
    assert metrics[f"{name}_gain"] == pytest.approx(metrics[name] - shuffled, abs=1e-12)


@pytest.mark.parametrize(("task", "name", "most"), CASES)
def test_a_constant_answer_has_no_gain(task, name, most):
    truth, answers = example(task, most, 30)
    metrics = summarise(task, truth, [answers[0]] * 30, scores=[name], blind={name: answers[0]})
    assert metrics[name] == pytest.approx(metrics[f"{name}_baseline"]) != 0
    assert [metrics[f"{name}_gain{end}"] for end in ("", "_low", "_high")] == [0, 0, 0]
    assert metrics["distinct"] == 1 / 30


@pytest.mark.parametrize(("task", "most"), [("concepts", 0), ("captions", 2)])
def test_row_order_changes_no_digit(task, most, monkeypatch):
    monkeypatch.setattr(PairScorer, "pair_budget", 0)
    pairs = list(zip(*example(task, most, 60), strict=True))
    before = json.dumps(summarise(task, *zip(*pairs, strict=True)), allow_nan=False)
    random.Random(0).shuffle(pairs)
    assert json.dumps(summarise(task, *zip(*pairs, strict=True))) == before


def test_a_few_shuffles_come_close_to_all_of_them(monkeypatch):
    truth, answers = example("captions", 1, 300)
    exact = summarise("captions", truth, answers, scores=["bleu"])
    monkeypatch.setattr(PairScorer, "pair_budget", 0)
    sampled = summarise("captions", truth, answers, scores=["bleu"])
    for key in ("bleu_gain", "bleu_gain_low", "bleu_gain_high"):
        assert sampled[key] != exact[key]
        assert sampled[key] == pytest.approx(exact[key], abs=0.015)


def test_gain_interval_covers_the_true_gain():
    """Skewed classes, and a model that copies the truth half the time and guesses otherwise."""
    generator, shares = np.random.default_rng(0), np.array([0.8, 0.15, 0.05])
    true_gain = 0.5 * (1 - shares @ shares)
    covered = 0
    for _ in range(200):
        truth, guess = generator.choice(3, size=(2, 150), p=shares)
        given = np.where(generator.random(150) < 0.5, truth, guess)
        metrics = summarise("concepts", *([(str(label),) for label in side] for side in (truth, given)))
        covered += metrics["f1_gain_low"] <= true_gain <= metrics["f1_gain_high"]
    assert 0.90 <= covered / 200 <= 0.99


def test_paired_difference_matches_the_normal_interval():
    generator = np.random.default_rng(0)
    b = generator.normal(size=2000)
    noise = generator.normal(0.1, 0.2, size=2000)
    half = 1.96 * noise.std() / np.sqrt(2000)
    result = paired_difference(np.append(b + noise, np.nan), np.append(b, 1))
    assert result == pytest.approx((noise.mean(), noise.mean() - half, noise.mean() + half), abs=half / 8)


def test_a_score_with_no_image_is_none():
    metrics = summarise("concepts", [("a",)], [("a",)], scores=["f1", "secondary_f1"])
    assert (metrics["f1"], metrics["secondary_f1"], metrics["secondary_images"]) == (1, None, 0)


def test_blind_content_comes_from_train_and_size_from_val():
    train = [("a", "b", "c"), ("a", "b"), ("a",)]
    assert blind_answers("concepts", train, [("a", "z")]) == {"f1": ("a",)}
    assert blind_answers("concepts", train, [("c", "z")]) == {"f1": ("a", "b", "c")}
    assert blind_answers("concepts", train, [(), (), ("a",)]) == {"f1": ()}
    assert blind_answers("concepts", train, [(), (), ("a",)], skip_empty=True) == {"f1": ("a",)}
    assert blind_answers("concepts", train, []) == {"f1": ("a", "b")}


@pytest.mark.parametrize("train", [[], [("",)], [("the",)]])
def test_blind_captions_from_next_to_nothing(train):
    assert set(blind_answers("captions", train, [("knee",)]).values()) == {""}


@pytest.mark.parametrize(
    ("task", "file", "floors"),
    [
        ("concepts", "cuis.txt", {"f1": 0.1705}),
        ("captions", "captions.txt", {"rouge1": 0.2245, "bleu": 0.46, "cider": 0.09}),
    ],
)
def test_blind_answers_on_real_figures(shared, task, file, floors):
    train, val = (
        list(read_truth(shared / "data/roco" / split / "radiology" / file, task).values())
        for split in ("train", "validation")
    )
    for name, answer in blind_answers(task, train, val, skip_empty=True).items():
        assert mean_score(name, val, [answer] * len(val), skip_empty=True) >= floors[name]
