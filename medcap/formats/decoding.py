"""Reads a file's bytes, unpacking them within a limit. This is the one place where bytes become text."""

import codecs
import gzip
import io
import logging
import math
import os
import re
import zipfile
from pathlib import Path, PurePosixPath

from charset_normalizer import CharsetMatch, from_bytes
from charset_normalizer.utils import iana_name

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
_UNICODE = ["ascii", "utf_8", "utf_16", "utf_32"]
_UNMARKED = ["utf_16_le", "utf_16_be"]
# Western text holds neither UTF-8's accents, quotes and byte-order mark, nor whole words of accents.
_NOT_WESTERN = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80|\xef\xbb\xbf|([\xa1-\xff])(?!\1)[\xa1-\xff]{3}")


def read_bytes(path: Path) -> bytes:
    """The file's content. A gzip, or a zip of one file, is unpacked; a workbook is left as it is."""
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
    return data.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def to_text(data: bytes, code_page: str = "cp1252") -> CharsetMatch | None:
    """Read bytes as Unicode, or else in `code_page`. None if they are neither.

    On ids and codes the library's ranking often puts UTF-16 above valid UTF-8, so it only breaks ties.
    Almost any bytes are valid UTF-16, so without a byte-order mark they must give a line end or a delimiter.
    """
    choices = [*_UNICODE, code_page, *_UNMARKED]
    found = from_bytes(data, cp_isolation=choices, threshold=math.inf, preemptive_behaviour=False)
    usable = (m for m in found if m.encoding not in _UNMARKED or re.search("[\r\n\t,;|]", str(m)))
    texts = (match for match in usable if "\0" not in str(match))
    return min(texts, key=lambda m: (m.encoding not in _UNICODE, m.encoding in _UNMARKED), default=None)


def decode(path: Path, data: bytes, encoding: str | None = None) -> str:
    """A file's text. `encoding` is that of a file which is not Unicode; the default is Windows-1252."""
    for start, kind in _OTHER_FORMATS.items():
        if data.startswith(start):
            raise MedcapError(f"{path} is {kind}. {SAVE_AS}")
    check_limit(path, max(map(data.count, b"\r\n")), "lines", MAX_LINES)
    encoding = encoding or os.environ.get("MEDCAP_ENCODING")
    if (match := to_text(data, _code_page(encoding or "cp1252"))) is None:
        fault = "holds binary data" if b"\0" in data else f"is not UTF-8 or {encoding or 'Windows-1252'} text"
        raise MedcapError(f"{path} {fault}, or is damaged or cut short. {_NAME_IT}")
    if match.encoding == "cp1252" and not encoding:
        lines = enumerate(data.decode("utf-8", "replace").split("\n"), 1)
        place = f"{path}, line {next((n for n, line in lines if chr(0xFFFD) in line), 1)}: this is not UTF-8"
        if _NOT_WESTERN.search(data):
            raise MedcapError(f"{place}. The file mixes encodings, or uses another script's. {_NAME_IT}")
        words = listing(dict.fromkeys(re.findall(r"[A-Za-z]{0,9}[^\0-\x7f]\w*", str(match))), 3)
        log.warning("%s, so it is read as Windows-1252, giving %s. Is that wrong? %s", place, words, _NAME_IT)
    # Files that were joined end to end keep each part's mark. DOS ends a file with Ctrl-Z.
    text = str(match).lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")
    if _MARKUP.match(text):
        raise MedcapError(f"{path} is a web page or XML, whatever its name. Open it in Excel. {SAVE_AS}")
    return text


def check_size(path: Path, size: int) -> None:
    check_limit(f"{path}, once unpacked,", size, "bytes", MAX_TABLE_BYTES)


def zip_files(path: Path, archive: zipfile.ZipFile) -> list[str]:
    """The names of a zip's files, without folders and hidden files. A zip that is too large is refused."""
    check_size(path, sum(member.file_size for member in archive.infolist()))
    return [name for name in archive.namelist() if name[-1] != "/" and PurePosixPath(name).name[:1] != "."]


def _code_page(name: str) -> str:
    try:
        return iana_name(codecs.lookup(name).name.removesuffix("-sig"))
    except (LookupError, ValueError):
        raise MedcapError(f"'{name}' is not a known encoding. Give one such as cp1251 or gbk.") from None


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
