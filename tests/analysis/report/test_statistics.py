"""A trained model's clinical figures, through `evaluate` and `report`, on synthetic pictures."""

import csv
import json
import re
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import (
    average_precision_score,
    brier_score_loss,
    confusion_matrix,
    recall_score,
    roc_auc_score,
)

import medcap
from medcap import api
from tests.analysis.report.test_command import cells
from tests.quick import metrics, rows

RED = "<i>red</i>"
SIZES = {"train": 80, "val": 40, "test": 48}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two images for each patient. The labels are noisy, and some are unknown."""
    folder, random, table = tmp_path_factory.mktemp("study"), np.random.default_rng(0), []
    for n, split in enumerate(split for split, size in SIZES.items() for _ in range(size)):
        red, bright = random.random(2) < 0.5
        pixels = random.integers(0, 30, (32, 32, 3)) + 80 * bright + [90 * red, 0, 90 * (not red)]
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"s{n:03}.png")
        red, bright = np.array([red, bright]) ^ (random.random(2) < 0.15)
        tint = "" if n % 9 == 0 else RED if red else "blue"
        table.append(
            [f"s{n:03}", f"secret{n // 2}", split, tint, -1 if n % 7 == 0 else int(bright), "FM"[n // 2 % 2]]
        )
    with (folder / "table.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["image", "patient", "split", "tint", "glow", "sex"], *table])
    return folder


def train(folder, name, *arguments):
    data = (
        "data=table",
        f"data.labels={folder / 'table.csv'}",
        f"data.images={folder}",
        "data.choice_columns=[tint]",
    )
    return api.train(*data, *arguments, f"out={folder / name}").path


@pytest.fixture(scope="module")
def run(folder):
    labels = "data.label_columns=[glow]", "data.uncertain=unknown"
    return train(folder, "both", *labels, "model=kernel", "encoder=tiny", "search=none")


def rated(folder, run, split):
    table = [row for row in rows(folder / "table.csv") if row["split"] == split]
    return list(
        zip(table, medcap.load(run).predict([folder / f"{row['image']}.png" for row in table]), strict=True)
    )


def glow(pairs):
    known = [
        (row["glow"] == "1", own.confidences["glow"], "glow" in own.concepts)
        for row, own in pairs
        if row["glow"] != "-1"
    ]
    return map(np.array, zip(*known, strict=True))


def test_evaluate_gives_scikit_learns_figures_for_the_models_own_probabilities(cli, folder, run, tmp_path):
    said = cli("evaluate", f"run={run}", "by=[sex]", "sensitivity=0.9", f"out={tmp_path}")
    assert "Intervals resample patients (24)." in said.out and "sex: F *" in said.out
    found = json.loads((tmp_path / "statistics/test.json").read_bytes())
    truth, chances, answers = glow(rated(folder, run, "test"))
    row = found["labels"][0]
    scores = roc_auc_score, average_precision_score, brier_score_loss
    wanted = [score(truth, chances) for score in scores] + [recall_score(truth, answers), truth.sum()]
    assert [
        row[key] for key in ("auroc", "average_precision", "brier", "sensitivity", "positives")
    ] == pytest.approx(wanted)
    assert ((chances >= row["threshold"]) == answers).all()
    chosen = found["at_sensitivity"][0]
    assert chosen["sensitivity"] == pytest.approx(recall_score(truth, chances >= chosen["threshold"]))
    positives = [pair for pair in rated(folder, run, "val") if pair[0]["glow"] == "1"]
    truth, chances, _ = glow(positives)
    sizes = Counter(row["patient"] for row, _ in positives)
    weights = [1 / sizes[row["patient"]] for row, _ in positives]
    assert (
        recall_score(truth, chances > chosen["threshold"] + 1e-6, sample_weight=weights)
        < 0.9 * (1 + 1 / len(sizes))
        <= recall_score(truth, chances > chosen["threshold"] - 1e-6, sample_weight=weights)
    )
    assert float(rows(tmp_path / "statistics/test_discrimination.csv")[0]["auroc_low"]) == row["auroc_low"]
    assert "above 0" in cli("evaluate", f"run={run}", "sensitivity=90", code=2).err


def test_a_runs_own_files_give_its_figures_again_and_name_no_patient(run):
    scored = api.score(f"truth={run / 'truth/val.csv'}", f"predictions={run / 'predictions/val.csv'}")
    assert scored | {"shared_images": 0, "shared_patients": 0, "left_out": 0} == {
        key: None if "_baseline" in key or "_blind_gap" in key else value
        for key, value in metrics(run).items()
    }
    assert scored["groups"] == 20 and "secret" not in (run / "truth/val.json").read_text(encoding="utf-8")


def test_the_report_draws_the_curves_and_the_matrix(cli, folder, run, tmp_path, open_page):
    cli(
        "report",
        f"runs={run}",
        "split=test",
        "by=[sex]",
        f"out={tmp_path}/r.html",
        f"tables={tmp_path}/paper",
    )
    page = open_page(tmp_path / "r.html")
    pairs = [(row["tint"], own.choices["tint"]) for row, own in rated(folder, run, "test") if row["tint"]]
    values = page.locator("#confusion_1-rows th").all_text_contents()
    matrix = confusion_matrix(*zip(*pairs, strict=True), labels=values).astype(str).tolist()
    assert sorted(values) == [RED, "blue"] and cells(page, "confusion_1-rows") == matrix
    assert (
        page.locator("#curves svg.chart").count() == 4 and page.locator("#curves i, #labels i").count() == 0
    )
    area = float(rows(tmp_path / "paper/discrimination.csv")[0]["auroc"])
    assert f"glow (AUROC {area:.3f})" in page.locator("#curves").text_content()
    # Nothing is known of image 126, a man's, so it is not counted.
    assert [row[:3] for row in cells(page, "subgroups-rows")] == [
        ["sex: F *", "24", "12"],
        ["sex: M *", "23", "12"],
    ]
    assert f"tint: {RED}" in page.locator("#gallery").text_content()
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_runs_with_choices_alone_are_logged_reported_and_compared_by_patient(cli, folder, tmp_path):
    runs = [
        train(folder, "knn", "data.label_columns=none", "model=knn", "encoder=tiny", "logger=tensorboard"),
        train(folder, "prior", "data.label_columns=none", "model=prior"),
    ]
    events = b"".join(path.read_bytes() for path in (runs[0] / "tensorboard").rglob("events*"))
    assert b"final/val_accuracy_tint_low" in events and b"tint: blue" in events
    cli("report", f"runs={runs[0]}", f"out={tmp_path}/one.html")
    assert re.search(
        r"Accuracy, tint.*Confusion matrix of tint", (tmp_path / "one.html").read_text("utf-8"), re.S
    )
    both = f"runs=[{runs[0]},{runs[1]}]", f"out={tmp_path}/two.html"
    assert "Intervals resample patients (20)." in cli("report", *both, f"tables={tmp_path}").out
    first, second = rows(tmp_path / "comparison.csv")
    wanted = [metrics(run)["accuracy"] for run in runs]
    assert [float(first["value"]), float(second["gap"])] == pytest.approx([wanted[0], wanted[1] - wanted[0]])
    assert float(first["value_low"]) == pytest.approx(metrics(runs[0])["accuracy_low"])
    assert float(first["baseline"]) == pytest.approx(metrics(runs[0])["accuracy_baseline"])
    assert "one run" in cli("report", *both, "by=[sex]", code=2).err
    assert "has no f1" in cli("report", *both, "score=f1", code=2).err
