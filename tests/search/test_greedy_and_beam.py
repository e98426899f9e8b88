import itertools
import math
from types import SimpleNamespace

import pytest
import torch

from medcap.models import AttentionDecoder, Decoder, DecoderState, EncoderSpec, Features, LstmDecoder, Step
from medcap.search import BeamSearch, GreedySearch

START, END, WORDS = 1, 2, (3, 4, 5)
CODEC = SimpleNamespace(start=START, end=END, banned=(0, START), shuffles=False)


class TableDecoder(Decoder):
    """An image is a table of logits [previous but one, previous, next], so a wrong reorder shows."""

    def __init__(self):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.zeros(1))

    def start(self, features):
        return DecoderState(
            {"before": torch.zeros(features.size, dtype=torch.long)}, {"table": features["table"]}
        )

    def step(self, state, tokens):
        table = state.images["table"]
        images = torch.arange(len(table)).repeat_interleave(len(tokens) // len(table))
        return Step(
            table[images, state.rows["before"], tokens], DecoderState({"before": tokens}, state.images)
        )


def tables(count, seed=0):
    return 2 * torch.randn(count, 6, 6, 6, generator=torch.Generator().manual_seed(seed))


def run(search, table):
    return search(TableDecoder(), Features(len(table), {"table": table}), CODEC)


def chances(table, words):
    path = [0, START, *words]
    return [float(table[a, b].softmax(0)[c]) for a, b, c in zip(path, path[1:], path[2:], strict=False)]


def exhaustive(table, steps, penalty, block):
    def repeats(words):
        grams = [words[i : i + block] for i in range(len(words) - block + 1)]
        return block and len(set(grams)) < len(grams)

    options = [w for n in range(steps) for w in itertools.product(WORDS, repeat=n) if not repeats(w)]
    return list(
        max(options, key=lambda w: sum(map(math.log, chances(table, (*w, END)))) / (len(w) + 1) ** penalty)
    )


@pytest.mark.parametrize(("penalty", "block"), [(0, 0), (1, 0), (0.7, 2), (1, 1)])
def test_a_wide_beam_finds_what_exhaustive_search_finds(penalty, block):
    table = tables(24)
    found = run(BeamSearch(400, 5, penalty, block), table)
    assert [h.tokens for h in found] == [exhaustive(own, 5, penalty, block) for own in table]
    assert len({len(h.tokens) for h in found}) >= 3, "the images must end at different steps"
    for own, hypothesis in zip(table, found, strict=True):
        assert hypothesis.confidences == pytest.approx(chances(own, hypothesis.tokens), abs=1e-5)


@pytest.mark.parametrize(("penalty", "block"), [(0, 0), (1, 2)])
def test_beam_one_is_greedy(penalty, block):
    table = tables(100, seed=1)
    greedy = [h.tokens for h in run(GreedySearch(6, block), table)]
    assert [h.tokens for h in run(BeamSearch(1, 6, penalty, block), table)] == greedy
    assert {0, 6} <= {len(tokens) for tokens in greedy}


def test_a_beam_that_ends_early_loses_to_a_better_one_that_ends_later():
    table = torch.full((1, 6, 6, 6), -30.0)
    table[0, 0, START, [END, 3, 4]] = torch.tensor([0.3, 0.36, 0.34]).log()
    table[0, :, 3, [END, 5]] = 0.0  # Greedy takes word 3, which is then worth only 0.18.
    table[0, :, 4, 5] = table[0, :, 5, END] = 0.0
    assert run(BeamSearch(3, 5, 0, 0), table)[0].tokens == [4, 5]
    assert run(BeamSearch(3, 2, 0, 0), table)[0].tokens == [], "a finished caption beats an unfinished one"
    assert run(GreedySearch(5, 0), table)[0].tokens[0] == 3


@pytest.mark.parametrize("search", [GreedySearch(4, 0), BeamSearch(3, 4, 1, 0)])
def test_never_ending_ending_first_and_special_tokens(search):
    table = torch.zeros(2, 6, 6, 6)
    table[..., [0, START]] = 9.0
    table[0, ..., 5], table[0, ..., END], table[1, ..., END] = 5.0, -torch.inf, 30.0
    assert [h.tokens for h in run(search, table)] == [[5, 5, 5, 5], []]


@pytest.mark.parametrize("search", [GreedySearch(12, 0), BeamSearch(3, 12, 0, 0), BeamSearch(4, 12, 1, 2)])
@pytest.mark.parametrize("attends", [True, False])
def test_batch_size_never_changes_an_answer(search, attends):
    torch.manual_seed(2)
    spec = EncoderSpec({"grid": 6, "pooled": 6}, (2, 2))
    decoder = (
        AttentionDecoder(spec, 12, 8, 16, 4, True, 0.0, False)
        if attends
        else LstmDecoder(spec, 12, "pooled", 8, 16, 2, 0.0, False, None)
    ).requires_grad_(False)
    for parameter in decoder.parameters():
        parameter.normal_(std=0.8)
    features = Features(7, {"grid": torch.randn(7, 4, 6), "pooled": torch.randn(7, 6)})
    answers = [
        [
            h.tokens
            for part in torch.arange(7).split(size)
            for h in search(decoder, features.select(part), CODEC)
        ]
        for size in (1, 4, 10)
    ]
    assert answers[0] == answers[1] == answers[2]
    assert len({tuple(tokens) for tokens in answers[0]}) > 1
