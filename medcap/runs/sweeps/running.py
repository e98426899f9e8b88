"""Runs a sweep's jobs, so that one's failure neither stops nor hides the others."""

import gc
import logging
import math
import shutil
import traceback
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from medcap.cli.command import command_line
from medcap.cli.overrides import is_path_key
from medcap.errors import MedcapError
from medcap.formats.atomic import write_text
from medcap.runs.config import compose_config
from medcap.runs.folder import RunFolder, default_name, fresh_folder, plain_name, slurm_job, was_requeued
from medcap.runs.launch import launch
from medcap.runs.privacy import without_private_text
from medcap.runs.processes import placement
from medcap.runs.sweeps.grid import HYDRA_ERRORS, Grid
from medcap.runs.sweeps.outcomes import RECORDS, Outcome, read_outcomes
from medcap.runs.sweeps.ranking import brief, report
from medcap.training.stopping import Stopped, stopping_at_once

log = logging.getLogger(__name__)
NAME_LENGTH = 80


@dataclass(frozen=True)
class SweepJob:
    """Hydra's task function. It returns the validation score, for sweepers that search."""

    folder: Path
    group: str
    varied: Sequence[str]
    config_dirs: Sequence[Path]

    def __call__(self, composed: DictConfig) -> float:
        hydra = HydraConfig.get()
        overrides = list(hydra.overrides.task)
        parsed = OverridesParser.create().parse_overrides(overrides)
        values = {o.key_or_group: "null" if o.value() is None else str(o.value()) for o in parsed}
        settings = {key: values[key] for key in self.varied}
        name = _job_name(hydra.job.num, settings) if hydra.sweep.subdir == "." else hydra.sweep.subdir
        outcome = Outcome(hydra.job.num, str(name), settings)
        log.info(
            "\nJob %d: %s", outcome.number, " ".join(f"{key}={value}" for key, value in settings.items())
        )
        self._note(outcome)
        try:
            outcome = self._train(overrides, outcome)
        except Stopped:
            self._note(replace(outcome, status="stopped"))
            raise
        except Exception as error:
            known = isinstance(error, MedcapError)
            log.error("Job %d failed: %s", outcome.number, error if known else traceback.format_exc())
            reason = str(error) if known else f"{type(error).__name__}: {error}"
            outcome = replace(outcome, status="failed", error=reason)
        self._note(outcome)
        gc.collect()  # A model and its trainer refer to each other, and would stay in memory beside the next.
        if outcome.value is None and "max_failure_rate" in hydra.sweeper:
            raise MedcapError(outcome.error)  # This tells Optuna. It would stop Hydra's plain sweeper.
        return math.nan if outcome.value is None else outcome.value

    def _train(self, overrides: Sequence[str], outcome: Outcome) -> Outcome:
        config = compose_config(overrides, self.config_dirs)
        config |= {"out": str(self.folder / outcome.folder), "provenance": {"sweep": self.group}}
        run, code = launch(config, in_sweep=True)
        if code:
            raise MedcapError(f"Its processes ended with exit code {code}. See {run.path / 'train.log'}.")
        score, metrics = config["select"], run.read_metrics()["val"]
        if metrics[score] is None:
            raise MedcapError(f"No validation image counts for {score}. Choose another select=.")
        baseline = metrics.get(f"{score}_baseline")
        return replace(outcome, status="finished", score=score, value=metrics[score], baseline=baseline)

    def _note(self, outcome: Outcome) -> None:
        if (place := placement()) is None or place.rank == 0:
            outcome.save(self.folder)


def _job_name(number: int, settings: dict[str, str]) -> str:
    """Paths and column names stay out of it, because it names the W&B run too."""
    words = [
        f"{key.rpartition('.')[2]}-{brief(value)}"
        for key, value in settings.items()
        if without_private_text(value, key) == value
        or (not is_path_key(key) and value.replace(".", "").isdigit())
    ]
    return plain_name("_".join([f"{number:02}", *words]))[:NAME_LENGTH].rstrip(".")


def run_sweep(grid: Grid) -> int:
    if placement() is not None:
        raise MedcapError(
            "Under torchrun or srun, every process would run the whole sweep. Start it once: with trainer=ddp "
            "each job starts its own processes, and hydra/launcher=slurm submits each job to Slurm."
        )
    folder, group = _claim(grid)
    code = 0
    try:
        with stopping_at_once():
            grid.run(SweepJob(folder, group, grid.varied, grid.config_dirs), folder)
    except Stopped as stop:
        log.warning("The sweep was stopped by %s. No later job was started.", stop)
        code = stop.exit_code
    except Exception as error:  # From a sweeper or a launcher: the jobs that did run are still reported.
        if not read_outcomes(folder):
            _release(folder)
            if isinstance(error, HYDRA_ERRORS):
                list(grid.configs())  # It names the job that cannot be composed.
            raise MedcapError(f"The sweep could not start: {error}") from error
        log.error("The sweep ended early: %s", error)
        code = 1
    outcomes = read_outcomes(folder)
    report(folder, outcomes, grid.varied)
    for job in (job for job in outcomes if job.status != "finished"):
        run = RunFolder(folder / job.folder)
        resumable = not job.error and run.config_file.is_file()
        hint = f"Go on with: {command_line('train', resume=run.path)}" if resumable else job.error
        log.error("Job %s %s. %s", job.folder, job.status, hint)
        code = code or 1
    return code


def _release(folder: Path) -> None:
    """Let the mended command use this folder. What a started job logged through submitit is kept."""
    (folder / "multirun.yaml").unlink(missing_ok=True)
    shutil.rmtree(folder / RECORDS)
    if not any(folder.glob(".submitit/**/*_log.*")):
        shutil.rmtree(folder / ".submitit", ignore_errors=True)


def _claim(grid: Grid) -> tuple[Path, str]:
    """The sweep's folder, and the name of its W&B group. A sweep that Slurm requeued takes up its own again."""
    settings = {**grid.first, "name": f"sweep-{grid.first['name']}", "varied": grid.varied}
    job, folder = slurm_job(settings), grid.out or Path("outputs", default_name(settings)).absolute()
    marker = folder / RECORDS / "group"
    if was_requeued() and marker.is_file() and (group := marker.read_text("utf-8")).endswith(f"-{job}"):
        return folder, group
    if grid.out is None:
        folder = fresh_folder(folder.parent, folder.name)
    used = MedcapError(
        f"{folder} is not an empty folder, and medcap never overwrites a run. Choose another out=."
    )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise used
    try:
        (folder / RECORDS).mkdir(parents=True)  # Of two commands that start together, one wins.
    except FileExistsError:
        raise used from None
    group = f"{plain_name(folder.name)[:NAME_LENGTH]}-{job or uuid.uuid4().hex[:6]}"
    write_text(folder / RECORDS / "group", group)
    return folder, group
