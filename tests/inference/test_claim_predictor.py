"""On synthetic features, whose captions' truth is known without the claim reader."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from medcap.errors import MedcapError
from medcap.inference import ClaimPredictor, PhrasePredictor
from medcap.inference.claim_head import PENALTIES, _ridge
from medcap.text.claims import Claim
from tests.inference.vectors import WIDTH, encoder, examples


def captioned(vectors, captions, groups=None):
    made = examples(vectors, [()] * len(captions), groups=groups)
    return replace(
        made, records=[replace(r, captions=(c,)) for r, c in zip(made.records, captions, strict=True)]
    )


def scans(count, seed, noise=0.5):
    """The first feature tells CT from MRI, and the second whether there is a cyst, both with noise."""
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(count, WIDTH))
    signs = vectors + noise * random.normal(size=vectors.shape) > 0
    return captioned(
        vectors, [f"{'CT' if row[0] else 'MRI'}{' with a cyst' * row[1].item()}." for row in signs]
    )


def fitted(train, val, risk=0.05):
    predictor = ClaimPredictor("captions", encoder(), risk, min_count=5)
    predictor.fit(train, val)
    predictor.calibrate(val)
    return predictor


def said(predictor, data):
    return [found.caption for found in predictor.predict_all(data)]


def wrong_share(predictor, data):
    pairs = zip(said(predictor, data), data.records, strict=True)
    return np.mean(
        [any(w in ours and w not in r.captions[0] for w in ("CT", "MRI", "cyst")) for ours, r in pairs]
    )


@pytest.mark.parametrize("risk", [0.03, 0.1])
def test_the_share_of_wrong_captions_is_the_risk_on_average(risk):
    predictor, shares = fitted(scans(400, 0), scans(200, 1), risk), []
    for seed in range(2, 42, 2):
        predictor.calibrate(scans(200, seed))
        shares.append(wrong_share(predictor, scans(300, seed + 1)))
    error = 2.5 * np.std(shares) / len(shares) ** 0.5
    assert risk - 1 / 200 - error < np.mean(shares) < risk + error


def test_it_says_more_of_clearer_data():
    cysts = [
        " ".join(said(fitted(scans(400, 0, noise), scans(200, 1, noise)), scans(200, 2))).count("cyst")
        for noise in (0.05, 5)
    ]
    assert cysts[0] > 80 and cysts[1] < 15


def test_too_few_patients_leave_it_silent_however_many_their_images(caplog):
    val = scans(200, 1)
    val = replace(val, records=[replace(r, group=str(row % 18)) for row, r in enumerate(val.records)])
    assert set(said(fitted(scans(200, 0), val), val)) == {"Medical image."}
    assert "at least 19" in caplog.text


def test_silence_counts_against_a_finding_and_not_against_a_region():
    vectors = np.random.default_rng(0).normal(size=(600, WIDTH))
    train = captioned(vectors, ["Chest CT showing a cyst.", "CT.", "CT.", "CT.", "CT."] * 120)
    predictor = fitted(train, train)
    rated = predictor.head(train.features(range(600)))
    assert np.mean([own[Claim("finding", "cyst")] for own in rated]) == pytest.approx(0.2, abs=0.01)
    assert set(said(predictor, train)) == {"CT image of the chest."}


def test_two_likely_modalities_are_not_both_named():
    vectors = np.random.default_rng(0).normal(size=(200, WIDTH))
    train = captioned(vectors, ["CT and MRI.", "CT and MRI.", "CT and MRI.", "CT."] * 50)
    assert set(said(fitted(train, train, risk=0.5), train)) == {"CT image."}


def test_captions_with_no_claim_are_refused():
    train = captioned(np.eye(WIDTH), ["A dog on a beach."] * WIDTH)
    with pytest.raises(MedcapError, match="claim_vocabulary=FILE"):
        fitted(train, train)


def test_the_regression_is_the_best_of_those_that_leave_each_record_out():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(30, 12)) / 4
    targets = inputs[:, :2] + 0.2 * random.normal(size=(30, 2))
    importance = random.choice([0, 0.1, 1, 1], 30)

    def solve(penalty, weights):
        design = np.c_[inputs, np.ones(30)]
        return np.linalg.solve(
            design.T * weights @ design + np.diag([penalty] * 12 + [0]), design.T * weights @ targets
        )

    def error(penalty):
        fits = (solve(penalty, importance * (np.arange(30) != row)) for row in range(30))
        return importance @ [
            np.sum((np.r_[x, 1] @ fit - y) ** 2) for x, y, fit in zip(inputs, targets, fits, strict=True)
        ]

    best = min(PENALTIES, key=error)
    found = _ridge(*map(torch.from_numpy, (inputs, targets, importance)))
    assert min(PENALTIES) < best < max(PENALTIES)
    np.testing.assert_allclose(found[:-1], solve(best, importance)[:-1], atol=1e-9)


def test_phrases_stop_naming_a_region_that_the_image_does_not_show():
    """Naming the chest as well as the knee hedges, which raises the expected ROUGE-1."""
    vectors = np.random.default_rng(0).normal(size=(300, WIDTH))
    knee, chest = "MRI of the knee showing a mass in the joint.", "MRI showing a mass in the chest."
    train = captioned(vectors, ([knee] * 11 + [chest] * 9) * 15)

    def share_naming_both(min_probability):
        predictor = PhrasePredictor("captions", encoder(), 3, 100.0, 300, 50, 8, 0.0, min_probability)
        predictor.fit(train, train)
        return np.mean(["knee" in text and "chest" in text for text in said(predictor, train.sample(30))])

    assert share_naming_both(None) > share_naming_both(0.5) == 0
