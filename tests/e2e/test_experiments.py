"""The published runs: their settings are the papers', and each of them trains."""

import pytest
import torch

from medcap.config.compose import compose_config
from tests.quick import DATA, SMALL_DECODER, metrics, rows, same, weights


def settings(experiment, *overrides):
    config = compose_config([f"experiment={experiment}", *overrides])
    flat = {
        f"{k}.{name}": v for k, node in config.items() if isinstance(node, dict) for name, v in node.items()
    }
    return flat | {
        key: value for key, value in config.items() if not isinstance(value, dict) and key != "name"
    }


def differences(experiment, base, *overrides):
    ours, theirs = settings(experiment, *overrides), settings(base)
    return {key: value for key, value in ours.items() if theirs.get(key, ...) != value and "init." not in key}


def test_model_a_is_the_2019_papers():
    expected = {
        "task": "concepts",
        "encoder.name": "vgg16.tv_in1k",
        "encoder.pretrained": True,
        "encoder.layer": "features.23",
        "encoder.image_size": 224,
        "decoder.hidden_size": 1024,
        "decoder.embedding_size": 512,
        "decoder.gate": True,
        "decoder.dropout": 0,
        "decoder.standardise": False,
        "decoder.channel_dropout": 0,
        "decoder.prior_bias": False,
        "codec.order": "file",
        "codec.max_concepts": 19,
        "codec.min_count": 1,
        "loss.per": "image",
        "loss.weighted": False,
        "search._target_": "medcap.search.GreedySearch",
        "search.max_length": 19,
        "search.no_repeat_ngram": 0,
        "schedule._target_": "medcap.training.Frozen",
        "optim._target_": "torch.optim.Adam",
        "optim.lr": 1e-4,
        "optim.clip_norm": None,
        "augment": None,
        "data.batch_size": 125,
        "trainer.max_epochs": 20,
        "keep": "last",
    }
    found = settings("cradle_a")
    assert {key: found[key] for key in expected} == expected
    assert all(found[f"loss.lambda{n}"] > 0 for n in (1, 2, 3))


@pytest.mark.parametrize(
    ("model", "change"),
    [
        ("b", {"decoder.embedding_size": 300}),
        ("c", {"decoder.hidden_size": 512}),
        ("d", {"loss.weighted": True}),
        ("e", {"loss.lambda1": 0, "loss.lambda2": 0, "loss.lambda3": 0}),
        ("f", {"decoder.gate": False}),
    ],
)
def test_models_b_to_f_differ_from_a_in_one_way(model, change):
    assert differences(f"cradle_{model}", "cradle_a") == change


@pytest.mark.parametrize("model", "abcdef")
def test_models_a_to_f_train_on_random_vgg16(cli, tmp_path, model):
    random = ("encoder.pretrained=false", "data.size=12", "data.limit=2", "trainer.max_epochs=2")
    cli("train", f"experiment=cradle_{model}", *random, f"out={tmp_path}")
    first, second = (float(row["loss/total"]) for row in rows(tmp_path / "history.csv"))
    assert second < first
    assert metrics(tmp_path)["concepts_max"] <= 19


def test_det1_is_the_2017_papers():
    expected = {
        "task": "concepts",
        "encoder.name": "inception_v3.tv_in1k",
        "encoder.resize": 324,
        "encoder.image_size": 299,
        "augment.flip": True,
        "augment.brightness": 32 / 255,
        "augment.saturation": 0.5,
        "augment.contrast": 0.5,
        "augment.hue": 0.032,
        "decoder.source": "logits",
        "decoder.embedding_size": 1024,
        "decoder.hidden_size": 1024,
        "decoder.layers": 1,
        "decoder.dropout": 0,
        "decoder.init_range": 0.08,
        "codec.order": "file",
        "loss.per": "token",
        "optim._target_": "torch.optim.SGD",
        "optim.lr": 1,
        "optim.halve_every": 8,
        "optim.clip_norm": 5,
        "search.width": 3,
        "search.max_length": 50,
        "search.length_penalty": 0,
        "search.no_repeat_ngram": 0,
        "data.batch_size": 16,
        "trainer.max_epochs": round(958_069 / 10_284),
        "train_sample": 10_000,
        "keep": "last",
    }
    found = settings("det1")
    assert {key: found[key] for key in expected} == expected


def test_the_other_2017_runs_differ_as_the_paper_says():
    det2, pred1 = differences("det2", "det1", "init.model=run"), differences("pred1", "det1")
    assert (det2["schedule.unfreeze_epoch"], det2["schedule.lr"]) == (0, 1e-5)
    assert (det2["schedule._target_"], det2["schedule.fixed_statistics"]) == (
        "medcap.training.TwoPhase",
        False,
    )
    assert det2["trainer.max_epochs"] == round(2_658_763 / 10_284)
    assert (pred1["task"], pred1["select"], pred1["codec.stems"], pred1["codec.min_count"]) == (
        "captions",
        "bleu",
        True,
        4,
    )
    assert pred1["trainer.max_epochs"] == round(1_499_176 / 10_284)
    assert differences("pred2", "pred1") == {
        "decoder.layers": 3,
        "decoder.dropout": 0.3,
        "trainer.max_epochs": 97,
    }
    assert differences("pred4", "pred2", "init.encoder=run") == {"trainer.max_epochs": 43}


def test_det2_and_pred4_start_from_the_runs_before_them(cli, tmp_path):
    small = (*DATA, "encoder=tiny", "encoder.resize=36", *SMALL_DECODER, "trainer.max_epochs=1")
    det1, det2, pred4 = (tmp_path / name for name in ("det1", "det2", "pred4"))
    cli("train", "experiment=det1", *small, "optim.halve_every=1", "trainer.max_epochs=3", f"out={det1}")
    assert [float(row["schedule/lr_decoder"]) for row in rows(det1 / "history.csv")] == [1, 0.5, 0.25]
    assert metrics(det1, "train")["images"] == 32

    cli("train", "experiment=det2", *small, f"init.model={det1}", "schedule.lr=1e-3", f"out={det2}")
    before, after = weights(det1), weights(det2)
    assert not torch.equal(before["encoder.blocks.0.0.weight"], after["encoder.blocks.0.0.weight"])
    torch.testing.assert_close(
        before["decoder.project.weight"], after["decoder.project.weight"], atol=0.01, rtol=0
    )

    cli("train", "experiment=pred4", *small, f"init.encoder={det2}", f"out={pred4}")
    assert same(weights(pred4, prefix="encoder."), weights(det2, prefix="encoder."))
    wrong = cli("train", "experiment=pred2", *small, f"init.model={det2}", f"out={tmp_path / 'no'}", code=2)
    assert "init.encoder=RUN" in wrong.err


def test_inception_trains_unfrozen(cli, tmp_path):
    small = ("encoder.pretrained=false", "encoder.resize=110", "encoder.image_size=107", *SMALL_DECODER)
    once = ("data.size=12", "data.limit=4", "schedule=end_to_end", "trainer.max_epochs=1")
    cli("train", "experiment=det1", *small, *once, f"out={tmp_path}")
    assert float(rows(tmp_path / "history.csv")[0]["encoder/drift_stage1"]) > 0
