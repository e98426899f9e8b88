"""No command destroys a file, whatever its outputs are aimed at. All the data is synthetic."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from medcap.__main__ import main
from tests.quick import SMALL_DECODER, rows

DATA = ("data=table", "data.labels=labels.csv", "data.images=img")
TRAIN = ("train", *DATA, "encoder=tiny", *SMALL_DECODER, "trainer.max_epochs=1")
PREDICT = ("predict", "run=run", "input=img", "ids=ids.csv")
MERGE = ("merge", "inputs=[a.csv,b.csv]", "rule=union", "ids=ids.csv")
SCORE = ("score", "truth=labels.csv", "predictions=a.csv", "ids=ids.csv")
EVALUATE = ("evaluate", "run=run", "split=val", "data.labels=other.csv")
REPORT = ("report", "runs=run", "data.labels=other.csv")
ENSEMBLE = ("ensemble", "runs=[run,run]")
AUDIT = ("audit", *DATA)
# A command with {} for the output, the name of the file that it would then write, and the tables that it reads.
OUTPUTS = [
    ((*PREDICT, "out={}"), "{}", "labels.csv"),
    ((*PREDICT, "edition=2021", "out={}"), "{}", "labels.csv"),
    ((*PREDICT, "confidences={}"), "{}", "labels.csv"),
    ((*PREDICT, "skip_bad=true", "out=new.csv"), "new.skipped.csv", "labels.csv"),
    ((*PREDICT, "explain=true", "out=new.csv"), "new.explained", "labels.csv"),
    ((*PREDICT, "explain=true", "out=new.csv"), "new.explained/maps.csv", "labels.csv"),
    ((*MERGE, "out={}"), "{}", "a.csv b.csv"),
    ((*SCORE, "per_label={}"), "{}", "labels.csv a.csv"),
    *(
        ((*EVALUATE, "out=new"), f"new/{name}", "labels.csv other.csv")
        for name in ("skipped.csv", "metrics.json")
    ),
    *(
        ((*EVALUATE, "out=new"), f"new/{name}/val.csv", "labels.csv other.csv")
        for name in ("predictions", "truth")
    ),
    *(((*REPORT, "out=new.html"), f"new.{name}", "other.csv") for name in ("html", "grounding.csv")),
    ((*REPORT, "out=new.html"), "new.grounding_types.csv", "other.csv"),
    *(((*AUDIT, "out=new"), f"new/audit.{suffix}", "labels.csv") for suffix in ("html", "json")),
    *(((*command, "out={}"), "{}", "labels.csv") for command in (TRAIN, ENSEMBLE, EVALUATE, REPORT, AUDIT)),
    *(
        ((*c, "cache_dir={}"), "{}", "labels.csv")
        for c in (TRAIN, ENSEMBLE, EVALUATE, REPORT, AUDIT, PREDICT)
    ),
]


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")


def contents():
    return {path: path.read_bytes() if path.is_file() else None for path in Path().rglob("*")}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The tables have the header of medcap's own predictions, so that their content does not protect them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("outputs"))
        Path("img").mkdir()
        for n in range(20):
            Image.fromarray(np.random.default_rng(n).integers(256, size=(9, 9), dtype=np.uint8)).save(
                f"img/s{n}.png"
            )
        for name in ("labels", "other", "a", "b", "ids"):
            write(f"{name}.csv", "ID,CUIs\n" + "".join(f"s{n},C000000{n % 2};C0000007\n" for n in range(20)))
        write("notes.csv", "patient\tnote\n7\tto be called\n")
        assert main([*TRAIN, "train_sample=4", "out=run"]) == main([*EVALUATE]) == 0
    return folder


@pytest.fixture
def here(home, monkeypatch):
    monkeypatch.chdir(home)
    before = contents()
    yield
    for path in sorted(contents().keys() - before.keys(), reverse=True):
        path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
    assert contents() == before


@pytest.mark.parametrize(("command", "written", "tables"), OUTPUTS, ids=lambda value: str(value)[-45:])
def test_an_output_aimed_at_an_input_or_a_file_of_a_run_changes_nothing(cli, here, command, written, tables):
    own = [path for path in Path("run").rglob("*") if path.is_file() and path.stat().st_size]
    assert len(own) > 10
    read = [*tables.split(), *(["ids.csv"] if "ids=ids.csv" in command else [])]
    for target in (*own, *map(Path, ("img/s0.png", "notes.csv", *read))):
        if written != "{}":  # Its name is fixed, so only a link can aim it.
            Path(written).parent.mkdir(exist_ok=True, parents=True)
            Path(written).unlink(missing_ok=True)
            Path(written).symlink_to(target.absolute())
        before = contents()
        cli(*(word.format(target) for word in command), code=2)
        assert contents() == before, target


@pytest.mark.parametrize(
    "target", ["labels.csv", "img/s1.png", "run/predictions/val.csv", "run/truth/train.csv"]
)
def test_other_names_for_a_file_are_seen_through(cli, here, target):
    Path("soft.csv").symlink_to(target)
    Path("hard.csv").hardlink_to(target)
    Path("deep/er").mkdir(parents=True)
    Path("door").symlink_to("deep/er")
    for name in (
        "soft.csv",
        "hard.csv",
        f"absent/../{target}",
        f"door/../../{target}",
        Path(target).absolute(),
    ):
        assert "Choose another name" in cli(*PREDICT, f"out={name}", code=2).err


def test_a_run_keeps_the_names_that_it_has_yet_to_write_and_takes_other_files(cli, here):
    assert "belongs to the run" in cli(*MERGE, "out=run/skipped.csv", code=2).err
    assert "belongs to the run" in cli(*PREDICT, "out=new.csv", "cache_dir=run/checkpoints", code=2).err
    for _ in range(2):
        cli(*PREDICT, "out=run/predictions/test.csv")


def test_the_tables_below_a_data_root_are_inputs_and_predictions_beside_them_are_not(cli, here):
    for split, numbers in (("train", range(12)), ("valid", range(12, 20))):
        write(f"clef/{split}_concepts.csv", "ID,CUIs\n" + "".join(f"s{n},C000000{n % 2}\n" for n in numbers))
        Path("clef", split).mkdir()
        for n in numbers:
            shutil.copy(f"img/s{n}.png", f"clef/{split}")
    cli("train", "model=prior", "data=imageclef", "data.root=clef", "out=prior")
    predict = ("predict", "run=prior/checkpoints/best.ckpt", "input=img")
    assert "one of the inputs" in cli(*predict, "out=clef/valid_concepts.csv", code=2).err
    for _ in range(2):
        cli(*predict, "out=clef/mine.csv")


@pytest.mark.parametrize(
    "command",
    [
        (*PREDICT, "out=new.csv", "confidences=sure.csv", "explain=true", "skip_bad=true"),
        *((*MERGE, f"edition={year}", "out=new.csv") for year in (2017, 2021, 2024)),
        (*MERGE, "edition=2026", "out=new.zip"),
        (*MERGE, "out=new.csv"),
        (*MERGE, f"out={os.devnull}"),
        (*SCORE, "per_label=new.csv"),
        (*REPORT, "out=run/report.html"),
        (*AUDIT, "out=new"),
    ],
)
def test_an_earlier_output_or_an_empty_file_is_replaced(cli, here, command):
    Path("new.csv").touch()
    assert cli(*command).out == cli(*command).out
    assert "out=new.csv" not in command or Path("new.csv").stat().st_size


@pytest.mark.parametrize(
    ("command", "text"),
    [
        (PREDICT, "ID,CUIs\nother,Mass\n"),
        (MERGE, "ID,CUIs\nother,Edema\n"),
        ((*MERGE, "edition=2022"), "1001|Ward 3|1950\n"),
    ],
)
def test_a_table_that_only_looks_like_an_earlier_output_is_not_lost(cli, here, command, text):
    write("new.csv", text)
    assert "would destroy" in cli(*command, "out=new.csv", code=2).err
    assert Path("new.csv").read_text(encoding="utf-8") == text


def test_a_clean_rerun_leaves_no_stale_side_output(cli, here):
    shutil.copytree("img", "scans")
    write("scans/s3.png", "not an image")
    predict = ("predict", "run=run", "input=scans", "out=new.csv")
    cli(*predict, "skip_bad=true", "explain=true")
    assert [row["ID"] for row in rows("new.skipped.csv")] == ["s3"] and Path("new.explained").is_dir()
    shutil.copy("img/s3.png", "scans")
    cli(*predict, "ids=new.skipped.csv")
    assert Path("new.skipped.csv").exists()  # It was an input.
    cli(*predict)
    assert [path.name for path in Path().glob("new.*")] == ["new.csv"]
    write("new.skipped.csv", "my own notes")
    cli(*predict)
    assert Path("new.skipped.csv").exists()


def test_the_side_outputs_of_another_file_with_the_same_stem_stay(cli, here):
    cli(*PREDICT, "out=new.csv", "explain=true")
    cli(*PREDICT, "out=new.zip", "edition=2026")
    assert Path("new.explained/maps.csv").exists()
