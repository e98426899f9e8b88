"""Finds the phrases that something before them governs from afar: a list's lead, or an opening question mark."""

import re
from collections.abc import Iterator

from medcap.text.claims.matching import Match
from medcap.text.claims.parsed import SENTENCE_ENDS, Mention, Parsed

_LEADS: dict[str, Mention] = {"negation_list": "negated", "doubt_list": "uncertain", "aside_list": "aside"}
_MARK = r"[-–—*•·]|\(?(?:\d{1,2}|[a-z])[.)](?=\s|[A-Z])"
_LINE = re.compile(rf"([ \t]*)({_MARK})?[ \t]*(.*)\n?")
_INLINE_MARK = re.compile(rf"(?<!\S)(?:{_MARK})[ \t]*")
_LONGEST_PLAIN_ITEM = 4


def governed(parsed: Parsed) -> dict[int, Mention]:
    """What is said of each such phrase, by the place of its first token."""
    found: dict[int, Mention] = {}
    for lead in parsed.of("leads"):
        found |= dict.fromkeys(_items(parsed, lead), _LEADS[lead.meanings[0][0]])
    for mark in parsed.of("doubt_opening"):
        is_attached = bool(parsed.gap(mark.first)) and not parsed.gap(mark.after)
        if is_attached or not parsed.word(mark.first - 1).isalnum() or parsed.breaks_before(mark.first):
            is_answer = parsed.word(mark.first - 1) in ":?)" and not is_attached
            if not is_answer and "\n" not in parsed.gap(mark.after):
                found[mark.after] = "uncertain"
    return found


def _items(parsed: Parsed, lead: Match) -> Iterator[int]:
    """The first place of each item. A heading or a statement of its own ends the list."""
    has_colon, is_word = parsed.word(lead.after) == ":", lead.after - lead.first == 1
    if not has_colon and (
        is_word or not (parsed.is_line_break(lead.after) or "\n" in parsed.gap(lead.after))
    ):
        return
    opens = parsed.word(lead.first - 1) in SENTENCE_ENDS or parsed.breaks_before(lead.first)
    if is_word and not opens:  # "Accession no:".
        return
    answer = parsed.covering.get(("answers", lead.first))
    if not has_colon and answer and answer.after == lead.after:  # "Mass: not seen".
        return
    start = parsed.span(lead._replace(after=lead.after + has_colon))[1]
    for first, end, is_marked in _spans(parsed.text, start, has_colon):
        places = range(parsed.place_at(first), parsed.place_at(end))
        words = [place for place in places if parsed.word(place).isalnum()]
        clause = next((range(places.start, p) for p in places if parsed.word(p) in ".;"), places)
        if any(parsed.word(place) == ":" or ("verb", place) in parsed.covering for place in clause):
            return
        if not is_marked and len(words) > _LONGEST_PLAIN_ITEM:
            return
        yield from words[:1]


def _spans(text: str, start: int, has_colon: bool) -> Iterator[tuple[int, int, bool]]:
    """The characters of each item, and whether more than a line break marks it as one."""
    end = line_end if (line_end := text.find("\n", start)) >= 0 else len(text)
    if rest := text[start:end].strip():
        marks = list(_INLINE_MARK.finditer(text, start, end))
        if not (marks and _INLINE_MARK.match(rest)):
            yield from [(start, end, True)] * has_colon
            return
        if not has_colon:
            return
        marks = [mark for mark in marks if _style(mark[0].strip()) == _style(marks[0][0].strip())]
        for one, after in zip(marks, [*(mark.start() for mark in marks[1:]), end], strict=True):
            yield one.end(), after, True
        return
    style: tuple[int, str] | None = None
    number, after_blank, is_spaced = 0, False, False
    for line in _LINE.finditer(text, end + 1):
        indent, mark, body = len(line[1]), line[2] or "", line[3].strip()
        if not body:
            after_blank = True
            continue
        if style is not None and style[1] and not mark and indent > style[0] and not after_blank:
            continue  # A wrapped item.
        if style is None:  # Blank lines part the items only if one came before the first.
            style, is_spaced, after_blank = (indent, _style(mark)), after_blank and bool(mark), False
        count = int(digits[0]) if (digits := re.search(r"\d+", mark)) else 0
        if _style(mark) != style[1] or indent < style[0] or not (mark or has_colon):
            return
        if (count and number and count != number + 1) or (after_blank and not (count or is_spaced)):
            return
        yield line.start(3), line.end(3), bool(mark)
        if not mark and body.endswith("."):
            return
        number, after_blank = count, False


def _style(mark: str) -> str:
    return re.sub(r"[a-z]", "a", re.sub(r"\d+", "1", mark))
