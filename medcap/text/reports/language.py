"""Tells reports in other languages from English ones, however terse either is.

General language detectors need a sentence or two, and take Latin terms for Romance languages. So this counts the
words by which reports give their language away: above all those of denial, side and normality.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib import resources
from typing import Literal, TypeAlias

import yaml

from medcap.text.claims import FACETS, Reader
from medcap.text.claims.matching import fold, spellings
from medcap.text.scripts import is_latin

Kind: TypeAlias = Literal["english", "foreign", "known", "unknown"]
_WORD = re.compile(r"[^\W\d_]{2,}")
_SENTENCE_END = re.compile(r"[.;!?\n]")
_FOREIGN_SPELLING = re.compile(
    r"([^l]ung|ungen|lich(e[mnrs]?)?|isch(e[mnrs]?)?|keit|zion[ei]|cion(es)?|cao|coes|aires?|iques|ijke?|iteit|[aeiou]z[ao]"
    r"|ad[ao]s?|ic[io]|icos|eus[ei]s?|eux|ow[ae]|ych|ego|nie|os[io]|ari[eio]|tje|het|ssa)$|sz|cz|rz|ij"
)
_ENGLISH_SPELLING = re.compile(
    r"^[a-z]{3,}(ing|ed|ous|[a-z]ly|ph?y|[mt]y|ary|tions?|ments?|ive|[ai]ble|ic|al|ar|sis|itis)$"
)
_ACCENT = re.compile(r"[ß-öø-ɏḀ-ỿ]")
_LOAN_WORDS = re.compile(
    r"\b(de novo|en face|en bloc|café au lait|coup de sabre|per se|per os)\b", re.IGNORECASE
)
_FEWEST_WORDS = 6
"""A text with no word of any listed language is judged by its unknown words only from this length."""


@cache
def _listed() -> tuple[frozenset[str], frozenset[str]]:
    text = resources.files(__package__).joinpath("languages.yaml").read_text(encoding="utf-8")
    lists = yaml.load(text, yaml.BaseLoader)
    return frozenset(map(fold, lists["english"].split())), frozenset(
        " ".join(lists["others"].values()).split()
    )


class LanguageCheck:
    """Finds reports that a reader for English would misread, as it would "Kein Pneumothorax"."""

    def __init__(self, reader: Reader) -> None:
        self._reader, vocabulary = reader, reader.vocabulary
        terms = [
            term for f in FACETS for value in vocabulary.values(f) for term in vocabulary.terms(f, value)
        ]
        terms += [cue for cues in vocabulary.to_dict()["cues"].values() for cue in cues]
        self._known = {word for term in terms for words in spellings(term) for word in words}
        self._kind = lru_cache(maxsize=1 << 14)(self._find_kind)

    def is_foreign(self, sections: Iterable[str]) -> bool:
        """Whether a report is in another language, or has a sentence in one that seems to state a finding."""
        text = _LOAN_WORDS.sub("", unicodedata.normalize("NFC", "\n".join(sections)))
        if not is_latin(text):
            return True
        kinds = self._kinds(text)
        if "english" not in kinds:
            return "foreign" in kinds or (
                len(kinds) >= _FEWEST_WORDS and kinds.count("known") * 4 < len(kinds)
            )
        return "foreign" in kinds and (
            _is_mostly_foreign(kinds)
            or any(
                _is_mostly_foreign(self._kinds(sentence))
                and any(claim.facet == "finding" for claim in self._reader.read(sentence).claims)
                for sentence in _SENTENCE_END.split(text)
            )
        )

    def _kinds(self, text: str) -> list[Kind]:
        """The kind of each word, less an anonymiser's XXXX."""
        return [self._kind(word) for word in _WORD.findall(text) if word.strip("xX")]

    def _find_kind(self, word: str) -> Kind:
        english, others = _listed()
        plain = "".join(
            c for c in unicodedata.normalize("NFKD", word.casefold()) if not unicodedata.combining(c)
        )
        is_abbreviation = word.isupper() and len(word) < 3
        if plain in others and not is_abbreviation:
            return "foreign"
        if word.isascii() and fold(word) in english:
            return "english"
        if fold(word) in self._known:
            return "known" if word.isascii() else "foreign"
        if _ENGLISH_SPELLING.search(word.casefold()):
            return "known"
        has_accent = word.islower() and _ACCENT.search(word)  # A capital may start a name, such as Sjögren's.
        return "foreign" if has_accent or (len(plain) > 4 and _FOREIGN_SPELLING.search(plain)) else "unknown"


def _is_mostly_foreign(kinds: list[Kind]) -> bool:
    return kinds.count("foreign") > kinds.count("english")
