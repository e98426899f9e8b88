import json
import logging
import os
import shutil
import subprocess
import sys
import unicodedata

import pytest

from medcap.data.images import load_image
from medcap.errors import MedcapError
from tests.data import layouts
from tests.data.layouts import LAYOUTS, Figure, image_bytes, put, source


@pytest.fixture(autouse=True)
def notes(caplog):
    caplog.set_level(logging.INFO, "medcap")


@pytest.fixture
def root(tmp_path):
    return tmp_path / "données [v1], a=b"


@pytest.fixture
def load(root, tmp_path):
    return lambda name, **options: source(name, root=root, **options).load(tmp_path / "cache")


def seen(records):
    shades = ([load_image(image).getpixel((0, 0))[0] for image in record.images] for record in records)
    return {Figure(r.id, tuple(s), r.concepts, r.captions) for r, s in zip(records, shades, strict=True)}


def append(path, text):
    put(path, path.read_bytes() + text.encode())


def edit_json(path, change):
    content = json.loads(path.read_bytes())
    change(content)
    put(path, json.dumps(content))


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_its_records(name, root, load, caplog):
    layout = LAYOUTS[name](root)
    corpus = load(layout.data)
    assert list(corpus.splits) == ["train", "val", "test"]
    drawn = [r for split, records in corpus.splits.items() if split not in layout.splits for r in records]
    for split, figures in layout.splits.items():
        records = drawn if split == "any" else corpus.splits[split]
        assert (len(records), seen(records)) == (len(figures), set(figures))
    assert (corpus.skip_empty, corpus.concept_names, corpus.problems) == (layout.skip_empty, layout.names, [])
    assert ("no validation split" in caplog.text) == ("any" in layout.splits)
    assert [record.message for record in caplog.records if record.levelno >= logging.WARNING] == []


@pytest.mark.parametrize("name", ["roco", "rocov2", "imageclef", "iu_xray", "coco"])
def test_a_missing_or_foreign_folder_is_named(name, root, load):
    with pytest.raises(MedcapError, match=r"data.root=.*a=b does not exist"):
        load(name)
    put(root / "notes.txt", "nothing")
    with pytest.raises(MedcapError, match="a=b"):
        load(name)


def test_ten_rows_eight_images_and_one_unlisted(root, load, caplog):
    layouts.roco(root)
    images = root / "data/train/radiology/images"
    (images / "ROCO_00002.jpg").rename(images / "stray.jpg")
    (images / "ROCO_00007.jpg").unlink()
    corpus = load("roco")
    assert len(corpus.splits["train"]) == 8
    assert [problem.id for problem in corpus.problems] == ["ROCO_00002", "ROCO_00007"]
    assert "2 of 10 train rows lack an image: ROCO_00002, ROCO_00007" in caplog.text
    assert "1 image(s)" in caplog.text and "images/stray.jpg" in caplog.text


def test_a_drawn_split_keeps_articles_whole_and_follows_its_seed(root, load):
    layouts.roco(root)
    shutil.rmtree(root / "data/validation")
    drawn = [load("roco", val_share=0.4, split_seed=seed).splits for seed in (0, 0, 1, 2)]
    for splits in drawn:
        assert len(splits["val"]) == 4
        assert len({record.group for record in splits["val"]}) == 2
        assert not {r.group for r in splits["val"]} & {r.group for r in splits["train"]}
    assert drawn[0] == drawn[1] and drawn[0] not in drawn[2:]
    with pytest.raises(MedcapError, match=r"val_share=1\b"):
        load("roco", val_share=1)


def test_articles_are_found_in_any_column(root, load):
    layouts.roco(root)
    put(root / "data/train/radiology/licences.txt", "CC,PMC_ID,ROCO_ID\nCC0,PMC77_f1.jpg,ROCO_00001\n")
    assert [record.group for record in load("roco").splits["train"][:2]] == ["PMC77", None]


def test_roco_subsets(root, load):
    layouts.roco(root)
    other = root / "data/train/non-radiology"
    put(other / "images/ROCO_9.jpg", image_bytes(1))
    put(other / "captions.txt", "ROCO_9\t A gel.\n")
    assert [len(load("roco", subset=name).splits["train"]) for name in ("radiology", "all")] == [10, 11]
    with pytest.raises(MedcapError, match="Did you mean 'radiology'"):
        load("roco", subset="radiolgy")


def test_real_roco_figures(shared, tmp_path):
    corpus = source("roco", root=shared / "data/roco").load(tmp_path)
    assert [len(records) for records in corpus.splits.values()] == [1813, 393, 417]
    articles = [{record.group for record in records} for records in corpus.splits.values()]
    assert sum(map(len, articles)) == len(set().union(*articles))
    assert all(name.startswith("PMC") and name[3:].isdigit() for name in set().union(*articles))


def test_a_repeated_row_counts_once_and_a_conflicting_one_is_refused(root, load, caplog):
    layouts.imageclef_2021(root)
    append(root / "Training_Set_Concepts.csv", "synpic2,C0817096\n")
    assert len(load("imageclef").splits["train"]) == 10
    assert "repeat an earlier one" in caplog.text
    append(root / "Training_Set_Concepts.csv", "synpic2,C0040405\n")
    with pytest.raises(MedcapError, match=r"Concepts.csv, line 12: synpic2"):
        load("imageclef")


def test_two_different_images_of_one_name_are_refused(root, load):
    layouts.imageclef_2021(root)
    put(root / "Training-Images/old/synpic1.jpg", image_bytes(99))
    with pytest.raises(MedcapError, match="'synpic1', which could be any of"):
        load("imageclef")


def test_accents_match_however_the_system_spells_them(root, load):
    layouts.imageclef_2021(root)
    put(root / "Training-Images" / unicodedata.normalize("NFD", "côte.JPG"), image_bytes(3))
    append(root / "Training_Set_Concepts.csv", "côte,C0817096\n")
    assert seen(load("imageclef").splits["train"][-1:]) == {Figure("côte", (3,), ("C0817096",), ())}


def test_accented_paths_load_under_an_ascii_locale(root):
    layouts.imageclef_2021(root / "loose")
    layouts.rocov2_parquet(root / "shards")
    put(root / "loose/Training-Images/côte.jpg", image_bytes(3))
    append(root / "loose/Training_Set_Concepts.csv", "côte,C0817096\n")
    code = """
import pathlib, sys
from medcap.data.inspection import inspect_images
from tests.data.layouts import source
root = pathlib.Path(sys.argv[1])
for name, folder in (("imageclef", "loose"), ("rocov2", "shards")):
    train = source(name, root=root / folder).load(root / "cache").splits["train"]
    print(len(inspect_images([record.images[0] for record in train], root / "cache")[0]))
"""
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", code, root]
    done = subprocess.run(command, capture_output=True, env=os.environ | locale, cwd=layouts.CONF.parents[1])
    assert done.stdout.split() == [b"11", b"10"], done.stderr


def test_imageclef_overrides(root, load, tmp_path):
    layout = layouts.imageclef_2021(root)
    labels = (root / "Training_Set_Concepts.csv").rename(tmp_path / "mine.csv")
    images = (root / "Training-Images").rename(tmp_path / "pictures")
    with pytest.raises(MedcapError, match="None of the 10 train rows"):
        load("imageclef")
    corpus = load("imageclef", train_concepts_file=labels, train_dir=images, edition=2024)
    assert seen(corpus.splits["train"]) == set(layout.splits["train"])
    assert not corpus.skip_empty
    for options, message in [
        ({"edition": 2016}, "2017 to 2026"),
        ({"val_captions_file": "x"}, "file=x does not"),
    ]:
        with pytest.raises(MedcapError, match=message):
            load("imageclef", **options)


def test_two_editions_in_one_folder_need_a_choice(root, load):
    layouts.imageclef_2017(root)
    layout = layouts.imageclef_2020(root / "2020")
    with pytest.raises(MedcapError, match=r"2017, 2020.*data.edition=2020"):
        load("imageclef")
    corpus = load("imageclef", edition=2020)
    assert all(seen(corpus.splits[split]) == set(rows) for split, rows in layout.splits.items())


def test_a_header_alone_marks_a_later_edition(root, load, caplog):
    layouts.rocov2(root, zipped=False)
    assert not load("imageclef").skip_empty
    assert "ImageCLEF 2022 or later" in caplog.text


def test_a_zip_beside_its_unpacked_copy_counts_once(root, load):
    layout = LAYOUTS["imageclef_2025"](root)
    for name in ("train", "test"):
        shutil.unpack_archive(root / f"{name}_images.zip", root)
    corpus = load("imageclef")
    assert [len(records) for records in corpus.splits.values()] == [10, 3, 3]
    assert seen(corpus.splits["test"]) == set(layout.splits["test"])
    assert corpus.splits["train"][0].images[0].member is None


def test_rocov2_without_its_test_images_still_trains(root, load, caplog):
    layouts.rocov2(root, zipped=True)
    (root / "test_images.zip").unlink()
    corpus = load("rocov2")
    assert (list(corpus.splits), corpus.problems) == (["train", "val"], [])
    assert corpus.splits["train"][0].group == "PMC10"
    assert "test split is left out" in caplog.text


@pytest.mark.parametrize(
    ("name", "file"),
    [("rocov2_zipped", "train_images.zip"), ("rocov2_parquet", "data/test-00000-of-00001.parquet")],
)
def test_a_download_that_was_cut_short_is_named(name, file, root, load):
    LAYOUTS[name](root)
    put(root / file, (root / file).read_bytes()[:900])
    with pytest.raises(MedcapError, match=f"{file.split('/')[-1]} is not a whole"):
        load("rocov2")


def test_a_missing_or_doubled_shard_is_reported(root, load):
    layouts.rocov2_parquet(root)
    (root / "data/train-00001-of-00002.parquet").unlink()
    corpus = load("rocov2")
    assert len(corpus.splits["train"]) == 5
    assert corpus.partial == {"train": "Only 1 of the 2 data/train shards are there"}
    shutil.copy(root / "data/train-00000-of-00002.parquet", root / "data/train copy.parquet")
    with pytest.raises(MedcapError, match="ROCOv2_2023_train_000001"):
        load("rocov2")


def test_a_study_never_borrows_another_studys_view(root, load):
    layouts.iu_xray_r2gen(root)
    (root / "images/CXR2_IM-0002/1.png").unlink()
    corpus = load("iu_xray")
    assert [problem[:2] for problem in corpus.problems] == [("CXR2_IM-0002", "CXR2_IM-0002/1.png")]
    assert len(corpus.splits["train"]) == 9


def test_mimic_patients_are_groups_and_images_may_be_elsewhere(root, load, tmp_path, caplog):
    layouts.iu_xray_r2gen(root)
    edit_json(root / "annotation.json", lambda content: content["train"][0].update(subject_id=10000032))
    edit_json(root / "annotation.json", lambda content: content["train"][1].update(id=7.0, report=None))
    corpus = load("iu_xray", images=(root / "images").rename(tmp_path / "files"))
    assert [record.group for record in corpus.splits["train"][:2]] == ["10000032", "7"]
    assert "1 train studies have no 'report': 7." in caplog.text


def test_iu_xray_columns_can_be_chosen(root, load):
    layouts.iu_xray_kaggle(root)
    append(
        root / "indiana_reports.csv", "17,No Indexing,No Indexing,Xray,,,,\n18,normal,normal,Xray,,,Clear.,\n"
    )
    append(root / "indiana_projections.csv", "17,17.png,Frontal\n")
    put(root / "images/17.png", image_bytes(0, "PNG"))
    corpus = load("iu_xray", tags="mesh", sections=["findings"])
    records = {record.id: record for split in corpus.splits.values() for record in split}
    assert (records["8"].concepts, records["8"].captions) == (
        ("Fractures, Bone/mild",),
        ("Heart size, normal.",),
    )
    assert (records["1"].concepts, records["1"].captions, records["17"].concepts) == ((), (), None)
    assert [problem.id for problem in corpus.problems] == ["18"]
    with pytest.raises(MedcapError, match="Did you mean 'findings'"):
        load("iu_xray", sections=["finding"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content["annotations"][2].pop("caption"), r"annotations\[2\] has no 'caption'"),
        (lambda content: content["annotations"][1].update(image_id=77), r"annotations\[1\] is for image 77"),
        (lambda content: content["images"][1].update(id="1"), "image id 1 is listed more than once"),
        (lambda content: content["images"][0].update(file_name=[1]), r"images\[0\] has file_name=\[1\]"),
        (lambda content: content.pop("annotations"), "no list named 'annotations'"),
    ],
)
def test_coco_faults_are_placed(change, message, root, load):
    layouts.coco(root)
    edit_json(root / "annotations/captions_train2017.json", change)
    with pytest.raises(MedcapError, match=message):
        load("coco")


def test_coco_files_can_be_chosen(root, load):
    layouts.coco(root)
    chosen = root / "annotations/captions_train2017.json"
    broken = put(root / "annotations/captions_train2014.json", '{"images": [\n{"id": 1,')
    with pytest.raises(MedcapError, match=r"data.train_file=FILE"):
        load("coco")
    with pytest.raises(MedcapError, match=r"2014.json, line 2"):
        load("coco", train_file=broken)
    put(chosen, chosen.read_bytes().decode().encode("utf-16"))
    assert len(load("coco", train_file=chosen).splits["train"]) == 10
