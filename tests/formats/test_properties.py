"""Seeded properties of the table readers and of id matching, against the csv and json modules and openpyxl."""

import csv
import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from medcap.contracts import ImageRef
from medcap.data.sources.table.lookup import Lookup, Match
from medcap.formats.answers import read_answers, write_answers
from medcap.formats.decoding import decode
from medcap.formats.ids import respellings
from medcap.formats.tables import read_table
from tests.data.table_sets import workbook

LABELS = st.sampled_from(["Mass", "Œdème", "胸腔积液", "C0000001", "17", "Pleural effusion"])
SETS = st.lists(st.lists(LABELS, unique=True, max_size=3), min_size=1, max_size=5)
NUMBERS = st.lists(
    st.integers(1, 10**7) | st.builds(lambda n, k: n * 1000**k, st.integers(1, 12), st.integers(0, 2)),
    min_size=1,
    max_size=8,
    unique=True,
)
SPELLINGS = st.sampled_from(["{}", "{}.0", "{:09d}", "{:,}", "'{}", "scans/{}", "C:\\scans\\{}"])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "table"


@settings(max_examples=150)
@given(SETS, st.sampled_from(["csv", "jsonl", "nested", "xlsx"]), st.sampled_from(";|,；、\n"))
def test_every_format_gives_the_same_labels(path, sets, kind, mark):
    expected = [(f"a{number}", tuple(labels)) for number, labels in enumerate(sets)]
    rows = [["id", "labels"], *([name, mark.join(labels)] for name, labels in expected)]
    if kind == "xlsx":
        workbook(Data=rows).save(path)
    elif kind == "csv":
        with path.open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream).writerows(rows)
    elif kind == "jsonl":
        path.write_text("\n".join(json.dumps({"id": a, "labels": b}) for a, b in expected), encoding="utf-8")
    else:
        path.write_text(json.dumps([{"id": a, "read": {"labels": b}} for a, b in expected]), encoding="utf-8")
    assert [row[1:] for row in read_answers(path, "concepts")] == expected


@given(
    st.lists(st.lists(st.text("肺炎；，、｜", min_size=1, max_size=3), unique=True), min_size=1, max_size=3)
)
def test_labels_that_hold_full_width_marks_read_back(path, sets):
    rows = [(f"a{number}", tuple(labels)) for number, labels in enumerate(sets)]
    write_answers(path, "concepts", rows)
    assert [row[1:] for row in read_answers(path, "concepts")] == rows


@given(st.dictionaries(st.lists(st.sampled_from("abc"), min_size=3, max_size=3).map(".".join), LABELS))
def test_each_nested_value_is_under_its_path(path, leaves):
    item = {"id": "1"}
    for name, value in leaves.items():
        first, second, third = name.split(".")
        item.setdefault(first, {}).setdefault(second, {})[third] = value
    path.write_text(json.dumps([item]), encoding="utf-8")
    table = read_table(path)
    assert dict(zip(table.header, table.rows[0].cells, strict=True)) == {"id": "1", **leaves}


@settings(max_examples=300)
@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), max_size=30),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_unicode_is_never_taken_for_another_encoding(path, text, encoding):
    assert decode(path, f"a1,{text}\n".encode(encoding)) == f"a1,{text}\n"


@settings(max_examples=300)
@given(NUMBERS, st.data())
def test_a_respelled_number_finds_itself_and_no_other(numbers, data):
    spelled = {data.draw(SPELLINGS).format(number): str(number) for number in numbers}
    changes = respellings(spelled, set(spelled.values()))
    assert {name: changes.get(name, name) for name in spelled} == spelled
    bare = {name: number for name, number in spelled.items() if "scans" not in name}
    targets = [Match(name, f"{name}.png", (ImageRef(name),)) for name in spelled.values()]
    find = Lookup(targets, paths=True).finder(bare)
    assert all([target.id for target in find(name)] == [number] for name, number in bare.items())


@given(st.sets(st.text("aAé07", min_size=1, max_size=3)), st.sets(st.text("aAé07", min_size=1, max_size=3)))
def test_matching_never_gives_two_names_one_id(names, known):
    names = {unicodedata.normalize("NFD", name) for name in names}
    changes = respellings(names, known)
    assert len({changes.get(name, name) for name in names}) == len(names)
    assert set(changes.values()) <= known and not changes.keys() & known
