"""Reads run folders into the inputs of the report and comparison pages."""

import json
import logging
import math
import os
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from medcap.analysis.report import Contender, Study
from medcap.analysis.report.curves import History
from medcap.commands.folds import BOOKKEEPING, NO_SENSITIVITY, CrossValidation, Pooled, pool
from medcap.commands.scored_data import data_name, data_settings
from medcap.commands.trained import (
    OpenSplit,
    check_validation,
    load_model,
    open_split,
    validation_for,
    with_trusted_scores,
)
from medcap.config.compose import leaves
from medcap.config.privacy import without_private_text
from medcap.contracts import Corpus
from medcap.distributed import choose_device
from medcap.errors import MedcapError, listing
from medcap.formats.typesetting import decimal
from medcap.inference.checkpoint import Checkpoint, CheckpointMeta
from medcap.inference.model import Model
from medcap.progress import track
from medcap.runs.answers import Answers
from medcap.runs.folder import RunFolder
from medcap.runs.scored import Scored, check_per_patient, check_sensitivity
from medcap.scoring import ScoreRules
from medcap.scoring.folds import fold_rows, fold_spread
from medcap.targets import score_called
from medcap.targets.files import read_saved
from medcap.targets.notes import notices, score_names, score_title

log = logging.getLogger(__name__)
Subject = Path | CrossValidation
"""What a report is on, or what has a place in a comparison."""
Compared = tuple[Answers, CheckpointMeta, Mapping[str, Any]]
"""The answers that count, the run, and its counts of what it had seen."""


@dataclass(frozen=True)
class Reader:
    split: str
    score: str | None
    data: Sequence[str]
    patient_data: bool
    device: str
    cache: bool
    cache_dir: Path | None
    trust: bool
    by: Sequence[str] = ()
    sensitivity: float | None = None
    per: str = "record"

    def study(self, subject: Subject) -> Study:
        return self._of_folds(subject) if isinstance(subject, CrossValidation) else self._of_run(subject)

    def _of_run(self, run: Path) -> Study:
        model = self._load(run)
        if self.sensitivity is not None:
            check_sensitivity(model.predictor, self.sensitivity)
            check_validation(model.about, self.split)
        if self.score is not None:
            model.about.targets().score(self.score)
        opened, validation = self._open(model), None
        if self.sensitivity is not None:
            validation = validation_for(run, opened, self.split, self.data, **self._reading)
        about, folder = self._with_score(opened.model.about), RunFolder(run)
        result = opened.score(
            self._device,
            about,
            sensitivity=self.sensitivity,
            validation=validation,
            explain=self.per == "record",
            **self._asked,
        )
        study = self._study(result, about, replace(opened.corpus, problems=opened.data.corpus.problems))
        return replace(
            study,
            name=run.resolve().name,
            split="all" if opened.whole else self.split,
            history=_curves(folder, about),
            settings=self._settings([folder.read_config()])[0] if folder.config_file.is_file() else {},
            notices=[*study.notices, *filter(None, [opened.note])],
            predictor_of=(lambda fold: model.predictor) if self.per == "record" else None,
        )

    def _of_folds(self, folds: CrossValidation) -> Study:
        if self.sensitivity is not None:
            raise MedcapError(NO_SENSITIVITY)
        if self.score is not None:
            Checkpoint.peek(folds.runs[0]).about.targets().score(self.score)
        pooled = self._pool(folds, explain=self.per == "record")
        pooled = replace(pooled, about=self._with_score(pooled.about))
        predictor_of = lru_cache(maxsize=1)(lambda fold: self._load(folds.runs[fold]).predictor)
        return replace(
            self._study(pooled.score(self._device, **self._asked), pooled.about, pooled.corpus),
            name=folds.runs[0].resolve().parent.name,
            settings=self._settings([_config(folds, pooled.about)])[0],
            predictor_of=predictor_of if self.per == "record" else None,
        )

    def _with_score(self, about: CheckpointMeta) -> CheckpointMeta:
        scores = [*filter(None, [self.score]), *about.scores] or about.targets().main.default_scores
        return replace(about, scores=list(dict.fromkeys(scores)))

    def _study(self, result: Scored, about: CheckpointMeta, corpus: Corpus) -> Study:
        shown = score_names(result.metrics)
        names = dict.fromkeys([*(name for name in about.scores if name in shown), *shown]) or about.scores
        name = data_name(corpus, about, data_settings(about, self.data)[0])
        return Study(
            name="",
            about=about,
            corpus=replace(corpus, name=name) if self.patient_data else corpus,
            split=self.split,
            records=result.records,
            predictions=result.predictions,
            metrics=result.metrics,
            titles={name: score_title(name) for name in names},
            device=self._device,
            statistics=result.statistics,
            notices=notices(result.metrics),
            doubts=result.doubts or (),
            method=_method(result.metrics),
            blind=result.blind,
        )

    def contenders(self, subjects: Sequence[Subject]) -> tuple[list[Contender], str]:
        """The runs or cross-validations, and the score that they are compared by."""
        runs = [one.runs[0] if isinstance(one, CrossValidation) else one for one in subjects]
        abouts = [Checkpoint.peek(run).about for run in runs]
        configs = [_config(one, about) for one, about in zip(subjects, abouts, strict=True)]
        by_task = {about.task: run for run, about in zip(runs, abouts, strict=True)}
        if len(by_task) > 1:
            kinds = " and ".join(f"{run} predicts {task}" for task, run in by_task.items())
            raise MedcapError(f"{kinds}. Report on each task apart.")
        score, rules = self._common_score(abouts)
        table = "truth/val_manual.csv" if score == "secondary_f1" else "truth/val.csv"
        needed = [run / name for run in runs for name in ("metrics.json", "predictions/val.csv", table)]
        saved = self.split == "val" and not self.data and all(path.is_file() for path in needed)
        saved = saved and not any(about.refitted for about in abouts)
        saved = saved and self.per == "record" and not score_called(score).needs_confidences
        found, texts = [], self._settings(configs)
        each = zip(subjects, runs, _names(subjects, texts), abouts, texts, strict=True)
        for subject, run, name, about, settings in track(each, "Scoring runs", len(runs)):
            answers, about, said = _saved_answers(run, about) if saved else self._new_answers(subject)
            targets = about.targets().under(about.skip_empty, rules)
            if self.per == "patient":
                said = {**said, "per": self.per, "records": len(answers.records)}
                answers = answers.by_patient(targets, answers.passing(targets))
            records, measure = answers.records, targets.score(score)
            values = measure.values(records, answers.predictions)
            blind = measure.blind_prediction(
                targets.best_blind(records, about.blind, is_validation=self.split == "val")
            )
            unseeing = None if blind is None else measure.values(records, [blind] * len(records))
            scores: dict[Hashable, float] = {}
            blind_scores: dict[Hashable, float] = {}
            groups: dict[Hashable, str] = {}
            for place, (record, value) in enumerate(zip(records, values.tolist(), strict=True)):
                truth = measure.truth(record) or ()
                if not math.isnan(value):
                    scores[key := (record.id, frozenset(map(str.upper, truth)))] = value
                    groups |= {} if record.group is None else {key: record.group}
                    blind_scores |= {} if unseeing is None else {key: float(unseeing[place])}
            if not scores:
                raise MedcapError(
                    f"No {self.split} image that is new to {run} has labels that {score} covers. "
                    "Choose another split= or score=."
                )
            history, spread_note = _curves(RunFolder(run), about), []
            if isinstance(subject, CrossValidation):
                spread = fold_spread(fold_rows(records, answers.predictions, [measure]), [measure])
                deviation, history = spread[f"{score}_fold_std"], ()
                spread_note = [] if deviation is None else [f"The SD between folds is {decimal(deviation)}."]
            notes, method = notices(said) + spread_note, _method(said) + spread_note
            estimate = measure.estimate(records, values) if measure.needs_confidences else None
            found.append(
                Contender(
                    name,
                    settings,
                    scores,
                    blind_scores,
                    history,
                    about.synthetic,
                    notes,
                    groups,
                    estimate,
                    method,
                )
            )
        return found, score

    def is_public(self, runs: Sequence[Path]) -> bool:
        """Whether these runs, and the data that they are scored on, are known to be public."""
        return not self.data and all(Checkpoint.peek(run).about.provenance.public for run in runs)

    @property
    def _reading(self) -> dict[str, Any]:
        return {"trust": self.trust, "cache_dir": self.cache_dir, "cache": self.cache}

    @property
    def _asked(self) -> dict[str, Any]:
        return {"by": tuple(dict.fromkeys(self.by)), "per_patient": self.per == "patient"}

    @property
    def _device(self) -> str:
        return str(choose_device(self.device))

    def _load(self, run: Path) -> Model:
        model = load_model(Checkpoint.open(run), (), trust=self.trust, device=self.device)
        if self.per == "patient":
            check_per_patient(model.about.targets())
        return model

    def _pool(self, folds: CrossValidation, *, explain: bool = False) -> Pooled:
        return pool(folds, self.data, device=self.device, explain=explain, **self._asked, **self._reading)

    def _open(self, model: Model) -> OpenSplit:
        return open_split(model, self.split, self.data, by=tuple(dict.fromkeys(self.by)), **self._reading)

    def _common_score(self, abouts: Sequence[CheckpointMeta]) -> tuple[str, ScoreRules]:
        """The runs' own score and rules, each where they agree on it."""
        abouts = [with_trusted_scores(about, trust=self.trust) for about in abouts]
        chosen = {name for about in abouts for name in about.scores[:1]}
        usual = min(abouts, key=lambda about: about.has_labels).targets().default_score
        score = self.score or (min(chosen) if len(chosen) == 1 else usual)
        for about in abouts:
            about.targets().score(score)
        first, *others = (about.rules(self._device) for about in abouts)
        return score, first if all(rules == first for rules in others) else ScoreRules(device=self._device)

    def _new_answers(self, subject: Subject) -> Compared:
        if isinstance(subject, CrossValidation):
            pooled = self._pool(subject)
            counts = {**pooled.answers.overlap.counts(), **pooled.counts, "folds": len(subject.runs)}
            return pooled.answers.unseen(), pooled.about, counts
        opened = self._open(self._load(subject))
        about, unseen = replace(opened.model.about, synthetic=opened.corpus.synthetic), opened.unseen
        counts = opened.overlap.counts() | opened.data.lacks(self.split)
        return Answers(unseen.records, opened.model.predictor.predict_all(unseen)), about, counts

    def _settings(self, configs: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
        """Each config as flat text. Private values are replaced by numbers, so that differences still show."""
        hidden: dict[str, int] = {}

        def text(key: str, value: object) -> str:
            shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
            shown = re.sub(r"^medcap\.\w+\.(?=[A-Z])", "", shown)  # A built-in class needs no path.
            if self.patient_data or without_private_text(value, key) == value:
                return shown
            return f"(left out, {hidden.setdefault(shown, len(hidden) + 1)})"

        return [
            {
                key.removesuffix("._target_"): text(key, value)
                for key, value in leaves({k: v for k, v in config.items() if k not in BOOKKEEPING})
            }
            for config in configs
        ]


def _method(metrics: Mapping[str, Any]) -> list[str]:
    """The notices that say how the scores were made, and are no reason to distrust them."""
    return notices({key: metrics[key] for key in ("folds", "per", "records") if key in metrics})


def _saved_answers(run: Path, about: CheckpointMeta) -> Compared:
    return Answers(*read_saved(run, "val", about.task)), about, RunFolder(run).read_metrics()["val"]


def _config(run: Subject, about: CheckpointMeta) -> dict[str, Any]:
    """The settings by which a run is compared with others. An export has only its task and its parts' classes."""
    if isinstance(run, CrossValidation):
        return dict(run.settings)
    if not about.is_export:
        return RunFolder(run).read_config()
    recipe = Checkpoint.peek(run).recipe
    return {
        k: {"_target_": part["_target_"]} if isinstance(part, dict) else part for k, part in recipe.items()
    }


def _curves(run: RunFolder, about: CheckpointMeta) -> History:
    """The run's history, which is empty for a model that takes no gradient step. A refit has no validation curve."""
    try:
        rows = run.read_history() if run.history_file.is_file() else ()
        return [
            {k: v for k, v in row.items() if not (about.refitted and k.startswith("val/"))} for row in rows
        ]
    except MedcapError:
        log.warning(
            "%s is not as medcap.train wrote it, so the report has no curves for it.", run.history_file
        )
        return ()


def _names(subjects: Sequence[Subject], settings: Sequence[Mapping[str, str]]) -> list[str]:
    """The shortest endings of the paths that tell the runs apart.

    A cross-validation goes by its sweep, and by the settings that tell it from the others of that sweep.
    """
    folders = [one.runs[0].absolute().parent if isinstance(one, CrossValidation) else one for one in subjects]
    parts = [Path(os.path.normpath(folder.absolute())).parts for folder in folders]
    depths = range(1, max(map(len, parts)) + 1)
    depth = next(d for d in depths if len({path[-d:] for path in parts}) == len(set(parts)))
    names = []
    for path, own in zip(parts, settings, strict=True):
        siblings = [other for folder, other in zip(parts, settings, strict=True) if folder == path]
        varied = [f"{k}={v}" for k, v in own.items() if any(other.get(k) != v for other in siblings)]
        names.append(f"{'/'.join(path[-depth:])} {listing(varied, 3, ' ')}".strip())
    return names
