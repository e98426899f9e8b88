"""Reads findings that are said of a part of the body, as in "The heart size remains mildly enlarged"."""

from medcap.text.claims.matching import Match
from medcap.text.claims.parsed import SENTENCE_ENDS, Parsed

_REACH = 12
"""The most tokens between a part and its state, which allows for a list of parts."""


def with_predicates(parsed: Parsed) -> list[Match]:
    """The text's phrases, with a finding for each part that is in a known state. It replaces the state's own."""
    found, used = [], set[int]()
    for part in parsed.of("parts"):
        if ("finding", part.after - 1) not in parsed.covering and (stated := _stated(parsed, part)):
            state, meanings = stated
            found.append(Match(part.first, state.after, "finding", meanings))
            used.update(range(state.first, state.after))
    return [*(m for m in parsed.matches if m.group != "finding" or m.first not in used), *found]


def _stated(parsed: Parsed, part: Match) -> tuple[Match, list[tuple[str, str]]] | None:
    """The state that the part's own clause gives it, with each finding and status that follows."""
    values = {value for value, _ in part.meanings}
    has_verb = in_list = False
    cues: set[str] = set()
    for place in range(part.after, part.after + _REACH):
        word, state = parsed.word(place), parsed.covering.get(("states", place))
        if state and (meanings := [meaning for meaning in state.meanings if meaning[0] in values]):
            is_normal = meanings[0][1] == "negated"
            # "Heart stable, enlarged pulmonary arteries": an adjective before a noun is about that noun.
            describes_next = not parsed.breaks_before(state.after) and any(
                (group, state.after) in parsed.covering for group in ("finding", "region", "side", "parts")
            )
            if (is_normal and "negation" in cues) or (not is_normal and (describes_next or in_list)):
                return None
            status = "negated" if "negation" in cues else "uncertain" if "doubt" in cues else "affirmed"
            return state, [(value, "negated" if is_normal else status) for value, _ in meanings]
        is_verb = ("verb", place) in parsed.covering
        names_another = any((group, place) in parsed.covering for group in ("region", "parts"))
        ends_clause = word in SENTENCE_ENDS and not (word == ":" and place == part.after)
        starts_clause = (
            word == "," or names_another or (is_verb and ("verb", place - 1) not in parsed.covering)
        )
        if (
            ends_clause
            or (has_verb and starts_clause)
            or "stop" in parsed.cues(place)
            or ("finding", place) in parsed.covering
        ):
            return None
        has_verb, in_list = has_verb or is_verb, (in_list or word == ",") and not is_verb
        cues.update(parsed.cues(place))
    return None
