"""Lightning's W&B logger, with steps and epochs counted from 1, and with faults that only warn."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import WandbLogger

from medcap.runs.loggers.content import Row, phase_curves
from medcap.runs.loggers.disclosure import Disclosure
from medcap.targets import score_called

log = logging.getLogger(__name__)


class GuardedLogger(WandbLogger):
    """A W&B logger whose failures do not stop training. With no `run`, it stands for one that could not be opened."""

    def __init__(
        self, run: Any = None, score: str = "", folder: Path = Path(), shown: Disclosure | None = None
    ) -> None:
        super().__init__(save_dir=folder, experiment=run)
        self.opened, self.broken, self.score, self.shown = (
            run is not None,
            False,
            score,
            shown or Disclosure(),
        )
        self.step = self.first_step = run.step if run is not None else 0

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        self.step = self.step if step is None else step + 1
        self.send({name: value for name, value in metrics.items() if name != "epoch"})

    def end_epoch(self, history: Sequence[Row]) -> None:
        if self.broken:
            return
        with self.guard():
            self.send({"epoch": history[-1]["epoch"], **self._phase_charts(history)}, commit=True)
            self.summarise_epochs(history)

    def _phase_charts(self, history: Sequence[Row]) -> dict[str, Any]:
        """W&B cannot mark a place on a curve, so these charts have a line for each phase."""
        import wandb

        charts = {}
        for chart, key in phase_curves(self.score).items():
            name = self.shown.key(key)
            if points := [
                {"epoch": row["epoch"], "value": row[key], "phase": row["phase"]}
                for row in history
                if key in row
            ]:
                table = self.table(f"{chart}_table", points)
                charts[chart] = wandb.plot.line(table, "epoch", "value", "phase", f"{name} by phase")
        return charts

    def table(self, key: str, rows: Sequence[Row]) -> Any:
        """A table to log under `key`, as a plain file of the run.

        W&B would otherwise make an artifact of it. An artifact records the local path to its files, so that path
        would be sent, and a copy of an offline run could not upload them.
        """
        import wandb

        table = wandb.Table(columns=list(rows[0]), data=[list(row.values()) for row in rows])
        table.bind_to_run(self.experiment, key, self.step)
        return table

    def send(self, values: Mapping[str, Any], *, commit: bool = False) -> None:
        """Log values to W&B, except at steps that a killed run already sent after its last checkpoint."""
        if not self.broken and self.step >= self.first_step:
            with self.guard():  # W&B drops values for a step that the user's own call has already closed.
                step = max(self.step, self.experiment.step)
                self.experiment.log(self._named(values), step=step, commit=commit)

    def summarise(self, values: Mapping[str, Any]) -> None:
        if not self.broken:
            self.experiment.summary.update(self._named(values))

    def summarise_epochs(self, history: Sequence[Row]) -> None:
        key, merit = f"val/{self.score}", score_called(self.score).merit
        if best := max((row for row in history if key in row), key=lambda row: merit(row[key]), default=None):
            found = {self.score: best[key], "epoch": int(best["epoch"]), "phase": best["phase"]}
            self.summarise({f"best/{name}": value for name, value in found.items()})

    def _named(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {self.shown.key(name): value for name, value in values.items()}

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Survive any fault: Slurm's SIGTERM kills W&B's helper process too, before the checkpoint is written."""
        try:
            yield
        except Exception as error:
            if not self.broken:
                log.warning("W&B failed, and gets no more of this run; history.csv has it all. %r", error)
            self.broken = True
