"""Finds a vocabulary's phrases in a text, whatever their case, accents, number or British spelling."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import regex

from medcap.text.scripts import UNSPACED

# A line break counts only before a capitalised word or a bullet, since reports are also wrapped within sentences.
TOKEN = regex.compile(
    rf"(?V1)\d+(?:[.,]\d+)+|{UNSPACED}|[a-zA-Z]+(?=n['’]t\b)|n['’]t\b|[\w--_--{UNSPACED}]+"
    r"|[.,;:!?()\[\]。，；：]|\n(?=[ \t]*(?:[\-*•]|\p{Lu}\p{Ll}))"
)
_SYNONYMS = {"n't": "not", "n’t": "not", "\n": ".", "。": "."}
ANY_WORD = "*"
_SPELLINGS = (("ae", "e"), ("oe", "e"), ("our", "or"), ("ised", "ized"), ("isation", "ization"))


@lru_cache(maxsize=1 << 16)
def fold(token: str) -> str:
    """The form in which words are compared: Haematomas and hematoma are one word."""
    token = _SYNONYMS.get(token, token)
    word = "".join(c for c in unicodedata.normalize("NFKD", token.casefold()) if not unicodedata.combining(c))
    if len(word) > 3:
        word = re.sub(r"(?<=ss)es$|(?<![sui])s$|(?<=a)e$", "", re.sub(r"ies$", "y", word))
    if len(word) > 4:
        for british, american in _SPELLINGS:
            word = word.replace(british, american)
    return word


def alternatives(phrase: str) -> Iterator[str]:
    """Each phrase that `a|b c` stands for."""
    return map(" ".join, itertools.product(*(part.split("|") for part in phrase.split())))


def spellings(phrase: str) -> Iterator[tuple[str, ...]]:
    """The folded words of each of a phrase's alternatives."""
    for alternative in alternatives(phrase):
        yield tuple(
            token
            for word in alternative.split()
            for token in ([word] if word == ANY_WORD else map(fold, TOKEN.findall(word)))
        )


class Match(NamedTuple):
    first: int
    after: int
    """The places of its first token and of the one after its last."""
    group: str
    meanings: list[tuple[str, str]]


class Matcher:
    """A trie of phrases. Within a group the leftmost and longest phrase wins, and groups may overlap."""

    def __init__(self) -> None:
        self._root: dict[str | None, Any] = {}

    def add(self, phrase: str, group: str, meaning: tuple[str, str] | None) -> None:
        """A phrase with no meaning loses those that it had, and hides the shorter phrases within it."""
        for words in spellings(phrase):
            node = self._root
            for word in words:
                node = node.setdefault(word, {})
            meanings = node.setdefault(None, {}).setdefault(group, [])
            if meaning is None:
                meanings.clear()
            elif meaning not in meanings:
                meanings.append(meaning)

    def find(self, words: Sequence[str]) -> Iterator[Match]:
        free_from: dict[str, int] = {}
        for first, word in enumerate(words):
            if word not in self._root:
                continue
            nodes, after = [self._root[word]], first + 1
            longest: dict[str, Match] = {}
            while nodes:
                for node in reversed(nodes):  # An exact word beats a wildcard.
                    for group, meanings in node.get(None, {}).items():
                        longest[group] = Match(first, after, group, meanings)
                if after == len(words):
                    break
                keys = (words[after], ANY_WORD) if words[after].isalnum() else (words[after],)
                nodes, after = [node[key] for node in nodes for key in keys if key in node], after + 1
            for group, match in longest.items():
                if first >= free_from.get(group, 0):
                    free_from[group] = match.after
                    yield match
