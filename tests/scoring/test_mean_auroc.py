"""The mean AUROC, where one label is much rarer than the others."""

import numpy as np
from scipy.stats import norm

from medcap.contracts import Prediction, Record
from medcap.scoring.clinical import Answered, clinical_statistics
from medcap.targets.auroc import MeanAuroc
from medcap.targets.concepts import Concepts

SHIFTS, POSITIVES, RECORDS = np.array([3.0, 3.0, 1.2]), np.array([50, 50, 2]), 100
SCORE = MeanAuroc(targets=[Concepts()])


def simulated(random):
    """Each label's chances are normal, and shifted for its positives, who are the first records."""
    truth = np.arange(RECORDS)[:, None] < POSITIVES
    chances = norm.cdf(random.normal(size=truth.shape) + truth * SHIFTS - 1)
    records = [
        Record(
            str(n), (), tuple(np.array(list("abc"))[row]), attributes={"half": "xy"[n % 2], "end": str(n < 9)}
        )
        for n, row in enumerate(truth)
    ]
    return records, [
        Prediction(concepts=(), confidences=dict(zip("abc", row, strict=True))) for row in chances
    ]


def test_the_interval_covers_the_true_mean():
    random, true, covered = np.random.default_rng(0), norm.cdf(SHIFTS / 2**0.5).mean(), []
    for _ in range(200):
        records, predictions = simulated(random)
        _, low, high = SCORE.estimate(records, SCORE.values(records, predictions))
        covered.append(low <= true <= high)
    assert np.mean(covered) >= 0.93


def test_a_subgroup_that_lacks_a_label_has_no_mean():
    answered = Answered(*simulated(np.random.default_rng(0)), outcomes=[])
    rows = clinical_statistics(answered, [SCORE], by=["half", "end"])["subgroups"]
    assert {row["value"] for row in rows if row["auroc"] is None} == {"True", "False"}
    assert {row["value"] for row in rows if row["auroc"] is not None} == {"x", "y"}
