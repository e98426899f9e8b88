"""One rank fails. The others would wait or work for an hour, so a job that ends at all was ended by medcap."""

import json
import multiprocessing
import os

import pytest

from tests.e2e.cluster import mishaps, rig

pytestmark = rig.posix
COMMAND = [*rig.SMALL, "trainer.max_epochs=2", "cache_dir=cache", "out=run"]
COMMAND += [
    f"encoder._target_={mishaps.__name__}.Encoder",
    f"+callbacks.own._target_={mishaps.__name__}.Stages",
]
SAID = {
    "bug": ["failed:\nTraceback", "ZeroDivisionError: on purpose", "resume="],
    "refusal": ["failed: This node lacks a file. Copy it."],
    "memory": ["failed: Out of memory", "1152921504606846976 bytes", "trainer.accumulate_grad_batches"],
    "kill": ["was killed", "lack of memory", "trainer.accumulate_grad_batches"],
    "stop": ["was stopped by SIGTERM"],
}
CODES = {"bug": 1, "refusal": 2, "memory": 2, "kill": 1, "stop": 143}


def srun(folder, count, *arguments, awaited=slice(None), **more):
    """Tasks as a bare `srun -n` starts them, which nothing supervises. They are forked, to import torch once."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([mishaps.__name__, "medcap.jobs.job", "torch._dynamo"])
    shared = {**os.environ, "SLURM_NTASKS": str(count), "SLURM_STEP_NUM_TASKS": str(count), **more}
    shared |= {"SLURM_NODELIST": "127.0.0.1", "MASTER_PORT": str(rig.free_port())}
    shared.pop("MASTER_ADDR", None)
    ranks, outputs = [], [folder / f"{rank}.txt" for rank in range(count)]
    try:
        for rank, output in enumerate(outputs):
            own = {**shared, "SLURM_PROCID": str(rank), "SLURM_LOCALID": str(rank)}
            command = [*COMMAND, "trainer=cpu", *arguments]
            ranks.append(context.Process(target=mishaps.run_rank, args=(command, own, folder, output)))
            ranks[-1].start()
        for process in ranks[awaited]:
            process.join(300)
        return [process.exitcode for process in ranks], "".join(path.read_text("utf-8") for path in outputs)
    finally:
        for process in ranks:
            process.kill()


@pytest.mark.parametrize(
    ("stage", "doings"),
    [
        ("plan", ["", "refusal"]),
        ("start", ["busy", "kill"]),
        ("start", ["bug", ""]),
        ("features", ["busy", "refusal"]),
        ("features", ["memory", "busy"]),
        ("features", ["busy", "stop"]),
        ("training", ["", "kill"]),
        ("training", ["kill", "stuck"]),
        ("training", ["stuck", "memory"]),
        ("validation", ["", "stuck", "bug"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(part or "waits" for part in value),
)
def test_every_rank_ends_with_the_error_of_the_one_that_failed(tmp_path, stage, doings):
    ((rank, mishap),) = [pair for pair in enumerate(doings) if pair[1] in SAID]
    codes, said = srun(tmp_path, len(doings), MISHAPS=json.dumps({stage: dict(enumerate(doings))}))
    assert codes == [-9 if doing == "kill" else CODES[mishap] for doing in doings], said
    assert said.count("error: ") == 1 and f"error: Rank {rank} {SAID[mishap][0]}" in said, said
    assert all(words in said for words in SAID[mishap]) and said.count("Traceback") == (mishap == "bug"), said
    if stage not in ("plan", "start") and doings[0] != "kill":
        assert f"Rank {rank} {SAID[mishap][0]}" in (tmp_path / "run/train.log").read_text("utf-8")
    if stage == "training":
        assert rig.progress(tmp_path / "run") == (1, 0)


@pytest.mark.parametrize(("rank", "doing"), [(1, "stuck"), (0, "frozen")])
def test_a_hung_rank_ends_the_job_with_a_message(tmp_path, rank, doing):
    mishap, other = json.dumps({"training": {rank: doing}}), 1 - rank
    codes, said = srun(
        tmp_path, 2, "trainer.timeout_minutes=0.3", awaited=slice(other, other + 1), MISHAPS=mishap
    )
    assert codes[other] == 1 and f"error: Rank {other} gave up" in said, said
    assert "trainer.timeout_minutes" in said and "most recent call first" in said
    assert rig.progress(tmp_path / "run") == (1, 0)


def test_a_rank_waits_past_the_timeout_for_one_that_works(tmp_path):
    mishap = json.dumps({"validation": {0: "slow"}})
    codes, said = srun(tmp_path, 2, "trainer.timeout_minutes=0.3", "trainer.max_epochs=1", MISHAPS=mishap)
    assert codes == [0, 0], said


def test_a_sweep_of_medcaps_own_processes_records_a_killed_rank_and_resumes(cli, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("MISHAPS", json.dumps({"training": {1: "kill"}}))
        cli("train", "-m", *COMMAND, "trainer=ddp_cpu", code=1)
    (job,) = rig.rows(tmp_path / "run/jobs.csv")
    assert job["status"] == "failed" and "exit code 137. Rank 1 was killed" in job["error"]
    said = cli("train", f"resume=run/{job['folder']}", "trainer=cpu", "trainer.accumulate_grad_batches=4")
    assert "Resuming after 1 epochs" in said.err


def test_one_process_that_runs_out_of_memory_says_what_to_do(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(mishaps, "reach", lambda stage: stage == "training" and bytearray(2**60))
    said = cli("train", *COMMAND, "trainer=cpu", code=2).err
    assert "error: Out of memory. trainer.accumulate_grad_batches=4" in said
    assert "Out of memory" in (tmp_path / "run/train.log").read_text("utf-8")


def test_nodes_that_the_launcher_did_not_use_are_refused_on_every_rank(tmp_path):
    codes, said = srun(tmp_path, 2, "trainer.num_nodes=2")
    assert codes == [2, 2] and "trainer.num_nodes=2, and the launcher used 1" in said
    assert not (tmp_path / "run").exists()
