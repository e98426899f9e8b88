import itertools
import math
from collections import Counter

import numpy as np
import pytest
import torch
from rouge_score.rouge_scorer import RougeScorer

from medcap.models import Features
from medcap.scoring.terms import Terms
from medcap.search import BeamSearch, ConsensusSearch, ExpectedRougeSearch, GreedySearch
from medcap.search.consensus import most_central
from medcap.search.drafts import Draft, DraftScorer
from medcap.text import WordCodec
from tests.search.test_greedy_and_beam import END, WORDS, TableDecoder, chances, tables

CODEC = WordCodec(False, 1, True, None, tokens=["the", "lung", "mass"])
SCORER = RougeScorer(["rouge1"])


def mean_rouge(caption, references):
    return np.mean([SCORER.score(reference, caption)["rouge1"].fmeasure for reference in references])


def judge(references):
    terms = Terms.of([references], min_count=1)
    return DraftScorer(terms, terms.values([references]).toarray()[0])


def images(count):
    return Features(count, {"table": tables(count)})


def test_the_central_caption_is_the_one_that_googles_rouge_prefers():
    random = np.random.default_rng(0)
    for _ in range(10):
        pool = [" ".join(random.choice(list("abcdef"), random.integers(1, 9))) for _ in range(7)]
        scores = [mean_rouge(caption, pool) for caption in pool]
        assert scores[most_central(pool, "rouge1")] == pytest.approx(max(scores))


@pytest.mark.parametrize("source", ["samples", "beams"])
def test_consensus_chooses_within_each_images_own_pool(source):
    search = ConsensusSearch(source, "rouge1", 6, 1.0, 0, 6, 0)
    pools = (search.draw if source == "samples" else BeamSearch(6, 6, 1.0, 0).ranked)(
        TableDecoder(), images(12), CODEC
    )
    found = search(TableDecoder(), images(12), CODEC)
    for pool, chosen in zip(pools, found, strict=True):
        texts = [CODEC.decode(own.tokens) or "nothing" for own in pool]
        best = max(mean_rouge(text, texts) for text in texts)
        assert mean_rouge(texts[pool.index(chosen)], texts) == pytest.approx(best)
    assert any(chosen != pool[0] for pool, chosen in zip(pools, found, strict=True))


def test_ranked_beams_are_distinct_and_best_first():
    for table, pool in zip(
        tables(12), BeamSearch(4, 6, 1.0, 0).ranked(TableDecoder(), images(12), CODEC), strict=True
    ):
        means = [np.log(chances(table, (*own.tokens, END))).mean() for own in pool]
        assert means == sorted(means, reverse=True)
        assert max(Counter(tuple(own.tokens) for own in pool).values()) == 1


def test_a_judge_gives_rouge_exactly_at_the_typical_length_however_the_text_is_cut():
    references = ("the X-ray of the lung", "a mass", "the mass in the left lung of 2")
    for pieces in (
        ["The", " X", "-", "ray", " (", "the", " ma", "ss", ")", " the"],
        ["the 35 in lung", " lung"],
    ):
        own, draft = judge(references), Draft()
        for piece in pieces:
            draft = own.extend(draft, piece)
        text = "".join(pieces).replace("-", "").replace("35", "2")
        assert own.score(draft) == pytest.approx(mean_rouge(text, [r.replace("-", "") for r in references]))


def test_the_start_of_a_valuable_word_is_promising():
    own = judge(("pneumothorax",))
    promises = [own.heuristic(own.extend(Draft(), piece)) for piece in (" pneumothorax", " pneum", " pleu")]
    assert promises[0] == promises[1] > promises[2]


@pytest.mark.parametrize("fluency", [0.01, 0.2])
def test_a_wide_guided_beam_finds_what_exhaustive_search_finds(fluency):
    random = np.random.default_rng(0)
    references = [tuple(" ".join(random.choice(CODEC.tokens, 3)) for _ in range(2)) for _ in range(8)]
    search = ExpectedRougeSearch(128, 4, fluency, 0.5, 1, 1.0, 0, 5, 0)
    found = search.guided(TableDecoder(), images(8), CODEC, list(map(judge, references)))
    options = [words for length in range(5) for words in itertools.product(WORDS, repeat=length)]
    for table, own, chosen in zip(tables(8), references, found, strict=True):
        merits = [
            mean_rouge(CODEC.decode(words), own)
            + fluency * (sum(map(math.log, chances(table, (*words, END)))) + 0.5 * len(words))
            for words in options
        ]
        assert tuple(chosen.tokens) == options[np.argmax(merits)]
        assert chosen.confidences == pytest.approx(chances(table, chosen.tokens), abs=1e-5)


def test_an_images_guided_caption_does_not_depend_on_its_batch():
    search, batch = ExpectedRougeSearch(2, 3, 0.05, 1.0, 4, 1.0, 0, 6, 2), images(6)
    alone = [search(TableDecoder(), Features(1, {"table": t[None]}), CODEC)[0] for t in batch["table"]]
    assert [own.tokens for own in search(TableDecoder(), batch, CODEC)] == [own.tokens for own in alone]


def test_a_caption_that_cannot_end_is_returned_unfinished():
    batch = images(2)
    batch["table"][..., END] = -math.inf
    found = ExpectedRougeSearch(2, 6, 0.05, 1.0, 2, 1.0, 0, 4, 0)(TableDecoder(), batch, CODEC)
    assert [len(own.tokens) for own in found] == [4, 4]
    assert {token for own in found for token in own.tokens} <= set(WORDS)


@pytest.mark.parametrize("search", [GreedySearch(None, None), BeamSearch(3, None, 1.0, None)])
def test_the_default_guard_allows_the_training_repeats_and_stops_a_loop(search):
    codec = WordCodec(False, 1, False, None)
    codec.fit([("no mass no mass no mass",)])
    no, mass = codec.targets(("no mass",))[0]
    looping = torch.full((1, 6, 6, 6), -30.0)
    looping[..., codec.start, no] = looping[..., no, mass] = looping[..., mass, no] = 0
    looping[..., mass, END] = -5
    search.adapt(codec)
    (found,) = search(TableDecoder(), Features(1, {"table": looping}), codec)
    assert codec.decode(found.tokens) == "No mass no mass no mass"
