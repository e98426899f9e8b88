"""No command loses a file, and an interrupted one leaves its outputs all old or all new. All is synthetic."""

import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

KILL = """
import os, signal, sys
from medcap.__main__ import main

def kill(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill)
main(sys.argv[2:])
"""


def files(folder):
    return {
        path.relative_to(folder): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")
    }


def test_only_the_very_bytes_that_medcap_wrote_there_are_replaced(cli, clinic, good):
    predict = ("predict", "run=good", f"input={clinic.images}")
    for out in ("a.csv", "b.csv", "a.csv"):
        cli(*predict, f"out={out}")
    shutil.copy("a.csv", "truth.csv")
    Path("b.csv").write_bytes(Path("a.csv").read_bytes().replace(b"Cyst", b"Stone", 1))
    shutil.copy("a.csv", "c.csv")
    for kept in ("truth.csv", "b.csv"):
        before = Path(kept).read_bytes()
        assert "would destroy" in cli(*predict, f"out={kept}", code=2).err
        assert (
            "would destroy" in cli("merge", "inputs=[a.csv,c.csv]", "rule=union", f"out={kept}", code=2).err
        )
        assert Path(kept).read_bytes() == before


@pytest.mark.parametrize("error", [KeyboardInterrupt, PermissionError])
def test_predict_stopped_at_any_rename_leaves_the_old_outputs(cli, clinic, good, train, monkeypatch, error):
    train("maps", "tagger", *good)
    Path("few").mkdir()
    for image in sorted(clinic.images.iterdir())[:2]:
        shutil.copy(image, "few")
    outputs = ("input=few", "out=out/answers.csv", "confidences=out/confidences.csv", "explain=true")
    cli("predict", "run=good", *outputs)
    old, replace = files("out"), os.replace
    for last in count():
        renames = count()

        def stopping(source, target, last=last, renames=renames):
            if "out" in Path(target).parts and next(renames) == last:
                raise error(13, "Permission denied")
            replace(source, target)

        monkeypatch.setattr(os, "replace", stopping)
        if cli("predict", "run=maps", *outputs, code=None).code == 0:
            break
        assert files("out") == old
    assert last > 5 and Path("answers.explained/neighbours.csv") in old.keys() - files("out").keys()


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGKILL")
@pytest.mark.parametrize(
    ("verb", "options", "name"), [("evaluate", [], "metrics.json"), ("export", ["cases=true"], "config.json")]
)
def test_a_command_that_was_killed_at_its_last_rename_runs_again_and_leaves_nothing(
    cli, good, verb, options, name
):
    Path("out").mkdir()
    command = [verb, "run=good", "out=out", *options]
    killed = subprocess.run(
        [sys.executable, "-c", KILL, f"out/{name}", *command], capture_output=True, check=False
    )
    assert killed.returncode == -9 and not Path("out", name).exists()
    cli(*command)
    cli(verb, "run=good", "out=clean", *options)
    assert files("out").keys() == files("clean").keys()
