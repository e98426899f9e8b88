"""Join a table's rows to their images, by the column and the kind of name that match them."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from medcap.contracts import Unit
from medcap.data.sources.file_names import split_of
from medcap.data.sources.table.export import Export
from medcap.data.sources.table.lookup import Finder, Match
from medcap.errors import MedcapError, listing
from medcap.formats.cells import parse_list, whole_number
from medcap.formats.tables import Table, columns, headers
from medcap.formats.tables.fused_ids import refuse_fused_ids
from medcap.formats.tables.headers import name_key

log = logging.getLogger(__name__)
_TRIAL_ROWS = 1000


@dataclass
class Join:
    """How rows find their images.

    Attributes:
        column: The index of the column of ids.
        way: `file`, `folder` or a DICOM keyword: what the ids name.
        find: Gives an id's targets.
    """

    column: int
    way: str
    find: Finder

    def describe(self, table: Table) -> str:
        what = f"{self.way} names" if self.way in ("file", "folder") else f"the DICOM field {self.way}"
        return f"'{table.name(self.column)}' to {what}"


def choose_join(table: Table, candidates: Sequence[int], export: Export, *, search: bool = False) -> Join:
    """Find the likeliest join that finds images. Two that work and disagree are refused.

    As a last resort, numbers are tried against names that have letters before them.

    Args:
        table: The table.
        candidates: The columns that may hold the ids, the likeliest first.
        export: The images.
        search: Whether to try the other columns if the candidates find no image.

    Returns:
        The join.
    """
    if join := _best_join(table, candidates, export):
        return join
    others = _other_keys(table, candidates) if search else []
    for tried, prefixed in ((others, False), (candidates, True), (others, True)):
        if join := _best_join(table, tried, export, prefixed=prefixed):
            log.warning(
                "%s: no image is named as in '%s', so the join is %s%s. To choose, set data.id_column.",
                *(
                    table.path,
                    table.name(candidates[0]),
                    join.describe(table),
                    ", by their numbers" * prefixed,
                ),
            )
            return join
    if any(table.column(candidates[0])):
        columns.ids_in(table, candidates[0])  # Ids that a spreadsheet has spoilt are the likelier cause.
    message = _nothing_joins(table, candidates, export)
    refuse_fused_ids(table, candidates, otherwise=message)
    raise MedcapError(message)


def _other_keys(table: Table, taken: Sequence[int]) -> list[int]:
    """Columns that could hold ids. Labels can match folders, and ages or row numbers numbered files, by chance."""
    found = []
    for index in columns.other_columns(table, taken):
        key, cells = name_key(table.name(index)), table.column(index)
        named = (
            re.search("^id|id$|image|img|file|path|stud|exam|acc", key) and key not in headers.PATIENT_NAMES
        )
        varied = len(set(cells)) == len(cells) or (
            len(set(cells)) * 10 > len(cells) and any(re.search(r"\d\D|\D\d|\d{5}", cell) for cell in cells)
        )
        if key not in headers.TEXT_NAMES and (named or varied) and not _is_counter(cells):
            found.append(index)
    return found


def _is_counter(cells: Sequence[str]) -> bool:
    """Whether these are the numbers of the rows, in any order, and perhaps with some rows deleted since."""
    texts = {whole_number(cell).rstrip(".") for cell in cells if cell}
    if len(texts) < 2 or not all(text.isdecimal() and len(text) < 10 for text in texts):
        return False
    numbers = set(map(int, texts))
    return max(numbers) - min(numbers) < 2 * len(numbers)


def _best_join(
    table: Table, candidates: Sequence[int], export: Export, *, prefixed: bool = False
) -> Join | None:
    cells = {column: table.column(column) for column in candidates}
    joins = [
        Join(column, way, _with_lists(lookup.by_number if prefixed else lookup.finder(cells[column]), way))
        for column in candidates
        for way in _ways(table, column, export.ways)
        if (lookup := export.lookup(way)).targets
    ]
    for step in (len(table.rows) // _TRIAL_ROWS + 1, 1):
        trials = [[join.find(cell) if cell else () for cell in cells[join.column][::step]] for join in joins]
        hits = [sum(map(bool, trial)) for trial in trials]
        if any(hits):
            break
    else:
        return None
    (best, found), *rivals = [
        (join, trial) for join, trial, count in zip(joins, trials, hits, strict=True) if count * 2 > max(hits)
    ]
    for rival, others in rivals:
        for row, ours, theirs in zip(table.rows[::step], found, others, strict=True):
            if len(ours) == len(theirs) == 1 and set(ours[0].images).isdisjoint(theirs[0].images):
                raise MedcapError(
                    f"{table.path}, line {row.line}: joining {best.describe(table)} gives "
                    f"{ours[0].images[0]}, but joining {rival.describe(table)} gives {theirs[0].images[0]}. "
                    f"Choose one, such as data.id_column={rival.column + 1} data.join={rival.way}."
                )
    return best


def join_rows(table: Table, join: Join, export: Export, split: str | None = None) -> list[Match]:
    """Find each row's images.

    Args:
        table: The table.
        join: How to find them.
        export: The images.
        split: The split, if the whole table is one. A name that is in several splits' folders then means the image
            in this split's.

    Returns:
        A target for each row. For a row with no image it is empty, and named as in the table.
    """
    targets = []
    for row, name in zip(table.rows, columns.ids_in(table, join.column), strict=True):
        found = join.find(name)
        if len(found) > 1 and split:
            found = [target for target in found if split_of(target.path) == split] or found
        if len(found) > 1:
            raise MedcapError(
                f"{table.path}, line {row.line}: '{name}' could be any of "
                f"{listing((target.path for target in found), 3)}. "
                "Write it in full in the table, with its folder and suffix, or set data.images to one folder."
            )
        targets.append(found[0] if found else Match(name, name, ()))
        if len(targets[-1].images) > 1 and len(patients := export.patients(targets[-1].images)) > 1:
            raise MedcapError(
                f"{table.path}, line {row.line}: '{name}' joins to images of {len(patients)} patients, by "
                "their headers. Join by a field that is unique, such as data.join=StudyInstanceUID."
            )
    return targets


def report_joins(targets: Sequence[Match], export: Export) -> None:
    """Warn of rows that join to several studies, and of images that no row joins to."""
    several = (target for target in targets if len(target.images) > 1)
    if mixed := dict.fromkeys(t.id for t in several if len(export.values("StudyInstanceUID", t.images)) > 1):
        log.warning(
            "%d id(s) join to the images of several studies, which then share one record and its labels: %s. "
            "To keep studies apart, give the table a column of accession numbers or StudyInstanceUIDs.",
            *(len(mixed), listing(mixed, 5)),
        )
    used = set(chain.from_iterable(target.images for target in targets))
    if unlisted := [entry.relative for entry in export.entries if entry.ref not in used]:
        log.warning(
            "%d image(s) in %s are in no row of the table and are not used: %s.",
            *(len(unlisted), export.root, listing(unlisted, 5)),
        )


def unit_of(join: Join, targets: Sequence[Match], export: Export) -> Unit:
    """Tell what a row stands for.

    Args:
        join: How the rows found their images.
        targets: Each record's images.
        export: All the images.

    Returns:
        A file, folder, series or study. Rows that list files, or join by another DICOM field, get the nearest of
        these.
    """
    if join.way == "folder":
        return "folder"
    if join.way.startswith("Series"):
        return "series"
    if not re.search("Study|Accession|Patient", join.way) and all(len(t.images) == 1 for t in targets):
        return "file"
    return "study" if export.fields else "folder"


def _ways(table: Table, column: int, ways: list[str]) -> list[str]:
    """A column whose name says what it holds skips the other fields, where numbers match by chance."""
    key = name_key(table.name(column))
    if len(ways) > 1 and key in headers.PATIENT_NAMES:
        return ["file", "PatientID", "folder"]
    if len(ways) > 1 and key in headers.STUDY_NAMES and key.startswith("acc"):
        return ["AccessionNumber", "file", "folder"]
    return ways


def _with_lists(find: Finder, way: str) -> Finder:
    """Let a cell name several files, which then form one record."""

    def find_all(cell: str) -> Sequence[Match]:
        if found := find(cell):
            return found
        names = parse_list(cell) or cell.replace("|", ";").split(";")
        if names == [cell]:
            return ()
        each = [find(name.strip()) for name in dict.fromkeys(names) if name.strip()]
        for found in each:
            if len(found) != 1:
                return found
        parts = sorted({found[0] for found in each})
        images = tuple(image for part in parts for image in part.images)
        return [Match("+".join(part.id for part in parts), cell, images)] if parts else ()

    return find_all if way == "file" else find


def _nothing_joins(table: Table, candidates: Sequence[int], export: Export) -> str:
    ours = "; ".join(f"'{table.name(index)}' has {listing(table.column(index)[:2])}" for index in candidates)
    theirs = "; ".join(
        f"{way} {'is empty' if not targets else 'has ' + listing(target.path for target in targets[:2])}"
        for way in export.ways
        if (targets := export.lookup(way).targets) or len(export.ways) == 1
    )
    if any(re.fullmatch(r"\d{1,3}(\.\d{3})+", cell) for cell in table.column(candidates[0])):
        ours += " (if the points mark thousands, remove them)"
    return (
        f"No row of {table.path} matches an image in {export.root}. In the table, {ours}. "
        f"Among the images, {theirs}. Check data.images, or set data.id_column and data.join."
    )
