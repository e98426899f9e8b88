"""`logger=wandb`: one W&B run for each run folder. It never prompts, and its faults never stop the training."""

import logging
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pytorch_lightning.loggers import Logger

from medcap.data.images import load_image
from medcap.errors import MedcapError
from medcap.runs.config import Config
from medcap.runs.folder import RunFolder
from medcap.runs.loggers.base import Tracker
from medcap.runs.loggers.content import final_scores, sample_rows
from medcap.runs.loggers.relay import Relay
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
        self._run: Any = None
        self._broken = False

    def start(self, run: RunFolder, config: Config) -> list[Logger]:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # An error's text can quote the data.
        self._folder, self._score = run, config["select"]
        with self._guard():
            self._run = self._connect(run.read_config())
            self._first_step = self._run.step
            self._run.define_metric("epoch", hidden=True)
            for section in ("val", "encoder"):
                self._run.define_metric(f"{section}/*", step_metric="epoch")
            self._best = float("-inf")
            for row in run.read_history() if run.history_file.is_file() else ():
                self._note_best(int(row["epoch"]), row[f"val/{self._score}"])
        return [Relay(self._send)]

    def report(self, results: dict[str, SplitResult]) -> None:
        import wandb

        if self._broken:
            return
        with self._guard():
            self._run.summary.update(final_scores(results))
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
                self._run.log({"samples/predictions": table})

    def finish(self, exit_code: int) -> None:
        import wandb

        with self._guard():
            if self._run is not None:
                offline = self._run.offline
                self._run.finish(exit_code=exit_code)
                if offline:
                    parts = sorted((self._folder.path / "wandb").glob("offline-run-*"))
                    log.info(
                        "Upload the W&B run later with: %s", shlex.join(["wandb", "sync", *map(str, parts)])
                    )
        with self._guard():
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

    def _send(self, values: Mapping[str, float], step: int) -> None:
        """Steps that a killed run sent after its last checkpoint are there already."""
        if self._broken or step < self._first_step:
            return
        with self._guard():
            self._run.log(dict(values), step=step, commit="epoch" in values)
            if "epoch" in values:
                self._note_best(int(values["epoch"]), values[f"val/{self._score}"])

    def _note_best(self, epoch: int, score: float) -> None:
        if score > self._best:
            self._best = score
            self._run.summary.update({f"best/{self._score}": score, "best/epoch": epoch})

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """Slurm's SIGTERM kills W&B's helper process too, and the checkpoint must still be written."""
        try:
            yield
        except Exception as error:
            if not self._broken:
                log.warning("W&B failed, and gets no more of this run; history.csv has it all. %r", error)
            self._broken = True


def _tags(config: Config) -> list[str]:
    parts = [(config[group] or {}).get("_target_", "") for group in ("data", "encoder", "schedule")]
    names = [config["name"], config["task"], *(target.rpartition(".")[2] for target in parts)]
    return [str(name)[:TAG_LENGTH] for name in names if name]
