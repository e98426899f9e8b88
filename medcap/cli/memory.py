"""Running out of memory, as an error with a remedy."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from medcap.errors import MedcapError

REMEDY = (
    "Free some memory, or use a smaller encoder or a narrower search. In place of a full GPU, use device=cpu."
)
TRAINING_REMEDY = (
    "trainer.accumulate_grad_batches=4 splits each batch into four passes, and data.workers=0 starts no loader "
    "processes. resume= takes both. Otherwise use a smaller encoder, or ask for more memory (sbatch --mem)."
)
# PyTorch has a class only for its GPU allocator. Its CPU allocator, cuBLAS, cuDNN and loaders raise RuntimeError.
_SIGNS = re.compile(
    r"out of (shared )?memory|can't allocate memory|not enough memory|bad_alloc|ALLOC(ATION)?_FAILED"
    r"|DataLoader worker .* killed by signal: Killed|unable to (allocate shared memory|write to file </torch_)"
)


class OutOfMemory(MedcapError):
    """A device, the machine or the job's allowance is full."""


@contextmanager
def memory_errors(remedy: str = REMEDY) -> Iterator[None]:
    try:
        yield
    except OutOfMemory:
        raise
    except Exception as error:
        if (said := _shortage(error)) is not None:
            raise OutOfMemory(f"Out of memory{said and f' ({said})'}. {remedy}") from error
        if _shortage(error.__cause__) is not None:  # Whatever caught it has blamed a file or a setting.
            raise OutOfMemory(f"Out of memory. {remedy}\nIt led to: {error}") from error
        raise


def _shortage(error: BaseException | None) -> str | None:
    """What an error says of a lack of memory, or None if it is about something else."""
    if isinstance(error, MemoryError):
        return str(error)
    lines = str(error).splitlines() if isinstance(error, RuntimeError) else []
    return next((line.strip(" .") for line in lines if _SIGNS.search(line)), None)
