"""W&B, offline or against a mock on the loopback interface, and TensorBoard."""

import os
import socket
import sys

import pytest

from medcap.config.privacy import WITHHELD, without_private_text
from tests.data.table_sets import write_images
from tests.e2e.cluster import rig
from tests.e2e.cluster.rig import SMALL, TWO_PHASES, rows
from tests.e2e.cluster.wandb_rig import offline_runs

RUN = [*SMALL, *TWO_PHASES, "trainer=cpu", "trainer.max_epochs=2", "data.batch_size=8"]
RUN += ["trainer.log_every_n_steps=1"]
SECRETS = [b"MRN", b"oncology", b"Dictation", b"sarcoma"]
pytestmark = pytest.mark.usefixtures("server")


@pytest.fixture
def private_data(tmp_path):
    names = [f"MRN{index}.png" for index in range(20)]
    write_images(tmp_path / "oncology", names)
    lines = ["image,Dictation", *(f"{name},large sarcoma" for name in names)]
    (tmp_path / "oncology.csv").write_text("\n".join(lines), encoding="utf-8")
    table = [
        "data=table",
        "data.labels=oncology.csv",
        "data.images=oncology",
        "data.caption_columns=Dictation",
    ]
    return [*(argument for argument in RUN if argument != "data.size=48"), "task=captions", *table]


def sample_table(run):
    (logged,) = offline_runs(run)
    return logged.tables("samples/predictions")[-1]


def test_a_sweep_whose_middle_job_fails(cli, tmp_path, monkeypatch, server):
    monkeypatch.setenv("PROBE_TROUBLE", rig.trouble({6: ["fail_with_seed", 1]}))
    said = cli("train", "-m", *RUN, "seed=0,1,2", "logger=wandb", "logger.tags=[mine]", "out=sweep", code=1)
    assert "ZeroDivisionError: on purpose" in said.err.splitlines()[-1]
    folders = sorted((tmp_path / "sweep").glob("0*"))
    logged = [run for folder in folders for run in offline_runs(folder)]
    assert [(run.config["seed"], run.exit_code) for run in logged] == [(0, 0), (1, 1), (2, 0)]
    assert [run.about.display_name for run in logged] == ["00_seed-0", "01_seed-1", "02_seed-2"]
    assert len({run.about.run_id for run in logged}) == 3
    (group,) = {run.about.run_group for run in logged}
    assert group.startswith("sweep-") and {"attn_lstm", "concepts", "mine"} <= set(logged[0].about.tags)

    last, history = logged[2], rows(folders[2] / "history.csv")
    assert [row["schedule/phase"] for row in last.history if "loss/total" in row] == 4 * [1] + 4 * [2]
    scores = [float(row["val/f1"]) for row in history]
    assert [row["val/f1"] for row in last.history if "epoch" in row] == scores
    assert last.summary["best/f1"] == max(scores) == pytest.approx(last.summary["final/val_f1"])
    assert {"val/f1_baseline", "encoder/drift", "schedule/lr_decoder"} <= {
        k for row in last.history for k in row
    }
    assert not server.requests


def test_nothing_of_the_data_is_kept_for_upload_unless_asked(cli, tmp_path, private_data):
    assert "sarcoma" in cli("train", *private_data, "logger=wandb", "out=closed").out
    cli(
        "train",
        *private_data,
        "logger=wandb",
        "logger.share_text=true",
        "logger.share_images=true",
        "out=open",
    )
    kept = {}
    for name in ("closed", "open"):
        files = [path for path in (tmp_path / name).glob("wandb/offline-run-*/**/*") if path.is_file()]
        kept[name] = b"".join(path.read_bytes() for path in files if path.parent.name != "logs")
    assert [secret for secret in SECRETS if secret in kept["closed"]] == []
    assert all(secret in kept["open"] for secret in SECRETS)
    assert not offline_runs(tmp_path / "closed")[0].kinds & {"output", "output_raw", "stats"}
    closed, opened = sample_table(tmp_path / "closed"), sample_table(tmp_path / "open")
    assert list(closed[0]) == ["row", "rouge1", "predicted_words", "true_words"]
    predictions = rows(tmp_path / "open/predictions/val.csv")
    for row in opened:
        assert list(predictions[row["row"] - 1].values()) == [row["id"], row["predicted"]]
    assert [bool(offline_runs(tmp_path / name)[0].logged("samples/maps")) for name in kept] == [False, True]


@rig.posix
def test_online_a_resumed_run_is_one_run_and_sends_nothing_private(
    cli, tmp_path, monkeypatch, server, private_data
):
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    monkeypatch.setenv("PROBE_TROUBLE", rig.trouble({3: ["signal_self", "SIGTERM"]}))
    monkeypatch.setattr(sys, "argv", ["medcap", *private_data])
    said = cli("train", *private_data, "logger=wandb", "out=run", code=143).err
    said += cli("train", "resume=run").err
    assert said.count("W&B run: ") == 2 and "offline" not in said and "W&B failed" not in said
    assert len({upsert["name"] for upsert in server.upserts if upsert.get("name")}) == 1
    assert [row["_step"] for row in server.history] == [1, 2, 3, 4, 5]  # The last has the closing table.
    sent = b"\n".join(server.requests)
    machine = [os.fsencode(tmp_path), os.fsencode(sys.prefix), f'"{socket.gethostname()}"'.encode()]
    assert b"loss/total" in sent and [secret for secret in (*SECRETS, *machine) if secret in sent] == []


@pytest.mark.parametrize("fault", ["not logged in", "cannot be used"])
def test_without_a_login_or_a_server_it_goes_offline(cli, tmp_path, monkeypatch, server, fault):
    monkeypatch.delenv("WANDB_MODE")
    if fault == "cannot be used":
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        monkeypatch.setenv("WANDB_HTTP_TIMEOUT", "1")
        server.status = 503
    said = cli("train", "model=prior", "data.size=48", "logger=wandb", "out=run")
    (logged,) = offline_runs(tmp_path / "run")
    assert fault in said.err and f"wandb sync {tmp_path}/run/wandb/offline-run-" in said.err
    assert logged.exit_code == 0 and logged.summary["final/val_images"] == 8


def test_training_outlives_a_fault_of_wandb(cli, tmp_path, monkeypatch):
    import wandb

    def broken(*arguments, **options):
        raise BrokenPipeError("its helper has gone")

    monkeypatch.setattr(wandb.Run, "log", broken)
    assert cli("train", *RUN, "logger=wandb", "out=run").err.count("W&B failed") == 1
    assert (tmp_path / "run/metrics.json").is_file()


def test_what_a_user_logs_reaches_the_history_and_every_logger(cli, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    arguments = [a for a in RUN if not a.startswith(("model.module", "trainer.log_every"))]
    arguments += [
        "model.module=tests.e2e.ideas.Talkative",
        "+callbacks.mine._target_=tests.e2e.ideas.CountSteps",
    ]
    arguments += ["schedule.warmup_epochs=0", "schedule.half_life=null"]
    arguments += ["+callbacks.rates._target_=pytorch_lightning.callbacks.LearningRateMonitor"]
    loggers = ["logger=[wandb,tensorboard]", "logger.project=thesis"]
    loggers += ["+logger.plain._target_=pytorch_lightning.loggers.CSVLogger"]
    assert "W&B failed" not in cli("train", *arguments, *loggers, "out=run").err
    (logged,) = offline_runs(tmp_path / "run")
    board = events.EventAccumulator(str(tmp_path / "run/tensorboard")).Reload()
    tables = [
        rows(tmp_path / "run" / name) for name in ("history.csv", "lightning_logs/version_0/metrics.csv")
    ]
    expected = {
        "mine/steps": [4, 8],
        "mine/batch": [8, 8],
        "mine/validated": [8, 8],
        "lr-Adam/stage1": [0, 0.01],
    }
    for name, values in expected.items():
        seen = [
            [float(row[name]) for row in table if row.get(name, "") != ""]
            for table in (*tables, logged.history)
        ]
        for found in (*seen, [event.value for event in board.Scalars(name)]):
            assert sorted(set(found)) == pytest.approx(sorted(set(values))), name
    assert logged.about.project == "thesis" and logged.exit_code == 0
    assert logged.config["provenance"]["command"] == WITHHELD


def test_paths_are_withheld_under_any_key(tmp_path):
    (tmp_path / "models/ours").mkdir(parents=True)
    private = ["/srv/pacs", r"\\srv\pacs", r"C:\scans", "~/scans", "../scans", "s3://scans", "models/ours"]
    public = ["facebook/dinov2-small", "hf-hub:timm/resnet18", "gelu", 3, None]
    shown = without_private_text({"encoder": {"any": private + public}, "data": {"sheet": "Ward", "fold": 0}})
    assert shown == {
        "encoder": {"any": len(private) * [WITHHELD] + public},
        "data": {"sheet": WITHHELD, "fold": 0},
    }


@rig.posix
def test_tensorboard_has_each_step_once_after_a_crash(cli, tmp_path, monkeypatch):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setenv("PROBE_TROUBLE", rig.trouble({7: ["fail_with_seed", 0]}))
        cli("train", *RUN, "logger=tensorboard", "out=run")
    cli("train", "resume=run")
    found = events.EventAccumulator(str(tmp_path / "run/tensorboard")).Reload()
    assert [event.step for event in found.Scalars("loss/total")] == list(range(1, 9))
    scores = [float(row["val/f1"]) for row in rows(tmp_path / "run/history.csv")]
    assert [event.value for event in found.Scalars("val/f1")] == pytest.approx(scores)
    assert "predictions/text_summary" in found.Tags()["tensors"]


def test_a_missing_tensorboard_names_its_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", None)
    assert 'pip install ".[tensorboard]"' in cli("train", *RUN, "logger=tensorboard", code=2).err
