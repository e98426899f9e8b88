import itertools
import json
import sqlite3
import sys
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from medcap.jobs.sweeps import grid, running
from medcap.jobs.sweeps.grid import Grid
from tests.data.table_sets import write_images
from tests.e2e.cluster import rig
from tests.e2e.cluster.rig import SMALL, rows

QUICK = [*SMALL, "trainer=cpu", "trainer.max_epochs=1"]
PRIOR = ["model=prior", "data.size=48"]


def score(run):
    return json.loads((run / "metrics.json").read_bytes())["val"]["f1"]


def test_jobs_are_ranked_over_seeds_and_share_the_cache(cli, tmp_path):
    sweep = tmp_path / "my sweep, a=${b}"
    arguments = ["optim.lr=0.0,0.1", "seed=0,1", "data.batch_size=4", "cache_dir=cache", f"out={sweep}"]
    said = cli("train", "-m", *QUICK, *arguments)
    runs = sorted(path.parent for path in sweep.rglob("config.yaml"))
    assert [run.name for run in runs] == [
        "00_lr-0.0_seed-0",
        "01_lr-0.0_seed-1",
        "02_lr-0.1_seed-0",
        "03_lr-0.1_seed-1",
    ]
    assert {path.name for path in tmp_path.iterdir()} == {sweep.name, "cache"}
    assert "Caching features" not in said.err.partition("Job 1:")[2] and "Caching features" in said.err
    scores = {"0.0": [score(run) for run in runs[:2]], "0.1": [score(run) for run in runs[2:]]}
    table = rows(sweep / "ranking.csv")
    assert [row["rank"] for row in table] == ["1", "2"] and float(table[0]["mean"]) > float(table[1]["mean"])
    for row in table:
        own = scores[row["optim.lr"]]
        assert [float(row["mean"]), float(row["std"])] == pytest.approx([np.mean(own), np.std(own, ddof=1)])
        assert f"{np.mean(own):.4f}" in said.out.partition("by validation f1 over seeds")[2]
    before = (sweep / "ranking.csv").read_bytes()
    assert "never overwrites" in cli("train", "-m", *QUICK, *arguments, code=2).err
    assert (sweep / "ranking.csv").read_bytes() == before


@pytest.mark.parametrize("prefix", ["", "++"])
def test_a_key_that_some_jobs_have_applies_to_those(cli, tmp_path, prefix):
    keys = [f"{prefix}schedule.unfreeze_epoch=1", "schedule.lr=0.0,0.5", "trainer.max_epochs=2"]
    said = cli("train", "-m", *SMALL, "schedule=frozen,two_phase", *keys, "out=sweep")
    runs = sorted((tmp_path / "sweep").glob("0*"))
    schedules = [yaml.safe_load((run / "config.yaml").read_bytes())["schedule"] for run in runs]
    assert [(own.get("unfreeze_epoch"), own.get("lr")) for own in schedules] == [
        (None, None),
        (1, 0),
        (1, 0.5),
    ]
    table = {(row["schedule"], row["schedule.lr"]): row for row in rows(tmp_path / "sweep/ranking.csv")}
    for run, row in zip(
        runs, map(table.get, [("frozen", ""), ("two_phase", "0.0"), ("two_phase", "0.5")]), strict=True
    ):
        best = max(rows(run / "history.csv"), key=lambda epoch: float(epoch["val/f1"]))
        assert (row["epoch"], row["phase"]) == (best["epoch"], best["phase"])
    assert said.out.partition("The sweep")[2].split("\n")[1].split()[-2:] == ["Epoch", "Phase"]


def test_a_whole_part_that_some_jobs_lack_and_a_key_that_none_has(cli, tmp_path):
    common = ["-m", "model=prior,tagger", "data.size=48", "trainer.max_epochs=1", "out=sweep"]
    small = ["encoder.pretrained=false", "encoder.image_size=32"]
    assert "Unknown option 'optim.rate'" in cli("train", *common, *small, "optim.rate=0.5", code=2).err
    cli("train", *common, *small, "optim.lr=0.5")
    prior, tagger = (
        yaml.safe_load(path.read_bytes()) for path in sorted(tmp_path.glob("sweep/0*/config.yaml"))
    )
    assert (prior["optim"], prior["encoder"], tagger["optim"]["lr"]) == (None, None, 0.5)


def test_a_key_that_every_job_has_and_the_default_part_lacks(cli, tmp_path):
    common = ["-m", *QUICK, "trainer.max_epochs=2", "out=sweep"]
    assert (
        "Did you mean 'schedule.lr'"
        in cli("train", *common, "schedule=frozen,gradual", "schedule.lrr=0", code=2).err
    )
    cli("train", *common, "schedule=two_phase,end_to_end", "schedule.lr=0.0001")
    configs = (yaml.safe_load(path.read_bytes()) for path in tmp_path.glob("sweep/0*/config.yaml"))
    assert [config["schedule"]["lr"] for config in configs] == [0.0001] * 2


def test_folds_are_averaged(cli, tmp_path):
    cli("train", "--multirun", *PRIOR, "data.folds=3", "data.fold=range(3)", "out=sweep")
    (row,) = rows(tmp_path / "sweep/ranking.csv")
    scores = [score(run) for run in sorted((tmp_path / "sweep").glob("0*"))]
    assert len(set(scores)) == int(row["runs"]) == 3
    assert float(row["mean"]) == pytest.approx(np.mean(scores))


def test_a_sweep_over_paths_in_which_the_first_job_fails(cli, tmp_path):
    names = [f"{index}.png" for index in range(20)]
    write_images(tmp_path / "my images", names)
    (tmp_path / "ward [7].csv").write_text("image,labels\n" + "".join(f"{n},a\n" for n in names), "utf-8")
    table = ["data=table", "data.images=my images", "data.labels=absent.csv,ward [7].csv"]
    said = cli("train", "-m", "model=prior", *table, "hydra.sweeper.max_batch_size=1", "out=sweep", code=1)
    jobs = rows(tmp_path / "sweep/jobs.csv")
    assert [(job["folder"], job["status"]) for job in jobs] == [("00", "failed"), ("01", "finished")]
    assert "absent.csv" in jobs[0]["error"] and "absent.csv" in said.err.splitlines()[-1]
    assert [(row["data.labels"], row["failed"]) for row in rows(tmp_path / "sweep/ranking.csv")] == [
        ("ward [7].csv", "0"),
        ("absent.csv", "1"),
    ]


@pytest.mark.parametrize("failing", [0, 1, 2])
def test_optuna_maximises_and_survives_a_failure_in_any_place(cli, tmp_path, monkeypatch, failing):
    """The grid sampler's order is random, so the failure is tied to a place and not to a setting."""
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    train, places = running.train, itertools.count()

    def train_or_fail(config, **options):
        return train({**config, "keep": "wrong"} if next(places) == failing else config, **options)

    monkeypatch.setattr(running, "train", train_or_fail)
    search = ["hydra/sweeper=optuna", "hydra/sweeper/sampler=grid", "hydra.sweeper.n_jobs=1"]
    said = cli("train", "-m", *search, *PRIOR, "data.limit=1,2,8", "out=sweep", code=1)
    assert "ended early" not in said.err
    jobs = rows(tmp_path / "sweep/jobs.csv")
    assert [job["status"] for job in jobs] == ["failed" if n == failing else "finished" for n in range(3)]
    values = {float(job["value"]) for job in jobs if job["value"]}
    best = yaml.safe_load((tmp_path / "sweep/optimization_results.yaml").read_bytes())["best_value"]
    assert len(values) == 2 and best == max(values)


def test_optuna_keeps_its_trials_in_sqlite_and_adds_to_the_study(cli, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_jobs=1", "hydra.sweeper.n_trials=2"]
    search += ["hydra.sweeper.storage=sqlite:///trials.db", "hydra.sweeper.study_name=sizes"]
    for out in ("first", "second"):
        cli("train", "-m", *search, *PRIOR, "data.limit=range(1,9)", f"out={out}")
    with closing(sqlite3.connect(tmp_path / "trials.db")) as database:
        stored = [value for (value,) in database.execute("SELECT value FROM trial_values ORDER BY trial_id")]
    jobs = rows(tmp_path / "first/jobs.csv") + rows(tmp_path / "second/jobs.csv")
    assert len(stored) == 4 and stored == pytest.approx([float(job["value"]) for job in jobs])


def test_optunas_storage_is_refused_with_a_sqlalchemy_that_it_cannot_use(cli, tmp_path, monkeypatch):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    monkeypatch.setattr(grid, "metadata", SimpleNamespace(version=lambda name: "2.1.0"))
    said = cli("train", "sweep=regulariser", "hydra.sweeper.storage=sqlite:///trials.db", code=2)
    assert 'pip install ".[optuna]"' in said.err and not list(tmp_path.iterdir())


@rig.posix
def test_sigterm_ends_a_sweep_and_a_requeue_completes_it(cli, tmp_path, monkeypatch):
    command = [
        "train",
        "-m",
        *QUICK,
        "data.batch_size=32,8,16",
    ]  # The second job is the first with two steps.
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    with monkeypatch.context() as patch:
        patch.setenv("PROBE_TROUBLE", rig.trouble({2: ["signal_self", "SIGTERM"]}))
        cli(*command, code=143)
    (sweep,) = (tmp_path / "outputs").iterdir()
    assert [job["status"] for job in rows(sweep / "jobs.csv")] == ["finished", "stopped"]
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert "Resuming after 0 epochs and 2 steps" in cli(*command).err
    assert [job["status"] for job in rows(sweep / "jobs.csv")] == 3 * ["finished"]
    assert len(list(tmp_path.rglob("config.yaml"))) == 3


@rig.posix
@pytest.mark.parametrize("sweeper", ["basic", "optuna"])
def test_an_interrupted_sweep_goes_on_with_the_jobs_that_have_not_finished(
    cli, tmp_path, monkeypatch, sweeper
):
    command = ["train", "-m", *QUICK, "data.batch_size=32,8,16", "out=sweep"]
    if sweeper == "optuna":  # Its grid comes in another order each time.
        pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
        command += ["hydra/sweeper=optuna", "hydra/sweeper/sampler=grid", "hydra.sweeper.n_jobs=1"]
    with monkeypatch.context() as patch:
        patch.setenv("PROBE_TROUBLE", rig.trouble({3: ["signal_self", "SIGINT"]}))
        assert f"resume={tmp_path / 'sweep'}" in cli(*command, code=130).err
    done = {path: path.stat().st_mtime_ns for path in tmp_path.glob("sweep/*/metrics.json")}
    assert "go on with that sweep" in cli(*command, "seed=1", code=2).err
    if sweeper == "basic":
        monkeypatch.chdir(tmp_path.parent)
        command = ["train", f"resume={tmp_path / 'sweep'}"]
    assert "Resuming after 0 epochs and 3 steps" in cli(*command).err
    jobs = rows(tmp_path / "sweep/jobs.csv")
    assert sorted((int(job["data.batch_size"]), job["status"]) for job in jobs) == [
        (n, "finished") for n in (8, 16, 32)
    ]
    assert len(list(tmp_path.glob("sweep/*/config.yaml"))) == 3
    assert done == {path: path.stat().st_mtime_ns for path in done}


def test_a_sweep_over_a_pattern_in_hydras_own_folders(cli, tmp_path):
    cli("train", "-m", *PRIOR, "task=glob(c*)", "hydra.sweep.dir=s_${seed}", "hydra.sweep.subdir=${task}")
    assert sorted(path.parent.name for path in tmp_path.glob("s_0/*/metrics.json")) == [
        "captions",
        "concepts",
    ]


@rig.posix
def test_submitit_runs_a_job_in_another_process(cli, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    cli("train", "-m", *QUICK, "seed=range(3,4)", "hydra/launcher=submitit_local", "out=sweep")
    (row,) = rows(tmp_path / "sweep/ranking.csv")
    assert float(row["mean"]) == score(tmp_path / "sweep/00_seed-3")
    assert not rig.is_running(rig.rank_reports(tmp_path / "sweep/00_seed-3", 1)[0]["pid"])


@rig.posix
def test_the_slurm_launcher_asks_for_one_task_per_gpu(cli, tmp_path, monkeypatch):
    """Scripts stand in for Slurm, and this one refuses the job after keeping its script."""
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    (tmp_path / "bin").mkdir()
    for name in ("sbatch", "srun"):
        (tmp_path / "bin" / name).write_text(
            '#!/bin/sh\n/bin/cp "$1" script\necho no room >&2\nexit 1\n', "utf-8"
        )
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    launcher = ["hydra/launcher=slurm", "hydra.launcher.gpus_per_node=4"]
    assert "no room" in cli("train", "-m", *PRIOR, "seed=0,1", *launcher, "out=sweep", code=2).err
    script = (tmp_path / "script").read_text("utf-8")
    assert all(
        f"#SBATCH --{line}" in script for line in ("ntasks-per-node=4", "gpus-per-node=4", "array=0-1")
    )
    assert not list((tmp_path / "sweep").iterdir())


def test_the_ablation_is_the_papers_six_models():
    configs = list(Grid(["sweep=ablation", "encoder=tiny"], []).configs())
    assert [config["name"] for config in configs] == [f"cradle_{letter}" for letter in "abcdef"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-m", "los=standard,weighted"], "Did you mean 'loss'?"),
        (["-m", "loss=standard,wieghted"], "Did you mean 'weighted'?"),
        (["-m", "data=roco", "seed=0,1"], "add data.root=..."),
        (["-m", "seed=range(0)"], "the sweep has no job"),
        (["-m", "hydra.job.chdir=true"], "relative paths"),
        (["hydra.sweep.dir=elsewhere"], "applies only to a sweep"),
        (["hydra.run.dir=elsewhere"], "both name the folder"),
        (["-m", "hydra.run.dir=elsewhere"], "is for a single run"),
        (["sweep=ablatoin"], "Did you mean 'ablation'?"),
    ],
)
def test_mistakes_are_refused_before_any_job(cli, tmp_path, arguments, message):
    assert message in cli("train", *arguments, "out=sweep", code=2).err
    assert not list(tmp_path.glob("sweep/*"))


@pytest.mark.parametrize(
    ("choice", "extra"),
    [("sweep=regulariser", "optuna"), ("hydra/launcher=slurm", "slurm"), ("hydra/sweeper=optuna", "optuna")],
)
def test_a_missing_plugin_names_its_extra(cli, monkeypatch, choice, extra):
    from hydra.core.config_store import ConfigStore
    from hydra.core.plugins import Plugins

    Plugins.instance()
    store = ConfigStore.instance().repo["hydra"]
    for group in ("sweeper", "launcher"):
        monkeypatch.setitem(store, group, {"basic.yaml": store[group]["basic.yaml"]})
    for plugin in ("hydra_optuna_sweeper", "hydra_submitit_launcher"):
        monkeypatch.setitem(sys.modules, f"hydra_plugins.{plugin}", None)
    assert f'pip install ".[{extra}]"' in cli("train", "-m", choice, code=2).err
