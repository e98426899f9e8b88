"""Two CPU processes over gloo, started by medcap, by torchrun and as Slurm would."""

import json
import os
import subprocess

import pytest
import torch
import yaml

from medcap.models import TinyEncoder
from tests.e2e.cluster import rig
from tests.e2e.cluster.rig import SMALL, TWO_PHASES, assert_same_run, finish, rank_reports, rows, start

pytestmark = rig.posix
# The cross entropy is per token and the regulariser per image, so both denominators are tested.
STEADY = [*SMALL, *TWO_PHASES, "decoder.dropout=0", "optim=sgd_2017", "loss.per=token", "trainer=cpu"]


def test_processes_and_accumulation_leave_the_result_unchanged(cli, tmp_path):
    common = [*STEADY, "schedule.fixed_statistics=true", "data.limit=5", "data.batch_size=3"]
    common += ["trainer.max_epochs=3", "optim.lr=0.5", "loss._target_=tests.e2e.ideas.TemperedLoss"]
    cli("train", *common, "out=one")
    cli("train", *common, "trainer.accumulate_grad_batches=2", "out=accumulated")
    said = cli("train", *common, "trainer=ddp_cpu", "trainer.accumulate_grad_batches=2", "out=two")
    for other in ("accumulated", "two"):
        assert_same_run(tmp_path / other, tmp_path / "one", tolerance=1e-4)
    assert json.loads((tmp_path / "two/metrics.json").read_bytes())["val"]["images"] == 5
    assert len(rows(tmp_path / "two/predictions/val.csv")) == 5
    assert said.out.count("Saved in") == said.err.count("Epoch 3/3") == 1

    first, second = (report["state"] for report in rank_reports(tmp_path / "two"))
    untrained = TinyEncoder(32, 32).blocks[0][0].weight
    assert (first["encoder.blocks.0.0.weight"] - untrained).abs().max() > 1e-4
    for key in (key for key in first if torch.is_tensor(first[key])):
        assert torch.equal(first[key], second[key]), key


STOCK_DDP = """
import sys, torch
from pytorch_lightning import Trainer
from medcap import api
module, data = api.build(*sys.argv[1:])
trainer = Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=3, logger=False, enable_checkpointing=False)
trainer.fit(module, datamodule=data)
(scores,) = trainer.test(module, datamodule=data)
torch.save({"state": module.state_dict(), "scores": scores}, f"stock{trainer.global_rank}.pt")
"""


def test_lightnings_own_ddp_needs_no_help_with_two_phases(cli, tmp_path):
    """Weight decay would move a frozen or unused parameter that was given a gradient of zero."""
    common = [*STEADY, "schedule.fixed_statistics=true", "data.limit=5", "data.batch_size=3", "optim.lr=0.5"]
    common += ["+optim.weight_decay=0.01", "loss._target_=tests.e2e.ideas.TemperedLoss"]
    (tmp_path / "stock.py").write_text(STOCK_DDP, encoding="utf-8")
    finish(start("stock.py", *common))
    cli("train", *common, "trainer.max_epochs=3", "keep=last", "out=one")
    cli("evaluate", "run=one", "out=tested")
    wanted = torch.load(tmp_path / "one/checkpoints/last.ckpt")["state_dict"]
    for rank in "01":
        found = torch.load(tmp_path / f"stock{rank}.pt")
        torch.testing.assert_close(found["state"], wanted, rtol=0, atol=1e-4)
        assert (
            found["scores"]["test/f1"]
            == json.loads((tmp_path / "tested/metrics.json").read_bytes())["test"]["f1"]
        )


def test_torchrun_with_one_image_and_moving_statistics(tmp_path):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    launcher += ["--local-addr=127.0.0.1", f"--master-port={rig.free_port()}"]
    arguments = [*SMALL, *TWO_PHASES, "augment=light", "data.limit=1", "trainer=cpu", "trainer.max_epochs=2"]
    finish(start(*launcher, "-m", "medcap.train", *arguments, "schedule.fixed_statistics=false"))
    (run,) = (tmp_path / "outputs").iterdir()
    assert json.loads((run / "metrics.json").read_bytes())["val"]["images"] == 1
    first, second = (report["state"] for report in rank_reports(run))
    assert first["encoder.blocks.0.1.running_mean"].abs().max() > 0
    for key in (key for key in first if key.startswith("encoder.")):
        assert torch.equal(first[key], second[key]), key


DECODING = ["encoder=tiny", "decoder.dropout=0", "search.max_length=4"]
OTHER_MODELS = {
    name: [f"model={name}", *own, "data.size=48", "trainer=cpu", "trainer.max_epochs=1"]
    for name, own in {
        "prior": [],
        **dict.fromkeys(("knn", "kernel", "tagger"), ("encoder=tiny",)),
        **dict.fromkeys(("nic", "transformer"), DECODING),
    }.items()
}
SEVERAL_COMMANDS = """
import json, os, sys
from medcap.train import main
for environment, arguments, code in json.loads(sys.argv[1]):
    os.environ.update(environment)
    assert main(arguments) == code, environment
"""


def test_an_outside_decoder_under_slurm_is_stopped_requeued_and_predicts(cli, tmp_path):
    """One pair of processes plays each of the job's lives in turn, and then trains the other models.

    That imports torch only once.
    """
    (tmp_path / "mine/decoder").mkdir(parents=True)
    (tmp_path / "mine/decoder/gru.yaml").write_text(
        "_target_: tests.e2e.cluster.outside.GruDecoder\nsize: 16\n", encoding="utf-8"
    )
    command = [
        "--config-dir",
        "mine",
        "decoder=gru",
        "loss=token_mean",
        "encoder=tiny",
        rig.PROBE,
        "optim.lr=0.05",
    ]
    command += ["data.size=450", "data.batch_size=110", "trainer=ddp_cpu", "trainer.max_epochs=3"]
    command += ["cache_dir=fresh"]
    lives = [
        ("41", "0", {}, 0),
        ("42", "0", {5: ["signal_self", "SIGTERM"]}, 143),
        ("42", "1", {}, 0),
    ]
    script = [
        (
            {"SLURM_JOB_ID": job, "SLURM_RESTART_COUNT": restarts, "PROBE_TROUBLE": rig.trouble(steps)}
            | {"MASTER_PORT": str(rig.free_port())},
            command,
            code,
        )
        for job, restarts, steps, code in lives
    ]
    script += [
        ({"MASTER_PORT": str(rig.free_port())}, [*own, f"out=two/{name}"], 0)
        for name, own in OTHER_MODELS.items()
    ]
    slurm = {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_NODELIST": "127.0.0.1"}  # srun -n 2
    ranks = [
        start("-c", SEVERAL_COMMANDS, json.dumps(script), **slurm, SLURM_PROCID=rank, SLURM_LOCALID=rank)
        for rank in "01"
    ]
    try:
        said = [finish(rank) for rank in ranks]
    finally:
        ranks[1].kill()
    assert "Resuming after 1 epochs and 2 steps" in said[0]
    assert "Saved in" not in said[1]
    unbroken, requeued = sorted((tmp_path / "outputs").iterdir())
    assert_same_run(requeued, unbroken)

    # Each rank cached a shard of each split, and predicted one of validation's two batches.
    assert len(list((tmp_path / "fresh/features").glob("*/pooled/*.npy"))) == 4
    assert len(rows(requeued / "predictions/val.csv")) > 64
    cli("evaluate", f"run={requeued}", "split=val", "trust=true", "cache_dir=fresh", "out=alone")
    assert rows(tmp_path / "alone/predictions/val.csv") == rows(requeued / "predictions/val.csv")
    image = next((tmp_path / "fresh").rglob("*.png"), None) or next((tmp_path / "fresh").rglob("*.jpg"))
    cli("predict", f"run={requeued}", f"input={image}", "trust=true", "out=found.csv")
    assert len(rows(tmp_path / "found.csv")) == 1

    for name, own in OTHER_MODELS.items():
        cli("train", *own, f"out=one/{name}")
        one, two = (rows(tmp_path / count / name / "predictions/val.csv") for count in ("one", "two"))
        assert one == two, name


def test_an_optuna_sweep_on_two_processes(cli, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    cli(
        "train",
        "sweep=regulariser",
        "hydra.sweeper.n_trials=2",
        *SMALL,
        "trainer=ddp_cpu",
        "trainer.max_epochs=1",
    )
    (sweep,) = (tmp_path / "outputs").iterdir()
    runs = sorted(path.parent for path in tmp_path.rglob("config.yaml"))
    assert [run.parent for run in runs] == [sweep, sweep]
    settings = []
    for run in runs:
        saved = yaml.safe_load((run / "config.yaml").read_bytes())["loss"]
        settings.append([saved[f"lambda{index}"] for index in (1, 2, 3)])
        for report in rank_reports(run):
            assert all(repr(weight) in report["loss"] for weight in settings[-1])
            assert report["pid"] != os.getpid() and not rig.is_running(report["pid"])
    assert settings[0] != settings[1]


def test_ctrl_c_reaches_both_ranks_and_ends_the_sweep(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PROBE_TROUBLE", rig.trouble({2: ["interrupt_supervisor"]}))
    said = cli(
        "train", "-m", "seed=0,1", *SMALL, "data.batch_size=8", "trainer=ddp_cpu", "out=sweep", code=130
    )
    assert [(job["folder"], job["status"]) for job in rows(tmp_path / "sweep/jobs.csv")] == [
        ("00_seed-0", "stopped")
    ]
    assert rig.progress(tmp_path / "sweep/00_seed-0") == (0, 2)
    assert "Traceback" not in said.err
    monkeypatch.delenv("PROBE_TROUBLE")
    cli("train", "resume=sweep/00_seed-0", "trainer=cpu", "trainer.max_epochs=1")


def test_a_rank_ends_when_its_supervisor_is_gone(tmp_path):
    """Closing the pipe is all that a rank sees of a supervisor that was killed outright."""
    rank = start("-m", "medcap.train", *SMALL, "out=run", stdin=subprocess.PIPE, MEDCAP_SUPERVISED="1")
    assert "Traceback" not in finish(rank, code=1)
    assert not (tmp_path / "run/metrics.json").exists()


@pytest.mark.parametrize(
    ("environment", "arguments", "message"),
    [
        ({}, ["trainer=ddp_cpu", "trainer.num_nodes=2"], "Several nodes need a launcher"),
        ({"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "3"}, ["trainer=ddp_cpu"], "started 3 processes"),
        ({"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "2"}, ["-m", "seed=0,1"], "the whole sweep"),
        ({"RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2"}, ["trainer=cpu"], "could not meet"),
        ({}, ["trainer=cpu", "trainer.precision=16-mixed"], "fp16 needs a GPU"),
        ({}, ["trainer=cpu", "trainer.devices=[0,1]"], "lists GPUs"),
        ({}, ["trainer.devices=0"], "trainer.devices=0 is not valid"),
    ],
)
def test_impossible_launches_are_refused(cli, tmp_path, monkeypatch, environment, arguments, message):
    monkeypatch.delenv("MASTER_ADDR", raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert message in cli("train", *SMALL, *arguments, code=2).err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("out_of_time", "code", "calls"), [(True, 143, "requeue 7\n"), (False, 2, "")])
def test_the_sbatch_example_requeues_only_at_its_time_limit(tmp_path, out_of_time, code, calls):
    """Shell scripts stand in for Slurm's commands."""
    warn = "trap 'exit 143' TERM; echo $$ > step; sleep 0.2; kill -USR1 $PPID; for i in $(seq 600); do sleep 0.1; done"
    fakes = {
        "srun": f'printf "%s\\n" "$@" > arguments; {warn if out_of_time else "exit 2"}',
        "scancel": "kill -TERM $(cat step)",
        "scontrol": 'echo "$@" >> calls',
    }
    for name, body in fakes.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n", encoding="utf-8")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "calls").touch()
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "7"}
    environment["SLURM_CPUS_PER_TASK"] = "8"
    done = subprocess.run(["bash", rig.ROOT / "examples/train.sbatch", "data.root=my data"], env=environment)
    assert (done.returncode, (tmp_path / "calls").read_text("utf-8")) == (code, calls)
    given = (tmp_path / "arguments").read_text("utf-8")
    assert given.startswith("--kill-on-bad-exit=1\n--cpus-per-task=8\npython\n")
    assert given.endswith("trainer=ddp\ndata.root=my data\n")
