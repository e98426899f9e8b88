"""From a table's rows, joined to their images, to records and splits."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from medcap.contracts import SPLITS, Corpus, Problem, Record
from medcap.data.source import Source
from medcap.data.sources.joining import complete
from medcap.data.sources.table import content
from medcap.data.sources.table.content import Choice, Roles
from medcap.data.sources.table.groups import group_in_path, link_groups, real_patients
from medcap.data.sources.table.join import Export, choose_join, join_rows
from medcap.data.sources.table.lookup import Target
from medcap.errors import MedcapError, listing, suggest
from medcap.formats.concept_names import read_concept_names
from medcap.formats.ids import IMAGE_SUFFIXES, strip_image_suffix
from medcap.formats.tables import Table, columns, read_table

log = logging.getLogger(__name__)
_FEW_GROUPS = 10
_DELIMITERS: dict[str | None, str] = {"space": " ", "tab": "\t", "comma": ",", "semicolon": ";"}
_SPACED = re.compile(rf"\S+({'|'.join(map(re.escape, IMAGE_SUFFIXES))}) +\S", re.IGNORECASE)
_UNCERTAIN = {None: None, "absent": False, "present": True}


@dataclass(frozen=True, kw_only=True)
class LabelTable(Source):
    labels: str
    images: str
    sheet: str | int | None
    id_column: str | int | None
    label_columns: Choice
    caption_columns: Choice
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

    def __post_init__(self) -> None:
        if str(self.uncertain) not in map(str, _UNCERTAIN):
            choices = suggest(str(self.uncertain), ["absent", "present"])
            raise MedcapError(f"data.uncertain={self.uncertain} is not a choice. {choices}")
        if self.label_separator is not None and not (
            isinstance(self.label_separator, str) and self.label_separator
        ):
            raise MedcapError("data.label_separator must be some text, such as \"'/'\".")
        if self.delimiter not in (None, *_DELIMITERS) and not re.fullmatch(
            r'[^\w"\r\n]', str(self.delimiter)
        ):
            raise MedcapError(f"data.delimiter must be one mark, or one of {listing(_DELIMITERS)}.")

    def load(self, cache_dir: Path) -> Corpus:
        path = Path(self.labels).expanduser()
        choices = (self.label_columns, self.caption_columns, self.split_column, self.group_column)
        names = chain.from_iterable(map(content.given_names, (self.id_column, *choices)))
        expected = [name for name in names if not name.isdecimal()]
        table = self._read(path, expected)
        if not table.rows:
            raise MedcapError(f"{path} has a header but no rows. Check that it is the right file or sheet.")
        keys = columns.id_columns(table) if self.id_column is None else [columns.named(table, self.id_column)]
        export = Export(Path(self.images).expanduser(), None if self.join is None else str(self.join))
        join = choose_join(table, keys, export, search=self.id_column is None)
        read = content.read_content(
            table, join.column, choices, self.label_separator, _UNCERTAIN[self.uncertain]
        )
        roles = read.roles
        log.info(
            "%s: %d rows, joining %s; %s.",
            *(path, len(table.rows), join.describe(table), content.describe(table, roles, join.column)),
        )
        targets = join_rows(table, join, export)
        corpus = Corpus("table", self._splits(table, read, targets, export))
        corpus.problems = _problems(table, targets, export.root)
        if (mapping := path.with_name("cui_mapping.csv")).is_file():
            corpus.concept_names = read_concept_names(mapping)
        if not roles.split and self.group_column is None and not any(r.group for r in corpus.splits["train"]):
            log.warning(
                "%s names no patient or article, so the split treats all rows as unrelated. If some are "
                "related, add a patient_id column. If none is, set data.group_column=none.",
                path,
            )
        return complete(corpus, self.val_share, self.split_seed, 0 if roles.split else self.test_share)

    def _read(self, path: Path, names: list[str]) -> Table:
        delimiter = _DELIMITERS.get(self.delimiter, self.delimiter)
        table = read_table(path, sheet=self.sheet, names=names, encoding=self.encoding, delimiter=delimiter)
        if table.delimiter is None and (delimiter or (self.encoding and not table.nested)):
            raise MedcapError(f"{path} is not delimited text. Leave data.delimiter and data.encoding out.")
        spaced = sum(bool(_SPACED.match(row.cells[0])) for row in table.rows) * 2 > len(table.rows)
        if table.rows and (table.width == 1 or (spaced and table.delimiter and not table.header)):
            raise MedcapError(
                f"{path} has one column, or separates its columns by spaces: '{table.rows[0].cells[0][:60]}'. "
                "Give it a column of labels or captions, or name what separates them: data.delimiter=space."
            )
        return table

    def _splits(
        self, table: Table, read: content.Content, targets: list[Target], export: Export
    ) -> dict[str, list[Record]]:
        roles, concepts, captions = read
        splits = content.read_splits(table, roles)
        tests = [place for place, split in enumerate(splits) if split == "test"]
        if concepts and content.blank_rows(table, roles, range(len(targets))):
            log.warning("%s: the label column is empty in every row, so there are no labels.", table.path)
            concepts = None
        hidden = bool(concepts and tests and content.blank_rows(table, roles, tests))
        if hidden:
            log.info("%s: no test row has a label, so the test split is unlabelled, not normal.", table.path)
        rows: dict[str, list[int]] = {}
        for place, target in enumerate(targets):
            if target.images:
                rows.setdefault(target.id, []).append(place)
        rows = dict(sorted(rows.items()))
        groups = self._groups(table, roles, [(targets[at[0]], at) for at in rows.values()], export)
        found: dict[str, list[Record]] = {}
        for (name, places), group in zip(rows.items(), groups, strict=True):
            split = splits[places[0]]
            if len(places) > 1 and any(splits[place] != split for place in places):
                raise MedcapError(
                    f"{table.path}, line {listing(table.rows[place].line for place in places)}: "
                    f"'{name}' is in more than one split. Keep it in one."
                )
            labels = None if concepts is None or (hidden and split == "test") else _merged(concepts, places)
            record = Record(name, targets[places[0]].images, labels, _merged(captions, places), group)
            found.setdefault(split or "train", []).append(record)
        if repeated := [name for name, places in rows.items() if len(places) > 1]:
            log.info(
                "%d id(s) have several rows, so their labels or captions are pooled: %s.",
                *(len(repeated), listing(repeated, 5)),
            )
        _report(table, roles, found)
        return found

    def _groups(
        self, table: Table, roles: Roles, records: list[tuple[Target, list[int]]], export: Export
    ) -> Sequence[str | None]:
        cells = content.read_groups(table, roles)
        kinds: list[Sequence[Sequence[str] | set[str]]] = []
        if self.group_column is None and export.fields:
            log.info("Patients come from the DICOM field PatientID.")
            kinds.append(real_patients([export.patients(target.images) for target, _ in records]))
        if roles.group:
            kinds.append([[cells[place] for place in places if cells[place]] for _, places in records])
        elif self.group_column is None:
            kinds.append([(name,) if (name := group_in_path(target.path)) else () for target, _ in records])
        groups = link_groups(*kinds) if kinds else [None] * len(records)
        if roles.group and (loose := [records[at][0].id for at, group in enumerate(groups) if group is None]):
            log.warning(
                "%s: '%s' is empty for %d id(s), so each counts as a patient of its own: %s.",
                *(table.path, table.name(roles.group[0]), len(loose), listing(loose, 5)),
            )
        if roles.group and not roles.split and self.group_column is None:
            count = len(set(cells))
            if count < _FEW_GROUPS and len(records) > _FEW_GROUPS * count:
                log.warning(
                    "%s: '%s' is taken for the patient, but has only %d values, so each split gets other ones. "
                    "If it is a study arm or a class, set data.group_column to another column, or to none.",
                    *(table.path, table.name(roles.group[0]), count),
                )
        return groups


def _merged(values: Sequence[tuple[str, ...]], places: list[int]) -> tuple[str, ...]:
    if len(places) == 1:
        return values[places[0]]
    return tuple(dict.fromkeys(chain.from_iterable(sorted(values[place] for place in places))))


def _problems(table: Table, targets: list[Target], root: Path) -> list[Problem]:
    problems: dict[str, Problem] = {}
    for row, target in zip(table.rows, targets, strict=True):
        if not target.images:
            reason = f"line {row.line} of {table.path.name} matches no image in {root}"
            problems.setdefault(target.id, Problem(strip_image_suffix(target.id), target.path, reason))
    if problems:
        log.warning("%d id(s) in %s have no image: %s.", len(problems), table.path, listing(problems, 5))
    return list(problems.values())


def _report(table: Table, roles: Roles, splits: dict[str, list[Record]]) -> None:
    records = [record for records in splits.values() for record in records]
    if several := sum(len(record.images) > 1 for record in records):
        most = max(len(record.images) for record in records)
        log.info("%d record(s) have several images, at most %d. Their features are averaged.", several, most)
    if normal := sum(record.concepts == () for record in records):
        log.info("%d of %d records have no finding, and count as normal studies.", normal, len(records))
    if roles.captions and (blank := [record.id for record in records if not record.captions]):
        log.warning("%d record(s) in %s have no caption: %s.", len(blank), table.path, listing(blank, 5))
    sides = [{record.group for record in splits.get(split, [])} - {None} for split in SPLITS]
    if shared := sorted(map(str, sides[0] & sides[1] | sides[0] & sides[2] | sides[1] & sides[2])):
        log.warning(
            "%s puts %d patient(s) or article(s) in more than one split, which flatters scores: %s. "
            "data.split_column=none draws a split that keeps each on one side.",
            *(table.path, len(shared), listing(shared, 5)),
        )
