"""Runs a sweep's jobs, so that one's failure neither stops nor hides the others."""

import gc
import hashlib
import logging
import math
import os
import traceback
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import yaml
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from medcap.cli.command import command_line, messages
from medcap.cli.overrides import is_path_key
from medcap.config.compose import HYDRA_ERRORS, choices, resolved
from medcap.config.hydra_calls import environment
from medcap.config.privacy import without_private_text
from medcap.errors import MedcapError, listing
from medcap.formats.atomic import write_text
from medcap.inference.checkpoint import Checkpoint
from medcap.jobs.job import train
from medcap.jobs.processes import placement
from medcap.jobs.sweeps.folder import NAME_LENGTH, SweepRecord, claim, release
from medcap.jobs.sweeps.grid import Grid, Lacking, remove_keys, settings_of
from medcap.jobs.sweeps.outcomes import RECORDS, Outcome, read_outcomes
from medcap.jobs.sweeps.ranking import brief, report
from medcap.runs.folder import RunFolder, plain_name
from medcap.targets.files import read_saved
from medcap.training.stopping import Stopped, stopping_at_once

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepJob:
    """Hydra's task function. It returns the validation score, for sweepers that search."""

    folder: Path
    record: SweepRecord
    fixed: Sequence[str]
    earlier: Sequence[Outcome]
    """The jobs that an interrupted sweep had begun."""
    show: bool
    full_error: str | None
    lacking: Lacking
    first: Mapping[str, str] | None
    """The first job's settings, if the sweep runs every combination."""

    def __call__(self, composed: DictConfig) -> float:
        hydra = HydraConfig.get()
        values = settings_of(hydra.overrides.task)
        lacking = self.lacking.of(values)
        if self.first and any(values[key] != self.first[key] for key in lacking):
            with messages(always=self.show):
                log.info(
                    "\nJob %d would repeat an earlier one, as it has no %s.",
                    hydra.job.num,
                    listing(sorted(lacking)),
                )
            return math.nan
        remove_keys(composed, lacking)
        varied = {key: value for key, value in values.items() if key not in (*self.fixed, *lacking)}
        outcome = self._outcome(hydra.job.num, varied, hydra.sweep.subdir)
        with messages(always=self.show), environment("HYDRA_FULL_ERROR", self.full_error):
            log.info(
                "\nJob %d: %s", outcome.number, " ".join(f"{k}={v}" for k, v in outcome.settings.items())
            )
            if (
                outcome.status == "finished"
                and RunFolder(self.folder / outcome.folder).metrics_file.is_file()
            ):
                log.info("It has already finished.")
            else:
                outcome = self._attempt(composed, Outcome(outcome.number, outcome.folder, outcome.settings))
        if outcome.value is None and "max_failure_rate" in hydra.sweeper:
            raise MedcapError(outcome.error)  # This tells Optuna. It would stop Hydra's plain sweeper.
        return math.nan if outcome.value is None else outcome.value

    def _outcome(self, number: int, settings: dict[str, str], subdir: object) -> Outcome:
        """An earlier job with these settings, or a new one. A sweeper may come to them in another order."""
        if alike := [job for job in self.earlier if job.settings == settings]:
            return min(alike, key=lambda job: job.number != number)
        if self.earlier and number in (taken := {job.number for job in read_outcomes(self.folder)}):
            number = next(free for free in count() if free not in taken)
        return Outcome(number, _job_name(number, settings) if subdir == "." else str(subdir), settings)

    def _attempt(self, composed: DictConfig, outcome: Outcome) -> Outcome:
        self._note(outcome)
        try:
            outcome = self._train(composed, outcome)
        except Stopped:
            self._note(replace(outcome, status="stopped"))
            raise
        except Exception as error:
            known = isinstance(error, MedcapError) and self.full_error != "1"
            log.error("Job %d failed: %s", outcome.number, error if known else traceback.format_exc())
            outcome = replace(
                outcome, status="failed", error=f"{error}" if known else f"{type(error).__name__}: {error}"
            )
        self._note(outcome)
        gc.collect()  # A model and its trainer refer to each other, and would stay in memory beside the next.
        return outcome

    def _train(self, composed: DictConfig, outcome: Outcome) -> Outcome:
        run = RunFolder(self.folder / outcome.folder)
        if run.config_file.is_file() and any(job.folder == outcome.folder for job in self.earlier):
            train(config := run.read_config(), run, in_sweep=True, show=self.show)
        else:
            provenance = {
                "sweep": self.record.group,
                "command": command_line("train", *self.record.arguments),
            }
            config = {**resolved(composed, str(run.path)), "provenance": provenance}
            train(config, in_sweep=True, show=self.show)
        score, metrics = config["select"], run.read_metrics()["val"]
        if metrics.get(score) is None:
            raise MedcapError(f"No validation image counts for {score}. Choose another select=.")
        outcome = replace(
            outcome, score=score, value=metrics[score], baseline=metrics.get(f"{score}_baseline")
        )
        about, (records, _) = Checkpoint.peek(run.path).about, read_saved(run.path, "val", config["task"])
        truth = about.targets().score(score).truth
        truths = ((record.id, sorted(truth(record) or ())) for record in records)
        digest = hashlib.sha256(ascii(sorted(map(ascii, truths))).encode()).hexdigest()[:16]
        return replace(outcome, status="finished", epoch=about.epoch, phase=about.phase, truth=digest)

    def _note(self, outcome: Outcome) -> None:
        if (place := placement()) is None or place.rank == 0:
            outcome.save(self.folder)


def _job_name(number: int, settings: dict[str, str]) -> str:
    """A job's folder name. Paths and column names stay out of it, because it names the W&B run too."""
    words = [
        f"{key.rpartition('.')[2]}-{brief(value)}"
        for key, value in settings.items()
        if without_private_text(value, key) == value
        or (not is_path_key(key) and value.replace(".", "").isdigit())
    ]
    return plain_name("_".join([f"{number:02}", *words]))[:NAME_LENGTH].rstrip(".")


def run_jobs(
    grid: Grid, arguments: Sequence[str], resumed: Path | None = None, *, show: bool
) -> tuple[Path, bool]:
    """Run the jobs that have not finished. Returns the folder, and whether all did. A signal raises `Stopped`."""
    if placement() is not None:
        raise MedcapError(
            "Under torchrun or srun, every process would run the whole sweep. Start it once: with trainer=ddp "
            "each job starts its own processes, and hydra/launcher=slurm submits each job to Slurm."
        )
    list(grid.configs(only=choices(grid.config_dirs)))  # A choice that cannot work is refused before any job.
    folder, record = (resumed, SweepRecord.read(resumed)) if resumed else claim(grid, arguments)
    assert record is not None
    full_error, first = os.environ.get("HYDRA_FULL_ERROR"), None if grid.optuna else grid.first_settings
    job = SweepJob(folder, record, grid.fixed, read_outcomes(folder), show, full_error, grid.lacking, first)
    stopped, whole = None, False
    lock = ExitStack()
    lock.enter_context(RunFolder(folder / RECORDS).locked())
    try:
        with lock, stopping_at_once():
            grid.run(job, folder)
        whole = True
    except Stopped as stop:
        stopped = stop
    except Exception as error:  # From a sweeper or a launcher: the jobs that did run are still reported.
        if not (outcomes := read_outcomes(folder)):
            release(folder)
            if isinstance(error, HYDRA_ERRORS):
                list(grid.configs())  # It names the job that cannot be composed.
            raise MedcapError(f"The sweep could not start: {error}") from error
        # Optuna's grid sampler ends its study with this error when the last trial has failed.
        if whole := grid.optuna and "`Study.stop`" in str(error):
            _write_best_trial(folder, outcomes)
        else:
            log.error("The sweep ended early: %s", error)
    outcomes = read_outcomes(folder)
    report(
        folder,
        outcomes,
        list(dict.fromkeys([*grid.varied, *(k for o in outcomes for k in o.settings)])),
        show,
    )
    for outcome in (unfinished := [outcome for outcome in outcomes if outcome.status != "finished"]):
        log.error("Job %s %s. %s", outcome.folder, outcome.status, outcome.error)
    if stopped:
        log.warning(
            "The sweep was stopped by %s. Go on with: %s", stopped, command_line("train", resume=folder)
        )
        raise stopped
    replace(record, finished=whole and not unfinished).save(folder)
    return folder, whole and not unfinished


def _write_best_trial(folder: Path, outcomes: Sequence[Outcome]) -> None:
    if scored := [outcome for outcome in outcomes if outcome.value is not None]:
        best = max(scored, key=lambda outcome: outcome.merit)
        params = {key: yaml.safe_load(value) for key, value in best.settings.items()}
        content = {"name": "optuna", "best_params": params, "best_value": best.value}
        write_text(folder / "optimization_results.yaml", yaml.safe_dump(content, sort_keys=False))
