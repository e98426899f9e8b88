"""Settings that affect the whole process. The commands choose them, and the library never does."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_HUGE_PAGE_MODE = Path("/sys/kernel/mm/transparent_hugepage/enabled")


def ask_for_huge_pages() -> None:
    """Ask PyTorch, before it is imported, for huge memory pages. `THP_MEM_ALLOC_ENABLE=0` turns this off.

    With a large vocabulary, the page faults for each step's logits otherwise take longer than the arithmetic.
    """
    with suppress(OSError):
        if "[madvise]" in _HUGE_PAGE_MODE.read_text(encoding="ascii"):
            os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Run the garbage collector less often. At its usual pace it is a tenth of a large run's start-up."""
    before = gc.get_threshold()
    gc.set_threshold(max(before[0], 50_000), *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)
