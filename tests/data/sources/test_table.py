import logging
import unicodedata

import pydicom
import pytest

from medcap.data.related import patients_in_several
from medcap.errors import MedcapError
from medcap.formats.answers import read_answers, read_values
from tests.data.table_sets import load_table, records_of, workbook, write_dicom, write_images


@pytest.fixture
def load(tmp_path, caplog):
    caplog.set_level(logging.INFO, "medcap")

    def run(text, files=("007.png", "008.jpg", "009.png"), **options):
        (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
        return load_table(tmp_path / "labels.csv", write_images(tmp_path / "images", files), **options)

    return run


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("id,labels\n007,Mass;Edema\n008,\n009,Edema", {}),
        ("id,labels\n００７,Mass;Edema\n8,\n9,Edema.\n9,Ｅｄｅｍａ", {}),
        ("7,Mass|Edema\n8,No Finding\n9,Edema", {}),
        (",File Name,Finding\n0,007.png,Mass\n1,007.png,Edema\n2,008.jpg,\n3,009.png,edema", {}),
        (
            "path;Sex;Mass;Edema\nC:\\old\\007.png;1;1,0;yes\nC:\\old\\008.jpg;0;-1;\nC:\\old\\009.png;1;0;TRUE",
            {"uncertain": "absent"},
        ),
        (
            "id,Mass,Edema,AP\n7.0,-1,1,1\n8.0,0,0,1\n9.0,0,1,0",
            {"label_columns": ["mass", 3], "uncertain": "present"},
        ),
        ("id,filename,labels\n501,007,Mass/Edema\n502,008,\n503,009,Edema", {"label_separator": "/"}),
        (
            "Ort,Bild,Befund\nx,007,Mass;Edema\ny,008,\nz,009,Edema",
            {"id_column": "bild", "label_columns": "Befund"},
        ),
    ],
)
def test_forms_of_one_table(load, text, options):
    found = {name: set(record.concepts) for name, record in records_of(load(text, **options)).items()}
    assert found == {"007": {"Mass", "Edema"}, "008": set(), "009": {"Edema"}}


@pytest.mark.parametrize("options", [{}, {"caption_columns": "none"}])
@pytest.mark.parametrize(
    "text",
    [
        "id,label 1,Effusion\n007,Mass;Edema,1\n008,,1\n009,Edema,0",
        'id,label 1,label 2\n007,"Mass, Edema",\n008,,\n009,,Edema',
        "id,findings,Mass,Edema\n007,A mass is seen.,1,1\n008,Clear lungs.,0,0\n009,There is edema.,0,1",
        "id,Befund,patient\n007,Mass|Edema,P1\n008,,P2\n009,Edema,P3",
    ],
)
def test_training_and_scoring_read_the_same_labels(load, tmp_path, text, options):
    trained = {name: set(record.concepts) for name, record in records_of(load(text, **options)).items()}
    scored = {row.id: set(row.answer) for row in read_answers(tmp_path / "labels.csv", "concepts")}
    assert trained == scored == {"007": {"Mass", "Edema"}, "008": set(), "009": {"Edema"}}


def test_training_and_scoring_read_the_same_values(load, tmp_path):
    corpus = load("id,HER2\n007,+\n008,-\n009,NA", choice_columns="HER2")
    trained = {name: record.values for name, record in records_of(corpus).items()}
    scored = {row.id: row.values for row in read_values(tmp_path / "labels.csv", ["HER2"])}
    assert trained == scored == {"007": {"HER2": "+"}, "008": {"HER2": "-"}, "009": {}}


def test_rows_of_one_image_are_its_references(load):
    text = "id,findings,impression\n7,Clear lungs.,Normal.\n7,No mass.,\n8,NA,\n9,,"
    records = records_of(load(text, caption_columns=["findings", "impression"]))
    assert [records[name].captions for name in sorted(records)] == [
        ("Clear lungs. Normal.", "No mass."),
        (),
        (),
    ]
    assert records["007"].concepts is None


def test_a_blank_test_split_is_unlabelled_and_a_blank_training_row_is_normal(load):
    splits = load("id,labels,Fold\n7,,Training\n8,Mass,VALID\n9,,test set").splits
    assert {split: [r.concepts for r in records] for split, records in splits.items()} == {
        "train": [()],
        "val": [("Mass",)],
        "test": [None],
    }


def test_missing_and_unlisted_images_are_reported(load, caplog):
    rows = "".join(f"a{number},Mass\n" for number in range(10))
    corpus = load("id,labels\n" + rows, [f"a{number}.png" for number in (*range(8), 77)])
    assert len(records_of(corpus)) == 8
    assert [problem.id for problem in corpus.problems] == ["a8", "a9"]
    assert "1 image(s)" in caplog.text and "a77.png" in caplog.text


def test_a_drawn_split_keeps_patients_whole_and_ignores_row_order(load):
    rows = [f"a{number},Mass,{number // 2:0{1 + number % 2 * 3}d}" for number in range(40)]
    files = [f"a{number}.png" for number in range(40)]
    splits = load("\n".join(["id,labels,MRN", *rows]), files).splits
    assert splits == load("\n".join(["id,labels,MRN", *rows[::-1]]), files).splits
    assert [len({int(r.id[1:]) // 2 for r in records}) for records in splits.values()] == [16, 2, 2]


def test_a_leak_in_a_given_split_is_named(load):
    corpus = load("id,labels,patient,split\n7,a,P1,train\n8,a,P1,val\n9,a,P2,val")
    assert patients_in_several(corpus.splits) == ["P1"]


def test_a_path_never_settles_for_another_patients_file(load):
    files = [f"patient{number}/view.png" for number in range(3)] + ["patient9/side.png"]
    rows = [f"CheXpert/train/{name},a" for name in (*files[:3], "patient3/side.png")]
    corpus = load("\n".join(["Path,labels", *rows]), files)
    assert {r.id: r.group for r in records_of(corpus).values()} == {
        f"patient{n}/view": f"patient{n}" for n in range(3)
    }
    assert len(corpus.problems) == 1


def test_folders_lists_and_accents(load):
    files = ["s1/a.png", "s1/b.png", "s2/c.png", unicodedata.normalize("NFD", "s3/é.png")]
    assert len(records_of(load("study,labels\nS1,x\ns2,y\ns3,z", files))["s1"].images) == 2
    records = records_of(load("images,labels\nb.png;a.png,x\nc,y\né,z", files))
    assert sorted(len(record.images) for record in records.values()) == [1, 1, 2]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("id,labels\nx1,a", {}, "No row .* 'id' has x1.* 007.png"),
        ("id,labels\n1.007,a", {}, "if the points mark thousands"),
        ("id,labels\n7,a", {"delimiter": "blank"}, "data.delimiter must be"),
        ('{"id": 7, "labels": "a"}', {"delimiter": "tab"}, "not delimited text"),
        ("id,labels\n7,a", {"label_columns": "lables"}, "Did you mean 'labels'"),
        ("id,labels,split\n7,a,train\n8,a,", {}, "line 3: 'split' holds ''"),
        ("id,labels,split\n7,a,train\n7,b,test", {}, "line 2, 3: '007' is in more than one split"),
        ("7\ta\tx\n8\tb\ty\n9\tc\tz", {}, "3 columns and no header"),
        ("id,one,two\n7,a,b", {}, "cannot tell which column"),
        ("id,finding,present\n7,Mass,0", {}, "'present' seems to say"),
        ("id,file,labels\n7,008,a\n8,009,a", {}, "Choose one"),
        ("id,labels\n7,a", {"join": "Accession"}, "Did you mean 'AccessionNumber'"),
        ("id,labels\n7,a", {"uncertain": "maybe"}, "not a choice"),
        ("id,labels\n1,a", {"files": ["p/1.png", "q/1.png"]}, "could be any of p/1.png, q/1.png"),
    ],
)
def test_refusals_name_the_cause(load, text, options, message):
    with pytest.raises(MedcapError, match=message):
        load(text, **options)


@pytest.fixture
def export(tmp_path):
    """Eight studies of four patients. The first has two images and a report."""
    root = tmp_path / "images"
    for study, name, shade in [*((n, "IM0", n) for n in range(8)), (0, "IM1", 99), (0, "SR0", None)]:
        fields = {"AccessionNumber": f"00{study + 10}", "PatientID": f"P{study // 2}", "StudyID": "1"}
        write_dicom(root / f"ST{study}" / name, shade, RequestedProcedureID=f"R{study}", **fields)
    for litter in ("DICOMDIR", ".DS_Store"):
        (root / litter).write_bytes(b"x")
    return root


@pytest.mark.parametrize(
    ("column", "prefix", "join"),
    [("Acc #", "1", None), ("Nummer", "1", None), ("id", "R", "requested procedure id")],
)
def test_rows_join_to_an_export_by_a_header_field(export, tmp_path, column, prefix, join):
    rows = [[int(f"1{n}") if prefix == "1" else f"R{n}", f"L{n}"] for n in range(9)]
    workbook(Data=[[column, "Labels"], *rows]).save(tmp_path / "labels.xlsx")
    corpus = load_table(tmp_path / "labels.xlsx", export, join=join)
    records = sorted(records_of(corpus).values(), key=lambda record: record.id)
    assert [(r.concepts, r.group) for r in records] == [((f"L{n}",), f"P{n // 2}") for n in range(8)]
    assert [image.path for image in records[0].images] == [
        str(export / "ST0" / name) for name in ("IM0", "IM1")
    ]
    assert [len(split) for split in corpus.splits.values()] == [4, 2, 2]
    assert [problem.id for problem in corpus.problems] == [f"{prefix}8"]


def test_a_join_reads_no_deflated_file_past_the_limit(export, load, monkeypatch, caplog):
    scan = pydicom.dcmread(export / "ST0/IM1")
    scan.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    scan.save_as(export / "ST0/IM1")
    monkeypatch.setattr("medcap.data.images.elements.MAX_DEFLATED_BYTES", 100)
    records = records_of(load("\n".join(["accession,labels", *(f"1{n},a" for n in range(8))]), []))
    assert [image.path for image in records[min(records)].images] == [str(export / "ST0/IM0")]
    assert "ST0/IM1 (it inflates to over the limit" in caplog.text


def test_a_field_that_patients_share_is_refused(export, load):
    with pytest.raises(MedcapError, match="images of 4 patients"):
        load("study id,labels\n1,a", [])


def test_the_tables_patients_and_the_headers_both_link_studies(export, load):
    rows = [f"1{n},a,{'same' if n in (1, 2) else ''}" for n in range(8)]
    records = records_of(load("\n".join(["accession,labels,patient", *rows]), []))
    assert [records[name].group for name in sorted(records)] == ["P0"] * 4 + ["P2", "P2", "P3", "P3"]


def test_a_join_that_pools_a_patients_studies_is_named(tmp_path, load, caplog):
    for study, patient in enumerate("AABCD"):
        write_dicom(tmp_path / "images" / f"IM{study}", PatientID=patient, StudyInstanceUID=f"1.{study}")
    load("MRN,labels\nA,Mass\nB,Mass\nC,\nD,Edema", [])
    assert "1 id(s) join to the images of several studies" in caplog.text
    assert "its labels: A." in caplog.text


def test_a_study_arm_taken_for_the_patient_is_named(load, caplog):
    rows = [f"{n},Mass,{'ABC'[n % 3]}" for n in range(33)]
    load("\n".join(["id,labels,Group", *rows]), [f"{n}.png" for n in range(33)])
    assert "'Group' is taken for the patient, but has only 3 values" in caplog.text
