"""The benchmarks' baseline must be the same model, or their ratios mean nothing. Nothing here asserts a time."""

import re

import pytest
import torch

from benchmarks import folds, phase_two, serve, speed, studies
from benchmarks.paper_shape import Pair
from benchmarks.timing import operations, products_of
from benchmarks.tutorial import END
from medcap import Prediction, api
from medcap.errors import MedcapError
from medcap.inference.model import Model
from medcap.models import Features
from medcap.search import BeamSearch

SMALL = ("encoder=tiny", "decoder.embedding_size=8", "decoder.hidden_size=8", "data.batch_size=12")


@pytest.fixture
def pair():
    return Pair(torch.device("cpu"), (*SMALL, "decoder.attention_size=8"))


def test_a_step_is_checked_for_agreement(pair):
    assert len(speed.step(pair, speed.Options(rounds=1)).medcap) == 1
    with torch.no_grad():
        pair.tutorial.gate.bias += 0.5
    with pytest.raises(MedcapError, match="differ in the loss or its gradients"):
        speed.step(pair, speed.Options(rounds=1))


def test_a_phase_two_step_is_timed_only_if_the_losses_agree(capsys):
    network = ("encoder.name=test_resnet", "encoder.image_size=32", *SMALL[1:3], "data.batch_size=2")
    phase_two.measure(phase_two.Options(6, 1, network))
    assert re.search(r"\| Phase-two step \| [\d.]+ \| [\d.]+ \| [\d.]+ \|", capsys.readouterr().out)
    with pytest.raises(MedcapError, match="differ in the epoch's loss"):
        phase_two.measure(phase_two.Options(6, 1, (*network, "optim.clip_norm=1e-12", "optim.lr=0.1")))


def test_the_limit_replays_the_products_of_both_passes():
    layer, inputs = torch.nn.Linear(5, 7), torch.randn(3, 5)
    replay = products_of(lambda: layer(inputs).tanh().sum().backward())
    gradient = layer.weight.grad.clone()
    assert operations(replay) == 2 * (2 * 3 * 5 * 7)
    assert torch.equal(layer.weight.grad, gradient)


@torch.no_grad()
def test_both_beam_searches_agree_when_beams_end_at_different_steps(pair):
    decoder, grids = pair.predictor.decoder, pair.grids()
    for parameter in decoder.parameters():
        parameter.normal_(std=1.0)
    decoder.project.bias[12:] = -100
    search, features, lengths = BeamSearch(3, 6, 0.0, 0), Features(len(grids), {"grid": grids}), set()
    for end_bias in range(-4, 12, 2):
        decoder.project.bias[END] = end_bias
        pair.tutorial.load_state_dict(decoder.state_dict())
        found = [own.tokens for own in search(decoder, features, pair.predictor.codec)]
        assert found == [pair.tutorial.beam_search(grid[None], 3, 6) for grid in grids]
        lengths |= set(map(len, found))
    assert len(lengths) > 2


def test_the_server_is_timed_only_if_it_agrees(tmp_path, capsys, monkeypatch):
    run = api.train("model=prior", "data.size=48", f"out={tmp_path}/run").path
    options = serve.Options(run=run, rounds=2, requests=5)
    serve.benchmark(options)
    assert re.search(r"\| request \| [\d.]+ .*\n\| 5 \| \d+", capsys.readouterr().out, re.DOTALL)
    monkeypatch.setattr(Model, "predict", lambda *given: [Prediction(concepts=("another",))])
    with pytest.raises(MedcapError, match="differ"):
        serve.benchmark(options)


def test_studies_are_read_in_every_form(capsys):
    studies.measure(studies.Options(slices=(40,), studies=(3,), side=32, rounds=1, predict=False))
    table = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    assert [(row[1], row[2], row[5] == "-") for row in table] == [
        *[("1", "40", False)] * 2,
        ("1", "40", True),
        ("3", "16", False),
    ]


def test_the_folds_encode_each_image_once(capsys):
    options = folds.Options(("model=kernel", "encoder=tiny"), 2, ("data.size=48",))
    folds.measure(options)
    assert re.search(r"\| 2 folds, pooled .* \| 40 \| 40 \|", capsys.readouterr().out)
