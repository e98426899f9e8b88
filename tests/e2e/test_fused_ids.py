"""Tables whose ids hold the label are refused, and plain 0/1 tables are read. All are synthetic."""

import hashlib
import json
import random
from pathlib import Path

import pytest

from medcap import api
from tests.data.table_sets import load_table, records_of, write_images

FILES = ("truth=truth.csv", "predictions=said.csv")
REFUSAL = "the ids seem to hold labels"
BLEEDS = ("epidural", "subdural", "any")
TRAIN = ("train", "model=tagger", "encoder=tiny", "data=table", "data.images=images", "out=run")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ids_like(form, words=BLEEDS, images=4):
    digests = (hashlib.sha256(bytes(n)).hexdigest()[:6] for n in range(images))
    return [form.format(n=n, hex=digest, word=word) for n, digest in enumerate(digests) for word in words]


def write(name, ids, header="ID,Label", cells=("1", "0")):
    rows = [f"{image},{cells[place % len(cells)]}" for place, image in enumerate(ids)]
    Path(name).write_text("\n".join(filter(None, [header, *rows])) + "\n", encoding="utf-8")


def write_both(ids, header="ID,Label"):
    """A quarter of the predictions are wrong."""
    write("truth.csv", ids, header)
    write("said.csv", ids, header, ("1", "0", "1", "1"))


@pytest.mark.parametrize(
    ("form", "words"),
    [
        *((f"ID_{{hex}}{mark}{{word}}", BLEEDS) for mark in ("_", "-", ".", ":", "/", " ", "__", "#")),
        ("img{n}{word}", ("Edema", "Mass")),
        ("{word}_ID_{hex}", BLEEDS),
        ("{word}_ID_{n}", BLEEDS),
        ("{word}_img{n:03d}", ("edema", "mass")),
        ("{word}/{hex}.png", BLEEDS),
        ("{word}_1.2.826.{n}", BLEEDS),
        ("{word}_ID_{hex}", ("class_0", "class_1")),
        ("scan_{n}_{word}", BLEEDS),
        ("{n}.png_{word}", BLEEDS),
        ("p{n}_left_{word}", ("pleural_effusion", "pleural_thickening", "mass")),
        ("{word}_im{n}", ("pleural_effusion", "pleural_thickening", "mass")),
        ("1.2.826.{n}_{word}", ("C1", "C2", "patient_overall")),
        ("{n}_{word}", ("C0040405", "C0024485")),
        ("{n}_{word}", ("class_0", "class_1")),
        ("{n}_{word}", ("肺炎", "气胸")),
    ],
)
def test_score_refuses_ids_that_hold_labels_and_names_them(cli, form, words):
    write_both(ids_like(form, words))
    shown = cli("score", *FILES, code=2)
    assert f"truth.csv: {REFUSAL} ({', '.join(sorted(words))})" in shown.err and not shown.out


@pytest.mark.parametrize(
    ("header", "true", "said"),
    [
        ("ID,Label", ("1", "0"), ("0.9", "1e-3")),
        ("ID,Label", ("2", "0", "3"), ("2", "3")),
        ("ID,Target", ("1", "0"), ("0.91", "0.12", "0.3")),
        ("row_id,fractured", ("yes", "no"), ("91%", "5%")),
        ("ID,Label,Usage", ("1,Public", "0,Private"), ("1,Public", "0,Private")),
        ("", ("1", "0"), ("0.9", "0.1")),
    ],
)
def test_the_columns_names_and_the_kind_of_number_do_not_matter(cli, header, true, said):
    write("truth.csv", ids := ids_like("ID_{hex}_{word}"), header, true)
    write("said.csv", ids, header, said)
    assert f"truth.csv: {REFUSAL}" in cli("score", *FILES, code=2).err
    write("truth.csv", ids_like("ID_{hex}", [""]), cells=BLEEDS)
    assert f"said.csv: {REFUSAL}" in cli("score", *FILES, code=2).err


@pytest.mark.parametrize(
    "ids",
    [
        ids_like("ID_{hex}_{word}", images=1),
        random.Random(0).sample(ids_like("ID_{hex}_{word}", images=3000), 6000),
        random.Random(0).sample(ids_like("{word}_{hex}", images=3000), 6000),
        ids_like("{hex}", [""], 200) + ids_like("{hex}_{word}"),
    ],
    ids=["one image", "shuffled with gaps", "shuffled with the label first", "among plain rows"],
)
def test_the_rows_need_not_form_a_full_grid(cli, ids):
    write_both(ids)
    assert REFUSAL in cli("score", *FILES, code=2).err


def test_the_table_that_the_message_asks_for_is_scored_by_image(cli):
    write_both(ids_like("ID_{n}_{word}"))
    assert "as in 'ID_0,any;epidural' below 'ID,Labels'" in cli("score", *FILES, code=2).err
    write("truth.csv", ["ID_0", "ID_1"], "ID,Labels", ["any;epidural"])
    write("said.csv", ["ID_0", "ID_1"], "ID,subdural,any", ["1,1"])
    assert api.score(*FILES)["f1"] == 0.5


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ("patient{n}_{word}", ("left", "right")),
        ("case{n}_{word}", ("frontal", "lateral")),
        ("scan_{n:03d}", ("",)),
        ("{hex}_{word}", ("L_CC", "R_CC", "L_MLO", "R_MLO")),
        ("{hex}_{word}", ("001", "002")),
        ("{word}_{n}", ("train", "test")),
        ("chest/patient{n}/{word}.jpg", ("study1/view1_frontal", "study2/view2_lateral")),
        ("brain_{n}_{word}", ("t1", "t2", "flair")),
    ],
)
def test_ids_that_share_a_side_a_view_or_a_number_are_scored(form, words):
    write_both(ids := ids_like(form, words, 400))
    found = api.score(*FILES)
    assert (found["f1"], found["images"]) == (0.75, len(ids))


@pytest.mark.parametrize("count", [2, 30])
@pytest.mark.parametrize(
    ("form", "words"),
    [
        ("{word}_{n:03d}", ("benign", "malignant")),
        ("{word} ({n})", ("benign", "malignant", "normal")),
        ("{word} ({n})_mask_1.png", ("benign", "malignant")),
        ("{word}.{n}", ("cat", "dog")),
        ("{word}.{n}.jpg", ("cat", "dog")),
        ("{word}/{n}.png", ("cat", "dog")),
        ("{word}_{n}", ("pos", "neg")),
        ("{word}_{n:02d}", ("lesion", "normal")),
        ("{word}-{n}", ("COVID", "Normal", "Viral Pneumonia", "Bacterial Pneumonia")),
        ("{word}_{n:03d}", ("siteA", "siteB")),
        ("{word}_{n:03d}", ("siteA_benign", "siteA_malignant", "siteB_benign", "siteB_malignant")),
        ("{word}_{n:03d}", ("class_0", "class_1")),
    ],
)
def test_files_named_after_their_class_or_source_are_scored_merged_and_checked(cli, form, words, count):
    write_both(ids := ids_like(form, words, count))
    found = api.score(*FILES)
    assert (found["f1"], found["images"]) == (pytest.approx(1 - len(ids) // 4 / len(ids), abs=1e-4), len(ids))
    assert (
        f"{len(ids)} images" in cli("merge", "inputs=[truth.csv,said.csv]", "rule=union", "out=both.csv").out
    )
    write("run.csv", ids, "ID,CUIs")
    shown = cli("check", "submission=run.csv", "edition=2024", code=None)
    assert shown.code < 2 and REFUSAL not in shown.err  # Other rules forbid a suffix, or "ID" in an id.


@pytest.mark.parametrize(
    ("header", "cells"), [("ID,Label", ("Mass", "Edema")), ("ID,Mass,Edema", ("1,0", "0,1"))]
)
def test_a_table_that_names_its_labels_may_have_any_ids(header, cells):
    for name in ("truth.csv", "said.csv"):
        write(name, ids_like("p{n}_{word}", ("knee", "hip")), header, cells)
    assert api.score(*FILES)["images"] == 8


@pytest.mark.parametrize(
    ("header", "remedy"),
    [("ID,Label", "rename the column 'ID' to 'Image file'"), ("", "calls the column of ids 'Image file'")],
)
def test_a_header_says_that_each_id_is_an_image(cli, header, remedy):
    write_both(ids := ids_like("p{n}_{word}", ("knee", "hip")), header)
    assert remedy in cli("score", *FILES, code=2).err
    write_both(ids, "Image file,Label")
    assert api.score(*FILES)["f1"] == 0.75
    assert "8 images" in cli("merge", "inputs=[truth.csv,said.csv]", "rule=union", "out=both.csv").out


def test_that_header_keeps_the_further_columns_scored(cli):
    for name in ("truth.csv", "said.csv"):
        write(name, ids_like("p{n}_{word}", ("knee", "hip")), "Image file,CUIs,Grade", ("1,mild", "0,severe"))
    assert "Grade" in json.dumps(api.score(*FILES))


@pytest.mark.parametrize("option", ["baseline_from", "manual_truth"])
def test_the_other_tables_of_score_are_refused_too(cli, option):
    write_both(ids_like("scan_{n}", [""]))
    write("other.csv", ids_like("scan_{n}_{word}"))
    assert f"other.csv: {REFUSAL}" in cli("score", *FILES, f"{option}=other.csv", code=2).err


def test_merge_refuses_and_writes_nothing(cli):
    write_both(ids_like("ID_{hex}_{word}"))
    shown = cli("merge", "inputs=[truth.csv,said.csv]", "rule=union", "out=both.csv", code=2)
    assert REFUSAL in shown.err and not Path("both.csv").exists()


@pytest.mark.parametrize("labels", ["fused.csv", "[plain.csv,fused.csv]"])
def test_train_refuses_such_rows_where_another_column_finds_the_images(cli, labels):
    write_images(Path("images"), ids_like("im{n}.png", [""], 8))
    write("plain.csv", [f"row{n},im{n}" for n in range(4, 8)], "ID,Image file,Label")
    write("fused.csv", ids_like("im{n}_{word},im{n}"), "ID,Image file,Label")
    assert f"fused.csv: {REFUSAL}" in cli(*TRAIN, f"data.labels={labels}", code=2).err


@pytest.mark.parametrize(
    ("header", "row", "file", "missing"),
    [
        ("ID,Label", "p{n}_{word}", "p{n}_{word}.png", 0),
        ("ID,Label", "p{n}_{word}", "p{n}_{word}/1.png", 0),
        ("ID,Label", "p{n}_{word}", "p{n}_{word}.png", 4),
        ("ID,Stored as,Label", "p{n}_{word},{word}{n}", "{word}{n}.png", 0),
    ],
    ids=["files", "folders", "some missing", "by another column"],
)
def test_train_takes_any_ids_that_have_images_of_their_own(cli, header, row, file, missing):
    write("plain.csv", ids_like(row, ("knee", "hip"), 50), header)
    write_images(Path("images"), ids_like(file, ("knee", "hip"), 50)[missing:])
    skip = ["data.skip_bad=true"] * bool(missing)
    cli("train", "model=prior", "data=table", "data.images=images", "data.labels=plain.csv", "out=run", *skip)
    assert len(records_of(load_table("plain.csv", Path("images")))) == 100 - missing


def test_train_refuses_counted_ids_that_share_an_image(cli):
    write_images(Path("images"), ids_like("{n}.png", [""]))
    write("fused.csv", ids_like("{word}/{n}.png"))
    shown = cli(*TRAIN, "data.labels=fused.csv", code=2).err
    assert REFUSAL in shown and "several ids share one image" in shown


def test_train_names_both_causes_when_no_id_finds_an_image(cli):
    write_images(Path("images"), ids_like("ID_{hex}.png", [""]))
    write("fused.csv", ids_like("ID_{hex}_{word}"))
    shown = cli(*TRAIN, "data.labels=fused.csv", code=2).err
    assert f"fused.csv: {REFUSAL}" in shown and "Check data.images" in shown and "rename" not in shown


def test_check_refuses_a_file_that_is_otherwise_well_formed(cli):
    write("run.csv", ids_like("im{n}_{word}"), "ID,CUIs")
    assert REFUSAL in cli("check", "submission=run.csv", "edition=2024", code=2).err


def test_merge_names_the_cause_for_a_column_of_probabilities(cli):
    write("a.csv", ids_like("im{n}_{word}"), "ID,Target", ("0.91", "0.12", "0.3"))
    assert REFUSAL in cli("merge", "inputs=[a.csv,a.csv]", "rule=union", "out=both.csv", code=2).err
