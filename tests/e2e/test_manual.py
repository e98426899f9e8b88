"""The manual's commands and examples, on small synthetic files that bear its names."""

import re
import runpy
import shlex
import sys
import zipfile
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from medcap.serving import server
from tests import manual
from tests.data.layouts import LAYOUTS, put, put_images
from tests.data.table_sets import workbook, write_dicom, write_images
from tests.quick import DATA, SMALL_DECODER, metrics, rows

SMALL_SEQUENCE = (*SMALL_DECODER, "search.max_length=4")
# The only commands of the job pages that are not run. tests/test_docs.py composes those that train.
NOT_RUN = [
    "python -m venv .venv",
    "source .venv/bin/activate",
    "pip install .",
    "python -m medcap.train trainer=ddp trainer.devices=4",
    "torchrun --nproc-per-node=4 -m medcap.train trainer=ddp",
    "sbatch examples/train.sbatch experiment=cradle_d data=imageclef data.root=DIR",
    "python -m medcap.train sweep=ablation hydra/launcher=slurm hydra.launcher.partition=NAME",
]


def made_small(words):
    """No download, few images, one epoch and a free port, unless the manual says otherwise."""
    keys = {word.partition("=")[0] for word in words}
    if words[0] == "serve":
        return [*words, "port=0"]
    if words[0] != "train" or keys & {"refit", "resume"}:
        return words
    small = ["encoder=tiny", "trainer.max_epochs=1", *(() if "data" in keys else DATA)]
    small += SMALL_SEQUENCE if re.search("cradle|sweep=|logger=", " ".join(words)) else ()
    return [*words, *(setting for setting in small if setting.partition("=")[0] not in keys)]


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    """Save a page's or a section's files and run its commands, in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])

    def execute(words):
        if words[:2] == ["python", "scripts/paper_2017.py"]:
            small = ["encoder=tiny", *SMALL_SEQUENCE, "trainer.max_epochs=1"]
            return runpy.run_path(str(manual.ROOT / words[1]))["main"](Path(words[2]), words[3:] + small)
        assert words[:2] == ["python", "-m"], f"No test runs `{shlex.join(words)}`."
        return cli(*made_small(manual.medcap_arguments(words)))

    def run(page, section=None):
        text = manual.read(page, section)
        for name, content in re.findall(r"```\w+\n# (\S+)\n(.*?)```", text, re.DOTALL):
            put(tmp_path / name, content)
        return [execute(words) for words in manual.commands(text) if shlex.join(words) not in NOT_RUN]

    return run


@pytest.mark.parametrize("page", manual.JOB_PAGES)
def test_no_command_of_a_job_page_escapes_the_tests(page):
    """A test follows the whole page, and no command hides in its prose or in another kind of block."""
    tests = "".join(path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("test_*.py"))
    assert f'follow("{page}")' in tests or f'manual.commands(manual.read("{page}"))' in tests
    outside = re.sub(r"^```sh\n.*?^```$", "", manual.read(page), flags=re.DOTALL | re.MULTILINE)
    assert re.findall(r"```.*|python .*\.py.*|python -m .*|`medcap[ .]\w+ \w+=.*", outside) == []


def test_every_excused_command_is_on_a_job_page():
    found = {shlex.join(words) for page in manual.JOB_PAGES for words in manual.commands(manual.read(page))}
    assert set(NOT_RUN) <= found


def test_a_first_run(follow):
    follow("try.md")
    assert metrics("outputs/first/evaluations/test", "test")["images"] == 8
    assert "data:image/jpeg" in Path("outputs/first.html").read_text(encoding="utf-8")


def test_your_own_data(follow):
    for n in range(20):
        write_dicom(Path(f"IMAGES/PA{n}/IM0"), 12 * n, AccessionNumber=f"{n:06d}", PatientID=f"P{n}")
    write_dicom(Path("NEW_SCANS/scan.dcm"), 5)
    findings = [[f"{n:06d}", "Pleural effusion;Cardiomegaly" if n < 10 else None] for n in range(20)]
    workbook(Sheet=[["Accession number", "Findings"], *findings]).save("LABELS.xlsx")
    follow("own-data.md")
    assert [row["ID"] for row in rows("predictions.csv")] == ["scan"]
    assert Path("flags.csv").is_file() and Path("predictions.explained").is_dir()


def test_training_from_reports(follow):
    captions = ["A mass.", "A rib fracture. No mass.", "Pas de fracture.", "Axial CT."]
    for split in ("train", "validation", "test"):
        ids, folder = [f"{split}_{n}" for n in range(12)], Path("ROCO", split, "radiology")
        put(folder / "captions.txt", "".join(f"{name}\t {captions[n % 4]}\n" for n, name in enumerate(ids)))
        for n, name in enumerate(ids):
            write_dicom(folder / f"images/{name}.dcm", 12 * len(split) + n)
    follow("from-reports.md")
    assert [row["mass"] for row in rows("labels.csv")[:4]] == ["1", "0", "", ""]
    truth = rows("RUN/evaluations/test/truth/test.csv")
    assert sorted(row["CUIs"] for row in truth) == ["fracture"] * 3 + ["mass"] * 3


def test_cross_validating_a_small_study(follow):
    write_images(Path("COVID/images"), [f"i{n}.png" for n in range(40)])
    table = (f"p{n // 2},i{n},{'fm'[n // 4 % 2]},{('ap', 'pa')[n // 2 % 2]}\n" for n in range(40))
    put(Path("COVID/data.csv"), "patient_id,image_id,sex,projection\n" + "".join(table))
    follow("cross-validation.md")
    assert metrics("RESULTS", "test")["images"] == 20 and Path("RESULTS/roc.svg").is_file()
    assert len(rows("RESULTS/statistics/test_subgroups.csv")) == 2 and Path("RESULTS/doubtful.csv").is_file()
    assert sorted(row["run"] for row in rows("TABLES/comparison.csv")) == ["FOLDS", "KNN"]


def test_entering_imageclef(follow):
    test = LAYOUTS["imageclef_2026"](Path("CLEF2026")).splits["test"]
    put_images(Path("TEST_IMAGES"), test)
    ids = [figure.id for figure in reversed(test)]
    put(Path("TEST_IDS"), "\n".join(ids))
    follow("imageclef.md")
    with zipfile.ZipFile("submission.zip") as submission:
        lines = submission.read("submission.csv").decode().splitlines()
    assert [line.partition(",")[0] for line in lines] == ["ID", *ids]


def test_reproducing_the_papers(follow, capfd):
    for year in (2017, 2019):
        LAYOUTS[f"imageclef_{year}"](Path(f"CLEF{year}"))
    follow("papers.md")
    assert {row["experiment"] for row in rows("outputs/paper/ranking.csv")} == {
        f"cradle_{x}" for x in "abcdef"
    }
    assert "cradle_d" in Path("outputs/paper.html").read_text(encoding="utf-8")
    printed = re.findall(r"^\| ([A-Z]+\d) \|", capfd.readouterr().out, re.MULTILINE)
    assert printed == re.findall(r"^\| `([A-Z]+\d)` \|", manual.read("papers.md").upper(), re.MULTILINE) != []


def test_trying_an_idea(follow):
    printed, *_ = follow("idea.md")
    assert "margin: 0.05" in printed.out and len(rows("outputs/losses/ranking.csv")) == 2
    assert "asymmetric" in Path("outputs/losses.html").read_text(encoding="utf-8")
    assert metrics("outputs/ensemble/evaluations/test", "test")["images"] == 8


def test_tracking_resuming_and_a_search(follow, tmp_path, monkeypatch):
    for name in ("HOME", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    follow("clusters.md")
    assert len(rows("RUN/history.csv")) == len(rows("SEARCH/jobs.csv")) == 2
    assert list(Path("RUN/wandb").glob("offline-run-*"))


def test_sharing_a_model(follow, cli, monkeypatch):
    """One request stands in for the server's endless loop."""
    replies, token = [], "sixteen-letters!"
    monkeypatch.setenv("MEDCAP_TOKEN", token)

    def serve_once(app, listener):
        with TestClient(app, base_url=server.address_of(listener)) as client:
            upload = {"files": ("scan.dcm", Path("NEW_SCANS/scan.dcm").read_bytes())}
            replies.append(
                client.post("/predict", files=upload, headers={"Authorization": f"Bearer {token}"})
            )

    monkeypatch.setattr(server, "run_server", serve_once)
    write_dicom(Path("NEW_SCANS/scan.dcm"), 5)
    cli(*made_small(["train", "model=kernel", "out=RUN"]))
    follow("share.md")
    assert "cc-by-4.0" in Path("SHARED/README.md").read_text(encoding="utf-8")
    (predicted,), (reply,) = rows("predictions.csv"), replies
    assert predicted["CUIs"] and all(cui in reply.text for cui in predicted["CUIs"].split(";"))


@pytest.mark.parametrize(("title", "run"), [("A decoder", "GRU"), ("An encoder", "PATCHES")])
def test_an_outside_network(follow, title, run):
    trained, _ = follow("extending.md", title)
    assert "trust=true" in trained.out
    assert metrics(f"{run}/evaluations/test", "test")["images"] == 8


def test_an_outside_loss(follow):
    follow("extending.md", "A loss")
    (epoch,) = rows("MODEST/history.csv")
    terms = [float(epoch[f"loss/{name}"]) for name in ("cross_entropy", "logit_size")]
    assert min(terms) > 0 and float(epoch["loss/total"]) == pytest.approx(sum(terms))


def test_a_callback_a_logger_and_a_trainer_argument(follow):
    follow("extending.md", "Trainer arguments, callbacks and loggers")
    assert float(rows("SIZE/history.csv")[0]["mine/size"]) > 0
    assert "val/f1" in rows("PLAIN/lightning_logs/version_0/metrics.csv")[0]


def test_an_optimiser_group(follow):
    follow("extending.md", "Learning rates and optimiser groups")
    assert float(rows("SLOW/history.csv")[0]["schedule/lr_embedding"]) == pytest.approx(1e-4)


def test_the_python_page(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_dicom(Path("scan.dcm"), 5)
    write_images(Path("IMAGES"), [f"{n:03}.png" for n in range(30)])
    put(
        Path("LABELS.csv"),
        "image,sex,Effusion\n" + "".join(f"{n:03},{'fm'[n % 2]},{int(n % 5 > 0)}\n" for n in range(30)),
    )
    small = ", ".join(
        map(repr, ("model=attn_lstm", "encoder=tiny", "trainer.max_epochs=1", *DATA, *SMALL_DECODER))
    )
    for code in re.findall(r"```python\n(.*?)```", manual.read("python.md"), re.DOTALL):
        exec(
            code.replace('"model=attn_lstm"', small).replace(
                '"model=kernel"', '"model=kernel", "encoder=tiny"'
            ),
            {},
        )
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
    follow("extending.md", "A data set")
    truth = rows("FOLDERS/evaluations/test/truth/test.csv")
    assert [tuple(row.values()) for row in truth] == [(f"{x}/test{n}", x) for x in "ab" for n in (1, 2)]
