"""From the config's `logger` node to trackers, each of which may be medcap's or any Lightning logger."""

import inspect
from collections.abc import Mapping
from typing import Any

from pytorch_lightning.loggers import Logger, WandbLogger

from medcap.components import construct, find_class, instantiate
from medcap.config.compose import Config
from medcap.config.privacy import without_private_text
from medcap.contracts import Corpus
from medcap.errors import MedcapError
from medcap.runs.folder import RunFolder
from medcap.runs.loggers.base import Tracker
from medcap.runs.loggers.content import final_scores
from medcap.runs.scored import Scored


class LightningTracker(Tracker):
    """Any Lightning logger. It is built when the run folder exists, which is its default `save_dir`."""

    def __init__(self, kind: type[Logger], settings: Mapping[str, Any], key: str) -> None:
        self.settings, self.key = settings, key
        self.takes_folder = "save_dir" in inspect.signature(kind).parameters and "save_dir" not in settings

    def start(self, run: RunFolder, config: Config, corpus: Corpus) -> list[Logger]:
        given = {"save_dir": str(run.path)} if self.takes_folder else {}
        self.logger = instantiate(self.settings, Logger, self.key, **given)
        self.logger.log_hyperparams(without_private_text(config))
        return [self.logger]

    def report(self, results: dict[str, Scored]) -> None:
        self.logger.log_metrics(final_scores(results))

    def finish(self, exit_code: int) -> None:
        self.logger.save()
        self.logger.finalize("failed" if exit_code else "success")
        if isinstance(self.logger, WandbLogger):  # Or a sweep's next job would join this W&B run.
            self.logger.experiment.finish(exit_code=exit_code)


def build_trackers(node: Mapping[str, Any]) -> list[Tracker]:
    """Build the trackers of the `logger` node: its own `_target_`, and each named entry that has one.

    Hydra merges the files of `logger=[wandb,tensorboard]` into one node. So medcap's trackers also name themselves
    in an entry, and each takes those of the node's plain keys that it knows.
    """
    named = {
        f"logger.{name}": tracker_settings
        for name, tracker_settings in node.items()
        if isinstance(tracker_settings, Mapping) and "_target_" in tracker_settings
    }
    shared = {key: value for key, value in node.items() if f"logger.{key}" not in named}
    first = find_class(shared, object, "logger", trusted=True) if "_target_" in shared else Tracker
    trackers, taken = [], {"_target_"}
    for key, settings in named.items():
        kind = find_class(settings, object, key, trusted=True)
        if issubclass(kind, Tracker):
            known = {
                name: value for name, value in shared.items() if name in inspect.signature(kind).parameters
            }
            taken |= known.keys()
            if issubclass(first, kind):
                shared |= {name: value for name, value in settings.items() if name != "_target_"}
                continue
            settings = {**known, **settings}
        trackers.append(_tracker(kind, settings, key))
    first_settings = {
        k: v
        for k, v in shared.items()
        if k == "_target_" or k not in taken or k in inspect.signature(first).parameters
    }
    return [_tracker(first, first_settings, "logger"), *trackers]


def _tracker(kind: type, settings: Mapping[str, Any], key: str) -> Tracker:
    if issubclass(kind, Logger):
        return LightningTracker(kind, settings, key)
    if issubclass(kind, Tracker):
        return construct(kind, settings, key)
    raise MedcapError(
        f"'{settings['_target_']}' cannot be {key}: that must be a Logger of pytorch_lightning."
    )
