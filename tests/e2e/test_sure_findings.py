"""`model=phrases` states a finding only if the pixels tell it. Each image is dark or bright, and shows no more."""

import csv
import re
import shutil

import pytest
import yaml
from PIL import Image

import medcap
from tests.e2e.test_caption_defaults import said
from tests.e2e.test_released import RELEASED
from tests.quick import metrics

# The claim vocabulary knows only the first of these.
CHANCE = ("a mass", "pneumatosis", "a defect", "a balloon")
GUESSED = re.compile("mass|pneumatosis|defect|balloon")
CHESTS = [f"CT of the chest showing {finding} in the lung." for finding in CHANCE]
CYSTS = ["MRI of the brain showing a cyst."]


def table(folder, dark, bright):
    """Each brightness has four images, which take its kind's captions in turn."""
    (folder / "images").mkdir(parents=True)
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(("image", "caption", "split"))
        for row in range(72):
            image, captions = Image.new("L", (16, 16), row % 2 * 200 + row // 8), (dark, bright)[row % 2]
            image.putpixel((0, 0), row % 2 * 200 + row // 8 + row // 2 % 4)
            image.save(folder / f"images/i{row}.png")
            sheet.writerow(
                (f"i{row}", captions[row // 2 % len(captions)], "val" if row // 8 == 4 else "train")
            )
    data = ("data=table", f"data.labels={folder}/labels.csv", f"data.images={folder}/images")
    return *data, "encoder=tiny", "model.neighbours=24"


@pytest.mark.parametrize("recipe", ["experiment=best_captions", "model=phrases"])
def test_it_states_the_finding_that_the_image_tells_and_no_other(cli, tmp_path, recipe):
    run = tmp_path / "run"
    cli("train", recipe, *table(tmp_path, CHESTS, CYSTS), f"out={run}")
    assert not GUESSED.search(" ".join(said(run))) and metrics(run)["unsupported_findings"] == 0
    assert all("CT" in caption and "chest" in caption for caption in said(run)[::2])
    assert said(run)[1::2] == CYSTS * 4
    cli("export", f"run={run}", "captions=true", f"out={tmp_path}/export")
    images = [tmp_path / f"images/i{row}.png" for row in range(32, 40)]
    assert [found.caption for found in medcap.load(tmp_path / "export").predict(images)] == said(run)


def test_it_guesses_when_told_to(cli, tmp_path):
    data = table(tmp_path, CHESTS, CYSTS)
    cli("train", "model=phrases", "model.guess_findings=true", *data, f"out={tmp_path}/run")
    assert all(map(GUESSED.search, said(tmp_path / "run")[::2]))
    for value in ("null", "1", "maybe"):
        wrong = cli(
            "train", "model=phrases", f"model.guess_findings={value}", *data, f"out={tmp_path}/no", code=2
        )
        assert "model.guess_findings" in wrong.err and "true or false" in wrong.err


@pytest.mark.parametrize(
    ("dark", "expected"),
    [
        ([f"The lungs are large. There is {finding}." for finding in CHANCE], "The lungs are large."),
        (["КТ груди. Выпот.", "КТ груди. Нет выпота."], "КТ груди."),
        (
            ["Scanner thoracique. Épanchement.", "Scanner thoracique. Pas d'épanchement."],
            "Scanner thoracique.",
        ),
        (["Supine. Stomach in the chest.", "Supine. Colon in the chest."], "Supine."),
    ],
    ids=["report", "russian", "french", "neutral words"],
)
def test_a_quoted_caption_loses_its_unsure_sentences(cli, tmp_path, dark, expected):
    cli("train", "model=phrases", *table(tmp_path, dark, CYSTS), f"out={tmp_path}/run")
    assert said(tmp_path / "run")[::2] == [expected] * 4


def test_captions_of_another_field_are_refused_until_a_vocabulary_names_their_pictures(cli, tmp_path):
    dark, bright = (
        [f"Dermoscopy of the {site} showing {finding}." for finding in ("a naevus", "a wart")]
        for site in ("back", "nose")
    )
    data = table(tmp_path, dark, bright)
    refused = cli("train", "model=phrases", *data, f"out={tmp_path}/refused", code=2)
    assert "claim_vocabulary=" in refused.err and "model.guess_findings=true" in refused.err
    words = {
        "version": 1,
        "modality": {"dermoscopy": "dermoscopic"},
        "region": {"back": "dorsum", "nose": "nasal"},
    }
    (tmp_path / "skin.yaml").write_text(yaml.safe_dump(words), encoding="utf-8")
    cli("train", "model=phrases", *data, f"claim_vocabulary={tmp_path}/skin.yaml", f"out={tmp_path}/run")
    for caption, site in zip(said(tmp_path / "run"), ("back", "nose") * 4, strict=True):
        assert caption.startswith("Dermoscopy") and site in caption and not re.search("naevus|wart", caption)


def test_a_run_from_before_the_option_still_guesses_when_refitted(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED / "format1", tmp_path / "format1"))
    cli("train", "refit=phrases", "out=again")
    found = medcap.load("again").predict(["images/s08.png", "images/s09.png"])
    assert [own.caption for own in found] == ["A dark square.", "A bright ramp."]
