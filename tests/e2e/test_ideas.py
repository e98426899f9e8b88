"""A new idea takes effect from outside the package, or is refused by name."""

import math
import sys
from pathlib import Path

import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

import medcap
from medcap import api
from tests.quick import DATA, QUICK, metrics, rows, same, weights

IDEAS = "tests.e2e.ideas"
TWO_PHASE = ("schedule=two_phase_2017", "schedule.unfreeze_epoch=1", "schedule.lr=0.0002")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def steps():
    """Each optimiser step's rates and resulting weights, as PyTorch saw them."""
    seen = []

    def note(optimiser, *unused):
        groups = optimiser.param_groups
        seen.append(([group["lr"] for group in groups], [p.detach().clone() for p in groups[0]["params"]]))

    hook = register_optimizer_step_post_hook(note)
    yield seen
    hook.remove()


def column(name, run="run"):
    return [float(row[name]) if row.get(name) else None for row in rows(f"{run}/history.csv")]


def test_a_cosine_schedule_multiplies_both_phases_rates(cli, steps):
    cli("train", *QUICK, *TWO_PHASE, "lr_scheduler=cosine", "lr_scheduler.warmup=0.25", "out=run")
    factors = [0.5, 1] + [(1 + math.cos(math.pi * step / 6)) / 2 for step in range(6)]
    phases = 4 * [(0.001, 0)] + 4 * [(0.0002, 0.0002)]
    for (rates, _), factor, (decoder, encoder) in zip(steps, factors, phases, strict=True):
        assert rates == pytest.approx([decoder * factor, *3 * [encoder * factor]])


@pytest.mark.parametrize(
    ("scheduler", "rates"),
    [
        ("lr_scheduler=step lr_scheduler.step_size=1 optim.halve_every=2", [8, 4, 1, 0.5]),
        ("lr_scheduler=plateau lr_scheduler.patience=0 +lr_scheduler.threshold=1e9", [8, 8, 4, 2]),
        (
            "+lr_scheduler._target_=torch.optim.lr_scheduler.ExponentialLR +lr_scheduler.gamma=0.25",
            [8, 2, 0.5, 0.125],
        ),
    ],
)
def test_schedulers_that_step_each_epoch(cli, scheduler, rates):
    tagger = (*DATA, "model=tagger", "encoder=tiny", "optim.lr=0.008", "trainer.max_epochs=4")
    cli("train", *tagger, *scheduler.split(), "out=run")
    assert column("schedule/lr_decoder") == pytest.approx([rate / 1000 for rate in rates])


@pytest.mark.parametrize(
    ("arguments", "key"),
    [
        ((*QUICK, f"loss._target_={IDEAS}.TemperedLoss"), "loss_parts.log_temperature"),
        (
            (
                *DATA,
                "encoder=tiny",
                "model=tagger",
                "trainer.max_epochs=2",
                f"loss._target_={IDEAS}.ShiftedLoss",
            ),
            "loss.shift",
        ),
    ],
)
def test_a_loss_learns_its_parameter_and_a_later_run_starts_from_it(cli, arguments, key):
    cli("train", *arguments, "keep=last", "out=run")
    learnt = torch.load("run/checkpoints/best.ckpt")["module_state"][key]
    assert abs(learnt) > 1e-3 and column("gradient_norm/loss")[0] > 0
    assert api.build(*arguments, "init.model=run")[0].state_dict()[key] == learnt


def test_a_callback_logs_its_own_value(cli):
    cli("train", *QUICK, f"+callbacks.mine._target_={IDEAS}.CountSteps", "out=run")
    assert column("mine/steps") == [4, 8]


@pytest.mark.parametrize("model", [QUICK, (*DATA, "encoder=tiny", "model=tagger", "data.batch_size=8")])
def test_the_checkpoint_holds_the_weights_that_lightning_averaged(cli, steps, model):
    averaging = "+callbacks.mean._target_=pytorch_lightning.callbacks.WeightAveraging"
    cli("train", *model, averaging, "optim.lr=0.02", "trainer.max_epochs=2", "keep=last", "out=run")
    predictor = medcap.load("run").predictor
    trained = [value for name, value in predictor.named_parameters() if not name.startswith("encoder.")]
    means = [torch.stack(values).mean(0) for values in zip(*(weights for _, weights in steps), strict=True)]
    torch.testing.assert_close(trained, means)
    assert metrics("run")["f1"] == pytest.approx(column("val/f1")[-1])


@pytest.mark.parametrize(
    ("arguments", "ends", "validated"),
    [
        ("+trainer.limit_train_batches=3", [3, 6, 9], [True] * 3),
        ("+trainer.max_steps=6", [4, 6], [True] * 2),
        ("+trainer.check_val_every_n_epoch=2", [4, 8, 12], [False, True, True]),
        ("+trainer.fast_dev_run=true", [1], [True]),
        (
            "+trainer.num_sanity_val_steps=2 +trainer.val_check_interval=0.5 +trainer.strategy=ddp",
            [4, 8, 12],
            [True] * 3,
        ),
        ("optim.lr=0 callbacks=early_stopping callbacks.early_stopping.patience=1", [4, 8], [True] * 2),
    ],
)
def test_trainer_arguments_take_effect_and_the_last_step_is_validated(cli, steps, arguments, ends, validated):
    cli("train", *QUICK, "trainer.max_epochs=3", "keep=last", *arguments.split(), "out=run")
    assert column("step") == ends and [score is not None for score in column("val/f1")] == validated
    assert same(weights("run"), weights("run", "last"))
    cli("train", "resume=run")
    assert len(steps) == ends[-1]


def test_lightnings_profiler_and_checkpoints_write_into_the_run(cli):
    saving = ["_target_=pytorch_lightning.callbacks.ModelCheckpoint", "monitor=val/f1", "save_last=true"]
    profiling = ["_target_=pytorch_lightning.profilers.SimpleProfiler", "filename=times"]
    cli(
        "train",
        *QUICK,
        *(f"+callbacks.own.{a}" for a in saving),
        *(f"+trainer.profiler.{a}" for a in profiling),
        "out=run",
    )
    assert "run_training_batch" in Path("run/fit-times.txt").read_text(encoding="utf-8")
    assert medcap.load(next(Path("run/checkpoints/lightning").glob("epoch*"))).task == "concepts"


def test_a_second_optimiser_group_has_its_own_rate(cli):
    cli("train", *QUICK, *TWO_PHASE, f"model.module={IDEAS}.StillEmbeddings", "keep=last", "out=run")
    first = api.build(*QUICK)[0].predictor.decoder.named_parameters()
    still = [name for name, value in first if torch.equal(value, weights("run")[f"decoder.{name}"])]
    assert still == ["embedding.weight"] and column("schedule/lr_embedding") == [0, 0]


def test_a_subclass_brings_its_own_optimiser_and_scheduler(cli, steps):
    own = f"model.module={IDEAS}.OwnOptimiser"
    cli("train", *QUICK, *TWO_PHASE, own, "out=run")
    assert [steps[0][0], steps[4][0]] == [pytest.approx([0.001, 0]), pytest.approx([0.0001, 0.00005])]
    assert "which is frozen" in cli("train", *QUICK, own, "out=frozen", code=2).err


ENCODER = """
from medcap.models import TinyEncoder
from edited_helper import finish

class Edited(TinyEncoder):
    def __init__(self, weights, **settings):
        super().__init__(**settings)
        self.weights = weights

    def extract(self, pixels):
        return {kind: finish(value * 1.0) * self.weights[0] for kind, value in super().extract(pixels).items()}
"""


@pytest.mark.parametrize("edit", ["nothing", "class", "helper", "setting"])
def test_an_edited_encoder_is_not_served_its_old_features(cli, monkeypatch, edit):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(Path.cwd())
    for run, edited in (("before", None), ("after", edit)):
        Path("edited_encoder.py").write_text(
            ENCODER.replace("1.0", "2.0" if edited == "class" else "1.0"), "utf-8"
        )
        helper = f"SCALE = {2 if edited == 'helper' else 1}\ndef finish(x):\n    return x * SCALE"
        Path("edited_helper.py").write_text(helper, "utf-8")
        own = [
            "encoder._target_=edited_encoder.Edited",
            f"+encoder.weights=[{2 if edited == 'setting' else 1}]",
        ]
        said = cli("train", *QUICK, *own, "trainer.max_epochs=1", "cache_dir=cache", f"out={run}")
        del sys.modules["edited_encoder"], sys.modules["edited_helper"]
    assert ("Caching features" in said.err) == (edit != "nothing")
    (key,) = (key for key in weights("before", prefix="decoder.") if key.endswith("mean"))
    torch.testing.assert_close(
        weights("after")[key], weights("before")[key] * (1 if edit == "nothing" else 2)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("+trainer.limit_train_batchs=1", "Did you mean 'limit_train_batches'"),
        ("trainer.limit_train_batches=1", "+trainer.limit_train_batches=1"),
        ("+trainer.limit_val_batches=0", "no best.ckpt"),
        ("+trainer.overfit_batches=1", "overfit_batches cannot work"),
        ("+trainer.logger=false", "trainer.logger cannot work"),
        ("+trainer.strategy=ddp_spawn", "ddp_spawn cannot work"),
        ("+trainer.strategy=fsdp", "fsdp"),
        (
            "+callbacks.a._target_=pytorch_lightning.callbacks.BackboneFinetuning",
            "BackboneFinetuning cannot work",
        ),
        (
            "+callbacks.a._target_=pytorch_lightning.callbacks.StochasticWeightAveraging +callbacks.a.swa_lrs=0.1",
            "Use Lightning's",
        ),
        ("+callbacks.a._target_=collections.Counter", "subclass of pytorch_lightning's Callback"),
        ("+callbacks.a._target_=no.Such", "no.Such"),
        ("+callbacks.a.patience=1", "callbacks.a names no class"),
        ("lr_scheduler=cosine lr_scheduler.warmup=2", "warmup must be"),
        ("logger=[wandb,tensorbord]", "Did you mean 'tensorboard'"),
        ("+logger.projekt=a", "logger.projekt"),
        (f"model.module={IDEAS}.Forgetful", "must call super().on_validation_epoch_end"),
        ("data.workers=1000", "data.workers"),
        ("trainer.devices=100000", "256"),
        ("-m seed=range(1000000000)", "10,000 jobs"),
        ("optim.lr=nan", "optim.lr=nan"),
    ],
)
def test_what_cannot_work_is_refused_by_name_before_any_data_is_read(cli, arguments, message):
    assert message in cli("train", *QUICK, *arguments.split(), "cache_dir=cache", code=2).err
    assert not list(Path().iterdir())
