"""What `api.train` returns: a finished run or sweep, read from its folder."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medcap.jobs.sweeps.outcomes import Outcome, read_outcomes
from medcap.runs.folder import RunFolder

if TYPE_CHECKING:
    from medcap.inference.model import Model


class Metrics(dict[str, Any]):
    """The content of `metrics.json`, by split. `metrics["f1"]` is short for that figure of the first split."""

    def __missing__(self, name: str) -> Any:
        return next(iter(self.values()))[name]


@dataclass(frozen=True)
class Run:
    """A finished training run, read from its folder. It can be passed wherever a path is expected.

    Args:
        path: The run folder.
    """

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def config(self) -> dict[str, Any]:
        """The settings that the run was trained with, from `config.yaml`."""
        return RunFolder(self.path).read_config()

    @property
    def metrics(self) -> Metrics:
        """The final scores by split, from `metrics.json`."""
        return Metrics(RunFolder(self.path).read_metrics())

    @property
    def history(self) -> list[dict[str, Any]]:
        """The rows of `history.csv`, one for each epoch. It is empty for a model that takes no gradient step."""
        folder = RunFolder(self.path)
        return folder.read_history() if folder.history_file.is_file() else []

    @cached_property
    def model(self) -> "Model":
        """The best checkpoint, loaded for prediction. It is trusted, because this process trained it."""
        from medcap.inference.model import Model

        return Model.load(self.path, trust=True)

    def _repr_html_(self) -> str:
        from medcap.analysis.notebook import cell_html
        from medcap.analysis.paper_tables import paper_tables
        from medcap.runs.results import SPLIT_NAMES

        tables = [
            replace(table, title=f"{SPLIT_NAMES[split]} scores")
            for split, metrics in self.metrics.items()
            for table in paper_tables(metrics, {}, {})
        ]
        return cell_html(f"Run {self.path.name}", tables)


@dataclass(frozen=True)
class Sweep:
    """A finished sweep: a folder that holds one run for each job. It can be passed wherever a path is expected.

    Args:
        path: The sweep folder.
        complete: False if a job failed. `jobs` says which, and why.
    """

    path: Path
    complete: bool

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def jobs(self) -> list[Outcome]:
        """Each job's settings and result, including the jobs that failed and why they did."""
        return read_outcomes(self.path)

    @property
    def runs(self) -> list[Run]:
        """The runs of the jobs that finished, with the best validation score first."""
        finished = [job for job in self.jobs if job.value is not None]
        return [Run(self.path / job.folder) for job in sorted(finished, key=lambda job: -job.merit)]

    def _repr_html_(self) -> str:
        from medcap.analysis.notebook import cell_html
        from medcap.analysis.paper_tables import Column, PaperTable

        jobs = self.jobs
        keys = dict.fromkeys(key for job in jobs for key in job.settings)
        columns = (
            Column("folder", "Job"),
            *(Column(f"={key}", key) for key in keys),
            Column("status", "Status"),
            Column("score", "Score"),
            Column("value", "Value", "number"),
            Column("baseline", "Image-blind", "number"),
        )
        rows = [vars(job) | {f"={key}": value for key, value in job.settings.items()} for job in jobs]
        errors = [f"{job.folder}: {job.error}" for job in jobs if job.error]
        return cell_html(
            f"Sweep {self.path.name}", [PaperTable("jobs", "Validation scores", "", columns, rows)], errors
        )
