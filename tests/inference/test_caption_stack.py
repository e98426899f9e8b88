"""The kernel model's use of training captions, on synthetic data with a tiny random SigLIP."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import normalize

import medcap
from medcap.contracts import Record
from medcap.inference.caption_stack import PENALTY, TEMPERATURE, CaptionStack
from medcap.inference.decision import fit_logistic
from medcap.models import HfEncoder
from medcap.models.encoders.text_tower import TextTower
from tests.data.table_sets import write_images
from tests.gpu.simulated import simulated_gpu
from tests.quick import rows
from tests.scoring.test_pretrained import SIZES, write_pieces

transformers = pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("siglip")
    text, vision = {**SIZES, "vocab_size": 50, "max_position_embeddings": 40}, {**SIZES, "image_size": 32}
    torch.manual_seed(0)
    config = transformers.SiglipConfig(text_config=text, vision_config=vision)
    transformers.SiglipModel(config).save_pretrained(folder)
    transformers.SiglipImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    transformers.SiglipTokenizer(write_pieces(folder / "spiece.model")).save_pretrained(folder)
    return folder


def test_held_out_estimates_equal_fits_that_lack_the_group():
    random = np.random.default_rng(0)
    texts, images = random.normal(1, 1, (2, 30, 6)).astype(np.float32)
    targets = (random.random((30, 5)) < 0.3).astype(float)
    records = [Record(f"r{n}", (), group=None if n < 4 else f"p{n // 3}") for n in range(30)]
    stack = CaptionStack()  # The last five records have no caption.
    stack.learn_captions(torch.tensor(texts[:25]), torch.tensor(images[:25]), sparse.csr_array(targets[:25]))
    estimates, votes = stack.held_out(torch.tensor(images), records, records[:25])
    texts, images = (normalize(normalize(own) - normalize(own[:25]).mean(0)) for own in (texts, images))
    means = targets[:25].mean(0)
    for n, record in enumerate(records):
        kept = [m for m in range(25) if m != n and (not record.group or records[m].group != record.group)]
        ridge = Ridge(PENALTY, fit_intercept=False).fit(texts[kept], targets[kept] - means)
        shares = special.softmax(texts[kept] @ images[n] / TEMPERATURE)
        assert estimates[n].numpy() == pytest.approx(ridge.predict(images[[n]])[0] + means, abs=1e-4)
        assert votes[n].numpy() == pytest.approx(shares @ targets[kept], abs=3e-3)


def test_the_weights_are_a_logistic_regression_s():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(20_000, 3))
    hits = random.random(20_000) < special.expit(inputs @ [0.5, 1.5, -1] - 1)
    wanted = LogisticRegression(C=1e6, tol=1e-8).fit(inputs, hits)
    found = fit_logistic(torch.tensor(inputs), torch.tensor(hits))
    assert found.tolist() == pytest.approx([*wanted.coef_[0], *wanted.intercept_], abs=5e-3)


def test_captions_that_match_the_images_rescue_useless_scores():
    random = torch.Generator().manual_seed(0)
    targets = (torch.rand(300, 4, generator=random) < 0.3).float()
    meaning = targets @ torch.randn(4, 12, generator=random)
    texts, images = (meaning + gap + 0.3 * torch.randn(300, 12, generator=random) for gap in (2, -2))
    noise, records = torch.rand(300, 4, generator=random), [Record(str(n), ()) for n in range(200)]
    stack = CaptionStack()
    stack.learn_captions(texts[:200], images[:200], sparse.csr_array(targets[:200].numpy()))
    stack.learn_weights(noise[:200], images[:200], targets[:200], records, records)
    assert ((stack(noise[200:], images[200:]) > 0) == targets[200:]).float().mean() > 0.95


def test_the_text_features_are_the_library_s(siglip):
    texts = ["A Nodule in the lung.", "number " * 60]
    ids = transformers.AutoTokenizer.from_pretrained(siglip)(
        [text.lower() for text in texts], padding="max_length", truncation=True, max_length=40
    )["input_ids"]
    wanted = transformers.SiglipModel.from_pretrained(siglip).text_model(torch.tensor(ids)).pooler_output
    found = HfEncoder(str(siglip), True).text_tower.embed(texts, torch.device("cpu"))
    assert torch.allclose(found.float(), wanted, atol=2e-3)
    assert HfEncoder(str(siglip), False).text_tower is None
    rounded = TextTower(str(siglip), "int8").embed(texts, torch.device("cpu"))
    assert torch.cosine_similarity(rounded.float(), wanted).min() > 0.999 and not torch.equal(rounded, found)


def test_the_recipe_uses_captions_and_its_first_version_does_not(siglip, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(siglip, "model")
    small = "data.size=160", "encoder.name=model", "encoder.image_size=32"
    assert "training captions too" in cli("train", "experiment=best_concepts", *small, "out=new").err
    cli("train", "experiment=best_concepts", *small, "cache=false", "out=uncached")
    cli("train", "experiment=best_concepts_v1", *small, "out=old")
    cli("train", "refit=new", "out=refit")
    with monkeypatch.context() as patch:
        patch.delattr(TextTower, "embed")  # The captions' features come from the cache.
        cli("train", "experiment=best_concepts", "model.use_captions=true", *small, "out=cached")
    shutil.rmtree("model")
    assert "text features" in cli("export", "run=new", "out=shared").err
    cli("evaluate", "run=new", "split=val", "out=again")
    assert rows("again/predictions/val.csv") == rows("new/predictions/val.csv")
    write_images(Path("images"), ["a.png"])
    models = {name: medcap.load(name) for name in ("new", "uncached", "cached", "shared", "old", "refit")}
    new, uncached, cached, shared, old, _ = (model.predict("images/a.png") for model in models.values())
    assert new == uncached == cached == shared != old
    assert len(models["refit"].predictor.stack) > len(models["new"].predictor.stack) > 100


def test_a_simulated_gpu_trains_it_and_predicts_as_a_cpu_does(siglip, cli, tmp_path):
    write_images(tmp_path, ["a.png"])
    small = "data.size=160", f"encoder.name={siglip}", "encoder.image_size=32", "model.use_captions=true"
    with simulated_gpu():
        cli("train", "experiment=best_concepts", *small, "trainer=gpu", "cache=false", f"out={tmp_path}/run")
        (found,) = medcap.load(tmp_path / "run", device="gpu").predict(tmp_path / "a.png")
    (wanted,) = medcap.load(tmp_path / "run", device="cpu").predict(tmp_path / "a.png")
    assert found.confidences == pytest.approx(wanted.confidences, abs=1e-3)


def test_without_a_tower_or_captions_it_goes_on_or_is_refused(siglip, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(siglip, "model", ignore=shutil.ignore_patterns("*token*", "spiece*"))
    recipe, insist = ("experiment=best_concepts", "encoder.image_size=32"), "model.use_captions=true"
    offline = *recipe, "data.size=160", "encoder.name=model", "cache=false"
    assert "model.use_captions=false" in cli("train", *offline, "out=refused", code=2).err
    cli("train", *offline, "model.use_captions=false", "out=plain")
    assert "Cannot load the text tower" in cli("train", *offline, insist, "out=a", code=2).err
    few = *recipe, "data.size=48", f"encoder.name={siglip}"
    cli("train", *few, "out=few")
    assert "use_captions: false" in (tmp_path / "few/config.yaml").read_text(encoding="utf-8")
    assert "needs 100 training records" in cli("train", *few, insist, "out=b", code=2).err
    assert "pretrained SigLIP" in cli("train", *recipe, "encoder=tiny", insist, "out=c", code=2).err
    assert "not valid" in cli("train", *few, "model.use_captions=all", "out=d", code=2).err
