"""Reads a caption's claims. Negation and doubt are found by cue words with a scope, as in NegEx and ConText."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias, cast

from medcap.text.claims.matching import TOKEN, Match, Matcher, fold
from medcap.text.claims.vocabulary import FACETS, Vocabulary, load_vocabulary

Status: TypeAlias = Literal["affirmed", "negated", "uncertain"]
_FORWARD: dict[str, Status] = {"negation": "negated", "doubt": "uncertain"}
_BACKWARD: dict[str, Status] = {"negation_after": "negated", "doubt_after": "uncertain"}
_SENTENCE_ENDS = frozenset(".;:!?")
_REACH = 6
"""The most words between a cue and a finding, or between two findings of the list that it governs."""
_FURTHEST = 60
"""The most tokens that a cue governs, so that an endless list costs no more than a long one."""


class Claim(NamedTuple):
    facet: str
    value: str
    status: Status = "affirmed"
    about: str = ""
    """For a side, the finding or region that it belongs to."""
    partial: bool = False
    """A denial of one kind or place only, such as "no other mass". It contradicts nothing."""
    start: int = 0
    end: int = 0
    """Where its words are in the text."""

    @property
    def unplaced(self) -> "Claim":
        """The same claim from any text."""
        return Claim(*self[:5])

    @property
    def label(self) -> str:
        """A few words for it, such as "no effusion" or "left (cyst)"."""
        status = {"affirmed": "", "negated": "no ", "uncertain": "possible "}[self.status]
        return status + self.value + (f" ({self.about})" if self.about else "")


class Reading(NamedTuple):
    claims: tuple[Claim, ...]
    panels: bool = False
    """Whether the text describes several pictures or times, so that claims which exclude each other can all hold."""

    def affirmed(self, facet: str) -> set[str]:
        return {claim.value for claim in self.claims if claim.facet == facet and claim.status == "affirmed"}


class Reader:
    def __init__(self, vocabulary: Vocabulary | None = None) -> None:
        self.vocabulary = vocabulary or load_vocabulary()
        content, self._matcher = self.vocabulary.to_dict(), Matcher()
        for facet in FACETS:
            for value, entry in content[facet].items():
                for term in self.vocabulary.terms(facet, value):
                    self._matcher.add(term, facet, (value, "affirmed"))
                for term in entry.get("denials", ()):
                    self._matcher.add(term, facet, (value, "negated"))
        for kind, phrases in content["cues"].items():
            for phrase in phrases:
                self._matcher.add(
                    phrase, kind if kind in ("filler", "place", "panels") else "cues", (kind, "")
                )
        for group, phrases in content["ignore"].items():
            for phrase in phrases:
                self._matcher.add(phrase, group, None)

    def read(self, text: str) -> Reading:
        """Each distinct claim, in the order of its first mention."""
        tokens = list(TOKEN.finditer(text))
        words = [*(fold(token[0]) for token in tokens), "."]
        parsed = _Parsed(words, [match for match in self._matcher.find(words) if match.meanings])
        claims: dict[Claim, Claim] = {}
        for match, claim in parsed.claims():
            start, end = tokens[match.first].start(), tokens[match.after - 1].end()
            claims.setdefault(claim, claim._replace(start=start, end=end))
        return Reading(tuple(claims.values()), parsed.has_panels())

    def implied(self, reading: Reading) -> frozenset[tuple[str, str, str]]:
        """Each claim as (facet, value, status), and the broader values that follow: lung gives chest too."""
        vocabulary = self.vocabulary
        return frozenset(
            (claim.facet, value, claim.status)
            for claim in reading.claims
            for value in vocabulary.lineage(claim.facet, claim.value)
            if value == claim.value or not (claim.status == "negated" or vocabulary.vague(claim.facet, value))
        )


class _Parsed:
    """One text's words, with the phrases found in them."""

    def __init__(self, words: list[str], matches: list[Match]) -> None:
        self.words, self.matches = words, matches
        self.covering: dict[tuple[str, int], Match] = {
            (match.group, place): match for match in matches for place in range(match.first, match.after)
        }

    def _cues(self, place: int) -> list[str]:
        match = self.covering.get(("cues", place))
        return [kind for kind, _ in match.meanings] if match else []

    def _word(self, place: int) -> str:
        return self.words[place] if 0 <= place < len(self.words) else "."

    def claims(self) -> Iterator[tuple[Match, Claim]]:
        for match in self.matches:
            if match.group not in FACETS:
                continue
            for value, term_status in match.meanings:
                status, about = cast(Status, term_status), ""
                if match.group == "side" and (owner := self._owner(match)):
                    about, term_status = owner.meanings[0]
                    if owner.group == "finding":
                        status = self._finding_status(owner) if term_status == "affirmed" else "negated"
                elif status == "affirmed":
                    status = self._finding_status(match) if match.group == "finding" else self._status(match)
                partial = (
                    match.group == "finding" and status == "negated" and self._qualified(match, term_status)
                )
                yield match, Claim(match.group, value, status, about, partial)

    def _finding_status(self, match: Match) -> Status:
        if "negation_next" in self._cues(match.first - 1):
            return "negated"
        return (
            self._governed(match.after, 1, _BACKWARD, {"stop"})
            or self._governed(match.first - 1, -1, _FORWARD, {"stop", "stop_forward", *_BACKWARD})
            or "affirmed"
        )

    def _governed(self, start: int, step: int, cues: dict[str, Status], stops: set[str]) -> Status | None:
        """Walk away from a finding to the nearest of `cues`, unless its scope ends on the way."""
        gap = brackets = 0
        for place in range(start, start + step * _FURTHEST, step):
            word = self._word(place)
            answers = word == ":" and step > 0 and self._cues(place)  # As in "Effusion: none".
            if gap > _REACH or (word in _SENTENCE_ENDS and not answers):
                break
            if word in "()[]":
                # A cue within brackets does not reach out of them.
                brackets = max(0, brackets + (step if word in "([" else -step))
            elif not brackets:
                kinds = self._cues(place)
                if status := next((cues[kind] for kind in kinds if kind in cues), None):
                    return status
                if (
                    stops.intersection(kinds)
                    or (word == "," and step > 0)
                    or ("contrast", place) in self.covering
                ):
                    return None
                gap = 0 if ("finding", place) in self.covering else gap + 1
        return None

    def _status(self, match: Match) -> Status:
        """A cue governs another facet only when that is all of its phrase: "no liver lesion" affirms the liver."""
        kinds = self._cues(match.first - 1)
        if match.group == "contrast":  # "No enhancement" tells that contrast was given.
            return "negated" if "negation_next" in kinds else "affirmed"
        if self._word(match.after).isalnum() and "stop" not in self._cues(match.after):
            return "affirmed"
        return next((_FORWARD[kind] for kind in kinds if kind in _FORWARD), "affirmed")

    def _qualified(self, match: Match, term_status: str) -> bool:
        """Whether a denied finding has a word before it or a place after it that narrows the denial."""
        before = match.first - 1
        while ("filler", before) in self.covering and not self._cues(before):
            before -= 1
        kinds = self._cues(before)
        plain = not self._word(before).isalnum() or ("finding", before) in self.covering
        narrowed = "negation_next" in kinds or not (kinds or plain)
        return (narrowed and term_status == "affirmed") or ("place", match.after) in self.covering

    def _owner(self, side: Match) -> Match | None:
        """The finding that follows a side in its phrase, or else the one before it, or else the region after it."""
        region = None
        for place in range(side.after, side.after + 4):
            if not self._word(place).isalnum() or self._word(place) == "and" or self._cues(place):
                break
            if finding := self.covering.get(("finding", place)):
                return finding
            region = region or self.covering.get(("region", place))
        for place in range(side.first - 1, side.first - 2 - _REACH, -1):
            if self._word(place) in _SENTENCE_ENDS or "stop" in self._cues(place):
                break
            if finding := self.covering.get(("finding", place)):
                return finding
        return region

    def has_panels(self) -> bool:
        """A panel cue, or two modalities or planes in a list, as in "axial and coronal"."""
        return any(
            match.group == "panels"
            or (
                match.group in ("modality", "plane", "contrast")
                and self._word(match.after) in ("and", ",")
                and (match.group, match.after + 1) in self.covering
            )
            or (match.group in ("plane", "contrast") and len(match.meanings) > 1)
            for match in self.matches
        )
