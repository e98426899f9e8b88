"""Which runs of tokens the training captions repeat, so that a guard against loops can let those through.

A repeat is kept as a short digest, so a checkpoint holds no readable text of the captions.
"""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

SIZES = range(2, 5)


def digest(run: tuple[int, ...], use: int) -> str:
    """Names the `use`-th occurrence of a run in one caption. Its first character is the run's size."""
    return f"{len(run)}{zlib.crc32(repr((run, use)).encode()):x}"


def repeats_in(tokens: Sequence[int]) -> Iterator[str]:
    if len(set(pairwise(tokens))) >= len(tokens) - 1:  # Most captions repeat no pair, and this is quick.
        return
    for size in SIZES:
        counts = Counter(zip(*(tokens[skip:] for skip in range(size)), strict=False))
        if len(counts) > len(tokens) - size:  # No run of this size repeats, so no longer one does.
            return
        yield from (digest(run, use) for run, count in counts.items() for use in range(2, count + 1))


def write_repeats(repeats: frozenset[str] | None) -> str | None:
    """One string, which a checkpoint reads much faster than a long list."""
    return None if repeats is None else " ".join(sorted(repeats))


def read_repeats(saved: str | None, *, fitted: bool) -> frozenset[str] | None:
    """None for a codec that an earlier release fitted, which did not record them."""
    return None if saved is None and fitted else frozenset((saved or "").split())
