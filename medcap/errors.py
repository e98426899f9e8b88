"""The error that users see, the pieces that its messages are made of, and the warnings that they are spared."""

import difflib
import importlib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType


class MedcapError(Exception):
    """A fault that the user can mend. The message names the file or value, and the remedy."""

    exit_code = 2
    shown = False
    """Whether the message is already on standard error, as it is when another process of the job failed."""


def listing(items: Iterable[object], most: int = 10, separator: str = ", ") -> str:
    """Join the first few items, and count the rest."""
    words = [str(item) for item in items]
    more = f" and {len(words) - most:,} more" if len(words) > most else ""
    return separator.join(words[:most]) + more


def suggest(given: str, choices: Iterable[str]) -> str:
    """Name the valid choices, the nearest one first."""
    names = sorted(choices)
    if not names:
        return "Leave it out."
    near = difflib.get_close_matches(given, names, n=1)
    return (f"Did you mean '{near[0]}'? " if near else "") + f"Choices: {listing(names, 40)}."


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or name the extra that provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MedcapError(
            f"{purpose} needs the '{extra}' extra ({error}). "
            f'Install medcap again with that extra. In a clone: pip install ".[{extra}]"'
        ) from error


@contextmanager
def quiet_decoders() -> Iterator[None]:
    """Hide pydicom's and Pillow's warnings. They name no file, and real files break rules on tags all the time."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"(pydicom|PIL)\.")
        yield


def check_range(option: str, value: object, low: float, high: float) -> None:
    """Refuse anything but a number from `low` to `high`, which NaN is not. None means unset, and passes."""
    if value is not None and not (isinstance(value, int | float) and low <= value <= high):
        raise MedcapError(f"{option}={value} is not valid. Give {low:,} or more, and at most {high:,}.")
