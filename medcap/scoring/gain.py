"""Image gain: a score less its mean when the same answers are shuffled among the images.

With h(i, j) the score of answer j on image i, the gain is the mean of h(i, i) less the mean of all h(i, j).
Drawing an image brings in both a truth and an answer, so it moves the second mean through its row and its
column. Its share of the gain is therefore h(i, i) - row mean - column mean + grand mean (the Hoeffding
projection). These shares average to the gain, and resampling them gives its interval.
"""

import numpy as np

from medcap.scoring.pair_scorer import Floats, Indices, PairScorer

FEWEST_SHUFFLES = 8


def gain_shares(kernel: PairScorer, answers: Indices, scores: Floats) -> Floats:
    """Each image's share of the gain. Image i got `answers[i]`, which scored `scores[i]`."""
    if (answers == answers[0]).all():
        return np.zeros(len(scores))
    rows, columns = kernel.exact_means(answers) or _shuffled_means(kernel, answers, scores)
    return np.asarray(scores - rows - columns + rows.mean())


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
