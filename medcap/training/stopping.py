"""Ctrl-C and SIGTERM as one exception."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
WORKER_GRACE_SECONDS = 120


class Stopped(BaseException):
    """A stop signal. Like KeyboardInterrupt it is no Exception, so nothing mistakes it for a failure."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.exit_code = 128 + number


@contextmanager
def on_stop_signal(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Handle Ctrl-C and SIGTERM within a block. Off the main thread, which gets no signals, it does nothing."""
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


@contextmanager
def stopping_at_once() -> Iterator[None]:
    def stop(number: int, frame: object) -> None:
        raise Stopped(number)

    with on_stop_signal(stop):
        yield


def outlive_stop_signals(worker: int) -> None:
    """Keep a loader's worker alive until the checkpoint, though the terminal, torchrun or Slurm signals it."""

    def leave_later(number: int, frame: object) -> None:
        timer = threading.Timer(WORKER_GRACE_SECONDS, os._exit, (0,))
        timer.daemon = True
        timer.start()

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(
        signal.SIGTERM, leave_later
    )  # Python also ends a stuck worker by it, so it must still work.
