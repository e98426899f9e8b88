"""Codecs: from an image's concepts or captions to ids, and back."""

import logging
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import Any, cast

import regex

from medcap.contracts import Answer, Task, Truth
from medcap.errors import MedcapError, check_range
from medcap.text.normalise import stems_2017
from medcap.text.repeats import read_repeats, repeats_in, write_repeats
from medcap.text.scripts import UNSPACED

log = logging.getLogger(__name__)
SPECIALS = ("<pad>", "<start>", "<end>")
UNKNOWN = "<unk>"
MOST_COUNT = 100_000
"""The limit of a codec's counts and lengths."""
_WORD = re.compile(r"\d+(?:[.,]\d+)+|\w+(?:[-'’/]\w+)*|[^\w\s]")
# The same, where a word keeps its combining marks, and each letter of an unspaced script is a word. So is a space
# beside such a letter, since decoding puts none there.
_PART = rf"[[\p{{L}}\p{{N}}\p{{M}}_\u200c\u200d]--{UNSPACED}]+"
_TIGHT = rf"(?:{UNSPACED}\p{{M}}*|[\p{{P}}&&[\p{{ea=W}}\p{{ea=F}}]])"
_ANY_WORD = regex.compile(
    rf"(?V1){_TIGHT}|(?<={_TIGHT}) | (?={_TIGHT})|\d+(?:[.,]\d+)+|{_PART}(?:[-'’/]{_PART})*|\S"
)
_JOINING_SPACE = regex.compile(rf"(?V1)(?<={_TIGHT}) | (?={_TIGHT})")
# Greek letters are symbols too, as in "β cells".
_OPENER = regex.compile(r"(^|[.!?] )([\p{Latin}\p{Cyrillic}\p{Armenian}](?!\p{Lu})|\p{Greek}(?=\p{Greek}))")


def any_word(text: str) -> re.Pattern[str]:
    """The pattern of a word in this text. On ASCII the two agree, and the first is far faster."""
    return _WORD if text.isascii() else cast("re.Pattern[str]", _ANY_WORD)


class Codec:
    """The base class of codecs, which turn an image's concepts or captions into token ids, and ids into an answer.

    A subclass sets the attributes below, and implements `__len__`, `targets`, `token` and `decode`.

    Attributes:
        task: `concepts` or `captions`.
        start: The id of START, which a decoder reads first.
        end: The id of END, with which a decoder finishes its answer.
        banned: The ids that a search must never emit.
        longest: The cap on a training target's length, or else the longest one seen.
    """

    task: Task
    start: int
    end: int
    banned: tuple[int, ...]
    longest: int
    cut: tuple[str, int | None] = ("", None)
    """The option that cuts training captions short, and its value."""
    repeats: frozenset[str] | None = None
    """The digests of the repeats that training captions make. None if they were never recorded."""
    shuffles = False
    """Whether training gives a target's tokens in a new order in each epoch."""

    def __len__(self) -> int:
        """The size of the vocabulary, including the special tokens."""
        raise NotImplementedError

    def fit(self, truths: Sequence[Truth]) -> None:
        """Learn the vocabulary from the training split. By default it does nothing.

        Args:
            truths: Each training record's concepts or captions.
        """

    def measure(self, truths: Sequence[Truth]) -> None:
        """Let a default search allow the lengths and repeats of these targets too. The vocabulary does not change.

        Args:
            truths: Each record's concepts or captions.
        """
        repeats = set(self.repeats or ())
        for target in (target for truth in truths for target in self.targets(truth)):
            self.longest = max(self.longest, len(target))
            repeats.update(repeats_in(target))
        self.repeats = frozenset(repeats)

    def targets(self, truth: Truth) -> list[list[int]]:
        """Encode one record's truth as the sequences that a decoder learns to write.

        Args:
            truth: The record's concepts, or its captions.

        Returns:
            A list of ids for each training target, without START and END. If there is no target, the record is left
            out of training.
        """
        raise NotImplementedError

    def token(self, index: int) -> str:
        """Look up one token.

        Args:
            index: The token's id.

        Returns:
            Its text: a concept, a word or a part of a word.
        """
        raise NotImplementedError

    def piece(self, index: int) -> str:
        """Give the text that one token adds to a caption.

        Args:
            index: The token's id.

        Returns:
            Its text, with a space first if it starts a new word.
        """
        return f" {self.token(index)}"

    def decode(self, ids: Sequence[int]) -> Answer:
        """Turn the ids that a search chose into an answer.

        Args:
            ids: The tokens' ids, in order.

        Returns:
            A caption, or a tuple of concepts.
        """
        raise NotImplementedError


class Vocabulary(Codec):
    """Three special tokens, then the training tokens from the commonest down."""

    start, end = 1, 2
    banned: tuple[int, ...] = (0, 1)

    def __init__(self, tokens: Sequence[str], longest: int) -> None:
        self.longest = longest
        self._adopt(tokens)

    def __len__(self) -> int:
        return len(SPECIALS) + len(self.tokens)

    def saved_settings(self) -> dict[str, Any]:
        return {"tokens": self.tokens, "longest": self.longest}

    def token(self, index: int) -> str:
        return SPECIALS[index] if index < len(SPECIALS) else self.tokens[index - len(SPECIALS)]

    def _adopt(self, tokens: Iterable[str]) -> None:
        self.tokens = list(tokens)
        self._ids = {token.upper(): index for index, token in enumerate(self.tokens, len(SPECIALS))}


def _commonest(spellings: Counter[str], least: int) -> list[str]:
    """Tokens seen `least` times, whatever their case, each in its commonest spelling."""
    totals: Counter[str] = Counter()
    usual: dict[str, str] = {}
    for token, count in sorted(spellings.items(), key=lambda item: (-item[1], item[0].swapcase())):
        totals[token.upper()] += count
        usual.setdefault(token.upper(), token)
    return [usual[key] for key in sorted(totals, key=lambda key: (-totals[key], key)) if totals[key] >= least]


class ConceptCodec(Vocabulary):
    """Concepts as tokens, in `file`, `commonest` or `random` order. Training skips images with over `max_concepts`."""

    task: Task = "concepts"

    def __init__(
        self,
        order: str,
        min_count: int,
        max_concepts: int | None,
        tokens: Sequence[str] = (),
        longest: int = 1,
    ) -> None:
        if order not in ("file", "commonest", "random"):
            raise MedcapError(f"codec.order={order} is not a choice. Use file, commonest or random.")
        check_range("codec.min_count", min_count, 0, MOST_COUNT)
        check_range("codec.max_concepts", max_concepts, 0, MOST_COUNT)
        super().__init__(tokens, longest)
        self.order, self.min_count, self.max_concepts = order, min_count, max_concepts
        self.shuffles = order == "random"

    def fit(self, truths: Sequence[Truth]) -> None:
        self._adopt(
            _commonest(Counter(concept for truth in truths for concept in set(truth)), self.min_count)
        )
        if not self.tokens:
            raise MedcapError(
                f"No concept occurs in {self.min_count} or more training images. "
                "Check the labels, or lower codec.min_count."
            )
        lengths = (len(target) for truth in truths for target in self.targets(truth))
        self.longest = max(lengths, default=1) if self.max_concepts is None else self.max_concepts

    def targets(self, truth: Truth) -> list[list[int]]:
        concepts = dict.fromkeys(concept.upper() for concept in truth)
        if self.max_concepts is not None and len(concepts) > self.max_concepts:
            return []
        ids = [self._ids[concept] for concept in concepts if concept in self._ids]
        return [ids if self.order == "file" else sorted(ids)]

    def decode(self, ids: Sequence[int]) -> Answer:
        return tuple(dict.fromkeys(self.token(index) for index in ids))


class WordCodec(Vocabulary):
    """Readable words and punctuation, or with `stems` the 2017 scoring preprocessing.

    Words seen under `min_count` times become the unknown token, which is only generated with `emit_unknown`.
    `any_script` is false only for a vocabulary from a release that split words by the rules of Latin text.
    """

    task: Task = "captions"

    def __init__(
        self,
        stems: bool,
        min_count: int,
        emit_unknown: bool,
        max_words: int | None,
        tokens: Sequence[str] = (UNKNOWN,),
        longest: int = 1,
        repeats: str | None = None,
        any_script: bool = False,
    ) -> None:
        check_range("codec.min_count", min_count, 0, MOST_COUNT)
        check_range("codec.max_words", max_words, 1, MOST_COUNT)
        super().__init__(tokens, longest)
        self.stems, self.min_count, self.max_words, self.any_script = stems, min_count, max_words, any_script
        self.unknown, self.cut = len(SPECIALS), ("codec.max_words", max_words)
        self.repeats = read_repeats(repeats, fitted=len(tokens) > 1)
        self._fitted: dict[str, list[int]] = {}  # Each training caption's ids, so that it is split once.
        if not emit_unknown:
            self.banned = (*self.banned, self.unknown)

    def saved_settings(self) -> dict[str, Any]:
        return {
            **super().saved_settings(),
            "repeats": write_repeats(self.repeats),
            "any_script": self.any_script,
        }

    def fit(self, truths: Sequence[Truth]) -> None:
        self.any_script = True
        captions = list(chain.from_iterable(truths))
        texts = [tuple(map(sys.intern, self._split(caption))) for caption in captions]
        spellings = Counter(chain.from_iterable(texts))
        openers: list[str] = []
        for words in texts:
            openers += words[:1]
            if "." in words[:-1]:
                openers += [word for before, word in pairwise(words) if before == "."]
        for word, count in Counter(openers).items():
            # A capital that only opens a sentence says nothing of the word's spelling.
            if word[1:] == word[1:].lower() and word.isalpha():
                spellings[word] -= count
                spellings[word.lower()] += count
        self._adopt([UNKNOWN, *_commonest(+spellings, self.min_count)])
        if len(self.tokens) == 1:
            raise MedcapError(
                f"No word occurs {self.min_count} times in the training captions, and for several patients. "
                "Lower codec.min_count."
            )
        if rare := sum(count for word, count in spellings.items() if word.upper() not in self._ids):
            log.info(
                "%d of the captions' %d words occur under codec.min_count=%d times, so the model cannot write them.",
                *(rare, spellings.total(), self.min_count),
            )
        number = {word: self._ids.get(word.upper(), self.unknown) for word in spellings}.__getitem__
        targets = (list(map(number, words[: self.max_words])) for words in texts)
        self.longest, self.repeats, self._fitted = 1, None, dict(zip(captions, targets, strict=True))
        self.measure(truths)

    def targets(self, truth: Truth) -> list[list[int]]:
        return [
            self._fitted.get(caption)
            or [self._ids.get(word.upper(), self.unknown) for word in self._split(caption)[: self.max_words]]
            for caption in truth
        ]

    def decode(self, ids: Sequence[int]) -> Answer:
        text = " ".join(self.token(index) for index in ids)
        if self.stems:
            return text
        if self.any_script:
            text = " ".join(_JOINING_SPACE.sub("", text).split())
        text = re.sub(r" ([.,;:!?%)\]،؛؟।])|([(\[]) ", r"\1\2", text)
        return str(_OPENER.sub(lambda found: found[1] + found[2].upper(), text))

    def _split(self, caption: str) -> list[str]:
        if self.stems:
            return stems_2017(caption)
        return (any_word(caption) if self.any_script else _WORD).findall(" ".join(caption.split()))
