"""`logger=tensorboard`: event files in the run folder. Nothing leaves the machine."""

import logging
from collections.abc import Mapping, Sequence
from textwrap import indent

import numpy as np
import yaml
from pytorch_lightning.loggers import Logger, TensorBoardLogger

from medcap.config.compose import Config
from medcap.contracts import Corpus
from medcap.errors import MedcapError, require
from medcap.inference.checkpoint import Checkpoint
from medcap.runs.folder import RunFolder
from medcap.runs.loggers.base import Tracker
from medcap.runs.loggers.content import Row, Samples, final_scores, label_rows, phase_curves
from medcap.runs.loggers.disclosure import Disclosure
from medcap.runs.scored import Scored
from medcap.training.state import PHASES

log = logging.getLogger(__name__)


class _Events(TensorBoardLogger):
    """A TensorBoard logger that counts steps and epochs from 1, as `history.csv` does."""

    step = 0
    curves: Mapping[str, str]
    shown: Disclosure

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.step = self.step if step is None else step + 1
        super().log_metrics(
            {self.shown.key(name): value for name, value in metrics.items() if name != "epoch"}, self.step
        )

    def end_epoch(self, history: Sequence[Row]) -> None:
        row = history[-1]
        lines = {f"{chart}_{row['phase']}": row[key] for chart, key in self.curves.items() if key in row}
        super().log_metrics({"epoch": row["epoch"], **lines}, self.step)
        self.experiment.flush()


class TensorBoardTracker(Tracker):
    def __init__(self, samples: int, share_images: bool | None = None) -> None:
        if samples < 0:
            raise MedcapError("logger.samples must be 0 or more.")
        self.samples, self.share_images = samples, share_images
        require("torch.utils.tensorboard", "tensorboard", "logger=tensorboard")

    def start(self, run: RunFolder, config: Config, corpus: Corpus) -> list[Logger]:
        self.shown = Disclosure.of(config, corpus, text=True, images=self.share_images)
        step = Checkpoint.peek(run.last).progress["step"] if run.last.is_file() else 0
        # `purge_step` hides what a killed run logged after its last checkpoint.
        self.logger = _Events(
            run.path, "tensorboard", "", default_hp_metric=False, purge_step=step + 1, flush_secs=30
        )
        self.logger.step, self.logger.curves = step, phase_curves(config["select"])
        self.logger.shown = self.shown
        charts = {
            self.shown.key(key): ["Multiline", [f"{chart}_{phase}" for phase in PHASES]]
            for chart, key in self.logger.curves.items()
        }
        self.logger.experiment.add_custom_scalars({"phases": charts})
        self._add_text("config", yaml.safe_dump(config, sort_keys=False, allow_unicode=True), step + 1)
        log.info("TensorBoard's files go to %s", run.path / "tensorboard")
        return [self.logger]

    def show_samples(self, epoch: int, samples: Samples) -> None:
        self._add_table("samples/by_epoch", [{"epoch": epoch, **row} for row in samples.rows(self.shown)])
        self._add_pictures(samples)

    def _add_pictures(self, samples: Samples) -> None:
        for row, picture in samples.pictures(self.shown):
            self.logger.experiment.add_image(
                f"samples/row_{row}", np.asarray(picture), self.logger.step, dataformats="HWC"
            )

    def report(self, results: dict[str, Scored]) -> None:
        self.logger.log_metrics(final_scores(results))
        result = next(iter(results.values()))
        samples = Samples.of(result, self.samples)
        self._add_table("predictions", samples.rows(self.shown))
        if not self.logger.step:  # A model that has no epochs has shown none yet.
            self._add_pictures(samples)
        self._add_table("labels/scores", label_rows(result, self.shown))

    def finish(self, exit_code: int) -> None:
        self.logger.experiment.close()

    def _add_table(self, tag: str, rows: Sequence[Row]) -> None:
        if rows:
            cells = [list(rows[0]), *([_cell(value) for value in row.values()] for row in rows)]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            lines = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)
            self._add_text(tag, "\n".join(lines), self.logger.step)

    def _add_text(self, tag: str, text: str, step: int) -> None:
        """Log text as an indented block, which TensorBoard's Markdown leaves as it is."""
        self.logger.experiment.add_text(tag, indent(text, "    "), step)


def _cell(value: object) -> str:
    return (
        "-" if value is None else f"{value:.3f}" if isinstance(value, float) else " ".join(str(value).split())
    )
