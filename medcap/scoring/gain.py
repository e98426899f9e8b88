"""Image gain: a score less its mean when the same answers are shuffled among the images.

With h(i, j) the score of answer j on image i, the gain is the mean of h(i, i) less the mean of all h(i, j).
Drawing an image brings in both a truth and an answer, so it moves the second mean through its row and its
column. Its share of the gain is therefore h(i, i) - row mean - column mean + grand mean (the Hoeffding
projection). These shares average to the gain, and their spread gives its interval.
"""

import math

import numpy as np

from medcap.scoring.intervals import UNBOUNDED, Bounds, Estimate, Groups, exact_mean, mean_with_interval
from medcap.scoring.pair_scorer import Floats, Indices, PairScorer

FEWEST_SHUFFLES = 8


def gain_shares(kernel: PairScorer, answers: Indices, scores: Floats) -> Floats:
    """Each image's share of the gain. Image i got `answers[i]`, which scored `scores[i]`."""
    rows, columns = kernel.exact_means(answers) or _shuffled_means(kernel, answers, scores)
    return np.asarray(scores - rows - columns + rows.mean())


def gain_with_interval(
    shares: Floats, scores: Floats, groups: Groups | None, bounds: Bounds, *, lower_is_better: bool = False
) -> Estimate:
    """The mean of the `shares` of `scores` that have these `bounds`.

    At best, a case that the sample lacks gets the best score with a truth and an answer that fit no other. At worst,
    it gets the worst score with a truth and an answer that each fit others as well as any pair in the sample does.
    """
    lowest, highest = bounds
    if math.isinf(span := highest - lowest):
        return mean_with_interval(shares, groups, UNBOUNDED)
    # How far from the worst score each image would be by chance.
    by_chance = highest - (scores - shares) if lower_is_better else scores - shares - lowest
    usual = exact_mean(by_chance)
    loss, win = min(2 * float(by_chance.max()), 2 * span) - usual, span + usual
    gain, low, high = mean_with_interval(shares, groups, (-win, loss) if lower_is_better else (-loss, win))
    return gain, max(low, -span), min(high, span)


def _shuffled_means(scorer: PairScorer, answers: Indices, scores: Floats) -> tuple[Floats, Floats]:
    """Estimate the means from cyclic shifts of a random order of the images. Using every shift is exact."""
    count = len(answers)
    random = np.random.default_rng(0)
    ring = random.permutation(count)
    shifts = 1 + random.permutation(count - 1)[: max(scorer.pair_budget // count, FEWEST_SHUFFLES)]
    images = np.tile(ring, len(shifts))
    donors = ring[(shifts[:, None] + np.arange(count)) % count].ravel()
    shuffled = scorer(images, answers[donors]) * (count - 1) / len(shifts)
    rows = (scores + np.bincount(images, shuffled)) / count
    columns = (scores + np.bincount(donors, shuffled)) / count
    # Equal answers have equal column means, so pooling them removes noise.
    return rows, np.bincount(answers, columns)[answers] / np.bincount(answers)[answers]
