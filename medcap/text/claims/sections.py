"""Finds the sections of a report that say nothing of its images, such as the request, history and comparison."""

import re
from collections.abc import Iterator

from medcap.text.claims.matching import Match
from medcap.text.claims.parsed import SENTENCE_ENDS, Parsed

_DASH = re.compile(r"\s[-–—]|[-–—]\s")


def skipped_places(parsed: Parsed) -> set[int]:
    """The places of the tokens in such sections."""
    headings = [match for match in parsed.of("headings") if _is_heading(parsed, match)]
    return {place for section in _skipped(parsed, headings) for place in section}


def _is_heading(parsed: Parsed, match: Match) -> bool:
    """A heading has a colon, as in "Brief history:". At a line's start, a dash or the line's end will do too."""

    def opens(place: int) -> bool:
        return parsed.word(place - 1) in SENTENCE_ENDS or parsed.breaks_before(place) > 0

    if parsed.word(match.after) == ":":
        return (
            opens(match.first) or opens(match.first - 1) or parsed.text[slice(*parsed.span(match))].isupper()
        )
    is_alone = parsed.is_line_break(match.after) or "\n" in parsed.gap(match.after)
    starts_line = match.first == 0 or parsed.breaks_before(match.first) > 0
    return (starts_line and is_alone) or (opens(match.first) and bool(_DASH.search(parsed.gap(match.after))))


def _skipped(parsed: Parsed, headings: list[Match]) -> Iterator[range]:
    """A section runs to the next heading. Findings often have none, and then it must not run on into them."""
    kinds = [match.meanings[0][0] for match in headings]
    last_findings = max((n for n, kind in enumerate(kinds) if kind == "findings_heading"), default=-1)
    last_read = max((n for n, kind in enumerate(kinds) if kind != "skipped_heading"), default=-1)
    ends = [*(match.first for match in headings[1:]), len(parsed.words)]
    follows_findings = False
    for number, (match, kind, end) in enumerate(zip(headings, kinds, ends, strict=False)):
        body = next((place for place in range(match.after, end) if parsed.word(place).isalnum()), end)
        if kind != "skipped_heading":
            follows_findings |= body < end
        elif follows_findings or number < last_findings:
            yield range(match.first, end)
        else:
            rest = range(body + 1, end)
            stops = [place for place in rest if parsed.breaks_before(place) > 1]
            if number > last_read:
                stops = stops or [place for place in rest if parsed.word(place) in ".!?"]
            yield range(match.first, stops[0] if stops else end)
