"""The options of `data=table`, and the steps from its files to a corpus."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

from medcap.contracts import Corpus
from medcap.data.source import Source
from medcap.data.sources.joining import complete
from medcap.data.sources.table import content, records
from medcap.data.sources.table.attributes import find_attributes, read_attribute
from medcap.data.sources.table.content import Content
from medcap.data.sources.table.identifiers import find_identifiers
from medcap.data.sources.table.join import Export, Join, choose_join, join_rows, report_joins, unit_of
from medcap.data.sources.table.records import Entry
from medcap.data.sources.table.roles import Asked, Columns, Roles, given_names, roles_like
from medcap.data.sources.table.split_files import files_by_split
from medcap.data.sources.table.unknown_labels import (
    with_absent_columns,
    with_unknown,
    without_unfilled,
)
from medcap.errors import MedcapError, listing, suggest
from medcap.formats.concept_names import read_concept_names
from medcap.formats.ids import IMAGE_SUFFIXES
from medcap.formats.tables import Table, columns, read_table
from medcap.formats.tables.unknowns import choice_cells

log = logging.getLogger(__name__)
_DELIMITERS: dict[str | None, str] = {"space": " ", "tab": "\t", "comma": ",", "semicolon": ";"}
_SPACED = re.compile(rf"\S+({'|'.join(map(re.escape, IMAGE_SUFFIXES))}) +\S", re.IGNORECASE)
_MEANINGS = {"uncertain": ("absent", "present", "unknown"), "blank": ("absent", "unknown")}


@dataclass(frozen=True, kw_only=True)
class LabelTable(Source):
    labels: str | Sequence[str | None]
    images: str
    sheet: str | int | None
    id_column: str | int | None
    label_columns: Columns
    caption_columns: Columns
    split_column: str | int | None
    group_column: str | int | None
    join: str | None
    label_separator: str | None
    uncertain: str | None
    val_share: float
    test_share: float
    split_seed: int
    encoding: str | None = None
    delimiter: str | None = None
    choice_columns: Columns = None
    blank: str | None = None
    # `evaluate` and `report` set the rest.
    attributes: Sequence[str] = ()
    """The columns or DICOM fields to keep as `Record.attributes`, which `by=` asks for."""
    findings: Sequence[str] = ()
    """The labels of the model that is scored. In a table of 0/1 columns, those with no column are unknown."""
    draw_split: bool = True
    """False keeps whatever split the table gives, and draws none: its other rows are all under `train`."""

    def __post_init__(self) -> None:
        for key, meanings in _MEANINGS.items():
            if (value := getattr(self, key)) not in (None, *meanings):
                raise MedcapError(f"data.{key}={value} is not a choice. {suggest(str(value), meanings)}")
        if self.label_separator is not None and not (
            isinstance(self.label_separator, str) and self.label_separator
        ):
            raise MedcapError("data.label_separator must be some text, such as \"'/'\".")
        if self.delimiter not in (None, *_DELIMITERS) and not re.fullmatch(
            r'[^\w"\r\n]', str(self.delimiter)
        ):
            raise MedcapError(f"data.delimiter must be one mark, or one of {listing(_DELIMITERS)}.")
        if len(files_by_split(self.labels)) > 1 and given_names(self.split_column):
            raise MedcapError("Each file of data.labels is one split, so leave data.split_column out.")

    def load(self, cache_dir: Path) -> Corpus:
        tables = {split: self._read(path, split) for split, path in files_by_split(self.labels).items()}
        places = (
            place for table in tables.values() for place in find_attributes(table, self.attributes).values()
        )
        fields = [place for place in places if isinstance(place, str)]
        export = Export(Path(self.images).expanduser(), None if self.join is None else str(self.join), fields)
        first, source = next(iter(tables.values())), listing(table.path for table in tables.values())
        uncertain = None if self.uncertain is None else self.uncertain == "present"
        rules = self.label_separator, uncertain, list(tables.values())
        entries: list[Entry] = []
        parts: list[tuple[Join, Roles]] = []
        for split, table in tables.items():
            named = None if self.id_column is None else [columns.named(table, self.id_column)]
            join = choose_join(table, named or columns.id_columns(table), export, search=named is None)
            if parts and (table.width == 1 or (table.header and first.header)):
                roles = roles_like(table, first, parts[0][1], is_test=split == "test")
                read = content.read_columns(table, roles, *rules)
            else:
                read = content.read_content(table, join.column, self._asked, *rules)
            parts.append((join, read.roles))
            entries += self._entries(table, split, join, read, export)
        join, roles = parts[0]
        report_joins([entry.target for entry in entries], export)
        records.unify_spellings(entries, roles.choices)
        corpus = Corpus("table", {}, columns=dict.fromkeys(roles.choices, "choice"))
        rows, column = records.rows_by_id(entries), first.name(roles.group[0]) if roles.group else None
        groups = records.find_groups(rows, export, column, guess=self.group_column is None)
        has_patients = self.group_column is None or bool(roles.group)
        identifiers = find_identifiers(rows, export, patients=has_patients)
        for own, group, names in zip(rows, groups, identifiers, strict=True):
            records.refuse_mixed_studies(own, export)
            corpus.splits.setdefault(own[0].split or "train", []).append(records.pooled(own, group, names))
        records.report(source, corpus.splits, roles.choices, captions=bool(roles.captions))
        corpus.problems = records.unjoined(entries, export.root)
        corpus.unit = unit_of(join, [own[0].target for own in rows], export)
        if (mapping := first.path.with_name("cui_mapping.csv")).is_file():
            corpus.concept_names = read_concept_names(mapping)
        if not self.draw_split:
            return corpus
        is_split = entries[0].split is not None
        if not is_split and self.group_column is None and not any(groups) and not any(identifiers):
            log.warning(
                "%s names no patient or article, so the split treats all rows as unrelated. If some are "
                "related, add a patient_id column. If none is, set data.group_column=none.",
                source,
            )
        return complete(corpus, self.val_share, self.split_seed, 0 if is_split else self.test_share)

    @property
    def _asked(self) -> Asked:
        return Asked(
            self.label_columns,
            self.caption_columns,
            self.split_column,
            self.group_column,
            self.choice_columns,
        )

    def _read(self, path: Path, split: str | None) -> Table:
        names = content.header_names(self.id_column, *self._asked, self.attributes)
        delimiter = _DELIMITERS.get(self.delimiter, self.delimiter)
        table = read_table(path, sheet=self.sheet, names=names, encoding=self.encoding, delimiter=delimiter)
        if table.delimiter is None and (delimiter or (self.encoding and not table.nested)):
            raise MedcapError(f"{path} is not delimited text. Leave data.delimiter and data.encoding out.")
        if not table.rows:
            raise MedcapError(f"{path} has a header but no rows. Check that it is the right file or sheet.")
        spaced = sum(bool(_SPACED.match(row.cells[0])) for row in table.rows) * 2 > len(table.rows)
        if (table.width == 1 and split != "test") or (spaced and table.delimiter and not table.header):
            raise MedcapError(
                f"{path} has one column, or separates its columns by spaces: '{table.rows[0].cells[0][:60]}'. "
                "Give it a column of labels or captions, or name what separates them: data.delimiter=space."
            )
        return table

    def _entries(
        self, table: Table, split: str | None, join: Join, read: Content, export: Export
    ) -> list[Entry]:
        roles, count = read.roles, len(table.rows)
        log.info(
            "%s: %d rows%s, joining %s; %s.",
            *(table.path, count, f" for {split}" if split else ""),
            *(join.describe(table), content.describe(table, roles, join.column) or "no labels"),
        )
        targets = join_rows(table, join, export, split)
        splits = [split] * count if split else content.read_splits(table, roles, strict=self.draw_split)
        labels = without_unfilled(table, read, splits)
        if self.uncertain == "unknown" and read.concepts is not None and not (roles.flags or self.findings):
            raise MedcapError(f"{table.path} has no 0/1 columns, so leave data.uncertain out.")
        labels, unknown = with_unknown(
            table, read, labels, uncertain=self.uncertain == "unknown", blank=self.blank
        )
        choices = {name: choice_cells(table, index) for name, index in roles.choices.items()}
        attributes = {
            name: read_attribute(table, name, place, targets, export)
            for name, place in find_attributes(table, self.attributes).items()
        }
        return list(
            map(
                Entry,
                repeat(table.path),
                (row.line for row in table.rows),
                targets,
                splits,
                labels,
                with_absent_columns(table, read, unknown, self.findings),
                read.captions,
                content.read_groups(table, roles),
                content.read_aliases(table, roles, join.column),
                content.read_studies(table, roles, join.column),
                records.by_row(choices, count),
                records.by_row(attributes, count),
            )
        )
