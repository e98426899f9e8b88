"""What W&B's offline files and TensorBoard's events hold besides curves. All the images are synthetic."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from sklearn.metrics import f1_score

import medcap
from medcap.jobs.request import Request
from tests.data.table_sets import write_images
from tests.e2e.cluster import rig
from tests.e2e.cluster.rig import SMALL, TWO_PHASES, rows
from tests.e2e.cluster.wandb_rig import offline_runs

pytestmark = pytest.mark.usefixtures("server")
RUN = [*SMALL, *TWO_PHASES, "trainer.max_epochs=2", "data.batch_size=8"]


@pytest.fixture
def own_data(tmp_path):
    names = [f"{index}.png" for index in range(20)]
    write_images(tmp_path / "images", names)
    lines = [
        f"{name},{'sarcoma' * (n % 2)},{('reactive', 'clear')[n % 3 > 0]}" for n, name in enumerate(names)
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["image,labels,hiv_ward7", *lines]), encoding="utf-8")
    table = [
        "data=table",
        "data.labels=labels.csv",
        "data.images=images",
        "data.choice_columns=[hiv_ward7]",
        "data.label_columns=labels",
    ]
    return ["encoder=tiny", "trainer.max_epochs=2", "data.val_share=0.4", *table]


def uploadable(run):
    files = (path for path in run.glob("wandb/**/*") if path.is_file() and path.suffix != ".log")
    return b"".join(os.fsencode(path.name) + path.read_bytes() for path in files)


def test_a_sweep_over_losses_and_schedules_has_phases_samples_and_tables(cli, tmp_path):
    sweep = [
        "model=attn_lstm",
        "loss=standard,weighted",
        "schedule=frozen,two_phase",
        "schedule.unfreeze_epoch=2",
    ]
    small = [*SMALL, "trainer.max_epochs=3", "data.batch_size=4"]
    said = cli("train", "-m", *sweep, "logger=wandb", "logger.share_images=true", *small, "out=sweep")
    folders = sorted((tmp_path / "sweep").glob("0*"))
    assert len(folders) == 4 and "W&B failed" not in said.err
    for folder in folders:
        (logged,), history = offline_runs(folder), rows(folder / "history.csv")
        phases = ["frozen", "frozen", "end_to_end" if "two_phase" in folder.name else "frozen"]
        for chart, key in (("score", "val/f1"), ("loss", "loss/total")):
            points = [list(point.values()) for point in logged.tables(f"phases/{chart}_table")[-1]]
            assert points == [[n + 1, float(history[n][key]), phases[n]] for n in range(3)]
        assert logged.summary["best/phase"] == phases[logged.summary["best/epoch"] - 1]

        by_epoch, (final,) = logged.tables("samples/by_epoch"), logged.tables("samples/predictions")
        for number, (table, epoch) in enumerate(zip(by_epoch, history, strict=True), 1):
            assert [(row["epoch"], row["id"]) for row in table] == [(number, row["id"]) for row in final]
            assert np.mean([row["f1"] for row in table]) == pytest.approx(float(epoch["val/f1"]))
        pictures = logged.logged("samples/maps")
        assert [len(own) for own in pictures] == [8] * 3
        strips = np.stack([np.asarray(Image.open(path), dtype=int) for path in pictures[-1]])
        colour = np.ptp(strips, axis=-1)  # The images are grey, and the maps are not.
        assert colour[:, :, :216].mean() < 5 < colour[:, :, 228:452].mean()

        truth, given = (
            [row["CUIs"].split(";") for row in rows(folder / part / "val.csv")]
            for part in ("truth", "predictions")
        )
        (labels,) = logged.tables("labels/scores")
        assert len(labels) == len({cui for own in truth + given for cui in own} - {""})
        for row in labels:
            cui = row["label"].rpartition("(")[2][:-1]
            assert row["f1"] == pytest.approx(
                f1_score(*([cui in own for own in side] for side in (truth, given)))
            )

        assert not logged.artifacts
    assert not list(Path.home().rglob("staging/*"))


def test_tensorboard_shows_the_same_and_logging_changes_no_result(cli, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    cli("train", *RUN, "callbacks=weight_averaging", "logger=[wandb,tensorboard]", "out=run")
    cli("train", *RUN, "callbacks=weight_averaging", "out=plain")
    rig.assert_same_run(tmp_path / "run", tmp_path / "plain")
    (logged,), history = offline_runs(tmp_path / "run"), rows(tmp_path / "run/history.csv")
    board = events.EventAccumulator(str(tmp_path / "run/tensorboard")).Reload()
    for row, table, text in zip(
        history,
        logged.tables("samples/by_epoch"),
        board.Tensors("samples/by_epoch/text_summary"),
        strict=True,
    ):
        (point,) = board.Scalars(f"phases/score_{row['phase']}")
        assert point.value == pytest.approx(float(row["val/f1"])) == np.mean([own["f1"] for own in table])
        assert all(own["predicted"] in text.tensor_proto.string_val[0].decode() for own in table)
    assert [len(board.Images(tag)) for tag in board.Tags()["images"]] == [2] * 8
    (labels,) = board.Tensors("labels/scores/text_summary")
    lines = labels.tensor_proto.string_val[0].decode().splitlines()[1:]
    assert [line.split("  ")[2] for line in lines] == [
        row["label"] for row in logged.tables("labels/scores")[0]
    ]


def test_own_data_gives_no_image_and_no_name_by_default(cli, tmp_path, own_data):
    chosen = ["model=tagger", "select=accuracy_hiv_ward7", "callbacks=early_stopping"]
    cli("train", *chosen, *own_data, "logger=[wandb,tensorboard]", "out=run")
    run = tmp_path / "run"
    secrets = [b"hiv_ward7", b"sarcoma", b"reactive", b"JFIF", b"IHDR"]
    assert [secret for secret in secrets if secret in uploadable(run)] == []
    assert not any(b"IHDR" in path.read_bytes() for path in run.glob("tensorboard/*"))
    (logged,), names = offline_runs(run), {row["Sent"]: row["Name"] for row in rows(run / "wandb_names.csv")}
    assert names["choice_1"] == "hiv_ward7" and names["label_1"] == "sarcoma"
    assert logged.summary["best/accuracy_choice_1"] == pytest.approx(
        logged.summary["final/val_accuracy_choice_1"]
    )
    assert {row["label"] for row in logged.tables("labels/scores")[0]} <= names.keys() - {"choice_1"}
    assert [names[f"choice_1: {number}"] for number in (1, 2)] == ["hiv_ward7: clear", "hiv_ward7: reactive"]

    cli("train", *chosen, *own_data, "logger=wandb", "logger.share_images=true", "out=pictures")
    assert [secret for secret in secrets if secret in uploadable(tmp_path / "pictures")] == [b"JFIF"]


def test_a_refit_has_the_same_stand_ins_and_no_validation_score(cli, tmp_path, own_data):
    cli("train", "model=tagger", *own_data, "logger=wandb", "out=run")
    cli("train", "refit=run", "out=refit")
    assert rows(tmp_path / "run/wandb_names.csv") == rows(tmp_path / "refit/wandb_names.csv")
    (logged,) = offline_runs(tmp_path / "refit")
    keys = {*logged.summary, *(key for row in logged.history for key in row)}
    assert "trained_on/val_f1" in keys and not any(
        key.startswith(("val/", "best/", "final/val")) for key in keys
    )


def test_the_checkpoint_is_sent_on_request(cli, tmp_path, own_data):
    asked = ["logger=wandb", "logger.share_checkpoint=true", "out=run"]
    assert "logger.share_text=true" in cli("train", "model=knn", *own_data, *asked, code=2).err
    cli("train", *RUN, *asked)
    (model,) = [own for own in offline_runs(tmp_path / "run")[0].artifacts if own.type == "model"]
    (entry,) = model.manifest.contents
    assert "best" in model.aliases and Path(entry.local_path).is_relative_to(tmp_path / "run")
    assert Path(entry.local_path).read_bytes() == (tmp_path / "run/checkpoints/best.ckpt").read_bytes()
    assert medcap.load(shutil.copy(entry.local_path, "sent.ckpt")).task == "concepts"


def test_wandb_sync_uploads_the_pictures_and_tables_of_a_moved_run(cli, tmp_path, server, monkeypatch):
    cli("train", *RUN, "logger=wandb", "logger.share_checkpoint=true", "out=run")
    shutil.copytree("run", "copy")
    monkeypatch.delenv("WANDB_MODE")
    for name in ("run", "copy"):
        (logged,) = offline_runs(tmp_path / name)
        wanted = [path.read_bytes() for path in logged.files.glob("media/**/*.*")]
        if name == "run":
            wanted.append(Path("run/checkpoints/best.ckpt").read_bytes())
        server.requests.clear(), server.history.clear()
        rig.finish(rig.start("-m", "wandb", "sync", logged.files.parent, WANDB_API_KEY="0" * 40))
        sent = {request.partition(b" ")[2] for request in server.requests}
        assert len(wanted) > 16 and all(content in sent for content in wanted), name
        shutil.rmtree(name)


def test_a_trial_of_the_sweep_file_resumes_as_the_run_that_the_agent_named(cli, tmp_path, monkeypatch):
    sweep = yaml.safe_load((rig.ROOT / "examples/wandb_sweep.yaml").read_bytes())
    values = {key: own.get("max") or own["values"][-1] for key, own in sweep["parameters"].items()}
    *fixed, last = sweep["command"][sweep["command"].index("${program}") + 1 :]
    arguments = [*fixed, *(f"{key}={value}" for key, value in values.items())]
    assert last in cli("train", *fixed, "--loss=weighted", code=2).err
    assert Request(arguments).single()[0]["loss"]["weighted"]
    Path("trial.yaml").write_text(
        yaml.safe_dump({key: {"value": own} for key, own in values.items()}), "utf-8"
    )
    agent = {"SWEEP_ID": "s", "RUN_ID": "abc", "PROJECT": "search", "SWEEP_PARAM_PATH": "trial.yaml"}
    with monkeypatch.context() as patch:
        for name, value in agent.items():
            patch.setenv(f"WANDB_{name}", value)
        assert "W&B failed" not in cli("train", *SMALL, *arguments, "trainer.max_epochs=1", "out=run").err
    cli("train", "resume=run", "trainer.max_epochs=2")
    parts = offline_runs(tmp_path / "run")
    assert [(own.about.run_id, own.about.project) for own in parts] == [("abc", "search")] * 2
    assert all(any(sweep["metric"]["name"] in row for row in own.history) for own in parts)
