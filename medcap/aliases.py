"""Released import paths and names that have since changed. Nothing else in medcap uses them.

An old module is a stub that looks each name up in its new homes, so nothing is imported until it is used.
"""

import gc
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from typing import Any

_NOW_IN_RUNS = (
    "config job launch leakage plan privacy processes refitting reporting results resuming trained "
    "loggers loggers.base loggers.content loggers.relay loggers.tensorboard loggers.wandb "
    "sweeps sweeps.grid sweeps.outcomes sweeps.ranking sweeps.running"
)
_NOW_IN_TABLES = "columns delimited headers json_rows labels workbook"

MOVED = {
    "app": "",
    **{f"app.{name}": f"runs.{name}" for name in _NOW_IN_RUNS.split()},
    "app.command": "cli.command",
    "app.corpus": "data.corpus",
    "app.cpu_kernels": "models.cpu_kernels",
    "app.explanations": "analysis.explanations",
    "app.huge_pages": "cli.tuning",
    "app.inputs": "data.inputs",
    "app.options": "cli.options",
    "app.organiser_warnings": "formats.submissions.warnings",
    "app.overrides": "cli.overrides",
    "app.runs": "runs.folder",
    "app.summary": "cli.printing",
    **{f"formats.{name}": f"formats.tables.{name}" for name in _NOW_IN_TABLES.split()},
    "formats.bulk": "cli.tuning",
    "formats.editions": "formats.submissions.editions",
    "formats.submission_faults": "formats.submissions.faults",
    "formats.submission_rows": "formats.submissions.rows",
    "inference.cache": "features.cache",
    "inference.examples": "features.examples",
    "inference.pixels": "features.pixels",
    "inference.world": "distributed",
    "scoring.kernel": "scoring.pair_scorer",
}
"""Each old module, and the modules that hold its names now."""

RENAMED = {
    "formats.atomic.whole_file": "formats.atomic.atomic_write",
    "formats.bulk.collector_paused": "aliases.collector_paused",
    "inference.checkpoint.About": "inference.checkpoint.CheckpointMeta",
    "scoring.kernel.Kernel": "scoring.pair_scorer.PairScorer",
    "training.batches.Share": "training.batches.MicroBatch",
    "training.batches.epoch_shares": "training.batches.micro_batches",
}


def old_names(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which finds the names that it had in a release."""
    old = module.removeprefix("medcap.")

    def find(name: str) -> Any:
        if (new := RENAMED.get(f"{old}.{name}")) is not None:
            home, _, name = new.rpartition(".")
            return getattr(importlib.import_module(f"medcap.{home}"), name)
        # Tools ask every loaded module for `__file__` and the like, which must not import anything.
        for home in MOVED.get(old, "").split() if name == "__all__" or name[:2] != "__" else ():
            if hasattr(found := importlib.import_module(f"medcap.{home}"), name):
                return getattr(found, name)
        raise AttributeError(f"module '{module}' has no attribute '{name}'")

    return find


def keep_old_modules(package: str) -> None:
    """Give a package a stub for each of its modules that has moved."""
    for old in sorted(f"medcap.{name}" for name in MOVED):
        parent, _, name = old.rpartition(".")
        if parent == package:
            stub = sys.modules[old] = module_from_spec(ModuleSpec(old, None, is_package=True))
            vars(stub)["__getattr__"] = old_names(old)
            setattr(sys.modules[package], name, stub)
            keep_old_modules(old)


@contextmanager
def collector_paused() -> Iterator[None]:
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
