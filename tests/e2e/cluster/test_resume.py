"""However a run is stopped, it goes on to the result of an unbroken one, with dropout and augmentation on."""

import signal

import pytest
import torch

from tests.data.table_sets import write_images
from tests.e2e.cluster import rig
from tests.e2e.cluster.rig import SMALL, assert_same_run, finish, progress, start, trouble

pytestmark = rig.posix
NOISY = [
    *SMALL,
    "augment=light",
    "decoder.dropout=0.5",
    "data.batch_size=12",
    "trainer=cpu",
]  # 3 steps an epoch
LEARNT_LOSS = ["loss._target_=tests.e2e.ideas.TemperedLoss"]
COUNTING = ["+callbacks.mine._target_=tests.e2e.ideas.CountSteps"]
SHORT = [*NOISY, *rig.TWO_PHASES, "schedule.fixed_statistics=false", "trainer.max_epochs=2"]


@pytest.mark.parametrize(
    "schedule",
    [
        ["schedule=two_phase", "schedule.unfreeze_epoch=2", "schedule.lr=0.01"],
        ["schedule=gradual", "schedule.unfreeze_epoch=2", "trainer.accumulate_grad_batches=2"],
    ],
    ids=["two_phase", "gradual"],
)
def test_a_run_stopped_in_and_after_each_epoch(cli, tmp_path, monkeypatch, schedule):
    command = ["train", *NOISY, *schedule, "trainer.max_epochs=4"]
    cli(*command, "out=unbroken")
    stops = {1: "SIGINT", 3: "SIGTERM", 6: "SIGTERM", 8: "SIGTERM", 9: "SIGTERM", 12: "SIGTERM"}
    if (
        "trainer.accumulate_grad_batches=2" in schedule
    ):  # Each pass signals, and a second Ctrl-C does not wait.
        stops[1] = "SIGTERM"
    monkeypatch.setenv(
        "PROBE_TROUBLE", trouble({step: ["signal_self", name] for step, name in stops.items()})
    )
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    command.append("out=run")
    for step, name in stops.items():
        said = cli(*command, code=128 + signal.Signals[name])
        assert f"Stopped by {name}. Go on with: python -m medcap.train resume=" in said.err
        assert progress(tmp_path / "run") == divmod(step, 3)
        command = ["train", "resume=run"]
    cli(*command)
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")
    assert [row["phase"] for row in rig.rows(tmp_path / "run/history.csv")] == 2 * ["frozen"] + 2 * [
        "end_to_end"
    ]
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers


@pytest.mark.parametrize(
    "idea",
    [
        ["lr_scheduler=cosine", "callbacks=weight_averaging", "callbacks.weight_averaging.decay=0.5"],
        ["lr_scheduler=plateau", "lr_scheduler.patience=0", "+lr_scheduler.threshold=9", *LEARNT_LOSS],
        [
            "+trainer.max_steps=7",
            "+trainer.limit_train_batches=2",
            "+trainer.val_check_interval=1",
            *COUNTING,
        ],
    ],
    ids=["averaged", "plateau", "limits"],
)
def test_schedulers_callbacks_and_limits_resume_exactly(cli, tmp_path, monkeypatch, idea):
    command = ["train", *NOISY, *rig.TWO_PHASES, *idea, "trainer.max_epochs=4"]
    cli(*command, "out=unbroken")
    monkeypatch.setenv("PROBE_TROUBLE", trouble({step: ["signal_self", "SIGTERM"] for step in (3, 5, 6)}))
    for arguments in ([*command, "out=run"], *2 * [["train", "resume=run"]]):
        cli(*arguments, code=143)
    cli("train", "resume=run")
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")


def test_a_run_resumes_with_another_number_of_passes(cli, tmp_path, monkeypatch):
    command = [
        "train",
        *SMALL,
        "decoder.dropout=0",
        "optim=sgd_2017",
        "data.batch_size=12",
        "trainer.max_epochs=2",
    ]
    cli(*command, "out=unbroken")
    monkeypatch.setenv("PROBE_TROUBLE", trouble({4: ["signal_self", "SIGTERM"]}))
    cli(*command, "out=run", code=143)
    cli("train", "resume=run", "trainer.accumulate_grad_batches=3")
    assert_same_run(tmp_path / "run", tmp_path / "unbroken", tolerance=1e-4)


def test_a_finished_run_without_its_last_checkpoint_is_not_trained_over(cli, tmp_path):
    cli("train", *NOISY, "trainer.max_epochs=1", "out=run")
    (tmp_path / "run/checkpoints/last.ckpt").unlink()
    before = {path: path.read_bytes() for path in tmp_path.glob("run/**/*.*")}
    assert "init.model=" in cli("train", "resume=run", "trainer.max_epochs=2", code=2).err
    assert before == {path: path.read_bytes() for path in tmp_path.glob("run/**/*.*")}


def test_resuming_cannot_undo_epochs_or_bring_back_the_best_checkpoint(cli, tmp_path):
    cli("train", *NOISY, "trainer.max_epochs=2", "out=run")
    assert "undoes none of the 2" in cli("train", "resume=run", "trainer.max_epochs=1").err
    (tmp_path / "run/checkpoints/best.ckpt").unlink()
    assert "last epoch's weights" in cli("train", "resume=run", code=2).err
    cli("evaluate", "run=run/checkpoints/last.ckpt", "split=val", "out=again")


@pytest.mark.parametrize("name", ["best", "last"])
@pytest.mark.parametrize("place", ["scores", "search", "model"])
def test_resuming_builds_only_what_the_config_names(cli, tmp_path, name, place):
    cli("train", *NOISY, "trainer.max_epochs=1", "out=run")
    (tmp_path / "canary.py").write_text("open('sang', 'w').close()", encoding="utf-8")
    content = torch.load(path := tmp_path / f"run/checkpoints/{name}.ckpt")
    if place == "scores":
        content["medcap"]["about"]["scores"].append("canary.score")
    else:
        content["medcap"]["recipe"][place]["_target_"] = "canary.Part"
    torch.save(content, path)
    said = cli("train", "resume=run", code=0 if place == "scores" else 2)
    assert place == "scores" or "config.yaml does not name" in said.err
    assert not (tmp_path / "sang").exists()


def test_killed_while_writing_a_timed_checkpoint(cli, tmp_path):
    run, killing = tmp_path / "run", trouble({5: ["die_in_next_write_of_last"]})
    process = start(
        "-m", "medcap.train", *SHORT, "trainer.checkpoint_minutes=0", "out=run", PROBE_TROUBLE=killing
    )
    finish(process, code=-signal.SIGKILL)
    assert list(run.rglob("*.partial")) and progress(run) == (1, 1)
    cli("train", "resume=run")
    cli("train", *SHORT, "out=unbroken")
    assert_same_run(run, tmp_path / "unbroken")
    assert not list(run.rglob("*.partial"))


def test_a_full_disk(cli, tmp_path, monkeypatch):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    monkeypatch.setenv("PROBE_TROUBLE", trouble({5: ["fill_disk", 50_000]}))
    try:
        said = cli("train", *SHORT, "out=run", code=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Cannot write" in said.err and "Free some space" in said.err
    assert progress(tmp_path / "run") == (1, 0)
    monkeypatch.delenv("PROBE_TROUBLE")
    cli("train", "resume=run")
    cli("train", *SHORT, "out=unbroken")
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")


SPAWNING = """
import locale, multiprocessing, sys
assert locale.getpreferredencoding().lower() not in ("utf-8", "utf8")
multiprocessing.set_start_method("spawn")
from medcap.train import main
sys.exit(main())
"""


def test_spawned_workers_in_an_ascii_locale_outlive_a_signal_to_the_whole_job(cli, tmp_path):
    names = [f"{index}.png" for index in range(30)]
    write_images(tmp_path / "images", names)
    lines = [
        f"{name},épanchement {'pleural 胸水' if index % 2 else '5 µm'}" for index, name in enumerate(names)
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["image,caption", *lines]), encoding="utf-8")
    command = [argument for argument in SMALL if argument != "data.size=48"]
    command += ["task=captions", "data=table", "data.labels=labels.csv", "data.images=images", "trainer=cpu"]
    command += ["data.batch_size=2", "trainer.max_epochs=1"]
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    stop = trouble({2: ["signal_group", "SIGTERM"]})
    process = start("-c", SPAWNING, *command, "data.workers=1", "out=run", PROBE_TROUBLE=stop, **ascii_only)
    assert "Traceback" not in finish(process, code=143)
    assert progress(tmp_path / "run") == (0, 2)
    cli("train", "resume=run", "data.workers=0")
    cli("train", *command, "out=unbroken")
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")
    assert "épanchement" in (tmp_path / "run/truth/val.csv").read_text("utf-8")


def test_a_finished_run_can_be_moved_and_extended(cli, tmp_path, monkeypatch):
    cli("train", *NOISY, "trainer.max_epochs=1", "out=old")
    run = (tmp_path / "old").rename(tmp_path / "a=b, ${c}")
    with monkeypatch.context() as patch:
        patch.setenv("PROBE_TROUBLE", trouble({4: ["signal_self", "SIGTERM"]}))
        cli("train", f"resume={run}", "trainer.max_epochs=2", code=143)
    assert not (run / "metrics.json").exists()
    cli("train", f"resume={run / 'checkpoints/last.ckpt'}")
    cli("train", *NOISY, "trainer.max_epochs=2", "out=unbroken")
    assert_same_run(run, tmp_path / "unbroken")
    for arguments, message in [
        ([f"resume={run}", "optim.lr=1"], "optim.lr cannot change"),
        ([f"resume={run / 'checkpoints/best.ckpt'}"], "Only last.ckpt"),
        ([f"resume={tmp_path}"], "is not a run folder"),
        (["-m", f"resume={run}"], "no sweep"),
    ]:
        assert message in cli("train", *arguments, code=2).err


def test_only_the_requeued_command_takes_up_a_run(cli, tmp_path, monkeypatch):
    command = ["train", *NOISY, "trainer.max_epochs=1", "out=run"]
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    cli(*command)
    assert "never overwrites" in cli(*command, code=2).err
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert "Resuming after 1 epochs" in cli(*command).err
    assert "never overwrites" in cli(*command, "seed=1", code=2).err
    monkeypatch.setenv("SLURM_JOB_ID", "8")
    assert "never overwrites" in cli(*command, code=2).err
