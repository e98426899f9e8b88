"""`logger=wandb`: one W&B run for each run folder. It never prompts, and its faults never stop the training."""

import logging
import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from pytorch_lightning.loggers import Logger

from medcap.config.compose import Config
from medcap.config.hydra_calls import environment
from medcap.config.privacy import without_private_text
from medcap.contracts import Corpus
from medcap.errors import MedcapError
from medcap.formats.tables import write_table
from medcap.inference import Predictor
from medcap.inference.checkpoint import BEST, Checkpoint
from medcap.runs.folder import RunFolder
from medcap.runs.loggers.base import Tracker
from medcap.runs.loggers.content import Row, Samples, final_scores, label_rows
from medcap.runs.loggers.disclosure import Disclosure
from medcap.runs.loggers.wandb_logger import GuardedLogger
from medcap.runs.scored import Scored

log = logging.getLogger(__name__)
TAG_LENGTH = 64
NAMES = "wandb_names.csv"
"""The key to the stand-ins that W&B got. It lies outside the folder that is uploaded."""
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
        share_images: bool | None,
        share_checkpoint: bool = False,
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
        self.share_text, self.share_images, self.share_checkpoint = share_text, share_images, share_checkpoint
        self.logger, self._staging = GuardedLogger(), ExitStack()

    def check(self, predictor: Predictor) -> None:
        if self.share_checkpoint and predictor.holds_training_data and not self.share_text:
            raise MedcapError(
                "This model's checkpoint holds the training images' ids and their labels or captions. To send those "
                "to W&B, add logger.share_text=true. Otherwise leave logger.share_checkpoint out."
            )

    def start(self, run: RunFolder, config: Config, corpus: Corpus) -> list[Logger]:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # An error's text can quote the data.
        # Until they are uploaded, W&B keeps artifacts in this folder, which by default is in the home.
        self._staging.enter_context(environment("WANDB_DATA_DIR", str(run.path / "wandb")))
        self._folder = run
        self.shown = Disclosure.of(config, corpus, text=self.share_text, images=self.share_images)
        if names := self.shown.stand_ins():
            write_table(run.path / NAMES, ("Sent", "Name"), names)
        with self.logger.guard():
            self.logger = GuardedLogger(self._open(run.read_config()), config["select"], run.path, self.shown)
            self.logger.experiment.define_metric("epoch", hidden=True)
            for section in ("val", "encoder"):
                self.logger.experiment.define_metric(f"{section}/*", step_metric="epoch")
            self.logger.summarise_epochs(run.read_history() if run.history_file.is_file() else ())
        return [self.logger] if self.logger.opened else []

    def show_samples(self, epoch: int, samples: Samples) -> None:
        if self.logger.broken:
            return
        with self.logger.guard():
            rows = [{"epoch": epoch, **row} for row in samples.rows(self.shown)]
            tables = self._tables({"samples/by_epoch": rows})
            self.logger.send(tables | self._pictures(samples, f"epoch {epoch}, "))

    def report(self, results: dict[str, Scored]) -> None:
        if self.logger.broken:
            return
        result = next(iter(results.values()))
        samples, labels = Samples.of(result, self.samples), label_rows(result, self.shown)
        with self.logger.guard():
            self.logger.summarise(final_scores(results))
            values = self._tables({"samples/predictions": samples.rows(self.shown), "labels/scores": labels})
            if not self._folder.history_file.is_file():  # A model that has no epochs has shown none yet.
                values |= self._pictures(samples)
            if values:
                self.logger.experiment.log(values)
            if self.share_checkpoint:
                self._send_checkpoint()

    def _tables(self, tables: Mapping[str, Sequence[Row]]) -> Row:
        return {key: self.logger.table(key, rows) for key, rows in tables.items() if rows}

    def _pictures(self, samples: Samples, when: str = "") -> Row:
        import wandb

        pictures = [
            wandb.Image(picture, caption=f"{when}row {row}", file_type="jpg")
            for row, picture in samples.pictures(self.shown)
        ]
        return {"samples/maps": pictures} if pictures else {}

    def _send_checkpoint(self) -> None:
        import wandb

        run, about = self.logger.experiment, Checkpoint.peek(self._folder.path).about
        artifact = wandb.Artifact(
            f"model-{run.id}", "model", metadata={"epoch": about.epoch, "phase": about.phase}
        )
        artifact.add_file(str(self._folder.path / BEST), skip_cache=True)
        run.log_artifact(artifact, aliases=["best"])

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
        with self._staging, self.logger.guard():
            wandb.teardown(exit_code)  # Ends W&B's helper process, so that a sweep's next job starts afresh.

    def _open(self, config: Config) -> Any:
        """Open the W&B run.

        `wandb agent` chooses a run's id and project itself. They are saved, so that `resume=` finds that run.
        """
        run = self._connect(config)
        if run.sweep_id:
            place = {"id": run.id, "project": run.project, "entity": run.entity or None}
            self._folder.write_config({**config, "provenance": config["provenance"] | {"wandb": place}})
        return run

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
            **provenance.get("wandb", {}),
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
