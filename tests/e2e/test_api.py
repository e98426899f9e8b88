"""medcap from Python, and its modules under Lightning's own Trainer."""

import json
import logging
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint

import medcap
from medcap import MedcapError, api
from medcap.data import Demo
from tests.quick import DATA, QUICK, SMALL_DECODER, metrics, rows, weights

MODELS = {
    "attn_lstm": ("loss=weighted", "search.max_length=6", *SMALL_DECODER),
    "nic": ("optim.clip_norm=0.5", "search.max_length=6", *SMALL_DECODER),
    "transformer": ("decoder.hidden_size=16", "search.max_length=6", "lr_scheduler=cosine"),
    "tagger": (),
}
SCHEDULES = {
    "frozen": (),
    "two_phase": ("schedule=two_phase", "schedule.unfreeze_epoch=1", "schedule.lr=0.003"),
}
pytestmark = pytest.mark.filterwarnings("ignore::lightning_fabric.utilities.warnings.PossibleUserWarning")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("model", MODELS)
def test_a_stock_trainer_ends_with_the_commands_weights(cli, model, schedule):
    arguments = (
        f"model={model}",
        *MODELS[model],
        *SCHEDULES[schedule],
        *DATA,
        "encoder=tiny",
        "data.batch_size=8",
    )
    stopping = (
        "callbacks=early_stopping",
        "callbacks.early_stopping.patience=2",
        "+callbacks.early_stopping.min_delta=1",
    )
    cli("train", *arguments, *stopping, "trainer.max_epochs=8", "keep=last", "out=run")
    cli("evaluate", "run=run", "out=tested")

    module, data = api.build(*arguments)
    trainer = Trainer(max_epochs=8, accelerator="cpu", callbacks=[EarlyStopping("val/f1", 1, 2, mode="max")])
    trainer.fit(module, datamodule=data)
    assert trainer.current_epoch == len(rows("run/history.csv")) == 3
    assert module.state.phase == ("frozen" if schedule == "frozen" else "end_to_end")
    torch.testing.assert_close(dict(module.predictor.state_dict()), weights("run"), rtol=0, atol=1e-5)

    (scores,) = trainer.test(module, datamodule=data)
    assert scores["test/f1"] == pytest.approx(metrics("tested", "test")["f1"])
    predicted = {
        p.id: ";".join(p.concepts) for batch in trainer.predict(module, datamodule=data) for p in batch
    }
    assert predicted == {row["ID"]: row["CUIs"] for row in rows("tested/predictions/test.csv")}
    assert api.evaluate(api.save(module, "model.ckpt"), "out=saved") == {"test": metrics("tested", "test")}


@pytest.mark.parametrize("every", [{"every_n_train_steps": 6}, {"every_n_epochs": 2}])
def test_lightnings_own_checkpoint_resumes_under_a_stock_trainer(every):
    def fit(start):
        module, data = api.build(*QUICK[:-1], *SCHEDULES["two_phase"], "augment=light")
        saving = ModelCheckpoint("saved", save_top_k=-1, **every)
        trainer = Trainer(max_epochs=3, accelerator="cpu", callbacks=[saving], logger=False)
        trainer.fit(module, data.train_dataloader(), data.val_dataloader(), ckpt_path=start)
        return module

    unbroken = fit(None)
    resumed = fit(sorted(Path("saved").iterdir())[0])
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)
    assert resumed.state.scores == unbroken.state.scores


def test_functions_return_values_print_nothing_and_leave_the_process_as_it_was(capfd, cache_home):
    def process():
        logger = logging.getLogger("medcap")
        return torch.get_rng_state().tolist(), list(sys.argv), logger.level, list(logger.handlers)

    before = process()
    run, again = (api.train(*QUICK, f"out={name}") for name in ("run", "again"))
    assert run.path == Path("run").absolute() and run.history == again.history and len(run.history) == 2
    assert run.metrics == json.loads(Path("run/metrics.json").read_bytes()) == api.evaluate(run, "split=val")
    files = "truth=run/truth/val.csv", "predictions=run/predictions/val.csv"
    assert api.score(*files)["f1"] == run.metrics["f1"] == run.metrics["val"]["f1"]
    image = Demo(size=48, seed=0).load(cache_home).splits["test"][0].images[0].path
    assert run.model.predict([image]) == medcap.load(run).predict([image])
    sweep = api.train("-m", *DATA, "model=prior", "data.limit=2,8", "out=sweep")
    assert sweep.complete and [job.metrics["f1"] for job in sweep.runs] == sorted(
        (j.value for j in sweep.jobs), reverse=True
    )
    assert process() == before and capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: api.train("modle=nic"), "Did you mean 'model'"),
        (lambda: api.train(["model=nic"]), "its own string"),
        (lambda: api.train("--cfg"), "only print"),
        (lambda: api.build("model=knn"), "no gradient step"),
        (lambda: api.evaluate("nowhere"), "no run folder"),
        (lambda: api.score("truth=a.csv"), "Missing predictions="),
        (lambda: api.save(torch.nn.Linear(1, 1), "a.ckpt"), "not a Linear"),
    ],
)
def test_a_mistake_raises(call, message):
    with pytest.raises(MedcapError, match=message):
        call()


def test_saving_replaces_only_a_model_that_was_saved_before():
    module, run = api.build(*QUICK)[0], api.train(*DATA, "model=prior", "out=run")
    Path("labels.csv").write_text("image,labels", encoding="utf-8")
    for path in ("labels.csv", run.path / "checkpoints/best.ckpt"):
        before = Path(path).read_bytes()
        with pytest.raises(MedcapError, match="Choose another name"):
            api.save(module, path)
        assert Path(path).read_bytes() == before
    assert api.save(module, "model.ckpt") == api.save(module, "model.ckpt")


UNCHANGED = """
import gc, importlib, os, pkgutil, sys, warnings
import matplotlib, pydicom, pytorch_lightning, scipy.sparse, scipy.special, timm, torch, hydra, pooch
from PIL import Image
def process():
    return gc.get_threshold(), Image.MAX_IMAGE_PIXELS, list(warnings.filters), list(sys.meta_path), dict(os.environ)
before = process()
import medcap
for found in pkgutil.walk_packages(medcap.__path__, "medcap."):
    importlib.import_module(found.name)
assert process() == before, [(a, b) for a, b in zip(process(), before) if a != b]
"""


def test_importing_medcap_leaves_the_process_as_it_was():
    done = subprocess.run([sys.executable, "-c", UNCHANGED], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
