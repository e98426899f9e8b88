import math

import pytest
import torch
import yaml

from medcap.cli.overrides import protect
from medcap.config.compose import choices, compose_config
from medcap.training.settings import TrainerSettings
from tests.e2e.cluster import rig

NEEDS_DOWNLOAD = ("pretrained_lm", "vlm", "word_guided")  # They hold a pretrained language model.
MODELS = [name for name in choices()["model"] if name not in NEEDS_DOWNLOAD]
GPUS = torch.cuda.device_count()


def train_briefly(cli, run, model, *arguments):
    parts = []
    if model == "concept_guided":
        for task, part in (("captions", "nic"), ("concepts", "tagger")):
            train_briefly(cli, run.with_name(task), part, f"task={task}", *arguments)
            parts.append(f"model.{task}_run={run.with_name(task)}")
    config = compose_config(protect([f"model={model}", *parts]))
    small = [*parts, "data.size=48", "data.limit=12", "trainer.max_epochs=1"]
    small += ["encoder=tiny"] if config["encoder"] else []
    small += ["search.max_length=4"] if "max_length" in (config["search"] or {}) else []
    small += ["schedule=end_to_end"] if config["schedule"] else []
    cli("train", f"model={model}", *small, *arguments, f"out={run}")
    assert yaml.safe_load((run / "metrics.json").read_bytes())["val"]["images"] > 0
    if not config["schedule"]:
        return None
    (epoch,) = rig.rows(run / "history.csv")
    assert all(math.isfinite(float(value)) for key, value in epoch.items() if key.startswith("loss/"))
    assert all(value.float().isfinite().all() for value in rig.weights(run).values())
    return float(epoch["loss/total"])


@pytest.mark.parametrize("model", MODELS)
def test_each_model_trains_in_bf16_on_the_cpu(cli, tmp_path, model):
    half = train_briefly(cli, tmp_path / "half", model, "trainer=cpu", "trainer.precision=bf16-mixed")
    if half is not None:
        full = train_briefly(cli, tmp_path / "full", model, "trainer=cpu")
        assert half == pytest.approx(full, rel=0.05)
        pairs = zip(*(rig.weights(tmp_path / name).values() for name in ("half", "full")), strict=True)
        assert not all(torch.equal(*pair) for pair in pairs), "bf16 was not used"


@pytest.mark.parametrize(("supported", "precision"), [(True, "bf16-mixed"), (False, "16-mixed")])
def test_the_default_precision_follows_the_device(monkeypatch, supported, precision):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: supported)
    settings = TrainerSettings(**compose_config([])["trainer"])
    assert settings.precision_on(torch.device("cuda", 0)) == precision
    assert settings.precision_on(torch.device("cpu")) == "32-true"


@pytest.mark.gpu
@pytest.mark.skipif(GPUS < 1, reason="there is no CUDA device")
@pytest.mark.parametrize("precision", ["16-mixed", "bf16-mixed"])
@pytest.mark.parametrize("model", MODELS)
def test_each_model_trains_in_half_precision_on_a_gpu(cli, tmp_path, model, precision):
    if precision == "bf16-mixed" and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this GPU has no bf16")
    train_briefly(cli, tmp_path / "run", model, "trainer=gpu", f"trainer.precision={precision}")


@pytest.mark.gpu
@pytest.mark.skipif(GPUS < 2, reason="NCCL needs two CUDA devices")
def test_two_gpus_over_nccl_match_one(cli, tmp_path):
    common = ["train", *rig.SMALL, *rig.TWO_PHASES, "schedule.fixed_statistics=true", "decoder.dropout=0"]
    common += ["optim=sgd_2017", "data.batch_size=7", "trainer.max_epochs=2", "trainer.precision=32"]
    cli(*common, "trainer=gpu", "out=one")
    cli(*common, "trainer=ddp", "trainer.devices=2", "out=two")
    torch.testing.assert_close(
        rig.weights(tmp_path / "two"), rig.weights(tmp_path / "one"), rtol=0, atol=1e-3
    )
    first, second = (report["state"] for report in rig.rank_reports(tmp_path / "two"))
    for key in (key for key in first if key.startswith("encoder.")):
        assert torch.equal(first[key].cpu(), second[key].cpu()), key
