"""Run folders as earlier releases wrote them, on synthetic images, with relative paths. They are never regenerated.

`commands.json` has the arguments that made each run. A run in `stopped` got SIGTERM in the middle of an epoch,
and the run of the same name beside it is the unbroken one.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch

import medcap
from medcap.formats.answers import read_answers
from tests.quick import metrics, rows, weights

RELEASED = Path(__file__).parent / "released"
RUNS = sorted(path.parent.relative_to(RELEASED).as_posix() for path in RELEASED.glob("*/*/config.yaml"))
COMMANDS = json.loads((RELEASED / "format1/commands.json").read_bytes())


# The upgrade steps of CHANGELOG.md, which bring back the defaults that these commands relied on.
EARLIER_DEFAULTS = {
    "model=attn_lstm": "model=attn_lstm codec=concepts search=greedy "
    "decoder.channel_dropout=0 decoder.prior_bias=false",
    "model=phrases": "model=phrases model.guess_findings=true",
    "schedule=two_phase": "schedule=two_phase_2017",
}


@pytest.fixture
def format1(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED / "format1", tmp_path / "format1"))


def needs_the_recorded_dropout(run):
    """PyTorch 2.6 draws other masks from a seed than the version that trained these runs did."""
    torch.manual_seed(0)
    mask = "".join(str(int(kept > 0)) for kept in torch.nn.functional.dropout(torch.ones(32), 0.5))
    if (
        run in ("attn_lstm", "nic", "transformer", "pretrained_lm")
        and mask != "00100011011110111100101010000100"
    ):
        pytest.skip("this PyTorch draws other dropout masks than the one that trained the stored run")


def assert_same_metrics(run, released):
    """All but the ends of the intervals, which the releases computed in another way."""
    wanted = {key: value for key, value in metrics(released).items() if not key.endswith(("_low", "_high"))}
    assert metrics(released).keys() <= metrics(run).keys()
    assert {key: metrics(run)[key] for key in wanted} == pytest.approx(wanted)


def assert_same_result(run, released):
    assert rows(f"{run}/predictions/val.csv") == rows(f"{released}/predictions/val.csv")
    assert_same_metrics(run, released)
    if Path(released, "history.csv").is_file():
        for new, old in zip(rows(f"{run}/history.csv"), rows(f"{released}/history.csv"), strict=True):
            assert new.pop("phase") == old.pop("phase")
            new, old = ({key: float(cell) for key, cell in row.items() if cell} for row in (new, old))
            assert new == pytest.approx(old, rel=2e-3, abs=1e-5)


@pytest.mark.parametrize("stored", RUNS)
def test_a_released_run_predicts_evaluates_and_resumes(cli, tmp_path, monkeypatch, stored):
    version, run = stored.split("/")
    monkeypatch.chdir(shutil.copytree(RELEASED / version, tmp_path / version))
    model = medcap.load(run)
    saved = {row.id: row.answer for row in read_answers(f"{run}/predictions/val.csv", model.task)}
    assert len(set(saved.values())) > 1 or run in ("prior", "attn_lstm", "nic")
    assert {
        found.id: found.answer for found in model.predict([f"images/{name}.png" for name in saved])
    } == saved
    cli("evaluate", f"run={run}", "split=val", "out=again")
    assert_same_metrics("again", run)
    if Path(run, "history.csv").is_file():
        history = rows(f"{run}/history.csv")
        cli("train", f"resume={run}", f"trainer.max_epochs={len(history) + 1}")
        assert [row["loss/total"] for row in rows(f"{run}/history.csv")[:-1]] == [
            row["loss/total"] for row in history
        ]


@pytest.mark.parametrize("run", COMMANDS)
def test_a_released_command_gives_the_same_history_and_answers(cli, format1, run):
    needs_the_recorded_dropout(run)
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text(encoding="utf-8")
    assert all(step.removeprefix("model=attn_lstm ") in changelog for step in EARLIER_DEFAULTS.values())
    command = " ".join(EARLIER_DEFAULTS.get(word, word) for word in COMMANDS[run].split())
    cli("train", *command.split(), "out=again")
    assert_same_result("again", run)


@pytest.mark.parametrize("run", ["attn_lstm", "tagger"])
def test_a_run_that_a_release_left_within_an_epoch_ends_as_the_unbroken_one_did(cli, format1, run):
    needs_the_recorded_dropout(run)
    cli("train", f"resume=stopped/{run}")
    assert_same_result(f"stopped/{run}", run)
    torch.testing.assert_close(weights(f"stopped/{run}"), weights(run), rtol=0, atol=1e-3, check_dtype=False)
