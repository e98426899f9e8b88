"""Coverage of the 95% intervals with few patients and near the bounds: exact where possible, else seeded."""

import itertools

import numpy as np
import pytest
from scipy import stats

from medcap.contracts import UNNAMED
from medcap.scoring import paired_difference
from medcap.scoring.diagnostic import positives_needed
from medcap.scoring.gain import gain_with_interval
from medcap.scoring.intervals import (
    UNBOUNDED,
    ZERO_TO_ONE,
    interval_ends,
    mean_with_interval,
    resampling,
)
from medcap.targets import score_called

STUDIES = 500
SCORES = (0.02, 0.5, 0.9, 0.98)


def holds(estimates, truth):
    _, low, high = np.array(estimates).T
    return (low <= truth) & (truth <= high)


def test_the_exact_coverage_of_a_share_is_at_least_93_in_100():
    truth = np.linspace(0.001, 0.999, 999)
    for count in [*range(1, 61), 100, 200, 500]:
        right = np.arange(count + 1)
        each = np.array([mean_with_interval(1.0 * (right[1:] <= own)) for own in right])
        share = right / count
        np.testing.assert_allclose(each[:, 1:].T, interval_ends(share, share * (1 - share) / count, count))
        assert each[1:, 1] == pytest.approx(stats.beta.ppf(0.025, right[1:] + 0.15, count - right[1:] + 0.85))
        chances = stats.binom.pmf(right, count, truth[:, None])
        assert (chances * holds(each, truth[:, None])).sum(axis=1).min() >= 0.93


@pytest.mark.parametrize("count", [10, 20, 50])
def test_the_exact_coverage_of_a_gap_between_shares_is_at_least_93_in_100(count):
    tallies = [(won, lost, count - won - lost) for won in range(count + 1) for lost in range(count + 1 - won)]
    each = [paired_difference(np.repeat([1.0, 0, 1], own), np.repeat([0.0, 1, 1], own)) for own in tallies]
    for wins, losses in itertools.product(np.arange(0.01, 0.98, 0.04), (1e-9, 0.01, 0.05, 0.2, 0.4)):
        if wins + losses < 1:
            chances = stats.multinomial.pmf(tallies, count, [wins, losses, 1 - wins - losses])
            assert chances @ holds(each, wins - losses) >= 0.93


def graded(random, mean, steadiness, shape=None):
    mean = np.clip(mean, 1e-9, 1 - 1e-9)
    return random.beta(mean * steadiness, (1 - mean) * steadiness, shape)


def studies(kind, truth, patients, random):
    """[studies, images] scores with this true mean, and each image's patient."""
    shape, owners = (STUDIES, patients), np.arange(patients)
    if kind == "graded":
        return graded(random, truth, 3, shape), owners
    if kind == "rare failures":
        usual = truth + 0.01
        return graded(random, usual, 200, shape) * (random.random(shape) < truth / usual), owners
    owners = np.repeat(owners, random.integers(1, 9, patients))
    levels = graded(random, truth, 1, shape)[:, owners]
    if kind == "several graded":
        return graded(random, levels, 10), owners
    return 1.0 * (random.random(levels.shape) < levels), owners


def coverages(kind, patients):
    """For each true score, the coverage of the score and of its gap to a rival that fails a tenth of patients."""
    random, found = np.random.default_rng(0), {}
    for truth in SCORES:
        scores, owners = studies(kind, truth, patients, random)
        groups, rivals = (
            list(map(str, owners)),
            scores * (random.random((STUDIES, patients)) < 0.9)[:, owners],
        )
        found["score", truth] = holds([mean_with_interval(own, groups) for own in scores], truth).mean()
        gaps = [paired_difference(*pair, groups) for pair in zip(scores, rivals, strict=True)]
        found["gap", truth] = holds(gaps, truth / 10).mean()
    return found


@pytest.mark.parametrize("patients", [10, 40, 200])
@pytest.mark.parametrize("kind", ["graded", "rare failures", "several graded", "several 0 or 1"])
def test_scores_and_gaps_cover_the_truth_at_least_93_times_in_100(kind, patients):
    assert {key: own for key, own in coverages(kind, patients).items() if own < 0.93} == {}


@pytest.mark.parametrize("patients", [10, 30, 200])
def test_the_gain_covers_the_truth_at_least_93_times_in_100(patients):
    """With one label, the gain is twice the covariance of the truth and the answer."""
    random = np.random.default_rng(0)
    for prevalence, right in itertools.product((0.1, 0.5), (0.1, 0.5, 0.8, 0.98)):
        truth = random.random((STUDIES, patients)) < prevalence
        said = truth == (random.random(truth.shape) < right)
        each = [
            gain_with_interval(2 * (a - a.mean()) * (b - b.mean()), 1.0 * (a == b), None, ZERO_TO_ONE)
            for a, b in zip(truth, said, strict=True)
            if b.any() and not b.all()
        ]
        assert holds(each, 2 * prevalence * (1 - prevalence) * (2 * right - 1)).mean() >= 0.93


@pytest.mark.parametrize(("name", "shapes"), [("f1", (2, 4)), ("rouge1", (4, 16)), ("cider", (0.8, 20))])
def test_five_hundred_graded_scores_get_about_a_bootstraps_interval(name, shapes):
    random, bounds = np.random.default_rng(0), score_called(name).bounds
    scores = bounds[1] * random.beta(*shapes, 500)
    wanted = np.quantile(random.choice(scores, (4000, 500)).mean(axis=1), [0.025, 0.975])
    assert mean_with_interval(scores, None, bounds)[1:] == pytest.approx(wanted, abs=0.1 * np.ptp(wanted))


@pytest.mark.parametrize("count", [1, 10, 5000])
def test_equal_scores_leave_room_for_a_case_that_differs(count):
    scores, unseen = np.full(count, 0.4), stats.beta.ppf(0.975, 0.85, count + 0.15)
    assert mean_with_interval(scores) == pytest.approx((0.4, 0.4 - 0.4 * unseen, 0.4 + 0.6 * unseen))
    assert paired_difference(scores, scores, None, score_called("cider").bounds) == pytest.approx(
        (0, -10 * unseen, 10 * unseen)
    )
    assert np.isnan(paired_difference(scores, scores, None, UNBOUNDED)[1:]).all()


def test_three_values_with_no_known_range_get_students_interval():
    values = np.array([-4.0, 7.0, 30.0])
    assert mean_with_interval(values)[1:] == pytest.approx(
        tuple(stats.ttest_1samp(values, 0).confidence_interval())
    )


@pytest.mark.parametrize(
    ("others", "unit"), [([None], "images"), (["PMC7"], "articles"), (["p7"], "patients")]
)
def test_copies_of_an_image_are_one_group_and_no_patient(others, unit):
    assert resampling([UNNAMED + "a", UNNAMED + "a", *others]) == {"resampled": unit, "groups": 2}


def test_the_positives_that_a_sensitivity_needs():
    assert [positives_needed(own) for own in (0.3, 0.5, 0.8, 0.85, 0.9, 0.95, 0.99)] == [
        1,
        1,
        4,
        6,
        9,
        19,
        99,
    ]
