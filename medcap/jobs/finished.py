"""What `api.train` returns: a finished run or sweep, read from its folder."""

from dataclasses import dataclass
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


@dataclass(frozen=True)
class Sweep:
    """A finished sweep: a folder that holds one run for each job.

    Args:
        path: The sweep folder.
        complete: False if a job failed. `jobs` says which, and why.
    """

    path: Path
    complete: bool

    @property
    def jobs(self) -> list[Outcome]:
        """Each job's settings and result, including the jobs that failed and why they did."""
        return read_outcomes(self.path)

    @property
    def runs(self) -> list[Run]:
        """The runs of the jobs that finished, with the best validation score first."""
        finished = [job for job in self.jobs if job.value is not None]
        return [Run(self.path / job.folder) for job in sorted(finished, key=lambda job: -job.merit)]
