"""Synthetic tables that once gave a wrong result or a misleading message, through the real commands."""

import csv
import json
import zipfile

import pytest
from openpyxl.styles import PatternFill

from medcap.formats.by_id import read_truth
from tests.data.table_sets import workbook, write_images

IDS = [f"x{number}" for number in range(12)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_images(tmp_path / "images", [f"{name}.png" for name in IDS])
    return tmp_path


@pytest.fixture
def save(folder):
    def write(name, header, row=None):
        """`row` makes a line from an image's id and its number."""
        lines = [header] * bool(header) + [row(*pair[::-1]) for pair in enumerate(IDS if row else ())]
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
        return name

    return write


@pytest.fixture
def train(cli, folder):
    def run(labels, *options, code=0):
        """The messages, and the validation truth that the run wrote."""
        images = [] if any("data.images" in option for option in options) else ["data.images=images"]
        done = cli(
            "train",
            "model=prior",
            "data=table",
            f"data.labels={labels}",
            *images,
            *options,
            "out=run",
            code=code,
        )
        if code:
            return done.err, None
        with (folder / "run/truth/val.csv").open(encoding="utf-8", newline="") as stream:
            truth = dict(list(csv.reader(stream))[1:])
        assert truth
        return done.err, truth

    return run


@pytest.mark.parametrize("options", [(), ("data.caption_columns=Exam.Report.Caption",)])
def test_nested_keys_are_columns(save, train, options):
    exam = {"Sex": 1, "Report": {"Caption": "Clear lungs."}}
    save("t.jsonl", "", lambda name, _: json.dumps({"image": name, "Exam": exam}))
    err, truth = train("t.jsonl", "task=captions", *options)
    assert set(truth.values()) == {"Clear lungs."} and "not used: Exam.Sex" in err


def test_missing_marks_are_no_captions(save, train, folder):
    texts = ("nan", "N/A", "Clear.")
    save(
        "t.csv", "image,caption,split", lambda name, n: f"{name},{texts[n % 3]},{'val' if n > 5 else 'train'}"
    )
    err, truth = train("t.csv", "task=captions")
    assert truth == {"x8": "Clear.", "x11": "Clear."} and "8 cell(s)" in err
    assert read_truth(folder / "t.csv", "captions")["x0"] == ("",)
    assert read_truth(folder / "t.csv", "captions", literal=True)["x0"] == ("nan",)
    assert read_truth(folder / save("official.csv", "ID,Caption\nx0,nan"), "captions") == {"x0": ("nan",)}


@pytest.mark.parametrize("cell", ["", "No Finding", "Mass"])
def test_validation_with_no_label_is_refused(save, train, cell):
    save(
        "t.csv", "image,labels,split", lambda name, n: f"{name},Mass,train" if n < 9 else f"{name},{cell},val"
    )
    assert ("Fill in their labels" in train("t.csv", code=2 * (cell != "Mass"))[0]) == (cell != "Mass")


@pytest.mark.parametrize("mark", "；，、｜،")
def test_full_width_separators(save, train, mark):
    save("t.csv", "image,labels", lambda name, _: f"{name},肺炎{mark}结节")
    assert [sorted(cell.split(";")) for cell in train("t.csv")[1].values()] == [["结节", "肺炎"]]


@pytest.mark.parametrize(
    ("names", "values", "pooled"),
    [
        ("left,right", ("Mild", "Severe"), True),
        ("label1,label2", "23", False),
        ("label1,label2", "AB", False),
    ],
)
def test_columns_that_share_values_are_refused_unless_they_are_numbered(save, train, names, values, pooled):
    save("t.csv", f"image,{names}", lambda name, n: f"{name},{values[n % 2]},{values[n // 6]}")
    said = train("t.csv", f"data.label_columns=[{names}]", code=2 * pooled)[0]
    assert ("share the values MILD, SEVERE" in said) == pooled


def test_any_column_that_matches_the_images_serves(save, train):
    save("t.csv", "id,Aufnahme,labels", lambda name, n: f"row{n},{name},of {name}")
    assert "No row" in train("t.csv", "data.id_column=id", code=2)[0]
    assert all(cell == f"of {name}" for name, cell in train("t.csv")[1].items())


def test_ages_and_labels_are_not_taken_for_ids(save, train, folder):
    write_images(folder / "others", [f"Mass/{number}.png" for number in range(40, 46)])
    save("t.csv", "id,age,labels", lambda name, n: f"{name},{40 + n // 2},Mass")
    assert "No row" in train("t.csv", "data.images=others", code=2)[0]


def test_numbers_find_folders_with_a_prefix(save, train, folder):
    write_images(folder / "tree", [f"p1/p{100 + n // 2}/s{700 + n}/front.png" for n in range(12)])
    save("t.csv", "subject_id,study_id,labels", lambda _, n: f"{100 + n // 2},{700 + n},of s{700 + n}")
    truth = train("t.csv", "data.images=tree")[1]
    assert len(truth) == 2 and all(cell == f"of {name}" for name, cell in truth.items())


@pytest.mark.parametrize(
    ("task", "header", "cells", "expected"),
    [
        ("captions", "report,consent", ("Clear.,yes", "Clear.,no", "Clear.,pending"), "Clear."),
        ("captions", "report,labels", ("Clear.,Mass", "Clear.,Mass", "Clear.,#N/A"), "Clear."),
        ("concepts", "report,labels", ("Clear.,Mass", "Clear.,Mass", "#REF!,Mass"), "Mass"),
    ],
)
def test_a_fault_in_the_other_tasks_columns_does_not_stop_a_run(save, train, task, header, cells, expected):
    save("t.csv", f"image,{header}", lambda name, n: f"{name},{cells[n % 3]}")
    other = "concepts" if task == "captions" else "captions"
    assert "line 4" in train("t.csv", f"task={other}", code=2)[0]
    assert set(train("t.csv", f"task={task}")[1].values()) == {expected}


def test_columns_parted_by_spaces(save, train):
    save("t.txt", "", lambda name, _: f"{name}.png  0 1   0 ")
    assert "data.delimiter=space" in train("t.txt", code=2)[0]
    assert "data.label_columns" in train("t.txt", "data.delimiter=space", code=2)[0]
    assert set(train("t.txt", "data.delimiter=space", "data.label_columns=[2,3,4]")[1].values()) == {
        "column 3"
    }


@pytest.mark.parametrize("kind", ["xlsx", "csv", "fence", "markdown", "gbk"])
def test_headers_and_wrappings(save, train, folder, kind):
    if kind == "xlsx":
        book = workbook(A=[["Scan", "Findings"], [None, "Edema", "肿块"], *([name, 0, 1] for name in IDS)])
        book["A"].merge_cells("A1:A2")
        book["A"].merge_cells("B1:C1")
        book.save("t")
    elif kind == "csv":
        save("t", "Image,Findings,\n,Edema,肿块", lambda name, _: f"{name},0,1")
    elif kind == "markdown":
        save("t", "| image | labels |\n|:--|---|", lambda name, _: f"| {name} | 肿块 |")
    else:
        text = "image,labels\n" + "".join(f"{name},肿块\n" for name in IDS)
        fenced = f"Here it is:\n```csv\n{text}```\nDone.".encode()
        (folder / "t").write_bytes(text.encode("gbk") if kind == "gbk" else fenced)
    assert set(train("t", *["data.encoding=gbk"] * (kind == "gbk"))[1].values()) == {"肿块"}


@pytest.mark.parametrize("splits", [("train", "test"), ("train",), ("images",)])
def test_a_label_file_that_names_no_task_is_the_stated_cause(cli, save, folder, splits):
    write_images(folder / "set", [f"{split}/{name}.png" for split in splits for name in IDS])
    save("set/train_subset.csv", "ID,CUIs", lambda name, _: f"{name},C0000001")
    command = ("train", "model=prior", "data=imageclef", "data.root=set", "out=run")
    err = cli(*command, code=2).err
    assert "train_subset.csv" in err and "data.train_concepts_file" in err
    cli(*command, "data.train_concepts_file=set/train_subset.csv")


@pytest.mark.parametrize(
    "cells",
    [
        ("[0, 1, 0]", "[1, 0, 0]"),
        ("[0, 1]", "[1, 0]"),
        ("[0. 1. 0.]", "[1. 0. 0.]"),
        ("0;1;0", "1;1;0"),
        ("0 0 1", "1 0 0"),
        ("[False, True, False]", "[true, false, false]"),
        ("[0,1,2,0]", "[2,0,0,1]"),
        ("[None, 1, None]", "[1, None, None]"),
        ("no;yes;no", "yes;no;no"),
        ("['pos', 'neg', 'neg']", "['neg', 'neg', 'pos']"),
        ("[0.1, 0.9]", "[0.7, 3e-05]"),
    ],
)
def test_label_vectors_are_refused(cli, save, train, cells):
    save("t.csv", "id,labels", lambda name, n: f'{name},"{cells[n % 2]}"')
    assert "vectors" in cli("score", "truth=t.csv", "predictions=t.csv", code=2).err
    assert "vectors" in train("t.csv", code=2)[0]


@pytest.mark.parametrize(
    "cells", [("0.000000000000000000e+00", "1.000000000000000000e+00"), ("0.00E+00", "1E0"), "０１"]
)
def test_flags_in_any_spelling_of_a_number(save, folder, cells):
    save("t.csv", "id,Edema,Mass", lambda name, n: f"{name},{cells[n % 2]},1")
    assert list(read_truth(folder / "t.csv", "concepts").values()) == [("Mass",), ("Edema", "Mass")] * 6


def test_class_numbers_stay_labels(cli, save):
    save("truth.csv", 'id,labels\na,"[3,17]"\nb,"[0,1]"\nc,[1]')
    save("run.csv", "id,labels\na,3;17\nb,1;0\nc,0;1")
    done = cli("score", "truth=truth.csv", "predictions=run.csv", "json=true")
    assert json.loads(done.out)["f1"] == pytest.approx((1 + 1 + 2 / 3) / 3)


def test_thousands_in_ids(cli, save, train, folder):
    save("truth.csv", "ID,CUIs\n7,C0000001\n7000,C0000002")
    command = ("score", "truth=truth.csv", "predictions=run.csv", "ids=run.csv", "json=true")
    save("run.csv", 'ID,CUIs\n"7,000",C0000002')
    assert json.loads(cli(*command).out)["f1"] == 1
    save("run.csv", "ID,CUIs\n7.000,C0000002")
    assert "ambiguous" in cli(*command, code=2).err
    write_images(folder / "numbered", [f"{n * scale}.png" for n in range(1, 13) for scale in (1, 1000)])
    save("t.csv", "id,labels", lambda _, n: f'"{n + 1},000",of {n + 1}000')
    assert all(cell == f"of {name}" for name, cell in train("t.csv", "data.images=numbered")[1].items())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("".join(f'{{"id": {n}, "k{n}": 1}}\n' for n in range(5000)), "limit of 20,000,000 cells"),
        ("id" + ",c" * 5000 + "\na" * 5000, "limit of 20,000,000 cells"),
        ("id" + ",c" * 30_000, "limit of 30,000 columns"),
        ("id" + ',"c"' * 40_000, "30,001 or more columns"),
        ("ID,Caption\na," + "x" * 100_001, "line 2: a caption holds 100,001 characters"),
        *(
            ('[{"id": 1, "caption": ' + "[" * n + "]" * n + "}]", "limit of 100 levels")
            for n in (99, 970, 5000)
        ),
        ('{"id": "\\ud800", "caption": "x"}', "not valid JSON"),
    ],
    ids=range(9),
)
def test_limits(cli, save, text, message):
    save("t", text)
    assert message in cli("score", "task=captions", "truth=t", "predictions=t", code=2).err


@pytest.mark.parametrize("limit", ["answers.MAX_ANSWER_BYTES", "decoding.MAX_LINES"])
def test_limits_of_a_whole_file(cli, save, monkeypatch, limit):
    save("t", "ID,Caption", lambda name, _: f"{name},Clear.")
    monkeypatch.setattr(f"medcap.formats.{limit}", 12)
    assert "limit of 12 " in cli("score", "task=captions", "truth=t", "predictions=t", code=2).err


def test_deep_annotations_are_refused(cli, save):
    save("images/train.json", '{"images": ' + "[" * 3000 + "]" * 3000 + "}")
    assert (
        "limit of 100 levels"
        in cli("train", "model=prior", "data=coco", "data.root=images", "out=run", code=2).err
    )


def test_far_cells_of_a_sheet(cli):
    book = workbook(A=[["id", "labels"], *([f"a{n}", "Mass"] for n in range(1500))])
    for row in range(1, 1502):
        book["A"].cell(row, 16384).fill = PatternFill("solid", fgColor="00FF00")
    book.save("t.xlsx")
    command = ("score", "truth=t.xlsx", "predictions=t.xlsx", "json=true")
    assert json.loads(cli(*command).out)["images"] == 1500
    book["A"].cell(1, 16384).value = "note"
    book.save("t.xlsx")
    assert "implied empty cells" in cli(*command, code=2).err


@pytest.mark.parametrize(
    ("text", "faults"),
    [
        ('"ID","Caption"\n"a","x, y"\n', 0),
        ('ID,Caption\na,"x, y\u2028z"\n', 1),
        ("ID,Caption\na,x\x85\n", 1),
        ("ID,Caption\na,x\u2028y\n", 0),
    ],
)
def test_check_agrees_with_the_2026_organisers(cli, save, text, faults):
    with zipfile.ZipFile("run.zip", "w") as archive:
        archive.writestr("submission.csv", text)
    cli(
        "check", "task=captions", "submission=run.zip", "edition=2026", f"ids={save('ids', 'a')}", code=faults
    )
