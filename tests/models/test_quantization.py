import os
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity, linear

import medcap
from medcap.errors import MedcapError
from medcap.features.cache import encoder_key
from medcap.models import Encoder, HfEncoder, TimmEncoder
from medcap.models.encoders import quantization
from medcap.models.encoders.quantization import Quantized
from tests.models.test_hf_encoder import publish
from tests.quick import DATA, rows

IMAGES = torch.randint(256, (5, 3, 32, 32), generator=torch.Generator().manual_seed(0))
VIT = {"depth": 2, "embed_dim": 48, "num_heads": 2}


@pytest.fixture(params=[True, False], ids=["kernel", "imitated"])
def any_cpu(request, monkeypatch):
    if request.param and not quantization.cpu_has_int8():
        pytest.skip("this processor has no int8 kernel")
    for check in ("cpu_has_int8", "cpu_has_bf16"):
        monkeypatch.setattr(quantization, check, lambda: request.param)


def vit(quantize):
    return TimmEncoder("vit_tiny_patch16_224", False, image_size=32, arguments=VIT, quantize=quantize).eval()


def on_the_grid():
    """Inputs and weights that int8 holds exactly, at the extremes that overflow a careless 16-bit sum."""
    random = np.random.default_rng(0)
    tokens, weight = random.integers(-51, 205, (9, 70)), random.integers(-64, 65, (33, 70))
    tokens[:, :8], tokens[:, 8], weight[:, :8] = 204, -51, 64
    return tokens * 2.0 ** random.integers(-8, 8, (9, 1)), weight * 2.0 ** random.integers(-8, 0, (33, 1))


def in_int8(*arguments):
    with Quantized("int8"):
        return linear(*arguments)


def test_numbers_that_int8_holds_are_multiplied_exactly(any_cpu):
    tokens, weight = on_the_grid()
    found = in_int8(torch.tensor(tokens).float()[None], torch.tensor(weight).float(), torch.full([33], 0.5))
    np.testing.assert_allclose(found[0], tokens @ weight.T + 0.5, rtol=1e-6)


def test_onnx_runtime_is_imported_with_its_telemetry_off(tmp_path):
    (tmp_path / "onnxruntime.py").write_text(
        "import os\nprint(os.environ['ORT_DISABLE_TELEMETRY'])\ndisable_telemetry_events = lambda: print('off')",
        encoding="utf-8",
    )
    code = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r}); "
        "from medcap.models.encoders.onnx_linear import import_runtime; import_runtime()"
    )
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, check=True, capture_output=True)
    assert done.stdout.split() == [b"1", b"off"]


def test_an_empty_token_gives_the_bias_and_a_ruined_one_stays_ruined(any_cpu):
    tokens = torch.tensor([[0.0, 0.0], [1.0, float("nan")], [3.0, 1.0]])
    found = in_int8(tokens, torch.tensor([[1.0, 1.0], [0.0, 0.0]]), torch.tensor([5.0, 7.0]))
    assert found[0].tolist() == [5, 7] and found[1].isnan().all()


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_an_input_that_changes_between_two_layers_is_rounded_again(context):
    with context(), Quantized("int8"):
        tokens, weight = torch.ones(2, 3), torch.ones(1, 3)
        sums = [linear(tokens, weight), linear(tokens.mul_(2), weight)]
    assert [own[0].item() for own in sums] == pytest.approx([3, 6])


def test_only_the_first_mlp_is_spared():
    torch.manual_seed(0)
    layers = [
        (torch.randn(5, width), torch.randn(out, width)) for width, out in [(8, 8), (8, 32), (32, 8)] * 2
    ]
    with Quantized("int8", spare_first_mlp=True):
        found = [linear(*layer) for layer in layers]
    exact = [torch.equal(own, linear(*layer)) for own, layer in zip(found, layers, strict=True)]
    assert exact == [False, True, True, False, False, False]


def test_bf16_rounds_inputs_weights_and_sums(any_cpu):
    inputs, weight = torch.tensor([[1.001, 3.001]]), torch.tensor([[2.001, 1.001]])
    with Quantized("bf16"):
        assert linear(inputs, weight, bias=torch.tensor([0.001])).item() == pytest.approx(5.001, abs=1e-6)


@pytest.mark.parametrize("quantize", ["int8", "bf16"])
def test_features_are_close_and_do_not_depend_on_the_batch(quantize, any_cpu):
    encoder, exact = vit(quantize), vit(None)
    found, wanted = (own(IMAGES, ["grid"])["grid"].flatten(1) for own in (encoder, exact))
    assert cosine_similarity(found, wanted).min() > 0.999 and not torch.equal(found, wanted)
    among_others = torch.cat([torch.full_like(IMAGES[:2], 255), IMAGES[3:4]])
    assert torch.equal(encoder(among_others, ["grid"])["grid"][2].flatten(), found[3])


def test_each_format_has_its_own_cache_key():
    assert len({encoder_key(vit(quantize)) for quantize in (None, "int8", "bf16")}) == 3


def test_weights_that_change_are_rounded_again():
    encoder, other = vit("int8"), vit("int8")
    encoder(IMAGES, ["pooled"])
    changed = {key: value.flip(0) if value.dim() == 2 else value for key, value in other.state_dict().items()}
    other.load_state_dict(changed)
    encoder.load_state_dict(changed)
    assert torch.equal(encoder(IMAGES, ["pooled"])["pooled"], other(IMAGES, ["pooled"])["pooled"])


def test_a_weight_is_rounded_again_after_any_load_and_after_a_write_to_all_of_it():
    encoder, other = vit("int8"), vit("int8")
    before = encoder(IMAGES, ["pooled"])["pooled"]
    other.network.blocks[1].mlp.fc2.weight.detach()[5, 7] = 3
    encoder.load_state_dict(other.state_dict())
    loaded = encoder(IMAGES, ["pooled"])["pooled"]
    assert torch.equal(loaded, other(IMAGES, ["pooled"])["pooled"]) and not torch.equal(loaded, before)
    encoder.network.blocks[1].mlp.fc2.weight.detach().mul_(2)
    assert not torch.equal(encoder(IMAGES, ["pooled"])["pooled"], loaded)


def test_int8_is_refused_where_it_would_do_next_to_nothing():
    with pytest.raises(MedcapError, match="convolutional"):
        assert TimmEncoder("resnet10t", False, image_size=32, quantize="int8").spec
    with pytest.raises(MedcapError, match="not a choice"):
        vit("int4")


class Borrower(Encoder):
    def __init__(self, name, pretrained, weights, image_size, resize, output_stride, layer):
        super().__init__(8, (0, 0, 0), (1, 1, 1))

    def extract(self, pixels):
        return {"grid": pixels.permute(0, 2, 3, 1), "pooled": pixels.mean((2, 3))}


def test_an_outside_class_under_a_built_in_config_need_not_take_quantize(cli, tmp_path):
    own = ("model=knn", *DATA, f"encoder._target_={__name__}.Borrower")
    cli("train", *own, f"out={tmp_path / 'a'}")
    refusal = cli("train", *own, "encoder.quantize=int8", f"out={tmp_path / 'b'}", code=2)
    assert "Unknown option encoder.quantize" in refusal.err


@pytest.fixture
def siglip(tmp_path):
    publish("siglip", tmp_path / "model")
    return (*DATA, "encoder=siglip_base", f"encoder.name={tmp_path / 'model'}", "encoder.image_size=32")


@pytest.mark.parametrize("quantize", ["int8", "bf16"])
def test_a_run_keeps_its_format_and_opens_on_any_processor(quantize, siglip, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(quantization, "cpu_has_bf16", lambda: True)
    run = tmp_path / "run"
    cli("train", "experiment=best_concepts", *siglip, f"encoder.quantize={quantize}", f"out={run}")
    cli("evaluate", f"run={run}", "split=val", "cache=false", f"out={tmp_path / 'again'}")
    assert rows(tmp_path / "again/predictions/val.csv") == rows(run / "predictions/val.csv")
    wanted = HfEncoder(str(tmp_path / "model"), True, quantize=quantize).eval()(IMAGES, ["pooled"])["pooled"]
    assert torch.equal(medcap.load(run).predictor.encoder(IMAGES, ["pooled"])["pooled"], wanted)
    for check in ("cpu_has_int8", "cpu_has_bf16"):
        monkeypatch.setattr(quantization, check, lambda: False)
    elsewhere = medcap.load(run).predictor.encoder(IMAGES, ["pooled"])["pooled"]
    assert cosine_similarity(elsewhere, wanted).min() > 0.9999


@pytest.mark.skipif(not quantization.cpu_has_int8(), reason="this processor has no int8 kernel")
def test_without_the_extra_training_is_refused_and_a_stored_run_still_answers(
    siglip, cli, tmp_path, monkeypatch
):
    run, start = tmp_path / "run", ("train", "model=knn", *siglip, "encoder.quantize=int8")
    cli(*start, f"out={run}")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setattr(quantization, "_has_runtime", cache(quantization._has_runtime.__wrapped__))
    assert 'pip install ".[int8]"' in cli(*start, f"out={tmp_path / 'other'}", code=2).err
    said = cli("evaluate", f"run={run}", "split=val", "cache=false", f"out={tmp_path / 'again'}")
    assert said.err.count('pip install ".[int8]"') == 1
    assert rows(tmp_path / "again/predictions/val.csv") == rows(run / "predictions/val.csv")


def test_a_training_encoder_and_a_slow_format_are_refused(siglip, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(quantization, "cpu_has_bf16", lambda: False)
    start = ("train", "model=tagger", *siglip, f"out={tmp_path / 'run'}")
    assert "would be slower" in cli(*start, "encoder.quantize=bf16", code=2).err
    assert "frozen encoder" in cli(*start, "encoder.quantize=int8", "schedule=end_to_end", code=2).err
    assert not (tmp_path / "run").exists()


def test_starting_from_a_run_does_not_change_its_features_in_silence(siglip, cli, tmp_path):
    start = ("train", "model=tagger", *siglip, "trainer.max_epochs=1")
    cli(*start, "encoder.quantize=int8", f"out={tmp_path / 'first'}")
    start += (f"init.model={tmp_path / 'first'}", f"out={tmp_path / 'second'}")
    assert "encoder.mean differs" in cli(*start, "encoder.mean=[0.1,0.2,0.3]", code=2).err
    assert "trained with encoder.quantize=int8" in cli(*start, "encoder.mean=[0.4,0.5,0.6]").err
