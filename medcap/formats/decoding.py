"""From a table's file to its text: unpacking within a limit, and finding the encoding."""

import codecs
import gzip
import io
import logging
import re
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from medcap.errors import MedcapError, listing

log = logging.getLogger(__name__)
MAX_TABLE_BYTES = 2_000_000_000
MAX_CELL_CHARACTERS = 1_000_000
SAVE_AS = "Save it as CSV UTF-8 or as an .xlsx workbook."
ARCHIVE_FAULTS = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError)

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or a workbook with a password",
    b"PAR1\x15": "a Parquet file",
    b"%PDF-": "a PDF document",
    b"{\\rtf": "a rich text document",
}
_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html|table)", re.IGNORECASE)


def read_bytes(path: Path) -> bytes:
    """The file's content. A gzip, or a zip of one file, is unpacked; a workbook is left as it is."""
    if path.is_dir():
        raise MedcapError(f"{path} is a folder. Give the table's own file.")
    try:
        check_size(path, path.stat().st_size)
        data = path.read_bytes()
    except OSError as error:
        raise MedcapError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    try:
        if data.startswith(b"\x1f\x8b"):
            return _gunzip(path, data)
        return _unzip(path, data) if is_zip(data) else data
    except ARCHIVE_FAULTS as error:
        raise MedcapError(
            f"{path} is damaged, cut short or locked ({error}). Copy or save it again, with no password."
        ) from error


def is_zip(data: bytes) -> bool:
    return data.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def decode(path: Path, data: bytes) -> str:
    for start, kind in _OTHER_FORMATS.items():
        if data.startswith(start):
            raise MedcapError(f"{path} is {kind}. {SAVE_AS}")
    encoding = _wide_encoding(data) or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8":
            raise MedcapError(f"{path} is cut short, or is not {encoding.upper()} text. {SAVE_AS}") from error
        text = "\0" if b"\0" in data else _decode_legacy(path, data, error.start)
    if "\0" in text:
        raise MedcapError(f"{path} holds binary data, so it is not a table or is damaged. {SAVE_AS}")
    # Files that were joined end to end keep each part's mark. DOS ends a file with Ctrl-Z.
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")
    if _MARKUP.match(text):
        raise MedcapError(f"{path} is a web page or XML, whatever its name. Open it in Excel. {SAVE_AS}")
    return text


def check_size(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise MedcapError(
            f"{path} holds more than the limit of {MAX_TABLE_BYTES:,} bytes, once unpacked. "
            "Check that it is the table, and remove the columns and sheets that are not needed."
        )


def _gunzip(path: Path, data: bytes) -> bytes:
    with gzip.open(io.BytesIO(data)) as stream:
        while stream.read(1 << 22):  # A gzip states no trustworthy size, so measure before keeping any.
            check_size(path, stream.tell())
    return gzip.decompress(data)


def _unzip(path: Path, data: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()))
        names = archive.namelist()
        if "[Content_Types].xml" in names:
            return data
        if "mimetype" in names or any(name.endswith(".iwa") for name in names):
            raise MedcapError(f"{path} is an OpenDocument or Numbers file. {SAVE_AS}")
        files = [name for name in names if not name.endswith("/") and PurePosixPath(name).name[0] != "."]
        if len(files) != 1:
            raise MedcapError(
                f"{path} should hold one table, but holds {listing(files) or 'nothing'}. "
                "Unpack it, and give the table's own file."
            )
        with archive.open(files[0]) as member:
            content = member.read(archive.getinfo(files[0]).file_size + 1)
    if is_zip(content):
        raise MedcapError(f"{path} holds another archive, {files[0]}. Unpack it, and give that file.")
    return content


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows in the zero half of each ASCII character.
    even, odd = data[:2000:2].count(0), data[1:2000:2].count(0)
    if max(even, odd) > len(data[:2000]) / 4 > 5 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _decode_legacy(path: Path, data: bytes, first_fault: int) -> str:
    line = len(data[: first_fault + 1].splitlines())
    # Windows-1252 text forms a valid UTF-8 sequence only by rare chance.
    valid = data.decode("utf-8", "ignore")
    sequences = len(valid) - len(valid.encode("ascii", "ignore"))
    faults = len(data) - len(valid.encode("utf-8"))
    if sequences * 10 > faults:
        raise MedcapError(
            f"{path}, line {line}: this is not UTF-8, though other parts of the file are. "
            f"It mixes encodings, is cut short, or uses another script's encoding. {SAVE_AS}"
        )
    try:
        text = data.decode("cp1252")
    except UnicodeDecodeError as error:
        raise MedcapError(f"{path}, line {line}: this is not UTF-8 or Windows-1252. {SAVE_AS}") from error
    log.warning(
        "%s is not UTF-8, so it is read as Windows-1252. If '%s' (line %d) looks wrong, save it as UTF-8.",
        path,
        " ".join(text[max(first_fault - 15, 0) : first_fault + 15].split()),
        line,
    )
    return text
