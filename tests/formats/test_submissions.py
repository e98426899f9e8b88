import io
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from medcap.errors import MedcapError
from medcap.formats.answers import read_answers
from medcap.formats.submissions import check_destination, write_submission
from medcap.formats.submissions.editions import EDITIONS
from medcap.formats.submissions.faults import find_faults
from medcap.scoring import per_image
from medcap.scoring.registry import DEFAULT_SCORES

OFFERED = [(year, "concepts") for year in EDITIONS] + [
    (year, "captions") for year in EDITIONS if year not in (2019, 2020)
]
PIECES = [*",\"|;\t\n\r\u2028 '=-.", '""', "\r\n", "knee", "left lung", "12", "é", "NA", "ID"]
ANSWERS = {
    "captions": st.lists(st.sampled_from(PIECES), max_size=8).map("".join),
    "concepts": st.lists(st.sampled_from(["C0040405", "c0040405", "C0000726", "C1"]), max_size=4).map(tuple),
}
IDS = ["GRP2013-974762.001", "img_2", "img_10", "img_4"]


@pytest.mark.parametrize(("year", "task"), OFFERED)
@settings(max_examples=15)
@given(data=st.data())
def test_a_submission_passes_and_scores_the_same(tmp_path, year, task, data):
    answers = data.draw(st.lists(ANSWERS[task], min_size=1, max_size=4))
    ids, path = IDS[: len(answers)], tmp_path / ("run.zip" if year >= 2025 else "run.csv")
    write_submission(path, task, year, zip(ids, answers, strict=True))
    assert find_faults(path, task, EDITIONS[year], ids) == []
    rows = read_answers(path, task)
    assert [row.id for row in rows] == ids
    truth = [answer if task == "concepts" else (answer,) for answer in answers]
    for name in DEFAULT_SCORES[task]:
        assert per_image(name, truth, [row.answer for row in rows]) == pytest.approx(
            per_image(name, truth, answers)
        )


@pytest.mark.parametrize(
    ("year", "task", "answer", "expected"),
    [
        (2017, "concepts", ("C1", "C2"), "a\tC1,C2\nb\t\n"),
        (2019, "concepts", ("C1", "C2"), "a\tC1;C2\nb\t\n"),
        (2023, "concepts", ("C1", "C2"), "a|C1;C2\nb|\n"),
        (2026, "concepts", ("c1", "C1", "C2"), "ID,CUIs\na,C1;C2\nb,\n"),
        (2018, "captions", 'x, "y"\tz|', 'a\tx, "y" z|\nb\t\n'),
        (2022, "captions", "1|2\n3", "a|1/2 3\nb|\n"),
        (2024, "captions", '=x, "y"', 'ID,Caption\na,"=x, ""y"""\nb,\n'),
    ],
)
def test_bytes(tmp_path, year, task, answer, expected):
    path = tmp_path / ("run.zip" if year >= 2025 else "run.csv")
    write_submission(path, task, year, [("a", answer), ("b", answer[:0])])
    if year >= 2025:
        with zipfile.ZipFile(path) as archive:
            assert archive.namelist() == ["submission.csv"]
            assert archive.read("submission.csv") == expected.encode()
    else:
        assert path.read_bytes() == expected.encode()


def test_concepts_past_the_limit_are_cut_with_a_warning(tmp_path, caplog):
    concepts = tuple(f"C{number:07d}" for number in range(60))
    write_submission(tmp_path / "run.txt", "concepts", 2017, [("img_1", concepts)])
    assert read_answers(tmp_path / "run.txt", "concepts")[0].answer == concepts[:50]
    assert "first 50 were kept for img_1" in caplog.text


@pytest.mark.parametrize(
    ("row", "message"),
    [(("a", ()), "twice"), (("COVID_1", ()), "header"), (("b ", ()), "padded"), (("b", ("Mass",)), "CUIs")],
)
def test_a_row_that_would_be_rejected_leaves_no_file(tmp_path, row, message):
    with pytest.raises(MedcapError, match=message):
        write_submission(tmp_path / "run.zip", "concepts", 2026, [("a", ("C1",)), row])
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "year", "message"),
    [
        ("run.csv", 2016, "not one that medcap knows"),
        ("run.csv", 2019, "no caption task"),
        ("run.csv", 2025, r"\.zip"),
        ("run.zip", 2024, r"\.csv"),
        ("run.zip", 2026, "ids=FILE"),
    ],
)
def test_bad_destinations(tmp_path, name, year, message):
    with pytest.raises(MedcapError, match=message):
        check_destination(tmp_path / name, "captions", year, has_ids=False)


def zipped(content, *names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names or ["submission.csv"]:
            archive.writestr(name, content)
    return buffer.getvalue()


GOOD = "ID,CUIs\na,C1\nb,\nc,C1;C2\n"
MANY = ";".join(f"C{number}" for number in range(101))


@pytest.mark.parametrize(
    ("year", "content", "expected"),
    [
        (2026, zipped(GOOD.replace("\n", "\r\n")), []),
        (2026, GOOD, [(None, "packing")]),
        (2025, zipped(GOOD, "run/submission.csv"), [(None, "packing")]),
        (2025, zipped(GOOD, "submission.csv", "__MACOSX/._submission.csv"), [(None, "packing")]),
        (2025, zipped(GOOD)[:40], [(None, "packing")]),
        (2024, zipped(GOOD), [(None, "packing")]),
        (2026, zipped(""), [(None, "empty")]),
        (2026, zipped("\ufeff" + GOOD), [(1, "encoding")]),
        (2026, zipped(GOOD.encode("utf-16")), [(None, "encoding")]),
        (2026, zipped(GOOD.replace("CUIs", "cuis")), [(1, "header")]),
        (2026, zipped(GOOD[8:]), [(1, "header")]),
        (2026, zipped(GOOD + "\n"), [(5, "blank line")]),
        (2025, zipped(GOOD.replace("b,", "\nb,")), [(3, "blank line")]),
        (2022, "a|C1\nb|\nc|C1\n\n", [(4, "blank line")]),
        (2018, "a\tC1\n \nb\t\nc\tC1", [(2, "blank line")]),
        (2026, zipped(GOOD.replace("b,", "b ,")), [(3, "padded id")]),
        (2026, zipped(GOOD.replace(";", "; ")), [(4, "padded concept")]),
        (2026, zipped(GOOD.replace("C2", "c2")), [(4, "concept form")]),
        (2026, zipped("ID,CUIs\nc,\na,\nb,\n"), [(2, "order")]),
        (2025, zipped("ID,CUIs\nc,C1; C2\na,\nb,\n"), []),
        (2024, GOOD.replace("b,", "b"), [(3, "separator")]),
        (2024, GOOD.replace("b,", "b.jpg,"), [(3, "id suffix")]),
        (2024, GOOD.replace("b,", "z,"), [(None, "missing id"), (3, "unknown id")]),
        (2024, GOOD + "a,C2\n", [(5, "repeated id")]),
        (2024, GOOD + "COVID,C2\n", [(5, "id like a header"), (5, "unknown id")]),
        (2024, GOOD.replace("C2", "C2;"), [(4, "empty concept")]),
        (2024, GOOD.replace("C2", "c1"), [(4, "repeated concept")]),
        (2024, GOOD.replace(";", ","), [(4, "concept form")]),
        (2019, f"a\t{MANY}\nb\t\nc\tC1\n", [(1, "too many concepts")]),
        (2020, f"a\t{MANY}\nb\t\nc\tC1\n", []),
        (2017, "a\tC1;C2\nb\t\nc\tC1,C2\n", [(1, "concept form")]),
        (2023, GOOD, [(None, "separator"), (1, "header")]),
        (2023, "\ufeffa|C1\nb|\nc|C1\n", [(1, "encoding")]),
    ],
    ids=lambda value: "" if isinstance(value, bytes | str) else None,
)
def test_concept_faults(tmp_path, year, content, expected):
    assert faults_in(tmp_path, "concepts", year, content) == expected


@pytest.mark.parametrize(
    ("year", "content", "expected"),
    [
        (2023, "a|x\nb|x | y\nc|x, y\n", [(2, "cut caption")]),
        (2018, b"a\tx\nb\tna\xefve\nc\t\n", [(2, "encoding")]),
        (2026, zipped('ID,Caption\na,x, y\nb,"x, y"\nc,5" wide\n'), [(2, "unquoted comma")]),
        (2026, zipped('ID,Caption\na,"x\ny"\nb,x, y\nc,\n'), [(2, "line break"), (4, "unquoted comma")]),
        (2024, 'ID,Caption\na,"x\ny"\nb,x\nc,\n', []),
        (2024, 'ID,Caption\na,"x\nb,5"\nc,"x" y\n', [(2, "quotes"), (4, "quotes")]),
    ],
    ids=lambda value: "" if isinstance(value, bytes | str) else None,
)
def test_caption_faults(tmp_path, year, content, expected):
    assert faults_in(tmp_path, "captions", year, content) == expected


def faults_in(folder, task, year, content):
    (folder / "run").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [fault[:2] for fault in find_faults(folder / "run", task, EDITIONS[year], ["a", "b", "c"])]
