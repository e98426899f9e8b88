"""Turns markup and tick boxes into plain text of the same length, so that each word keeps its place."""

import re
from collections.abc import Mapping, Sequence

from medcap.text.claims.matching import alternatives

_MARKUP = re.compile(
    r"</?([a-z][a-z0-9]*)(?:\s+[\w-]+=[^<>]{0,300})?\s*/?>|\\\.br\\|_x000[ad]_|&#1[03];|&nbsp;", re.I
)
_EMPTY = r"\[[ _]{0,3}\]|[☐□]"


class Layout:
    """The rules that a vocabulary's cues `line_tag` and `tick` turn on."""

    def __init__(self, cues: Mapping[str, Sequence[str]]) -> None:
        def words(*kinds: str) -> list[str]:
            return [one.lower() for kind in kinds for cue in cues.get(kind, ()) for one in alternatives(cue)]

        self._line_tags, self._ticks = set(words("line_tag")), "|".join(map(re.escape, words("tick")))
        ticked = rf"\[ ?(?:{self._ticks}|[✓✔✗✘]) ?\]|[☑☒]"
        box = rf"(?:{_EMPTY}|{ticked})"
        answers = words("answer_yes", "answer_no", "answer_doubt", "answer_unknown")
        answer = rf"\b(?:{'|'.join(re.escape(word) for word in answers if word.isalpha()) or 'yes'})\b"
        self._box, self._ticked = re.compile(box, re.I), re.compile(ticked, re.I)
        # A caption's "[]" is often all that is left of a citation.
        self._form = re.compile(rf"{ticked}|☐|\[ \]|^[ \t*•-]*(?:{_EMPTY})", re.I | re.M)
        self._choice = re.compile(
            rf"([:?]\s{{0,9}})?(?:((?:{box} *{answer}[ \t,/]*){{2,}})|((?:{answer} *{box}[ \t,/]*){{2,}}))",
            re.I,
        )

    def without_markup(self, text: str) -> str:
        """The text with a line break for each tag or code that stands for one, and spaces for the others."""
        return _MARKUP.sub(self._plain, text) if self._line_tags else text

    def _plain(self, markup: re.Match[str]) -> str:
        whole, tag = markup[0].lower(), (markup[1] or "").lower()
        if tag == "li":
            return ("" if whole.startswith("</") else "\n-").rjust(len(whole))
        is_break = tag in self._line_tags if tag else whole not in ("&nbsp;", "&#13;", "_x000d_")
        # A code beside a real line break adds no blank line.
        is_break &= tag not in ("", "br") or not markup.string.startswith(("\n", "\r\n"), markup.end())
        is_break |= whole in ("&#13;", "_x000d_") and markup.string[markup.end() :][:1] not in "\r\n_&"
        return ("\n" * is_break).rjust(len(whole))

    def without_boxes(self, text: str) -> tuple[str, list[range]]:
        """The text with a semicolon for each box, and the characters of each label whose box is empty."""
        if not (self._ticks and any(mark in text for mark in "[☐□☑☒") and self._form.search(text)):
            return text, []
        text, unticked = self._choice.sub(self._chosen, text), []
        for line in re.finditer(r".+", text):
            if not (boxes := list(self._box.finditer(text, *line.span()))):
                continue
            lead, tail = text[line.start() : boxes[0].start()], text[boxes[-1].end() : line.end()]
            if any(map(str.isalpha, lead)) and not any(map(str.isalpha, tail)):  # Each follows its label.
                starts = [line.start() + lead.rfind(". ") + 1, *(box.end() for box in boxes[:-1])]
                labels = [range(start, box.start()) for start, box in zip(starts, boxes, strict=True)]
            else:
                ends = [*(box.start() for box in boxes[1:]), boxes[-1].end() + len(tail.partition(". ")[0])]
                labels = [range(box.end(), end) for box, end in zip(boxes, ends, strict=True)]
            unticked += [
                one for one, box in zip(labels, boxes, strict=True) if not self._ticked.match(box[0])
            ]
        return self._box.sub(lambda box: ";".ljust(len(box[0])), text), unticked

    def _chosen(self, choice: re.Match[str]) -> str:
        """Writes "[ ] yes [x] no" as ": no;", and as not assessed unless one box is ticked."""
        options = choice[2] or choice[3]
        words = re.findall(r"\w+", self._box.sub(" ", options))
        pairs = zip(words, self._box.findall(options), strict=True)
        ticked = [word for word, box in pairs if self._ticked.match(box)]
        return f":{ticked[0] if len(ticked) == 1 else 'na'};".ljust(len(choice[0]))
