import numpy as np
import pytest
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge as Reference
from sklearn.preprocessing import StandardScaler, normalize

from medcap.data.sampling import fixed_sample
from medcap.inference import ridge
from medcap.inference.ridge import KernelRidge
from tests.inference.vectors import encoder, examples, labelled

X, TRUTHS = labelled(90, 0)
X[1] = X[0]
NEW = labelled(10, 1)[0]
Y = np.array([[f"C{j}" in truth for j in range(6)] for truth in TRUTHS], dtype=float)
GROUPS = np.arange(90) // 4


def kernel(first, second, scaled_by=X):
    scaler = StandardScaler().fit(scaled_by)
    return np.exp(normalize(scaler.transform(first)) @ normalize(scaler.transform(second)).T - 1)


def reference(rows, queries, penalty):
    model = Reference(alpha=penalty, kernel="precomputed").fit(kernel(X[rows], X[rows]), Y[rows] - Y.mean(0))
    return model.predict(kernel(queries, X[rows])) + Y.mean(0)


def fitted(penalty, landmarks=1000):
    head = KernelRidge("concepts", encoder().spec, penalty, landmarks)
    held_out = head.fit(examples(X, TRUTHS, groups=GROUPS), sparse.csr_array(Y))
    return head(next(iter(examples(NEW, [()] * 10)))).numpy(), held_out


def test_scores_held_out_scores_and_the_penalty_match_refitting_with_scikit_learn(monkeypatch):
    monkeypatch.setattr(ridge, "ROWS_AT_ONCE", 32)
    penalties = [0.01, 0.7, 50.0]
    refits = {
        penalty: np.concatenate([reference(g != GROUPS, X[g == GROUPS], penalty) for g in np.unique(GROUPS)])
        for penalty in penalties
    }
    assert min(penalties, key=lambda penalty: np.square(refits[penalty] - Y).sum()) == 0.7
    scores, held_out = fitted(penalties)
    assert scores == pytest.approx(reference(slice(None), NEW, 0.7), abs=2e-3)
    assert sorted(held_out.rows) == list(range(90))
    assert held_out.scores.numpy() == pytest.approx(refits[0.7][held_out.rows], abs=2e-3)


def test_past_its_landmarks_every_record_still_counts(monkeypatch):
    monkeypatch.setattr(ridge, "HELD_OUT_IMAGES", 12)
    centres = X[fixed_sample(90, 20)]
    across = kernel(centres, X, centres)
    weights = np.linalg.solve(across @ across.T + kernel(centres, centres, centres), across @ (Y - Y.mean(0)))
    scores, held_out = fitted(1.0, landmarks=20)
    assert scores == pytest.approx(kernel(NEW, centres, centres) @ weights + Y.mean(0), abs=2e-3)
    assert 8 < len(held_out.rows) <= 12
