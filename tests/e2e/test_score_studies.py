"""`score` on a clinical table: patients, choice columns, subgroups and the paper's tables. All of it is synthetic."""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from sklearn.metrics import accuracy_score, roc_auc_score

from medcap import api
from tests.quick import rows

ODD = r"=1+1 <b>x</b> [a](b) *c* `d` \input{e} 50% & $_#~^ www.f.example"
FILES = ("truth=truth.csv", "predictions=said.csv")


def write(name, *lines):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(lines)


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    """40 patients, each with eight images that are just the same."""
    monkeypatch.chdir(tmp_path)
    random, truth, said, rated = np.random.default_rng(0), [], [], []
    for patient in range(40):
        ill, plane, chance = patient % 2, ["axial", ODD + " | g", ""][patient % 3], random.random() * 0.7
        chance += 0.3 * ill
        guess = plane if plane and random.random() < 0.7 else "axial"
        for name in (f"i{patient}_{image}" for image in range(8)):
            truth.append([name, f"{patient:03}", ODD * ill, plane, "FM"[patient < 5], 20 + patient])
            said.append([name, ODD * (chance > 0.5), guess])
            rated += [[name, ODD, chance], [name, "plane: axial", 0.2 + 0.6 * (guess == "axial")]]
    write("truth.csv", ["image", "Patient ID", "labels", "Plane", "Patient Sex", "age"], *truth)
    write("said.csv", ["ID", "CUIs", "plane"], *said)
    write("rated.csv", ["ID", "Label", "Confidence"], *rated)


def test_intervals_go_by_the_truths_patient_column_and_say_so(cli):
    by_patient, by_image = api.score(*FILES), api.score(*FILES, "group_column=none")
    assert [(own["resampled"], own["groups"]) for own in (by_patient, by_image)] == [
        ("patients", 40),
        ("images", 320),
    ]
    for key in ("f1", "f1_gain", "accuracy_plane"):
        wide, narrow = (own[f"{key}_high"] - own[f"{key}_low"] for own in (by_patient, by_image))
        assert by_patient[key] == by_image[key] and wide / narrow == pytest.approx(8**0.5, rel=0.15)
    assert "Intervals resample patients (40)." in cli("score", *FILES).out
    assert api.score(*FILES, "group_column=Patient Sex")["groups"] == 2


def test_articles_are_found_in_the_ids():
    write("figures.csv", ["ID", "CUIs"], *([f"PMC{n // 3}_fig{n}", "AB"[n % 2]] for n in range(12)))
    found = api.score("truth=figures.csv", "predictions=figures.csv")
    assert (found["resampled"], found["groups"]) == ("articles", 4)


def test_choice_columns_are_scored_where_their_truth_is_known(cli):
    pairs = [
        (a["Plane"], b["plane"])
        for a, b in zip(rows("truth.csv"), rows("said.csv"), strict=True)
        if a["Plane"]
    ]
    write("planes.csv", ["ID", "plane"], *([row["ID"], row["plane"]] for row in rows("said.csv")))
    alone = api.score("truth=truth.csv", "predictions=planes.csv", "baseline_from=truth.csv")
    assert alone["accuracy_plane"] == pytest.approx(accuracy_score(*zip(*pairs, strict=True)))
    assert alone["accuracy_plane"] == api.score(*FILES)["accuracy_plane"] and "f1" not in alone
    assert alone["accuracy_plane_baseline"] == pytest.approx(14 / 27)
    assert "accuracy_plane" not in api.score(*FILES, "choice_columns=none")
    assert "accuracy_plane" in cli("score", *FILES, "scores=[accuracy_plain]", code=2).err
    assert (
        "only choice columns"
        in cli("score", "truth=truth.csv", "predictions=planes.csv", "per_label=a.csv", code=2).err
    )


@pytest.mark.parametrize(
    "table", [[["ID", "Mass", "Cyst"], ["a", 1, 0], ["b", 1, 1]], [["ID", "Mine"], ["a", "x;y"]]]
)
def test_labels_in_unusual_columns_are_not_taken_for_choices(table):
    write("own.csv", *table)
    found = api.score("truth=own.csv", "predictions=own.csv")
    assert found["concepts_max"] == 2 and "accuracy" not in found


def test_the_tables_hold_the_figures_and_keep_a_label_as_text(cli):
    cli("score", *FILES, "confidences=rated.csv", "by=[sex,age]", "tables=paper")
    chances = [float(row["Confidence"]) for row in rows("rated.csv") if row["Label"] == ODD]
    label, plane = rows("paper/discrimination.csv")
    area = roc_auc_score([bool(row["labels"]) for row in rows("truth.csv")], chances)
    assert float(label["auroc"]) == pytest.approx(area) and label["label"] == "'" + ODD
    assert (plane["column"], plane["label"], plane["positives"]) == ("plane", "axial", "112")
    groups = [(row["by"], row["value"], row["groups"], row["small"]) for row in rows("paper/subgroups.csv")]
    assert groups[:3] == [
        ("sex", "F", "35", "False"),
        ("sex", "M", "5", "True"),
        ("age", "under 30", "10", "True"),
    ]
    for name, text in (("discrimination", ODD), ("confusion_1", ODD + " | g")):
        tokens = MarkdownIt().enable("table").parse(Path(f"paper/{name}.md").read_text(encoding="utf-8"))
        parts = [part for token in tokens for part in token.children or ()]
        assert {part.type for part in parts} == {"text"} and text in [part.content for part in parts]
    latex = Path("paper/discrimination.tex").read_text(encoding="utf-8")
    assert r"\textbackslash{}input\{e\} 50\% \& \$\_\#" in latex and f"{area:.3f}" in latex
    assert "Intervals resample patients (40)" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_the_latex_tables_compile(cli):
    cli("score", *FILES, "confidences=rated.csv", "by=[sex,age]", "tables=paper")
    tables = "".join(rf"\input{{{path.as_posix()}}}" for path in sorted(Path("paper").glob("*.tex")))
    preamble = r"\documentclass{article}\usepackage{longtable}"
    Path("all.tex").write_text(rf"{preamble}\begin{{document}}{tables}\end{{document}}", encoding="utf-8")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "all.tex"], input=b"", capture_output=True, check=False
    )
    assert tables.count("input") == 6 and done.returncode == 0, done.stdout.decode()


def test_tables_replace_only_earlier_tables(cli):
    cli("score", *FILES, "by=[sex]", "tables=paper")
    Path("paper/notes.md").write_text("mine", encoding="utf-8")
    assert "subgroups" not in json.loads(cli("score", *FILES, "tables=paper", "json=true").out)
    assert {path.stem for path in Path("paper").iterdir()} == {"scores", "labels", "confusion_1", "notes"}
    shutil.copy("truth.csv", "paper/labels.csv")
    assert "would destroy it" in cli("score", *FILES, "tables=paper", code=2).err
    assert rows("paper/labels.csv") == rows("truth.csv")
    assert "is a file" in cli("score", *FILES, "tables=said.csv", code=2).err


def test_choices_score_the_same_in_another_spelling_and_column_order():
    spellings = ("axial", "Axial.", "\uff41\uff58\uff49\uff41\uff4c")
    said = [(row["plane"], row["ID"]) for row in rows("said.csv")]
    write("clean.csv", ["ID", "plane"], *(pair[::-1] for pair in said))
    typed = ([plane.replace("axial", spellings[at % 3]), name] for at, (plane, name) in enumerate(said))
    write("typed.csv", ["plane", "id"], *typed)
    clean, other = (api.score("truth=truth.csv", f"predictions={name}.csv") for name in ("clean", "typed"))
    assert other == clean and 0 < clean["accuracy_plane"] < 1
