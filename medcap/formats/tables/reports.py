"""Reads the labels of a table's reports, for `medcap.label` and for training alike."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypeAlias

from medcap.errors import MedcapError, listing, suggest
from medcap.formats.cells import MISSING
from medcap.formats.tables import columns
from medcap.formats.tables.labels import column_text
from medcap.formats.tables.table import Table
from medcap.text.claims import Vocabulary, load_vocabulary
from medcap.text.reports import PRESENT, Labeller, LanguageCheck, Report

log = logging.getLogger(__name__)
OtherLanguages: TypeAlias = Literal["refuse", "skip", "read"]
USUAL_NAMES = ("findings", "impression", "conclusion", "report", "reporttext", "text", "caption")
ENOUGH_REPORTS = 10
ENOUGH_SHARE = 0.01
"""A finding is common enough with that many reports, or with this share of a smaller table."""
_NOT_READ = Report({}, frozenset(), is_informative=False)
_LINES_KEPT = 5


class ReportTables:
    """Labels the reports in one or more tables, and counts what they say. No message holds a report's words.

    Args:
        vocabulary: The findings, their terms and the cues.
        findings: The names to label. None takes all the vocabulary's.
        other_languages: What becomes of a report that is not in English.
        prefix: What precedes an option's name in messages, such as `data.`.

    Attributes:
        reports: The number of reports so far.
        unlabelled: How many of them have no label, by the reason.
    """

    def __init__(
        self, vocabulary: Vocabulary, findings: Sequence[str] | None, other_languages: str, prefix: str = ""
    ) -> None:
        if other_languages == "read" and vocabulary == load_vocabulary():
            raise MedcapError(
                f"{prefix}other_languages=read needs that language's findings and words of denial, since the "
                f"built-in ones are English. Give them as {prefix}claim_vocabulary=FILE."
            )
        self.labeller = Labeller(vocabulary, findings)
        self._language = None if other_languages == "read" else LanguageCheck(self.labeller.reader)
        self._refuses, self._prefix = other_languages == "refuse", prefix
        self.reports, self.unlabelled = 0, Counter[str]()
        self._lines: dict[str, tuple[Path, list[int]]] = {}
        self._mentioned, self._named, self._affirmed = Counter[str](), Counter[str](), Counter[str]()

    def columns(self, table: Table, names: Sequence[str], key: int) -> list[int]:
        """Find the columns of text. With no `names` they are the usual ones. `key` is the column of ids."""
        option = f"{self._prefix}report_columns" if self._prefix else "columns"
        found = [columns.named(table, name) for name in names] or columns.usual(table, USUAL_NAMES, [key])
        if not found or key in found:
            raise MedcapError(
                f"{table.path}: cannot tell its reports from its ids, among its {table.width} column(s). "
                f"Name both, as in {self._prefix}id_column=uid {option}=[findings,impression], or number them."
            )
        for name in filter(self.labeller.reader.is_skipped_heading, names):
            raise MedcapError(
                f"{table.path}: '{name}' names a section that says nothing of the images, so its words are no "
                f"findings. Leave it out of {option}=. If it does hold the reports, give its number instead."
            )
        return list(dict.fromkeys(found))

    def read(self, table: Table, indices: Sequence[int]) -> list[Report]:
        """Label each row's report. One that is empty, or is skipped for its language, is not informative."""
        columns.check_widths(table, ())
        cells = zip(*(column_text(table, index) for index in indices), strict=True)
        texts = [[cell for cell in row if cell.lower() not in MISSING] for row in cells]
        foreign = [bool(self._language and self._language.is_foreign(sections)) for sections in texts]
        if self._refuses and any(foreign):
            lines = listing(
                row.line for row, is_foreign in zip(table.rows, foreign, strict=True) if is_foreign
            )
            raise MedcapError(
                f"{table.path}, line {lines}: the report does not seem to be in English, so its findings and "
                f"denials would be misread. Translate it, or add {self._prefix}other_languages=skip to leave such "
                "reports unlabelled."
            )
        found = []
        for row, sections, is_foreign in zip(table.rows, texts, foreign, strict=True):
            found.append(report := _NOT_READ if is_foreign else self.labeller.read(sections))
            self._count(report, table.path, row.line, sections, is_foreign)
        return found

    def _count(
        self, report: Report, path: Path, line: int, sections: Sequence[str], is_foreign: bool
    ) -> None:
        self.reports += 1
        self._mentioned.update(report.labels.keys())
        self._named.update(report.named)
        self._affirmed.update(name for name in report.named if report.labels[name].value == PRESENT)
        if not report.is_informative:
            silent = "name no known finding and call nothing normal" if sections else "are empty"
            self.unlabelled[reason := "are not in English" if is_foreign else silent] += 1
            first_path, lines = self._lines.setdefault(reason, (path, []))
            if path == first_path and len(lines) < _LINES_KEPT:
                lines.append(line)

    def common(self, *, affirmed: bool = False) -> list[str]:
        """The findings that enough reports mention, or affirm, in alphabetical order."""
        least = min(ENOUGH_REPORTS, math.ceil(ENOUGH_SHARE * self.reports))
        counts = self._affirmed if affirmed else self._named
        if not (found := sorted((name for name in counts if counts[name] >= least), key=str.casefold)):
            raise MedcapError(
                f"No finding that medcap knows is {'present' if affirmed else 'named'} in {least} or more of these "
                f"reports. Name yours with {self._findings_option}=[...], or in {self._prefix}claim_vocabulary=FILE."
            )
        return found

    def unmatched(self) -> list[str]:
        """The names that are neither known nor in any report."""
        return [name for name in self.labeller.own_words if not self._mentioned[name]]

    def refuse_unmatched(self) -> None:
        for name in self.unmatched():
            raise MedcapError(
                f"'{name}' is no finding that medcap knows, and no report has those words. Correct it in "
                f"{self._findings_option}=, or give its synonyms in {self._prefix}claim_vocabulary=FILE. "
                f"{suggest(name, self.labeller.vocabulary.values('finding'))}"
            )

    def finish(self, source: object) -> None:
        """Refuse tables that gave no label at all, and otherwise say which reports gave none."""
        if self.unlabelled.total() == self.reports:
            reasons = listing(f"{count:,} {reason}" for reason, count in self.unlabelled.items())
            raise MedcapError(
                f"{source}: no report can be labelled, because {reasons}. Check that the columns hold radiology "
                f"reports in English, or give their words in {self._prefix}claim_vocabulary=FILE."
            )
        for reason, count in self.unlabelled.items():
            path, lines = self._lines[reason]
            log.warning(
                "%d report(s) %s, so they are unlabelled, not normal. See %s, line %s.",
                *(count, reason, path, listing(lines)),
            )
        if own := [name for name in self.labeller.own_words if self._mentioned[name]]:
            log.warning(
                "Only these very words are looked for, since the vocabulary has no such finding: %s. "
                "Add their synonyms in %sclaim_vocabulary=FILE.",
                *(listing(own), self._prefix),
            )

    @property
    def _findings_option(self) -> str:
        return f"{self._prefix}report_findings" if self._prefix else "findings"
