"""The manual's commands and examples, on small synthetic files that bear its names."""

import re
import shlex
import sys
import zipfile
from pathlib import Path

import pytest

from tests.data.layouts import LAYOUTS, put, put_images
from tests.data.table_sets import workbook, write_dicom, write_images
from tests.quick import DATA, SMALL_DECODER, metrics, rows

ROOT = Path(__file__).parents[2]


def section(page, title):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.search(rf"^## {title}\n(.*?)(?=^## |\Z)", text, re.DOTALL | re.MULTILINE)[1]


def made_small(words):
    """Training gets no download, few images and one epoch, unless the manual says otherwise."""
    keys = {word.partition("=")[0] for word in words}
    if words[0] != "train" or "refit" in keys:
        return words
    small = ["encoder=tiny", "trainer.max_epochs=1", *(() if "data" in keys else DATA)]
    small += SMALL_DECODER if "cradle" in " ".join(words) else ()
    return [*words, *(setting for setting in small if setting.partition("=")[0] not in keys)]


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    """Save a section's files and run its commands, in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])

    def run(page, title):
        text = section(page, title)
        for name, content in re.findall(r"```\w+\n# (\S+)\n(.*?)```", text, re.DOTALL):
            put(tmp_path / name, content)
        commands = re.findall(r"^python -m medcap\.(.*)$", text, re.MULTILINE)
        return [cli(*made_small(shlex.split(command))) for command in commands]

    return run


def test_a_first_run(follow):
    follow("docs/getting-started.md", "A first run")
    assert metrics("outputs/first/evaluations/test", "test")["images"] == 8
    assert "data:image/jpeg" in Path("outputs/first.html").read_text(encoding="utf-8")


def test_reproducing_a_paper(follow):
    LAYOUTS["imageclef_2019"](Path("CLEF2019"))
    follow("docs/getting-started.md", "Reproducing a paper")
    assert {row["experiment"] for row in rows("outputs/paper/ranking.csv")} == {"cradle_a", "cradle_d"}
    assert "cradle_d" in Path("outputs/paper.html").read_text(encoding="utf-8")


def test_entering_imageclef(follow):
    test = LAYOUTS["imageclef_2026"](Path("CLEF2026")).splits["test"]
    put_images(Path("TEST_IMAGES"), test)
    ids = [figure.id for figure in reversed(test)]
    put(Path("TEST_IDS"), "\n".join(ids))
    follow("docs/getting-started.md", "Entering ImageCLEF")
    with zipfile.ZipFile("submission.zip") as submission:
        lines = submission.read("submission.csv").decode().splitlines()
    assert [line.partition(",")[0] for line in lines] == ["ID", *ids]


@pytest.mark.parametrize(
    ("page", "title"),
    [("README.md", "Your own data"), ("docs/getting-started.md", "A DICOM export and a spreadsheet")],
)
def test_a_dicom_export(follow, page, title):
    for n in range(20):
        write_dicom(Path(f"EXPORT/PA{n}/IM0"), 12 * n, AccessionNumber=f"{n:06d}", PatientID=f"P{n}")
    write_dicom(Path("NEW_SCANS/scan.dcm"), 5)
    findings = [[f"{n:06d}", "Pleural effusion;Cardiomegaly" if n < 10 else None] for n in range(20)]
    workbook(Sheet=[["Accession number", "Findings"], *findings]).save("LABELS.xlsx")
    follow(page, title)
    assert [row["ID"] for row in rows("predictions.csv")] == ["scan"]


@pytest.mark.parametrize(("title", "run"), [("A decoder", "GRU"), ("An encoder", "PATCHES")])
def test_an_outside_network(follow, title, run):
    trained, _ = follow("docs/extending.md", title)
    assert "trust=true" in trained.out
    assert metrics(f"{run}/evaluations/test", "test")["images"] == 8


def test_an_outside_loss(follow):
    follow("docs/extending.md", "A loss")
    (epoch,) = rows("MODEST/history.csv")
    terms = [float(epoch[f"loss/{name}"]) for name in ("cross_entropy", "logit_size")]
    assert min(terms) > 0 and float(epoch["loss/total"]) == pytest.approx(sum(terms))


def test_a_callback_a_logger_and_a_trainer_argument(follow):
    follow("docs/extending.md", "Trainer arguments, callbacks and loggers")
    assert float(rows("SIZE/history.csv")[0]["mine/size"]) > 0
    assert "val/f1" in rows("PLAIN/lightning_logs/version_0/metrics.csv")[0]


def test_an_optimiser_group(follow):
    follow("docs/extending.md", "Learning rates and optimiser groups")
    assert float(rows("SLOW/history.csv")[0]["schedule/lr_embedding"]) == pytest.approx(1e-4)


def test_the_python_page(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_dicom(Path("scan.dcm"), 5)
    small = ", ".join(
        map(repr, ("model=attn_lstm", "encoder=tiny", "trainer.max_epochs=1", *DATA, *SMALL_DECODER))
    )
    for code in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(encoding="utf-8"), re.DOTALL
    ):
        exec(code.replace('"model=attn_lstm"', small), {})
    printed = capsys.readouterr().out.splitlines()
    assert float(printed[0].split()[0]) == metrics("RUN")["f1"] and printed[-1].startswith("scan (")
    assert Path("model.ckpt").is_file()


def test_an_outside_data_set(follow):
    names = [
        f"{split}/{label}/{split}{n}.png"
        for split in ("train", "val", "test")
        for label in "ab"
        for n in (1, 2)
    ]
    write_images(Path("SORTED"), names)
    follow("docs/extending.md", "A data set")
    truth = rows("FOLDERS/evaluations/test/truth/test.csv")
    assert [tuple(row.values()) for row in truth] == [(f"{x}/test{n}", x) for x in "ab" for n in (1, 2)]


def test_every_link_between_pages_leads_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8"))
    ]
    assert links and [link for link in links if not link.is_file()] == []
