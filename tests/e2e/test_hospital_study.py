"""The commands of docs/studies.md, on two synthetic hospitals."""

import csv
import json
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pytest
from sklearn.metrics import recall_score, roc_auc_score

from medcap.__main__ import main
from tests import manual
from tests.data.table_sets import workbook
from tests.e2e.hospitals import HEADER, cases, write_export
from tests.quick import metrics, rows

HOME, AWAY = cases(1, 60), cases(2, 16)
# The second sheet is wrong about two studies, so that no figure is simply 1.
LISTED = [replace(AWAY[0], nodule=False), *AWAY[1:-1], replace(AWAY[-1], nodule=True, part="chest")]
SITE2 = Path("RUN/evaluations/site2")
PREDICT = ("predict", "run=RUN", "per=study", "id_field=AccessionNumber")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("study")):
        write_export(Path("EXPORT"), HOME, 4)
        write_export(Path("EXPORT2"), AWAY, 20)  # More slices than are sampled.
        workbook(Cases=[["Nodule audit"], HEADER, *(case.row for case in HOME)]).save("CASES.xlsx")
        with Path("SITE2.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=";").writerows([HEADER, *(case.row for case in LISTED)])
        for words in map(manual.medcap_arguments, manual.commands(manual.read("studies.md"))):
            assert main([*words, *["encoder=tiny"] * (words[0] == "train")]) == 0, words
    return folder


@pytest.fixture(autouse=True)
def in_the_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def statistics(folder, split):
    return json.loads(Path(folder, "statistics", f"{split}.json").read_text(encoding="utf-8"))


def answers(path):
    return {row["ID"]: (row["CUIs"] == "Nodule", row["body_part"]) for row in rows(path)}


def test_no_patient_is_on_two_sides_and_patients_are_resampled():
    patient = {case.accession: case.patient for case in HOME}
    val, test = (
        [patient[row["ID"]] for row in rows(path)]
        for path in ("RUN/predictions/val.csv", "RUN/evaluations/test/predictions/test.csv")
    )
    assert all((val + test).count(name) == side.count(name) == 2 for side in (val, test) for name in side)
    found = metrics("RUN/evaluations/test", "test")
    assert (found["resampled"], found["groups"], found["images"]) == ("patients", 3, 6)
    assert {row["by"] for row in statistics("RUN/evaluations/test", "test")["subgroups"]} == {"sex", "age"}


def test_predict_answers_each_study_rightly_and_as_evaluate_does():
    shown = {case.accession: (case.nodule, case.part) for case in AWAY}
    assert answers("studies.csv") == answers(SITE2 / "predictions/all.csv") == shown


def test_the_second_site_is_scored_whole_and_by_subgroup():
    found, groups = metrics(SITE2, "all"), statistics(SITE2, "all")["subgroups"]
    assert (found["images"], found["groups"], found["shared_patients"]) == (16, 8, 0)
    assert (found["f1"], found["accuracy_body_part"]) == (14 / 16, 15 / 16)
    for sex in "FM":
        right = [a.nodule == b.nodule for a, b in zip(AWAY, LISTED, strict=True) if a.sex == sex]
        (row,) = (row for row in groups if (row["by"], row["value"]) == ("sex", sex))
        assert (row["images"], row["small"]) == (len(right), True)
        assert row["f1"] == pytest.approx(sum(right) / len(right))
    assert sum(row["images"] for row in groups if row["by"] == "age") == 16


def test_the_figures_are_those_of_the_predicted_confidences(cli, tmp_path):
    def chances(export):
        cli(*PREDICT, f"input={export}", f"out={tmp_path / 'p.csv'}", f"confidences={tmp_path / 'c.csv'}")
        listed = (list(row.values()) for row in rows(tmp_path / "c.csv"))
        return {study: float(chance) for study, label, chance, _ in listed if label == "Nodule"}

    away, home, found = chances("EXPORT2"), chances("EXPORT"), statistics(SITE2, "all")
    truth, rated = [case.nodule for case in LISTED], [away[case.accession] for case in LISTED]
    own = next(row for row in found["labels"] if row["label"] == "Nodule")
    assert own["auroc"] == pytest.approx(roc_auc_score(truth, rated))
    assert own["sensitivity"] == pytest.approx(recall_score(truth, [case.nodule for case in AWAY]))
    # Three validation positives are too few for a sensitivity of 0.9, and 0.65 needs the lowest of them.
    assert found["at_sensitivity"] == [] and "at least 9 positive patients" in found["notes"][-1]
    site = "split=all", "data.labels=SITE2.csv", "data.images=EXPORT2"
    cli("evaluate", "run=RUN", *site, "sensitivity=0.65", f"out={tmp_path / 'lower'}")
    chosen = next(
        r for r in statistics(tmp_path / "lower", "all")["at_sensitivity"] if r["label"] == "Nodule"
    )
    lowest = min(home[row["ID"]] for row in rows("RUN/truth/val.csv") if row["CUIs"])
    assert chosen["threshold"] == pytest.approx(lowest, abs=1e-4)


def test_shuffled_and_renamed_slices_give_the_same_answers(cli, tmp_path):
    write_export(tmp_path / "scrambled", AWAY, 20, scramble=True)
    for name, export in (("a", "EXPORT2"), ("b", tmp_path / "scrambled")):
        cli(*PREDICT, f"input={export}", f"out={tmp_path / name}.csv", f"confidences={tmp_path / name}_c.csv")
    assert rows(tmp_path / "a_c.csv") == rows(tmp_path / "b_c.csv")
    assert rows(tmp_path / "b.csv") == rows("studies.csv")
    site = ("data.labels=SITE2.csv", f"data.images={tmp_path / 'scrambled'}")
    cli("evaluate", "run=RUN", "split=all", *site, f"out={tmp_path / 'again'}")
    assert statistics(tmp_path / "again", "all")["labels"] == statistics(SITE2, "all")["labels"]


def test_the_report_is_of_the_second_site():
    page = Path("site2.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("AUROC", "body_part", "Nodule", "patients"))
