"""Reads a submission as strictly as an edition's organisers do, and finds all that they would reject or misread."""

import codecs
import csv
import io
import logging
import re
import zipfile
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, filterfalse, takewhile
from pathlib import Path
from typing import NamedTuple

from medcap.contracts import Task
from medcap.errors import MedcapError, listing
from medcap.formats.answers import ANSWER_HEADERS
from medcap.formats.decoding import is_zip, read_packed, unicode_encoding, zip_files
from medcap.formats.ids import strip_image_suffix
from medcap.formats.submissions.editions import CUI, EDITIONS, SEPARATOR_NAMES, ZIP_MEMBER, Edition
from medcap.formats.tables.headers import IMAGE_NAMES, name_key

log = logging.getLogger(__name__)
_LONGEST_RECORD = 200
_EVERY_YEAR = {"empty concept", "repeated concept", "too many concepts", "cut caption", "unquoted comma"}


class Fault(NamedTuple):
    line: int | None
    """None for a fault of the whole file."""
    kind: str
    message: str

    def __str__(self) -> str:
        return self.message if self.line is None else f"line {self.line}: {self.message}"


class SubmissionRow(NamedTuple):
    line: int
    id: str
    answer: str
    text: str
    """The line as written."""


def read_submission(
    path: Path, task: Task, edition: Edition, ids: frozenset[str]
) -> tuple[list[SubmissionRow] | None, list[Fault]]:
    """The rows, or None if there are none to read, and the faults of packing, encoding and layout."""
    faults: list[Fault] = []
    if (data := _unpack(path, edition, faults)) is None:
        return None, faults
    lines = _lines(data, edition, faults)
    if not any(line.strip() for line in lines):
        return None, [*faults, Fault(None, "empty", "The file is empty. Add a row for each image.")]
    separator = _separator(lines, edition, faults)
    name, rows, start = SEPARATOR_NAMES[separator], [], 0

    def fault(kind: str, message: str) -> None:
        faults.append(Fault(number, kind, message))

    while start < len(lines):
        text, number, start = lines[start], start + 1, start + 1
        image_id, found, answer = text.partition(separator)
        if not text.strip():
            fault("blank line", "The line is blank. Delete it.")
            continue
        if not found:
            fault("separator", f"The separator is missing. Put {name} after the id, even with no answer.")
            image_id = re.split("[\t|,;]", text)[0]
        elif separator == ",":
            (image_id, *cells), count = _record(lines[number - 1 : start + _LONGEST_RECORD], ids)
            answer, start = ",".join(cells), number + max(count - 1, 0)
            if not count:
                fault("quotes", "The quotes do not pair up. Close the opening one, and double any inside.")
            elif edition.strict and (count > 1 or _parts_badly(text)):
                fault("line break", "The row holds a line break, or a mark such as U+2028. Delete it.")
            if count and task == "captions" and len(cells) > 1:
                fault("unquoted comma", "The caption is cut short at a comma. Put it in double quotes.")
        elif task == "captions" and separator in answer:
            fault("cut caption", f"The caption is cut short at {name}. Replace that character.")
        rows.append(SubmissionRow(number, image_id, answer, text))
    return rows, faults


def _unpack(path: Path, edition: Edition, faults: list[Fault]) -> bytes | None:
    def fault(problem: str) -> None:
        wanted = f"a zip that holds only {ZIP_MEMBER}" if edition.zipped else "a plain text file"
        faults.append(Fault(None, "packing", f"{problem} A {edition.year} submission is {wanted}."))

    if not is_zip(data := read_packed(path)):
        if edition.zipped:
            fault("The file is not zipped.")
        return data
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        if "[Content_Types].xml" in (files := zip_files(path, archive)):
            fault("The file is a spreadsheet.")
            return None
        if not edition.zipped or archive.namelist() != [ZIP_MEMBER]:
            fault(f"The file is a zip that holds {listing(archive.namelist()) or 'nothing'}.")
        files = [name for name in files if Path(name).name == ZIP_MEMBER] or files
        return archive.read(files[0]) if len(files) == 1 else None
    except MedcapError:
        raise
    except Exception as error:  # zipfile and each decompressor have errors of their own.
        fault(f"The zip cannot be read ({error}).")
        return None


def _lines(data: bytes, edition: Edition, faults: list[Fault]) -> list[str]:
    """The organisers read UTF-8 only. UTF-16 is one fault, and checking goes on."""
    if b"\0" in data and (encoding := unicode_encoding(data) or "").startswith(("utf-16", "utf-32")):
        faults.append(Fault(None, "encoding", "The file is UTF-16. Save it as UTF-8 without a BOM."))
        data = data.decode(encoding, "replace").encode()
    # Before a header the mark did no harm. Before an id it becomes part of that id.
    elif data.startswith(codecs.BOM_UTF8) and (edition.strict or not edition.is_csv):
        faults.append(Fault(1, "encoding", "The file begins with a BOM. Save it as UTF-8 without one."))
    lines = re.split("\r\n?|\n", data.decode("utf-8-sig", "surrogateescape"))
    for number, line in enumerate(lines, 1):
        if re.search("[\0\udc80-\udcff]", line):
            faults.append(Fault(number, "encoding", "The line is not UTF-8. Save the file as UTF-8."))
    return lines if lines[-1] else lines[:-1]


def _separator(lines: list[str], edition: Edition, faults: list[Fault]) -> str:
    """The separator that the file uses. A wrong one is a single fault, and checking goes on with it."""
    firsts = [found[0] for line in lines if (found := re.search("[\t|,;]", line))]
    if not firsts or edition.separator in firsts:
        return edition.separator
    used = max(SEPARATOR_NAMES, key=firsts.count)
    given, wanted = SEPARATOR_NAMES[used], SEPARATOR_NAMES[edition.separator]
    message = f"The ids are followed by {given}. In {edition.year} the separator is {wanted}."
    faults.append(Fault(None, "separator", message))
    return used


def _parts_badly(line: str) -> bool:
    """The 2026 checker also ends lines at U+2028 and the like, and rejects a blank part or an unquoted comma."""
    parts = (line + "\n").splitlines()
    return len(parts) > 1 and any(not p.strip() or re.fullmatch('[^,]*,(?!".*"$).*,.*', p) for p in parts)


def _record(lines: list[str], ids: frozenset[str]) -> tuple[list[str], int]:
    """The first CSV record's cells, and how many lines it takes: 0 if its quotes do not pair up.

    It stops before a line that starts with an official id, so that an unclosed quote hides no later row.
    """
    following = takewhile(lambda line: line.partition(",")[0] not in ids, lines[1:])
    reader = csv.reader((line + "\n" for line in chain(lines[:1], following)), strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return lines[0].replace('"', "").split(","), 0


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


def warn_of_faults(path: Path, task: Task, edition: Edition | None, ids: Sequence[str]) -> None:
    """One warning for each kind of fault. With no edition, only the answers are judged, not the layout."""
    kinds: defaultdict[str, list[Fault]] = defaultdict(list)
    for fault in find_faults(path, task, edition or EDITIONS[2024], ids):
        kinds[fault.kind].append(fault)
    if edition is None and kinds.keys() & {"unknown id", "columns"}:
        return  # In a table with other columns, the strict reading means nothing.
    lines = "".join(
        f"\n  {first}" + (f" ({len(more):,} more like it)" if more else "")
        for first, *more in kinds.values()
        if edition or first.kind in _EVERY_YEAR
    )
    if lines:
        who = f"The {edition.year} organisers" if edition else "ImageCLEF's organisers"
        message = "%s would reject %s, or score it differently. `medcap check` lists every fault.%s"
        log.warning(message, who, path, lines)
