"""`data=table` with choice columns, unknown labels, a file for each split, and rows that are studies."""

import json
import logging

import pytest

from medcap.errors import MedcapError
from tests.data.table_sets import load_table, records_of, workbook, write_dicom, write_images

FILES = [f"{name}.png" for name in "abcd"]


@pytest.fixture
def load(tmp_path, caplog):
    caplog.set_level(logging.INFO, "medcap")

    def run(text, **options):
        (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
        images = write_images(tmp_path / "images", FILES)
        return load_table(tmp_path / "labels.csv", images, draw_split=False, **options)

    return run


def each(corpus, field):
    return {name: getattr(record, field) for name, record in records_of(corpus).items()}


@pytest.mark.parametrize(
    "text",
    [
        'id,plane,organ,remark\na,axial,"skull, contents",x\nb,axial,,y\nc,,lung,z\nd,,,z',
        'ID;Plane ;ORGAN\na;axial;skull, contents\nb;AXIAL.;NA\nb;axial;\nc;n/a;["lung"]\nd;-;null',
    ],
)
def test_a_choice_has_one_value_or_is_unknown(load, text):
    corpus = load(text, choice_columns=["plane", "organ"])
    assert tuple(corpus.columns) == ("plane", "organ")
    assert each(corpus, "values") == {
        "a": {"plane": "axial", "organ": "skull, contents"},
        "b": {"plane": "axial"},
        "c": {"organ": "lung"},
        "d": {},
    }
    assert set(each(corpus, "concepts").values()) == {None}


def test_none_zero_and_minus_are_values_of_a_choice(load):
    corpus = load("id,grade,er\na,None,+\nb,0,-\nc,1.0,\nd,1,NA", choice_columns=[2, "er"])
    assert each(corpus, "values") == {
        "a": {"grade": "None", "er": "+"},
        "b": {"grade": "0", "er": "-"},
        "c": {"grade": "1"},
        "d": {"grade": "1"},
    }


@pytest.mark.parametrize(
    ("text", "options", "concepts"),
    [
        ("id,labels,contrast\na,Mass,1\nb,,0", {}, {"a": ("Mass",), "b": ()}),
        ("id,Mass,contrast\na,1,1\nb,0,0", {}, {"a": ("Mass",), "b": ()}),
        ("id,labels,contrast\na,Mass,1\nb,,0", {"label_columns": "none"}, {"a": None, "b": None}),
    ],
)
def test_labels_are_found_beside_choices(load, text, options, concepts):
    corpus = load(text, choice_columns="contrast", **options)
    assert each(corpus, "concepts") == concepts
    assert each(corpus, "values") == {"a": {"contrast": "1"}, "b": {"contrast": "0"}}


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("id,plane\na,axial\nb,coronal\nc,axial;coronal", "plane", "line 4: .* several values"),
        ("id,plane\na,axial\nb,axial\na,coronal", "plane", "line 2, 4: 'a' has both 'axial' and 'coronal'"),
        ("id,plane\na,axial", "plain", "Did you mean 'plane'"),
        ("id,plane\na,axial", ["plane", 2], "twice"),
        ("id,organ\na,lung\nb,skull, contents", "organ", "line 3: there are more cells"),
    ],
)
def test_faulty_choices_are_refused(load, text, columns, message):
    with pytest.raises(MedcapError, match=message):
        load(text, choice_columns=columns)


CHEXPERT = "Path,Sex,No Finding,Edema,Mass\na,F,,1.0,-1.0\nb,M,1.0,,\nc,M,,,0.0\nd,F,,-1.0,"


@pytest.mark.parametrize(
    ("options", "unknown", "last"),
    [
        ({"uncertain": "absent"}, ["", "", "", ""], ()),
        ({"uncertain": "unknown"}, ["Mass", "", "", "Edema"], ()),
        ({"blank": "unknown", "uncertain": "present"}, ["", "", "Edema", "Mass"], ("Edema",)),
        ({"uncertain": "unknown", "blank": "unknown"}, ["Mass", "", "Edema", ""], None),
    ],
)
def test_unknown_labels(load, options, unknown, last):
    corpus = load(CHEXPERT, **options)
    assert ["".join(own) for own in each(corpus, "unknown").values()] == unknown
    assert list(each(corpus, "concepts").values())[1:] == [(), (), last]


def test_a_blank_list_of_labels_can_be_unknown(load):
    corpus = load("id,labels\na,Mass\nb,\nc,No Finding\nd,None", blank="unknown")
    assert each(corpus, "concepts") == {"a": ("Mass",), "b": None, "c": (), "d": ()}


def test_a_label_that_one_row_has_is_not_unknown_for_another_rows_doubt(load):
    corpus = load("id,Edema,Mass\na,1,0\na,-1,-1\na,0,-1\nb,0,1", uncertain="unknown")
    assert (each(corpus, "concepts")["a"], each(corpus, "unknown")["a"]) == (("Edema",), {"Mass"})


def test_a_models_finding_with_no_column_is_unknown(load, caplog):
    corpus = load("id,pleural_effusion\na,1\nb,0", findings=["Pleural effusion", "Mass"])
    assert each(corpus, "unknown") == {"a": {"Mass"}, "b": {"Mass"}}
    assert "has no column for Mass" in caplog.text


def test_nested_json_keys_are_columns(load):
    rows = [
        {"image": "a", "Description": {"Caption": "A mass.", "Age": 61}, "Type": {"Plane": "axial"}},
        {"image": "b", "Description": {"Caption": "No mass.", "Age": None}, "Type": None},
    ]
    corpus = load(
        "\n".join(map(json.dumps, rows)),
        caption_columns="Description.Caption",
        choice_columns="Type.Plane",
        attributes=["Description.Age"],
    )
    assert each(corpus, "captions") == {"a": ("A mass.",), "b": ("No mass.",)}
    assert each(corpus, "values") == {"a": {"Type.Plane": "axial"}, "b": {}}
    assert each(corpus, "attributes") == {"a": {"Description.Age": "61"}, "b": {}}


@pytest.fixture
def load_files(tmp_path):
    def run(files, images=FILES, **options):
        for name, text in files.items():
            if text is not None:
                (tmp_path / name).write_text(text, encoding="utf-8")
        paths = [None if text is None else str(tmp_path / name) for name, text in files.items()]
        return load_table(paths, write_images(tmp_path / "images", images), **options)

    return run


def ids(corpus):
    return {split: [record.id for record in records] for split, records in corpus.splits.items()}


def test_each_file_is_a_split_and_all_are_read_alike(load_files):
    corpus = load_files(
        {
            "1.csv": 'id,labels,plane\na,"Fracture, rib;Mass",axial\nb,Mass,axial',
            "2.csv": 'Plane,ID,Labels\nAxial,c,"Fracture, rib"',
            "3.csv": "id\nd",
        },
        choice_columns="plane",
    )
    assert ids(corpus) == {"train": ["a", "b"], "val": ["c"], "test": ["d"]}
    (val,), (test,) = corpus.splits["val"], corpus.splits["test"]
    assert (val.concepts, val.values) == (("Fracture, rib",), {"plane": "axial"})
    assert not test.labelled("concepts")


@pytest.mark.parametrize(
    "others", [{"test.csv": "id,labels\nd,Mass"}, {"": None, "x.csv": "id,labels\nd,Mass"}]
)
def test_without_a_validation_file_it_is_drawn_from_training(load_files, others):
    found = ids(load_files({"train.csv": "id,labels\na,Mass\nb,Mass\nc,Mass", **others}))
    assert (sorted(found["train"] + found["val"]), len(found["val"]), found["test"]) == (
        list("abc"),
        1,
        ["d"],
    )


def test_each_splits_folder_may_use_the_same_names(load_files):
    files = {"one.csv": "id,labels\n1,Mass", "two.csv": "id,labels\n1,Edema"}
    corpus = load_files(files, ["train/1.png", "valid/1.png"])
    assert ids(corpus) == {"train": ["train/1"], "val": ["valid/1"]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": "id,labels\na,Mass", "b.csv": "id,labels\na,Mass"}, "line 2 and .*more than one split"),
        ({"a.csv": "id,Mass,Edema\na,1,0", "b.csv": "id,Mass\nb,1"}, "lacks 'Edema'"),
        ({"test.csv": "id,labels\na,Mass", "train.csv": "id,labels\nb,Mass"}, "are test, train"),
        (dict.fromkeys("wxyz", "id,labels\na,Mass"), "more than three"),
    ],
)
def test_files_that_do_not_fit_together_are_refused(load_files, files, message):
    with pytest.raises(MedcapError, match=message):
        load_files(files)


@pytest.fixture
def export(tmp_path):
    """Three patients, each with one study of two series of two slices."""
    for n in range(3):
        for series, image in ((0, 0), (0, 1), (1, 0), (1, 1)):
            write_dicom(
                tmp_path / f"export/PA{n}/ST{n}/SE{n}{series}/IM{image}",
                PatientID=f"P{n}",
                AccessionNumber=f"A{n}",
                StudyInstanceUID=f"1.2.{n}",
                SeriesInstanceUID=f"1.2.{n}.{series + 5}",
                PatientSex="FM "[n],
                PatientAge=("061Y", "018M", "003D")[n],
            )
    return tmp_path / "export"


@pytest.mark.parametrize(
    ("column", "name", "unit", "below"),
    [
        ("Accession No", "A{}", "study", "PA{0}/"),
        ("StudyInstanceUID", "1.2.{}", "study", "PA{0}/"),
        ("Patient", "P{}", "study", "PA{0}/"),
        ("Study", "ST{}", "folder", "PA{0}/"),
        ("SeriesInstanceUID", "1.2.{}.6", "series", "PA{0}/ST{0}/SE{0}1/"),
        ("Path", "PA{0}\\ST{0}\\SE{0}1", "folder", "PA{0}/ST{0}/SE{0}1/"),
    ],
)
def test_a_row_of_a_nested_export_is_one_record(tmp_path, export, column, name, unit, below):
    rows = [[column, "Labels"], *([name.format(n), f"L{n}"] for n in range(3))]
    workbook(Cases=rows).save(tmp_path / "cases.xlsx")
    corpus = load_table(tmp_path / "cases.xlsx", export)
    assert corpus.unit == unit
    assert {r.concepts: (r.group, {i.path for i in r.images}) for r in records_of(corpus).values()} == {
        (f"L{n}",): (f"P{n}", set(map(str, (export / below.format(n)).rglob("IM*")))) for n in range(3)
    }


def test_attributes_come_from_a_column_or_else_from_the_headers(tmp_path, export):
    (table := tmp_path / "cases.csv").write_text("acc,labels,Patient Ward\nA0,x,ICU\nA1,x,NA\nA2,x,7")
    assert each(load_table(table, export, attributes=["ward", "sex", "age"]), "attributes") == {
        "A0": {"ward": "ICU", "sex": "F", "age": "61"},
        "A1": {"sex": "M", "age": "1"},
        "A2": {"ward": "7", "age": "0"},
    }
    for name, message in (("Manufacturer", "no image has the DICOM field"), ("wrd", "has no column 'wrd'")):
        with pytest.raises(MedcapError, match=message):
            load_table(table, export, attributes=[name])


def test_vqa_med_loads_as_it_is(shared):
    root = shared / "data" / "vqa_med_2019"
    corpus = load_table(root / "labels.csv", root / "images", choice_columns=["modality", "plane", "organ"])
    known = {
        split: [len(records), *(sum(name in r.values for r in records) for name in tuple(corpus.columns))]
        for split, records in corpus.splits.items()
    }
    assert known == {
        "train": [3200, 3028, 3200, 3200],
        "val": [500, 470, 500, 500],
        "test": [250, 90, 125, 125],
    }
    assert set(each(corpus, "concepts").values()) == {None}
