"""`logger=wandb`: one W&B run for each run folder. It never prompts, and its faults never stop the training."""

import logging
import math
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import Logger, WandbLogger

from medcap.data.images import load_image
from medcap.errors import MedcapError
from medcap.runs.config import Config
from medcap.runs.folder import RunFolder
from medcap.runs.loggers.base import Tracker
from medcap.runs.loggers.content import final_scores, sample_rows
from medcap.runs.privacy import without_private_text
from medcap.runs.results import SplitResult

log = logging.getLogger(__name__)
THUMBNAIL = (256, 256)
TAG_LENGTH = 64
_SETTINGS = {
    # The terminal shows ids and captions, and W&B's metadata holds the command line, paths, host and user.
    "console": "off",
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
    "host": "",
    "program": "medcap.train",
    "save_code": False,
    "disable_code": True,
    "disable_git": True,
    "label_disable": True,
    "symlink": False,
    "silent": True,
    "init_timeout": 30,
    "finish_timeout": 300,  # By default it waits for ever if the network has gone.
}


class _Guarded(WandbLogger):
    """Lightning's logger, with steps and epochs counted from 1, and with faults that only warn."""

    def __init__(self, run: Any = None, score: str = "", folder: Path = Path()) -> None:
        super().__init__(save_dir=folder, experiment=run)
        self.opened, self.broken, self.score, self.best = run is not None, False, score, -math.inf
        self.step = self.first_step = run.step if run is not None else 0
        self.latest: dict[str, float] = {}

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        """Steps that a killed run sent after its last checkpoint are there already, and are not sent again."""
        self.step = self.step if step is None else step + 1
        self.latest |= metrics
        self._send({name: value for name, value in metrics.items() if name != "epoch"}, commit=False)

    def end_epoch(self, epoch: int) -> None:
        self._send({"epoch": epoch}, commit=True)
        with self.guard():
            self.note_best(epoch, self.latest)

    def _send(self, values: dict[str, Any], commit: bool) -> None:
        if not self.broken and self.step >= self.first_step:
            with self.guard():  # W&B drops values for a step that the user's own call has already closed.
                self.experiment.log(values, step=max(self.step, self.experiment.step), commit=commit)

    def note_best(self, epoch: int, values: Mapping[str, float]) -> None:
        if not self.broken and (score := values.get(f"val/{self.score}", -math.inf)) > self.best:
            self.best = score
            self.experiment.summary.update({f"best/{self.score}": score, "best/epoch": epoch})

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Survive any fault: Slurm's SIGTERM kills W&B's helper process too, before the checkpoint is written."""
        try:
            yield
        except Exception as error:
            if not self.broken:
                log.warning("W&B failed, and gets no more of this run; history.csv has it all. %r", error)
            self.broken = True


class WandbTracker(Tracker):
    def __init__(
        self,
        project: str,
        entity: str | None,
        group: str | None,
        tags: Sequence[str],
        offline: bool,
        samples: int,
        share_text: bool,
        share_images: bool,
    ) -> None:
        if samples < 0:
            raise MedcapError("logger.samples must be 0 or more.")
        if not isinstance(tags, list) or not all(0 < len(str(tag)) <= TAG_LENGTH for tag in tags):
            raise MedcapError(
                f"logger.tags must be a list such as [a,b], of 1 to {TAG_LENGTH} characters each."
            )
        if not 0 < len(project) <= 128 or set(project) & set("/\\#?%:"):
            raise MedcapError(
                f"logger.project={project} is not valid. Give a short name with none of / \\ # ? % :"
            )
        self.project, self.entity, self.group, self.tags = project, entity, group, [str(tag) for tag in tags]
        self.offline, self.samples = offline, samples
        self.share_text, self.share_images = share_text, share_images
        self.logger = _Guarded()

    def start(self, run: RunFolder, config: Config) -> list[Logger]:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # An error's text can quote the data.
        self._folder = run
        with self.logger.guard():
            self.logger = _Guarded(self._connect(run.read_config()), config["select"], run.path)
            self.logger.experiment.define_metric("epoch", hidden=True)
            for section in ("val", "encoder"):
                self.logger.experiment.define_metric(f"{section}/*", step_metric="epoch")
            for row in run.read_history() if run.history_file.is_file() else ():
                self.logger.note_best(int(row["epoch"]), row)
        return [self.logger] if self.logger.opened else []

    def report(self, results: dict[str, SplitResult]) -> None:
        import wandb

        if self.logger.broken:
            return
        with self.logger.guard():
            self.logger.experiment.summary.update(final_scores(results))
            rows = []
            for record, row in sample_rows(next(iter(results.values())), self.samples, text=self.share_text):
                if self.share_images:
                    picture = load_image(record.images[0])
                    picture.thumbnail(THUMBNAIL)
                    picture.info.clear()
                    row["image"] = wandb.Image(picture)
                rows.append(row)
            if rows:
                table = wandb.Table(columns=list(rows[0]), data=[list(row.values()) for row in rows])
                self.logger.experiment.log({"samples/predictions": table})

    def finish(self, exit_code: int) -> None:
        import wandb

        with self.logger.guard():
            if self.logger.opened:
                offline = self.logger.experiment.offline
                self.logger.experiment.finish(exit_code=exit_code)
                if offline:
                    parts = sorted((self._folder.path / "wandb").glob("offline-run-*"))
                    log.info(
                        "Upload the W&B run later with: %s", shlex.join(["wandb", "sync", *map(str, parts)])
                    )
        with self.logger.guard():
            wandb.teardown(exit_code)  # Ends W&B's helper process, so that a sweep's next job starts afresh.

    def _connect(self, config: Config) -> Any:
        import wandb

        provenance, mode = config["provenance"], wandb.setup().settings.mode
        described = {
            "id": provenance["id"],
            "dir": str(self._folder.path),
            "project": self.project,
            "entity": self.entity,
            "name": self._folder.path.name,
            "group": self.group or provenance.get("sweep"),
            "job_type": "train",
            "tags": list(dict.fromkeys([*_tags(config), *self.tags])),
            "config": config if self.share_text else without_private_text(config),
            "settings": wandb.Settings(**_SETTINGS),
        }
        if mode == "disabled":
            return wandb.init(mode="disabled")
        if not self.offline and mode not in ("offline", "dryrun"):
            try:
                if wandb.login(prompt=False, verify=True):
                    run = wandb.init(**described, resume="allow", allow_val_change=True)
                    log.info("W&B run: %s", run.url)
                    return run
                log.warning("You are not logged in to W&B (wandb login), so this run is logged offline.")
            except (wandb.Error, OSError) as error:
                log.warning("W&B cannot be used (%s), so this run is logged offline.", error)
                wandb.teardown()
        return wandb.init(**described, mode="offline", resume="allow")


def _tags(config: Config) -> list[str]:
    parts = [(config[group] or {}).get("_target_", "") for group in ("data", "encoder", "schedule")]
    names = [config["name"], config["task"], *(target.rpartition(".")[2] for target in parts)]
    return [str(name)[:TAG_LENGTH] for name in names if name]
