import pytest
import torch
import transformers
from torch import nn

from medcap.errors import MedcapError
from medcap.models import (
    Decoder,
    DecoderState,
    EncoderSpec,
    Features,
    PretrainedDecoder,
    Step,
    TransformerDecoder,
)
from medcap.models.decoders.transformer import _sinusoids
from medcap.search import BeamSearch, ConsensusSearch, ExpectedRougeSearch, GreedySearch
from medcap.text import SubwordCodec
from tests.language_models import ARCHITECTURES, TEXTS, save_language_model

SPEC = EncoderSpec({"grid": 6, "pooled": 6}, (2, 2))
LENGTHS = torch.tensor([7, 1, 4, 7, 2])


def features(count=5):
    grid = 2 * torch.randn(count, 4, 6, generator=torch.Generator().manual_seed(0))
    return Features(count, {"grid": grid, "pooled": grid.mean(1)})


def pretrained(folder, trains="layers"):
    codec = SubwordCodec(folder, prune=True, max_tokens=None)
    codec.fit([TEXTS[:1]])
    return PretrainedDecoder(SPEC, codec, folder, True, 3, trains, 0.0).eval(), codec


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {kind: save_language_model(tmp_path_factory.mktemp(kind), kind) for kind in ARCHITECTURES}


@pytest.fixture(scope="module", params=["transformer", *ARCHITECTURES])
def model(request, folders):
    decoder, codec = pretrained(folders.get(request.param, folders["gpt2"]), "all")
    if request.param == "transformer":
        decoder = TransformerDecoder(SPEC, len(codec), 16, 2, 2, 0.0, True).eval()
        with torch.no_grad():  # Else the tied embedding repeats one token.
            for parameter in decoder.blocks.parameters():
                parameter.mul_(4)
    return decoder, codec


class Uncached(Decoder):
    """Runs each row's whole sequence again at every step."""

    def __init__(self, decoder):
        super().__init__()
        self.decoder = decoder

    def start(self, features):
        return DecoderState(
            {**features.tensors, "tokens": torch.zeros(features.size, 0, dtype=torch.long)}, {}
        )

    def step(self, state, tokens):
        inputs = torch.cat([state.rows["tokens"], tokens[:, None]], dim=1)
        rows, steps = inputs.shape
        logits = self.decoder(Features(rows, state.rows), inputs, torch.full((rows,), steps)).logits
        return Step(logits.view(rows, steps, -1)[:, -1], DecoderState({**state.rows, "tokens": inputs}, {}))


@pytest.mark.parametrize(
    "search",
    [
        GreedySearch(8, 0),
        BeamSearch(3, 8, 1.0, 2),
        ConsensusSearch("samples", "rouge1", 3, 1.0, 0, 6, 0),
        ExpectedRougeSearch(2, 4, 0.01, 1.0, 2, 1.0, 0, 5, 0),
    ],
    ids=lambda search: type(search).__name__,
)
@torch.no_grad()
def test_cached_and_uncached_decoding_give_the_same_tokens(model, search):
    decoder, codec = model
    cached, plain = (search(own, features(), codec) for own in (decoder, Uncached(decoder)))
    assert [found.tokens for found in cached] == [found.tokens for found in plain]
    assert len({tuple(found.tokens) for found in cached}) > 1
    for mine, theirs in zip(cached, plain, strict=True):
        assert mine.confidences == pytest.approx(theirs.confidences, abs=1e-4)


def test_padded_teacher_forcing_equals_stepping_and_reaches_every_weight(model):
    decoder, codec = model
    inputs = torch.randint(len(codec), (5, 7), generator=torch.Generator().manual_seed(0))
    fast = decoder(features(), inputs, LENGTHS)
    with torch.no_grad():
        slow = Decoder.forward(decoder, features(), inputs, LENGTHS)
    torch.testing.assert_close(fast[:2], slow[:2], atol=1e-3, rtol=1e-3)
    fast.logits.square().sum().backward()
    assert [name for name, p in decoder.named_parameters() if p.grad is None or not p.grad.any()] == []


@torch.no_grad()
def test_a_state_can_be_used_twice(model):
    decoder, _ = model
    state, tokens = decoder.start(features()), torch.arange(5)
    first = decoder.step(state, tokens).logits
    decoder.reorder(state, torch.tensor([1]), torch.tensor([1]))
    assert torch.equal(decoder.step(state, tokens).logits, first)


@torch.no_grad()
def test_the_transformer_equals_torchs_own_decoder_layer():
    torch.manual_seed(0)
    decoder = TransformerDecoder(SPEC, 9, 8, 1, 2, 0.0, False).eval()
    block, grid, inputs = decoder.blocks[0], features()["grid"], torch.randint(9, (5, 7))
    decoder.places.zero_()
    layer = nn.TransformerDecoderLayer(8, 2, 32, 0.0, "gelu", batch_first=True, norm_first=True).eval()
    layer.self_attn.in_proj_weight, layer.self_attn.in_proj_bias = block.words_in[1].parameters()
    layer.self_attn.out_proj, layer.linear1, layer.linear2 = block.words_out, *block.feed_forward[1::2]
    layer.multihead_attn = cross = nn.MultiheadAttention(8, 2, kdim=6, vdim=6, batch_first=True)
    cross.q_proj_weight, cross.out_proj = block.image_in[1].weight, block.image_out
    cross.k_proj_weight.data, cross.v_proj_weight.data = decoder.regions.weight.chunk(2)
    cross.in_proj_bias.data = torch.cat([block.image_in[1].bias, decoder.regions.bias])
    words = decoder.embedding(inputs) * 8**0.5 + _sinusoids(torch.arange(7), 8)
    hidden = layer(
        words + decoder.summary(grid.mean(1))[:, None],
        grid,
        nn.Transformer.generate_square_subsequent_mask(7),
    )
    found = decoder(features(), inputs, torch.full((5,), 7))
    torch.testing.assert_close(
        found.logits, (decoder.norm(hidden) @ decoder.embedding.weight.T).flatten(0, 1)
    )
    torch.testing.assert_close(found.attention.sum(-1), torch.ones(5, 7))


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@torch.no_grad()
def test_pruning_keeps_the_pretrained_logits(folders, kind):
    decoder, codec = pretrained(folders[kind])
    whole = transformers.AutoModelForCausalLM.from_pretrained(folders[kind])
    ids = torch.tensor(codec.targets(TEXTS[:1]))
    prefix = decoder.project(features(1)["pooled"])
    inputs = torch.cat([prefix, whole.get_input_embeddings()(torch.tensor(codec.kept)[ids])], dim=1)
    expected = whole(inputs_embeds=inputs).logits[0, 3:, codec.kept]
    torch.testing.assert_close(decoder(features(1), ids, torch.tensor([ids.shape[1]])).logits, expected)


@pytest.mark.parametrize(("trains", "expected"), [("prefix", set()), ("layers", {"h", "wpe", "ln_f"})])
def test_trains_says_what_learns(folders, trains, expected):
    decoder, _ = pretrained(folders["gpt2"], trains)
    learning = {name.split(".")[1] for name, p in decoder.language.named_parameters() if p.requires_grad}
    assert learning == expected
    assert all(parameter.requires_grad for parameter in decoder.project.parameters())


def test_a_saved_config_cannot_name_code_to_fetch(folders):
    first, codec = pretrained(folders["gpt2"])
    extras = {"auto_map": {"AutoModelForCausalLM": "model.Own"}, "attn_implementation": "own-kernel"}
    config = first.saved_settings()["config"]
    rebuilt = PretrainedDecoder(SPEC, codec, "nowhere", False, 3, "all", 0.0, config | extras)
    assert rebuilt.saved_settings() == {"config": config}
    with pytest.raises(MedcapError, match="not a causal language model"):
        PretrainedDecoder(SPEC, codec, "nowhere", False, 3, "all", 0.0, {"model_type": "bert"})


def test_a_sequence_beyond_the_models_positions_is_refused(folders):
    decoder, _ = pretrained(folders["gpt2"])
    with pytest.raises(MedcapError, match=r"at most 96 tokens.*codec.max_tokens"):
        decoder(features(1), torch.zeros(1, 94, dtype=torch.long), torch.tensor([94]))
