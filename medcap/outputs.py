"""The guard that every command's outputs pass before any work, so that no command destroys a file.

An existing file is replaced only if it is empty, or begins as an earlier output of the same kind does. Even then it
must not be one of the command's inputs or a run's own file, under any name.
"""

import hashlib
import logging
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from medcap.errors import MedcapError

log = logging.getLogger(__name__)


class Kind(NamedTuple):
    """A kind of output: its name in messages, and a regular expression for the start of its file."""

    name: str
    start: bytes

    def matches(self, path: Path) -> bool:
        with path.open("rb") as file:
            head = file.read(2**17)
        return not head or re.match(self.start, head, re.DOTALL) is not None


ANSWERS = Kind("file of predictions", rb"ID,(CUIs|Caption)\n")
_ZIPPED = rb"PK\x03\x04.{22}\x0e\x00..submission\.csv"
_HEADERLESS = rb"(?=[^\n]*\d)([^\t|\n]+[\t|][^\t\n]*\n)+[^\n]*\Z"  # A header row would have no digit.
SUBMISSION = Kind("submission", b"|".join((ANSWERS.start, _ZIPPED, _HEADERLESS)))
CONFIDENCES = Kind("table of confidences", rb"ID,Label,Confidence,Name\n")
FLAGS = Kind("list of flagged inputs", rb"ID,Flag\n")
SKIPPED = Kind("list of skipped images", rb"ID,Image,Reason\n")
EXPLANATIONS = Kind("table of explanations", rb"ID,(Token,Name,Gate|Neighbour,Similarity),")
LABEL_SCORES = Kind("table of each label's scores", rb"label,support,predicted,")
GROUNDING = Kind("table of grounding", rb"(label,name,semantic_type|semantic_type,concepts),support,")
REPORT = Kind("report", rb'\s*<!doctype html>(?!.*?<h1>Audit of ).*?<p class="brand">medcap<')
AUDIT_PAGE = Kind("audit", rb'\s*<!doctype html>.*?<p class="brand">medcap</p>\s*<h1>Audit of ')
AUDIT_FIGURES = Kind("audit", rb'\{\s*"format_version": \d+,\s*"name":')
MODEL = Kind("saved model", rb"PK\x03\x04.{,200}\x80\x02}q\x00\(X\x06\x00\x00\x00medcap")
NEW_FILE = Kind("output", rb"(?!)")

_STATISTICS = r"statistics(/.*)?|truth/(train|val|test|all)\.json"
_RUN_FILES = re.compile(
    r"(?i)config\.yaml|metrics\.json|history\.csv|train\.log|skipped\.csv|checkpoints(/.*)?"
    r"|(predictions|truth)(/(train|val)\.csv)?|" + _STATISTICS
)
_EVALUATION_FILES = re.compile(
    r"(?i)(skipped|mismatches)\.csv|(predictions|truth)/(train|val|test|all)\.csv|" + _STATISTICS
)


class Outputs:
    """Checks one command's outputs against its `inputs`, which are listed only if an output exists."""

    def __init__(self, inputs: Iterable[Path | None]) -> None:
        self._inputs = inputs
        self._claimed: dict[Path, bool] = {}
        """Each output so far, and whether it is a file."""

    def file(self, path: Path | None, kind: Kind | None) -> None:
        """Refuse to write a file there, unless nothing would be lost."""
        if path is None:
            return
        real = self._claim(path, is_file=True)
        if real.is_dir():
            raise MedcapError(f"{path} is a folder. Give the name of a file to write.")
        if real.is_file() and self._reads(real):
            raise MedcapError(
                f"{path} is one of the inputs, and writing would destroy it. Choose another name."
            )
        if real.is_file() and kind is not None and not kind.matches(real):
            raise MedcapError(
                f"{path} is not an earlier {kind.name} from medcap, and writing would destroy it. "
                "Choose another name, or delete that file first."
            )

    def folder(self, path: Path | None) -> None:
        """Refuse a folder that cannot be made, or that is a part of a run."""
        if path is not None and (real := self._claim(path, is_file=False)).exists() and not real.is_dir():
            raise MedcapError(f"{path} is a file. Give the name of a folder.")

    def cache(self, path: Path | None) -> None:
        """All that medcap keeps in `cache_dir` has a name of its own making, but for the list of bad images."""
        self.folder(path)
        if path is not None:
            self.file(path / "bad_images.csv", SKIPPED)

    def remove_stale(self, path: Path, kind: Kind) -> None:
        """Delete an earlier side output that this command does not write. Any other file there stays."""
        if path.is_file() and kind.matches(path) and not self._reads(path) and _owner(path) is None:
            path.unlink()

    def _claim(self, path: Path, *, is_file: bool) -> Path:
        real = _real(path)
        if (run := _owner(path)) is not None:
            raise MedcapError(
                f"{path} belongs to the run or results in {run}, which medcap never overwrites. "
                "Choose another name."
            )
        if blocking := next((above for above in real.parents if above.is_file()), None):
            raise MedcapError(f"Cannot write {path}, because {blocking} is a file. Choose another place.")
        for other, other_is_file in self._claimed.items():
            if (is_file and other.is_relative_to(real)) or (other_is_file and real.is_relative_to(other)):
                raise MedcapError(f"Two outputs would share {other}. Give each a file of its own.")
        self._claimed[real] = is_file
        return real

    def _reads(self, path: Path) -> bool:
        status = path.stat()
        return any(os.path.samestat(status, other) for other in self._statuses)

    @cached_property
    def _statuses(self) -> list[os.stat_result]:
        statuses = []
        for path in filter(None, self._inputs):
            with suppress(OSError, ValueError):  # The command reports a missing input when it reads it.
                statuses.append(path.stat())
        return statuses


def refuse_overwrite(out: Path, inputs: Iterable[Path | None], kind: Kind | None = None) -> None:
    """The guard for a command with one output. Without `kind`, the content of an existing file is not looked at."""
    Outputs(inputs).file(out, kind)


def keep_copy(out: Path, cache: Path) -> None:
    """Copy answers that are about to be replaced: a table of true labels looks just like an earlier output."""
    if not (out.is_file() and out.stat().st_size):
        return
    with out.open("rb") as file:
        copy = cache / "replaced" / hashlib.file_digest(file, "sha256").hexdigest()[:16] / out.name
    try:
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(out, copy)
    except OSError as error:
        log.warning("Replacing %s. No copy of it could be kept in %s: %s.", out, cache, error.strerror)
    else:
        log.info("Replacing %s. A copy of it is kept as %s", out, copy)


def guard_run_folder(out: str | Path | None, cache_dir: str | Path | None) -> None:
    """The guard for a command that makes a run. That the folder is new or empty is checked as it is claimed."""
    outputs = Outputs(())
    outputs.folder(None if out is None else Path(out))
    outputs.cache(None if cache_dir is None else Path(cache_dir))


def _real(path: Path) -> Path:
    """With links followed and `..` removed, even after a folder that writing would first make."""
    return Path(os.path.realpath(path))


def _owner(path: Path) -> Path | None:
    """The run or evaluation folder that has, or will have, a file of its own at this path."""
    for spelling in (Path(os.path.normpath(path.absolute())), _real(path)):
        for folder in spelling.parents:
            name = spelling.relative_to(folder).as_posix()
            is_run = _holds(folder, "checkpoints/best.ckpt") or _holds(folder, "config.yaml", "train.log")
            own = _RUN_FILES if is_run else _EVALUATION_FILES
            if own.fullmatch(name) and (is_run or _holds(folder, "metrics.json", "predictions")):
                return folder
    return None


def _holds(folder: Path, *names: str) -> bool:
    return all(os.path.exists(folder / name) for name in names)  # noqa: PTH110 (it allows unreadable folders)
