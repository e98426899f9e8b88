"""`logger=tensorboard`: event files in the run folder. Nothing leaves the machine."""

import logging
from collections.abc import Mapping
from textwrap import indent

import yaml
from pytorch_lightning.loggers import Logger, TensorBoardLogger

from medcap.errors import MedcapError, require
from medcap.inference.checkpoint import read_checkpoint
from medcap.runs.config import Config
from medcap.runs.folder import RunFolder
from medcap.runs.loggers.base import Tracker
from medcap.runs.loggers.content import final_scores, sample_rows
from medcap.runs.results import SplitResult

log = logging.getLogger(__name__)


class _Events(TensorBoardLogger):
    """Counts steps and epochs from 1, as `history.csv` does."""

    step = 0

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.step = self.step if step is None else step + 1
        super().log_metrics({name: value for name, value in metrics.items() if name != "epoch"}, self.step)

    def end_epoch(self, epoch: int) -> None:
        super().log_metrics({"epoch": epoch}, self.step)
        self.experiment.flush()


class TensorBoardTracker(Tracker):
    def __init__(self, samples: int) -> None:
        if samples < 0:
            raise MedcapError("logger.samples must be 0 or more.")
        self.samples = samples
        require("torch.utils.tensorboard", "tensorboard", "logger=tensorboard")

    def start(self, run: RunFolder, config: Config) -> list[Logger]:
        step = read_checkpoint(run.last, tensors=False)["progress"]["step"] if run.last.is_file() else 0
        # `purge_step` hides what a killed run logged after its last checkpoint.
        self.logger = _Events(
            run.path, "tensorboard", "", default_hp_metric=False, purge_step=step + 1, flush_secs=30
        )
        self.logger.step = step
        self.logger.experiment.add_text("config", _verbatim(config), step + 1)
        log.info("TensorBoard's files go to %s", run.path / "tensorboard")
        return [self.logger]

    def report(self, results: dict[str, SplitResult]) -> None:
        self.logger.log_metrics(final_scores(results))
        if rows := [row for _, row in sample_rows(next(iter(results.values())), self.samples, text=True)]:
            self.logger.experiment.add_text("predictions", _verbatim(rows), self.logger.step)

    def finish(self, exit_code: int) -> None:
        self.logger.experiment.close()


def _verbatim(value: object) -> str:
    """YAML as an indented block, which TensorBoard's Markdown leaves as it is."""
    return indent(yaml.safe_dump(value, sort_keys=False, allow_unicode=True), "    ")
