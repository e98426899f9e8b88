"""English figure captions, cut into phrases that can be joined again in new ways.

It reads sentences of one form: "Axial CT | of the chest | after surgery | showing | a mass | in the lung (arrow)".
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from medcap.contracts import Truth
from medcap.text.normalise import rouge_words

VERBS = frozenset(
    {
        *("showing", "shows", "showed", "demonstrating", "demonstrates", "demonstrated"),
        *("revealing", "reveals", "revealed", "depicting", "depicts"),
    }
)
PREPOSITIONS = frozenset(
    {
        *("of", "in", "with", "on", "at", "after", "before", "within"),
        *("from", "to", "for", "by", "into", "between", "during"),
    }
)
ARTICLES = frozenset(("a", "an", "the"))
SIDES = frozenset(("left", "right"))
# Each opens a clause or a comparison, or points to another figure.
_STOPS = frozenset(
    {
        *("is", "are", "was", "were", "be", "been", "has", "have", "had", "can", "may"),
        *("it", "this", "these", "which", "that", "who", "where", "when", "while"),
        *("as", "than", "but", "see", "fig", "figure", "same"),
        *("show", "reveal", "demonstrate", "note", "indicates", "indicate"),
    }
)
_SENTENCE_END = re.compile(r"(?<=[\w)])\.\s*(?=[A-Z])|\.\s*$")
_UNIT = re.compile(r"\([^()]*\)|[^\s(),;:]+|\S")
_PLAIN = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*|\([a-z]+\)")
_ABBREVIATION = re.compile(r"\([A-Z]{2,}\)")
_MARK = re.compile(r"\([a-z ]{4,}\)")
VERB, END = "showing", ""
SHORT_PHRASE = 5
WORDINGS = 24


class Role(Enum):
    OPENING = "Axial CT"
    SUBJECT = "of the chest"
    SETTING = "after surgery"
    VERB = "showing"
    FINDING = "a mass"
    DETAIL = "in the lung"
    MARK = "(arrow)"


class Kind(NamedTuple):
    """A class of interchangeable phrases. The head is their last word, which in English is nearly always the noun."""

    role: Role
    preposition: str
    head: str

    @property
    def joint(self) -> str:
        """The word that links it to the phrase before: its preposition, or `VERB`."""
        return VERB if self.role is Role.VERB else self.preposition


class Phrase(NamedTuple):
    text: str
    words: tuple[str, ...]
    """As ROUGE counts them."""
    kind: Kind


class PhraseBook:
    """The phrases of some records' captions, and which may follow which."""

    def __init__(self, truths: Sequence[Truth], *, accents: bool = True) -> None:
        self.split = partial(rouge_words, accents=accents)
        self.joints: defaultdict[str | Kind, Counter[str]] = defaultdict(Counter)
        """How often each preposition, a verb or `END` follows a head, and a kind."""
        self.pairs: set[tuple[str, str]] = set()
        """The heads on either side of each "of"."""
        self._spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._texts: defaultdict[Kind, Counter[str]] = defaultdict(Counter)
        self._nouns: Counter[str] = Counter()
        self.words = [{word for caption in truth for word in self.split(caption)} for truth in truths]
        self.kinds = [
            {kind for caption in truth for text in _SENTENCE_END.split(caption) for kind in self._read(text)}
            for truth in truths
        ]
        # A head either names the picture ("scan") and only opens a sentence, or else never opens one.
        lead: Counter[str] = Counter()
        for kind, texts in self._texts.items():
            lead[kind.head] += texts.total() if kind.role is Role.OPENING else -texts.total()
        self.wordings = {
            kind: self._wordings(kind, texts) if (kind.role is Role.OPENING) == (lead[kind.head] > 0) else []
            for kind, texts in self._texts.items()
        }

    def _read(self, sentence: str) -> Iterator[Kind]:
        units = _UNIT.findall(sentence)
        for place, unit in enumerate(units):
            # A capital that only opens a sentence says nothing of the word's spelling.
            self._spellings[unit.lower()][
                unit if place or unit[1:] != unit[1:].lower() else unit.lower()
            ] += 1
        has_verb, before = not VERBS.isdisjoint(unit.lower() for unit in units[1:]), ""
        for role, spelt, joint in _cut(units):
            if not has_verb and role not in (Role.OPENING, Role.SUBJECT):
                return
            words = [word.lower() for word in spelt]
            preposition = words[0] if role in (Role.SUBJECT, Role.SETTING, Role.DETAIL) else ""
            head = next((word for word in reversed(words) if word[0] != "("), words[-1])
            kind, noun = Kind(role, preposition, head), words[bool(preposition) :]
            if preposition == "of":
                self.pairs.add((before, head))
            if role is not Role.MARK:
                before = head
            if has_verb and joint is not None:
                self.joints[head][joint] += 1
                self.joints[kind][joint] += 1
            if role in (Role.MARK, Role.VERB) or (joint is not None and _is_noun_phrase(noun)):
                self._texts[kind][" ".join(words)] += 1
                self._nouns[" ".join(noun)] += 1
                yield kind

    def _wordings(self, kind: Kind, texts: Counter[str]) -> list[Phrase]:
        trusted = (text for text, count in texts.most_common(WORDINGS) if count > 1 or _is_simple(text))
        return [
            Phrase(" ".join(map(self._spelling, _UNIT.findall(text))), tuple(self.split(text)), kind)
            for text in dict.fromkeys(self._with_article(kind, text) for text in trusted)
        ]

    def _spelling(self, word: str) -> str:
        return self._spellings[word].most_common(1)[0][0] if self._spellings[word] else word

    def _with_article(self, kind: Kind, text: str) -> str:
        """Restore an article that the author left out, or the search would favour the phrase for being short."""
        if kind.role is Role.FINDING:
            return next((full for full in (f"a {text}", f"an {text}") if self._nouns[full]), text)
        noun = text.partition(" ")[2]
        if kind.preposition in ("of", "in", "on", "at") and (
            noun.split()[0] in SIDES or self._nouns[f"the {noun}"] >= self._nouns[noun]
        ):
            return f"{kind.preposition} the {noun}"
        return text


def as_sentence(phrases: Iterable[str]) -> str:
    text = " ".join(phrases)
    return f"{text[0].upper()}{text[1:]}."


def _cut(units: list[str]) -> Iterator[tuple[Role, list[str], str | None]]:
    """A sentence's phrases, each with what follows it. That is None where the reading had to stop."""
    role, words = Role.OPENING, list[str]()
    for unit in units:
        word, described = unit.lower(), role in (Role.FINDING, Role.DETAIL)
        if (
            unit.startswith("(")
            and len(unit) > 1
            and not (_ABBREVIATION.fullmatch(unit) and role is Role.OPENING)
        ):
            if described and _MARK.fullmatch(unit):
                yield Role.MARK, [unit], None
        elif word in VERBS and words and not described:
            yield role, words, VERB
            yield Role.VERB, [unit], None
            role, words = Role.FINDING, []
        elif word in PREPOSITIONS and words and words[-1].lower() not in PREPOSITIONS:
            yield role, words, word
            subject = role is Role.OPENING and word == "of"
            role, words = Role.DETAIL if described else Role.SUBJECT if subject else Role.SETTING, [unit]
        elif word in _STOPS or word in VERBS or word in (";", ":"):
            if words:
                yield role, words, None
            return
        else:
            words.append(unit)
    if words:
        yield role, words, END


def _is_noun_phrase(words: list[str]) -> bool:
    """Whether the words can be reused in another sentence. A measurement cannot: it is another patient's."""
    return (
        bool(words)
        and all(map(_PLAIN.fullmatch, words))
        and PREPOSITIONS.isdisjoint(words)
        and words[-1] not in ("and", "or", *ARTICLES)
        and all(word not in ARTICLES or before == "and" for before, word in pairwise(words))
    )


def _is_simple(text: str) -> bool:
    """Whether a phrase is short and not compound. Others that occur only once are often parsing errors."""
    words = text.split()
    return len(words) <= SHORT_PHRASE and not {"and", "or"} & set(words) and text[0] != "("
