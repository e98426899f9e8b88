"""Reads a submission as strictly as the organisers do. What the table reader would repair is a fault here."""

import codecs
import csv
import io
import re
import zipfile
from itertools import chain, takewhile
from pathlib import Path
from typing import NamedTuple

from medcap.contracts import Task
from medcap.errors import MedcapError, listing
from medcap.formats.decoding import is_zip, read_packed, unicode_encoding, zip_files
from medcap.formats.submissions.editions import SEPARATOR_NAMES, ZIP_MEMBER, Edition

_LONGEST_RECORD = 200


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
