"""A sweep's folder: claiming a new one, or taking up one that the same command left unfinished."""

from __future__ import annotations

import json
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from medcap.data import PUBLIC_SOURCES
from medcap.errors import MedcapError
from medcap.formats.atomic import write_json
from medcap.jobs.sweeps.grid import Grid
from medcap.jobs.sweeps.outcomes import RECORDS
from medcap.permissions import closed_bits
from medcap.runs.folder import (
    default_name,
    fresh_folder,
    guard_run_folder,
    plain_name,
    slurm_job,
    was_requeued,
)

NAME_LENGTH = 80
_RECORD = Path(RECORDS, "sweep")


@dataclass(frozen=True)
class SweepRecord:
    arguments: list[str]
    working_folder: str
    group: str
    """The name of its W&B group."""
    finished: bool = False
    format: int = 1

    @classmethod
    def read(cls, folder: Path) -> SweepRecord | None:
        if not (folder / _RECORD).is_file():
            return None
        try:
            return cls(**json.loads((folder / _RECORD).read_bytes()))
        except (ValueError, TypeError) as error:
            raise MedcapError(
                f"{folder / _RECORD} is damaged, or from a later medcap. Resume each job alone."
            ) from error

    def save(self, folder: Path) -> None:
        write_json(folder / _RECORD, asdict(self))


def claim(grid: Grid, arguments: Sequence[str]) -> tuple[Path, SweepRecord]:
    settings = {**grid.first, "name": f"sweep-{grid.first['name']}", "varied": grid.varied}
    job, folder = slurm_job(settings), grid.out or Path("outputs", default_name(settings)).absolute()
    guard_run_folder(folder, settings["cache_dir"])
    record = SweepRecord.read(folder)
    again = record and (record.arguments, record.working_folder) == (list(arguments), str(Path.cwd()))
    if record and again and (was_requeued() or (grid.out and not record.finished)):
        return folder, record
    private = settings["data"]["_target_"] not in PUBLIC_SOURCES or "data" in grid.varied
    if grid.out is None:
        folder = fresh_folder(folder.parent, folder.name, private=private)
    hint = f", or go on with that sweep: resume={folder}" if record and not record.finished else "."
    used = MedcapError(
        f"{folder} is not an empty folder, and medcap never overwrites a run. Choose another out={hint}"
    )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise used
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        folder.mkdir(0o777 & ~(closed_bits(folder.parent) * private), exist_ok=True)
        (folder / RECORDS).mkdir()  # Of two commands that start together, one wins.
    except FileExistsError:
        raise used from None
    group = f"{plain_name(folder.name)[:NAME_LENGTH]}-{job or uuid.uuid4().hex[:6]}"
    record = SweepRecord(list(arguments), str(Path.cwd()), group)
    record.save(folder)
    return folder, record


def release(folder: Path) -> None:
    """Let the mended command use this folder. What a started job logged through submitit is kept."""
    (folder / "multirun.yaml").unlink(missing_ok=True)
    shutil.rmtree(folder / RECORDS)
    if not any(folder.glob(".submitit/**/*_log.*")):
        shutil.rmtree(folder / ".submitit", ignore_errors=True)
