import json
import shutil

import pytest
import torch

import medcap
from medcap.errors import MedcapError
from medcap.features.cache import encoder_key
from medcap.models import HfEncoder
from tests.quick import DATA, rows

transformers = pytest.importorskip("transformers")
WIDTHS = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
VISION = {**WIDTHS, "image_size": 32, "patch_size": 8}
BOTH = {"vision_config": VISION, "text_config": {**WIDTHS, "vocab_size": 10}}
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.4]
IMAGES = torch.randint(256, (2, 3, 32, 32), generator=torch.Generator().manual_seed(0))
# The class, its settings, the name of its vision network, and its pooled vector.
KINDS = {
    "dinov2": ("Dinov2Model", VISION, None, lambda out: out.pooler_output),
    "registers": (
        "Dinov2WithRegistersModel",
        {**VISION, "patch_size": 16},
        None,
        lambda out: out.pooler_output,
    ),
    "vit": ("ViTForImageClassification", VISION, "vit", lambda out: out.last_hidden_state[:, 0]),
    "clip": ("CLIPModel", BOTH, "vision_model", lambda out: out.pooler_output),
    "siglip": ("SiglipModel", BOTH, "vision_model", lambda out: out.pooler_output),
    "resnet": (
        "ResNetForImageClassification",
        {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]},
        "resnet",
        lambda out: out.pooler_output.flatten(1),
    ),
}


def publish(kind, folder):
    name, settings, tower, _ = KINDS[kind]
    torch.manual_seed(7)
    network = getattr(transformers, name)
    model = network(network.config_class(**settings)).eval()
    model.save_pretrained(folder)
    card = {"image_mean": MEAN, "image_std": STD, "size": {"shortest_edge": 40}, "crop_size": 32}
    (folder / "preprocessor_config.json").write_text(json.dumps(card), encoding="utf-8")
    return getattr(model, tower) if tower else model


@pytest.mark.parametrize("kind", KINDS)
def test_features_are_the_librarys_however_the_weights_come(kind, tmp_path):
    folder = tmp_path / "model"
    pixels = (IMAGES / 255 - torch.tensor(MEAN).view(3, 1, 1)) / torch.tensor(STD).view(3, 1, 1)
    wanted = publish(kind, folder)(pixel_values=pixels)
    hidden, side = wanted.last_hidden_state, 2 if kind == "registers" else 4
    grid = hidden.flatten(2).mT if kind == "resnet" else hidden[:, -side * side :]

    loaded = HfEncoder(str(folder), pretrained=True)
    random = HfEncoder(str(folder), pretrained=False)
    weights = (folder / "model.safetensors").rename(tmp_path / "own.safetensors")
    from_file = HfEncoder(str(folder), pretrained=True, weights=str(weights))
    rebuilt = HfEncoder(str(tmp_path / "gone"), False, **json.loads(json.dumps(loaded.saved_settings())))
    rebuilt.load_state_dict(loaded.state_dict())
    for encoder in (loaded, from_file, rebuilt):
        found = encoder.eval()(IMAGES, ("grid", "pooled", "mean"))
        for name, value in (("grid", grid), ("pooled", KINDS[kind][3](wanted)), ("mean", grid.mean(1))):
            torch.testing.assert_close(found[name], value, rtol=2e-3, atol=1e-4)
        assert encoder_key(encoder) == encoder_key(loaded) != encoder_key(random)
    assert loaded.spec.grid == (side, side)
    stages = loaded.stage_parameters()
    assert len(stages) == 2 and sum(map(len, stages.values())) == len(list(loaded.parameters()))


@pytest.mark.parametrize("kind", ["dinov2", "vit", "clip", "siglip"])
def test_another_image_size_gives_another_grid(kind, tmp_path):
    publish(kind, tmp_path)
    assert HfEncoder(str(tmp_path), True, image_size=48).spec.grid == (6, 6)


def test_unfit_models_and_weights_are_refused(tmp_path):
    publish("dinov2", tmp_path / "dino")
    publish("clip", tmp_path / "clip")
    transformers.BertConfig(**WIDTHS).save_pretrained(tmp_path / "text")
    dino = str(tmp_path / "dino")
    for arguments, message in [
        ((dino, True, str(tmp_path / "clip/model.safetensors")), "does not fit"),
        ((dino, True, str(tmp_path / "clip/config.json")), "Cannot read"),
        ((dino, True, str(tmp_path / "absent")), "no file"),
        ((str(tmp_path / "text"), False), "does not take images"),
        ((str(tmp_path), True), "Cannot read the Hugging Face model"),
    ]:
        with pytest.raises(MedcapError, match=message):
            HfEncoder(*arguments)
    (tmp_path / "dino/model.safetensors").unlink()
    with pytest.raises(MedcapError, match="Cannot get the weights"):
        HfEncoder(dino, True)
    (tmp_path / "dino/preprocessor_config.json").unlink()
    with pytest.raises(MedcapError, match=r"encoder\.mean"):
        HfEncoder(dino, False)


def test_a_saved_config_cannot_name_code(tmp_path):
    publish("dinov2", tmp_path)
    saved = HfEncoder(str(tmp_path), True).saved_settings()
    code = {
        "auto_map": {"AutoModel": "own.Model"},
        "attn_implementation": "own",
        "_attn_implementation": "own",
    }
    assert HfEncoder("", False, **saved | {"config": saved["config"] | code}).saved_settings() == saved


@pytest.mark.parametrize(
    "recipe",
    [
        ("experiment=best_concepts",),
        ("experiment=best_concepts_large", "trainer.max_epochs=2", "schedule.unfreeze_epoch=1", "keep=last"),
    ],
)
def test_the_recipes_run_and_their_checkpoints_need_no_model_folder(recipe, cli, tmp_path):
    folder, run = tmp_path / "model", tmp_path / "run"
    publish("siglip", folder)
    cli("train", *recipe, *DATA, f"encoder.name={folder}", "encoder.image_size=32", f"out={run}")
    first = HfEncoder(str(folder), True)
    shutil.rmtree(folder)
    cli("evaluate", f"run={run}", "split=val", "cache=false", f"out={tmp_path / 'again'}")
    assert rows(tmp_path / "again/predictions/val.csv") == rows(run / "predictions/val.csv")
    assert (encoder_key(medcap.load(run).predictor.encoder) != encoder_key(first)) == (len(recipe) > 1)
