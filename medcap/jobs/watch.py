"""Notices when a job's other ranks have failed or make no progress, and ends this one.

A rank that waits in NCCL, or is hours into its share of the images, would not notice. So each keeps a thread on
a gloo group of its own. Every rank reports its ending to the first, a broken connection counts as a report, and
the first answers with the ending of the whole job.

A rank may rightly wait for hours, while the first one checks every image. So the limit is not on a wait, but on the
time since any rank last finished an image, a batch or a step. The ranks share that news through the job's store.
"""

import faulthandler
import logging
import os
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from enum import IntEnum
from typing import Any, NamedTuple, NoReturn

import torch.distributed as distributed

from medcap.cli.command import user_errors
from medcap.cli.memory import TRAINING_REMEDY, OutOfMemory, memory_errors
from medcap.errors import MedcapError
from medcap.progress import Progress
from medcap.training.stopping import Stopped

log = logging.getLogger(__name__)
CHECKS = 20
"""Within one timeout. They are counted, and not timed, so that a job that was suspended does not seem to hang."""
AGREEMENT_SECONDS = 5
"""How long the other ranks get to report the same signal or refusal, which needs no force."""
TIDYING_SECONDS = 20
"""How long a rank gets to close its files and its W&B run, once the job has failed."""
KILLED = (
    "That is usually the system's or the scheduler's answer to a lack of memory: see dmesg or sacct. "
    + TRAINING_REMEDY
)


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


class Kind(IntEnum):
    """The ways in which a process can end. If ranks end differently, the greatest is taken for the cause."""

    FINISHED = 0
    STOPPED = 1
    REFUSED = 2
    FAILED = 3
    HUNG = 4
    LOST = 5


class Ending(NamedTuple):
    kind: Kind
    exit_code: int = 0
    text: str = ""
    rank: int | None = None
    """None if every rank ended so, and they can part in order."""

    @classmethod
    def of(cls, error: BaseException | None, rank: int) -> "Ending":
        if error is None:
            return cls(Kind.FINISHED, rank=rank)
        if isinstance(error, Stopped):
            return cls(Kind.STOPPED, error.exit_code, f"was stopped by {error}.", rank)
        if isinstance(error, MedcapError):
            kind = Kind.FAILED if isinstance(error, OutOfMemory) else Kind.REFUSED
            return cls(kind, error.exit_code, f"failed: {error}", rank)
        trace = "".join(traceback.format_exception(error))
        remedy = "Mend the cause and go on with resume=. trainer.devices=1 runs one process, for a debugger."
        return cls(Kind.FAILED, 1, f"failed:\n{trace}{remedy}", rank)

    @classmethod
    def lost(cls, rank: int) -> "Ending":
        return cls(Kind.LOST, 1, f"was killed, or cannot be reached. {KILLED}", rank)


class _Interrupted(BaseException):
    """Unwinds the main thread when another rank has failed."""


class Watch:
    """Tells the job's other ranks how this one ends, and learns how they do. Each rank has one.

    Until `start`, the process is alone, and `reporting` only words its errors.
    """

    def __init__(self) -> None:
        self._group: Any = None
        self._threads: list[threading.Thread] = []
        self._reports: queue.SimpleQueue[Ending] = queue.SimpleQueue()
        self._verdict: Ending | None = None
        self._decided, self._deciding = threading.Event(), threading.Lock()
        self._reported = False
        self._timer: StallTimer | None = None

    def start(self, speaks: bool) -> None:
        """Call it on every rank of the default group. `speaks` is whether this one prints the job's error."""
        self._rank, self._size, self._speaks = distributed.get_rank(), distributed.get_world_size(), speaks
        self._group = distributed.new_group(backend="gloo", timeout=timedelta(days=365))
        if self._rank:
            self._spawn(lambda: self._decide(self._receive(0)))
        else:
            for rank in range(1, self._size):
                self._spawn(lambda rank=rank: self._reports.put(self._receive(rank)))  # type: ignore[misc]
            self._spawn(self._judge)

    def limit_stalls(self, store: Any, minutes: float) -> None:
        """End the job once no rank has made progress for this long. Call it after `start`."""
        text = (
            f"gave up: no process of the job has made progress for {minutes:g} minutes, so one has hung or lost its "
            "node. Each that still runs has printed where it stands. Go on with resume=. If one step or download "
            "really takes that long, raise trainer.timeout_minutes."
        )
        self._timer = StallTimer(
            store, 60 * minutes, lambda: self._give_up(Ending(Kind.HUNG, 1, text, self._rank))
        )

    def _give_up(self, ending: Ending) -> None:
        if not self._rank:
            self._reports.put(ending)
        elif not self._decided.wait(3 * AGREEMENT_SECONDS):  # The first rank would have answered by now.
            self._decide(ending)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Report how a block ends, and raise what ended the job. Of nested blocks, the first to end reports."""
        try:
            with self._interruptible(), user_errors(), memory_errors(TRAINING_REMEDY):
                yield
        except BaseException as error:
            self._report(error)
            raise
        self._report(None)

    def close(self) -> None:
        """Leave the group if the ranks agree. Otherwise that could block for good, and the process ends anyway."""
        if self._verdict is None or self._verdict.rank is not None:
            return
        if self._timer is not None:
            self._timer.stop(wait=True)
        for thread in self._threads:
            thread.join()
        with suppress(
            RuntimeError
        ):  # A launcher ends them all with the first, so wait for the W&B run to close.
            distributed.barrier(self._group)
        limit = threading.Timer(TIDYING_SECONDS, _exit, (self._verdict.exit_code,))
        limit.start()
        try:
            distributed.destroy_process_group()
        finally:
            limit.cancel()
            self._group = None

    @contextmanager
    def _interruptible(self) -> Iterator[None]:
        """Let another thread interrupt this block with SIGURG once the job's end is decided.

        That signal is otherwise unused, does nothing where it is not handled, and wakes a thread that sleeps or
        waits.
        """

        def interrupt(number: int, frame: object) -> None:
            if self._decided.is_set() and not self._reported:
                raise _Interrupted

        main = threading.current_thread() is threading.main_thread()
        if sys.platform == "win32" or self._group is None or not main:
            yield
            return
        before = signal.signal(signal.SIGURG, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGURG, before)

    def _report(self, error: BaseException | None) -> None:
        if self._group is None or self._reported:
            return
        self._reported = True
        ending = Ending.of(error, self._rank)
        try:
            if self._rank:
                self._spawn(lambda: self._send(ending, 0))
            else:
                self._reports.put(ending)
            # The first rank may score for long after the others have finished.
            self._decided.wait(None if error is None else 3 * AGREEMENT_SECONDS)
        except Stopped as stop:
            ending = ending if error else Ending.of(stop, self._rank)
        self._decide(ending)
        assert self._verdict is not None
        if self._verdict.kind == Kind.STOPPED and not isinstance(error, Stopped):
            raise Stopped(self._verdict.exit_code - 128)
        if self._verdict.rank is not None and self._verdict.kind != Kind.STOPPED:
            failure = MedcapError(f"Rank {self._verdict.rank} {self._verdict.text}")
            failure.exit_code, failure.shown = self._verdict.exit_code, True
            raise failure from error

    def _judge(self) -> None:
        endings: list[Ending] = []
        deadline = None
        with suppress(queue.Empty):
            while len(endings) < self._size and all(ending.kind < Kind.FAILED for ending in endings):
                if deadline is None and any(ending.kind for ending in endings):
                    deadline = time.monotonic() + AGREEMENT_SECONDS
                endings.append(self._reports.get(timeout=deadline and max(0, deadline - time.monotonic())))
            # A dead rank breaks the others' collectives too, and their errors may get here first.
            while len(endings) < self._size and endings[-1].kind != Kind.LOST:
                endings.append(self._reports.get(timeout=0.5))
        verdict = max(endings, key=lambda ending: ending.kind)
        shared = verdict._replace(rank=None)
        if verdict.kind < Kind.FAILED and [e._replace(rank=None) for e in endings] == [shared] * self._size:
            verdict = shared

        def announce() -> None:
            for rank in range(1, self._size):
                self._send(verdict, rank)

        self._decide(verdict, announce)

    def _decide(self, verdict: Ending, announce: Callable[[], None] = lambda: None) -> None:
        """Record how the job ends, and if a rank is to blame, interrupt the main thread. The first verdict counts.

        The error is printed before any rank leaves, because a launcher may then kill the rest.
        """
        with self._deciding:
            if self._verdict is not None:
                return
            self._verdict = verdict
            if self._timer is not None:
                self._timer.stop()
            if verdict.kind == Kind.HUNG:
                faulthandler.dump_traceback(2)
            if verdict.rank is not None:
                if self._speaks or (verdict.kind, verdict.rank) in ((Kind.LOST, 0), (Kind.HUNG, self._rank)):
                    log.error("Rank %d %s", verdict.rank, verdict.text)
                threading.Thread(target=_exit_after_tidying, args=(verdict.exit_code,), daemon=False).start()
            announce()
            self._decided.set()
        if verdict.rank is not None and sys.platform != "win32":
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGURG)

    def _send(self, ending: Ending, rank: int) -> None:
        with suppress(RuntimeError):  # `_receive` notices a dead rank.
            distributed.send_object_list([ending], rank, self._group)

    def _receive(self, rank: int) -> Ending:
        box = [Ending.lost(rank)]
        with suppress(RuntimeError):
            distributed.recv_object_list(box, rank, self._group)
        return box[0]

    def _spawn(self, work: Callable[[], None]) -> None:
        self._threads.append(threading.Thread(target=work, daemon=True))
        self._threads[-1].start()


def _exit_after_tidying(code: int) -> NoReturn:
    """Skip Python's own shutdown, which would wait for NCCL and for the loaders' workers."""
    threading.main_thread().join(TIDYING_SECONDS)
    _exit(code)


def _exit(code: int) -> NoReturn:
    try:
        sys.stdout.flush()
    finally:
        os._exit(code)
