"""One training job, as each of its processes runs it: from checked data to the files of the run folder."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import torch
from pytorch_lightning.loggers import Logger

from medcap.contracts import Prediction, Record
from medcap.data.corpus import write_problems
from medcap.data.sampling import fixed_sample
from medcap.errors import MedcapError
from medcap.formats.tables import write_table
from medcap.inference import EnsemblePredictor, Predictor
from medcap.inference.checkpoint import (
    BEST,
    CheckpointMeta,
    add_familiarity,
    model_digest,
    read_checkpoint,
    save_checkpoint,
)
from medcap.inference.familiarity import MOST_RECORDS, Familiarity
from medcap.inference.memory import shuffle_cases
from medcap.models.encoders.base import inferring
from medcap.permissions import private_files
from medcap.runs.assembly import checkpoint_meta, new_module, new_predictor, rare_words, saved_predictor
from medcap.runs.folder import RunFolder
from medcap.runs.loggers.sampling import SampleLogger
from medcap.runs.plan import Plan
from medcap.runs.results import Evaluation, data_title, show_next_steps, show_result, write_results
from medcap.runs.scored import Scored
from medcap.runs.watch import Watch
from medcap.training import DataModule
from medcap.training.stopping import Stopped
from medcap.training.trainer import fit

log = logging.getLogger(__name__)


class Job:
    def __init__(
        self, plan: Plan, data: DataModule, run: RunFolder, device: torch.device, local_rank: int = 0
    ) -> None:
        self.plan, self.data, self.run, self.device, self.local_rank = plan, data, run, device, local_rank
        self.world, self.train, self.val = data.world, data.records["train"], data.source.corpus.splits["val"]
        self.title = data_title(data.source.corpus.name, data.source.corpus.synthetic)

    def execute(self, show: bool = True, watch: Watch | None = None) -> None:
        with ExitStack() as stack:
            loggers, exit_code = [], 1
            if not self.data.source.corpus.public:
                stack.enter_context(private_files(self.run.path))
            if self.world.is_rank_zero:
                stack.enter_context(self.run.locked())
                stack.enter_context(self.run.logging())
                for tracker in self.plan.trackers:
                    loggers += tracker.start(self.run, self.plan.config, self.data.source.corpus)
                    stack.callback(lambda tracker=tracker: tracker.finish(exit_code))  # type: ignore[misc]
                (self.run.path / "skipped.csv").unlink(missing_ok=True)
                write_problems(self.run.path / "skipped.csv", self.data.source.corpus.problems)
                if self.data.source.copies:
                    write_table(
                        self.run.path / "left_out.csv", ("ID", "Split", "Reason"), self.data.source.copies
                    )
            log.info("Run folder: %s", self.run.path)
            if self.data.refit:
                log.info(
                    "A refit trains on the validation images too, so it has no validation score of its own."
                )
            log.info(
                "Data: %s, %d training and %d validation images", self.title, len(self.train), len(self.val)
            )
            try:
                with (watch or Watch()).reporting():  # Before the log and the loggers close.
                    if self.plan.trains:
                        self._train(loggers)
                    elif not self.world.on_rank_zero((self.run.path / BEST).is_file):
                        self._fit_once()
                    self._conclude(show)
            except Stopped as stop:
                exit_code = stop.exit_code
                raise
            exit_code = 0

    def _fit_once(self) -> None:
        """Fit a model that takes no gradient step."""
        predictor, store = new_predictor(self.plan, self.data, self.device), self.data.store
        train = store.open(predictor.needs(), self.train, cache=predictor.reads_training_images)
        val = store.open(predictor.needs(), self.data.records["val"], cache=bool(self.data.records["val"]))
        with inferring(predictor):
            predictor.fit(replace(train, private_words=rare_words(self.plan, self.data)), val)
            if not self.data.source.corpus.public:
                shuffle_cases(predictor)
            if val and not self.data.refit:
                predictor.calibrate(val)
        if not isinstance(predictor, EnsemblePredictor):
            predictor.familiarity = self._familiarity(predictor, cache=True)
        self.world.on_rank_zero(lambda: self._save(predictor))

    def _save(self, predictor: Predictor) -> None:
        if settled := predictor.settled():
            config = self.run.read_config()
            self.run.write_config(config | {"model": config["model"] | settled})
        save_checkpoint(self.run.path / BEST, predictor, checkpoint_meta(self.plan, self.data, predictor))

    def _familiarity(self, predictor: Predictor, *, cache: bool) -> Familiarity | None:
        if (false_alarms := self.plan.settings.false_alarms) is None or not predictor.needs():
            return None
        records = [self.train[index] for index in fixed_sample(len(self.train), MOST_RECORDS)]
        sample = self.data.store.open(predictor.needs(), records, cache=cache)
        with inferring(predictor):
            return Familiarity.fit(sample, false_alarms)

    def _train(self, loggers: list[Logger]) -> None:
        plan, run = self.plan, self.run
        if self.world.on_rank_zero(run.last.is_file):
            predictor, meta = saved_predictor(plan, run.last)
            for tracker in plan.trackers:
                tracker.check(predictor)
            module, saved = plan.module(predictor), read_checkpoint(run.last, tensors=False)
            module.meta = meta
            self.data.leave_out_of_validation(meta.seen_validation)
            module.restore_progress(saved["progress"])
            log.info(
                "Resuming after %d epochs and %d steps of the next.", module.state.epoch, module.state.batch
            )
            if module.state.epoch > plan.trainer.max_epochs:
                log.warning(
                    "trainer.max_epochs=%d undoes none of the %d finished epochs. For fewer, start a new run.",
                    *(plan.trainer.max_epochs, module.state.epoch),
                )
            ended = saved["callbacks"].get("Checkpointer", {}).get("ended") == plan.trainer.limits()
            if ended or module.state.epoch >= plan.trainer.max_epochs:
                return
        else:
            module = new_module(plan, self.data, self.device)
        # A run that is extended has no final scores until it ends again.
        self.world.on_rank_zero(lambda: run.metrics_file.unlink(missing_ok=True))
        fit(
            module,
            self.data,
            plan.trainer,
            device=self.device,
            checkpoints=run.checkpoints,
            history=run.history_file,
            keep_last=plan.settings.keep == "last",
            loggers=loggers,
            callbacks=[SampleLogger(module, plan.trackers), *plan.callbacks],
            local_rank=self.local_rank,
        )

    def _conclude(self, show: bool) -> None:
        """Score the saved checkpoint, not the model in memory, so that the figures are those of the file."""
        plan = self.plan
        if not (self.run.path / BEST).is_file() and self.run.last.is_file():
            raise MedcapError(
                f"{self.run.path / BEST} is missing. Restore it, or use the last epoch's weights: "
                f"predict, evaluate and init.model take {self.run.last} in place of the run's folder."
            )
        predictor, meta = saved_predictor(plan, self.run.path / BEST)
        predictor.to(self.device)
        splits = {} if self.data.refit else {"val": self.val}
        if sample := plan.settings.train_sample or (len(self.val) if self.data.refit else 0):
            splits["train"] = [self.train[index] for index in fixed_sample(len(self.train), sample)]
        cache = meta.phase != "end_to_end"
        if plan.trains and predictor.familiarity is None:
            # Augmented training images were never cached, and would only fill the disk.
            familiarity = self._familiarity(predictor, cache=cache and plan.augmentation is None)
            if familiarity is not None:
                self.world.on_rank_zero(lambda: add_familiarity(self.run.path / BEST, familiarity))
        found = {
            split: predictor.predict_all(self.data.store.open(predictor.needs(), records, cache=cache))
            for split, records in splits.items()
        }
        if not self.world.is_rank_zero:
            return
        results = {
            split: self._scored(predictor, meta, split, splits[split], found[split]) for split in splits
        }
        digest = model_digest(self.run.path / BEST, predictor)
        write_results(self.run.path, results, Evaluation(digest, True, self.data.source.corpus.synthetic))
        for tracker in plan.trackers:
            tracker.report(results)
        for split, result in results.items():
            if (value := result.metrics.get(plan.settings.select)) is not None:
                log.info("Final %s %s: %.4f", split, plan.settings.select, value)
        split = next(iter(results))
        answers = {(own.answer, *own.choices.values()) for own in found[split]}
        if plan.config["encoder"] and len(found[split]) > 1 and len(answers) == 1:
            log.warning(
                "Every image got the same answer, so this model does not use them. Try more epochs or data."
            )
        if show:
            show_result(
                split, results[split], self.title, "" if meta.epoch is None else f", epoch {meta.epoch}"
            )
            has_test = "test" in self.data.source.other_splits
            show_next_steps(self.run.path, has_test=has_test, needs_trust=plan.has_outside_parts)

    def _scored(
        self,
        predictor: Predictor,
        meta: CheckpointMeta,
        split: str,
        records: Sequence[Record],
        found: Sequence[Prediction],
    ) -> Scored:
        source = self.data.source
        keep_patients = source.corpus.public or self.plan.data.allow_shared_patients
        overlap = meta.provenance.overlap(records, source.contents, role=split, keep_patients=keep_patients)
        if split == "val":
            overlap = replace(overlap, left_out=overlap.left_out.union(meta.seen_validation))
        scored = Scored.of(
            predictor.task, records, found, meta, overlap, is_validation=True, device=str(self.device)
        )
        return scored.noting(source.lacks(split))
