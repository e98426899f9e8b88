"""Training one run, from its config to the files of its folder. `train` tells the whole story."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import torch
from pytorch_lightning.loggers import Logger

from medcap.cli.command import command_line
from medcap.config.compose import Config
from medcap.contracts import Prediction, Record, Task
from medcap.data.corpus import CheckedData, write_problems
from medcap.data.kept_table import with_kept_copy
from medcap.data.sampling import fixed_sample
from medcap.data.series import write_unused
from medcap.errors import MedcapError
from medcap.formats.tables import write_table
from medcap.inference import EnsemblePredictor, Predictor
from medcap.inference.checkpoint import BEST, Checkpoint, CheckpointMeta
from medcap.inference.familiarity import MOST_RECORDS, Familiarity
from medcap.inference.memory import shuffle_cases
from medcap.jobs.assembly import (
    checkpoint_meta,
    new_module,
    new_predictor,
    prepare_data,
    rare_words,
    saved_predictor,
)
from medcap.jobs.devices import RankDevice, check_launcher, check_rank_devices, processes_to_start
from medcap.jobs.plan import Plan
from medcap.jobs.processes import Placement, joined, placement, supervise
from medcap.jobs.watch import KILLED, Watch
from medcap.models.cpu_kernels import inferring
from medcap.permissions import private_files
from medcap.runs.answers import Answers
from medcap.runs.folder import FORMAT_VERSION, RunFolder, guard_run_folder, refuse_used
from medcap.runs.loggers.sampling import SampleLogger
from medcap.runs.results import Evaluation, data_title, show_next_steps, show_result, write_results
from medcap.runs.scored import Scored
from medcap.training import BaseModule, DataModule
from medcap.training.settings import TrainerSettings
from medcap.training.stopping import STOP_SIGNALS, Stopped, stopping_at_once
from medcap.training.trainer import fit

log = logging.getLogger(__name__)


def train(
    config: Config, run: RunFolder | None = None, *, in_sweep: bool = False, show: bool = True
) -> RunFolder:
    """Train a new run, or go on with one. Every process of a job calls this, and a signal raises `Stopped`.

    Args:
        config: The resolved config.
        run: The folder to resume.
        in_sweep: Whether more jobs will follow in this process.
        show: Whether to print the scores.

    Returns:
        The run's folder.
    """
    # The plan: the config as objects, and this process's place in the job.
    if run is None and (run := RunFolder.requeued(config)) is not None:
        config = run.read_config()
    place, watch = placement(), Watch()
    plan, device = _plan(config, run, place)
    processes = 1 if place else processes_to_start(plan.trainer, device)

    with stopping_at_once(), joined(place, device, watch, plan.trainer.timeout_minutes) as world:
        # Whatever cannot work is refused before any data is read.
        if place is not None:
            check_rank_devices(plan.trainer, world.gather(RankDevice.of(place, device)))
        if run is None or not run.last.is_file():
            world.on_rank_zero(lambda: _refuse_to_overwrite(run, plan))
            world.each(lambda: plan.dry_run(device, scores=world.is_rank_zero))

        # The data, and then the folder.
        data = plan.data_module(world)
        if run is None or not (run.last.is_file() or (not plan.trains and (run.path / BEST).is_file())):
            prepare_data(plan, data)
        data.setup("fit")
        folder = world.on_rank_zero(lambda: _open_folder(config, run, data.source, plan.task))
        plan.config["data"] = with_kept_copy(config["data"], folder.path)

        # Other processes may do the rest. A CUDA error spoils its process, and so would fail a sweep's later jobs.
        if processes > 1 or (in_sweep and place is None and device.type == "cuda"):
            del data, plan
            _train_elsewhere(folder, processes, show)
            return folder

        with _recording(plan, data, folder, watch) as loggers:
            # The model: by gradient steps under a Lightning Trainer, or in one go.
            if plan.trains:
                resumes = world.on_rank_zero(folder.last.is_file)
                module = _resumed_module(plan, data, folder) if resumes else new_module(plan, data, device)
                if module is not None:
                    # A run that is extended has no final scores until it ends again.
                    world.on_rank_zero(lambda: folder.metrics_file.unlink(missing_ok=True))
                    fit(
                        module,
                        data,
                        plan.trainer,
                        device=device,
                        checkpoints=folder.checkpoints,
                        history=folder.history_file,
                        keep_last=plan.settings.keep == "last",
                        loggers=loggers,
                        callbacks=[SampleLogger(module, plan.trackers), *plan.callbacks],
                        local_rank=place.local_rank if place else 0,
                    )
                del module
            elif not world.on_rank_zero((folder.path / BEST).is_file):
                _fit_once(plan, data, folder, device)

            # The scores, which are those of the saved file and not of the model in memory.
            _score_best(plan, data, folder, device, show)
    return folder


def _plan(config: Config, run: RunFolder | None, place: Placement | None) -> tuple[Plan, torch.device]:
    check_launcher(TrainerSettings.of(config["trainer"]), place)
    try:
        guard_run_folder(config["out"] if run is None else None, config["cache_dir"])
        plan = Plan(config)
        device = plan.trainer.device(place.local_rank if place else 0)
    except Exception:
        if place is None:
            raise
        with joined(place, torch.device("cpu")):  # Only this node may lack a GPU or a file: tell the others.
            raise
    if place is not None and place.rank > 0:
        logging.getLogger("medcap").setLevel(logging.ERROR)
    return plan, device


def _refuse_to_overwrite(run: RunFolder | None, plan: Plan) -> None:
    """Refuse to start training in a folder whose results it would overwrite.

    Without `last.ckpt`, only a run that was killed around the end of its first epoch may begin again.
    """
    if run is None:
        if plan.config["out"] is not None:
            refuse_used(Path(plan.config["out"]))
    elif plan.trains and (
        run.metrics_file.exists() or (run.history_file.is_file() and len(run.read_history()) > 1)
    ):
        raise MedcapError(
            f"{run.last} is missing, and training afresh would replace this run's results. "
            f"Restore it, or start a new run from the best weights with init.model={run.path / BEST}"
        )


def _open_folder(config: Config, run: RunFolder | None, data: CheckedData, task: Task) -> RunFolder:
    fingerprint = data.fingerprint(task)
    if run is None:
        return RunFolder.create(config, fingerprint, private=not data.corpus.public)
    if fingerprint != config["provenance"]["data_fingerprint"]:
        raise MedcapError(
            f"The data's images, ids or labels have changed since {run.path} began, so it cannot be resumed. "
            f"Restore the data, or start a new run from its weights with init.model={run.path / BEST}"
        )
    with run.locked():
        run.write_config(
            {**config, "out": str(run.path), "provenance": config["provenance"] | {"format": FORMAT_VERSION}}
        )
    return run


def _train_elsewhere(run: RunFolder, processes: int, show: bool) -> None:
    """Train in other processes, and raise what ended them."""

    def logged() -> str:
        return run.log_file.read_text("utf-8", "replace") if run.log_file.is_file() else ""

    earlier = len(logged())
    code = supervise([f"resume={run.path}"], processes, show)
    if code - 128 in STOP_SIGNALS:
        raise Stopped(code - 128)
    if code:
        found = re.findall(r"(?ms)^[-\d]+ [\d:,]+ ERROR (.*?)(?=^[-\d]+ [\d:,]+ |\Z)", logged()[earlier:])
        reason = found[-1].strip() if found else f"One was killed. {KILLED}" if code > 128 else ""
        error = MedcapError(f"The run's processes ended with exit code {code}. {reason}")
        error.exit_code, error.shown = code, bool(found) or code == MedcapError.exit_code
        raise error


@contextmanager
def _recording(plan: Plan, data: DataModule, run: RunFolder, watch: Watch) -> Iterator[list[Logger]]:
    """Hold the run's lock, its log file and its trackers, and give their Lightning loggers."""
    corpus, exit_code = data.source.corpus, 1
    loggers: list[Logger] = []
    try:
        with ExitStack() as stack:
            if not corpus.public:
                stack.enter_context(private_files(run.path))
            if data.world.is_rank_zero:
                stack.enter_context(run.locked())
                stack.enter_context(run.logging())
                for tracker in plan.trackers:
                    loggers += tracker.start(run, plan.config, corpus)
                    stack.callback(lambda tracker=tracker: tracker.finish(exit_code))  # type: ignore[misc]
                (run.path / "skipped.csv").unlink(missing_ok=True)
                write_problems(run.path / "skipped.csv", corpus.problems)
                write_unused(run.path / "unused_images.csv", corpus.unused)
                if data.source.copies:
                    write_table(run.path / "left_out.csv", ("ID", "Split", "Reason"), data.source.copies)
            log.info("Run folder: %s", run.path)
            if data.refit:
                log.info(
                    "A refit trains on the validation images too, so it has no validation score of its own."
                )
            sizes = len(data.records["train"]), len(corpus.splits["val"])
            log.info(
                "Data: %s, %d training and %d validation images",
                data_title(corpus.name, corpus.synthetic),
                *sizes,
            )
            try:
                with watch.reporting():  # Before the log and the loggers close.
                    yield loggers
            except Stopped as stop:
                exit_code = stop.exit_code
                raise
            exit_code = 0
    except Stopped as stop:
        log.warning("Stopped by %s. Go on with: %s", stop, command_line("train", resume=run.path))
        raise


def _resumed_module(plan: Plan, data: DataModule, run: RunFolder) -> BaseModule | None:
    """The module of `last.ckpt`, or None if its training is over."""
    saved = Checkpoint.open(run.last)
    predictor, meta = saved_predictor(plan, saved)
    for tracker in plan.trackers:
        tracker.check(predictor)
    module = plan.module(predictor)
    module.meta = meta
    data.leave_out_of_validation(meta.seen_validation)
    module.restore_progress(saved.progress)
    log.info("Resuming after %d epochs and %d steps of the next.", module.state.epoch, module.state.batch)
    if module.state.epoch > plan.trainer.max_epochs:
        log.warning(
            "trainer.max_epochs=%d undoes none of the %d finished epochs. For fewer, start a new run.",
            *(plan.trainer.max_epochs, module.state.epoch),
        )
    ended = saved.callback_state("Checkpointer").get("ended") == plan.trainer.limits()
    return None if ended or module.state.epoch >= plan.trainer.max_epochs else module


def _fit_once(plan: Plan, data: DataModule, run: RunFolder, device: torch.device) -> None:
    """Fit and save a model that takes no gradient step."""
    predictor, records = new_predictor(plan, data, device), data.records
    training = data.store.open(predictor.needs(), records["train"], cache=predictor.reads_training_images)
    val = data.store.open(predictor.needs(), records["val"], cache=bool(records["val"]))
    with inferring(predictor):
        predictor.fit(replace(training, private_words=rare_words(plan, data)), val)
        if not data.source.corpus.public:
            shuffle_cases(predictor)
        if val and not data.refit:
            predictor.calibrate(val)
    if not isinstance(predictor, EnsemblePredictor):
        predictor.familiarity = _familiarity(plan, data, predictor, cache=True)

    def save() -> None:
        if settled := predictor.settled():
            config = run.read_config()
            run.write_config(config | {"model": config["model"] | settled})
        Checkpoint.of(predictor, checkpoint_meta(plan, data, predictor)).save(run.path / BEST)

    data.world.on_rank_zero(save)


def _familiarity(plan: Plan, data: DataModule, predictor: Predictor, *, cache: bool) -> Familiarity | None:
    if (false_alarms := plan.settings.false_alarms) is None or not predictor.needs():
        return None
    sample = data.store.open(predictor.needs(), _training_sample(data, MOST_RECORDS), cache=cache)
    with inferring(predictor):
        return Familiarity.fit(sample, false_alarms)


def _training_sample(data: DataModule, most: int) -> list[Record]:
    records = data.records["train"]
    return [records[index] for index in fixed_sample(len(records), most)]


def _score_best(plan: Plan, data: DataModule, run: RunFolder, device: torch.device, show: bool) -> None:
    """Score `best.ckpt`, and write, log and show the results."""
    if not (best := run.path / BEST).is_file() and run.last.is_file():
        raise MedcapError(
            f"{best} is missing. Restore it, or use the last epoch's weights: "
            f"predict, evaluate and init.model take {run.last} in place of the run's folder."
        )
    predictor, meta = saved_predictor(plan, checkpoint := Checkpoint.open(best))
    predictor.to(device)
    corpus, cache = data.source.corpus, meta.phase != "end_to_end"
    splits = {} if data.refit else {"val": corpus.splits["val"]}
    if sample := plan.settings.train_sample or (len(corpus.splits["val"]) if data.refit else 0):
        splits["train"] = _training_sample(data, sample)
    # Augmented training images were never cached, and would only fill the disk.
    if (plan.trains and predictor.familiarity is None) and (
        familiarity := _familiarity(plan, data, predictor, cache=cache and plan.augmentation is None)
    ):
        data.world.on_rank_zero(lambda: checkpoint.with_familiarity(familiarity).save(best))
    found = {
        split: predictor.predict_all(data.store.open(predictor.needs(), records, cache=cache))
        for split, records in splits.items()
    }
    if not data.world.is_rank_zero:
        return
    results = {
        split: _scored(plan, data, meta, split, splits[split], found[split], device) for split in splits
    }
    write_results(run.path, results, Evaluation(checkpoint.digest(predictor), True, corpus.synthetic))
    _report(plan, results, next(iter(found.values())))
    if show:
        split, note = next(iter(results)), "" if meta.epoch is None else f", epoch {meta.epoch}"
        show_result(split, results[split], data_title(corpus.name, corpus.synthetic), note)
        show_next_steps(
            run.path, has_test="test" in data.source.other_splits, needs_trust=plan.has_outside_parts
        )


def _scored(
    plan: Plan,
    data: DataModule,
    meta: CheckpointMeta,
    split: str,
    records: Sequence[Record],
    found: Sequence[Prediction],
    device: torch.device,
) -> Scored:
    source = data.source
    keep_patients = source.corpus.public or plan.data.allow_shared_patients
    overlap = meta.provenance.overlap(records, source.contents, role=split, keep_patients=keep_patients)
    if split == "val":
        overlap = replace(overlap, left_out=overlap.left_out.union(meta.seen_validation))
    scored = Scored.of(Answers(records, found, overlap), meta, is_validation=True, device=str(device))
    return scored.noting(source.lacks(split)).noting_truth(source.corpus)


def _report(plan: Plan, results: dict[str, Scored], found: Sequence[Prediction]) -> None:
    for tracker in plan.trackers:
        tracker.report(results)
    for split, result in results.items():
        if (value := result.metrics.get(plan.settings.select)) is not None:
            log.info("Final %s %s: %.4f", split, plan.settings.select, value)
    answers = {(prediction.answer, *prediction.values.values()) for prediction in found}
    if plan.config["encoder"] and len(found) > 1 and len(answers) == 1:
        log.warning(
            "Every image got the same answer, so this model does not use them. Try more epochs or data."
        )
