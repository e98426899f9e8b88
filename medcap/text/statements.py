"""Tells a caption's neutral words from its statements, which are all that it says besides.

A list of findings always misses some. So this lists the words that are no finding, and distrusts every other word.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from importlib import resources
from typing import NamedTuple

import yaml

from medcap.text.claims import Reader, Vocabulary, load_vocabulary
from medcap.text.claims.matching import TOKEN, fold, spellings
from medcap.text.phrases import VERBS

_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+(?![a-z0-9])|(?<=。)")
_VERB = re.compile(rf"\b(?:{'|'.join(sorted(VERBS))})\b", re.IGNORECASE)


class NeutralWords(NamedTuple):
    """The lists of `neutral_words.yaml`, as `fold` spells them."""

    picture: frozenset[str]
    method: frozenset[str]
    technique: frozenset[str]
    area: frozenset[str]
    part: frozenset[str]
    position: frozenset[str]
    grammar: frozenset[str]

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "NeutralWords":
        """The built-in lists, with the words that a user's claim vocabulary adds for anything but findings.

        The built-in vocabulary's own terms do not count, since some hint at a finding: "subdural", "enhancing".
        """
        text = resources.files(__package__).joinpath("neutral_words.yaml").read_text(encoding="utf-8")
        lists = {name: set(words_of(words)) for name, words in yaml.safe_load(text).items()}
        known = set(_terms(load_vocabulary()))
        for name, term in _terms(vocabulary):
            if (name, term) not in known:
                lists[name].update(word for words in spellings(term) for word in words)
        return cls(**{name: frozenset(words) for name, words in lists.items()})


def _terms(vocabulary: Vocabulary) -> Iterator[tuple[str, str]]:
    """Each term that is no finding, with the list of `NeutralWords` that it belongs in."""
    names = {"modality": "method", "plane": "technique", "contrast": "technique"}
    for facet, name in (names | {"region": "part", "side": "position"}).items():
        for value in vocabulary.values(facet):
            yield from ((name, term) for term in vocabulary.terms(facet, value))
    cues = vocabulary.to_dict()["cues"]
    yield from (("grammar", term) for term in cues.get("place", ()))


def words_of(text: str) -> list[str]:
    return [fold(token) for token in TOKEN.findall(text) if token[0].isalnum()]


def sentences(caption: str) -> list[str]:
    """The caption's sentences, each with its punctuation."""
    return [sentence for sentence in _SENTENCE_BREAK.split(caption.strip()) if sentence]


class StatementReader:
    """A statement is a finding in the caption's own words, the side of one, or a clause's other unknown words.

    "CT showing a round nodule on the left" makes three: "affirmed: nodule", "left: nodule" and "words: round".
    A sentence with unknown words and no verb such as "showing" is one statement, word for word. It may be in another
    language, whose denials the claim reader would miss.
    """

    def __init__(self, vocabulary: Vocabulary, neutral: NeutralWords) -> None:
        self.vocabulary, self.neutral = vocabulary, neutral
        self._known = frozenset[str]().union(*neutral)
        self._claims = lru_cache(maxsize=1 << 16)(Reader(vocabulary).read)
        self.read = lru_cache(maxsize=1 << 16)(self._read)

    def is_neutral(self, phrase: str) -> bool:
        return self._known.issuperset(words_of(phrase)) and not self.affirmed(phrase, "finding")

    def affirmed(self, phrase: str, facet: str) -> set[str]:
        """The claim vocabulary's values of that facet which it names."""
        return self._claims(phrase).affirmed(facet)

    def made_by(self, captions: Iterable[str]) -> set[str]:
        return {statement for caption in captions for statement in self.read(caption)}

    def _read(self, text: str) -> frozenset[str]:
        return frozenset(
            statement for sentence in sentences(text) for statement in self._statements(sentence)
        )

    def _statements(self, sentence: str) -> set[str]:
        claims, rest, found = self._claims(sentence).claims, sentence, set()
        findings = [claim for claim in claims if claim.facet == "finding"]
        for _, value, status, _, _, start, end in findings:
            found.add(f"{status}: {' '.join(words_of(sentence[start:end]))}")
            found |= {
                f"{claim.value}: {value}"
                for claim in claims
                if claim.facet == "side" and claim.about == value
            }
            rest = rest[:start] + " " * (end - start) + rest[end:]
        clauses = list(map(words_of, _VERB.split(rest)))
        unknown = [[word for word in words if word not in self._known] for words in clauses]
        # Neutral words can add up to a finding ("showing the stomach in the chest"), unless they just name a picture.
        is_title = len(clauses) == 1 and (self.neutral.picture | self.neutral.method) & set(clauses[0])
        if (len(clauses) == 1 and unknown[0]) or not (found or any(unknown[1:]) or is_title):
            return {f"sentence: {' '.join(sentence.casefold().rstrip('.。').split())}"}
        return found | {f"words: {' '.join(words)}" for words in unknown if words}
