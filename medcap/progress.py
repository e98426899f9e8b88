"""Progress with time left, on standard error: a bar in a terminal, an occasional line in a log."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Self, TypeVar

from rich import progress as bars
from rich.console import Console

T = TypeVar("T")
log = logging.getLogger(__name__)
SECONDS_BETWEEN_LINES = 15.0


class Progress:
    """A context manager that counts finished work. `total=None` means that the end is unknown."""

    _showing = False  # A terminal holds one live bar, so nested work stays quiet.
    advances = 0
    """How often any work in this process has advanced. A job's ranks take it as a sign that none has hung."""

    def __init__(self, label: str, total: int | None, done: int = 0) -> None:
        self.label, self.total, self.done = label, total, done
        self._first = done
        self._started = self._reported = time.monotonic()
        self._bar: bars.Progress | None = None

    def __enter__(self) -> Self:
        if sys.stderr.isatty() and log.isEnabledFor(logging.INFO) and not Progress._showing:
            Progress._showing = True
            self._bar = bars.Progress(
                bars.TextColumn("{task.description}", markup=False),
                bars.BarColumn(),
                bars.TaskProgressColumn(),
                bars.TimeRemainingColumn(),
                bars.TextColumn("left"),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                refresh_per_second=4,
            )
            self._task = self._bar.add_task(self.label, total=self.total, completed=self.done)
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar, Progress._showing = None, False

    def time_left(self) -> str:
        if self.total is None or self.done == self._first:
            return "unknown time"
        pace = (time.monotonic() - self._started) / (self.done - self._first)
        return str(timedelta(seconds=round(pace * max(self.total - self.done, 0))))

    def advance(self, amount: int = 1) -> None:
        self.done += amount
        note_progress()
        if self._bar is not None:
            self._bar.update(self._task, completed=self.done, description=self.label)
        elif not Progress._showing and time.monotonic() - self._reported > SECONDS_BETWEEN_LINES:
            self._reported = time.monotonic()
            if self.total is None:
                log.info("%s: %d", self.label, self.done)
            else:
                log.info("%s: %d of %d, %s left", self.label, self.done, self.total, self.time_left())


def note_progress() -> None:
    """Tell a job's other ranks that work which shows no progress of its own is going on."""
    Progress.advances += 1


def track(items: Iterable[T], label: str, total: int | None) -> Iterator[T]:
    with Progress(label, total) as progress:
        for item in items:
            yield item
            progress.advance()
