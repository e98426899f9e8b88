"""Choice columns on synthetic vectors, whose true distribution is known."""

from collections import Counter

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from medcap.contracts import Prediction
from medcap.inference import KernelPredictor, KnnPredictor, PriorPredictor
from medcap.inference.heads import attach_heads
from medcap.targets.choice import Choice
from medcap.text import ConceptCodec
from tests.inference.vectors import SIDES, amended, encoder, examples, labelled, with_sides

SIDE = Choice("side", SIDES)
ALONE = {"columns": [SIDE.stored()], "has_labels": False}
NO_CONCEPTS = ConceptCodec("commonest", 1, None)
X, TRAIN = with_sides(600, 0, blank=0.3)
_, VAL = with_sides(300, 1, blank=0.2, name="val")
NEW_X, NEW = with_sides(2000, 2, name="new")


def fitted(predictor, train=TRAIN):
    predictor.fit(train, VAL)
    predictor.calibrate(VAL)
    return predictor


def chances(predictions):
    return np.array([[own.choice_confidences["side"][side] for side in SIDES] for own in predictions])


def sides(given):
    return np.array([SIDES.index(own.values["side"]) if own.values else -1 for own in given.records])


def test_the_temperature_undoes_overconfidence_and_skips_blanks():
    (head,), wanted = attach_heads(torch.nn.Module(), [SIDE]), torch.tensor(sides(NEW)).double()
    wanted[::4] = torch.nan
    logits = torch.tensor(10 * NEW_X[:, :3])
    head.calibrate(logits, wanted)
    assert head.calibration.item() == pytest.approx(5, rel=0.07)
    found = head.answer([Prediction()] * len(logits), logits)
    assert chances(found) == pytest.approx(softmax(2 * NEW_X[:, :3], axis=1), abs=0.03)
    assert [own.choices["side"] for own in found] == [SIDES[at] for at in NEW_X[:, :3].argmax(1)]


def test_a_column_with_no_held_out_error_is_not_made_certain():
    (head,) = attach_heads(torch.nn.Module(), [SIDE])
    head.calibrate(torch.eye(3), torch.arange(3.0))
    assert 0.6 < chances(head.answer([Prediction()], torch.eye(3)[:1]))[0, 0] < 0.95


@pytest.mark.parametrize(
    "make",
    [
        lambda: KernelPredictor("concepts", encoder(), NO_CONCEPTS, [0.1, 2.0], 1000, **ALONE),
        lambda: KernelPredictor("concepts", encoder(), NO_CONCEPTS, 0.5, 50, **ALONE),
        lambda: KnnPredictor("concepts", encoder(), [1, 60], "accuracy", **ALONE),
    ],
)
def test_probabilities_are_calibrated_and_near_the_true_ones(make):
    found = fitted(make(), with_sides(2000, 3, blank=0.3)[1]).predict_all(NEW)
    rated, truth = chances(found), softmax(2 * NEW_X[:, :3], axis=1)
    assert rated.sum(1) == pytest.approx(1) and all(own.concepts == () for own in found)
    right = rated.argmax(1) == sides(NEW)
    assert right.mean() > (truth.argmax(1) == sides(NEW)).mean() - 0.04
    assert rated.max(1).mean() == pytest.approx(right.mean(), abs=0.04)
    assert log_loss(sides(NEW), rated) < log_loss(sides(NEW), truth) + 0.08


def test_knn_votes_as_scikit_learn_does_among_the_records_that_have_a_value():
    known = sides(TRAIN) >= 0
    everyone = amended(TRAIN, concepts=[("C0",)] * len(TRAIN))  # The blank records stay, for their concepts.
    predictor = KnnPredictor("concepts", encoder(), 9, "f1", columns=[SIDE.stored()])
    predictor.fit(everyone, VAL)
    scaler = StandardScaler().fit(X)
    reference = KNeighborsClassifier(9, metric="cosine").fit(scaler.transform(X[known]), sides(TRAIN)[known])
    shares = (np.bincount(sides(TRAIN)[known]) + 0.5) / (known.sum() + 1.5)
    wanted = (9 * reference.predict_proba(scaler.transform(NEW_X)) + shares) / 10
    # Stored features are rounded to half precision, which swaps a few ninth neighbours.
    assert np.isclose(chances(predictor.predict_all(NEW)), wanted).all(1).mean() > 0.98


def test_records_with_choices_alone_do_not_vote_on_concepts():
    vectors, truths = labelled(80, 0)
    sets = [truth if row % 2 else None for row, truth in enumerate(truths)]
    train = amended(examples(vectors, truths), concepts=sets, values=[{"side": "left"}] * 80)
    predictor = KnnPredictor("concepts", encoder(), 100, "f1", columns=[Choice("side", ["left"]).stored()])
    predictor.fit(train, VAL)
    (found,) = predictor.predict_all(NEW.subset([0]))
    counts = Counter(name for truth in truths[1::2] for name in truth)
    assert found.confidences == pytest.approx({name: count / 40 for name, count in counts.items()})
    assert predictor.known_labels() == sorted(counts)


def test_the_prior_gives_the_training_shares():
    (found,) = fitted(PriorPredictor("concepts", "accuracy_side", **ALONE)).predict_all(NEW.subset([0]))
    counts = np.bincount(sides(TRAIN)[sides(TRAIN) >= 0])
    assert chances([found])[0] == pytest.approx(counts / counts.sum(), abs=1e-3)
    assert (found.concepts, found.choices) == ((), {"side": SIDES[counts.argmax()]})


def test_an_ensembles_weights_recover_a_known_mixture():
    members = np.array([[0.8, 0.1, 0.1], [0.1, 0.1, 0.8]])
    drawn = np.random.default_rng(0).choice(3, 5000, p=[0.25, 0.75] @ members)
    (head,) = attach_heads(torch.nn.Module(), [SIDE])
    assert head.mixing_weights(np.tile(members.T, (5000, 1, 1)), torch.tensor(drawn)) == pytest.approx(
        [0.25, 0.75], abs=0.02
    )
