"""`OpenClipEncoder` against OpenCLIP's own loading, preprocessing and `encode_image`."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import medcap
from medcap.errors import MedcapError
from medcap.features.cache import encoder_key
from medcap.features.pixels import load_square
from medcap.inference.builder import Builder, saved
from medcap.models import Encoder, OpenClipEncoder
from medcap.models.encoders.open_clip import find_settings
from medcap.models.framing import Framing
from tests.quick import DATA, rows

open_clip = pytest.importorskip("open_clip")
TEXT = {"context_length": 4, "vocab_size": 10, "width": 8, "heads": 1, "layers": 1}
VIT = {"image_size": 32, "patch_size": 8, "width": 32, "head_width": 16, "layers": 2}
TIMM = {"timm_proj": "linear", "timm_pool": "", "image_size": 160}
CARD = {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.4]}
WEIGHTS = "open_clip_model.safetensors"
# The tower, the module whose output holds the grid, the grid's side, and the number of stages.
KINDS = {
    "vit": (VIT | {"patch_dropout": 0.5}, "ln_post", 4, 2),
    "resnet": ({"image_size": 64, "width": 8, "layers": [1, 1, 1, 1]}, "layer4", 2, 5),
    "timm_vit": (TIMM | {"timm_model_name": "test_vit"}, "trunk.norm", 10, 5),
    "timm_convnext": (TIMM | {"timm_model_name": "test_convnext"}, "trunk.stages", 5, 4),
}


def publish(folder, vision=VIT):
    """Write a model's folder as OpenCLIP's makers publish one. Its text tower would need a download."""
    config = {"embed_dim": 12, "quick_gelu": True, "vision_cfg": vision, "text_cfg": TEXT}
    torch.manual_seed(7)
    model = open_clip.CLIP(**config).eval()
    folder.mkdir(exist_ok=True)
    save_file(model.state_dict(), folder / WEIGHTS)
    content = {"model_cfg": config | {"text_cfg": {"hf_model_name": "no/such"}}, "preprocess_cfg": CARD}
    (folder / "open_clip_config.json").write_text(json.dumps(content), encoding="utf-8")
    return model


def pictures(side):
    """Two square pictures as medcap's bytes, and as OpenCLIP prepares them."""
    noise = np.random.default_rng(0).integers(256, size=(2, 50, 50, 3), dtype=np.uint8)
    images = [Image.fromarray(each) for each in noise]
    prepare = open_clip.image_transform(side, is_train=False, **CARD)
    return torch.stack([load_square(i, Framing(side, side)) for i in images]), torch.stack(
        [prepare(i) for i in images]
    )


def close(found, wanted):
    torch.testing.assert_close(found, wanted, rtol=2e-3, atol=1e-4)


def reopened(encoder, name):
    settings = {"_target_": "medcap.models.OpenClipEncoder", "name": name, "pretrained": True}
    settings = json.loads(json.dumps(saved(settings, encoder)))
    again = Builder(trusted=False, restoring=True).component(settings, Encoder, "encoder")
    again.load_state_dict(encoder.state_dict())
    return again


@pytest.mark.parametrize("kind", KINDS)
def test_features_are_the_librarys_however_the_weights_come(kind, tmp_path):
    vision, last, side, stage_count = KINDS[kind]
    folder, outputs = tmp_path / "model", []
    model = publish(folder, vision)
    images, pixels = pictures(vision["image_size"])
    model.visual.get_submodule(last).register_forward_hook(lambda *call: outputs.append(call[-1]))
    pooled = model.encode_image(pixels)
    grid = outputs[0].flatten(2).mT if outputs[0].dim() == 4 else outputs[0][:, 1:]

    loaded = OpenClipEncoder(str(folder), True)
    encoders = [loaded, OpenClipEncoder(f"local-dir:{folder}", True)]
    (folder / WEIGHTS).unlink()
    torch.save(
        {"state_dict": {f"module.{k}": v for k, v in model.state_dict().items()}}, tmp_path / "epoch.pt"
    )
    torch.save(model.visual.state_dict(), tmp_path / "tower.pt")
    encoders += [OpenClipEncoder(str(folder), True, weights=str(path)) for path in tmp_path.glob("*.pt")]
    random = OpenClipEncoder(str(folder), False)
    shutil.rmtree(folder)
    for encoder in (*encoders, reopened(loaded, str(folder))):
        found = encoder.eval()(images, ("grid", "pooled", "mean"))
        for name, value in (("grid", grid), ("pooled", pooled), ("mean", grid.mean(1))):
            close(found[name], value)
        assert encoder_key(encoder) == encoder_key(loaded) != encoder_key(random)
    assert loaded.spec.grid == (side, side)
    assert loaded.train()(images, ["grid"])["grid"].shape == grid.shape

    names = {parameter: name for name, parameter in loaded.network.named_parameters()}
    stages = [[names[parameter] for parameter in stage] for stage in loaded.stage_parameters().values()]
    assert len(stages) == stage_count and all(stages)
    assert sorted(name for stage in stages for name in stage) == sorted(names.values())
    assert {"proj", "head.proj.weight", "attnpool.c_proj.weight"} & set(stages[-1])


@pytest.fixture
def registered(tmp_path):
    """The weights file of `medcap-test`, an architecture that the library knows by name."""
    publish(tmp_path / "model")
    config = {"embed_dim": 12, "quick_gelu": True, "vision_cfg": VIT, "text_cfg": TEXT}
    (tmp_path / "medcap-test.json").write_text(json.dumps(config), encoding="utf-8")
    open_clip.add_model_config(tmp_path / "medcap-test.json")
    return str(tmp_path / "model" / WEIGHTS)


def test_another_image_size_resamples_positions_as_the_library_does(registered, caplog):
    weights = registered
    theirs = open_clip.create_model("medcap-test", weights, force_image_size=48).eval()
    encoder = OpenClipEncoder("medcap-test", True, weights=weights, image_size=48, **CARD)
    images, pixels = pictures(48)
    for each in (encoder, reopened(encoder, "medcap-test")):
        close(each.eval()(images, ["pooled"])["pooled"], theirs.encode_image(pixels))
    assert encoder.spec.grid == (6, 6) and "normalised" not in caplog.text
    unstated = OpenClipEncoder("medcap-test", True, weights=weights)
    assert unstated.saved_settings()["mean"] == list(open_clip.OPENAI_DATASET_MEAN)
    assert "set encoder.mean and encoder.std" in caplog.text


def test_a_timm_tower_takes_another_image_size(tmp_path):
    model = publish(tmp_path, KINDS["timm_vit"][0])
    model.visual.trunk.set_input_size((64, 64))
    encoder = OpenClipEncoder(str(tmp_path), True, image_size=64)
    images, pixels = pictures(64)
    for each in (encoder, reopened(encoder, "gone")):
        close(each.eval()(images, ["pooled"])["pooled"], model.encode_image(pixels))
    assert encoder.spec.grid == (4, 4)


def test_a_tag_brings_its_activation_and_its_normalisation():
    assert find_settings(open_clip, "ViT-B-32", "openai")[0]["quick_gelu"]
    assert not find_settings(open_clip, "ViT-B-32", "laion2b_s34b_b79k")[0].get("quick_gelu")
    with pytest.raises(MedcapError, match="use encoder=open_clip"):
        OpenClipEncoder("ViT-B-16-SigLIP", False, "webli", config={"embed_dim": 8, "vision_cfg": VIT})
    siglip = OpenClipEncoder("ViT-B-16-SigLIP", False, "webli")
    assert siglip.saved_settings()["mean"] == siglip.saved_settings()["std"] == [0.5] * 3


@pytest.mark.parametrize("quantize", ["int8", "bf16"])
@pytest.mark.parametrize("kind", ["vit", "timm_vit"])
def test_quantized_features_are_near_and_cached_apart(kind, quantize, tmp_path):
    publish(tmp_path, KINDS[kind][0])
    exact, rounded = (OpenClipEncoder(str(tmp_path), True, quantize=to).eval() for to in (None, quantize))
    images, _ = pictures(exact.image_size)
    wanted, found = (encoder(images, ["grid"])["grid"] for encoder in (exact, rounded))
    assert 0 < (found - wanted).norm() / wanted.norm() < 0.05
    assert rounded.spec == exact.spec and encoder_key(rounded) != encoder_key(exact)


def test_mistakes_are_refused_with_their_remedy(tmp_path):
    for name, vision in {"vit": VIT, "deep": VIT | {"layers": 3}, "resnet": KINDS["resnet"][0]}.items():
        publish(tmp_path / name, vision)
    vit, resnet = str(tmp_path / "vit"), str(tmp_path / "resnet")
    (tmp_path / "vit" / WEIGHTS).unlink()
    for name, settings, message in [
        ("ViT-B-23", {}, "Did you mean 'ViT-B-32'"),
        ("ViT-B-23", {"tag": "openai"}, "Did you mean 'ViT-B-32'"),
        ("owner/model", {}, "hf-hub:OWNER/MODEL"),
        ("ViT-B-32", {}, "needs an encoder.tag.*laion2b_s34b_b79k"),
        ("ViT-B-32", {"tag": "opnai"}, "Did you mean 'openai'"),
        ("ViT-S-32", {}, "no published weights"),
        (vit, {"tag": "openai"}, "Leave encoder.tag out"),
        (str(tmp_path), {}, "open_clip_config.json"),
        (vit, {}, "has no open_clip_model.safetensors"),
        (vit, {"weights": f"{resnet}/{WEIGHTS}"}, "does not fit.*lacks"),
        (
            vit,
            {"weights": str(tmp_path / "deep" / WEIGHTS)},
            "does not fit.*also has transformer.resblocks.2",
        ),
        (vit, {"weights": f"{vit}/open_clip_config.json"}, "Cannot read"),
        (vit, {"std": [0, 0, 0]}, "above 0"),
        (resnet, {"quantize": "int8"}, "convolutional"),
        (vit, {"config": {"embed_dim": 8}}, "no image tower"),
        (vit, {"config": {"embed_dim": 8, "vision_cfg": VIT | {"image_size": [32, 16]}}}, "square"),
    ]:
        with pytest.raises(MedcapError, match=message):
            assert OpenClipEncoder(name, True, **settings).spec


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "open_clip", None)
    with pytest.raises(MedcapError, match=r"pip install \"\.\[open_clip\]\""):
        OpenClipEncoder("ViT-B-32", False)


def test_a_checkpoints_settings_cannot_have_anything_read():
    def restore(**settings):
        settings |= {"_target_": "medcap.models.OpenClipEncoder", "name": "gone", "pretrained": True}
        return Builder(trusted=False, restoring=True).component(settings | CARD, Encoder, "encoder")

    def tower(**changes):
        return {"embed_dim": 8, "vision_cfg": KINDS["timm_vit"][0] | changes}

    plain = restore(config=tower()).saved_settings()
    assert restore(config=tower(timm_model_pretrained=True)).saved_settings() == plain
    for config, message in [
        (None, "lacks its config"),
        (tower(timm_model_name="local-dir:gone"), "not a network of timm"),
        (tower(timm_model_kwargs={"checkpoint_path": "gone"}), "name a checkpoint_path"),
    ]:
        with pytest.raises(MedcapError, match=message):
            restore(config=config)


@pytest.mark.parametrize("tuned", [False, True])
def test_a_run_trains_and_its_checkpoint_needs_no_model_folder(tuned, cli, tmp_path):
    folder, run = tmp_path / "model", tmp_path / "run"
    publish(folder)
    first = load_file(folder / WEIGHTS)["visual.conv1.weight"].clone()
    tuning = (
        "model=tagger",
        "schedule=gradual",
        "schedule.unfreeze_epoch=1",
        "trainer.max_epochs=3",
        "keep=last",
    )
    recipe = tuning if tuned else ("experiment=best_concepts",)
    cli("train", *recipe, *DATA, "encoder=open_clip", f"encoder.name={folder}", f"out={run}")
    shutil.rmtree(folder)
    cli("evaluate", f"run={run}", "split=val", "cache=false", f"out={tmp_path / 'again'}")
    assert rows(tmp_path / "again/predictions/val.csv") == rows(run / "predictions/val.csv")
    assert torch.equal(medcap.load(run).predictor.encoder.network.conv1.weight, first) != tuned
