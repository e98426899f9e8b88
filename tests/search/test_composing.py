import itertools

import pytest

from medcap.search.composing import Composer
from medcap.text.phrases import PhraseBook, Role
from tests.search.test_caption_searches import judge, mean_rouge


def texts(book, role):
    return {phrase.text for kind, own in book.wordings.items() if kind.role is role for phrase in own}


def composed(captions, references, neighbours=None):
    book = PhraseBook([(caption,) for caption in captions for _ in range(2)])
    return Composer(book, 64, 0.0)(judge(references), neighbours or range(2 * len(captions)))


def test_a_caption_is_cut_into_its_phrases():
    caption = "Computed tomography (CT) of the chest after surgery shows a mass (white arrow) in right lung."
    book = PhraseBook([(caption,)] * 2)
    assert [texts(book, role) for role in Role] == [
        {"computed tomography (CT)"},
        {"of the chest"},
        {"after surgery"},
        {"shows"},
        {"a mass"},
        {"in the right lung"},
        {"(white arrow)"},
    ]


@pytest.mark.parametrize(
    "finding",
    ["a 3 cm mass", "a large, round mass", "that it grew", "a mass which grew", "<b>mass</b>", "(", ""],
)
def test_measurements_and_broken_phrases_are_not_reused(finding):
    assert texts(PhraseBook([(f"MRI showing {finding}",)] * 2), Role.FINDING) == set()


@pytest.mark.parametrize(
    "reference", ["mri of the brain cyst with edema", "ct showing a cyst in the lung", "ct chest mass"]
)
def test_the_sentence_is_the_best_that_the_phrases_allow(reference):
    openings = ["CT", "CT of the chest", "MRI", "MRI of the brain"]
    findings = [
        f"a {head}{tail}" for head in ("mass", "cyst") for tail in ("", " in the lung", " with edema")
    ]
    sentences = [
        f"{opening} showing {finding}." for opening, finding in itertools.product(openings, findings)
    ]
    found = composed(sentences, (reference,))
    assert mean_rouge(found, [reference]) == pytest.approx(max(mean_rouge(s, [reference]) for s in sentences))


def test_it_writes_new_sentences_from_the_neighbours_alone():
    captions = ["CT of the chest showing a mass.", "MRI showing a cyst in the liver.", "PET showing uptake."]
    wanted = ("pet ct of the chest showing uptake a cyst in the liver",)
    assert composed(captions, wanted, range(4)) == "CT of the chest showing a cyst in the liver."


def test_it_names_one_side_and_never_ends_on_a_word_that_needs_more():
    captions = ["CT of the left hip showing the presence of gas.", "CT showing a right effusion."]
    assert not {"left", "right"} <= set(
        composed(captions, ("ct of the left hip showing a right effusion",)).split()
    )
    assert composed(captions[:1], ("ct showing the presence",)) == captions[0]
    assert composed(["The heart is normal."], ("the heart",)) is None
