"""Notices when no rank of a job makes progress, as when one hangs and the others wait for it.

A rank may rightly wait for hours, while the first one checks every image. So the limit is not on a wait, but on the
time since any rank last finished an image, a batch or a step. The ranks share that news through the job's store.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from medcap.progress import Progress

CHECKS = 20
"""Within one timeout. They are counted, and not timed, so that a job that was suspended does not seem to hang."""


class StallTimer:
    """Calls `expire` once, from a thread, when the job has stood still for `seconds`."""

    def __init__(self, store: Any, seconds: float, expire: Callable[[], None]) -> None:
        self._store, self._interval, self._expire = store, seconds / CHECKS, expire
        self._news, self._stopped = 0, threading.Event()
        # The store blocks if its node has lost power, so the counting has a thread of its own.
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._exchange, self._count)]
        for thread in self._threads:
            thread.start()

    def stop(self, *, wait: bool = False) -> None:
        self._stopped.set()
        for thread in self._threads if wait else ():
            thread.join()

    def _exchange(self) -> None:
        told = Progress.advances
        with suppress(RuntimeError):  # The first rank has died, which `Watch` reports.
            while not self._stopped.wait(self._interval):
                before, told = told, Progress.advances
                self._news = self._store.add("medcap/progress", int(told != before))

    def _count(self) -> None:
        known, idle = self._news, 0
        while not self._stopped.wait(self._interval):
            known, idle = self._news, (idle + 1 if self._news == known else 0)
            if idle >= CHECKS:
                self._expire()
                return
