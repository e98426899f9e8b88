"""The run folder: its files, its name, and the rule that a run is never overwritten."""

from __future__ import annotations

import csv
import hashlib
import json
import logging
import os
import platform
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from medcap.cli.command import command_line
from medcap.config.stored_data import as_it_was_read
from medcap.data.cache_home import cache_home
from medcap.data.kept_table import keep_copy, with_kept_copy
from medcap.errors import MedcapError
from medcap.formats.atomic import PARTIAL_SUFFIX, write_text
from medcap.outputs import Outputs
from medcap.permissions import closed_bits
from medcap.version import __version__

FORMAT_VERSION = 3
PACKAGES = ("torch", "pytorch-lightning", "torchvision", "timm", "hydra-core", "numpy", "pillow")


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Ignore a failed write to the log.

        A full disk would otherwise print a traceback for each line. The next checkpoint reports it.
        """


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config_file(self) -> Path:
        return self.path / "config.yaml"

    @property
    def metrics_file(self) -> Path:
        return self.path / "metrics.json"

    @property
    def history_file(self) -> Path:
        return self.path / "history.csv"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def log_file(self) -> Path:
        return self.path / "train.log"

    @property
    def last(self) -> Path:
        return self.checkpoints / "last.ckpt"

    @classmethod
    def create(cls, config: dict[str, Any], fingerprint: str, *, private: bool = True) -> RunFolder:
        """Claim `config["out"]`, or a new folder under `outputs/`, and save the config there.

        A `private` folder is closed to other users. If it is already there, the files in it are.
        """
        if config["out"] is None:
            folder = fresh_folder(Path("outputs").absolute(), default_name(config), private=private)
        else:
            folder = Path(config["out"])
            refuse_used(folder)
            folder.parent.mkdir(parents=True, exist_ok=True)
            folder.mkdir(0o777 & ~(closed_bits(folder.parent) * private), exist_ok=True)
        run = cls(folder)
        try:  # Of two commands that start together, one wins.
            run.config_file.touch(0o666 & ~(closed_bits(folder) * private), exist_ok=False)
        except FileExistsError:
            refuse_used(folder)
        versions = {"medcap": __version__, "python": platform.python_version()}
        provenance = {
            **config.get("provenance", {}),
            "format": FORMAT_VERSION,
            "id": uuid.uuid4().hex[:12],
            "data_fingerprint": fingerprint,
            "versions": versions | {name: metadata.version(name) for name in PACKAGES},
            "slurm_job": slurm_job(config),
            "git": _git_state(),
        }
        try:
            if "sweep" in provenance:  # For the jobs that have not begun.
                keep_copy(config["data"], folder.parent)
            data = keep_copy(config["data"], folder)
            run.write_config({**config, "data": data, "out": str(folder), "provenance": provenance})
        except BaseException:  # An empty claim could be neither resumed nor used again.
            run.config_file.unlink()
            raise
        return run

    @classmethod
    def requeued(cls, config: dict[str, Any]) -> RunFolder | None:
        """The run that this same command began before Slurm requeued its job."""
        if (job := slurm_job(config)) is None or not was_requeued():
            return None
        run = cls(Path(config["out"] or Path("outputs", default_name(config))).absolute())
        return (
            run if run.config_file.is_file() and run.read_config()["provenance"]["slurm_job"] == job else None
        )

    def write_config(self, config: dict[str, Any]) -> None:
        write_text(self.config_file, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    def read_config(self) -> dict[str, Any]:
        """The saved config, in today's format. It is plain YAML: nothing in it is interpolated."""
        try:
            config = yaml.safe_load(self.config_file.read_text(encoding="utf-8"))
            version = int(config["provenance"]["format"])
        except (FileNotFoundError, NotADirectoryError):
            remedy = "In a sweep, name one job's folder."
            if (self.path / "model.safetensors").is_file():
                remedy = "To train on from an export, start a new run with init.model= or init.encoder=."
            raise MedcapError(f"{self.path} is not a run folder: it has no config.yaml. {remedy}") from None
        except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
            raise MedcapError(
                f"{self.config_file} is damaged, or is not a config that medcap.train saved."
            ) from error
        if version > FORMAT_VERSION:
            raise MedcapError(
                f"{self.path} has format {version}, which is newer than this medcap. Upgrade medcap."
            )
        return with_later_keys(config) | {"data": with_kept_copy(as_it_was_read(config["data"]), self.path)}

    def read_metrics(self) -> dict[str, dict[str, Any]]:
        return dict(json.loads(self.metrics_file.read_text(encoding="utf-8")))

    def read_history(self) -> list[dict[str, Any]]:
        """A row for each epoch: its phase, and numbers by name."""
        try:
            with self.history_file.open(encoding="utf-8-sig", newline="") as file:
                return [
                    {"phase": row.pop("phase"), "epoch": float(row.pop("epoch"))}
                    | {key: float(cell) for key, cell in row.items() if cell}
                    for row in csv.DictReader(file)
                ]
        except (KeyError, TypeError, ValueError, csv.Error):
            raise MedcapError(f"{self.history_file} is not as medcap.train wrote it. Restore it.") from None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out. The lock dies with its process, so a killed run can be resumed at once."""
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise MedcapError(
                f"{self.path} is being trained by another process. Stop that one first."
            ) from None
        with lock:
            for litter in self.path.rglob(f".*{PARTIAL_SUFFIX}"):
                litter.unlink(missing_ok=True)
            yield

    @contextmanager
    def logging(self) -> Iterator[None]:
        handler = _LogFile(self.log_file, encoding="utf-8", errors="backslashreplace")
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        logging.getLogger("medcap").addHandler(handler)
        try:
            yield
        except BaseException as error:  # The command tells the terminal; the file should say why it ends.
            if not getattr(error, "shown", False):
                handler.handle(
                    logging.makeLogRecord({"levelname": "ERROR", "msg": f"{type(error).__name__}: {error}"})
                )
            raise
        finally:
            logging.getLogger("medcap").removeHandler(handler)
            with suppress(OSError):
                handler.close()


def with_later_keys(config: dict[str, Any]) -> dict[str, Any]:
    """A saved config in today's format. Format 1 had no callbacks, no scheduler and no Trainer class.

    It also kept its tracker in `medcap.app`.
    """
    later = {"callbacks": config.get("callbacks") or {}, "lr_scheduler": config.get("lr_scheduler")}
    trainer = {"_target_": "pytorch_lightning.Trainer", "timeout_minutes": 30, **config["trainer"]}
    if (tracker := str((config.get("logger") or {}).get("_target_"))).startswith("medcap.app."):
        later["logger"] = config["logger"] | {"_target_": tracker.replace("medcap.app.", "medcap.runs.")}
    return {**config, **later, "trainer": trainer}


def _git_state() -> dict[str, Any] | None:
    """The working folder's commit, and whether a tracked file had changed or a Python file was untracked."""

    def git(*words: str) -> str:
        return subprocess.check_output(
            ["git", "--no-optional-locks", *words], stderr=subprocess.DEVNULL
        ).decode("latin-1")

    try:
        changes = git("status", "--porcelain", "-uno") + git(
            "ls-files", "--others", "--exclude-standard", ":/*.py"
        )
        return {"commit": git("rev-parse", "HEAD").strip(), "dirty": bool(changes)}
    except (OSError, subprocess.CalledProcessError):
        return None


def refuse_used(folder: Path) -> None:
    if (folder / "config.yaml").exists():
        raise MedcapError(
            f"{folder} already holds a run, and medcap never overwrites one. "
            f"Choose another out=, or go on with it: {command_line('train', resume=folder)}"
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise MedcapError(f"{folder} exists and is not an empty folder. Choose another out=.")


def guard_run_folder(out: str | Path | None, cache_dir: str | Path | None) -> None:
    """Refuse a place that cannot hold a run. That the folder is new or empty is checked as it is claimed."""
    Outputs((), cache_home(cache_dir)).folder(None if out is None else Path(out))


def fresh_folder(parent: Path, name: str, *, private: bool = False) -> Path:
    """Make `parent/name`, or the first free of `name-2`, `name-3` and so on."""
    parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        folder = parent / (name if number == 1 else f"{name}-{number}")
        try:
            folder.mkdir(0o777 & ~(closed_bits(parent) * private))
        except FileExistsError:
            continue
        break
    return folder


def default_name(config: dict[str, Any]) -> str:
    job = slurm_job(config)
    when = f"slurm-{job}" if job else datetime.now().strftime("%Y%m%d-%H%M%S")
    return f"{when}-{plain_name(str(config['name']))}"


def plain_name(text: str) -> str:
    return "".join(char if char.isalnum() or char in "._-" else "_" for char in text)


def was_requeued() -> bool:
    return os.environ.get("SLURM_RESTART_COUNT", "0") != "0"


def slurm_job(config: dict[str, Any]) -> str | None:
    """A name for this Slurm job and this config together, or None outside Slurm.

    The job's id alone is not enough, because its script may train several runs.
    """
    if "SLURM_JOB_ID" not in os.environ:
        return None
    settings = hashlib.sha256(json.dumps(config, sort_keys=True).encode()).hexdigest()[:8]
    return f"{os.environ['SLURM_JOB_ID']}-{settings}"
