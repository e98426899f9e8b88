import random

import pytest

from medcap.scoring import LabelScores, per_label
from tests.scoring import samples


def test_per_label_equals_scikit_learn():
    from sklearn import metrics

    truth, answers = samples.concept_sets(100, 0), samples.concept_sets(100, 1)
    generator = random.Random(0)
    confidences = [
        {label: generator.choice([0, 0.2, 0.5, 0.9]) for label in (*wanted[:2], *given)}
        for wanted, given in zip(truth, answers, strict=True)
    ]
    rows = per_label(truth, answers, confidences)
    assert len(rows) == 8
    for row in rows:
        wanted, given = ([row.label in labels for labels in side] for side in (truth, answers))
        assert row[4:] == pytest.approx(
            (
                metrics.precision_score(wanted, given),
                metrics.recall_score(wanted, given),
                metrics.recall_score(wanted, given, pos_label=False),
                metrics.f1_score(wanted, given),
                metrics.roc_auc_score(wanted, [stated.get(row.label, 0) for stated in confidences]),
            )
        )


def test_rates_with_nothing_to_divide_by_are_none():
    assert per_label([("Mass",), ("Mass",)], [("MASS", "Cyst"), ()], [{"Mass": 1}, {}]) == [
        LabelScores("Mass", 2, 1, 1, 1, 0.5, None, 2 / 3, None),
        LabelScores("Cyst", 0, 1, 0, 0, None, 0.5, 0, None),
    ]
