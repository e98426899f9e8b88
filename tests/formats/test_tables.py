import csv
import gzip
import io
import zipfile
from datetime import datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

from benchmarks.sheet import share_strings
from medcap.errors import MedcapError
from medcap.formats import decoding
from medcap.formats.tables import read_table, write_table
from medcap.formats.tables.content import read_values
from tests.data.table_sets import workbook

TEXT = st.text(st.sampled_from("ab é€1.,;|\t\"'\n=-@"), max_size=12)
ANY_TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), max_size=8)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "table.csv"


def cells(table):
    return [row.cells for row in table.rows]


@settings(max_examples=250)
@given(
    texts=st.lists(TEXT, min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    header=st.sampled_from([None, ("id", "caption"), ("IMAGE ID", "Report")]),
    title=st.booleans(),
    blanks=st.booleans(),
)
def test_any_dialect_gives_the_same_rows(
    path, texts, delimiter, encoding, end, quoting, header, title, blanks
):
    rows = [(f"{number:04d}", f"<{text}>") for number, text in enumerate(texts)]
    lines = []
    for row in [["Chest films 2024"]] * title + [header] * bool(header) + rows:
        stream = io.StringIO()
        csv.writer(stream, delimiter=delimiter, quoting=quoting).writerow(row)
        lines += [stream.getvalue().removesuffix("\r\n")] + ["", delimiter] * blanks
    path.write_bytes(end.join(lines).encode(encoding))
    table = read_table(path)
    assert (table.header, cells(table)) == (header, rows)


@settings(max_examples=250)
@given(st.lists(st.tuples(TEXT | ANY_TEXT, TEXT | ANY_TEXT).filter(any), min_size=1, max_size=5))
def test_written_text_reads_back_exactly_and_is_no_formula(path, rows):
    write_table(path, ("ID", "Caption"), rows)
    assert cells(read_table(path)) == rows
    with path.open(encoding="utf-8", newline="") as stream:
        written = list(csv.reader(stream))
    assert len(written) == len(rows) + 1
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in written for cell in row)


@settings(max_examples=200)
@given(
    st.binary(max_size=40) | TEXT.map(str.encode),
    st.sampled_from([b"", b"PK\3\4", b"\x1f\x8b", b'{"', b"\xff\xfe"]),
)
def test_any_bytes_give_rows_or_a_message(path, data, start):
    path.write_bytes(start + data)
    try:
        assert all(any(row.cells) for row in read_table(path).rows)
    except MedcapError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize("last", ["plain", 'a screw of 2"', '"quoted" word'])
def test_an_unclosed_quote_swallows_no_row(path, last):
    rows = [("a1", "NA"), ("a2", '"Opens and never closes'), ("a3", "null"), ("a4", last)]
    path.write_text("".join(f"{name}\t{text}\n" for name, text in rows), encoding="utf-8")
    assert cells(read_table(path)) == rows


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ('id,caption\na1,"cut sh', "line 2: a quote is never closed"),
        ('id,caption\na1,"opens\na2,ends"\n', "line 2: quotes enclose lines that look like rows"),
        ("id,a,b\na1,1,0\na2,1", "line 3: there are fewer cells"),
    ],
)
def test_doubtful_rows_are_named(path, caplog, text, warning):
    path.write_text(text, encoding="utf-8")
    read_table(path)
    assert warning in caplog.text


def test_lines_count_as_an_editor_shows_them(path):
    path.write_bytes(b'sep=;\r\nid;caption\r\n\r\n="01";"x\r\ny"\r\nid;caption\r\n02; z \r\n')
    assert read_table(path).rows == [(4, ("01", "x\r\ny")), (7, ("02", "z"))]


def test_a_caption_that_is_a_column_name_makes_no_header(path):
    path.write_text("a1,Normal\na2,Image\na3,Findings\n", encoding="utf-8")
    assert len(read_table(path).rows) == 3


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\n\n", "is empty"),
        (b"\xd0\xcf\x11\xe0\0", "old .xls"),
        (b"<html><table>", "web page"),
        ("id,a\n1,é\n".encode() + b"2,\xe9", "line 3: this is not UTF-8"),
        (b'{"id": 1}\n{"id": 2', "line 2: this is not valid JSON"),
        (b"id,a\n1," + b"x" * 1_000_001, "line 2: a cell holds 1,000,001 characters"),
        (gzip.compress(b"id,a\n1,2")[:-6], "cut short"),
    ],
    ids=range(7),
)
def test_refusals_name_the_cause(path, data, message):
    path.write_bytes(data)
    with pytest.raises(MedcapError, match=message):
        read_table(path)


@pytest.mark.parametrize("kind", ["xlsx", "zip", "gzip"])
def test_the_unpacked_size_is_limited(path, monkeypatch, kind):
    text = "id,a\n" + "1,x\n" * 9000
    if kind == "xlsx":
        workbook(Data=[["id", "a"], ["1", "x" * 30_000]]).save(path)
    elif kind == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.csv", text)
    else:
        path.write_bytes(gzip.compress(text.encode()))
    assert read_table(path).header == ("id", "a")
    monkeypatch.setattr(decoding, "MAX_TABLE_BYTES", 2 * path.stat().st_size)
    with pytest.raises(MedcapError, match="more than the limit"):
        read_table(path)


@pytest.mark.parametrize(
    "options", [{}, {"orient": "records", "indent": 2}, {"orient": "records", "lines": True}]
)
def test_json_from_pandas(path, options):
    pd.DataFrame({"id": ["01", "02"], "labels": [["é", "b"], None]}).to_json(path, **options)
    assert cells(read_table(path)) == [("01", '["é", "b"]'), ("02", "")]


def test_a_sheet_gives_its_values_and_fills_merged_cells(path):
    book = workbook(Notes=[["Read me"]], Data=[["id", "patient", "x"], [7, "P1", True], [8.0, None, 0.5]])
    book["Data"]["A2"].number_format = "0000"
    book["Data"].merge_cells("B2:B3")
    book.save(path)
    assert read_table(path).rows == [(2, ("7", "P1", "TRUE")), (3, ("8", "P1", "0.5"))]


@pytest.mark.parametrize("shared", [False, True])
def test_each_kind_of_cell_with_inline_or_shared_text(path, tmp_path, shared):
    cases = [
        (datetime(2024, 2, 29), "2024-02-29"),
        (datetime(2024, 2, 29, 13, 5), "2024-02-29 13:05:00"),
        (CellRichText("Pleural ", TextBlock(InlineFont(b=True), "effusion")), "Pleural effusion"),
        ("a < b & 肺_x000D_\nc", "a < b & 肺\r\nc"),
        ("#N/A", "#N/A"),
        (False, "FALSE"),
        (-3, "-3"),
        (1e-05, "1e-05"),
        (1234567890123456, "1.23456789012346E+15"),
    ]
    book = workbook(A=[["id", None, "x"], *([f"a{n}", None, value] for n, (value, _) in enumerate(cases))])
    book.save(tmp_path / "inline.xlsx" if shared else path)
    if shared:
        share_strings(tmp_path / "inline.xlsx", path)
    assert cells(read_table(path)) == [(f"a{n}", "", shown) for n, (_, shown) in enumerate(cases)]


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (
            b"<row>" + b"<c><v>1</v></c>" * 40_000 + b"</row></sheetData></worksheet>",
            "limit of 30,000 columns",
        ),
        (b"<row>" + b"<c/>" * 40_000, "cannot be read as a workbook"),
        (b"<row>", "cannot be read as a workbook"),
    ],
    ids=["wide row", "endless row", "cut short"],
)
def test_a_broken_sheet_is_refused(path, ending, message):
    workbook(A=[["id", "label"], *([f"a{n}", "x"] for n in range(500))]).save(whole := io.BytesIO())
    with zipfile.ZipFile(whole) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            head, found, _ = old.read(name).partition(b"</sheetData>")
            new.writestr(name, head + ending if found else head)
    with pytest.raises(MedcapError, match=message):
        read_table(path)
    path.write_bytes(whole.getvalue())
    assert cells(read_table(path)) == [(f"a{n}", "x") for n in range(500)]


def test_a_sheet_keeps_its_lines_and_columns_below_and_beside_a_margin(path):
    book = workbook(Empty=[], A=[[], [], [None, "id", "x"], [None, "a1", "P1"], [], [None, "a2"]])
    book["A"].merge_cells("C4:C6")
    book.save(path)
    assert read_table(path).rows == [(4, ("", "a1", "P1")), (6, ("", "a2", "P1"))]


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        (b'<c r="B2"><f>1+1</f><v>2</v></c>', "2"),
        (b'<c r="B2" t="str"><f>""</f><v></v></c>', ""),
        (b'<c r="B2" t="e"><f>1/0</f><v>#DIV/0!</v></c>', "#DIV/0!"),
        (b'<c r="B2" s="0"><f>1+1</f></c>', None),
        (b'<c r="B2"><f t="shared" si="0"/><v></v></c>', None),
    ],
)
def test_a_formula_gives_its_saved_result_or_is_refused(path, cell, shown):
    workbook(A=[["id", "label"], ["a1"]]).save(whole := io.BytesIO())
    with zipfile.ZipFile(whole) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</row></sheetData>", cell + b"</row></sheetData>"))
    if shown is None:
        with pytest.raises(MedcapError, match="B2: a formula has no saved result"):
            read_table(path)
    else:
        assert cells(read_table(path)) == [("a1", shown)]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("rows", [0, 50_000])
@pytest.mark.parametrize("ending", ["", "\r\n\x1a"])
def test_an_accent_in_the_last_cell_alone(path, encoding, rows, ending):
    path.write_bytes(("id,labels\n" + "a1,Mass\n" * rows + "a2,Opacité" + ending).encode(encoding))
    assert cells(read_table(path))[-1] == ("a2", "Opacité")


def test_a_value_column_is_handed_on_as_typed(path):
    typed = ["1,000", "12.0", "<5", *(f"{number}.5" for number in range(20))]
    write_table(path, ("id", "crp"), enumerate([*typed, "NA", ""]))
    assert read_values(read_table(path), 1) == [*typed, "", ""]


def test_several_likely_sheets_need_a_choice(path):
    workbook(A=[["id", "label"], ["a1", "x"]], B=[["id", "label"], ["b1", "=A1"]]).save(path)
    assert cells(read_table(path, sheet="a")) == cells(read_table(path, sheet=1)) == [("a1", "x")]
    for sheet, message in [
        (None, "several sheets"),
        ("C", "no sheet 'C'"),
        ("B", "B2: a formula has no saved"),
    ]:
        with pytest.raises(MedcapError, match=message):
            read_table(path, sheet=sheet)


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize(
    ("word", "encoding"),
    [("胸腔积液", "gbk"), ("Выпот", "windows-1251"), ("胸水と気胸", "cp932"), ("Πνεύμων", "greek")],
)
def test_another_script_is_refused_until_its_encoding_is_named(path, monkeypatch, rows, word, encoding):
    path.write_bytes(("id,labels\n" + f"a1,{word}\n" * rows).encode(encoding))
    with pytest.raises(MedcapError, match="MEDCAP_ENCODING"):
        read_table(path)
    assert set(cells(read_table(path, encoding=encoding))) == {("a1", word)}
    monkeypatch.setenv("MEDCAP_ENCODING", encoding)
    assert set(cells(read_table(path))) == {("a1", word)}
    path.write_text(f"id,labels\na1,{word}\n", encoding="utf-8")
    assert cells(read_table(path)) == [("a1", word)]


def test_a_guessed_encoding_is_shown_and_an_unknown_one_refused(path, caplog):
    path.write_bytes("id,labels\na1,Mass\na2,„Größe“ ÉPANCHEMENT".encode("cp1252"))
    assert cells(read_table(path))[1] == ("a2", "„Größe“ ÉPANCHEMENT")
    assert "line 3: this is not UTF-8" in caplog.text and "Größe" in caplog.text
    with pytest.raises(MedcapError, match="'klingon' is not a known encoding"):
        read_table(path, encoding="klingon")
