"""No default rules out what the training labels do. The images are synthetic, and each set has one right answer."""

import csv

import pytest
from PIL import Image

from tests.e2e.test_released import RELEASED
from tests.language_models import save_language_model
from tests.quick import rows

NEGATIONS = "There is no mass. There is no fracture. There is no free air. Ribs look intact."
LONG = " ".join(f"{first}{second}" for first in "bcdfghklmnprstvwz" for second in "aeiou").capitalize() + "."
SMALL = ("model=nic", "decoder.embedding_size=32", "decoder.hidden_size=64", "decoder.dropout=0")
FIT = ("optim.lr=0.02", "data.batch_size=2", "keep=last")


def table(folder, answers, column="caption"):
    """Dark images have the first answer, and bright ones the last."""
    (folder / "images").mkdir(parents=True)
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(("image", column, "split"))
        for row in range(20):
            Image.new("L", (16, 16), row % 2 * 200 + row).save(folder / f"images/i{row}.png")
            sheet.writerow((f"i{row}", answers[-(row % 2)], "train" if row < 16 else "val"))
    return "data=table", f"data.labels={folder}/labels.csv", f"data.images={folder}/images", "encoder=tiny"


def said(run, column="Caption"):
    return [row[column] for row in rows(run / "predictions/val.csv")]


@pytest.mark.parametrize(
    ("report", "limit"),
    [(NEGATIONS, "search.no_repeat_ngram=3"), (LONG, "search.max_length=50")],
    ids=["no", "long"],
)
def test_every_default_search_writes_the_training_report(cli, tmp_path, report, limit):
    run, data = tmp_path / "run", table(tmp_path, [report])
    trained = cli("train", "task=captions", *SMALL, *FIT, *data, "trainer.max_epochs=15", f"out={run}")
    assert set(said(run)) == {report} and "search." not in trained.err
    searches = ("greedy", "greedy_no_repeat", "consensus", "consensus search.source=beams", "expected_rouge")
    for number, search in enumerate(searches):
        cli("evaluate", f"run={run}", "split=val", *f"search={search}".split(), f"out={tmp_path}/{number}")
        assert set(said(tmp_path / str(number))) == {report}, search
    strict = cli("evaluate", f"run={run}", "split=val", limit, f"out={tmp_path}/strict")
    assert limit in strict.err and report not in said(tmp_path / "strict")


def test_a_language_model_writes_a_report_with_repeats_and_over_fifty_tokens(cli, tmp_path):
    model = (
        "model=pretrained_lm",
        f"decoder.name={save_language_model(tmp_path / 'lm')}",
        "decoder.trains=all",
    )
    fit = (*FIT, "optim.halve_every=12", "trainer.max_epochs=36")
    cli("train", *model, *fit, *table(tmp_path, [NEGATIONS]), f"out={tmp_path}/run")
    assert set(said(tmp_path / "run")) == {NEGATIONS}


def test_captions_past_what_a_language_model_reads_are_cut_with_a_warning(cli, tmp_path):
    model = ("model=pretrained_lm", f"decoder.name={save_language_model(tmp_path / 'lm')}")
    trained = cli("train", *model, *table(tmp_path, [LONG]), "trainer.max_epochs=1", f"out={tmp_path}/run")
    assert "cut at codec.max_tokens=91" in trained.err  # 96 positions, less the prefix and START


def test_phrases_give_a_stock_caption_with_its_repeats(cli, tmp_path):
    captions = [
        "CT showing no mass in the left lung with no shift to the right. No air.",
        "MRI showing a cyst.",
    ]
    cli("train", "model=phrases", *table(tmp_path, captions), f"out={tmp_path}/run")
    assert said(tmp_path / "run") == captions * 2


@pytest.mark.parametrize(
    "model", ["model=kernel", "model=kernel search=none", "model=knn search=expected_f1"]
)
def test_an_image_can_get_as_many_concepts_as_training_images_have(cli, tmp_path, model):
    concepts = [f"C{number:07}" for number in range(120)]
    cli("train", *model.split(), *table(tmp_path, [";".join(concepts)], "labels"), f"out={tmp_path}/run")
    assert sorted(said(tmp_path / "run", "CUIs")[0].split(";")) == concepts


@pytest.mark.parametrize("run", ["captions", "pretrained_lm", "concept_guided"])
def test_a_released_run_warns_of_its_ban(cli, tmp_path, run):
    stored = RELEASED / "format1"
    predict = ("predict", f"run={stored / run}", f"input={stored}/images/s00.png", f"out={tmp_path}/out.csv")
    assert "search.no_repeat_ngram=0" in cli(*predict).err
    assert "no_repeat_ngram" not in cli(*predict, "search.no_repeat_ngram=0").err


def test_a_run_that_starts_from_another_follows_its_own_captions(cli, tmp_path):
    short = table(tmp_path / "short", ["There is no mass, fracture, free air. Ribs look intact."])
    train = ("train", "task=captions", *SMALL, *FIT)
    cli(*train, *short, "trainer.max_epochs=1", f"out={tmp_path}/first")
    reports = table(tmp_path / "reports", [NEGATIONS])
    cli(*train, *reports, "trainer.max_epochs=15", f"init.model={tmp_path}/first", f"out={tmp_path}/run")
    assert set(said(tmp_path / "run")) == {NEGATIONS}
