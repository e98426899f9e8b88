"""Captions that make no statement but those which the model is sure of."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence

from medcap.contracts import Truth
from medcap.search.composing import WITNESSES, Composer
from medcap.search.describing import Describer
from medcap.search.drafts import Draft, Judge
from medcap.text.phrases import VERB, VERBS, PhraseBook, Role
from medcap.text.statements import StatementReader, sentences


class CautiousWriter:
    """Writes the sure statements in a composed sentence or a stock caption, and with none describes the picture.

    Its captions do not depend on the order of `truths`, which are the training records' captions.
    """

    def __init__(
        self, truths: Sequence[Truth], reader: StatementReader, width: int, fluency: float, *, accents: bool
    ) -> None:
        self._truths, self._reader = sorted(map(tuple, truths)), reader
        book = PhraseBook(self._truths, accents=accents)
        findings = {
            kind.head
            for kind in book.wordings
            if kind.role is Role.FINDING and reader.affirmed(kind.head, "finding")
        }
        self._composer = Composer(book, width, fluency, endings=findings)
        self._describer = Describer(book, reader, width)

    def __call__(
        self, judge: Judge, neighbours: Sequence[Truth], sure: frozenset[str], likely: Callable[[str], bool]
    ) -> str | None:
        """The caption, or None if nothing can be said. Each of its phrases must also be `likely`."""
        rows = [bisect_left(self._truths, tuple(truth)) for truth in neighbours]
        reader = self._reader

        def is_sure(text: str) -> bool:
            return reader.read(text) <= sure and likely(text)

        def is_usable(phrase: str) -> bool:
            return (
                phrase.lower() in VERBS
                or reader.is_neutral(phrase)
                or reader.read(f"{VERB} {phrase}") <= sure
            ) and likely(phrase)

        def best(options: Sequence[str]) -> str | None:
            stating = sorted(text for text in options if reader.read(text) and is_sure(text))
            return max(stating, key=lambda text: judge.score(Draft(tail=text)), default=None)

        if sure:
            quoted = Counter(_only(text, is_sure) for truth in neighbours for text in truth)
            stock = [text for text, count in quoted.items() if count >= WITNESSES]
            sentence = self._composer(judge, rows, is_usable, is_sure)
            if stated := best([*stock, sentence] if sentence else stock) or best(list(quoted)):
                return stated
        return self._describer(judge, rows, likely)


def _only(caption: str, allowed: Callable[[str], bool]) -> str:
    """The caption without its sentences that are not allowed."""
    own = sentences(caption)
    kept = list(filter(allowed, own))
    return caption if kept == own else " ".join(kept)
