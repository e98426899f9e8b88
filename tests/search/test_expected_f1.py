import itertools
import math
from collections import Counter

import numpy as np
import pytest
import torch
from scipy.stats import binom

from medcap.errors import MedcapError
from medcap.models import Features
from medcap.search import ExpectedF1Search
from medcap.search.expected_f1 import expected_f1
from tests.search.test_greedy_and_beam import CODEC, END, WORDS, TableDecoder, chances, tables


def search(samples=16, temperature=1.0, seed=0, max_length=6, no_repeat_ngram=0):
    return ExpectedF1Search(samples, temperature, seed, max_length, no_repeat_ngram)


def draw(sampler, table):
    return sampler.draw(TableDecoder(), Features(len(table), {"table": table}), CODEC)


def f1(answer, truth):
    answer, truth = set(answer), set(truth)
    return 2 * len(answer & truth) / (len(answer) + len(truth)) if answer or truth else 1.0


def subsets(items):
    return [chosen for size in range(len(items) + 1) for chosen in itertools.combinations(items, size)]


@pytest.mark.parametrize("allow_empty", [True, False])
def test_the_set_from_probabilities_is_the_best_of_all_subsets(allow_empty):
    random, sets, counts = np.random.default_rng(0), subsets(range(6)), set()
    table = np.array([[f1(answer, truth) for truth in sets] for answer in sets])
    for power in (1, 2, 4, 10) * 10:
        p = random.random(6) ** power
        p[0] = random.choice([0, 1, p[0], p[0]])
        outcomes = [math.prod(p[i] if i in truth else 1 - p[i] for i in range(6)) for truth in sets]
        expected = dict(zip(sets, table @ outcomes, strict=True))
        tops = [expected[tuple(sorted(np.argsort(-p)[:size]))] for size in range(7)]
        assert expected_f1(torch.tensor(p[None]), 6)[0].tolist() == pytest.approx(tops, abs=1e-12)
        count = int(search().from_probabilities(torch.tensor(p[None]), allow_empty=allow_empty))
        assert tops[count] == pytest.approx(max(v for answer, v in expected.items() if answer or allow_empty))
        counts.add(count)
    assert (0 in counts) == allow_empty and len(counts) > 3


def test_the_quadrature_holds_for_thousands_of_concepts():
    hits, others = np.arange(51)[:, None], np.arange(400)[None]
    exact = (binom.pmf(hits, 50, 0.7) * binom.pmf(others, 5000, 0.01) * 2 * hits / (50 + hits + others)).sum()
    assert float(expected_f1(torch.tensor([[0.7] * 50 + [0.01] * 5000]), 50)[0, 50]) == pytest.approx(exact)


@pytest.mark.parametrize("most", [2, 6])
def test_the_set_from_samples_is_the_best_of_all_subsets(most):
    random = np.random.default_rng(1)
    for _ in range(60):
        sets = [random.integers(6, size=random.integers(6)).tolist() for _ in range(random.integers(1, 9))]
        chosen, shares = search(max_length=most).from_sets(sets)
        best = max(sum(f1(answer, s) for s in sets) for answer in subsets(range(6)) if len(answer) <= most)
        assert sum(f1(chosen, s) for s in sets) == pytest.approx(best)
        assert shares == pytest.approx({i: np.mean([i in s for s in sets]) for s in sets for i in s})


def test_samples_follow_the_decoders_distribution():
    table = tables(2) / 2
    table[..., :2] = -50
    for temperature in (1.0, 0.5):
        pools = draw(search(4000, temperature, max_length=3), table)
        for own, pool in zip(table, pools, strict=True):
            seen = Counter(tuple(sample.tokens) for sample in pool)
            for words in (w for size in range(4) for w in itertools.product(WORDS, repeat=size)):
                chance = math.prod(chances(own / temperature, (*words, END)[:3]))
                assert abs(seen[words] - 4000 * chance) < 4 * math.sqrt(4000 * chance) + 2
            longest = max(pool, key=lambda sample: len(sample.tokens))
            assert longest.confidences == pytest.approx(chances(own, longest.tokens), rel=1e-4)


def test_samples_depend_on_the_seed_and_on_no_other_image():
    table, before = tables(20), torch.get_rng_state()
    together = draw(search(), table)
    assert together == [draw(search(), own[None])[0] for own in table]
    assert together == draw(search(), table.flip(0))[::-1]
    assert together != draw(search(seed=1), table)
    assert torch.equal(before, torch.get_rng_state())
    assert {token for pool in together for sample in pool for token in sample.tokens} == set(WORDS)


def test_a_decoders_answer_is_near_the_best_under_its_whole_distribution():
    table = tables(6, seed=3) / 2
    table[..., :2] = -50
    found = search(2000, max_length=3)(TableDecoder(), Features(6, {"table": table}), CODEC)
    for own, hypothesis in zip(table, found, strict=True):
        every = (w for size in range(4) for w in itertools.product(WORDS, repeat=size))
        chance = {words: math.prod(chances(own, (*words, END)[:3])) for words in every}
        value = {
            answer: sum(p * f1(answer, words) for words, p in chance.items()) for answer in subsets(WORDS)
        }
        assert value[tuple(sorted(hypothesis.tokens))] > max(value.values()) - 0.02


@pytest.mark.parametrize("wrong", [{"samples": 0}, {"temperature": 0.0}, {"seed": -1}])
def test_bad_settings_are_named(wrong):
    with pytest.raises(MedcapError, match=next(iter(wrong))):
        search(**wrong)
