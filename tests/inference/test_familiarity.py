import numpy as np
import pytest
import torch
from scipy.stats import binom
from sklearn.neighbors import NearestNeighbors

from medcap.inference.familiarity import UNFAMILIAR, Familiarity
from medcap.models import Features
from tests.inference.vectors import WIDTH, examples


def fit(vectors, rate, groups=None):
    return Familiarity.fit(examples(vectors, [()] * len(vectors), groups=groups), rate)


def flagged(familiarity, vectors):
    features = Features(len(vectors), {"pooled": torch.as_tensor(vectors)})
    return np.array([flags == (UNFAMILIAR,) for flags in familiarity.flags(features)])


def test_the_threshold_is_a_tolerance_limit_of_held_out_distances_to_the_fifth_neighbour():
    vectors = np.random.default_rng(0).normal(1, 1, (99, WIDTH))
    distances = NearestNeighbors(n_neighbors=5, metric="cosine").fit(vectors).kneighbors()[0][:, -1]
    # The r-th least of n values lies above the 0.9 quantile if fewer than r lie below that.
    rank = next(rank for rank in range(1, 100) if binom.cdf(rank - 1, 99, 0.9) >= 0.95)
    assert fit(vectors, 0.1).threshold == pytest.approx(np.sort(distances)[rank - 1], abs=1e-3)


def test_new_patients_are_flagged_at_the_stated_rate_though_a_patients_images_are_alike():
    random = np.random.default_rng(0)
    groups = np.arange(2000) // 8
    vectors = random.normal(2, 1, (250, WIDTH))[groups] + random.normal(0, 0.01, (2000, WIDTH))
    new, other = random.normal(2, 1, (4000, WIDTH)), random.normal(-2, 1, (100, WIDTH))
    familiarity = fit(vectors, 0.05, groups)
    assert 0.02 < flagged(familiarity, new).mean() < 0.08
    assert flagged(familiarity, other).all()
    assert flagged(fit(vectors, 0.05), new).mean() > 0.9


@pytest.mark.parametrize(("count", "groups"), [(18, None), (40, [0] * 36 + [1] * 4)])
def test_too_few_images_or_patients_give_no_threshold(count, groups):
    assert fit(np.random.default_rng(0).normal(size=(count, WIDTH)), 0.05, groups) is None
