"""What every command shares: help, messages on standard error, and errors without a traceback."""

import io
import logging
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from medcap.cli.memory import memory_errors
from medcap.cli.options import describe_options, parse_options
from medcap.cli.tuning import collecting_rarely
from medcap.errors import MedcapError, quiet_decoders

T = TypeVar("T")
USER_ERROR = 2
INTERRUPTED = 130


class _StandardError(logging.Handler):
    """Prints each warning once. It looks `sys.stderr` up each time, because a live progress bar replaces it."""

    def __init__(self) -> None:
        super().__init__()
        self._warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.WARNING:  # A job builds its model more than once.
            if record.getMessage() in self._warned:
                return
            self._warned.add(record.getMessage())
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        print(prefix + self.format(record), file=sys.stderr, flush=True)


def set_up_terminal() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A caption must not crash an ASCII terminal.


@contextmanager
def messages(always: bool = False) -> Iterator[None]:
    """Show progress and warnings on standard error meanwhile, unless the caller has set up logging itself."""
    logger, handler = logging.getLogger("medcap"), _StandardError()
    level = logger.level
    if not logger.handlers and (always or not logger.hasHandlers()):
        logger.addHandler(handler)
    logger.setLevel(level or logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def user_errors() -> Iterator[None]:
    """Turn the system's refusal of a file, or of memory, into a `MedcapError`."""
    try:
        with memory_errors():
            yield
    except OSError as error:
        if error.strerror is None or isinstance(error, BrokenPipeError):
            raise
        place = f"{error.filename}: " if error.filename else ""
        raise MedcapError(
            f"{place}{error.strerror}. Check the path, its permissions and the disk."
        ) from error


def guarded(body: Callable[[], object]) -> int:
    """Run a command's body and return its exit code. A user's mistake prints one message."""
    set_up_terminal()
    try:
        with messages(always=True), user_errors(), collecting_rarely(), quiet_decoders():
            return code if isinstance(code := body(), int) else 0
    except MedcapError as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        if not error.shown:
            print(f"error: {error}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def run_command(
    schema: type[T], body: Callable[[T], object], argv: Sequence[str] | None, usage: str | None
) -> int:
    return help_or(schema, lambda arguments: body(parse_options(schema, arguments)), argv, usage)


def help_or(
    schema: type, body: Callable[[list[str]], object], argv: Sequence[str] | None, usage: str | None
) -> int:
    """Print the help for these options if it is asked for, or else run `body` on the arguments."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    if not arguments or {"-h", "--help"} & set(arguments):
        print(f"{(usage or '').strip()}\n\nOptions, as key=value:\n{describe_options(schema)}")
        return 0 if arguments else USER_ERROR
    return guarded(lambda: body(arguments))


def command_line(verb: str, *arguments: str, **options: object) -> str:
    """A command that the user can paste into their shell, whatever its paths hold."""
    words = [
        "python",
        "-m",
        f"medcap.{verb}",
        *arguments,
        *(f"{key}={value}" for key, value in options.items()),
    ]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
