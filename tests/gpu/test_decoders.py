"""Each decoder and search on the simulated GPU: the CPU's answers, few waits, and half precision where it belongs."""

from copy import deepcopy

import pytest
import torch

from medcap.components import build_component
from medcap.config.compose import compose_config
from medcap.models import (
    AttentionDecoder,
    EncoderSpec,
    Features,
    LstmDecoder,
    PretrainedDecoder,
    TransformerDecoder,
)
from medcap.models.decoders import transformer
from medcap.search import Search, greedy
from medcap.text import SubwordCodec
from tests.gpu.simulated import GPU, simulated_gpu

SPEC = EncoderSpec({"grid": 32, "pooled": 32}, (7, 7))
SEARCHES = {
    "greedy_no_repeat": (),
    "beam": (),
    "consensus": ("search.samples=3",),
    "expected_rouge": ("search.samples=3", "search.width=2"),
}


@pytest.fixture(scope="module")
def parts(language_model):
    from tests.language_models import TEXTS

    codec = SubwordCodec(language_model, True, "auto")
    codec.fit([(text,) for text in TEXTS])
    torch.manual_seed(0)
    return codec, {
        "attention": AttentionDecoder(SPEC, len(codec), 8, 8, 32, True, 0.0, True),
        "lstm": LstmDecoder(SPEC, len(codec), "pooled", 8, 8, 2, 0.0, True, 1.0),
        "transformer": TransformerDecoder(SPEC, len(codec), 8, 2, 2, 0.0, True),
        "pretrained": PretrainedDecoder(SPEC, codec, language_model, True, 2, "layers", 0.0),
    }


def features(device):
    grid = torch.randn(3, 49, 32, generator=torch.Generator().manual_seed(0)).to(device)
    return Features(3, {"grid": grid, "pooled": grid[:, 0]})


@torch.no_grad()
def check_search(parts, name, choice):
    codec, decoder = parts[0], deepcopy(parts[1][name]).eval()
    config = compose_config(["task=captions", f"search={choice}", "search.max_length=6", *SEARCHES[choice]])
    search = build_component(config["search"], Search, "search", trusted=True)
    wanted = search(decoder, features("cpu"), codec)
    steps, step = [], decoder.step
    decoder.step = lambda *arguments: steps.append(1) or step(*arguments)
    with simulated_gpu() as gpu:
        given = decoder.to(GPU), features(GPU)
        gpu.waits.clear()
        found = search(*given, codec)
    assert [own.tokens for own in found] == [own.tokens for own in wanted]
    assert found[0].confidences == pytest.approx(wanted[0].confidences, abs=1e-5)
    assert gpu.waits.total() == len(steps) > 3, f"waits: {gpu.waits}"


@pytest.mark.parametrize("choice", SEARCHES)
@pytest.mark.parametrize("name", ["attention", "lstm", "transformer", "pretrained"])
def test_a_search_finds_the_same_and_waits_once_a_token(parts, name, choice):
    check_search(parts, name, choice)


@pytest.mark.parametrize(
    ("owner", "name", "fault", "message"),
    [
        (greedy, "to_device", lambda values, device: values, "same device"),
        (greedy, "to_device", lambda values, device: values.to(device), "waits"),
        (transformer, "_sinusoids", lambda positions, size: torch.zeros(len(positions), size), "same device"),
        (transformer._RealSteps, "take", lambda real, steps: steps[steps[..., 0].isfinite()], "waits"),
    ],
)
def test_a_fault_that_a_cpu_hides_is_found(parts, monkeypatch, owner, name, fault, message):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises((RuntimeError, AssertionError), match=message):
        check_search(parts, "transformer", "greedy_no_repeat")


def teacher_forced(decoder, steps, dtype):
    """What ran in which precision, and the bytes saved for the backward pass."""
    saved = {}

    def note(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    with simulated_gpu() as gpu:
        decoder, tokens = deepcopy(decoder).to(GPU), torch.full((3, steps), 5, device=GPU)
        noting = torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor)
        with torch.autocast("cuda", dtype, enabled=dtype is not None), noting:
            logits = decoder(features(GPU), tokens, torch.full((3,), steps, device=GPU)).logits
    logits.float().sum().backward()
    return gpu.dtypes, sum(storage.nbytes() for storage in saved.values())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_about_halves_what_attention_saves_at_each_step(parts, dtype):
    def per_step(dtype):
        short, long = (teacher_forced(parts[1]["attention"], steps, dtype)[1] for steps in (2, 3))
        return long - short

    assert per_step(dtype) < 0.6 * per_step(None)


@pytest.mark.parametrize(("asked", "used"), [(torch.bfloat16, torch.float32), (torch.float16, torch.float16)])
def test_the_lstm_takes_fp16_only_where_the_loss_is_scaled(parts, asked, used):
    assert teacher_forced(parts[1]["lstm"], 3, asked)[0] == {"lstm": {used}, "linear": {asked}}


def test_a_language_model_asks_for_no_kernels_from_the_hub(parts):
    assert not parts[1]["pretrained"].language.use_kernels
