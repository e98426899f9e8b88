"""`model.risk` on synthetic vectors, averaged over many calibration sets as the guarantee is."""

import numpy as np
import pytest

from medcap.contracts import Prediction, Record
from medcap.errors import MedcapError
from medcap.inference import KernelPredictor, KnnPredictor
from medcap.inference.abstention import Abstention
from medcap.targets import Targets
from tests.inference.test_choice_columns import ALONE, NEW, NO_CONCEPTS, TRAIN
from tests.inference.test_concept_predictors import CODEC
from tests.inference.vectors import encoder, examples, labelled, with_sides


def test_the_share_of_wrong_choices_is_just_under_the_risk():
    predictor = KernelPredictor("concepts", encoder(), NO_CONCEPTS, 1.0, 100, risk=0.1, **ALONE)
    predictor.fit(TRAIN, TRAIN)
    new, wrong, answered = NEW.subset(range(1000)), [], []
    for seed in range(10, 40):
        predictor.calibrate(with_sides(200, seed, blank=0.5)[1])
        given = [own.choices["side"] for own in predictor.predict_all(new)]
        wrong.append(
            np.mean([a not in ("", r.values["side"]) for a, r in zip(given, new.records, strict=True)])
        )
        answered.append(np.mean([bool(answer) for answer in given]))
    assert 0.07 < np.mean(wrong) < 0.11 and 0.5 < np.mean(answered) < 0.8


def test_the_share_of_records_with_a_false_concept_is_just_under_the_risk():
    new = examples(*labelled(1000, 1))

    def false_share(predictor):
        pairs = zip(predictor.predict_all(new), new.records, strict=True)
        return np.mean([not set(own.concepts) <= set(record.concepts) for own, record in pairs])

    bold, careful = (KernelPredictor("concepts", encoder(), CODEC, 1.0, 100, risk=r) for r in (None, 0.1))
    shares = []
    for predictor in (bold, careful):
        predictor.fit(examples(*labelled(300, 0)), new)
    for seed in range(10, 30):
        careful.calibrate(examples(*labelled(100, seed)))
        shares.append(false_share(careful))
    assert 0.06 < np.mean(shares) < 0.11 and false_share(bold) > 0.25
    assert min(careful.label_thresholds().values()) > max(bold.label_thresholds().values())


def test_an_unknown_label_is_not_a_mistake_and_a_patient_counts_once():
    said = Prediction(concepts=("a", "b"), confidences={"a": 0.9, "b": 0.8})

    def stated(unknown, patients):
        records = [Record("", (), ("A",), group=str(row % patients), unknown=unknown) for row in range(40)]
        abstention = Abstention(0.1, Targets.of("concepts"), [])
        abstention.fit(records, [said] * 40)
        return abstention([said])[0].concepts

    assert stated(frozenset(), 40) == ("a",)
    assert stated(frozenset("b"), 40) == ("a", "b")
    assert stated(frozenset("b"), 8) == ()


def test_what_cannot_be_calibrated_is_refused():
    with pytest.raises(MedcapError, match="no record has a value of 'side'"):
        KnnPredictor("concepts", encoder(), 5, "accuracy", risk=0.1, **ALONE).abstention.fit(
            [Record("", ())], [Prediction()]
        )
    with pytest.raises(MedcapError, match="safe_captions"):
        KnnPredictor("captions", encoder(), 5, "rouge1", risk=0.1)
