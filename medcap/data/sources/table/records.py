"""From the rows of one or several tables, joined to their images, to records by split."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from medcap.contracts import Identifier, Problem, Record
from medcap.data.sources.table.groups import group_in_path, link_groups, real_patients
from medcap.data.sources.table.join import Export
from medcap.data.sources.table.lookup import Target
from medcap.errors import MedcapError, listing
from medcap.formats.ids import strip_image_suffix
from medcap.text.spelling import commonest_spellings, label_key, value_key

log = logging.getLogger(__name__)
_FEW_GROUPS = 10
_NOTHING: dict[str, str] = {}


@dataclass(slots=True)
class Entry:
    """One row, as read. A choice or an attribute that is unknown is absent."""

    path: Path
    line: int
    target: Target
    split: str | None
    concepts: tuple[str, ...] | None
    unknown: frozenset[str]
    captions: tuple[str, ...]
    group: str
    aliases: tuple[str, ...]
    study: str
    choices: Mapping[str, str]
    attributes: Mapping[str, str]


def by_row(cells: Mapping[str, Sequence[str]], count: int) -> list[Mapping[str, str]]:
    """Each row's filled cells, by column."""
    if not cells:
        return [_NOTHING] * count
    rows = zip(*cells.values(), strict=True)
    return [{name: cell for name, cell in zip(cells, row, strict=True) if cell} for row in rows]


def unify_spellings(entries: Sequence[Entry], choice_columns: Iterable[str]) -> None:
    """Spell each label, and each value of a choice column, as most rows have it."""
    labels = chain.from_iterable(chain(entry.concepts or (), entry.unknown) for entry in entries)
    if usual := _respellings(labels, label_key, str(entries[0].path)):
        for entry in entries:
            entry.concepts = entry.concepts and tuple(dict.fromkeys(usual.get(c, c) for c in entry.concepts))
            entry.unknown = entry.unknown and frozenset(usual.get(c, c) for c in entry.unknown)
    for name in choice_columns:
        filled = [entry for entry in entries if name in entry.choices]
        usual = _respellings((e.choices[name] for e in filled), value_key, f"{entries[0].path}, '{name}'")
        for entry in (entry for entry in filled if entry.choices[name] in usual):
            entry.choices = {**entry.choices, name: usual[entry.choices[name]]}


def rows_by_id(entries: Iterable[Entry]) -> list[list[Entry]]:
    """The rows of each record that has images, in the order of the ids."""
    rows: dict[str, list[Entry]] = {}
    for entry in entries:
        if entry.target.images:
            rows.setdefault(entry.target.id, []).append(entry)
    if repeated := sorted(name for name, found in rows.items() if len(found) > 1):
        log.info(
            "%d id(s) have several rows, so their labels or captions are pooled: %s.",
            *(len(repeated), listing(repeated, 5)),
        )
    return [rows[name] for name in sorted(rows)]


def find_groups(
    records: Sequence[Sequence[Entry]], export: Export, column: str | None, *, guess: bool
) -> Sequence[str | None]:
    """Each record's patient or article, by the group `column` and, with `guess`, by its headers or its path."""
    kinds: list[Sequence[Sequence[str] | set[str]]] = []
    if guess and export.fields:
        log.info("Patients come from the DICOM field PatientID.")
        kinds.append(real_patients([export.patients(rows[0].target.images) for rows in records]))
    if column:
        kinds.append([[row.group for row in rows if row.group] for rows in records])
    elif guess:
        kinds.append([(name,) if (name := group_in_path(rows[0].target.path)) else () for rows in records])
    groups = link_groups(*kinds) if kinds else [None] * len(records)
    if column and (loose := [records[at][0] for at, group in enumerate(groups) if group is None]):
        if len(loose) * 2 > len(records) and loose[0].split is None and len(loose) < len(records):
            raise MedcapError(
                f"{loose[0].path}: '{column}' is empty for {len(loose):,} of {len(records):,} ids, so a split could "
                "part a patient's images. Fill it in on every row. If no two rows are of one patient, add "
                "data.group_column=none."
            )
        log.warning(
            "%s: '%s' is empty for %d id(s), so each counts as a patient of its own: %s.",
            *(loose[0].path, column, len(loose), listing((row.target.id for row in loose), 5)),
        )
    if column and guess and records and records[0][0].split is None:
        count = len({row.group for rows in records for row in rows})
        if count < _FEW_GROUPS and len(records) > _FEW_GROUPS * count:
            log.warning(
                "%s: '%s' is taken for the patient, but has only %d values, so each split gets other ones. "
                "If it is a study arm or a class, set data.group_column to another column, or to none.",
                *(records[0][0].path, column, count),
            )
    return groups


def refuse_mixed_studies(rows: Sequence[Entry], export: Export) -> None:
    """Rows that differ, and that all join to the same several studies, cannot be matched to their own."""
    said = {(row.concepts and frozenset(row.concepts), row.unknown, row.captions) for row in rows}
    if len(said) > 1 and (count := len(export.values("StudyInstanceUID", rows[0].target.images))) > 1:
        raise MedcapError(
            f"{_places(rows)}: these rows differ, and '{rows[0].target.id}' joins each to the same {count} studies, "
            "so medcap cannot tell which row is of which study. Give the table a column of accession numbers or "
            "StudyInstanceUIDs."
        )


def pooled(rows: Sequence[Entry], group: str | None, identifiers: tuple[Identifier, ...] = ()) -> Record:
    """One record from its rows. A label is present if any row has it, and else unknown if any row doubts it."""
    first = rows[0]
    name, images = first.target.id, first.target.images
    concepts, unknown, captions, choices = first.concepts, first.unknown, first.captions, first.choices
    attributes = first.attributes
    if len(rows) > 1:
        if any(row.split != first.split for row in rows):
            raise MedcapError(f"{_places(rows)}: '{name}' is in more than one split. Keep it in one.")
        labelled = [row for row in rows if row.concepts is not None]
        concepts = _merged(row.concepts or () for row in labelled) if labelled else None
        unknown = frozenset(chain.from_iterable(row.unknown for row in labelled))
        captions = _merged(row.captions for row in rows)
        choices = _agreed(rows, [row.choices for row in rows])
        attributes = _agreed(rows, [row.attributes for row in rows])
    if unknown and (concepts is None or not unknown.isdisjoint(concepts)):
        unknown = frozenset() if concepts is None else unknown.difference(concepts)
    return Record(name, images, concepts, captions, group, None, choices, unknown, attributes, identifiers)


def unjoined(entries: Sequence[Entry], root: Path) -> list[Problem]:
    problems: dict[str, Problem] = {}
    lost = [entry for entry in entries if not entry.target.images]
    for entry in lost:
        target, reason = entry.target, f"line {entry.line} of {entry.path.name} matches no image in {root}"
        problems.setdefault(target.id, Problem(strip_image_suffix(target.id), target.path, reason))
    if problems:
        paths = listing(dict.fromkeys(entry.path for entry in lost))
        log.warning("%d id(s) in %s have no image: %s.", len(problems), paths, listing(problems, 5))
    return list(problems.values())


def report(
    source: str, splits: Mapping[str, list[Record]], choices: Iterable[str], *, captions: bool
) -> None:
    """Log what a user should check of the records."""
    records = [record for records in splits.values() for record in records]
    if several := sum(len(record.images) > 1 for record in records):
        most = max(len(record.images) for record in records)
        log.info("%d record(s) have several files, at most %d. Their features are averaged.", several, most)
    if normal := sum(record.concepts == () and not record.unknown for record in records):
        log.info("%d of %d records have no finding, and count as normal studies.", normal, len(records))
    if unknown := [len(record.unknown) for record in records if record.unknown]:
        message = "%d label(s) of %d record(s) are unknown, and are left out of the loss and the scores."
        log.info(message, sum(unknown), len(unknown))
    for name in choices:
        counts = Counter(record.values[name] for record in records if name in record.values)
        values = listing((f"{value} ({count:,})" for value, count in counts.most_common()), 8, "; ")
        if counts:
            log.info("'%s' is known for %d of %d records: %s.", name, counts.total(), len(records), values)
        else:
            log.warning("%s: the choice column '%s' is empty in every row.", source, name)
    if captions and (blank := [record.id for record in records if not record.captions]):
        log.warning("%d record(s) in %s have no caption: %s.", len(blank), source, listing(blank, 5))


def _respellings(words: Iterable[str], key: Callable[[str], str], place: str) -> dict[str, str]:
    if usual := commonest_spellings(words, key):
        log.info("%s: reading %s.", place, listing(f"'{word}' as '{usual[word]}'" for word in sorted(usual)))
    return usual


def _merged(values: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(sorted(values))))


def _agreed(rows: Sequence[Entry], cells: Sequence[Mapping[str, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in chain.from_iterable(row.items() for row in cells):
        if value_key(found.setdefault(name, value)) != value_key(value):
            raise MedcapError(
                f"{_places(rows)}: '{rows[0].target.id}' has both '{found[name]}' and '{value}' as its "
                f"'{name}', which takes one value. Make its rows agree, or give each image an id of its own."
            )
    return found


def _places(rows: Sequence[Entry]) -> str:
    paths = dict.fromkeys(row.path for row in rows)
    return " and ".join(f"{path}, line {listing(r.line for r in rows if r.path == path)}" for path in paths)
