"""Turns what a Python caller gives, such as runs and DataFrames, into a command's arguments."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import accumulate, count
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from filelock import FileLock, Timeout

from medcap.cli.command import messages, user_errors
from medcap.cli.options import unquote
from medcap.cli.overrides import key_of
from medcap.data.cache_home import cache_home
from medcap.errors import MedcapError, quiet_decoders
from medcap.jobs.finished import Run, Sweep
from medcap.permissions import make_private_folder

if TYPE_CHECKING:
    import pandas as pd

Argument: TypeAlias = str | os.PathLike[str]


def strings(arguments: Sequence[object]) -> list[str]:
    if odd := [argument for argument in arguments if not isinstance(argument, str)]:
        raise MedcapError(
            f'Give each argument as its own string, such as "seed=1", not as a {type(odd[0]).__name__}.'
            + " A table goes by its keyword, as in labels=frame." * hasattr(odd[0], "columns")
        )
    return list(map(str, arguments))


def with_runs(arguments: Sequence[Argument], key: str = "run") -> list[str]:
    """The arguments, with the runs that come first as `run=` or `runs=`. This process's own runs are trusted."""
    words, runs = list(arguments), []
    while words and (
        isinstance(first := words[0], os.PathLike)
        or (isinstance(first, str) and ("=" not in first or os.path.exists(first)))  # noqa: PTH110, as it never raises
    ):
        runs.append(words.pop(0))
        if key == "run":
            break
    rest, paths = strings(words), [os.fspath(run) for run in runs]
    if runs and all(isinstance(run, Run | Sweep) for run in runs) and "trust" not in map(key_of, rest):
        rest.append("trust=true")
    paths = [f"[{','.join(paths)}]"] if len(paths) > 1 else paths
    return [*(f"{key}={path}" for path in paths), *rest]


@contextmanager
def command(
    arguments: Sequence[object], frame: pd.DataFrame | None = None, key: str = "data.labels"
) -> Iterator[list[str]]:
    """Run a block as a command's body, and give its arguments. A `frame` is meanwhile the file that `key` names."""
    with messages(), user_errors(), quiet_decoders(), ExitStack() as stack:
        words = strings(arguments)
        if frame is not None:
            if key in map(key_of, words):
                raise MedcapError(f"The table is given twice, as a DataFrame and as {key}=. Keep one.")
            words.append(f"{key}={stack.enter_context(_as_file(frame, words))}")
        yield words


@contextmanager
def scratch_folder(arguments: Sequence[str]) -> Iterator[Path]:
    """A private folder that goes with the block. It is in the cache, which a cluster's other nodes can read.

    The same call gets the same folder if that is free, so that a stopped sweep or a requeued job knows its own run.
    """
    chosen = [unquote(word.partition("=")[2]) for word in arguments if key_of(word) == "cache_dir"]
    home = cache_home(chosen[-1] if chosen and chosen[-1] != "null" else None).absolute()
    make_private_folder(calls := home / "calls")
    name = hashlib.sha256(ascii(list(arguments)).encode()).hexdigest()[:8]
    with ExitStack() as stack:
        for number in count():
            with suppress(Timeout):
                stack.enter_context(FileLock(calls / f"{name}-{number}.lock", timeout=0))
                break
        shutil.rmtree(folder := calls / f"{name}-{number}", ignore_errors=True)  # What a killed call left.
        make_private_folder(folder)
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


@contextmanager
def _as_file(frame: pd.DataFrame, arguments: Sequence[str]) -> Iterator[Path]:
    """A frame's CSV file. An error that names one of its lines names the frame's row instead."""
    from medcap.data.kept_table import write_copy
    from medcap.formats.tables.delimited import text_lines
    from medcap.formats.tables.frames import csv_rows

    rows = csv_rows(frame)

    def place(match: re.Match[str]) -> str:
        ends = accumulate(sum(1 for _ in text_lines(row)) for row in rows)
        row = sum(end < int(match[1] or 0) for end in ends) - 1
        return f"the DataFrame, row {frame.index[row]}" if 0 <= row < len(frame) else "the DataFrame"

    with scratch_folder(arguments) as folder:
        path = write_copy("".join(rows).encode(errors="surrogateescape"), folder)
        try:
            yield path
        except MedcapError as error:
            error.args = (re.sub(rf"{re.escape(str(path))}(?:, line (\d+))?", place, str(error)),)
            raise
