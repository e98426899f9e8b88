"""The options of `data=table`, and the steps from its files to a corpus."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, repeat
from pathlib import Path

from medcap.contracts import SPLITS, Corpus, Record
from medcap.data.source import Source
from medcap.data.sources.file_names import split_of
from medcap.data.sources.joining import complete
from medcap.data.sources.table import records, rows
from medcap.data.sources.table.export import Export
from medcap.data.sources.table.groups import find_groups, find_identifiers
from medcap.data.sources.table.join import Join, choose_join, join_rows, report_joins, unit_of
from medcap.data.sources.table.records import Entry
from medcap.data.sources.table.reports import ReportLabels, ReportOptions
from medcap.errors import MedcapError, listing, suggest
from medcap.formats.concept_names import read_concept_names
from medcap.formats.ids import IMAGE_SUFFIXES
from medcap.formats.tables import Table, columns, read_table
from medcap.formats.tables.content import LabelRules, LabelSets
from medcap.formats.tables.fused_ids import refuse_shared_images
from medcap.formats.tables.labels import refuse_measurements
from medcap.formats.tables.roles import ColumnOptions, Columns, Roles, find_roles, given_names, roles_like
from medcap.targets import COLUMN_KINDS, ColumnTarget, Targets, columns_called

log = logging.getLogger(__name__)
_DELIMITERS: dict[str | None, str] = {"space": " ", "tab": "\t", "comma": ",", "semicolon": ";"}
_SPACED = re.compile(rf"\S+({'|'.join(map(re.escape, IMAGE_SUFFIXES))}) +\S", re.IGNORECASE)
_MEANINGS = {
    "uncertain": ("absent", "present", "unknown"),
    "blank": ("absent", "unknown"),
    "other_languages": ("refuse", "skip", "read"),
}
_FORMS = "Give one table, or [TRAIN,VAL], [TRAIN,VAL,TEST] or [TRAIN,null,TEST]."


@dataclass(frozen=True, kw_only=True)
class LabelTable(Source):
    """`data=table`: a table of labels or captions, joined to a folder of images or a DICOM export.

    The arguments are the options in `conf/data/table.yaml`, which explains each.
    """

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
    value_columns: Mapping[str, Columns] = field(default_factory=dict)
    """For each kind of further column, what its own option names. `open_source` gathers those options here."""
    blank: str | None = None
    report_columns: Columns = None
    report_findings: Columns = None
    claim_vocabulary: str | None = None
    other_languages: str | None = None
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
        if self._reports and (self.label_columns is not None or self.label_separator):
            raise MedcapError(
                "data.report_columns reads the labels from reports, so set data.label_columns and "
                "data.label_separator to null, or set data.report_columns to null."
            )
        for key in () if self._reports else ("report_findings", "claim_vocabulary", "other_languages"):
            if getattr(self, key) is not None:
                raise MedcapError(
                    f"data.{key} is for reports. Add data.report_columns=[...], or set it to null."
                )

    def load(self, cache_dir: Path) -> Corpus:
        tables = {split: self._read(path, split) for split, path in files_by_split(self.labels).items()}
        first, source = next(iter(tables.values())), listing(table.path for table in tables.values())
        places = (rows.find_attributes(table, self.attributes).values() for table in tables.values())
        fields = [place for place in chain.from_iterable(places) if isinstance(place, str)]
        export = Export(Path(self.images).expanduser(), None if self.join is None else str(self.join), fields)
        entries, join, roles, kinds = self._read_entries(tables, export)
        report_joins([entry.target for entry in entries], export)
        records.unify_labels(entries)
        for name in roles.values:
            records.unify_values(entries, name)

        by_id, column = records.rows_by_id(entries), first.name(roles.group[0]) if roles.group else None
        groups = find_groups(by_id, export, column, guess=self.group_column is None)
        has_patients = self.group_column is None or bool(roles.group)
        identifiers = find_identifiers(by_id, export, patients=has_patients)
        corpus = Corpus("table", {}, columns={name: kinds[name] for name in roles.values})
        corpus.read_by_rules = self._reports is not None
        for record_rows, group, names in zip(by_id, groups, identifiers, strict=True):
            records.refuse_mixed_studies(record_rows, export)
            row = records.pooled(record_rows)
            record = Record(
                row.target.id,
                row.target.images,
                row.concepts,
                row.captions,
                group,
                values=row.values,
                unknown=row.unknown,
                attributes=row.attributes,
                identifiers=names,
            )
            corpus.splits.setdefault(row.split or "train", []).append(record)
        found = list(chain.from_iterable(corpus.splits.values()))
        records.report(source, found, captions=bool(roles.captions))
        for target in columns_called(corpus.columns):
            _report_values(source, target, found)
        corpus.problems = records.unjoined(entries, export.root)
        corpus.unit = unit_of(join, [record_rows[0].target for record_rows in by_id], export)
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
    def _columns(self) -> ColumnOptions:
        return ColumnOptions(
            self.label_columns,
            self.caption_columns,
            self.split_column,
            self.group_column,
            [name for name, _ in self._named_values],
        )

    @property
    def _reports(self) -> ReportOptions | None:
        if not (names := given_names(self.report_columns)):
            return None
        return ReportOptions(
            names,
            given_names(self.report_findings),
            self.findings,
            self.claim_vocabulary,
            self.other_languages or "refuse",
            self.uncertain or "unknown",
            self.blank or "absent",
        )

    @property
    def _named_values(self) -> list[tuple[str, str]]:
        """Each further column as the user gave it, with its kind."""
        return [(name, kind) for kind, given in self.value_columns.items() for name in given_names(given)]

    def _read(self, path: Path, split: str | None) -> Table:
        options = self.id_column, *self._columns, self.report_columns, self.attributes
        given = chain.from_iterable(map(given_names, options))
        names = [name for name in given if not name.isdecimal()]  # They help to find the header.
        delimiter = _DELIMITERS.get(self.delimiter, self.delimiter)
        table = read_table(path, sheet=self.sheet, names=names, encoding=self.encoding, delimiter=delimiter)
        if table.delimiter is None and (delimiter or (self.encoding and not table.nested)):
            raise MedcapError(f"{path} is not delimited text. Leave data.delimiter and data.encoding out.")
        if not table.rows:
            raise MedcapError(f"{path} has a header but no rows. Check that it is the right file or sheet.")
        spaced = sum(bool(_SPACED.match(row.cells[0])) for row in table.rows) * 2 > len(table.rows)
        if (table.width == 1 and split != "test") or (spaced and table.delimiter and not table.header):
            sample = "" if self._reports else f": '{table.rows[0].cells[0][:60]}'"
            raise MedcapError(
                f"{path} has one column, or separates its columns by spaces{sample}. "
                "Give it a column of labels or captions, or name what separates them: data.delimiter=space."
            )
        return table

    def _read_entries(
        self, tables: dict[str | None, Table], export: Export
    ) -> tuple[list[Entry], Join, Roles, dict[str, str]]:
        """The rows of all the files, the first file's join and columns, and each further column's kind."""
        first = next(iter(tables.values()))
        uncertain = None if self.uncertain is None else self.uncertain == "present"
        rules = LabelRules(self.label_separator, uncertain, list(tables.values()), _check_labels)
        entries: list[Entry] = []
        parts: list[tuple[Join, Roles]] = []
        kinds: dict[str, str] = {}
        joins = [self._join(table, export) for table in tables.values()]
        keys = [join.column for join in joins]
        reports = ReportLabels(self._reports, tables, keys) if self._reports else None
        for (split, table), join in zip(tables.items(), joins, strict=True):
            if reports:
                read = reports.content(split, join.column, self._columns)
                kinds.update(zip(read.roles.values, (kind for _, kind in self._named_values), strict=False))
            elif parts and (table.width == 1 or (table.header and first.header)):
                roles = roles_like(table, first, parts[0][1], is_test=split == "test")
                read = rows.read_columns(table, roles, rules)
            else:
                read = self._read_content(table, join.column, rules)
                kinds.update(zip(read.roles.values, (kind for _, kind in self._named_values), strict=True))
            parts.append((join, read.roles))
            entries += self._entries(table, split, join, read, export, kinds, reports)
        return entries, *parts[0], kinds

    def _join(self, table: Table, export: Export) -> Join:
        named = None if self.id_column is None else [columns.named(table, self.id_column)]
        keys = named or columns.id_columns(table)
        for name in given_names(self.report_columns):  # A failed join would quote the reports.
            with suppress(MedcapError):
                text = columns.named(table, name)
                keys = [key for key in keys if key != text]
        if not keys:
            raise MedcapError(f"{table.path}: cannot tell its ids from its reports. Set data.id_column.")
        return choose_join(table, keys, export, search=named is None)

    def _labels(
        self, table: Table, read: rows.Content, splits: Sequence[str | None]
    ) -> tuple[rows.Labels, rows.Unknown]:
        """Each row's labels and its unknown ones, from the table's columns of labels."""
        labels = rows.without_unfilled(table, read, splits)
        if (
            self.uncertain == "unknown"
            and read.concepts is not None
            and not (read.roles.flags or self.findings)
        ):
            raise MedcapError(f"{table.path} has no 0/1 columns, so leave data.uncertain out.")
        labels, unknown = rows.with_unknown(
            table, read, labels, uncertain=self.uncertain == "unknown", blank=self.blank
        )
        return labels, rows.with_absent_columns(table, read, unknown, self.findings)

    def _read_content(self, table: Table, key: int, rules: LabelRules) -> rows.Content:
        """`read_content`, with a further remedy if labels that were not asked for are the only fault."""
        try:
            return rows.read_content(table, key, self._columns, rules)
        except MedcapError as error:
            remedy = ""
            with suppress(MedcapError):
                if (
                    self.label_columns is None
                    and find_roles(table, key, self._columns._replace(labels="none")).values
                ):
                    title = Targets.of("concepts", columns_called(dict(self._named_values))).columns_title
                    remedy = f"\nTo learn the {title} alone, add data.label_columns=none."
            raise MedcapError(f"{error}{remedy}") from error

    def _entries(
        self,
        table: Table,
        split: str | None,
        join: Join,
        read: rows.Content,
        export: Export,
        kinds: Mapping[str, str],
        reports: ReportLabels | None,
    ) -> list[Entry]:
        roles, count = read.roles, len(table.rows)
        _report_columns(table, split, join, roles, kinds, reports.columns[split] if reports else [])
        targets = join_rows(table, join, export, split)
        if roles.labels or roles.flags or roles.values:
            refuse_shared_images(
                table, join.column, [target.id if target.images else "" for target in targets]
            )
        splits = [split] * count if split else rows.read_splits(table, roles, strict=self.draw_split)
        labels, unknown = reports.labels(split) if reports else self._labels(table, read, splits)
        values = {
            name: COLUMN_KINDS[kinds[name]].read_labels(table, index) for name, index in roles.values.items()
        }
        attributes = {
            name: rows.read_attribute(table, name, place, targets, export)
            for name, place in rows.find_attributes(table, self.attributes).items()
        }
        return list(
            map(
                Entry,
                repeat(table.path),
                (row.line for row in table.rows),
                targets,
                splits,
                labels,
                unknown,
                read.captions,
                rows.read_groups(table, roles),
                rows.read_aliases(table, roles, join.column),
                rows.read_studies(table, roles, join.column),
                records.by_row(values, count),
                records.by_row(attributes, count),
            )
        )


def files_by_split(labels: str | Sequence[str | None]) -> dict[str | None, Path]:
    """Tell which split each file of `data.labels` holds.

    Args:
        labels: One table, or `[TRAIN,VAL,TEST]`. Of two files, the second is validation unless its name says test.

    Returns:
        The paths by split. A single table is under `None`, since it may hold every split.
    """
    names = labels if isinstance(labels, Sequence) and not isinstance(labels, str) else [labels]
    if not 0 < len(names) <= len(SPLITS) or names[0] is None:
        raise MedcapError(f"data.labels has no training table, or more than three tables. {_FORMS}")
    paths = [None if name is None else Path(str(name)).expanduser() for name in names]
    if len(paths) == 2 and paths[1] and split_of(paths[1].name) == "test":
        paths.insert(1, None)
    files: dict[str | None, Path] = {split: path for split, path in zip(SPLITS, paths, strict=False) if path}
    if len(files) == 1:
        return {None: files["train"]}
    named = [split for path in files.values() if (split := split_of(path.name))]
    if len(named) == len(files) and named != sorted(named, key=SPLITS.index):
        raise MedcapError(f"By their names, the files of data.labels are {listing(named)}. {_FORMS}")
    return files


def _check_labels(table: Table, listed: dict[int, LabelSets]) -> None:
    """Refuse columns of labels that hold measurements, or that answer separate questions with the same words."""
    for index, sets in listed.items():
        if all(len(labels) < 2 for labels in sets):
            refuse_measurements(table, index, list(chain.from_iterable(sets)))
    # Columns such as `label 1` and `label 2` are meant to share names.
    if len(listed) < 2 or set(listed) <= set(columns.label_columns(table, ())):
        return
    uses = Counter(label.upper() for sets in listed.values() for label in set(chain.from_iterable(sets)))
    if shared := sorted(label for label, count in uses.items() if count > 1):
        names = [table.name(index) for index in listed]
        raise MedcapError(
            f"{table.path}: {listing(names)} share the values {listing(shared, 5)}, so each would be one label "
            "whichever column holds it. If the columns are separate questions, give them as data.choice_columns. "
            "If they are one list, call them label 1, label 2 and so on."
        )


def _report_values(source: str, column: ColumnTarget, found: Sequence[Record]) -> None:
    if cells := column.known_cells(found):
        log.info(
            "'%s' is known for %d of %d records: %s.",
            column.name,
            len(cells),
            len(found),
            column.overview(cells),
        )
    else:
        log.warning("%s: the %s column '%s' is empty in every row.", source, column.kind, column.name)


def _report_columns(
    table: Table, split: str | None, join: Join, roles: Roles, kinds: Mapping[str, str], reports: list[int]
) -> None:
    """Log which column is read as what."""
    if roles.unused_flags:
        log.warning(
            "%s: the labels come from '%s', not from the 0/1 columns %s. To choose, set data.label_columns.",
            *(table.path, table.name(roles.labels[0]), listing(map(table.name, roles.unused_flags))),
        )
    parts = {
        "labels": roles.labels,
        "0/1 findings": roles.flags,
        **{
            f"{kind}s": [at for name, at in roles.values.items() if kinds[name] == kind]
            for kind in COLUMN_KINDS
        },
        "reports": reports,
        "captions": roles.captions,
        "split": roles.split,
        "group": roles.group,
        "not used": columns.other_columns(table, [join.column, *roles.all(), *reports])
        if table.header
        else [],
    }
    uses = "; ".join(
        f"{part}: {listing(map(table.name, found), 20)}" for part, found in parts.items() if found
    )
    log.info(
        "%s: %d rows%s, joining %s; %s.",
        *(
            table.path,
            len(table.rows),
            f" for {split}" if split else "",
            join.describe(table),
            uses or "no labels",
        ),
    )
