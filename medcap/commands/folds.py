"""Finds the cross-validations among some runs, and pools the answers of their held-out folds."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from operator import or_
from pathlib import Path
from typing import Any

from medcap.cli.overrides import key_of
from medcap.commands.mismatches import Mismatches, find_mismatches
from medcap.commands.trained import OpenSplit, expand_runs, load_model, open_split
from medcap.config.compose import leaves
from medcap.contracts import Corpus
from medcap.errors import MedcapError, listing
from medcap.formats.tables import read_table
from medcap.inference.checkpoint import BEST, Checkpoint, CheckpointMeta
from medcap.progress import track
from medcap.runs.answers import Answers
from medcap.runs.folder import RunFolder
from medcap.runs.scored import Scored, check_per_patient, score_folds
from medcap.scoring.outcomes import FEW_LABELS
from medcap.targets import restore_columns

BOOKKEEPING = ("name", "out", "provenance", "logger", "cache", "cache_dir", "sweep", "train_sample")
"""These say where a run went and how it was watched, not what it learnt."""
_OF_ONE_FOLD = ("data.fold", "data.workers", "trainer.accelerator", "trainer.devices", "model.use_captions")
"""The folds of one cross-validation may differ in these. Training settles the last from each fold's data."""
_DRAWING = {"data", *(f"data.{key}" for key in ("fold", "folds", "fold_as", "stratify", "limit"))}
NO_SENSITIVITY = (
    "sensitivity= sets the threshold of one model, and a cross-validation has a model for each fold. "
    "Leave it out, or give one fold's run."
)


@dataclass(frozen=True)
class CrossValidation:
    """Runs that differ in `data.fold` alone, in the order of their folds."""

    runs: Sequence[Path]
    folds: Sequence[int | None]
    settings: Mapping[str, Any]
    """What they share, by dotted key."""

    @property
    def has_several_folds(self) -> bool:
        return len(set(self.folds) - {None}) > 1

    @property
    def holds_out_test(self) -> bool:
        return self.settings.get("data.fold_as") == "test"

    def check(self) -> None:
        """Refuse folds that do not score every record once, or that were tuned on what they score."""
        if None in self.folds:
            raise MedcapError(
                f"{self.runs[0]} is no fold of a cross-validation, so it cannot be pooled with those that are. "
                "Leave it out, or train it with -m and every data.fold."
            )
        if not self.holds_out_test:
            raise MedcapError(
                "These folds have data.fold_as=val, so each held-out fold could choose its model's epoch, thresholds "
                "and calibration, and a pooled score would be too good. Train them again with data.fold_as=test."
            )
        if repeated := [str(fold) for fold, count in Counter(self.folds).items() if count > 1]:
            raise MedcapError(
                f"Fold {listing(repeated)} is among these runs more than once, with the same settings. "
                "Keep one run of each fold."
            )
        count = self.settings["data.folds"]
        if missing := [str(fold) for fold in range(count) if fold not in self.folds]:
            raise MedcapError(
                f"The cross-validation of {self.runs[0]} lacks fold {listing(missing)} of its {count}, so some "
                f"records would not be scored. Finish a stopped sweep with train resume=SWEEP, or train every fold "
                f'with -m "data.fold=range({count})".'
            )


def is_sweep(path: Path) -> bool:
    return not (path / BEST).is_file() and any(path.glob(f"*/{BEST.as_posix()}"))


def by_settings(runs: Sequence[Path]) -> list[CrossValidation]:
    """Group the runs whose settings differ in their fold alone. An export or a checkpoint file stands alone."""
    groups: dict[str, list[tuple[int | None, Path, dict[str, Any]]]] = {}
    for run in runs:
        config = RunFolder(run).read_config() if RunFolder(run).config_file.is_file() else {}
        flat = dict(leaves({key: value for key, value in config.items() if key not in BOOKKEEPING}))
        shared = {
            key: value.replace(config["out"], "${out}") if isinstance(value, str) and config["out"] else value
            for key, value in sorted(flat.items())
            if key not in _OF_ONE_FOLD
        }
        fold = flat.get("data.fold")
        groups.setdefault(str(run) if fold is None else ascii(shared), []).append((fold, run, shared))
    ordered = (sorted(group, key=lambda member: member[0] or 0) for group in groups.values())
    return [CrossValidation([m[1] for m in group], [m[0] for m in group], group[0][2]) for group in ordered]


def cross_validations_among(
    runs: Sequence[Path], split: str | None, data: Sequence[str]
) -> list[CrossValidation]:
    """The cross-validations that a report pools, or none if it takes each run by itself.

    It does that on any other split or data than their held-out folds, and for folds that were all their validation.
    """
    if split not in (None, "test") or {"data", "data.labels", "data.root"}.intersection(map(key_of, data)):
        return []
    found = by_settings(runs)
    if not any(group.has_several_folds and group.holds_out_test for group in found):
        return []
    for group in found:
        group.check()
    return found


def cross_validation_in(sweep: Path) -> CrossValidation:
    """The one cross-validation that a sweep's folder holds."""
    found = by_settings(expand_runs([sweep]))
    if all(None in group.folds for group in found):
        raise MedcapError(
            f"{sweep} is a sweep with no finished job that has a data.fold, so there is nothing to pool. "
            f"Give one job's folder, or compare the jobs: report runs={sweep}"
        )
    if len(found) > 1:
        keys = dict.fromkeys(key for group in found for key in group.settings)
        varied = [key for key in keys if len({ascii(group.settings.get(key)) for group in found}) > 1]
        raise MedcapError(
            f"The jobs of {sweep} differ in {listing(varied or ['data.fold'], 5)}, so they are not one "
            f"cross-validation. Compare the settings with report runs={sweep}, or sweep over data.fold alone."
        )
    return found[0]


@dataclass(frozen=True)
class Pooled:
    """Every record of a cross-validation, answered by the model that held it out."""

    answers: Answers
    about: CheckpointMeta
    """With the labels and values of all the folds' models."""
    corpus: Corpus
    """Its `test` split is every fold."""
    counts: Mapping[str, Any]
    """What the folds went without, under the keys of `metrics.json`."""
    digest: str

    @property
    def mismatches(self) -> Mismatches:
        return find_mismatches(self.about, self.answers.records, self.answers.overlap)

    def score(self, device: str, *, by: Sequence[str], per_patient: bool) -> Scored:
        scored = score_folds(self.answers, self.about, device, by=by, per_patient=per_patient)
        return scored.noting(self.counts).noting_truth(self.corpus)


def pool(
    folds: CrossValidation,
    data: Sequence[str],
    *,
    device: str,
    trust: bool,
    search: Sequence[str] = (),
    per_patient: bool = False,
    explain: bool = False,
    **reading: Any,
) -> Pooled:
    """Have each fold's model answer its held-out fold, one model at a time. `reading` is for `open_split`."""
    folds.check()
    if given := sorted(_DRAWING.intersection(map(key_of, data))):
        raise MedcapError(
            f"A cross-validation is scored on the folds that it was trained on. Leave {given[0]}= out."
        )
    parts: list[Answers] = []
    abouts, digests, problems = [], [], []
    for run in track(folds.runs, "Scoring folds", len(folds.runs)):
        checkpoint = Checkpoint.open(run)
        if per_patient:
            check_per_patient(checkpoint.about.targets())
        model = load_model(checkpoint, search, trust=trust, device=device)
        digests.append(checkpoint.digest(model.predictor))
        del checkpoint  # It holds a second copy of the weights.
        with _warnings_only() if parts else nullcontext():  # The first fold has said how the data is read.
            opened = open_split(model, "test", data, trust=trust, **reading)
        _check_drawn_as_trained(run, opened)
        corpus = opened.corpus
        parts.append(opened.answers(explain=explain, among=list(chain.from_iterable(corpus.splits.values()))))
        abouts.append(opened.model.about)
        problems += opened.data.corpus.problems
        del model, opened
    answers, problems = Answers.pooled(parts), list(dict.fromkeys(problems))
    counts = {
        "skipped_images": len(problems),
        "partial": "test" in corpus.partial,
        "outside_folds": corpus.outside_folds,
    }
    return Pooled(
        answers,
        _joined(abouts, answers),
        replace(corpus, splits={"test": list(answers.records)}, problems=problems),
        {key: value for key, value in counts.items() if value},
        hashlib.sha256(" ".join(digests).encode()).hexdigest(),
    )


@contextmanager
def _warnings_only() -> Iterator[None]:
    logger = logging.getLogger("medcap")
    level = logger.level
    logger.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        logger.setLevel(level)


def _check_drawn_as_trained(run: Path, opened: OpenSplit) -> None:
    """The folds are drawn again from the data. They are those of training if the validation records are."""
    saved = run / "predictions" / "val.csv"
    validated = set(read_table(saved, header=True).column(0)) if saved.is_file() else set()
    drawn = {record.id for record in opened.corpus.splits.get("val", ())}
    has_own_images = opened.overlap.images and opened.model.about.provenance.runs == 1
    is_grouped = opened.model.about.data.get("keep_related") and not opened.model.about.data.get("limit")
    if opened.whole or not validated <= drawn or (has_own_images and is_grouped):
        raise MedcapError(
            f"This data does not give the folds that {run} was trained on: its records, patients or labels differ. "
            "Restore the data, or train the folds again. To score other data, combine the folds with "
            "ensemble runs=[FOLDS], and evaluate that."
        )


def _joined(abouts: Sequence[CheckpointMeta], answers: Answers) -> CheckpointMeta:
    """A fold's model may lack a rare label or value. AUROC is added if the answers rate every class."""
    columns = zip(*(restore_columns(about.columns) for about in abouts), strict=True)
    labels = list(dict.fromkeys(label for about in abouts for label in about.labels))
    is_rated = len(labels) <= FEW_LABELS and not (answers.rated and answers.rated.partial)
    is_rated &= any(found.confidences or found.choice_confidences for found in answers.predictions)
    return replace(
        abouts[0],
        labels=labels,
        columns=[reduce(lambda one, other: one.joined(other), same).stored() for same in columns],
        concept_names=reduce(or_, (about.concept_names for about in abouts)),
        concept_types=reduce(or_, (about.concept_types for about in abouts)),
        scores=list(dict.fromkeys([*abouts[0].scores, *["auroc"] * is_rated])),
        left_out={
            key: max(other.left_out.get(key, 0) for other in abouts)
            for about in abouts
            for key in about.left_out
        },
        epoch=None,
        phase=None,
    )
