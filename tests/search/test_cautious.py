import random

import numpy as np
import pytest

from medcap.inference.sureness import Sureness
from medcap.search.cautious import CautiousWriter
from medcap.text.claims import load_vocabulary
from medcap.text.statements import NeutralWords, StatementReader
from tests.search.test_caption_searches import judge

READER = StatementReader(load_vocabulary(), NeutralWords.of(load_vocabulary()))


def written(captions, reference, sure=(), order=list):
    truths = [(caption,) for caption in captions] * 2
    writer = CautiousWriter(order(truths), READER, 24, 0.0, accents=True)
    return writer(judge((reference,)), truths, frozenset(sure), bool)


@pytest.mark.parametrize(
    ("text", "statements"),
    [
        ("Axial CT of the left hip.", set()),
        ("CT showing a round nodule on the left.", {"affirmed: nodule", "left: nodule", "words: round"}),
        ("CT showing no effusion.", {"negated: effusion", "words: no"}),
        ("MRI showing a lipoma.", {"affirmed: lipoma"}),
        ("Postoperative CT showing a cyst.", {"words: postoperative", "affirmed: cyst"}),
        ("CT showing the stomach in the chest.", {"sentence: ct showing the stomach in the chest"}),
        ("CT. Pas d'épanchement.", {"sentence: pas d'épanchement"}),
    ],
)
def test_all_but_the_naming_of_the_picture_is_a_statement(text, statements):
    assert READER.read(text) == statements


def test_no_neutral_word_is_a_finding_of_the_claim_vocabulary():
    assert not [word for words in READER.neutral for word in words if READER.affirmed(word, "finding")]


def test_a_sure_finding_is_stated_without_its_unsure_side():
    captions = ["CT of the chest showing a cyst on the left.", "CT of the chest showing a mass on the left."]
    assert written(captions, captions[0], ["affirmed: cyst"]) == "CT of the chest showing a cyst."
    assert written(captions, captions[0], ["affirmed: cyst", "left: cyst"]) == captions[0]


def test_a_description_keeps_each_part_in_its_own_area():
    captions = ["CT of the chest showing the stomach in the chest.", "CT of the abdomen showing the lung."]
    caption = written(captions, captions[0])
    assert "CT" in caption and not ("stomach" in caption and "chest" in caption)


@pytest.mark.parametrize(
    "opening", ["An MRI scan", "A CT scan", "An x-ray", "An ultrasound image", "A PET scan", "Axial CT"]
)
def test_a_picture_gets_its_article(opening):
    bare = opening.removeprefix("An ").removeprefix("A ")
    assert written([f"{bare} showing a mass."], opening) == f"{opening}."


def test_the_order_of_the_training_records_does_not_matter():
    captions = [
        f"{name} of the chest showing a cyst." for name in ("CT Scan", "CT scan", "Ct scan", "Ct Scan")
    ]
    orders = [lambda truths, seed=seed: random.Random(seed).sample(truths, len(truths)) for seed in range(8)]
    for sure in ((), ["affirmed: cyst"]):
        assert len({written(captions, captions[0], sure, order) for order in orders}) == 1


@pytest.mark.parametrize(
    ("made", "is_sure"),
    [([1] * 20, True), ([1, 1, 1, 0] * 5, False), ([1] * 7 + [0] * 13, False)],
    ids=["always", "three in four", "too few"],
)
def test_a_high_score_is_sure_only_if_held_out_images_bear_it_out(made, is_sure):
    sureness = Sureness(READER, ["affirmed: cyst"], [])
    sureness.calibrate(np.linspace(1, 0.8, 20)[:, None], np.array(made, dtype=float)[:, None])
    assert bool(sureness(np.array([0.99]))) == is_sure and not sureness(np.array([0.4]))
