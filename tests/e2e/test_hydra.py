"""Hydra's own flags and habits, on the training command."""

import subprocess
from pathlib import Path

import hydra
import pytest
import yaml
from hydra.core.hydra_config import HydraConfig

from medcap import MedcapError, api
from tests.data.layouts import put
from tests.quick import DATA, QUICK, rows, same, weights

PRIOR = ("model=prior", *DATA)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(run):
    return yaml.safe_load(Path(run, "config.yaml").read_bytes())


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ("--info defaults model=nic", "decoder/lstm_small"),
        ("--info model=nic", "Config search path"),
        ("--cfg job --resolve model=knn", "score: f1"),
        ("--cfg model=nic", "name: nic"),
        ("--cfg hydra", "sweeper:"),
        ("--cfg job --package optim optim.lr=0.5", "lr: 0.5"),
        ("--hydra-help", "--config-dir"),
        ("-sc install=bash", "hydra_bash_completion medcap"),
    ],
)
def test_flags_that_only_print(cli, arguments, text):
    assert text in cli("train", *arguments.split()).out
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("medcap train loss=w", ["loss=weighted"]),
        ("python -m medcap.train model=tagger model.pen", ["model.penalty="]),
        ("medcap score ta", []),
    ],
)
def test_tab_completion(cli, monkeypatch, line, words):
    monkeypatch.setenv("COMP_LINE", line)
    assert cli("-sc", "query=bash").out.split() == words


def test_a_runs_own_config_trains_it_again(cli):
    first = "a ${b}"
    cli("train", *QUICK, "lr_scheduler=cosine", "seed=3", f"cache_dir={first}.cache", f"out={first}")
    again = ("train", "--config-path", first, "--config-name", "config")
    cli(*again, "out=again")
    assert same(weights("again"), weights(first)) and rows("again/history.csv") == rows(
        f"{first}/history.csv"
    )
    assert saved("again")["provenance"]["id"] != saved(first)["provenance"]["id"]
    changed = yaml.safe_load(cli(*again, "optim=sgd_2017", "seed=4", "--cfg").out)
    assert (changed["seed"], changed["cache_dir"]) == (4, saved(first)["cache_dir"])
    assert changed["optim"]["_target_"] == "torch.optim.SGD" and "weight_decay" not in changed["optim"]
    cli(*again, "-m", "loss=weighted,no_alpha", "trainer.max_epochs=1", "out=sweep")
    assert [saved(job)["loss"]["weighted"] for job in sorted(Path("sweep").glob("0*"))] == [True, False]


def test_a_users_own_primary_config(cli):
    text = "defaults: [config, {override model: prior}]\nwidth: 48\ndata:\n  size: ${width}\n"
    put(
        Path("mine/study.yaml"),
        text.replace("config, ", "config, _self_, ") + "hydra:\n  run:\n    dir: runs/${seed}\n",
    )
    for seed, flag in enumerate(("--config-path", "--config-dir")):
        said = cli("train", flag, "mine", "--config-name", "study", f"seed={seed}", "+unread=1")
        assert saved(f"runs/{seed}")["data"]["size"] == 48 and "saves unread and" in said.err


def test_hydras_folder_is_the_run_folder(cli, monkeypatch):
    monkeypatch.setattr(HydraConfig.instance(), "cfg", None)  # As in a process that has run no sweep.
    cli("train", *PRIOR, "hydra.run.dir=runs/${name}", "+note=${hydra:runtime.output_dir}/${hydra:job.name}")
    assert saved("runs/prior")["note"] == "runs/prior/medcap"
    assert "Add out=" in cli("train", *PRIOR, "+note=${out}", code=2).err


def test_a_sweep_fills_in_interpolations_whatever_their_values(cli):
    notes = ("+site='St. Mary (east)'", "+note=${site}", "+copy=${site},${name}")
    cli("train", "-m", *PRIOR, *notes, "out=sweep")
    jobs = [saved(path.parent) for path in sorted(Path("sweep").glob("0*/config.yaml"))]
    assert [(job["note"], job["copy"]) for job in jobs] == [
        ("St. Mary (east)", "St. Mary (east)"),
        ("St. Mary (east)", "prior"),
    ]


def test_a_users_own_keys_are_left_as_typed(cli):
    put(Path("mine/data/own.yaml"), "_target_: own.Data\nlabels: [a]\nroot: x\nimages: 3\nscan_dir: here\n")
    put(Path("mine/loss/own.yaml"), "_target_: own.Loss\nweights: balanced\nnames: a\ndry_run: false\n")
    typed = ["data.labels=[b,c]", "data.images=4", "loss.weights=[1,2.5]", "loss.dry_run=true"]
    config = yaml.safe_load(cli("train", "--config-dir=mine", "data=own", "loss=own", *typed, "--cfg").out)
    assert config["loss"] == {"_target_": "own.Loss", "weights": [1, 2.5], "names": "a", "dry_run": True}
    found = [config["data"][key] for key in ("labels", "root", "images", "scan_dir")]
    assert found == [["b", "c"], "x", 4, str(Path("here").absolute())]


def test_a_full_error_is_a_traceback(cli, monkeypatch):
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    with pytest.raises(MedcapError, match="Did you mean 'nic'"):
        cli("train", "model=nick")


def test_it_trains_inside_a_users_own_hydra_app():
    put(Path("mine/app.yaml"), "own: 1")
    with hydra.initialize_config_dir(str(Path("mine").absolute()), version_base="1.3"):
        assert api.train(*PRIOR).metrics["images"] == 8
        assert hydra.compose("app") == {"own": 1}


def test_a_run_records_its_command_and_the_working_folders_commit(cli):
    def git(*words):
        return subprocess.check_output(
            ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *words], text=True
        )

    put(Path("part.py"), "one = 1")
    git("init", "-q"), git("add", "."), git("commit", "-qm", "Begin")
    cli("train", *PRIOR, "out=my run")
    put(Path("part.py"), "one = 2")
    cli("train", *PRIOR, "out=changed")
    provenance, commit = saved("my run")["provenance"], git("rev-parse", "HEAD").strip()
    assert provenance["command"] == "python -m medcap.train model=prior data.size=48 'out=my run'"
    assert [provenance["git"], saved("changed")["provenance"]["git"]] == [
        {"commit": commit, "dirty": d} for d in (False, True)
    ]
