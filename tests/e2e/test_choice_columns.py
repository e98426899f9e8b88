"""Choice columns, unknown labels and `model.risk` through the commands, on synthetic pictures."""

import csv
import os

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import accuracy_score, f1_score

import medcap
from medcap import api
from medcap.errors import MedcapError
from tests.quick import metrics, rows, same, weights

TINTS = {"red": (90, 0, 0), "green": (0, 90, 0), "blue": (0, 0, 90)}
COLUMNS = "data.choice_columns=[tint,light]"
ALONE = "data.label_columns=none"
LABELS = ("data.label_columns=[stripes,speckles]", "data.uncertain=unknown")
MODELS = {
    "kernel": ("model=kernel", "encoder=tiny", "false_alarms=0.5"),
    "knn": ("model=knn", "encoder=tiny"),
    "tagger": ("model=tagger", "encoder=tiny", "trainer.max_epochs=3", "optim.lr=0.05", "model.penalty=1"),
    "prior": ("model=prior",),
}


def write_study(folder):
    """Every seventh tint is wrong and every fifth blank. Some rows have no labels, and some a -1."""
    random, table = np.random.default_rng(0), []
    (folder / "images").mkdir()
    for row in range(120):
        tint, bright, stripes, speckles = list(TINTS)[row % 3], *(random.random(3) < 0.45)
        pixels = (
            np.full((32, 32, 3), 40 + 70 * bright)
            + TINTS[tint]
            + random.integers(0, 4 + 40 * speckles, (32, 32, 1))
        )
        pixels[::4] -= 40 * stripes
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"images/s{row:03}.png")
        told = "" if row % 5 == 0 else "red" if row % 7 == 0 else tint
        flags = [-1 if row % 4 == 0 else int(stripes), int(speckles)]
        split = "train" if row < 80 else "val"
        table.append([f"s{row:03}", f"p{row // 2}", split, told, "bright" if bright else "dim", *flags, ""])
    with (folder / "table.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [["image", "patient", "split", "tint", "light", "stripes", "speckles", "empty"], *table]
        )
    return "data=table", f"data.labels={folder / 'table.csv'}", f"data.images={folder / 'images'}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("study")


@pytest.fixture(scope="module")
def data(folder):
    return write_study(folder)


@pytest.fixture(scope="module")
def runs(folder, data):
    """Each model with choice columns alone, and as `NAME+` beside labels."""
    return {
        name + mark: api.train(*data, COLUMNS, *labels, *model, f"out={folder / (name + mark)}").path
        for name, model in MODELS.items()
        for mark, labels in (("", (ALONE,)), ("+", LABELS))
    }


def check_scores(run, folder, *, has_labels):
    """The run's figures equal scikit-learn's on its files, and its checkpoint gives those answers again."""
    truth, said = rows(folder / "table.csv")[80:], rows(run / "predictions/val.csv")
    assert list(said[0]) == ["ID", *["CUIs"] * has_labels, "tint", "light"]
    scores = metrics(run)
    for column in ("tint", "light"):
        pairs = [(own[column], given[column]) for own, given in zip(truth, said, strict=True) if own[column]]
        assert scores[f"accuracy_{column}"] == pytest.approx(accuracy_score(*zip(*pairs, strict=True)))
    assert scores["accuracy"] == pytest.approx((scores["accuracy_tint"] + scores["accuracy_light"]) / 2)
    assert ("f1" in scores) == has_labels
    if has_labels:
        flags = np.array([[int(own["stripes"]), int(own["speckles"])] for own in truth])
        given = np.array([[name in own["CUIs"] for name in ("stripes", "speckles")] for own in said])
        wanted = f1_score(flags == 1, given & (flags >= 0), average="samples", zero_division=1)
        assert scores["f1"] == pytest.approx(wanted)
    found = medcap.load(run).predict([folder / f"images/{own['ID']}.png" for own in said], explain=True)
    assert [own.choices for own in found] == [{key: own[key] for key in ("tint", "light")} for own in said]
    assert all(sum(own.choice_confidences["tint"].values()) == pytest.approx(1) for own in found)
    return scores, found


@pytest.mark.parametrize("mark", ["", "+"])
@pytest.mark.parametrize("name", MODELS)
def test_each_model_gives_one_value_for_each_column(runs, folder, name, mark):
    scores, found = check_scores(runs[name + mark], folder, has_labels=bool(mark))
    assert all(own.choices["tint"] in TINTS for own in found)
    for score in ("accuracy", "accuracy_tint", "accuracy_light"):
        assert scores[f"{score}_baseline"] == metrics(runs["prior"])[score] < 0.65
        assert name == "prior" or scores[score] > 0.8
    about = medcap.load(runs[name + mark]).about
    assert about.targets().columns[0].values[0] == "red" and about.has_labels == bool(mark)
    assert about.scores[0] == ("f1" if mark else "accuracy") and about.provenance.patients == 40
    assert sorted(about.labels) == (["speckles", "stripes"] if mark else [])


def test_labels_that_are_not_named_are_found_beside_the_choices(data, tmp_path):
    with pytest.raises(MedcapError, match=r"(?s)data\.uncertain=.*data\.label_columns=none"):
        api.train(*data, COLUMNS, *MODELS["knn"], f"out={tmp_path / 'refused'}")
    for name, options in (("accuracy", ()), ("f1", ("select=f1",))):
        about = api.train(
            *data, COLUMNS, "data.uncertain=absent", *MODELS["knn"], *options, f"out={tmp_path / name}"
        ).model.about
        assert about.scores[0] == name and "f1" in about.scores
        assert sorted(about.labels) == ["speckles", "stripes"]


def test_a_tagger_logs_the_scores_that_it_reports_and_shows_where_it_looked(runs, folder):
    best = max(rows(runs["tagger+"] / "history.csv"), key=lambda row: float(row["val/f1"]))
    for name in ("f1", "accuracy", "accuracy_tint", "accuracy_light"):
        for key in (name, f"{name}_baseline"):
            assert float(best[f"val/{key}"]) == pytest.approx(metrics(runs["tagger+"])[key])
    assert "loss/concepts" in best and "loss/concepts" not in rows(runs["tagger"] / "history.csv")[0]
    (found,) = medcap.load(runs["tagger"]).predict(folder / "images/s001.png", explain=True)
    assert [own.token for own in found.evidence] == ["tint: green", f"light: {found.choices['light']}"]


@pytest.mark.parametrize("mark", ["", "+"])
def test_an_ensemble_leans_on_its_better_members(cli, runs, folder, tmp_path, mark):
    members = ",".join(str(runs[name + mark]) for name in ("prior", "kernel", "tagger"))
    cli("ensemble", f"runs=[{members}]", f"out={tmp_path}/all")
    scores, _ = check_scores(tmp_path / "all", folder, has_labels=bool(mark))
    assert scores["accuracy"] > 0.8
    assert medcap.load(tmp_path / "all").predictor.column_weights[1][0] < 0.05
    pictures = sorted((folder / "images").iterdir())
    own, kernels = (
        [found.flags for found in medcap.load(run).predict(pictures)]
        for run in (tmp_path / "all", runs["kernel" + mark])
    )
    assert own == kernels and any(own) and not all(own)


def test_an_ensembles_members_must_predict_the_same_things(cli, runs, tmp_path):
    said = cli("ensemble", f"runs=[{runs['knn']},{runs['kernel+']}]", f"out={tmp_path}/both", code=2)
    assert "predict different things" in said.err


def test_a_tagger_resumes_refits_and_starts_another(runs, data, folder, tmp_path):
    arguments = [*data, COLUMNS, *LABELS, *MODELS["tagger"]]
    api.train(*arguments, "trainer.max_epochs=1", f"out={tmp_path}/parts")
    api.train(f"resume={tmp_path}/parts", "trainer.max_epochs=3")
    assert same(weights(tmp_path / "parts", "last"), weights(runs["tagger+"], "last"))
    refit = api.train(f"refit={runs['tagger']}", f"out={tmp_path}/refit").path
    assert same(*(weights(run, prefix="choice_decision.") for run in (refit, runs["tagger"])))
    assert metrics(refit, "train")["accuracy"] > 0.8
    arguments = [
        *data,
        ALONE,
        *MODELS["tagger"],
        f"init.model={runs['tagger']}",
        "trainer.max_epochs=1",
        "optim.lr=1e-9",
    ]
    again = api.train(*arguments, COLUMNS, f"out={tmp_path}/again").path
    assert rows(again / "predictions/val.csv") == rows(runs["tagger"] / "predictions/val.csv")
    with pytest.raises(MedcapError, match="same columns in the same order"):
        api.train(*arguments, "data.choice_columns=[light,tint]", f"out={tmp_path}/other")


@pytest.mark.skipif(os.name != "posix", reason="it starts processes as on a cluster")
def test_two_processes_train_as_one_does(cli, data, tmp_path):
    # Adam would magnify rounding, and hide a gradient of the wrong size.
    for name, more in (("one", ()), ("two", ("trainer=ddp_cpu",))):
        cli(
            "train",
            *data,
            COLUMNS,
            *LABELS,
            *MODELS["tagger"],
            "optim=sgd_2017",
            *more,
            f"out={tmp_path / name}",
        )
    one, two = (weights(tmp_path / name, "last", prefix="head.") for name in ("one", "two"))
    torch.testing.assert_close(one, two, atol=1e-4, rtol=0)
    assert rows(tmp_path / "two/predictions/val.csv") == rows(tmp_path / "one/predictions/val.csv")


@pytest.mark.parametrize("name", ["kernel", "knn", "tagger", "ensemble"])
def test_a_model_abstains_to_keep_its_risk(cli, runs, data, folder, tmp_path, name):
    run = tmp_path / "run"
    if name == "ensemble":
        cli("ensemble", f"runs=[{runs['knn+']},{runs['kernel+']}]", "risk=0.08", f"out={run}")
    else:
        api.train(*data, COLUMNS, *LABELS, *MODELS[name], "model.risk=0.08", f"out={run}")
    _, found = check_scores(run, folder, has_labels=True)
    pairs = zip(found, rows(folder / "table.csv")[80:], strict=True)
    tints = [(own.choices["tint"], truth["tint"]) for own, truth in pairs if truth["tint"]]
    assert np.mean([given not in ("", wanted) for given, wanted in tints]) <= 0.08
    assert 0 < sum(not given for given, _ in tints) < len(tints)
    if name != "ensemble":
        refit = api.train(f"refit={run}", f"out={tmp_path}/refit").path
        assert weights(run, prefix="abstention.") and same(
            *(weights(r, prefix="abstention.") for r in (run, refit))
        )
        with pytest.raises(MedcapError, match="which a refit lacks"):
            api.train(f"refit={run}", "model.risk=0.2")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("model=attn_lstm", COLUMNS), "cannot predict choice columns"),
        (("model=knn", "task=captions", COLUMNS), "cannot predict choice columns"),
        (("model=kernel", COLUMNS, ALONE, "select=f1"), "no labels"),
        (("model=kernel", COLUMNS, *LABELS, "select=accuracy_tnt"), "accuracy_tint"),
        (("model=kernel", "select=accuracy"), "not a score"),
        (("model=kernel", COLUMNS, "model.risk=0.9"), "at most 0.5"),
    ],
)
def test_what_cannot_work_is_refused_before_the_data_is_read(tmp_path, arguments, message):
    with pytest.raises(MedcapError, match=message):
        api.train("data=table", "data.labels=absent.csv", "data.images=absent", "encoder=tiny", *arguments)


def test_a_numbered_column_is_checked_once_its_name_is_known(data, tmp_path):
    arguments = [*data, "model=prior", "data.choice_columns=[4]", "data.uncertain=unknown"]
    assert "accuracy_tint" in metrics(api.train(*arguments, "select=accuracy_tint", f"out={tmp_path}/a").path)
    with pytest.raises(MedcapError, match="accuracy_tint"):
        api.train(*arguments, "select=accuracy_light", f"out={tmp_path}/b")
    with pytest.raises(MedcapError, match="'empty'"):
        api.train(*data, "model=prior", "data.choice_columns=[tint,empty]", ALONE, f"out={tmp_path}/c")


def test_a_run_that_an_accuracy_chose_has_a_report_with_its_choices(cli, data, tmp_path):
    cli("train", *MODELS["kernel"], *data, COLUMNS, ALONE, f"out={tmp_path / 'run'}")
    cli("report", f"runs=[{tmp_path / 'run'}]", f"out={tmp_path / 'run.html'}")
    assert '["tint: green",""]' in (tmp_path / "run.html").read_text(encoding="utf-8")
