"""A text's words, with the vocabulary's phrases that were found in them."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Literal, TypeAlias

from medcap.text.claims.matching import TOKEN, Match, Matcher, fold

Status: TypeAlias = Literal["affirmed", "negated", "uncertain"]
Mention: TypeAlias = Status | Literal["aside"]
"""An aside names a finding and claims nothing of the image, as a request or a history does."""
SENTENCE_ENDS = frozenset(".;:!?")


class Parsed:
    """Places count tokens, which are words and punctuation.

    Attributes:
        words: Each token as `fold` spells it, and a last ".".
        matches: The phrases, in the order of their first tokens.
        covering: The phrase of each group at each place.
    """

    def __init__(self, text: str, matcher: Matcher) -> None:
        self.text, self._tokens = text, list(TOKEN.finditer(text))
        self.words = [*(fold(token[0]) for token in self._tokens), "."]
        self.keep(match for match in matcher.find(self.words) if match.meanings)

    def keep(self, matches: Iterable[Match]) -> None:
        """Replace the phrases."""
        self.matches = sorted(matches, key=lambda match: match.first)
        self._groups: dict[str, list[Match]] = {}
        for match in self.matches:
            self._groups.setdefault(match.group, []).append(match)
        self.covering = {
            (match.group, place): match for match in self.matches for place in range(match.first, match.after)
        }

    def of(self, group: str) -> list[Match]:
        return self._groups.get(group, [])

    def cues(self, place: int) -> list[str]:
        """The kinds of the cue at this place."""
        match = self.covering.get(("cues", place))
        return [kind for kind, _ in match.meanings] if match else []

    def word(self, place: int) -> str:
        return self.words[place] if 0 <= place < len(self.words) else "."

    def span(self, match: Match) -> tuple[int, int]:
        """Where a phrase is in the text."""
        return self._tokens[match.first].start(), self._tokens[match.after - 1].end()

    def place_at(self, character: int) -> int:
        """The place of the first token that starts at this character or later."""
        return bisect_left(self._tokens, character, key=lambda token: token.start())

    def written(self, place: int) -> str:
        """A token as the text spells it."""
        return self._tokens[place][0] if 0 <= place < len(self._tokens) else ""

    def gap(self, place: int) -> str:
        """The spaces, line breaks, dashes and signs before a token."""
        start = self._tokens[place - 1].end() if 0 < place <= len(self._tokens) else 0
        return self.text[start : self._tokens[place].start() if place < len(self._tokens) else None]

    def is_line_break(self, place: int) -> bool:
        """Whether this token is a line break that ends a sentence."""
        return 0 <= place < len(self._tokens) and self._tokens[place][0] == "\n"

    def breaks_before(self, place: int) -> int:
        """The number of line breaks since the last word or mark."""
        if self.is_line_break(place - 1):
            return 1 + self.gap(place - 1).count("\n")
        return self.gap(place).count("\n")
