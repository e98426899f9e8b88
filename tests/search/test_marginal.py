"""The marginal search and greedy's ending, against a decoder whose distribution over sets is known."""

from itertools import combinations

import pytest
import torch
from torch import nn

from medcap.models import Decoder, DecoderState, Features, Step
from medcap.search import GreedySearch, MarginalSearch
from medcap.text import ConceptCodec

CODEC = ConceptCodec("random", 1, None, tokens=list("abcde"), longest=5)
IMAGES = [
    {"abc": 0.4, "ab": 0.2, "d": 0.3, "de": 0.1},
    {"": 0.55, "abcd": 0.45},
    {"e": 1.0},
    {"abcde": 0.7, "a": 0.3},
]


class Exact(Decoder):
    """It writes a set of `IMAGES[image]`, drawn by its probability, in a random order."""

    def __init__(self):
        super().__init__()
        self.unused = nn.Parameter(torch.zeros(()))

    def start(self, features):
        rows = {"image": features["image"], "said": torch.zeros(features.size, len(CODEC), dtype=torch.bool)}
        return DecoderState(rows, {})

    def step(self, state, tokens):
        said = state.rows["said"].scatter(1, tokens[:, None], True)
        chances = torch.full(said.shape, 1e-9)
        for row, image in enumerate(state.rows["image"].tolist()):
            before = {name for name, flag in zip("abcde", said[row, 3:], strict=True) if flag}
            for names, chance in IMAGES[image].items():
                if before <= set(names):
                    chance /= len(list(combinations(names, len(before))))
                    rest = [3 + "abcde".index(name) for name in set(names) - before] or [CODEC.end]
                    chances[row, rest] += chance / len(rest)
        return Step(chances.log(), DecoderState({**state.rows, "said": said}, {}))


def features(*images):
    return Features(len(images), {"image": torch.tensor(images)})


def answers(search, *images):
    return ["".join(sorted(CODEC.decode(own.tokens))) for own in search(Exact(), features(*images), CODEC)]


def test_the_probabilities_are_those_of_the_sets():
    found, empty = MarginalSearch(400, 0, None).probabilities(Exact(), features(0, 1, 2, 3), CODEC)
    wanted = [[sum(p for names, p in own.items() if name in names) for name in "abcde"] for own in IMAGES]
    torch.testing.assert_close(found[:, 3:], torch.tensor(wanted), rtol=0, atol=0.05)
    assert empty.tolist() == pytest.approx([0, 0.55, 0, 0], abs=1e-6) and not found[:, :3].any()


def test_a_likely_empty_answer_wins_and_no_answer_depends_on_the_batch():
    search = MarginalSearch(64, 0, None)
    assert answers(search, 1, 2, 3) == ["", "e", "abcde"]
    assert answers(search, 3, 0, 1, 2) == [answers(search, image)[0] for image in (3, 0, 1, 2)]
    assert answers(MarginalSearch(4, 0, 2), 3)[0] in map("".join, combinations("abcde", 2))


def test_greedy_goes_on_while_a_longer_answer_is_likelier(monkeypatch):
    monkeypatch.setitem(globals(), "IMAGES", [{"": 0.3, "abcd": 0.7}, {"": 0.6, "abcd": 0.4}])
    assert answers(GreedySearch(None, 0), 0, 1) == ["abcd", ""]
