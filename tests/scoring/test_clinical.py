"""The clinical figures against scikit-learn and scipy, on synthetic answers."""

import itertools
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from sklearn import calibration, metrics

from medcap.contracts import Prediction, Record
from medcap.scoring import per_label
from medcap.scoring.clinical import clinical_statistics
from medcap.scoring.outcomes import Probabilities
from medcap.scoring.subgroups import subgroups
from medcap.targets import Concepts, Targets
from medcap.targets.choice import Choice

LABELS, PLANES = ["Mass", "Cyst", "Rare"], ["axial", "coronal", "sagittal"]
TARGETS = Targets(Concepts(labels=LABELS), [Choice("plane", list(PLANES))])


def study(seed=0, count=400, *, grouped=True):
    """The probabilities are rounded, so that there are ties. A tenth of the labels and planes are unknown."""
    random = np.random.default_rng(seed)
    truth = random.random((count, 3)) < [0.5, 0.2, 0.04]
    chances = (1 / (1 + np.exp(1 - 2 * truth - random.normal(0, 1.3, truth.shape)))).round(2)
    unknown = random.random(truth.shape) < 0.1
    planes = random.choice(3, count, p=[0.6, 0.3, 0.1])
    rated = np.exp(1.5 * np.eye(3)[planes] + random.normal(size=(count, 3)))
    rated /= rated.sum(axis=1, keepdims=True)

    def named(flags):
        return tuple(itertools.compress(LABELS, flags))

    records = [
        Record(
            str(n),
            (),
            named(truth[n] & ~unknown[n]),
            group=f"p{n // 4}" if grouped else None,
            values={"plane": PLANES[planes[n]]} if n % 10 else {},
            unknown=frozenset(named(unknown[n])),
            attributes={"sex": "F" if n < 320 else "M"},
        )
        for n in range(count)
    ]
    predictions = [
        Prediction(
            str(n),
            named(chances[n] >= 0.5),
            values={"plane": PLANES[rated[n].argmax()]},
            choice_confidences={"plane": dict(zip(PLANES, rated[n], strict=True))},
        )
        for n in range(count)
    ]
    return SimpleNamespace(
        records=records, predictions=predictions, probabilities=Probabilities(LABELS, chances)
    )


def statistics_of(study, validation=None, **options):
    answered, validation = (
        one and TARGETS.answered(one.records, one.predictions, one.probabilities)
        for one in (study, validation)
    )
    return clinical_statistics(answered, TARGETS.scores(["f1"]), validation=validation, **options)


def arrays(answered, label, keep=lambda record: True):
    """One label's or plane's truth, answer and probability, where it is known."""
    each = zip(answered.records, answered.predictions, answered.probabilities.values, strict=True)
    if label in LABELS:
        rows = [
            (label in r.concepts, label in p.concepts, own[LABELS.index(label)])
            for r, p, own in each
            if keep(r) and label not in r.unknown
        ]
    else:
        rows = [
            (r.values["plane"] == label, p.choices["plane"] == label, p.choice_confidences["plane"][label])
            for r, p, _ in each
            if keep(r) and r.values
        ]
    return map(np.array, zip(*rows, strict=True))


def reference(truth, said, chances):
    return {
        "positives": truth.sum(),
        "negatives": (~truth).sum(),
        "sensitivity": metrics.recall_score(truth, said),
        "specificity": metrics.recall_score(truth, said, pos_label=False),
        "ppv": metrics.precision_score(truth, said),
        "npv": metrics.precision_score(truth, said, pos_label=False),
        "auroc": metrics.roc_auc_score(truth, chances),
        "average_precision": metrics.average_precision_score(truth, chances),
        "brier": metrics.brier_score_loss(truth, chances),
    }


@pytest.mark.parametrize("seed", range(3))
def test_each_figure_equals_scikit_learns_in_the_split_and_in_its_subgroups(seed):
    answered = study(seed)
    found = statistics_of(answered, by=["sex"])
    women, men = found["subgroups"]
    assert [row["label"] for row in found["labels"]] == LABELS + PLANES
    for rows, sexes in ((found["labels"], "FM"), (women["labels"], "F"), (men["labels"], "M")):
        for row in filter(lambda row: row["positives"], rows):
            wanted = reference(
                *arrays(answered, row["label"], lambda r, own=sexes: r.attributes["sex"] in own)
            )
            assert {key: row[key] for key in wanted} == pytest.approx(wanted, abs=1e-12)
            assert all(row[f"{key}_low"] <= row[key] <= row[f"{key}_high"] for key in list(wanted)[2:])
    assert [(g["value"], g["images"], g["groups"], g["small"]) for g in (women, men)] == [
        ("F", 320, 80, False),
        ("M", 80, 20, True),
    ]
    alone = TARGETS.summarise(answered.records[320:], answered.predictions[320:], ["f1"])
    assert all(men[key] == alone[key] for key in ("f1", "f1_low", "accuracy_plane", "accuracy_plane_high"))


def test_the_curves_and_the_confusion_matrix_equal_scikit_learns():
    answered = study()
    found = statistics_of(answered)
    assert len(found["curves"]) == 6
    for curve in found["curves"]:
        truth, _, chances = arrays(answered, curve["label"])
        corners = np.column_stack(metrics.roc_curve(truth, chances, drop_intermediate=False)[:2])
        points = np.array(curve["roc"])
        assert np.abs(points[:, None] - corners).max(axis=2).min(axis=1).max() < 1e-4
        assert metrics.auc(*points.T) == pytest.approx(metrics.roc_auc_score(truth, chances), abs=2e-3)
        shares, means = calibration.calibration_curve(truth, chances, n_bins=5)
        assert np.array(curve["calibration"])[:, :2] == pytest.approx(np.column_stack([means, shares]))
    each = zip(answered.records, answered.predictions, strict=True)
    truth, said = zip(*((r.values["plane"], p.choices["plane"]) for r, p in each if r.values), strict=True)
    cells = {(cell["truth"], cell["predicted"]): cell["count"] for cell in found["confusion"]}
    assert [[cells.get((a, b), 0) for b in PLANES] for a in PLANES] == metrics.confusion_matrix(
        truth, said
    ).tolist()
    scores = TARGETS.summarise(answered.records, answered.predictions, [])
    assert scores["accuracy_plane"] == pytest.approx(metrics.accuracy_score(truth, said))


def test_with_no_patients_a_rates_interval_is_a_betas_and_aurocs_is_as_wide_as_a_bootstraps():
    answered = study(grouped=False)
    row = statistics_of(answered)["labels"][0]
    truth, said, chances = arrays(answered, "Mass")
    hits, misses = said[truth].sum(), (~said[truth]).sum()
    wanted = stats.beta.ppf([0.025, 0.975], hits + np.array([0.15, 0.85]), misses + np.array([0.85, 0.15]))
    assert (row["sensitivity_low"], row["sensitivity_high"]) == pytest.approx(tuple(wanted))
    drawn = np.random.default_rng(0).integers(len(truth), size=(300, len(truth)))
    for key, score in (
        ("auroc", metrics.roc_auc_score),
        ("average_precision", metrics.average_precision_score),
    ):
        spread = np.std([score(truth[own], chances[own]) for own in drawn])
        assert row[f"{key}_high"] - row[f"{key}_low"] == pytest.approx(3.92 * spread, rel=0.15)


@pytest.mark.parametrize("grouped", [False, True])
def test_the_threshold_for_a_sensitivity_comes_from_validation_alone(grouped):
    validation, test = study(1, grouped=grouped), study(2)
    rows = statistics_of(test, sensitivity=0.9, validation=validation)["at_sensitivity"]
    assert len(rows) == 6
    for row in rows:
        truth, _, chances = arrays(validation, label := row["label"])
        known = [r for r in validation.records if (label not in r.unknown if label in LABELS else r.values)]
        patients = [r.group or r.id for r in known]
        positives = Counter(itertools.compress(patients, truth))
        weights = [1 / max(positives[own], 1) for own in patients]
        _, rates, thresholds = metrics.roc_curve(
            truth, chances, sample_weight=weights, drop_intermediate=False
        )
        assert row["threshold"] == thresholds[np.argmax(rates >= 0.9 * (1 + 1 / len(positives)) - 1e-9)]
        truth, _, chances = arrays(test, row["label"])
        wanted = reference(truth, chances >= row["threshold"], chances)
        assert all(
            row[key] == pytest.approx(wanted[key]) for key in ("sensitivity", "specificity", "ppv", "npv")
        )


def test_an_answer_about_an_unknown_label_changes_no_figure():
    answered = study(count=60)
    each = list(zip(answered.records, answered.predictions, strict=True))
    flipped = [replace(p, concepts=tuple(set(p.concepts) ^ r.unknown)) for r, p in each]
    first, second = (
        Targets.of("concepts").summarise(answered.records, said, ["f1"], blind={"f1": ("Mass",)})
        for said in (answered.predictions, flipped)
    )
    assert [first[key] for key in ("f1", "f1_low")] == [second[key] for key in ("f1", "f1_low")]
    true, hidden = (
        np.array([[x in getattr(r, k) for x in LABELS] for r, _ in each]) for k in ("concepts", "unknown")
    )
    said = np.array([[label in p.concepts for label in LABELS] for _, p in each])

    def f1(answers):
        return metrics.f1_score(true, answers & ~hidden, average="samples", zero_division=1)

    shuffled = np.mean([f1(np.roll(said, shift, axis=0)) for shift in range(60)])
    wanted = [f1(said), f1(said) - shuffled, f1(np.array([True, False, False]))]
    assert [first["f1"], first["f1_gain"], first["f1_baseline"]] == pytest.approx(wanted)
    rows = per_label(
        [r.concepts for r, _ in each], [p.concepts for p in flipped], None, [r.unknown for r, _ in each]
    )
    assert rows[0].specificity == pytest.approx(reference(*arrays(answered, "Mass"))["specificity"])


def test_the_order_of_the_rows_changes_no_score():
    answered = study(count=80)
    first, second = (
        TARGETS.summarise(answered.records[::step], answered.predictions[::step], ["f1"]) for step in (1, -1)
    )
    assert first == pytest.approx(second) and (first["resampled"], first["groups"]) == ("patients", 20)


def test_one_patient_gives_no_interval_and_a_perfect_sample_gives_a_wide_one():
    answered = study(count=4)
    alone = Targets.of("concepts").summarise(answered.records, answered.predictions, ["f1"])
    assert alone["f1"] is not None and alone["f1_low"] is None
    records = [Record(str(n), (), values={"c": "ab"[n % 2]}, group=f"PMC{n // 8}") for n in range(80)]
    scores = Targets.of("concepts", [Choice("c")]).summarise(
        records, [Prediction(values=r.values) for r in records], []
    )
    assert scores["accuracy_c_low"] == pytest.approx(stats.beta.ppf(0.025, 10.15, 0.85))
    assert scores["resampled"] == "articles"


@pytest.mark.parametrize(
    ("cells", "sizes"),
    [
        (
            [*map(str, range(18, 90)), "999", "", "045Y", "old"],
            {
                "under 40": 22,
                "40 to under 60": 21,
                "60 to under 80": 20,
                "80 or more": 11,
                "old": 1,
                "(blank)": 1,
            },
        ),
        (["2", "1", "1.0", "10"], {"1": 2, "2": 1, "10": 1}),
        (
            ["2.00E+01", "20", "2e1", "\uff12\uff10\uff0e\uff10", "\u22125", ".5"],
            {"-5": 1, "0.5": 1, "20": 4},
        ),
        (["4E2", "4W2", "1E+999"], {"1E+999": 1, "4E2": 1, "4W2": 1}),
        (["F", "f", "F", "M"], {"F": 3, "M": 1}),
        (["0"] * 200 + [f"0,{n}" for n in range(1, 10)], {"under 0.2": 201, "0.2 to under 0.4": 2}),
        ([f"v{n:02}" for n in range(25)], {f"v{n:02}": 1 for n in range(20)} | {"(other)": 5}),
    ],
)
def test_numbers_are_binned_and_rare_values_pooled(cells, sizes):
    found = subgroups(cells)
    assert [(title, len(places)) for title, places in found.items()][: len(sizes)] == list(sizes.items())
    assert sorted(np.concatenate(list(found.values()))) == list(range(len(cells)))
