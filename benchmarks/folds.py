"""A cross-validation with its pooled evaluation against one run, each from an empty cache.

    python -m benchmarks.folds [recipe=[model=kernel]] [folds=5] [data=table data.labels=FILE ...]

Both run in this process, so neither pays for importing. It fails if the folds encode an image twice.
"""

import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from unittest.mock import patch

from benchmarks.table import print_headings, print_row
from medcap import api
from medcap.cli.command import run_command
from medcap.cli.options import option, overrides
from medcap.errors import MedcapError
from medcap.features import encoding


@dataclass(frozen=True)
class Options:
    recipe: tuple[str, ...] = option("the training arguments", ("model=kernel",))
    folds: int = option("the number of folds", 5)
    data: tuple[str, ...] = overrides("the data, as in training; by default the demo set", "data")


def cost(work: Callable[[str], object]) -> tuple[float, float, Counter[object]]:
    """The CPU time and the wall time of `work` in an empty folder, and how often it encodes each image."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        patch.object(encoding, "_passes", wraps=encoding._passes) as spy,
    ):
        started = time.process_time(), time.perf_counter()
        work(scratch)
        spent = time.process_time() - started[0], time.perf_counter() - started[1]
    return *spent, Counter(image for call in spy.call_args_list for image in call.args[1])


def measure(options: Options) -> None:
    def train(scratch: str, *more: str) -> None:
        api.train(*options.recipe, *options.data, *more, f"cache_dir={scratch}/cache", f"out={scratch}/out")

    def cross_validate(scratch: str) -> None:
        train(scratch, "-m", f"data.folds={options.folds}", f"data.fold=range({options.folds})")
        api.evaluate(f"run={scratch}/out", f"cache_dir={scratch}/cache")

    cost(lambda scratch: train(scratch, "data.limit=16"))  # It loads the libraries and the weights.
    one, folds = cost(train), cost(cross_validate)
    print_headings(("Work", "CPU time", "Over one run", "Wall time", "Images", "Encodings"))
    for name, (cpu, wall, encoded) in (("one run", one), (f"{options.folds} folds, pooled", folds)):
        times = f"{cpu:.1f} s", f"{cpu / one[0]:.2f}", f"{wall:.1f} s"
        print_row((name, *times, str(len(encoded)), str(encoded.total())))
    if folds[2].total() > len(folds[2]):
        raise MedcapError("The folds encoded an image more than once.")


if __name__ == "__main__":
    sys.exit(run_command(Options, measure, sys.argv[1:] or ["folds=5"], __doc__))
