"""Labels that are neither present nor absent take no part in a fit or a calibration."""

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge as Reference

from medcap.errors import MedcapError
from medcap.inference import KernelPredictor, KnnPredictor, PriorPredictor, ridge
from medcap.inference.decision import ConceptDecision, Ratings
from medcap.inference.ridge import KernelRidge
from tests.inference.test_concept_predictors import CODEC, EXPECTED_F1, NAMES
from tests.inference.test_ridge import GROUPS, NEW, TRUTHS, X, Y, kernel
from tests.inference.vectors import amended, encoder, examples, labelled

UNKNOWN = np.zeros_like(Y, dtype=bool)
UNKNOWN[::3, 1] = UNKNOWN[::3, 4] = UNKNOWN[10:50, 2] = True
ABSENT = [frozenset(np.flatnonzero(column).tolist()) for column in UNKNOWN.T]


def test_the_kernel_equals_scikit_learn_on_each_labels_known_records():
    head = KernelRidge("concepts", encoder().spec, 0.7, 1000)
    held_out = head.fit(examples(X, TRUTHS, groups=GROUPS), sparse.csr_array(Y), ABSENT)
    scores = head(next(iter(examples(NEW, [()] * 10)))).numpy()
    for column, known in enumerate(~UNKNOWN.T):

        def reference(rows, queries, column=column, mean=Y[known, column].mean()):  # noqa: B008
            model = Reference(alpha=0.7, kernel="precomputed").fit(
                kernel(X[rows], X[rows]), Y[rows, column] - mean
            )
            return model.predict(kernel(queries, X[rows])) + mean

        refits = np.concatenate([reference(known & (g != GROUPS), X[g == GROUPS]) for g in np.unique(GROUPS)])
        assert scores[:, column] == pytest.approx(reference(known, NEW), abs=2e-3)
        assert held_out.scores[:, column].numpy() == pytest.approx(
            np.where(known, refits, Y[known, column].mean())[held_out.rows], abs=2e-3
        )


def test_the_kernel_refuses_more_patterns_than_it_can_fit(monkeypatch):
    monkeypatch.setattr(ridge, "MOST_PATTERNS", 2)
    head = KernelRidge("concepts", encoder().spec, 0.7, 1000)
    with pytest.raises(MedcapError, match=r"3 different sets of records.*model=tagger"):
        head.fit(examples(X, TRUTHS), sparse.csr_array(Y), ABSENT)


def test_calibration_does_not_depend_on_the_logit_of_an_unknown_label():
    vectors, truths = labelled(200, 3)
    unknown = [{"c0"} if row % 2 else set() for row in range(200)]
    truths = [
        tuple(name for name in truth if name.lower() not in own)
        for truth, own in zip(truths, unknown, strict=True)
    ]

    def calibrated(logit, unknown):
        logits = torch.tensor(4 * vectors).float()
        logits[1::2, 0] = logit
        decision = ConceptDecision(CODEC, None, "per_concept")
        decision.fit(Ratings.of(logits), truths, skip_empty=False, unknown=unknown)
        return [*decision.platt.tolist(), *decision.thresholds.tolist()]

    assert calibrated(9, unknown) == pytest.approx(calibrated(-9, unknown), abs=1e-4)
    assert calibrated(9, ()) != pytest.approx(calibrated(-9, ()), abs=0.05)


@pytest.mark.parametrize(
    "make",
    [
        lambda: KnnPredictor("concepts", encoder(), 25, "f1"),
        lambda: KnnPredictor("concepts", encoder(), 25, "f1", EXPECTED_F1),
        lambda: KernelPredictor("concepts", encoder(), CODEC, 1.0, 1000),
        lambda: PriorPredictor("concepts", "f1"),
    ],
)
def test_a_label_that_is_mostly_unknown_and_otherwise_present_is_predicted(make):
    vectors, _ = labelled(120, 0)
    truths = [() if row % 4 else ("C0",) for row in range(120)]
    plain = examples(vectors, truths)
    doubted = amended(plain, unknown=[frozenset(() if truth else ("C0",)) for truth in truths])
    for train, answer in ((doubted, ("C0",)), (plain, ())):
        predictor = make()
        predictor.fit(train, train)
        assert {own.concepts for own in predictor.predict_all(examples(NEW[:3], [()] * 3))} == {answer}


@pytest.mark.parametrize(
    "make",
    [
        lambda: KnnPredictor("concepts", encoder(), 9, "f1"),
        lambda: KernelPredictor("concepts", encoder(), CODEC, 1.0, 1000),
    ],
)
def test_label_probabilities_are_the_confidences_of_the_labels_that_are_asked_for(make):
    predictor, new = make(), examples(*labelled(70, 1))
    predictor.fit(examples(X, TRUTHS), new)
    wanted = [
        [own.confidences.get(name, 0) for name in ("C3", "other", "C0")] for own in predictor.predict_all(new)
    ]
    assert predictor.label_probabilities(new, ["c3", "other", "C0"]) == pytest.approx(
        np.array(wanted), abs=1e-6
    )
    assert sorted(predictor.known_labels()) == NAMES
    for own in predictor.predict_all(new) if (thresholds := predictor.label_thresholds()) else ():
        assert set(own.concepts) == {name for name, p in own.confidences.items() if p >= thresholds[name]}
