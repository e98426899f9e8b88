"""`logger=tensorboard`: event files in the run folder. Nothing leaves the machine."""

import logging
from collections.abc import Mapping
from textwrap import indent
from typing import Any

import yaml
from pytorch_lightning.loggers import Logger

from medcap.errors import MedcapError, require
from medcap.runs.config import Config
from medcap.runs.folder import RunFolder
from medcap.runs.loggers.base import Tracker
from medcap.runs.loggers.content import final_scores, sample_rows
from medcap.runs.loggers.relay import Relay
from medcap.runs.results import SplitResult

log = logging.getLogger(__name__)


class TensorBoardTracker(Tracker):
    def __init__(self, samples: int) -> None:
        if samples < 0:
            raise MedcapError("logger.samples must be 0 or more.")
        self.samples = samples
        self._library = require("torch.utils.tensorboard", "tensorboard", "logger=tensorboard")
        self._writer: Any = None
        self._step = 0

    def start(self, run: RunFolder, config: Config) -> list[Logger]:
        self._folder, self._config = run.path / "tensorboard", config
        log.info("TensorBoard's files go to %s", self._folder)
        return [Relay(self._send)]

    def report(self, results: dict[str, SplitResult]) -> None:
        writer = self._open(None)
        for name, value in final_scores(results).items():
            writer.add_scalar(name, value, self._step)
        if rows := [row for _, row in sample_rows(next(iter(results.values())), self.samples, text=True)]:
            writer.add_text("predictions", _verbatim(rows), self._step)

    def finish(self, exit_code: int) -> None:
        if self._writer is not None:
            self._writer.close()

    def _send(self, values: Mapping[str, float], step: int) -> None:
        writer, self._step = self._open(step), step
        for name, value in values.items():
            writer.add_scalar(name, value, step)

    def _open(self, first_step: int | None) -> Any:
        """`first_step` hides what a killed run logged after its last checkpoint."""
        if self._writer is None:
            self._writer = self._library.SummaryWriter(
                str(self._folder), purge_step=first_step, flush_secs=30
            )
            self._writer.add_text("config", _verbatim(self._config), first_step or 0)
        return self._writer


def _verbatim(value: object) -> str:
    """TensorBoard reads text as Markdown, in which an indented block stays as it is."""
    return indent(yaml.safe_dump(value, sort_keys=False, allow_unicode=True), "    ")
