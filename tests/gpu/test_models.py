"""Every model through the real commands, on the simulated GPU."""

import math

import pytest
import torch
from PIL import Image
from pytorch_lightning import Callback

import medcap
from medcap.cli.overrides import protect
from medcap.config.compose import choices, compose_config
from medcap.jobs.plan import Plan
from medcap.scoring import ScoreRules, bertscore, per_image
from medcap.training import optimisation
from tests.gpu.simulated import simulated_gpu
from tests.quick import DATA, SMALL_DECODER, rows

WAITS_IN_A_STEP = {"attn_lstm": 2, "nic": 2, "transformer": 2, "tagger": 1, "pretrained_lm": 10}
"""One reads the loss, and one the lengths. transformers adds two for each group of lengths."""
SMALL = {
    "attn_lstm": (*SMALL_DECODER, "search.max_length=3"),
    "nic": (*SMALL_DECODER, "search.max_length=3", "task=captions"),
    "transformer": ("decoder.hidden_size=16", "search.max_length=3"),
    "pretrained_lm": ("search.max_length=3",),
}
FITTED = ("prior", "knn", "kernel", "phrases", "claims")
HALF = {"32": None, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}
IMAGES = [Image.linear_gradient("L"), Image.radial_gradient("L")]


class CountingWaits(Callback):
    def on_train_batch_start(self, *unused):
        gpu = torch.overrides._get_current_function_mode()
        gpu.by_step = [*getattr(gpu, "by_step", ()), gpu.waits.copy()]


def train(cli, run, model, *arguments):
    small = ["data.limit=12", "data.workers=0", *DATA, *SMALL.get(model, ())]
    small += [] if model in ("prior", "concept_guided") else ["encoder=tiny"]
    small += ["data.batch_size=4"] if model in WAITS_IN_A_STEP else []
    cli("train", f"model={model}", *small, *arguments, f"out={run}")


def assert_predicts_as_on_a_cpu(run):
    """Also that a checkpoint from a GPU opens with none."""
    wanted = medcap.load(run, device="cpu").predict(IMAGES, explain=True)
    with simulated_gpu():
        model = medcap.load(run, device="gpu")
        assert all(buffer.is_cuda for buffer in model.predictor.buffers())
        found = model.predict(IMAGES, explain=True)
    for ours, theirs in zip(found, wanted, strict=True):
        assert (ours.answer, len(ours.evidence)) == (theirs.answer, len(theirs.evidence))
        assert ours.confidences == pytest.approx(theirs.confidences, abs=1e-3)


def test_no_model_is_left_out():
    assert set(choices()["model"]) == {*WAITS_IN_A_STEP, *FITTED, "concept_guided", "vlm"}


@pytest.mark.parametrize("precision", HALF)
@pytest.mark.parametrize("model", WAITS_IN_A_STEP)
def test_both_phases_train_with_few_waits(cli, tmp_path, request, model, precision):
    arguments = ["trainer=gpu", f"trainer.precision={precision}", "trainer.max_epochs=2"]
    arguments += ["schedule=two_phase", "schedule.unfreeze_epoch=1"]
    arguments += [f"+callbacks.waits._target_={__name__}.CountingWaits"]
    if model == "pretrained_lm":
        arguments.append(f"decoder.name={request.getfixturevalue('language_model')}")
    with simulated_gpu() as gpu:
        train(cli, tmp_path / "run", model, *arguments)
    assert all(math.isfinite(float(row["loss/total"])) for row in rows(tmp_path / "run/history.csv"))
    assert set().union(*gpu.dtypes.values()) - {torch.float32} == {HALF[precision]} - {None}
    # An epoch's first step also logs its gradients. fp16's scaler reads whether they overflowed.
    frozen, end_to_end = (gpu.by_step[step + 1] - gpu.by_step[step] for step in (1, 4))
    most = WAITS_IN_A_STEP[model] + (precision == "16-mixed")
    assert 0 < frozen.total() <= most, frozen
    assert end_to_end.total() <= most + 1, end_to_end  # The encoder checks its features' range.
    if precision == "32":
        assert_predicts_as_on_a_cpu(tmp_path / "run")


@pytest.mark.parametrize("model", SMALL)
def test_every_decoder_trains_on_its_score(cli, tmp_path, request, model):
    first, run, own = tmp_path / "first", tmp_path / "run", ["trainer.max_epochs=1"]
    if model == "pretrained_lm":
        own.append(f"decoder.name={request.getfixturevalue('language_model')}")
    train(cli, first, model, "trainer=cpu", *own)
    further = "loss=self_critical", f"init.model={first}", "trainer=gpu", "trainer.precision=bf16-mixed"
    with simulated_gpu():
        train(cli, run, model, *own, *further, "loss.samples=16")
    assert float(rows(run / "history.csv")[0]["gradient_norm/decoder"]) > 0


@pytest.mark.parametrize("model", FITTED)
def test_a_model_with_no_steps_fits_as_on_a_cpu(cli, tmp_path, model):
    train(cli, tmp_path / "cpu", model, "trainer=cpu")
    with simulated_gpu():
        train(cli, tmp_path / "gpu", model, "trainer=gpu")
    assert rows(tmp_path / "gpu/predictions/val.csv") == rows(tmp_path / "cpu/predictions/val.csv")
    assert_predicts_as_on_a_cpu(tmp_path / "gpu")


def test_models_made_of_other_runs(cli, tmp_path):
    nic, knn, kernel, guided, ensemble = (
        tmp_path / name for name in ("nic", "knn", "kernel", "guided", "both")
    )
    train(cli, nic, "nic", "trainer=cpu", "trainer.max_epochs=1")
    with simulated_gpu():
        train(cli, knn, "knn")
        train(cli, kernel, "kernel")
        members = f"model.captions_run={nic}", f"model.concepts_run={kernel}"
        train(cli, guided, "concept_guided", *members, "search.max_length=3")
        cli("ensemble", f"runs=[{knn},{kernel}]", f"out={ensemble}")
    assert_predicts_as_on_a_cpu(guided)
    assert_predicts_as_on_a_cpu(ensemble)


@pytest.mark.parametrize(("kind", "precision"), [("llava", "32"), ("qwen3_vl", "bf16-mixed")])
def test_a_vision_language_model(cli, tmp_path, kind, precision):
    from tests.vision_language_models import save_vlm

    arguments = ["model=vlm", f"decoder.name={save_vlm(tmp_path / kind, kind)}", "model.examples=1", *DATA]
    arguments += ["data.limit=4", "data.workers=0", "search.max_length=3", "trainer.max_epochs=1"]
    with simulated_gpu() as gpu:
        cli("train", *arguments, "trainer=gpu", f"trainer.precision={precision}", f"out={tmp_path / 'run'}")
    assert gpu.dtypes["linear"] - {torch.float32} == {HALF[precision]} - {None}
    assert_predicts_as_on_a_cpu(tmp_path / "run")


@pytest.mark.parametrize("model", ["vlm", "pretrained_lm"])
def test_gemma_3_never_runs_in_fp16(cli, tmp_path, monkeypatch, model):
    from tests.language_models import save_language_model
    from tests.vision_language_models import save_vlm

    if model == "vlm":
        parts = [f"decoder.name={save_vlm(tmp_path / 'base', 'gemma3')}"]
    else:
        parts = [f"decoder.name={save_language_model(tmp_path / 'base', 'gemma3_text')}", "encoder=tiny"]
    arguments = [f"model={model}", *parts, *DATA, "data.limit=4", "data.workers=0", "search.max_length=3"]
    arguments += ["trainer.max_epochs=1", "trainer=gpu", f"out={tmp_path / 'run'}"]
    with simulated_gpu() as gpu, monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "is_bf16_supported", lambda **unused: False)
        assert "in fp16" in cli("train", *arguments, "trainer.precision=16-mixed", code=2).err
        if model == "vlm":  # The simulated GPU cannot run the vmap that makes this model's attention mask.
            plan = Plan(compose_config(protect(arguments)))
            assert plan.trainer.precision_on(plan.trainer.device()) == "32-true"
            assert plan.config["decoder"]["dtype"] == "float32"
        else:
            cli("train", *arguments)
            assert gpu.dtypes["linear"] == {torch.float32}


def test_a_run_moves_between_a_cpu_and_a_gpu(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(optimisation, "FEWEST_FUSED", 1)
    train(
        cli,
        run := tmp_path / "run",
        "attn_lstm",
        "trainer=cpu",
        "trainer.max_epochs=1",
        "optim.clip_norm=1",
        "decoder.dropout=0",
        "codec=concepts",
    )
    with simulated_gpu() as gpu:
        cli("train", f"resume={run}", "trainer=gpu", "trainer.precision=16-mixed", "trainer.max_epochs=2")
    assert torch.float16 in gpu.dtypes["linear"]
    cli("train", f"resume={run}", "trainer=cpu", "trainer.precision=32", "trainer.max_epochs=3")
    first, second, third = (float(row["loss/total"]) for row in rows(run / "history.csv"))
    assert first > second > third


@pytest.mark.parametrize(("device", "takes_gpu"), [("cpu", False), ("cuda:0", True), (None, True)])
def test_bertscore_runs_where_it_is_told_and_then_leaves_the_gpu(tmp_path, device, takes_gpu):
    from tests.e2e.test_bertscore import save_bert

    folder, pair = str(save_bert(tmp_path)), ([("a mass",)], ["a cyst"])
    wanted = per_image("bertscore", *pair, rules=ScoreRules(2024, folder, 1, "cpu"))
    bertscore._load.cache_clear()
    with simulated_gpu() as gpu:
        found = per_image("bertscore", *pair, rules=ScoreRules(2024, folder, 1, device))
        model = bertscore._load(folder, 1)._model
        assert model.device.type == "cpu" and not model.use_kernels
    assert found == pytest.approx(wanted) and bool(gpu.dtypes) == takes_gpu


def test_no_command_takes_the_gpu_for_bertscore_when_told_to_use_the_cpu(cli, tmp_path):
    from tests.e2e.test_bertscore import save_bert

    folder, run = save_bert(tmp_path / "bert_uncased_L-2_H-128_A-2"), tmp_path / "run"
    with simulated_gpu() as gpu:
        train(
            cli, run, "knn", "trainer=cpu", "task=captions", "select=bertscore", f"bertscore_model={folder}"
        )
        cli("evaluate", f"run={run}", "device=cpu", "trust=true")
        cli("report", f"runs={run}", f"out={tmp_path / 'report.html'}", "device=cpu", "trust=true")
    assert not gpu.dtypes
