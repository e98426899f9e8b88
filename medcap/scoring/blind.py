"""The best answer that ignores the image, for each score: what a model has to beat."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from medcap.contracts import Answer, Prediction, Record, Truth
from medcap.scoring.answer_score import AnswerScore
from medcap.scoring.overlap import concept_set
from medcap.scoring.pair_scorer import Floats
from medcap.scoring.registry import build_scorer
from medcap.scoring.terms import terms_in
from medcap.text.normalise import plain_words, rouge_words, stems_2017, text_2023
from medcap.text.scripts import spaced

T = TypeVar("T")
MOST_CONCEPTS = 100
MOST_WORDS = 150
COUNTED_CAPTIONS = 10_000
JUDGED_IMAGES = 1_000
TRIED_CAPTIONS = 400
CENTRAL_CAPTIONS = 20
WORD_LISTS = ("rouge1", "bleu")
"""These scores' image-blind answers are the commonest words. Any other may be a training caption."""


def blind_concepts(train: Sequence[Record], val: Sequence[Record], f1: AnswerScore) -> Answer:
    """So many of training's commonest concepts as score best on `val`, or on `train` if that is empty."""
    if any(record.unknown for record in (*train, *val)):
        return _best_known_concepts(train, val or train, f1)
    known, held_out = ([record.concepts or () for record in split] for split in (train, val))
    counts = Counter(concept for truth in known for concept in concept_set(truth))
    spelling = {concept.upper(): concept for concept in sorted({c for truth in known for c in truth})}
    ranked = tuple(spelling[concept] for concept in _commonest(counts, MOST_CONCEPTS))
    judged = list(filter(f1.counts, held_out)) or list(filter(f1.counts, known))
    return _best("f1", sorted(judged), [ranked[:size] for size in range(len(ranked) + 1)])


def blind_captions(train: Sequence[Truth], val: Sequence[Truth]) -> dict[str, Answer]:
    """For ROUGE-1, BLEU and CIDEr, the text from `train` that scores best on `val`, or on `train` if that is empty."""
    train = _sample([truth for truth in train if truth], COUNTED_CAPTIONS)
    judged = _sample([truth for truth in val if truth] or train, JUDGED_IMAGES)
    captions = _sample([spaced(caption) for truth in train for caption in truth], COUNTED_CAPTIONS)
    likeliest = _prefixes(_likeliest(captions, rouge_words))
    content = _content_words(captions)
    # The 2017 BLEU falls when a word pair matches, so a list in an order that nobody writes can do better.
    for_bleu = [" ".join(order(text.split())) for text in _prefixes(content) for order in (list, sorted)]
    for_cider = [*likeliest, *_prefixes(content), *_phrases(captions), *_central(captions, train)]
    candidates = {"rouge1": likeliest, "bleu": for_bleu, "cider": for_cider}
    return {name: _best(name, judged, texts) for name, texts in candidates.items()}


def _best_known_concepts(train: Sequence[Record], val: Sequence[Record], f1: AnswerScore) -> Answer:
    """Concepts are ranked by their share of the records where they are known."""
    spelling = {concept.upper(): concept for record in train for concept in record.concepts or ()}
    counts = Counter(key for record in train for key in concept_set(record.concepts or ()))
    doubts = Counter(concept.upper() for record in train for concept in record.unknown)
    keys = sorted(counts, key=lambda key: (-counts[key] / max(len(train) - doubts[key], 1), key))
    ranked = tuple(spelling[key] for key in keys[:MOST_CONCEPTS])
    answers = (ranked[:size] for size in range(len(ranked) + 1))
    return max(answers, key=lambda answer: f1.mean(val, [Prediction(concepts=answer)] * len(val)))


def _sample(items: list[T], most: int) -> list[T]:
    """At most `most` items, the same ones whatever their order."""
    items = sorted(items)  # type: ignore[type-var]
    return [items[place] for place in np.random.default_rng(0).permutation(len(items))[:most]]


def _commonest(counts: Counter[T], most: int) -> list[T]:
    return heapq.nsmallest(most, counts, key=lambda item: (-counts[item], item))


def _prefixes(words: list[str]) -> list[str]:
    sizes = [size for size in range(len(words) + 1) if size <= 40 or size % 5 == 0 or size == len(words)]
    return [" ".join(words[:size]) for size in sizes]


def _likeliest(captions: list[str], split: Callable[[str], list[str]]) -> list[str]:
    """Words ranked by how many captions contain them. A word's second use is ranked separately."""
    uses = Counter(term for text in captions for term in terms_in(split(text)))
    return [word for word, _ in _commonest(uses, MOST_WORDS)]


def _content_words(captions: list[str]) -> list[str]:
    """The likeliest stems, each as its commonest whole word, because a stem may change if stemmed again."""
    words = Counter(word for text in captions for word in plain_words(text))
    spelling = {" ".join(stems_2017(word)): word for word in reversed(_commonest(words, len(words)))}
    return [spelling.get(stem, stem) for stem in _likeliest(captions, stems_2017)]


def _phrases(captions: list[str]) -> list[str]:
    """The commonest phrases of two, three or four words, joined end to end where they overlap."""
    texts = [text_2023(caption).split() for caption in captions]
    candidates = []
    for order in (2, 3, 4):
        counts = Counter(
            tuple(text[at : at + order]) for text in texts for at in range(len(text) - order + 1)
        )
        words: list[str] = []
        for phrase in _commonest(counts, 12):
            overlap = max(size for size in range(order) if not size or tuple(words[-size:]) == phrase[:size])
            words += phrase[overlap:]
            candidates.append(" ".join(words))
    return candidates


def _central(captions: list[str], train: Sequence[Truth]) -> list[str]:
    """The training captions with the best CIDEr against other training images."""
    tried = _commonest(Counter(captions), CENTRAL_CAPTIONS) + captions[-TRIED_CAPTIONS:]
    if not tried:
        return []
    means = _means("cider", train[:TRIED_CAPTIONS], tried)
    return [tried[place] for place in np.argsort(-means, kind="stable")[:CENTRAL_CAPTIONS]]


def _means(name: str, truth: Sequence[Truth], candidates: Sequence[Answer]) -> Floats:
    scorer = build_scorer(name, truth, candidates)
    exact = scorer.exact_means(np.arange(len(candidates)))
    return exact[1] if exact else scorer.table(len(truth), len(candidates)).mean(axis=1)


def _best(name: str, truth: Sequence[Truth], candidates: Sequence[Answer]) -> Answer:
    return candidates[int(_means(name, truth, candidates).argmax()) if truth else 0]
