"""The time to read an image's bytes from a Parquet shard, in order and in shuffled passes.

    python -m benchmarks.shuffled [images=2000] [passes=3]

The synthetic images are 80 KB of noise each, in row groups of 100. They are read, and not decoded.
"""

import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow
from pyarrow.parquet import write_table

from benchmarks.table import print_headings, print_row
from medcap.cli.command import run_command
from medcap.cli.options import option
from medcap.contracts import ImageRef
from medcap.data.images.storage import open_bytes


@dataclass(frozen=True)
class Options:
    images: int = option("images in the shard", 2000)
    passes: int = option("shuffled passes, after the one in order", 3)


def measure(options: Options) -> None:
    random, count = np.random.default_rng(0), options.images
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "train.parquet")
        images = [{"bytes": random.bytes(80_000)} for _ in range(count)]
        write_table(pyarrow.table({"image": images}), path, row_group_size=100)
        print_headings(("Pass", "Time for an image", "CPU time"))
        for turn in range(options.passes + 1):
            started = time.perf_counter(), time.process_time()
            for row in random.permutation(count).tolist() if turn else range(count):
                open_bytes(ImageRef(str(path), scratch, row)).read()
            spent = time.perf_counter() - started[0], time.process_time() - started[1]
            print_row(
                (f"shuffled, {turn}" if turn else "in order", *(f"{1000 * s / count:.2f} ms" for s in spent))
            )


if __name__ == "__main__":
    sys.exit(run_command(Options, measure, sys.argv[1:] or ["passes=3"], __doc__))
