"""The labels of a table to train on, when they are read from its reports."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from medcap.data.sources.table import rows
from medcap.errors import listing
from medcap.formats.tables import Table, columns
from medcap.formats.tables.content import LabelRules
from medcap.formats.tables.reports import ReportTables
from medcap.formats.tables.roles import ColumnOptions, Roles, find_roles, given_names
from medcap.text.claims import load_vocabulary
from medcap.text.reports import PRESENT, UNCERTAIN, Report, is_no_finding

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReportOptions:
    """The options of `data=table` that say how its reports are read.

    Attributes:
        columns: The columns that hold them.
        findings: The findings that the user named.
        model_findings: The labels of a model that is being scored, which serve if the user named none.
        uncertain: What a doubted finding becomes: absent, present or unknown.
        unmentioned: What a finding becomes if the report does not mention it: absent or unknown.
    """

    columns: Sequence[str]
    findings: Sequence[str]
    model_findings: Sequence[str]
    claim_vocabulary: str | None
    other_languages: str
    uncertain: str
    unmentioned: str


class ReportLabels:
    """Reads all the tables at once, because the findings to learn may depend on them all.

    Args:
        tables: The tables by split. The test split's may lack the reports.
        keys: The index of each one's column of ids.

    Attributes:
        columns: The indices of each table's reports.
    """

    def __init__(self, options: ReportOptions, tables: dict[str | None, Table], keys: Sequence[int]) -> None:
        self._options, self._tables = options, tables
        wanted = options.findings or options.model_findings or None
        reader = ReportTables(
            load_vocabulary(options.claim_vocabulary), wanted, options.other_languages, "data."
        )
        self.columns: dict[str | None, list[int]] = {}
        self._reports: dict[str | None, list[Report]] = {}
        first, source = next(iter(tables.values())), listing(table.path for table in tables.values())
        for (split, table), key in zip(tables.items(), keys, strict=True):
            if split == "test" and all(
                columns.namesake(table, first, at) is None for at in self.columns["train"]
            ):
                log.warning("%s has no reports, so its rows are unlabelled.", table.path)
                self.columns[split] = []
            else:
                self.columns[split] = reader.columns(table, options.columns, key)
                self._reports[split] = reader.read(table, self.columns[split])
        reader.finish(source)
        if not options.model_findings:
            reader.refuse_unmatched()
        self._unreadable = reader.unmatched()
        if self._unreadable:
            message = "%s: no report has the words of the model's label %s, so the scores leave that out."
            log.warning(message, source, listing(self._unreadable))
        found = reader.labeller.findings if wanted else reader.common(affirmed=True)
        self._findings = [name for name in found if not is_no_finding(name)]
        log.info(
            "The labels are read from the reports by rules, with uncertain findings as %s and unmentioned ones as "
            "%s: %s.",
            *(options.uncertain, options.unmentioned, listing(self._findings, 20)),
        )

    def content(self, split: str | None, key: int, options: ColumnOptions) -> rows.Content:
        """A table's other columns. Its reports become captions only if `data.caption_columns` names them."""
        table, texts = self._tables[split], self.columns[split]
        if not texts:
            return rows.read_columns(table, Roles(), LabelRules())
        # The reports are named as captions here, so that no other role takes them.
        named = [
            *given_names(options.captions),
            *(table.name(at) if table.header else at + 1 for at in texts),
        ]
        roles = find_roles(table, key, options._replace(labels="none", captions=named))
        roles.captions = list(dict.fromkeys(columns.named(table, n) for n in given_names(options.captions)))
        return rows.read_columns(table, roles, LabelRules())

    def labels(self, split: str | None) -> tuple[rows.Labels, rows.Unknown]:
        """Each row's labels, or `None` if its report says nothing, and its unknown ones."""
        if split not in self._reports:
            count = len(self._tables[split].rows)
            return [None] * count, [frozenset()] * count
        meanings = {PRESENT: "present", UNCERTAIN: self._options.uncertain, None: self._options.unmentioned}
        labels: list[tuple[str, ...] | None] = []
        unknown: list[frozenset[str]] = []
        shared: dict[frozenset[str], frozenset[str]] = {}  # A large table has few distinct sets.
        for report in self._reports[split]:
            values = {name: label.value for name, label in report.labels.items()}
            said = {name: meanings.get(values.get(name), "absent") for name in self._findings}
            unsure = frozenset(name for name in said if said[name] == "unknown" or name in self._unreadable)
            is_known = report.is_informative and len(unsure) < len(said)
            labels.append(tuple(name for name in said if said[name] == "present") if is_known else None)
            unknown.append(shared.setdefault(unsure, unsure))
        return labels, unknown
