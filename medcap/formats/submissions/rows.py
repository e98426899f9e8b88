"""A submission's rows, read strictly: what the lenient readers would mend is a fault here."""

import codecs
import io
import re
import zipfile
from pathlib import Path
from typing import NamedTuple

from medcap.contracts import Task
from medcap.errors import MedcapError, listing
from medcap.formats.decoding import ARCHIVE_FAULTS, check_size, is_zip
from medcap.formats.submissions.editions import SEPARATOR_NAMES, ZIP_MEMBER, Edition

_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_UNDECODED = re.compile("[\udc80-\udcff]")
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
    if path.is_dir():
        raise MedcapError(f"{path} is a folder. Give the submission's own file.")
    data = _unpack(path, edition, faults)
    if data is None:
        return None, faults
    lines = _decode(data, edition, faults)
    if not any(line.strip() for line in lines):
        return None, [*faults, Fault(None, "empty", "The file is empty. Add a row for each image.")]
    separator = _separator(lines, edition, faults)
    rows, start = [], 0
    while start < len(lines):
        number, text = start + 1, lines[start]
        start += 1
        if not text.strip():
            if edition.strict:
                faults.append(Fault(number, "blank line", "The line is blank. Delete it."))
            continue
        image_id, found, answer = text.partition(separator)
        if not found:
            name = SEPARATOR_NAMES[separator]
            message = f"The separator is missing. Put {name} after the id, even with no answer."
            faults.append(Fault(number, "separator", message))
            image_id = re.split("[\t|,;]", text)[0]
        elif separator == ",":
            if quoted := _QUOTED.match(text):
                image_id, answer = quoted[1].replace('""', '"'), text[quoted.end() + 1 :]
            extra = _continuation(answer, lines[start : start + _LONGEST_RECORD], ids)
            if extra and edition.strict:
                message = f"The row runs on to line {number + len(extra)}. Keep each image on one line."
                faults.append(Fault(number, "line break", message))
            start += len(extra)
            answer = _unquote("\n".join([answer, *extra]), number, task, faults)
        elif task == "captions" and separator in answer:
            message = f"The caption is cut short at {SEPARATOR_NAMES[separator]}. Replace that character."
            faults.append(Fault(number, "cut caption", message))
        rows.append(SubmissionRow(number, image_id, answer, text))
    return rows, faults


def _unpack(path: Path, edition: Edition, faults: list[Fault]) -> bytes | None:
    def fault(problem: str) -> None:
        wanted = f"a zip that holds only {ZIP_MEMBER}" if edition.zipped else "a plain text file"
        faults.append(Fault(None, "packing", f"{problem} A {edition.year} submission is {wanted}."))

    check_size(path, path.stat().st_size)
    data = path.read_bytes()
    if not is_zip(data):
        if edition.zipped:
            fault("The file is not zipped.")
        return data
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()))
            names = archive.namelist()
            if "[Content_Types].xml" in names:
                fault("The file is a spreadsheet.")
                return None
            if not edition.zipped:
                fault("The file is a zip.")
            elif names != [ZIP_MEMBER]:
                fault(f"The zip holds {listing(names) or 'nothing'}.")
            files = [name for name in names if not name.endswith("/") and not Path(name).name.startswith(".")]
            files = [name for name in files if Path(name).name == ZIP_MEMBER] or files
            return archive.read(files[0]) if len(files) == 1 else None
    except ARCHIVE_FAULTS as error:
        fault(f"The zip cannot be read ({error}).")
        return None


def _decode(data: bytes, edition: Edition, faults: list[Fault]) -> list[str]:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in data[:2]:
        faults.append(Fault(None, "encoding", "The file is UTF-16. Save it as UTF-8 without a BOM."))
        encoding = "utf-16" if b"\0" not in data[:2] else "utf-16-le" if data[0] else "utf-16-be"
        text = data.decode(encoding, errors="replace")
    else:
        # Before a header the mark did no harm. Before an id it becomes part of that id.
        if data.startswith(codecs.BOM_UTF8) and (edition.strict or not edition.is_csv):
            faults.append(Fault(1, "encoding", "The file begins with a BOM. Save it as UTF-8 without one."))
        text = data.decode("utf-8-sig", errors="surrogateescape")
    lines = re.sub("\r\n?", "\n", text).removesuffix("\n").split("\n")
    for number, line in enumerate(lines, 1):
        if _UNDECODED.search(line):
            faults.append(Fault(number, "encoding", "The line is not UTF-8. Save the file as UTF-8."))
    return lines


def _separator(lines: list[str], edition: Edition, faults: list[Fault]) -> str:
    """The edition's, unless the file plainly uses another: that is one fault, and checking goes on."""
    firsts = [found[0] for line in lines if (found := re.search("[\t|,;]", line))]
    if not firsts or edition.separator in firsts:
        return edition.separator
    used = max(SEPARATOR_NAMES, key=firsts.count)
    message = (
        f"The ids are followed by {SEPARATOR_NAMES[used]}. "
        f"In {edition.year} the separator is {SEPARATOR_NAMES[edition.separator]}."
    )
    faults.append(Fault(None, "separator", message))
    return used


def _continuation(answer: str, following: list[str], ids: frozenset[str]) -> list[str]:
    """The further lines of a quoted answer. A quote that is never closed must not hide the later rows."""
    if answer.startswith('"') and not _QUOTED.match(answer):
        for count, line in enumerate(following, 1):
            if line.partition(",")[0] in ids:
                break
            answer += "\n" + line
            if closed := _QUOTED.match(answer):
                return following[:count] if closed.end() == len(answer) else []
    return []


def _unquote(answer: str, line: int, task: Task, faults: list[Fault]) -> str:
    if quoted := _QUOTED.fullmatch(answer):
        return quoted[1].replace('""', '"')
    if answer.startswith('"'):
        message = "The quotes do not pair up. Close the one that opens the answer, and double any inside it."
        faults.append(Fault(line, "quotes", message))
        return answer.replace('"', "")
    if task == "captions" and "," in answer:
        message = (
            "The caption is cut short at a comma. Put it in double quotes, straight after the id's comma."
        )
        faults.append(Fault(line, "unquoted comma", message))
    return answer
