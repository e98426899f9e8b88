"""Reads findings that are followed by their answer, as on a form: "Pneumothorax: no, effusion: yes"."""

import re

from medcap.text.claims.matching import Match
from medcap.text.claims.parsed import Mention, Parsed

_ANSWERS: dict[str, Mention] = {
    "answer_yes": "affirmed",
    "answer_no": "negated",
    "answer_doubt": "uncertain",
    "answer_unknown": "aside",
}
_SEPARATOR = re.compile(r"[-–—=|\t]")
_LONGEST_LABEL = 4


def form_answers(parsed: Parsed) -> tuple[dict[int, Mention], set[int]]:
    """Find the answers.

    Returns:
        Each answer, by the place after its finding's last word. And the answers' own places: a "no" there denies
        nothing that follows.
    """
    answers: dict[int, Mention] = {}
    places: set[int] = set()
    for match in parsed.of("answers"):
        said, (label_end, is_marked) = _ANSWERS[match.meanings[0][0]], _label_end(parsed, match)
        if parsed.word(match.first) == "?":  # "Pneumonia?", unless a later answer replaces this one.
            if not parsed.gap(match.first):
                answers[match.first] = said
        elif parsed.word(match.first) == "(":  # "(-)" and "(+)", whose signs are no tokens.
            if parsed.gap(match.first + 1).strip() in ("-", "−", "–"):
                answers[label_end] = said
        elif _is_closed(parsed, match, is_marked) and (is_marked or said == "negated"):
            # In "Pneumothorax present: no", the label has a word after the finding.
            answers[label_end - (("answers", label_end - 1) in parsed.covering)] = said
            places.update(range(match.first, match.after))
    return answers, places


def _label_end(parsed: Parsed, answer: Match) -> tuple[int, bool]:
    """The place after what is answered, and whether a colon or a dash marks the answer as one."""
    place = answer.first - parsed.is_line_break(answer.first - 1)
    if parsed.word(place - 1) in (":", "?", "(", "["):
        return place - 1, True
    return answer.first, bool(_SEPARATOR.search(parsed.gap(answer.first))) and not parsed.breaks_before(place)


def _is_closed(parsed: Parsed, answer: Match, is_marked: bool) -> bool:
    """Whether an answer ends its item. In "Cardiomegaly - no effusion" the "no" does not."""
    if parsed.word(answer.after) in ",;.!)]":
        return True
    if is_marked and re.search(r"[\n|/]", parsed.gap(answer.after)):
        return True
    for place in range(answer.after + 1, answer.after + 1 + _LONGEST_LABEL):  # The next item, with no comma.
        if is_marked and parsed.word(place) == ":":
            return True
        if following := parsed.covering.get(("answers", place)):
            is_plain = parsed.word(place) in ("yes", "no") and not parsed.word(following.after).isalnum()
            return (is_marked and bool(_SEPARATOR.search(parsed.gap(place)))) or is_plain
        if not parsed.word(place).isalnum():
            break
    return False
