import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from medcap.errors import MedcapError
from medcap.formats.answers import read_answers, read_ids, write_answers
from medcap.formats.by_id import read_confidences
from medcap.formats.concept_names import read_concept_names, read_semantic_types

A, B = "C0000001", "C0000002"
CLEAN = [("a.1", (A, B)), ("a.2", ()), ("a.3", (B,))]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("answers") / "answers.csv"

    def save(text):
        path.write_text(text, encoding="utf-8")
        return path

    return save


def pairs(path, task="concepts"):
    return [(row.id, row.answer) for row in read_answers(path, task)]


@pytest.mark.parametrize(
    "text",
    [
        f"a.1\t{A},{B}\na.2\t\na.3\t{B}",
        f"a.1\t\t{A}\t{B}\na.2\t\na.3\t\t{B}",
        f"a.1|{A};{B};\na.2|\na.3|{B.lower()}",
        f"a.1;{A};{B}\na.2\na.3;{B}",
        f"ID,CUIs\na.1.JPG,{A},{B}\na.2.png,nan\na.3.dcm,{B}",
        f"Bild;Befund\na.1;{A} {B}\na.2;No Finding\na.3;{B}",
        f'"id","cui"\n"1","a.1","{A};{B}"\n"2","a.2",NA\n"3","a.3","{B}"',
        f"a.1,{A};{B},train\na.2,,val\na.3,{B},test",
        f"id;{A};{B};No Finding\na.1;1,0;yes;0\na.2;0;FALSE;1\na.3;;1.0;0",
        f"id,label 1,label 2\na.1,{A},{B}\na.2,,\na.3,{B},",
    ],
)
def test_forms_of_one_file(saved, text):
    assert pairs(saved(text)) == CLEAN


@pytest.mark.parametrize("kind", [list, tuple, np.array, ";".join, lambda labels: list(np.array(labels))])
@pytest.mark.parametrize("header", [True, False])
def test_what_pandas_writes(saved, kind, header):
    frame = pd.DataFrame([(name, kind(labels)) for name, labels in CLEAN], columns=["id", "labels"])
    assert pairs(saved(frame.to_csv(header=header))) == CLEAN


def test_one_separator_holds_for_a_column(saved):
    assert pairs(saved('id,labels\n1.0,"Fracture, rib"\n2.0,Mass;Edema')) == [
        ("1", ("Fracture, rib",)),
        ("2", ("Mass", "Edema")),
    ]


def test_an_unquoted_caption_keeps_its_delimiters(saved):
    assert pairs(saved('ID,Caption\na1,One, "two",three\na1,NA'), "captions") == [
        ("a1", 'One, "two",three'),
        ("a1", "NA"),
    ]


LABEL = st.text("ab,;|[]'\"=- ", min_size=1, max_size=6).map(lambda text: " ".join(text.split())).filter(bool)


@given(
    st.lists(st.lists(LABEL | st.sampled_from([A, B, "NA"]), unique=True, max_size=3), min_size=1, max_size=4)
)
@example(sets=[[",", A]])
def test_written_labels_read_back(saved, sets):
    rows, path = [(f"={number}", tuple(labels)) for number, labels in enumerate(sets)], saved("")
    write_answers(path, "concepts", rows)
    assert pairs(path) == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,labels\n1,a\n,b", "line 3: 'id' is empty"),
        ("id,labels\n1.23457E+15,a", "line 2: a spreadsheet has rounded"),
        ("id,labels\n1,#N/A", "line 2: 'labels' holds the spreadsheet error"),
        ("id,labels\n1,['a' 'b' ... 'z']", "line 2: .* is not a plain list"),
        ("id,labels,split\n1,a,b,train", "line 2: there are more cells"),
        ("id,labels,Labels\n1,a,b", "columns 2, 3 are all called"),
        ("id,Mass\n1,1\n2,0\n3,?", "line 4: 'Mass' holds '\\?'"),
        ("ID,Caption\n1,Text", "no column of concepts"),
        ("a1,1,0\na2,0,0\na3,0,1", "3 columns and no header"),
        ("a1\na2", "ids but no concepts"),
    ],
)
def test_refusals_name_the_cause(saved, text, message):
    with pytest.raises(MedcapError, match=message):
        read_answers(saved(text), "concepts")


@pytest.mark.parametrize(
    "text", ["007.jpg\nb,1.png\nc.001", "ID\n007\nb,1\n\nc.001", ',id,x\n0,007,\n1,"b,1",\n2,c.001,']
)
def test_ids(saved, text):
    assert read_ids(saved(text)) == ["007", "b,1", "c.001"]


def test_images_that_differ_only_in_their_suffix_keep_their_own_ids(saved):
    rows, path = [("a.jpg", (A,)), ("a.png", (B,)), ("b", ())], saved("")
    write_answers(path, "concepts", rows)
    assert pairs(path) == rows
    assert read_ids(saved("a.jpg\na.png\nb.jpg\nb.jpg\nb")) == ["a.jpg", "a.png", "b", "b", "b"]
    stated = read_confidences(saved(f"ID,Label,Confidence\na.jpg,{A},0.5\na.png,{A},1\nb.png,{A},0"))
    assert stated == {"a.jpg": {A: 0.5}, "a.png": {A: 1}, "b": {A: 0}}


@pytest.mark.parametrize("header", ["", "CUI,Canonical name\n"])
def test_names(saved, header):
    assert read_concept_names(saved(f"{header}{A},Fracture, rib\n{B},Name")) == {
        A: "Fracture, rib",
        B: "Name",
    }


def test_types(saved, tmp_path):
    text = f"{A}|T023|A1|Body Part, Organ|AT1||\n{A}|T047|B2|Disease|AT2||\n{B}|T047|B2|Disease|AT3||\n"
    (tmp_path / "MRSTY.RRF").write_text(text, encoding="utf-8")
    expected = {A: "Body Part, Organ", B: "Disease"}
    assert read_semantic_types(tmp_path / "MRSTY.RRF") == read_semantic_types(saved(text)) == expected
    assert read_semantic_types(saved(f"cui;type\n{A};Body Part, Organ\n{B};Disease")) == expected


@pytest.mark.parametrize("name", ["out.zip", "out.XLSX", "out.json", "out.jsonl"])
def test_merge_writes_no_csv_under_another_formats_name(cli, saved, tmp_path, name):
    path = saved(f"ID,CUIs\na,{A}")
    done = cli("merge", f"inputs=[{path},{path}]", "rule=union", f"out={tmp_path / name}", code=2)
    assert "would hold plain CSV" in done.err and not (tmp_path / name).exists()
