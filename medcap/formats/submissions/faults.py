"""Everything in a submission that an edition's organisers would reject or score differently."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import filterfalse
from pathlib import Path

from medcap.contracts import Task
from medcap.errors import listing
from medcap.formats.answers import ANSWER_HEADERS
from medcap.formats.ids import strip_image_suffix
from medcap.formats.submissions.editions import CUI, SEPARATOR_NAMES, Edition
from medcap.formats.submissions.rows import Fault, SubmissionRow, read_submission
from medcap.formats.tables.headers import IMAGE_NAMES, name_key


def find_faults(path: Path, task: Task, edition: Edition, ids: Sequence[str] | None) -> list[Fault]:
    """Faults in line order, those of the whole file first. Without `ids`, any id counts as official."""
    rows, faults = read_submission(path, task, edition, frozenset(ids or ()))
    if rows is not None:
        headed = name_key(rows[0].id) in IMAGE_NAMES
        faults += _header_faults(rows[0], headed, ",".join(ANSWER_HEADERS[task]), edition)
        rows = rows[headed:]
        faults += _id_faults(rows, edition, ids)
        if task == "concepts":
            faults += [fault for row in rows if row.answer for fault in _concept_faults(row, edition)]
    return sorted(faults, key=lambda fault: fault.line or 0)


def _header_faults(first: SubmissionRow, present: bool, wanted: str, edition: Edition) -> Iterator[Fault]:
    given = f"{first.id},{first.answer}"  # The organisers compare the cells, so quotes do not matter.
    if present and re.search("[\t|,;]", first.answer):
        yield Fault(first.line, "columns", "There are more than two columns. Keep the id and the answer.")
    if not edition.is_csv:
        if present:
            yield Fault(first.line, "header", f"A {edition.year} file has no header. Delete it.")
    elif not present:
        yield Fault(first.line, "header", f"The header is missing. Begin the file with {wanted}")
    elif given != wanted if edition.strict else not edition.mistakes_for_header(first.id):
        yield Fault(first.line, "header", f"The header is {given!r}. Write exactly {wanted}")


def _id_faults(rows: list[SubmissionRow], edition: Edition, ids: Sequence[str] | None) -> Iterator[Fault]:
    places = {image_id: place for place, image_id in enumerate(ids or ())}
    lines: dict[str, int] = {}
    for row in rows:
        name = row.id.strip()
        if name != row.id:
            yield Fault(row.line, "padded id", f"The id {row.id!r} is padded. Delete the spaces.")
        if name not in places and strip_image_suffix(name) != name:
            name = strip_image_suffix(name)
            yield Fault(row.line, "id suffix", f"The id {row.id!r} has a file suffix. Write {name}.")
        if edition.mistakes_for_header(name):
            message = f"The id {name!r} holds 'ID', so its row is taken for a header. Use the official id."
            yield Fault(row.line, "id like a header", message)
        if not name or (ids is not None and name not in places):
            message = f"The id {name!r} is not in the list of images. Correct it or delete the row."
            yield Fault(row.line, "unknown id", message)
        elif name in lines:
            yield Fault(row.line, "repeated id", f"{name} is also on line {lines[name]}. Keep one row.")
        else:
            lines[name] = row.line
    if not rows and not places:
        yield Fault(None, "empty", "There is only a header. Add a row for each image.")
    for name in filterfalse(lines.__contains__, places):
        yield Fault(None, "missing id", f"{name} has no row. Add one, even if its answer is empty.")
    if edition.strict and ids is not None:
        for place in _out_of_order([places[name] for name in lines]):
            where = f"after {ids[place - 1]}" if place else "first"
            yield Fault(lines[ids[place]], "order", f"{ids[place]} is out of order. Put it {where}.")


def _out_of_order(places: list[int]) -> list[int]:
    """The fewest rows to move: those outside a longest rising subsequence."""
    tails: list[int] = []
    depths = []
    for place in places:
        depths.append(depth := bisect_left(tails, place))
        tails[depth : depth + 1] = [place]
    misplaced, needed = [], len(tails) - 1
    for place, depth in zip(reversed(places), reversed(depths), strict=True):
        if depth == needed:
            needed -= 1
        else:
            misplaced.append(place)
    return misplaced


def _concept_faults(row: SubmissionRow, edition: Edition) -> Iterator[Fault]:
    pieces = row.answer.split(edition.joiner)
    concepts = [piece.strip() for piece in pieces if piece.strip()]
    joiner = SEPARATOR_NAMES[edition.joiner]
    if len(concepts) < len(pieces):
        stray = joiner if len(pieces) > 1 else "white space"
        yield Fault(row.line, "empty concept", f"Stray text ({stray}) counts as a wrong concept. Delete it.")
    if edition.strict and (padded := [repr(p) for p in pieces if p.strip() and p != p.strip()]):
        yield Fault(row.line, "padded concept", f"Padded concept: {listing(padded)}. Delete the spaces.")
    joined = (c for c in concepts if set(c) & set(',;|\t"') or len(CUI.findall(c)) > 1)
    if malformed := list(map(repr, filterfalse(CUI.fullmatch, concepts) if edition.strict else joined)):
        message = f"Not a CUI: {listing(malformed)}. Write codes such as C0040405, joined by {joiner}."
        yield Fault(row.line, "concept form", message)
    if repeated := [concept for concept, count in Counter(map(str.upper, concepts)).items() if count > 1]:
        yield Fault(row.line, "repeated concept", f"Repeated concept: {listing(repeated)}. Give each once.")
    if len(concepts) > edition.most_concepts:
        message = f"Too many concepts: {len(concepts):,}. Keep at most {edition.most_concepts:,}."
        yield Fault(row.line, "too many concepts", message)
