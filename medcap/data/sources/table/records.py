"""Pools the rows that have one id, after they are joined to their images, and reports on the records."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from medcap.contracts import Problem, Record
from medcap.data.sources.table.export import Export
from medcap.data.sources.table.lookup import Match
from medcap.errors import MedcapError, listing
from medcap.formats.ids import strip_image_suffix
from medcap.text.spelling import commonest_spellings, label_key, value_key

log = logging.getLogger(__name__)
_NOTHING: dict[str, str] = {}


@dataclass(slots=True)
class Entry:
    """One row of a table, joined to its images.

    Attributes:
        path: The file.
        line: The row's line in it.
        target: Its images.
        split: Its split, if the table gives one.
        concepts: Its labels, or `None` if it is unlabelled.
        unknown: The labels that are neither present nor absent.
        captions: Its reference captions.
        group: Its patient or article, or "".
        aliases: What the table's other patient columns say.
        study: Its accession number or UID, or "".
        values: Its cells in the value columns, by name. One that is not known is left out.
        attributes: The same, for the attributes that `by=` asks for.
    """

    path: Path
    line: int
    target: Match
    split: str | None
    concepts: tuple[str, ...] | None
    unknown: frozenset[str]
    captions: tuple[str, ...]
    group: str
    aliases: tuple[str, ...]
    study: str
    values: Mapping[str, str]
    attributes: Mapping[str, str]


def by_row(cells: Mapping[str, Sequence[str]], count: int) -> list[Mapping[str, str]]:
    """Turn columns into rows.

    Args:
        cells: Each column's cells, by name.
        count: The number of rows.

    Returns:
        Each row's filled cells, by name.
    """
    if not cells:
        return [_NOTHING] * count
    rows = zip(*cells.values(), strict=True)
    return [{name: cell for name, cell in zip(cells, row, strict=True) if cell} for row in rows]


def unify_labels(entries: Sequence[Entry]) -> None:
    """Spell each label as most rows have it, in place."""
    labels = chain.from_iterable(chain(entry.concepts or (), entry.unknown) for entry in entries)
    if usual := _respellings(labels, label_key, str(entries[0].path)):
        for entry in entries:
            entry.concepts = entry.concepts and tuple(dict.fromkeys(usual.get(c, c) for c in entry.concepts))
            entry.unknown = entry.unknown and frozenset(usual.get(c, c) for c in entry.unknown)


def unify_values(entries: Sequence[Entry], name: str) -> None:
    """Spell each value in the value column `name` as most rows have it, in place."""
    filled = [entry for entry in entries if name in entry.values]
    usual = _respellings((entry.values[name] for entry in filled), value_key, f"{entries[0].path}, '{name}'")
    for entry in (entry for entry in filled if entry.values[name] in usual):
        entry.values = {**entry.values, name: usual[entry.values[name]]}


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


def refuse_mixed_studies(rows: Sequence[Entry], export: Export) -> None:
    """Refuse rows that differ but join to the same several studies, since no row can be matched to its study.

    Args:
        rows: The rows that have one id.
        export: The images' headers.
    """
    said = {(row.concepts and frozenset(row.concepts), row.unknown, row.captions) for row in rows}
    if len(said) > 1 and (count := len(export.values("StudyInstanceUID", rows[0].target.images))) > 1:
        raise MedcapError(
            f"{_places(rows)}: these rows differ, and '{rows[0].target.id}' joins each to the same {count} studies, "
            "so medcap cannot tell which row is of which study. Give the table a column of accession numbers or "
            "StudyInstanceUIDs."
        )


def pooled(rows: Sequence[Entry]) -> Entry:
    """Pool the rows that have one id.

    Args:
        rows: The rows, which must agree on their split, values and attributes.

    Returns:
        One row. A label is present if any row has it, and otherwise unknown if it is in any row.
    """
    row = rows[0]
    if len(rows) > 1:
        if any(other.split != row.split for other in rows):
            raise MedcapError(
                f"{_places(rows)}: '{row.target.id}' is in more than one split. Keep it in one."
            )
        labelled = [other for other in rows if other.concepts is not None]
        row = replace(
            row,
            concepts=_merged(other.concepts or () for other in labelled) if labelled else None,
            unknown=frozenset(chain.from_iterable(other.unknown for other in labelled)),
            captions=_merged(other.captions for other in rows),
            values=_agreed(rows, [other.values for other in rows]),
            attributes=_agreed(rows, [other.attributes for other in rows]),
        )
    if row.unknown and (row.concepts is None or not row.unknown.isdisjoint(row.concepts)):
        row = replace(
            row, unknown=frozenset() if row.concepts is None else row.unknown.difference(row.concepts)
        )
    return row


def unjoined(entries: Sequence[Entry], root: Path) -> list[Problem]:
    """A problem for each id that matches no image under `root`. They are also logged."""
    problems: dict[str, Problem] = {}
    lost = [entry for entry in entries if not entry.target.images]
    for entry in lost:
        target, reason = entry.target, f"line {entry.line} of {entry.path.name} matches no image in {root}"
        problems.setdefault(target.id, Problem(strip_image_suffix(target.id), target.path, reason))
    if problems:
        paths = listing(dict.fromkeys(entry.path for entry in lost))
        log.warning("%d id(s) in %s have no image: %s.", len(problems), paths, listing(problems, 5))
    return list(problems.values())


def report(source: str, records: Sequence[Record], *, captions: bool) -> None:
    """Log what a user should check of the records."""
    if several := sum(len(record.images) > 1 for record in records):
        most = max(len(record.images) for record in records)
        log.info("%d record(s) have several files, at most %d.", several, most)
    if normal := sum(record.concepts == () and not record.unknown for record in records):
        log.info("%d of %d records have no finding, and count as normal studies.", normal, len(records))
    if unknown := [len(record.unknown) for record in records if record.unknown]:
        message = "%d label(s) of %d record(s) are unknown, and are left out of the loss and the scores."
        log.info(message, sum(unknown), len(unknown))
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
