"""Pooled folds, patients, AUROC and doubtful labels, through the commands and against scikit-learn."""

import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from PIL import Image
from sklearn import metrics as sk

import medcap
from medcap.__main__ import main
from medcap.config.compose import compose_data
from medcap.data.corpus import read_corpus
from medcap.data.splits import grouped_folds
from medcap.scoring import paired_difference
from tests.quick import metrics, rows

PATIENTS, VISITS = 60, 2
FOLDS = ("-m", "data.folds=3", "data.fold=0,1,2")
WRONG = "i007"


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """`bright` shows faintly and is a patient's. `spot` is one image's, and `view` is plain to see but once wrong."""
    folder, random, table = tmp_path_factory.mktemp("clinic"), np.random.default_rng(0), []
    (folder / "images").mkdir()
    for number in range(PATIENTS * VISITS):
        patient, spot, view = number // VISITS, random.random() < 0.3, random.integers(2)
        bright = patient % 3 == 0
        pixels = random.normal(90 + 20 * bright + random.normal(0, 15), 12, (32, 32, 3))
        pixels[..., view] += 70
        pixels[8:24, 8:24] += 25 * spot
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"images/i{number:03}.png")
        given = ("ap", "pa")[view ^ (f"i{number:03}" == WRONG)]
        table.append((f"i{number:03}", f"p{patient}", "fm"[patient % 2], int(bright), int(spot), given))
    columns = ["image", "patient_id", "sex", "bright", "spot", "view"]
    pd.DataFrame(table, columns=columns).to_csv(folder / "labels.csv", index=False)
    return folder


def data(clinic, labels="labels.csv"):
    files = f"data.labels={clinic / labels}", f"data.images={clinic / 'images'}"
    return (
        "data=table",
        *files,
        "data.label_columns=[bright,spot]",
        "data.choice_columns=[view]",
        "data.test_share=0",
    )


def train(clinic, name, *arguments):
    assert main(["train", *data(clinic), *arguments, f"out={clinic / name}"]) == 0
    return clinic / name


@pytest.fixture(scope="module")
def folds(clinic):
    return train(clinic, "kernel", "model=kernel", "encoder=tiny", *FOLDS)


@pytest.fixture(scope="module")
def blind_folds(clinic):
    return train(clinic, "prior", "model=prior", *FOLDS)


@pytest.fixture(scope="module")
def pooled(folds):
    assert main(["evaluate", f"run={folds}", "by=[sex]"]) == 0
    return folds / "evaluations/test"


def predicted(run, clinic, ids):
    found = medcap.load(run).predict([clinic / f"images/{name}.png" for name in ids])
    return pd.DataFrame(
        {"image": name, "said_view": one.values["view"], "p_ap": one.choice_confidences["view"]["ap"]}
        | {f"p_{label}": one.confidences[label] for label in ("bright", "spot")}
        | {f"said_{label}": int(label in one.concepts) for label in ("bright", "spot")}
        for name, one in zip(ids, found, strict=True)
    )


@pytest.fixture(scope="module")
def answers(clinic, folds, cache_home):
    """Each fold's model, asked for its held-out images through the Python API."""
    parts = []
    for fold, run in enumerate(sorted(folds.glob("0*"))):
        held = read_corpus(compose_data([*data(clinic), "data.folds=3", f"data.fold={fold}"]), cache_home)
        parts.append(predicted(run, clinic, [record.id for record in held.splits["test"]]).assign(fold=fold))
    return pd.concat(parts).merge(pd.read_csv(clinic / "labels.csv"), on="image")


def statistics(folder, split="test"):
    return json.loads((folder / f"statistics/{split}.json").read_text(encoding="utf-8"))


def by_label(folder, split="test"):
    return {row["label"]: row for row in statistics(folder, split)["labels"]}


def auroc_within_folds(table, label):
    parts = [part for _, part in table.groupby("fold")]
    pairs = [part[label].sum() * (1 - part[label]).sum() for part in parts]
    return np.average([sk.roc_auc_score(part[label], part[f"p_{label}"]) for part in parts], weights=pairs)


def f1(table):
    truth, said = table[["bright", "spot"]], table[["said_bright", "said_spot"]]
    return sk.f1_score(truth, said, average="samples", zero_division=1)


def check_labels(found, table):
    for label in ("bright", "spot"):
        truth, said, chances = table[label], table[f"said_{label}"], table[f"p_{label}"]
        expected = {
            "sensitivity": sk.recall_score(truth, said),
            "specificity": sk.recall_score(truth, said, pos_label=0),
            "ppv": sk.precision_score(truth, said),
            "auroc": auroc_within_folds(table, label),
            "auroc_across_folds": sk.roc_auc_score(truth, chances),
            "average_precision": sk.average_precision_score(truth, chances),
            "brier": sk.brier_score_loss(truth, chances),
        }
        assert {key: found[label][key] for key in expected} == pytest.approx(expected, abs=1e-4)


def test_the_pooled_figures_equal_scikit_learns(pooled, answers):
    assert sorted(row["ID"] for row in rows(pooled / "predictions/test.csv")) == [
        f"i{n:03}" for n in range(120)
    ]
    found, labels = metrics(pooled, "test"), by_label(pooled)
    assert (found["images"], found["groups"], found["resampled"], found["left_out"]) == (
        120,
        60,
        "patients",
        0,
    )
    assert found["f1"] == pytest.approx(f1(answers))
    assert found["accuracy_view"] == pytest.approx(sk.accuracy_score(answers.view, answers.said_view))
    check_labels(labels, answers)
    assert 0.6 < labels["bright"]["auroc"] < 1
    assert found["auroc"] == pytest.approx(np.mean([row["auroc"] for row in labels.values()]), abs=1e-4)
    each = [f1(part) for _, part in answers.groupby("fold")]
    table = rows(pooled / "statistics/test_folds.csv")
    assert [float(row["f1"]) for row in table] == pytest.approx([*each, np.mean(each), np.std(each, ddof=1)])
    groups = {row["value"]: row["f1"] for row in statistics(pooled)["subgroups"]}
    assert groups == pytest.approx({sex: f1(part) for sex, part in answers.groupby("sex")})
    for curve in statistics(pooled)["curves"]:
        assert sk.auc(*np.transpose(curve["roc"])) == pytest.approx(labels[curve["label"]]["auroc"], abs=2e-3)


def test_the_terminals_tables_fit_80_columns(cli, clinic, folds, tmp_path):
    scored = cli("evaluate", f"run={folds}", "by=[sex]", f"out={tmp_path}/scored")
    settings = "model=prior", "seed=0,1", "data.val_share=0.25,0.3", "data.split_seed=1,2"
    swept = cli("train", "-m", *data(clinic), *settings, f"out={tmp_path}/swept")
    rows = [line for line in (scored.out + swept.out).splitlines() if re.search(r"\S  +\S", line)]
    assert all(any(word in row for row in rows) for word in ("NPV", "Brier", "sex: f", "data.split_seed"))
    assert max(map(len, rows)) <= 80


def test_a_patient_is_one_case(cli, folds, answers, tmp_path):
    shown = cli("evaluate", f"run={folds}", "per=patient", f"out={tmp_path}/out").out
    rules = {
        "bright": "max",
        "spot": "max",
        "p_bright": "mean",
        "p_spot": "max",
        "said_spot": "max",
        "fold": "max",
    }
    patients = answers.groupby("patient_id").agg(
        rules | {"said_bright": lambda said: int(said.mean() >= 0.5)}
    )
    check_labels(by_label(tmp_path / "out"), patients)
    found = metrics(tmp_path / "out", "test")
    assert found["f1"] == pytest.approx(f1(patients)) and "Patients scored: 60" in shown
    views = answers.groupby("patient_id").agg(
        view=("view", "first"), n=("view", "nunique"), p=("p_ap", "mean")
    )
    views = views[views.n == 1]
    assert found["accuracy_view_images"] == len(views) < PATIENTS
    assert found["accuracy_view"] == pytest.approx(sk.accuracy_score(views.view == "ap", views.p > 0.5))


def test_one_run_is_scored_by_patient_too(cli, folds, answers, tmp_path):
    run, held = next(folds.glob("00*")), answers[answers.fold == 0]
    cli("evaluate", f"run={run}", "per=patient", "sensitivity=0.5", f"out={tmp_path}/out")
    patients = held.groupby("patient_id")[["bright", "p_bright"]].mean()
    assert by_label(tmp_path / "out")["bright"]["auroc"] == pytest.approx(
        sk.roc_auc_score(*patients.T.values)
    )
    row = next(row for row in statistics(tmp_path / "out")["at_sensitivity"] if row["label"] == "bright")
    said = patients.p_bright >= row["threshold"]
    assert row["sensitivity"] == pytest.approx(sk.recall_score(patients.bright, said))
    assert not (tmp_path / "out/doubtful.csv").exists()


def test_per_patient_is_refused_where_it_cannot_work(cli, clinic, tmp_path):
    table = pd.read_csv(clinic / "labels.csv").drop(columns="patient_id")
    table.to_csv(clinic / "nobody.csv", index=False)
    cli("train", *data(clinic, "nobody.csv"), "model=prior", f"out={tmp_path}/a")
    assert (
        "data.group_column=" in cli("evaluate", f"run={tmp_path}/a", "split=val", "per=patient", code=2).err
    )
    cli("train", "data.size=48", "model=prior", "task=captions", f"out={tmp_path}/b")
    assert "cannot make one" in cli("evaluate", f"run={tmp_path}/b", "per=patient", code=2).err


def test_doubtful_labels_are_those_that_the_models_disagree_with(pooled, answers):
    expected = {}
    for row in answers.itertuples():
        for label in ("bright", "spot"):
            given, chance = getattr(row, label), getattr(row, f"p_{label}")
            expected[row.image, label, str(given)] = chance if given else 1 - chance
        expected[row.image, "view", row.view] = row.p_ap if row.view == "ap" else 1 - row.p_ap
    table = rows(pooled / "doubtful.csv")
    assert list(table[0]) == ["ID", "Label", "Given", "Probability"]
    found = {(row["ID"], row["Label"], row["Given"]): float(row["Probability"]) for row in table}
    assert found == pytest.approx({key: value for key, value in expected.items() if value < 0.5}, abs=1e-4)
    assert list(found.values()) == sorted(found.values())
    assert next(row["ID"] for row in table if row["Label"] == "view") == WRONG


def test_the_figures_show_the_tables_numbers(pooled, answers):
    def words(name):
        assert b"/Type3" not in (pdf := (pooled / f"{name}.pdf").read_bytes()) and pdf.startswith(b"%PDF")
        return [node.text for node in ElementTree.parse(pooled / f"{name}.svg").findall(".//{*}text")]

    assert any(
        f"bright: AUROC {auroc_within_folds(answers, 'bright'):.2f} (" in text for text in words("roc")
    )
    brier = sk.brier_score_loss(answers.spot, answers.p_spot)
    assert any(f"spot: Brier {brier:.2f} (" in text for text in words("calibration"))
    for name, truth, said in (("confusion_1", "view", "said_view"), ("confusion", "bright", "said_bright")):
        cells = sk.confusion_matrix(answers[truth], answers[said]).ravel()
        drawn = " ".join(text for text in words(name) if text.isdigit())
        assert any(" ".join(map(str, order)) in drawn for order in (cells, cells[::-1]))


def test_the_report_shows_the_pooled_result_and_keeps_patients_out_on_request(cli, folds, pooled, tmp_path):
    cli("report", f"runs={folds}", "by=[sex]", f"out={tmp_path}/a.html", f"tables={tmp_path}/tables")
    for name in ("scores", "discrimination", "folds", "subgroups"):
        assert rows(tmp_path / f"tables/{name}.csv") == rows(pooled / f"statistics/test_{name}.csv")
    cards = re.findall(
        r'<article class="card doubt">.*?</article>', (tmp_path / "a.html").read_text("utf-8"), re.S
    )
    assert all(row["ID"] in card for row, card in zip(rows(pooled / "doubtful.csv"), cards, strict=False))
    assert cards and all("data:image/jpeg" in card for card in cards)
    cli("report", f"runs={folds}", "patient_data=false", "per=patient", f"out={tmp_path}/b.html")
    page = (tmp_path / "b.html").read_text("utf-8")
    assert "Doubtful labels" in page and not re.search(r"data:image/jpeg|\bi\d{3}\b", page)
    assert str(folds.parent) not in page


@pytest.mark.parametrize("score", ["f1", "auroc"])
def test_two_cross_validations_are_compared_in_pairs(
    cli, folds, blind_folds, pooled, answers, tmp_path, score
):
    runs = f"runs=[{blind_folds},{folds}]"
    shown = cli("report", runs, f"score={score}", f"out={tmp_path}/a.html", f"tables={tmp_path}/t").out
    first, second = rows(tmp_path / "t/comparison.csv")
    found = metrics(pooled, "test")
    assert (first["run"], second["run"], first["images"], second["images"]) == (
        "kernel",
        "prior",
        "120",
        "120",
    )
    for end in ("", "_low", "_high"):
        assert float(first[f"value{end}"]) == pytest.approx(found[score + end])
    assert float(second["gap"]) == pytest.approx(float(second["value"]) - found[score])
    assert f"between folds is {found[f'{score}_fold_std']:.3f}" in shown
    if score == "auroc":
        assert float(second["value"]) == 0.5 and float(second["gap_high"]) < 0
        return
    cli("evaluate", f"run={blind_folds}", f"out={tmp_path}/blind")
    said = {row["ID"]: row["CUIs"] for row in rows(tmp_path / "blind/predictions/test.csv")}
    blind = answers.assign(
        **{f"said_{k}": [int(k in said[i]) for i in answers.image] for k in ("bright", "spot")}
    )
    each = (np.array([f1(table[n : n + 1]) for n in range(120)]) for table in (blind, answers))
    gap = paired_difference(*each, list(answers.patient_id))
    assert [float(second[f"gap{end}"]) for end in ("", "_low", "_high")] == pytest.approx(gap)


def test_folds_that_are_not_one_cross_validation_are_refused(cli, clinic, blind_folds, tmp_path):
    def refused(*arguments):
        return cli(*arguments, f"out={tmp_path}/out.html", code=2).err

    for option, reason in (
        ("split=val", "leave split=val out"),
        ("sensitivity=0.9", "a model for each fold"),
    ):
        assert reason in refused("evaluate", f"run={blind_folds}", option)
    assert "Leave data.fold= out" in refused("evaluate", f"run={blind_folds}", "data.fold=1")
    copy = Path(shutil.copytree(blind_folds, tmp_path / "copy"))
    shutil.copytree(next(copy.glob("01*")), copy / "again")
    assert "Fold 1 is among these runs more than once" in refused("evaluate", f"run={copy}")
    shutil.rmtree(copy / "again")
    shutil.rmtree(next(copy.glob("01*")))
    assert "lacks fold 1 of its 3" in refused("evaluate", f"run={copy}")
    assert "lacks fold 1 of its 3" in refused("report", f"runs={copy}")
    cli(
        "train",
        *data(clinic),
        "model=prior",
        "data.folds=3",
        "data.fold=1",
        "data.stratify=false",
        f"out={copy}/b",
    )
    assert "differ in data.stratify" in refused("evaluate", f"run={copy}")
    tuned = train(clinic, "tuned", "model=prior", *FOLDS, "data.fold_as=val")
    assert "data.fold_as=test" in refused("evaluate", f"run={tuned}")
    assert "Pooled" not in cli("report", f"runs={tuned}", f"out={tmp_path}/tuned.html").out


def test_each_setting_of_a_sweep_is_a_cross_validation_of_its_own(cli, clinic, tmp_path):
    sweep = train(clinic, "sizes", "model=knn", "encoder=tiny", "model.k=1,9", *FOLDS, "select=auroc")
    assert "differ in model.k" in cli("evaluate", f"run={sweep}", code=2).err
    cli("report", f"runs={sweep}", "per=patient", f"out={tmp_path}/a.html", f"tables={tmp_path}/t")
    found = {row["run"]: row["images"] for row in rows(tmp_path / "t/comparison.csv")}
    assert found == {"model.k=1": "60", "model.k=9": "60"}
    ranking = rows(sweep / "ranking.csv")
    assert [(row["rank"], row["score"]) for row in ranking] == [("1", "auroc"), ("2", "auroc")]
    best = [metrics(run)["auroc"] for run in sweep.glob(f"*k-{ranking[0]['model.k']}_*")]
    assert (
        float(ranking[0]["mean"]) == pytest.approx(np.mean(best)) and ranking[0]["mean"] >= ranking[1]["mean"]
    )


def test_moved_data_is_pooled_and_changed_data_is_refused(cli, clinic, blind_folds, tmp_path):
    table = pd.read_csv(clinic / "labels.csv")
    table[::-1].to_csv(tmp_path / "labels.csv", index=False)
    moved = "evaluate", f"run={blind_folds}", f"data.labels={tmp_path}/labels.csv"
    cli(*moved, f"out={tmp_path}/moved")
    assert metrics(tmp_path / "moved", "test")["images"] == 120
    table.assign(bright=1 - table.spot).to_csv(tmp_path / "labels.csv", index=False)
    assert "does not give the folds" in cli(*moved, f"out={tmp_path}/changed", code=2).err


def test_a_drawn_test_split_stays_out_of_the_folds_and_the_result_says_so(cli, clinic, tmp_path):
    cli("train", *data(clinic)[:-1], "model=prior", *FOLDS, f"out={tmp_path}/folds")
    assert "12 records of the data's own test split" in cli("evaluate", f"run={tmp_path}/folds").out
    assert metrics(tmp_path / "folds/evaluations/test", "test")["images"] == 108


def test_captions_are_pooled(cli, tmp_path):
    cli(
        "train", "data.size=48", "model=knn", "encoder=tiny", "task=captions", *FOLDS, f"out={tmp_path}/folds"
    )
    cli("evaluate", f"run={tmp_path}/folds", f"out={tmp_path}/out")
    files = f"truth={tmp_path}/out/truth/test.csv", f"predictions={tmp_path}/out/predictions/test.csv"
    assert medcap.api.score("task=captions", *files)["rouge1"] == metrics(tmp_path / "out", "test")["rouge1"]
    cli("report", f"runs={tmp_path}/folds", f"out={tmp_path}/a.html")
    assert "Spread between folds" in (tmp_path / "a.html").read_text("utf-8")


def test_a_run_from_before_stratified_folds_keeps_its_folds(cli, clinic, cache_home, tmp_path):
    run, recipe = tmp_path / "run", ("model=tagger", "encoder=tiny", "trainer.max_epochs=1")
    cli(
        "train",
        *data(clinic),
        *recipe,
        "data.fold=1",
        "data.fold_as=val",
        "data.stratify=false",
        f"out={run}",
    )
    config = yaml.safe_load((run / "config.yaml").read_text("utf-8"))
    del config["data"]["stratify"]
    (run / "config.yaml").write_text(yaml.safe_dump(config), "utf-8")
    for path in run.glob("checkpoints/*.ckpt"):
        content = torch.load(path, weights_only=True)
        del content["medcap"]["about"]["data"]["stratify"]
        torch.save(content, path)
    splits = read_corpus(compose_data(data(clinic)), cache_home).splits
    held = [record.id for record in grouped_folds(splits["train"] + splits["val"], 5, seed=0)[1]]
    for number, named in enumerate([(), (*data(clinic), "data.fold=1")]):
        cli("evaluate", f"run={run}", "split=val", *named, f"out={tmp_path}/{number}")
        assert [row["ID"] for row in rows(tmp_path / f"{number}/predictions/val.csv")] == held
    cli("train", f"resume={run}", "trainer.max_epochs=2")
    assert [row["ID"] for row in rows(run / "predictions/val.csv")] == held
    cli("train", f"refit={run}", f"out={tmp_path}/refit")
    assert yaml.safe_load((tmp_path / "refit/config.yaml").read_text("utf-8"))["data"]["stratify"] is False


def test_auroc_chooses_the_epoch(cli, clinic, tmp_path):
    run = tmp_path / "run"
    recipe = "model=tagger", "encoder=tiny", "trainer.max_epochs=4", "data.val_share=0.4", "select=auroc"
    cli("train", *data(clinic), *recipe, f"out={run}")
    ids = [row["ID"] for row in rows(run / "predictions/val.csv")]
    table = predicted(run, clinic, ids).merge(pd.read_csv(clinic / "labels.csv"), on="image")
    areas = [sk.roc_auc_score(table[label], table[f"p_{label}"]) for label in ("bright", "spot")]
    expected = np.mean([*areas, *[sk.roc_auc_score(table.view == "ap", table.p_ap)] * 2])
    history = [float(row["val/auroc"]) for row in rows(run / "history.csv")]
    assert metrics(run)["auroc"] == pytest.approx(expected) == max(history) and len(set(history)) > 1
    assert "auroc needs labels" in cli("train", "task=captions", "select=auroc", code=2).err
    cli("export", f"run={run}", f"out={tmp_path}/shared")
    assert "Mean AUROC" in (tmp_path / "shared/README.md").read_text("utf-8")


@pytest.mark.parametrize(
    "recipe", [("model=kernel",), ("model=tagger", "trainer.max_epochs=3", "select=auroc")]
)
def test_random_labels_are_at_chance(cli, tmp_path, recipe):
    """Each patient's two images are near copies, so a patient in two folds would show too."""
    random, table = np.random.default_rng(1), []
    (tmp_path / "images").mkdir()
    for patient in range(100):
        pixels, labels = random.integers(0, 250, (8, 8, 3)), random.random(2) < 0.4
        view = random.choice(["ap", "pa"])
        for visit in range(2):
            picture = Image.fromarray((pixels + visit).astype(np.uint8)).resize((32, 32))
            picture.save(tmp_path / f"images/i{patient}_{visit}.png")
            table.append((f"i{patient}_{visit}", f"p{patient}", *labels.astype(int), view))
    columns = ["image", "patient_id", "bright", "spot", "view"]
    pd.DataFrame(table, columns=columns).to_csv(tmp_path / "labels.csv", index=False)
    cli(
        "train",
        *data(tmp_path),
        *recipe,
        "encoder=tiny",
        "-m",
        "data.fold=0,1,2,3,4",
        f"out={tmp_path}/folds",
    )
    cli("evaluate", f"run={tmp_path}/folds", f"out={tmp_path}/out")
    found = metrics(tmp_path / "out", "test")
    assert abs(found["auroc"] - 0.5) < 0.08
    assert all(
        found[f"{name}_gain_low"] <= 0 <= found[f"{name}_gain_high"] for name in ("f1", "accuracy", "auroc")
    )
