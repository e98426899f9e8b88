"""Huge memory pages for PyTorch's large tensors.

Each step allocates its logits and their gradients afresh. With a large vocabulary, Linux's faults for ordinary
pages then take longer than the arithmetic. `THP_MEM_ALLOC_ENABLE=0` turns this off.
"""

import os
from contextlib import suppress
from pathlib import Path

_MODE = Path("/sys/kernel/mm/transparent_hugepage/enabled")


def ask_for_huge_pages() -> None:
    """PyTorch reads the setting once, so this must come before it is imported. In other modes there is no choice."""
    with suppress(OSError):
        if "[madvise]" in _MODE.read_text(encoding="ascii"):
            os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
