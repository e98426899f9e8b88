import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.data.table_sets import write_images
from tests.quick import DATA, QUICK, metrics, rows, weights

TINY = (*DATA, "encoder=tiny")
TAGGER = ("model=tagger", *TINY, "data.batch_size=8", "trainer.max_epochs=2")


@pytest.mark.parametrize("model", ["tagger", "knn", "kernel"])
def test_each_model_looks_at_the_image_and_its_checkpoint_repeats_it(model, cli, tmp_path):
    run, epochs = tmp_path / "run", ["optim.lr=0.02", "trainer.max_epochs=4"] if model == "tagger" else []
    outcome = cli("train", f"model={model}", "encoder=tiny", "data.size=200", *epochs, f"out={run}")
    found = metrics(run)
    assert found["f1"] > found["f1_baseline"] and found["f1_gain_low"] > 0
    assert "the same answer" not in outcome.err
    assert ("holds the training images" in outcome.err) == (model != "tagger")
    if model == "tagger":
        scores = [float(row["val/f1"]) for row in rows(run / "history.csv") if row["val/f1"]]
        assert found["f1"] == pytest.approx(max(scores), abs=1e-5)
    cli("evaluate", f"run={run}", "split=val", "cache=false", f"out={tmp_path / 'same'}")
    assert rows(tmp_path / "same/predictions/val.csv") == rows(run / "predictions/val.csv")
    other = "search=none" if model == "kernel" else "search=expected_f1"
    cli("evaluate", f"run={run}", "split=val", other, f"out={tmp_path / 'other'}")
    assert found["f1"] != metrics(tmp_path / "other")["f1"] > found["f1_baseline"]


@pytest.mark.parametrize("schedule", ["two_phase", "gradual"])
def test_the_tagger_trains_its_encoder(schedule, cli, tmp_path):
    phases = (f"schedule={schedule}", "schedule.unfreeze_epoch=1", "loss=asymmetric")
    cli("train", *TAGGER, *phases, "trainer.precision=bf16-mixed", f"out={tmp_path}/run")
    drifts = [
        float(row["encoder/drift"]) for row in rows(tmp_path / "run/history.csv") if row["encoder/drift"]
    ]
    assert drifts[0] == 0 < drifts[-1]
    assert weights(tmp_path / "run", "last")["head.exponent"] != 3


def test_two_processes_train_the_same_tagger_as_one(cli, tmp_path):
    cli("train", *TAGGER, f"out={tmp_path}/one")
    cli("train", *TAGGER, "trainer=ddp_cpu", "trainer.accumulate_grad_batches=3", f"out={tmp_path}/two")
    torch.testing.assert_close(*(weights(tmp_path / n, "last") for n in ("one", "two")), rtol=1e-2, atol=1e-4)


def test_a_sequence_model_takes_expected_f1(cli, tmp_path):
    cli("train", *QUICK, "search=expected_f1", "search.samples=8", f"out={tmp_path}/run")
    cli("evaluate", f"run={tmp_path}/run", "split=val", f"out={tmp_path}/again")
    assert rows(tmp_path / "again/predictions/val.csv") == rows(tmp_path / "run/predictions/val.csv")
    assert metrics(tmp_path / "run")["f1"] > 0


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("model=tagger task=captions", "task=concepts"),
        ("model=kernel task=captions", "task=concepts"),
        ("model=tagger loss=standard", "loss=bce"),
        ("model=tagger search=beam", "search=expected_f1"),
        ("model=tagger model.thresholds=each", "per_concept"),
        ("model=knn search=greedy", "Leave search= out"),
        ("model=knn model.k=0", "model.k"),
        ("model=kernel model.penalty=0", "model.penalty"),
        ("model=attn_lstm task=captions search=expected_f1", "task=captions"),
    ],
)
def test_what_cannot_work_is_refused(arguments, remedy, cli, tmp_path):
    assert remedy in cli("train", *arguments.split(), *TINY, f"out={tmp_path}/run", code=2).err


def test_cross_validation_scores_each_pooled_image_once_and_no_test_image(cli, tmp_path):
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts/cross_validate.py"))["main"]
    arguments = [*DATA, "data.folds=2", "recipes=[model=prior,model=knn encoder=tiny]", f"out={tmp_path}/cv"]
    assert script(arguments) == 0
    summary = json.loads((tmp_path / "cv/summary.json").read_text(encoding="utf-8"))
    cli("train", "model=prior", *DATA, "train_sample=1000", f"out={tmp_path}/plain")
    pooled = [row["ID"] for split in ("train", "val") for row in rows(tmp_path / f"plain/truth/{split}.csv")]
    means = []
    for name in ("prior", "knn"):
        folds = list(tmp_path.glob(f"cv/{name}-*/fold*/held_out"))
        assert sorted(row["ID"] for fold in folds for row in rows(fold / "truth/test.csv")) == sorted(pooled)
        found = [metrics(fold, "test") for fold in folds]
        means.append(np.average([own["f1"] for own in found], weights=[own["images"] for own in found]))
    assert summary["recipes"]["model=knn encoder=tiny"]["gap"][0] == pytest.approx(means[1] - means[0])
    assert script(arguments) == 0  # Finished folds are not run again, which would be refused.


def test_a_model_that_calls_every_study_normal_says_so(cli, tmp_path):
    images = write_images(tmp_path / "images", [f"{n}.png" for n in range(12)])
    lines = [
        f"{n},{'Fracture' * (n == 0)}{'Cyst' * (n == 9)},{'train' if n < 9 else 'val'}" for n in range(12)
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["id,labels,split", *lines]), encoding="utf-8")
    data = ("data=table", f"data.labels={tmp_path}/labels.csv", f"data.images={images}")
    trained = cli("train", "model=tagger", "encoder=tiny", "optim.lr=0", *data, f"out={tmp_path}/run")
    assert "Every image got the same answer" in trained.err
    said = cli("predict", f"run={tmp_path}/run", f"input={images}", f"out={tmp_path}/p.csv", "explain=true")
    assert "because every answer is empty" in said.err
