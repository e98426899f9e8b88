"""Run folders as earlier releases wrote them, on synthetic images. They are never regenerated."""

import shutil
from pathlib import Path

import pytest

import medcap
from medcap.formats.answers import read_answers
from tests.quick import metrics, rows

RELEASED = Path(__file__).parent / "released"
RUNS = sorted(path.parent.relative_to(RELEASED).as_posix() for path in RELEASED.glob("*/*/config.yaml"))


@pytest.mark.parametrize("stored", RUNS)
def test_a_released_run_predicts_evaluates_and_resumes(cli, tmp_path, monkeypatch, stored):
    version, run = stored.split("/")
    monkeypatch.chdir(shutil.copytree(RELEASED / version, tmp_path / version))
    model = medcap.load(run)
    saved = {row.id: row.answer for row in read_answers(f"{run}/predictions/val.csv", model.task)}
    assert len(set(saved.values())) > 1
    assert {
        found.id: found.answer for found in model.predict([f"images/{name}.png" for name in saved])
    } == saved
    cli("evaluate", f"run={run}", "split=val", "out=again")
    assert {key: metrics("again")[key] for key in metrics(run)} == pytest.approx(metrics(run))
    history = rows(f"{run}/history.csv")
    cli("train", f"resume={run}", f"trainer.max_epochs={len(history) + 1}")
    assert [row["loss/total"] for row in rows(f"{run}/history.csv")[:-1]] == [
        row["loss/total"] for row in history
    ]
