"""Reads a file's bytes, unpacking them within a limit. This is the one place where bytes become text."""

import codecs
import gzip
import io
import logging
import os
import re
import zipfile
from pathlib import Path, PurePosixPath

import chardet

from medcap.errors import MedcapError, listing
from medcap.formats.limits import MAX_LINES, MAX_TABLE_BYTES, check_limit

log = logging.getLogger(__name__)
SAVE_AS = "Save it as CSV UTF-8 or as an .xlsx workbook."
_NAME_IT = "Save it as UTF-8, or name its encoding, as in data.encoding=gbk or MEDCAP_ENCODING=gbk."
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or a workbook with a password",
    b"PAR1\x15": "a Parquet file",
    b"%PDF-": "a PDF document",
    b"{\\rtf": "a rich text document",
}
_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html|table)", re.IGNORECASE)
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# Western text holds neither UTF-8's accents, quotes and byte-order mark, nor whole words of accents.
_NOT_WESTERN = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80|\xef\xbb\xbf|([\xa1-\xff])(?!\1)[\xa1-\xff]{3}")


def read_bytes(path: Path) -> bytes:
    """Read a file, and unpack a gzip or a zip of one file.

    Args:
        path: The file.

    Returns:
        Its content. A workbook is left zipped.
    """
    data = read_packed(path)
    try:
        if data.startswith(b"\x1f\x8b"):
            with gzip.open(io.BytesIO(data)) as stream:
                while stream.read(1 << 22):  # A gzip's stated size cannot be trusted, so measure it first.
                    check_size(path, stream.tell())
            return gzip.decompress(data)
        return _unzip(path, data) if is_zip(data) else data
    except MedcapError:
        raise
    except Exception as error:  # zipfile and each decompressor have errors of their own.
        raise MedcapError(f"{path} is damaged, cut short or locked ({error}). Save it again.") from error


def read_packed(path: Path) -> bytes:
    """The file's bytes as they are on the disk."""
    try:
        check_size(path, path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        cause = "it is a folder" if path.is_dir() else error.strerror
        raise MedcapError(f"Cannot read {path}: {cause}. Check the path.") from error


def is_zip(data: bytes) -> bool:
    """Whether bytes start as a zip does. A workbook is a zip too."""
    return data.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def decode(path: Path, data: bytes, encoding: str | None = None, first_line: int = 1) -> str:
    """Turn a file's bytes into text.

    Args:
        path: The file, for messages.
        data: Its bytes, unpacked.
        encoding: The encoding of a file that is not Unicode. The default is `MEDCAP_ENCODING`, or else
            Windows-1252 with a warning.
        first_line: The line at which `data` starts, if it is a later part of the file.

    Returns:
        The text, without byte-order marks.
    """
    for start, kind in _OTHER_FORMATS.items():
        if data.startswith(start):
            raise MedcapError(f"{path} is {kind}. {SAVE_AS}")
    check_limit(path, max(map(data.count, b"\r\n")), "lines", MAX_LINES)
    encoding = encoding or os.environ.get("MEDCAP_ENCODING")
    try:
        code_page = codecs.lookup(encoding or "cp1252").name
        text = data.decode((unicode := unicode_encoding(data)) or code_page)
    except LookupError:
        raise MedcapError(f"'{encoding}' is not a known encoding. Give one such as cp1251 or gbk.") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + first_line
        raise MedcapError(
            f"{path}, line {line}: this is not UTF-8 or "
            f"{encoding or 'Windows-1252'} text. The file mixes encodings, is damaged, or uses another "
            f"script's. {_NAME_IT}"
        ) from None
    if "\0" in text:
        raise MedcapError(f"{path} holds binary data, or is damaged or cut short. {_NAME_IT}")
    if not (unicode or encoding or text.isascii()):
        _check_western(path, data, text, first_line)
    # Files that were joined end to end keep each part's mark. DOS ends a file with Ctrl-Z.
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")
    if _MARKUP.match(text):
        raise MedcapError(f"{path} is a web page or XML, whatever its name. Open it in Excel. {SAVE_AS}")
    return text


def unicode_encoding(data: bytes) -> str | None:
    """Ask chardet which form of Unicode a file is in.

    It is offered no code page, because on a table of ids and short labels it often picks a wrong one.

    Args:
        data: The whole file.

    Returns:
        A codec's name, such as `utf-16`, or `None` if the file is not Unicode text.
    """
    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_UNICODE, no_match_encoding=None, compat_names=False
    )
    return found["encoding"] if found["confidence"] > 0.5 else None


def check_size(path: Path, size: int) -> None:
    """Refuse a file whose unpacked `size`, in bytes, is over the limit."""
    check_limit(f"{path}, once unpacked,", size, "bytes", MAX_TABLE_BYTES)


def zip_files(path: Path, archive: zipfile.ZipFile) -> list[str]:
    """List a zip's files, and refuse a zip that is too large once unpacked.

    Args:
        path: The zip, for messages.
        archive: The open zip.

    Returns:
        The names, without folders and hidden files.
    """
    check_size(path, sum(member.file_size for member in archive.infolist()))
    return [name for name in archive.namelist() if name[-1] != "/" and PurePosixPath(name).name[:1] != "."]


def _check_western(path: Path, data: bytes, text: str, first_line: int) -> None:
    """Refuse text that is garbled as Windows-1252, and otherwise show its accented words for a check."""
    lines = enumerate(data.decode("utf-8", "replace").split("\n"), first_line)
    line = next((number for number, content in lines if "\ufffd" in content), first_line)
    place = f"{path}, line {line}: this is not UTF-8"
    if _NOT_WESTERN.search(data):
        raise MedcapError(f"{place}. The file mixes encodings, or uses another script's. {_NAME_IT}")
    words = listing(dict.fromkeys(re.findall(r"[A-Za-z]{0,9}[^\0-\x7f]\w*", text)), 3)
    log.warning("%s, so it is read as Windows-1252, giving %s. Is that wrong? %s", place, words, _NAME_IT)


def _unzip(path: Path, data: bytes) -> bytes:
    archive = zipfile.ZipFile(io.BytesIO(data))
    files = zip_files(path, archive)
    if "[Content_Types].xml" in files:
        return data
    if "mimetype" in files or any(name.endswith(".iwa") for name in files):
        raise MedcapError(f"{path} is an OpenDocument or Numbers file. {SAVE_AS}")
    if len(files) == 1:
        content = archive.open(files[0]).read(archive.getinfo(files[0]).file_size + 1)
        if not is_zip(content):
            return content
    raise MedcapError(f"{path} should hold one table, but holds {listing(files) or 'nothing'}. Unpack it.")
