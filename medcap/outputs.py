"""The one writer of every command's outputs.

A command names its outputs before it works, and writes them into a hidden folder on the same disk. They move into
place together at its end. An existing file is replaced only if it is empty, or if medcap recorded writing those very
bytes at that path. Even then it must not be one of the command's inputs, or a run's own file.
"""

import hashlib
import logging
import os
import re
import shutil
import signal
import sqlite3
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import Self

from filelock import FileLock

from medcap.errors import MedcapError
from medcap.permissions import closed_bits, make_private_file

log = logging.getLogger(__name__)
STAGING = ".medcap-*.partial"
"""The name of a folder in which outputs wait."""
_STATISTICS = r"statistics(/.*)?|truth/(train|val|test|all)\.json|evaluation\.json"
_RUN_FILES = re.compile(
    r"(?i)config\.yaml|metrics\.json|history\.csv|train\.log|(skipped|left_out|unused_images)\.csv|checkpoints(/.*)?"
    r"|(predictions|truth)(/(train|val)\.csv)?|" + _STATISTICS
)
_EVALUATION_FILES = re.compile(
    r"(?i)metrics\.json|(skipped|mismatches|doubtful)\.csv|(predictions|truth)/(train|val|test|all)\.csv|"
    r"(roc|calibration|confusion(_\d+)?)\.(svg|pdf)|" + _STATISTICS
)
Move = tuple[Path, Path]


class Outputs:
    """One command's outputs. Use it in a `with` block, which moves them into place if it ends without an error.

    The first file that is named is the main one. It leaves first and arrives last, so that even a kill between two
    renames leaves no old file beside a new one, and the main file never without the rest.

    Args:
        inputs: The files that the command reads. They are listed only if an output exists.
        cache: The folder that holds the record of what medcap wrote.
        kind: Only an output of the same kind is replaced, so that no table takes the place of a model.
    """

    def __init__(self, inputs: Iterable[Path | None], cache: Path, kind: str = "tables and pages") -> None:
        self.private = True
        """Whether new outputs are closed to other users."""
        self._inputs, self._written = inputs, _Written(cache / "outputs.sqlite", kind)
        self._claimed: dict[Path, bool] = {}
        """Each output so far, and whether it is a file."""
        self._staged: dict[Path, Path] = {}
        self._stages: dict[Path, Path] = {}
        self._stale: list[Path] = []
        self._cleanup = ExitStack()
        self.folder(cache)

    def file(self, path: Path | None) -> None:
        """Name a file to write. It is refused if that would destroy anything."""
        if path is not None:
            self._check_file(self._claim(path, is_file=True), path)

    def folder(self, path: Path | None) -> None:
        """Name a folder to write in. It is refused if it cannot be made, or is a part of a run."""
        if path is not None and (real := self._claim(path, is_file=False)).exists() and not real.is_dir():
            raise MedcapError(f"{path} is a file. Give the name of a folder.")

    def supersede(self, path: Path) -> None:
        """Have what medcap earlier wrote at this path, or below it, leave with the other old outputs."""
        self._stale.append(_real(path))

    def wrote(self, path: Path) -> bool:
        """Whether this is a file that medcap wrote here, and nobody has changed."""
        return path.is_file() and self._written.has(_real(path))

    def staged(self, path: Path) -> Path:
        """Where to write the file or folder that is to appear at `path`."""
        if path.exists() and not (path.is_file() or path.is_dir()):  # A device or pipe, such as /dev/stdout.
            return path
        real = _real(path)
        above = next(folder for folder in (real, *real.parents) if folder.is_dir())
        with _writing(path):
            self._staged[real] = self._stage(above) / "new" / real.relative_to(above)
            self._staged[real].parent.mkdir(parents=True, exist_ok=True)
        return self._staged[real]

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self._cleanup:
            if error is None:
                self._commit()
            elif isinstance(error, MedcapError):  # The user knows each file by its final name.
                for folder, stage in self._stages.items():
                    error.args = (str(error).replace(str(stage / "new"), str(folder)),)

    def _stage(self, folder: Path) -> Path:
        if folder not in self._stages:
            prefix, suffix = STAGING.split("*")
            stage = self._stages[folder] = Path(tempfile.mkdtemp(suffix, prefix, folder))
            self._cleanup.callback(shutil.rmtree, stage, ignore_errors=True)
            self._cleanup.enter_context(FileLock(stage / "lock"))
        return self._stages[folder]

    def _commit(self) -> None:
        main = next((path for path, is_file in self._claimed.items() if is_file), None)
        with _writing(main or next(iter(self._staged), Path())):
            new = {
                real / file.relative_to(staged): file
                for real, staged in self._staged.items()
                for file in _files(staged)
            }
            for real in new:
                self._check_file(real, real)
            stale = (file for path in self._stale for file in _files(path) if file not in new)
            old = [file for file in stale if self.wrote(file) and not self._reads(file) and not _owner(file)]
            old += [real for real in new if real.exists()]
            self._set_modes(new)
            self._written.add(new)
            arriving = [
                move for folder, stage in self._stages.items() for move in _moves(stage / "new", folder)
            ]
            arriving.sort(key=lambda move: main is not None and main.is_relative_to(move[1]))
            old.sort(key=lambda file: file != main)
            is_one_rename = len(arriving) == 1 and old == [arriving[0][1]]
            leaving = [] if is_one_rename else [(file, self._aside(file, n)) for n, file in enumerate(old)]
            with _without_signals():
                _move_all([*leaving, *arriving])
        self._cleanup.close()
        for folder in self._stages:
            _remove_abandoned(folder)
        for path in self._stale:
            with suppress(OSError):
                path.rmdir()

    def _aside(self, file: Path, number: int) -> Path:
        return self._stage(
            next((parent for parent in file.parents if parent in self._stages), file.parent)
        ) / str(number)

    def _set_modes(self, new: dict[Path, Path]) -> None:
        """A file that replaces another keeps that one's mode."""
        for staged in self._staged.values() if self.private else ():
            for path in (staged, *staged.rglob("*")) if staged.exists() else ():
                with suppress(PermissionError):  # Some file systems, such as FAT, have no modes.
                    path.chmod(path.stat().st_mode & ~closed_bits(path.parent))
        for real, staged in new.items():
            with suppress(FileNotFoundError, PermissionError):
                shutil.copymode(real, staged)

    def _check_file(self, real: Path, named: Path) -> None:
        if real.is_dir():
            raise MedcapError(f"{named} is a folder. Give the name of a file to write.")
        if real.is_file() and self._reads(real):
            raise MedcapError(
                f"{named} is one of the inputs, and writing would destroy it. Choose another name."
            )
        if real.is_file() and real.stat().st_size and not self.wrote(real):
            raise MedcapError(
                f"{named} exists, and writing would destroy it: medcap has no record of it as an earlier output of "
                "this kind. Choose another name, or delete that file first."
            )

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


class _Written:
    """A digest of the path and the bytes of each output. Without it, medcap only refuses to replace its own files."""

    def __init__(self, path: Path, kind: str) -> None:
        self.path, self.kind = path, kind

    def has(self, path: Path) -> bool:
        with suppress(sqlite3.Error, OSError), self._open() as database:
            query = "SELECT 1 FROM written WHERE digest = ?"
            return database.execute(query, [self._digest(path, path)]).fetchone() is not None
        return False

    def add(self, files: dict[Path, Path]) -> None:
        """`files` maps each output's path to where its bytes are now."""
        if not (rows := [[self._digest(*pair)] for pair in files.items()]):
            return
        try:
            with self._open() as database:
                database.executemany("INSERT OR IGNORE INTO written VALUES (?)", rows)
        except (sqlite3.Error, OSError) as error:
            log.info("Cannot use %s (%s), so medcap will not replace these outputs later.", self.path, error)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        make_private_file(self.path)
        with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS written (digest BLOB PRIMARY KEY) WITHOUT ROWID")
            yield database

    def _digest(self, path: Path, content: Path) -> bytes:
        with content.open("rb") as file:
            parts = self.kind, str(path), hashlib.file_digest(file, "sha256").hexdigest()
        return hashlib.sha256(ascii(parts).encode()).digest()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MedcapError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Free some space, close any program that has it open, or choose another place."
        ) from error


def _files(path: Path) -> list[Path]:
    return [entry for entry in (path, *path.rglob("*")) if entry.is_file()]


def _moves(staged: Path, target: Path) -> Iterator[Move]:
    """The fewest renames that put a staged tree in place. A new folder arrives whole."""
    if not target.is_dir():
        yield from [(staged, target)] * bool(_files(staged))
    elif staged.is_dir():
        for child in sorted(staged.iterdir()):
            yield from _moves(child, target / child.name)


def _move_all(moves: Sequence[Move]) -> None:
    """Make every move or, after an error, none."""
    begun = 0
    try:
        for source, target in moves:
            begun += 1
            source.replace(target)
    except BaseException:
        for source, target in reversed(moves[:begun] if len(moves) > 1 else ()):
            if not source.exists():
                target.replace(source)
        raise


@contextmanager
def _without_signals() -> Iterator[None]:
    """Put off Ctrl-C and a request to stop until the block has ended."""
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = {number: signal.signal(number, lambda number, frame: caught.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])


def _remove_abandoned(folder: Path) -> None:
    """Delete what killed commands left. A running one holds its lock."""
    for stage in folder.glob(STAGING):
        with suppress(OSError):  # filelock's Timeout is one.
            with FileLock(stage / "lock", timeout=0):
                pass
            shutil.rmtree(stage)


def _real(path: Path) -> Path:
    """With links followed and `..` removed, even after a folder that writing would first make."""
    return Path(os.path.realpath(path))


def _owner(path: Path) -> Path | None:
    """The run or evaluation folder that has, or will have, a file of its own at this path."""
    for spelling in (Path(os.path.normpath(path.absolute())), _real(path)):
        for folder in spelling.parents:
            name = spelling.relative_to(folder).as_posix()
            is_run = _holds(folder, "checkpoints/best.ckpt") or _holds(folder, "config.yaml", "train.log")
            pattern = _RUN_FILES if is_run else _EVALUATION_FILES
            if pattern.fullmatch(name) and (is_run or _holds(folder, "metrics.json", "predictions")):
                return folder
    return None


def _holds(folder: Path, *names: str) -> bool:
    return all(os.path.exists(folder / name) for name in names)  # noqa: PTH110 (it allows unreadable folders)
