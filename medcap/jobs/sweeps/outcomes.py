"""What became of each job. It travels in a file, because the job may run on another machine."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from medcap.formats.atomic import write_json
from medcap.targets import score_called

RECORDS = ".jobs"


@dataclass(frozen=True)
class Outcome:
    number: int
    folder: str
    settings: dict[str, str]
    """The values of the keys that the sweep varies."""
    status: str = "unfinished"
    """Then finished, failed or stopped. A job that was killed outright stays unfinished."""
    score: str = ""
    value: float | None = None
    baseline: float | None = None
    error: str = ""
    epoch: int | None = None
    """The epoch that `value` is from, if the model trains in epochs."""
    phase: str | None = None
    truth: str = ""
    """A digest of the ids and labels that `value` was scored on."""

    @property
    def merit(self) -> float:
        """The job's score, turned so that higher is always better. It is only for a job that has a value."""
        return score_called(self.score).merit(self.value or 0)

    def save(self, sweep: Path) -> None:
        write_json(sweep / RECORDS / f"{self.number}.json", asdict(self))


def read_outcomes(sweep: Path) -> list[Outcome]:
    found = (Outcome(**json.loads(path.read_bytes())) for path in (sweep / RECORDS).glob("*.json"))
    return sorted(found, key=lambda outcome: outcome.number)
