"""What is particular to number columns. The contract test takes them through every command."""

import csv
import statistics
from pathlib import Path

import numpy as np
import pytest

import medcap
from medcap import api
from medcap.errors import MedcapError
from tests.e2e.defaults.clinic import Clinic, with_splits
from tests.quick import metrics, rows

NUMBERS = ("encoder=tiny", "data=table", "data.number_columns=[size]")
ALONE = (*NUMBERS, "data.label_columns=none")
TAGGER = ("model=tagger", "optim.lr=0.05", "model.penalty=1")


@pytest.fixture
def data(tmp_path, monkeypatch):
    """Synthetic pictures that show their size. Every seventh size is blank."""
    monkeypatch.chdir(tmp_path)
    clinic = Clinic("clinic")
    table = [
        (name, labels, "" if at % 7 == 0 else 40 * ("Cyst" in labels) + at % 3, labels[:4], f"P{at}")
        for at, (name, labels) in enumerate(clinic.easy(100))
    ]
    return clinic.table("id,labels,size,first,patient_id,split", with_splits(table))


def scored(truth, said, *options):
    for name, cells in (("truth", truth), ("said", said)):
        with Path(f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("ID", "size"), *((f"s{at}", cell) for at, cell in enumerate(cells))])
    return api.score("truth=truth.csv", "predictions=said.csv", "number_columns=[size]", *options)


def test_the_error_its_gain_and_its_baseline_are_those_of_plain_arithmetic(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth, noise = np.random.default_rng(0).gamma(2, 20, (2, 60)).round(1)
    said = truth + noise / 4 - 10
    found, error = scored(truth, said, "baseline_from=truth.csv"), np.abs(truth - said).mean()
    assert found["mae_size"] == pytest.approx(error) and 0 <= found["mae_size_low"] < error
    assert found["mae_size_gain"] == pytest.approx(error - np.abs(truth[:, None] - said).mean())
    assert found["mae_size_baseline"] == pytest.approx(np.abs(truth - np.median(truth)).mean())


@pytest.mark.parametrize(
    "cells",
    [("1,5", "-20", ""), ("1.5%", "-20 %", "NA"), ("１.５", "−2E+01", "inf"), (" 1.50", "-20.", "-inf")],
)
def test_numbers_are_read_as_people_save_them(tmp_path, monkeypatch, cells):
    monkeypatch.chdir(tmp_path)
    found = scored(cells, (1, -18, 7))
    assert (found["mae_size"], found["mae_size_images"]) == (1.25, 2)


@pytest.mark.parametrize(
    ("truth", "said", "message"),
    [
        (("3", "<5"), (1, 2), "line 3: .* holds '<5'"),
        (("3 mg", "4"), (1, 2), "line 2: .* no unit"),
        (("3", "1e999"), (1, 2), "line 3"),
        (("1,200", "950"), (1, 2), "thousands"),
        (("1.200", "12,5"), (1, 2), "thousands"),
        (("3", "4"), (1, ""), "no 'size' for 1 record.*s1"),
    ],
)
def test_what_is_no_plain_number_is_refused(tmp_path, monkeypatch, truth, said, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(MedcapError, match=message):
        scored(truth, said)


@pytest.mark.parametrize("model", ["kernel", "knn", "tagger"])
def test_a_number_is_learnt_beside_labels_and_a_choice(data, model):
    options = (*TAGGER, "trainer.max_epochs=4") if model == "tagger" else (f"model={model}",)
    run = api.train(
        *options, *NUMBERS, "data.choice_columns=[first]", "data.label_columns=labels", *data, "out=run"
    )
    found = metrics("run")
    assert (
        found["mae_size"] < found["mae_size_baseline"] / 2 and min(found["f1"], found["accuracy_first"]) > 0.8
    )
    assert list(rows("run/predictions/val.csv")[0]) == ["ID", "CUIs", "first", "size"]
    (result,) = run.model.predict("clinic/images/e003.png")
    assert list(result.choices) == ["first"] and isinstance(result.values["size"], float)
    by_split = api.evaluate(run, "by=[first]")["test"]
    assert (
        by_split["mae_size_images"] == 17
        and "mae_size" in rows("run/evaluations/test/statistics/test_subgroups.csv")[0]
    )


def test_everything_that_chooses_looks_for_the_lowest_error(data):
    watchers = "callbacks=early_stopping", "lr_scheduler=plateau"
    sweep = api.train(
        "-m",
        "model=tagger",
        "optim.lr=0.05,1e-9",
        *ALONE,
        *data,
        *watchers,
        "trainer.max_epochs=4",
        "out=sweep",
    )
    best, worst = sweep.runs
    assert best.config["optim"]["lr"] == 0.05 and best.metrics["mae"] < worst.metrics["mae"]
    assert [row["optim.lr"] for row in rows("sweep/ranking.csv")] == ["0.05", "1e-09"]
    errors = [row["val/mae"] for row in best.history]
    assert best.metrics["mae"] == pytest.approx(min(errors)) and min(errors) < max(errors)
    assert best.config["lr_scheduler"]["mode"] == best.config["callbacks"]["early_stopping"]["mode"] == "min"


def test_the_prior_answers_with_the_training_median(data):
    api.train("model=prior", *ALONE[1:], *data, "out=run")
    sizes = [
        float(row["size"]) for row in rows("clinic/labels.csv") if row["size"] and row["split"] == "train"
    ]
    assert medcap.load("run").predict("clinic/images/e003.png")[0].values == {
        "size": statistics.median(sizes)
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("model=kernel", "model.risk=0.1"), "cannot abstain from the number column 'size'"),
        (("model=attn_lstm",), "leave data.number_columns out"),
        (("model=kernel", "select=accuracy"), "names no choice column"),
        (("model=kernel", "data.choice_columns=[size]"), "twice"),
    ],
)
def test_what_cannot_work_is_refused(data, options, message):
    with pytest.raises(MedcapError, match=message):
        api.train(*options, *ALONE, *data, "out=run")


@pytest.mark.parametrize("model", ["kernel", "knn"])
@pytest.mark.parametrize("outlier", [9999, 1e9])
def test_one_outlier_in_training_does_not_ruin_the_model(data, model, outlier):
    table = rows("clinic/labels.csv")
    table[1]["size"] = outlier
    with Path("clinic/labels.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([table[0], *(row.values() for row in table)])
    found = api.train(f"model={model}", *ALONE, *data, "out=run").metrics["val"]
    assert found["mae"] < found["mae_baseline"] / 3


def test_numbers_never_pass_for_labels_or_classes(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = scored(range(10), [at + 0.5 for at in range(10)])
    assert api.score("truth=truth.csv", "predictions=said.csv") == given and given["mae_size"] == 0.5
    assert "Lower is better" in cli("score", "truth=truth.csv", "predictions=said.csv").out
    assert (
        "medcap.ensemble" in cli("merge", "inputs=[said.csv,said.csv]", "rule=union", "out=m.csv", code=2).err
    )
    Path("said.csv").write_text(Path("said.csv").read_text("utf-8").replace("0.5", "failed"), "utf-8")
    assert "holds 'failed'" in cli("score", "truth=truth.csv", "predictions=said.csv", code=2).err


@pytest.mark.parametrize(("scale", "shown"), [(1e-7, "5.000e-08"), (1e13, "5.000e+12"), (1e4, "5000.0000")])
def test_the_terminal_shows_an_error_of_any_size_whole(cli, tmp_path, monkeypatch, scale, shown):
    monkeypatch.chdir(tmp_path)
    scored(np.arange(10) * scale, (np.arange(10) + 0.5) * scale)
    printed = cli("score", "truth=truth.csv", "predictions=said.csv", "number_columns=[size]").out
    assert shown in printed and "MAE," in printed and "…" not in printed


def test_a_column_whose_score_would_take_anothers_key_is_refused(data):
    with pytest.raises(MedcapError, match="cannot be called 'size_gain'"):
        api.train("model=prior", "data=table", "data.number_columns=[size,size_gain]", *data, "out=run")
