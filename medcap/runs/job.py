"""One training job, as each of its processes runs it: from checked data to the files of the run folder."""

import logging
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch
from pytorch_lightning.loggers import Logger

from medcap.cli.command import command_line
from medcap.data.cache_home import cache_home
from medcap.data.corpus import CheckedData, check_images, labelled, read_corpus, write_problems
from medcap.data.sampling import fixed_sample
from medcap.distributed import World
from medcap.errors import MedcapError, listing
from medcap.features.examples import FeatureStore
from medcap.inference import Predictor
from medcap.inference.checkpoint import (
    BEST,
    CheckpointMeta,
    load_checkpoint,
    read_checkpoint,
    save_checkpoint,
)
from medcap.models.encoders.base import inferring
from medcap.runs.folder import RunFolder
from medcap.runs.leakage import short_digests
from medcap.runs.plan import Plan
from medcap.runs.results import SplitResult, data_title, score_split, show_result, write_results
from medcap.scoring import blind_answers, mean_score
from medcap.text import Codec
from medcap.training import DataModule
from medcap.training.fit import fit
from medcap.training.keeper import LAST
from medcap.training.settings import default_workers
from medcap.training.state import RunState
from medcap.training.stopping import Stopped

log = logging.getLogger(__name__)
TRAINING_SPLITS = ("train", "val")


def read_data(plan: Plan) -> CheckedData:
    """The labelled training and validation records. Training never looks at the test split."""
    cache_dir = cache_home(plan.settings.cache_dir)
    corpus = read_corpus(plan.config["data"], cache_dir)
    data = check_images(corpus, TRAINING_SPLITS, cache_dir, skip_bad=plan.data.skip_bad)
    splits = {split: labelled(data.corpus, split, plan.task) for split in TRAINING_SPLITS}
    return replace(data, corpus=replace(data.corpus, splits=splits))


class Job:
    def __init__(
        self, plan: Plan, data: CheckedData, run: RunFolder, world: World, device: torch.device
    ) -> None:
        self.plan, self.corpus, self.run, self.world, self.device = plan, data.corpus, run, world, device
        self.train, self.val = data.corpus.splits["train"], data.corpus.splits["val"]
        self.refitting = plan.settings.refit is not None
        if self.refitting:
            self.train = [*self.train, *self.val]
        cache_dir = cache_home(plan.settings.cache_dir) if plan.settings.cache else None
        self.store = FeatureStore(cache_dir, data.digests, world, data.corpus.skip_empty, plan.rules)
        self.has_test = "test" in data.other_splits
        self.title = data_title(self.corpus.name, self.corpus.synthetic)

    def execute(self) -> None:
        tracker, leads = self.plan.tracker, self.world.is_rank_zero
        with ExitStack() as stack:
            loggers, exit_code = [], 1
            if leads:
                stack.enter_context(self.run.locked())
                stack.enter_context(self.run.logging())
                loggers = tracker.start(self.run, self.plan.config)
                stack.callback(lambda: tracker.finish(exit_code))
                write_problems(self.run.path / "skipped.csv", self.corpus.problems)
            log.info("Run folder: %s", self.run.path)
            if self.refitting:
                log.warning(
                    "A refit trains on the validation images too. Its closing scores are of a sample of the images "
                    "that it has learnt, so they are too high: go by the first run's."
                )
            log.info(
                "Data: %s, %d training and %d validation images", self.title, len(self.train), len(self.val)
            )
            try:
                if self.plan.trains:
                    self._train(loggers)
                else:
                    self._fit_once()
                self._conclude()
            except Stopped as stop:
                exit_code = stop.exit_code
                raise
            exit_code = 0

    def _about(self) -> CheckpointMeta:
        task, corpus = self.plan.task, self.corpus
        truths = [[record.truth(task) or () for record in records] for records in (self.train, self.val)]
        seen = {concept for split in truths for truth in split for concept in truth}
        return CheckpointMeta(
            data=self.plan.config["data"],
            synthetic=corpus.synthetic,
            skip_empty=corpus.skip_empty,
            concept_names={key: name for key, name in corpus.concept_names.items() if key in seen},
            concept_types={key: name for key, name in corpus.concept_types.items() if key in seen},
            blind=blind_answers(task, truths[0], truths[1], skip_empty=corpus.skip_empty),
            scores=self.plan.scores,
            seen=" ".join(sorted(short_digests(self.train, self.store.digests))),
            refitted=self.refitting,
            bertscore_model=self.plan.rules.bertscore_model,
        )

    def _new_predictor(self) -> Predictor:
        predictor = self.plan.predictor([record.truth(self.plan.task) or () for record in self.train])
        if predictor.holds_training_data:
            log.warning(
                "This model's checkpoint holds the training images' ids, features and labels or text."
            )
        return predictor.to(self.device)

    def _fit_once(self) -> None:
        predictor = self._new_predictor()
        train = self.store.open(predictor.needs(), self.train, cache=predictor.reads_training_images)
        val = self.store.open(predictor.needs(), self.val)
        with inferring(predictor):
            predictor.fit(train, val)
            if not self.refitting:
                predictor.calibrate(val)
        self.world.on_rank_zero(
            lambda: save_checkpoint(self.run.path / BEST, predictor, self._about_fitted(predictor))
        )

    def _about_fitted(self, predictor: Predictor) -> CheckpointMeta:
        """A model that is made of other runs has seen what they have."""
        about = self._about()
        own = set(about.seen.split())
        leaked = (predictor.members_seen - own).intersection(short_digests(self.val, self.store.digests))
        if leaked and not predictor.saw_validation:  # The command that knew has said so.
            log.warning(
                "This model's runs were trained on %d validation images, so its scores on them are too high.",
                len(leaked),
            )
        refitted = self.refitting or predictor.saw_validation or bool(leaked)
        return replace(about, seen=" ".join(sorted(own | predictor.members_seen)), refitted=refitted)

    def _train(self, loggers: list[Logger]) -> None:
        plan, last = self.plan, self.run.checkpoints / LAST
        if resuming := self.world.on_rank_zero(last.is_file):
            predictor, about = load_checkpoint(last, trust=True)
            about = replace(about, data=plan.config["data"])
        else:
            predictor, about = self._new_predictor(), self.world.on_rank_zero(self._about)
        module = plan.module(predictor.to(self.device))
        module.calibrates = not self.refitting
        if plan.starts_from_model and plan.task == "concepts":
            self._check_inherited_concepts(module.codec)
        if resuming:
            module.state = RunState(**read_checkpoint(last, tensors=False)["progress"])
            log.info(
                "Resuming after %d epochs and %d steps of the next.", module.state.epoch, module.state.batch
            )
        if module.state.epoch < plan.trainer.max_epochs:
            module.choose_phase()
            # A run that is extended has no final scores until it ends again.
            self.world.on_rank_zero(lambda: self.run.metrics_file.unlink(missing_ok=True))
        data = DataModule(
            predictor,
            module.codec,
            self.store,
            self.train,
            self.val,
            state=module.state,
            batch_size=plan.data.batch_size,
            accumulate=plan.trainer.accumulate_grad_batches,
            workers=default_workers(self.device) if plan.data.workers is None else plan.data.workers,
            augmentation=plan.augmentation,
            seed=plan.settings.seed,
        )
        train, val = data.examples("train"), data.examples("val")
        if not resuming and not plan.starts_from_model:
            with inferring(predictor):
                predictor.fit(train, val)
        truths = val.truths(plan.task)
        baselines = {
            name: mean_score(name, truths, [answer] * len(truths), skip_empty=about.skip_empty)
            for name, answer in about.blind.items()
        }
        fit(
            module,
            data,
            plan.trainer,
            device=self.device,
            checkpoints=self.run.checkpoints,
            history=self.run.history_file,
            about=about,
            keep_last=plan.settings.keep == "last",
            baselines=baselines,
            loggers=loggers,
        )

    def _check_inherited_concepts(self, codec: Codec) -> None:
        known = {codec.token(index).upper() for index in range(len(codec))}
        counts = Counter(concept for record in self.train for concept in record.concepts or ())
        if not (new := [concept for concept, _ in counts.most_common() if concept.upper() not in known]):
            return
        message = (
            f"{len(new):,} of the {len(counts):,} training concepts are not in init.model's vocabulary, and cannot "
            f"be learnt: {listing(new, 5)}. To learn them, take the encoder alone, with init.encoder=RUN."
        )
        if len(new) == len(counts):
            raise MedcapError(message)
        log.warning("%s", message)

    def _conclude(self) -> None:
        """Score the saved checkpoint, not the model in memory, so that the figures are those of the file."""
        predictor, about = load_checkpoint(self.run.path, trust=True)
        predictor.to(self.device)
        splits = {} if self.refitting else {"val": self.val}
        if sample := self.plan.settings.train_sample or (len(self.val) if self.refitting else 0):
            splits["train"] = [self.train[index] for index in fixed_sample(len(self.train), sample)]
        cache = about.phase != "end_to_end"
        found = {
            split: predictor.predict_all(self.store.open(predictor.needs(), records, cache=cache))
            for split, records in splits.items()
        }
        if self.world.is_rank_zero:
            results = {
                split: score_split(predictor.task, splits[split], found[split], about) for split in splits
            }
            write_results(self.run.path, results)
            self.plan.tracker.report(results)
            self._show(results, about)

    def _show(self, results: dict[str, SplitResult], about: CheckpointMeta) -> None:
        select = self.plan.settings.select
        for split, result in results.items():
            log.info("Final %s %s: %.4f", split, select, result.metrics[select])
        split = next(iter(results))
        answers = [found.answer for found in results[split].predictions]
        if self.plan.config["encoder"] and len(answers) > 1 and len(set(answers)) == 1:
            log.warning(
                "Every image got the same answer, so this model does not use them. Try more epochs or data."
            )
        show_result(
            split, results[split], self.title, "" if about.epoch is None else f", epoch {about.epoch}"
        )
        run = self.run.path
        run = run.relative_to(Path.cwd()) if run.is_relative_to(Path.cwd()) else run
        print(f"\nSaved in {run}. Next:")
        trust = {"trust": "true"} if self.plan.has_outside_parts else {}
        if self.has_test:
            print(f"  {command_line('evaluate', run=run, split='test', **trust)}")
        print(f"  {command_line('predict', run=run, input='IMAGES', out='predictions.csv', **trust)}")
