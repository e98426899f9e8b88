"""Finds the sections of a report that say nothing of its images, such as the request, history and comparison."""

import re
from collections.abc import Iterator

from medcap.text.claims.matching import Match
from medcap.text.claims.parsed import SENTENCE_ENDS, Parsed

_DASH = re.compile(r"\s[-–—]|[-–—]\s")
_LONGEST_HEADING = 8


def skipped_places(parsed: Parsed, *, any_heading: bool) -> set[int]:
    """The places of the tokens in such sections. With `any_heading`, one that the cues lack can end them too."""
    headings = [match for match in parsed.of("headings") if _is_heading(parsed, match)]
    return {place for section in _skipped(parsed, headings, any_heading) for place in section}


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


def _skipped(parsed: Parsed, headings: list[Match], any_heading: bool) -> Iterator[range]:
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
            continue
        others = (
            p for p in range(body, end) if _is_other_heading(parsed, p, p == body or number < last_findings)
        )
        other = next(others, end) if any_heading else end
        if follows_findings or number < last_findings:
            yield range(match.first, other)
        else:
            rest = range(body + 1, end)
            stops = [place for place in rest if parsed.breaks_before(place) > 1]
            if number > last_read:
                stops = stops or [
                    place
                    for place in rest
                    if parsed.word(place) in ".!?" and not _is_field(parsed, place + 1)
                ]
            yield range(match.first, min([other, *stops[:1]]))
        follows_findings |= other < end and number > last_findings


def _is_field(parsed: Parsed, first: int) -> bool:
    """Whether a further field of the request starts here, such as "Working diagnosis:"."""
    for after in range(first, first + _LONGEST_HEADING):
        if not parsed.word(after).isalpha():
            is_request = any(("skipped_word", place) in parsed.covering for place in range(first, after))
            return is_request and parsed.word(after) == ":"
    return False


def _is_other_heading(parsed: Parsed, first: int, needs_part: bool) -> bool:
    """Whether a heading that the cues lack, and that is no field of the request, starts here.

    It `needs_part` of the body where a field is likelier: first in the section, or with "Findings" yet to come.
    """
    starts_line = parsed.breaks_before(first) > 0
    if not parsed.word(first).isalpha() or not (starts_line or parsed.word(first - 1) in ".;!?"):
        return False
    for after in range(first + 1, first + 1 + _LONGEST_HEADING):
        word = parsed.word(after)
        if not (
            word.isalpha() or word in ",()" or ("region", after) in parsed.covering
        ) or parsed.breaks_before(after):
            break
    else:
        return False

    def has(*groups: str) -> bool:
        return any((group, place) in parsed.covering for group in groups for place in range(first, after))

    label = " ".join(map(parsed.written, range(first, after)))
    is_part = has("region", "parts", "sites") and not has("modality", "finding")
    if has("skipped_word") or (needs_part and not is_part):
        return False
    if word != ":":
        is_alone = starts_line and (parsed.is_line_break(after) or parsed.breaks_before(after) > 0)
        return is_alone and is_part and label.isupper() and not needs_part and parsed.word(first - 1) == "."
    return is_part or label.isupper() or (starts_line and (label[0].isupper() or has("finding")))
