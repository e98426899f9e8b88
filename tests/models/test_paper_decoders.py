"""The fast decoders against plain references, written from the papers one image and one step at a time."""

from dataclasses import replace

import pytest
import torch

from medcap.inference import SequencePredictor
from medcap.losses import SequenceLoss
from medcap.models import (
    AttentionDecoder,
    Decoder,
    EncoderSpec,
    Features,
    LstmDecoder,
    Standardiser,
    cpu_kernels,
)
from medcap.models.decoders.base import step_mask
from medcap.search import GreedySearch
from medcap.text import ConceptCodec

SPEC = EncoderSpec({"grid": 6, "pooled": 6, "logits": 4}, (2, 3))
START, END, VOCABULARY = 1, 2, 9
TARGETS = [[3, 5], [], [8, 4, 6, 7, 3], [5, 6], [4]]


def lstm_step(inputs, hidden, memory, w_input, w_hidden, bias):
    enter, forget, candidate, leave = (w_input @ inputs + w_hidden @ hidden + bias).chunk(4)
    memory = forget.sigmoid() * memory + enter.sigmoid() * candidate.tanh()
    return leave.sigmoid() * memory.tanh(), memory


def attention_reference(w, grid, target, weighted):
    cell = w["cell.weight_ih"], w["cell.weight_hh"], w["cell.bias_ih"] + w["cell.bias_hh"]
    zero = torch.zeros(w["cell.weight_hh"].shape[1])
    hidden, memory = lstm_step(
        w["first_input.weight"] @ grid.mean(0) + w["first_input.bias"], zero, zero, *cell
    )
    entropy, maps = 0, []
    for previous, wanted in zip([START, *target], [*target, END], strict=True):
        query = w["query.weight"] @ hidden + w["query.bias"]
        energies = [w["energy.weight"][0] @ (w["key.weight"] @ region + query).tanh() for region in grid]
        maps.append(torch.stack(energies).softmax(0))
        context = (maps[-1][:, None] * grid).sum(0)
        if "gate.weight" in w:
            context = context * (w["gate.weight"] @ hidden + w["gate.bias"]).sigmoid()
        embedded = w["embedding.weight"][previous]
        hidden, memory = lstm_step(torch.cat([context, embedded]), hidden, memory, *cell)
        output = (w["reduce.weight"] @ hidden + w["reduce.bias"]).relu() + embedded
        entropy = entropy - (w["project.weight"] @ output + w["project.bias"]).log_softmax(0)[wanted]
    alpha = torch.stack(maps)
    xu = ((1 - alpha.sum(0)) ** 2).sum()
    salience = ((alpha.amax(1) - alpha.mean(1)) / alpha.mean(1)).mean()
    spread = (alpha.std(0, correction=0) / alpha.mean(0)).mean() if target else torch.tensor(0.0)
    weight = 19 / max(len(target), 1) if weighted else 1
    return weight * entropy + 0.3 * xu + 0.2 / salience.clamp(min=0.01) + 0.01 / spread.clamp(min=0.01)


def nic_reference(w, image, target, layers):
    states = [(torch.zeros(7), torch.zeros(7))] * layers
    inputs = [w["image_embedding.weight"] @ image + w["image_embedding.bias"]]
    inputs += [w["embedding.weight"][token] for token in (START, *target)]
    entropy = 0
    for vector, wanted in zip(inputs, [None, *target, END], strict=True):
        for n in range(layers):
            bias = w[f"lstm.bias_ih_l{n}"] + w[f"lstm.bias_hh_l{n}"]
            states[n] = lstm_step(
                vector, *states[n], w[f"lstm.weight_ih_l{n}"], w[f"lstm.weight_hh_l{n}"], bias
            )
            vector = states[n][0]
        if wanted is not None:
            embedded = w["reduce.weight"] @ vector + w["reduce.bias"]
            entropy = entropy - (w["project.weight"] @ embedded + w["project.bias"]).log_softmax(0)[wanted]
    return entropy


def batch():
    tokens = torch.tensor([target + [0] * (5 - len(target)) for target in TARGETS])
    return tokens, torch.tensor([len(target) for target in TARGETS])


def fast_loss(decoder, features, loss):
    codec = ConceptCodec("file", 1, 19)
    predictor = SequencePredictor("concepts", None, codec, decoder, GreedySearch(5, 0))
    tokens, lengths = batch()
    decoded, targets = predictor.teacher_forced(features, tokens, lengths)
    real = step_mask(lengths + 1, 6)
    return sum(
        loss(decoded.logits, decoded.attention, targets, real, longest=19, images=5, tokens=15).values()
    )


def assert_same_loss_and_gradients(fast, plain, inputs):
    torch.testing.assert_close(fast, plain, rtol=1e-5, atol=1e-5)
    for ours, theirs in zip(
        torch.autograd.grad(fast, inputs), torch.autograd.grad(plain, inputs), strict=True
    ):
        assert theirs.abs().sum() > 0
        torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-5)


def attention_decoder(gate=True):
    torch.manual_seed(0)
    decoder = AttentionDecoder(SPEC, VOCABULARY, 5, 7, 4, gate=gate, dropout=0.0, standardise=False)
    for parameter in decoder.parameters():  # Wide weights make the maps differ, which keeps delta out of it.
        torch.nn.init.normal_(parameter, std=0.6)
    return decoder


def lstm_decoder(layers=3, init_range=None):
    torch.manual_seed(0)
    return LstmDecoder(
        SPEC, VOCABULARY, "logits", 5, 7, layers, 0.0, standardise=False, init_range=init_range
    )


@pytest.mark.parametrize(("gate", "weighted"), [(True, False), (True, True), (False, False)])
def test_attention_decoder_equals_the_reference(gate, weighted):
    decoder = attention_decoder(gate)
    grid = torch.randn(5, 6, 6, requires_grad=True)
    fast = fast_loss(
        decoder, Features(5, {"grid": grid}), SequenceLoss("image", weighted, 0.3, 0.2, 0.01, 0.01)
    )
    w = dict(decoder.named_parameters())
    plain = sum(attention_reference(w, *pair, weighted) for pair in zip(grid, TARGETS, strict=True)) / 5
    assert_same_loss_and_gradients(fast, plain, [*w.values(), grid])


@pytest.mark.parametrize("layers", [1, 3])
def test_nic_decoder_equals_the_reference(layers):
    decoder = lstm_decoder(layers)
    images = torch.randn(5, 4, requires_grad=True)
    fast = fast_loss(decoder, Features(5, {"logits": images}), SequenceLoss("token", False, 0, 0, 0, 1))
    w = dict(decoder.named_parameters())
    plain = sum(nic_reference(w, *pair, layers) for pair in zip(images, TARGETS, strict=True)) / 15
    assert_same_loss_and_gradients(fast, plain, [*w.values(), images])


@pytest.mark.parametrize("make", [attention_decoder, lstm_decoder])
def test_training_and_searching_see_the_same_decoder(make):
    decoder, (tokens, lengths) = make(), batch()
    features = Features(5, {"grid": torch.randn(5, 6, 6), "logits": torch.randn(5, 4)})
    lengths = lengths.clamp(min=1)
    trained = decoder(features, tokens, lengths)
    for gradients in (True, False):  # Searches run without, which lets attention take its fast form.
        with torch.set_grad_enabled(gradients):
            torch.testing.assert_close(trained, Decoder.forward(decoder, features, tokens, lengths))


@pytest.mark.parametrize("same_sums", [False, True])
def test_rows_that_share_a_hidden_state_step_as_they_would_alone(same_sums):
    decoder, features = attention_decoder(), Features(3, {"grid": torch.randn(3, 6, 6)})
    hidden = torch.eye(7)[:4] if same_sums else torch.randn(4, 7)
    # The first two images have a state in common, which their different grids must keep apart.
    rows = {"hidden": hidden[[0, 1, 0, 1, 1, 1, 2, 3, 0]], "memory": torch.randn(9, 7)}
    tokens, steps = torch.tensor([3, 3, 4, 5, 6, 3, 7, 8, 3]), []
    for gradients in (True, False):  # With them, each row is worked out in the plain way.
        with torch.set_grad_enabled(gradients):
            step = decoder.step(replace(decoder.start(features), rows=rows), tokens)
        steps.append((step.logits, step.attention, step.gate, step.state.rows))
    torch.testing.assert_close(*steps)


def test_weights_laid_out_for_onednn_give_the_same_gradients(monkeypatch):
    monkeypatch.setattr(cpu_kernels, "SMALLEST_REPEATED", 1)
    test_attention_decoder_equals_the_reference(gate=True, weighted=False)
    test_nic_decoder_equals_the_reference(layers=3)


def test_nic_starts_uniform_within_its_range():
    values = torch.cat(
        [parameter.flatten() for parameter in lstm_decoder(init_range=0.08).parameters()]
    ).detach()
    assert 0.079 < values.abs().max() <= 0.08
    assert float(values.std()) == pytest.approx(0.08 / 3**0.5, rel=0.1)


def test_standardiser_gives_zero_mean_and_unit_spread_and_spares_constant_channels():
    torch.manual_seed(0)
    features = torch.randn(40, 6, 3) * torch.tensor([2.0, 5.0, 0.0]) + torch.tensor([1.0, -3.0, 7.0])
    standardiser = Standardiser("grid", 3)
    standardiser.fit(features.split(16))
    rows = standardiser(features).flatten(0, 1)
    assert rows.mean(0).tolist() == pytest.approx([0, 0, 0], abs=1e-4)
    assert rows.std(0, correction=0).tolist() == pytest.approx([1, 1, 0], abs=1e-4)
