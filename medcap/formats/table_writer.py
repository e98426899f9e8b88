"""Writing a table one row at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from medcap.formats.atomic import whole_file
from medcap.formats.delimited import join_cells


@contextmanager
def table_writer(path: Path, header: Sequence[str]) -> Iterator[Callable[[Sequence[object]], object]]:
    """Yield a function that writes a row. The file appears, whole, when the block ends."""
    with (
        whole_file(path) as partial,
        partial.open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream,
    ):
        stream.write(join_cells(header))
        yield lambda row: stream.write(join_cells(row))
