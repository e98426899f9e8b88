"""Decides whether a phrase is affirmed, denied or doubted, by cue words with a scope, as in NegEx and ConText."""

from collections.abc import Iterator

from medcap.text.claims.forms import form_answers
from medcap.text.claims.lists import governed
from medcap.text.claims.matching import Match
from medcap.text.claims.parsed import SENTENCE_ENDS, Mention, Parsed, Status

_FORWARD: dict[str, Mention] = {
    "negation": "negated",
    "doubt": "uncertain",
    "aside": "aside",
    "relative": "aside",
}
_BACKWARD: dict[str, Mention] = {
    "negation_after": "negated",
    "resolution": "negated",
    "doubt_after": "uncertain",
    "aside_after": "aside",
}
REACH = 6
"""The most words between a cue and a finding, or between two findings of the list that it governs."""
_FURTHEST = 60
"""The most tokens that a cue governs, so that an endless list costs no more than a long one."""


class Scopes:
    """What the cues of one text govern. Only a vocabulary that `knows_lists` can tell an item from a wrapped line.

    One that `knows_layout` also takes two spaces and a capital for a line break that was lost.
    """

    def __init__(self, parsed: Parsed, *, knows_lists: bool, knows_layout: bool, knows_degrees: bool) -> None:
        self.parsed, self._knows_lists = parsed, knows_lists
        self._answers, self._answer_places = form_answers(parsed)
        self._knows_layout = knows_layout and ("  " in parsed.text or "\t" in parsed.text)
        self._knows_degrees = knows_degrees
        self._governed = governed(parsed)
        self._has_relatives = any(("relative", "") in match.meanings for match in parsed.of("cues"))
        self._has_requests = any(("request", "") in match.meanings for match in parsed.of("cues"))

    def of_finding(self, match: Match) -> Mention:
        parsed, before = self.parsed, self.parsed.cues(match.first - 1)
        if "negation_next" in before:
            return "negated"
        if self._has_requests and self._is_requested(match):
            return "aside"
        if self._has_relatives and self._is_of_relative(match):
            return "aside"
        if "doubt_next" in before and (match.first == 1 or parsed.gap(match.first - 1)):
            return "uncertain"
        return (
            self._answers.get(match.after)
            or self._after(match.after)
            or self._before(match.first - 1)
            or "affirmed"
        )

    def of_other(self, match: Match) -> Status:
        """A cue governs another facet only when that is all of its phrase: "no liver lesion" affirms the liver."""
        parsed, kinds = self.parsed, self.parsed.cues(match.first - 1)
        if match.group == "contrast":  # "No enhancement" tells that contrast was given.
            return "negated" if "negation_next" in kinds else "affirmed"
        if parsed.word(match.after).isalnum() and "stop" not in parsed.cues(match.after):
            return "affirmed"
        return (
            "negated" if "negation" in kinds else "uncertain" if {"doubt", "hint"} & {*kinds} else "affirmed"
        )

    def is_partial(self, match: Match, term_status: str) -> bool:
        """Whether a denied finding has a word before it or a place after it that narrows the denial."""
        parsed, before = self.parsed, match.first - 1
        while ("filler", before) in parsed.covering and not parsed.cues(before):
            before -= 1
        kinds = parsed.cues(before)
        plain = not parsed.word(before).isalnum() or ("finding", before) in parsed.covering
        narrowed = "negation_next" in kinds or not (kinds or plain or before in self._answer_places)
        return (narrowed and term_status == "affirmed") or ("place", match.after) in parsed.covering

    def _is_requested(self, match: Match) -> bool:
        """A request or a condition governs all of its clause: "if there is concern for a fracture, ..."."""
        for place in range(match.first - 1, match.first - _FURTHEST, -1):
            if "request" in self.parsed.cues(place):
                return True
            if self.parsed.word(place) in ",.;:!?":
                break
        return False

    def _is_of_relative(self, match: Match) -> bool:
        """Whether a finding is in a clause such as "her mother had a mass and a fracture"."""
        for place in range(match.first - 1, match.first - _FURTHEST, -1):
            if "relative" in (kinds := self.parsed.cues(place)):
                return True
            if self.parsed.word(place) in ",.;:!?" or "stop" in kinds or self.parsed.breaks_before(place + 1):
                break
        return False

    def _after(self, start: int) -> Mention | None:
        """What follows a finding. It reaches across commas only in a list such as "A, B or C is not seen"."""
        parsed, past_comma, past_verb = self.parsed, False, False
        for place in self._walk(start, 1):
            kinds = parsed.cues(place)
            if said := next((_BACKWARD[kind] for kind in kinds if kind in _BACKWARD), None):
                is_next = "resolution" in kinds and place == start + 1
                return None if past_comma and not is_next else said
            if "stop" in kinds or ("contrast", place) in parsed.covering:
                break
            if past_verb and ("finding", place) in parsed.covering:  # "A is stable and B has resolved".
                break
            past_verb |= ("verb", place) in parsed.covering
            if parsed.word(place) == "," or ("alternative", place) in parsed.covering:
                past_comma = parsed.word(place) == ","
            elif past_comma and kinds:
                break
        return None

    def _before(self, start: int) -> Mention | None:
        """What precedes a finding. A hint is a doubt, unless it is itself denied: "no opacity suggesting it"."""
        parsed, hinted, joints = self.parsed, False, list[int]()
        if said := self._governed.get(start + 1):
            return said
        for place in self._walk(start, -1):
            kinds = parsed.cues(place)
            if place in self._answer_places:
                break
            if said := next((_FORWARD[kind] for kind in kinds if kind in _FORWARD), None):
                if said == "negated" and any(self._starts_clause(joint, place) for joint in joints):
                    break
                return "uncertain" if hinted and said == "aside" else said
            if parsed.word(place) in (",", "and"):
                joints.append(place)
            if {"stop", "stop_forward", *_BACKWARD}.intersection(kinds) or (
                "contrast",
                place,
            ) in parsed.covering:
                break
            hinted |= "hint" in kinds
            if said := self._governed.get(place):
                return said
        return "uncertain" if hinted else None

    def _starts_clause(self, joint: int, denial: int) -> bool:
        """Whether a comma or an "and" ends a denial, as in "no A, moderate B and C are present".

        It does not where an "or" follows, which makes one list of them all.
        """
        parsed, has_verb = self.parsed, False
        first = joint + 1 + (parsed.word(joint + 1) in ("a", "an"))
        degree = parsed.covering.get(("degrees", first))
        # In "there is no A, B is present", the denial has had its verb.
        if not (degree or any(("verb", place) in parsed.covering for place in range(denial - 2, joint))):
            return False
        if not self._knows_degrees or not any(
            ("finding", p) in parsed.covering for p in range(denial, joint)
        ):
            return False
        for place in range(joint + 1, joint + _FURTHEST):
            if parsed.word(place) in SENTENCE_ENDS or "stop" in parsed.cues(place):
                break
            if ("alternative", place) in parsed.covering:
                return False
            if has_verb := ("verb", place) in parsed.covering:
                break
        return has_verb or (degree is not None and degree.meanings[0][0] == "degree")

    def _lost_break(self, place: int) -> bool:
        """Whether two spaces and a capital start something new, after a finding and perhaps "seen"."""
        parsed = self.parsed
        if not parsed.written(place)[:1].isupper() or not ("  " in (gap := parsed.gap(place)) or "\t" in gap):
            return False
        if (finding := parsed.covering.get(("finding", place))) and finding.first < place:
            return False
        if ("finding", place - 1) in parsed.covering:
            return True
        is_open = (
            not parsed.word(place - 1).isalnum()
            or parsed.word(place - 1) == "and"
            or any(
                (group, place - 1) in parsed.covering for group in ("cues", "filler", "place", "alternative")
            )
        )
        return (
            not is_open
            and parsed.written(place).istitle()
            and parsed.written(place - 1).islower()
            and any(("finding", p) in parsed.covering for p in range(place - REACH, place))
        )

    def _starts_item(self, place: int) -> bool:
        """Whether a new line starts here with something new, after a line that ends in a finding and no stop."""
        parsed = self.parsed
        return (
            (
                (
                    self._knows_lists
                    and ("finding", place - 1) in parsed.covering
                    and "\n" in parsed.gap(place)
                    and parsed.covering["finding", place - 1].after == place
                )
                or (self._knows_layout and self._lost_break(place))
            )
            and not ({"hint", *_BACKWARD} & {*parsed.cues(place)})
            and not any((group, place) in parsed.covering for group in ("alternative", "verb", "place"))
        )

    def _walk(self, start: int, step: int) -> Iterator[int]:
        """The places within a cue's reach of a finding, nearest first. A cue in brackets does not reach out."""
        parsed, gap, brackets = self.parsed, 0, 0
        for place in range(start, start + step * _FURTHEST, step):
            word = parsed.word(place)
            in_cue = word == ":" and parsed.cues(place)  # As in "Negative for: effusion".
            if gap > REACH or (word in SENTENCE_ENDS and not in_cue) or self._starts_item(place + (step < 0)):
                return
            if word in "()[]":
                brackets = max(0, brackets + (step if word in "([" else -step))
            elif not brackets:
                yield place
                gap = 0 if ("finding", place) in parsed.covering or "hint" in parsed.cues(place) else gap + 1
