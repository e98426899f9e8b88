"""Released import paths and names that have since changed. medcap itself uses only the new ones.

An old module is a stub that looks each name up in its new homes, so nothing is imported until it is used.
"""

import gc
import importlib
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., None])

_NOW_IN_RUNS = (
    "job launch plan privacy processes refitting reporting results resuming trained "
    "loggers loggers.base loggers.content loggers.tensorboard loggers.wandb "
    "sweeps sweeps.grid sweeps.outcomes sweeps.ranking sweeps.running"
)
_NOW_IN_TABLES = "columns delimited headers json_rows labels workbook"

MOVED = {
    "app": "",
    **{f"app.{name}": f"runs.{name}" for name in _NOW_IN_RUNS.split()},
    "app.command": "cli.command",
    "app.config": "runs.config runs.hydra_calls",
    "app.corpus": "data.corpus",
    "app.cpu_kernels": "models.cpu_kernels",
    "app.explanations": "analysis.explanations",
    "app.huge_pages": "cli.tuning",
    "app.inputs": "data.inputs",
    "app.loggers.relay": "",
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
    "models.encoders.pointwise": "",
    "scoring.kernel": "scoring.pair_scorer",
    "training.fit": "training.trainer",
    "training.health": "training.callbacks.health",
    "training.keeper": "training.callbacks.checkpointer",
    "training.recorder": "training.callbacks.history",
}
"""Each old module, and the modules that hold its names now."""

RENAMED = {
    "app.config.take_config_dirs": "aliases.take_config_dirs",
    "app.cpu_kernels.register_fast_products": "aliases.no_longer_needed",
    "app.cpu_kernels.use_fast_products": "aliases.no_longer_needed",
    "app.job.read_data": "aliases.read_data",
    "app.loggers.relay.Relay": "aliases.relay",
    "app.resuming.with_changes": "aliases.with_changes",
    "app.sweeps.running.run_sweep": "aliases.run_sweep",
    "training.fit.fit": "aliases.fit",
    "training.keeper.Keeper": "training.callbacks.Checkpointer",
    "training.keeper.StopListener": "training.callbacks.Checkpointer",
    "training.keeper.WholeCheckpoints": "training.resuming.CheckpointFiles",
    "training.recorder.Recorder": "training.callbacks.HistoryLogger",
    "formats.atomic.whole_file": "formats.atomic.atomic_write",
    "formats.bulk.collector_paused": "aliases.collector_paused",
    "inference.checkpoint.About": "inference.checkpoint.CheckpointMeta",
    "models.encoders.pointwise.PointwiseLinear": "torch.nn.Linear",
    "models.encoders.pointwise.use_pointwise": "aliases.no_longer_needed",
    "scoring.kernel.Kernel": "scoring.pair_scorer.PairScorer",
    "scoring.registry.build_kernel": "scoring.registry.build_scorer",
    "training.batches.Share": "training.batches.MicroBatch",
    "training.batches.epoch_shares": "training.batches.micro_batches",
}


def _today(path: str) -> Any:
    home, _, name = path.rpartition(".")
    return getattr(importlib.import_module(home if home == "torch.nn" else f"medcap.{home}"), name)


def old_names(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which finds the names that it had in a release."""
    old = module.removeprefix("medcap.")

    def find(name: str) -> Any:
        if (new := RENAMED.get(f"{old}.{name}")) is not None:
            return _today(new)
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


def released_data_module_arguments(init: F) -> F:
    """Lets `DataModule` still take a predictor, a codec, a feature store and the two splits' records."""

    def released(
        self: Any, predictor: Any, codec: Any, store: Any, train: Any, val: Any, **options: Any
    ) -> None:
        init(self, options, predictor.task, augmentation=options["augmentation"], seed=options["seed"])
        self.store, self.records, state = store, {"train": train, "val": val}, options["state"]
        parts = {"predictor": predictor, "encoder": predictor.encoder, "codec": codec, "state": state}
        encode = importlib.import_module("medcap.training.batches").codec_targets
        parts["targets"] = lambda records: encode(records, codec, predictor.task)
        self.serve(SimpleNamespace(**parts, next_epoch_is_frozen=lambda: state.frozen))

    @wraps(init)
    def either(self: Any, *arguments: Any, **options: Any) -> None:
        (released if "state" in options else init)(self, *arguments, **options)

    return cast(F, either)


def fit(module: Any, data: Any, settings: Any, *, about: Any, baselines: Any, **options: Any) -> None:
    """The module now works `baselines` out from `about`."""
    module.meta = about
    _today("training.trainer.fit")(module, data, settings, **options)


def no_longer_needed(*unused: Any) -> None:
    """Training and inference now choose the faster kernels themselves."""


def read_data(plan: Any) -> Any:
    data = plan.data_module()
    data.setup("fit")
    return data.source


def relay(send: Callable[[Any, int], None]) -> Any:
    logger = _today("training.callbacks.history.EpochValues")(Path())
    logger.log_metrics = lambda metrics, step=None: send(
        {k: v for k, v in metrics.items() if k != "epoch"}, (step or 0) + 1
    )
    return logger


def run_sweep(grid: Any) -> int:
    return int(not _today("runs.sweeps.running.run_jobs")(grid, [], show=True)[1])


def take_config_dirs(arguments: Sequence[str]) -> tuple[list[str], list[Path]]:
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd", action="append", default=[], type=Path)
    known, rest = parser.parse_known_args(arguments)
    return rest, [folder.expanduser().absolute() for folder in known.config_dir]


def with_changes(config: dict[str, Any], changes: Sequence[str]) -> dict[str, Any]:
    return config | dict(_today("runs.config.apply_overrides")(config, changes))
