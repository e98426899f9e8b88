"""Reads run folders into the inputs of the report and comparison pages."""

import json
import logging
import math
import os
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from medcap.analysis.report import Contender, Study
from medcap.analysis.report.curves import History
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
from medcap.contracts import Prediction, Record
from medcap.distributed import choose_device
from medcap.errors import MedcapError
from medcap.inference.checkpoint import Checkpoint, CheckpointMeta
from medcap.inference.model import Model
from medcap.progress import track
from medcap.runs.folder import RunFolder
from medcap.runs.scored import check_sensitivity
from medcap.scoring import ScoreRules
from medcap.targets.files import read_saved
from medcap.targets.notes import notices, score_names, score_title

log = logging.getLogger(__name__)
# These say where a run went and how it was watched, not what it learnt.
_BOOKKEEPING = ("name", "out", "provenance", "logger", "cache", "cache_dir", "sweep", "train_sample")

Answers = tuple[Sequence[Record], Sequence[Prediction], CheckpointMeta, Mapping[str, Any]]
"""The records that count, their predictions, the run, and its counts of what it had seen."""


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

    def study(self, run: Path) -> Study:
        model = self._load(run)
        if self.sensitivity is not None:
            check_sensitivity(model.predictor, self.sensitivity)
            check_validation(model.about, self.split)
        if self.score is not None:
            model.about.targets().score(self.score)
        opened, validation = self._open(model), None
        if self.sensitivity is not None:
            validation = validation_for(run, opened, self.split, self.data, **self._reading)
        about = opened.model.about
        scores = [*filter(None, [self.score]), *about.scores] or about.targets().main.default_scores
        about = replace(about, scores=list(dict.fromkeys(scores)))
        folder, device = RunFolder(run), str(choose_device(self.device))
        result = opened.score(
            device,
            about,
            by=self.by,
            sensitivity=self.sensitivity,
            validation=validation,
            explain=True,
        )
        shown = score_names(result.metrics)
        names = dict.fromkeys([*(name for name in about.scores if name in shown), *shown]) or about.scores
        name = data_name(opened.corpus, about, data_settings(about, self.data)[0])
        return Study(
            name=run.resolve().name,
            about=about,
            corpus=replace(
                opened.corpus,
                name=name if self.patient_data else opened.corpus.name,
                problems=opened.data.corpus.problems,
            ),
            split="all" if opened.whole else self.split,
            records=result.records,
            predictions=result.predictions,
            metrics=result.metrics,
            titles={name: score_title(name) for name in names},
            history=_curves(folder, about),
            device=device,
            settings=self._settings([folder.read_config()])[0] if folder.config_file.is_file() else {},
            statistics=result.statistics,
            notices=[*notices(result.metrics), *filter(None, [opened.note])],
        )

    def contenders(self, runs: Sequence[Path]) -> tuple[list[Contender], str]:
        """The runs, and the score that they are compared by."""
        abouts = [Checkpoint.peek(run).about for run in runs]
        configs = [_config(run, about) for run, about in zip(runs, abouts, strict=True)]
        by_task = {about.task: run for run, about in zip(runs, abouts, strict=True)}
        if len(by_task) > 1:
            kinds = " and ".join(f"{run} predicts {task}" for task, run in by_task.items())
            raise MedcapError(f"{kinds}. Report on each task apart.")
        score, rules = self._common_score(abouts)
        table = "truth/val_manual.csv" if score == "secondary_f1" else "truth/val.csv"
        needed = [run / name for run in runs for name in ("metrics.json", "predictions/val.csv", table)]
        saved = self.split == "val" and not self.data and all(path.is_file() for path in needed)
        saved = saved and not any(about.refitted for about in abouts)
        found = []
        each = zip(runs, _names(runs), abouts, self._settings(configs), strict=True)
        for run, name, about, settings in track(each, "Scoring runs", len(runs)):
            records, predictions, about, said = (
                _saved_answers(run, about) if saved else self._new_answers(run)
            )
            targets = about.targets().under(about.skip_empty, rules)
            measure = targets.score(score)
            values = measure.values(records, predictions).tolist()
            scores: dict[Hashable, float] = {}
            groups: dict[Hashable, str] = {}
            for record, value in zip(records, values, strict=True):
                truth = measure.truth(record) or ()
                if not math.isnan(value):
                    scores[key := (record.id, frozenset(map(str.upper, truth)))] = value
                    groups |= {} if record.group is None else {key: record.group}
            if not scores:
                raise MedcapError(
                    f"No {self.split} image that is new to {run} has labels that {score} covers. "
                    "Choose another split= or score=."
                )
            blind = measure.blind_prediction(
                targets.best_blind(records, about.blind, is_validation=self.split == "val")
            )
            baseline = (
                None if blind is None else float(np.nanmean(measure.values(records, [blind] * len(records))))
            )
            history = _curves(RunFolder(run), about)
            found.append(
                Contender(name, settings, scores, baseline, history, about.synthetic, notices(said), groups)
            )
        return found, score

    def is_public(self, runs: Sequence[Path]) -> bool:
        """Whether these runs, and the data that they are scored on, are known to be public."""
        return not self.data and all(Checkpoint.peek(run).about.provenance.public for run in runs)

    @property
    def _reading(self) -> dict[str, Any]:
        return {"trust": self.trust, "cache_dir": self.cache_dir, "cache": self.cache}

    def _load(self, run: Path) -> Model:
        return load_model(Checkpoint.open(run), (), trust=self.trust, device=self.device)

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
        device = str(choose_device(self.device))
        first, *others = (about.rules(device) for about in abouts)
        return score, first if all(rules == first for rules in others) else ScoreRules(device=device)

    def _new_answers(self, run: Path) -> Answers:
        opened = self._open(self._load(run))
        about, unseen = replace(opened.model.about, synthetic=opened.corpus.synthetic), opened.unseen
        counts = opened.overlap.counts() | opened.data.lacks(self.split)
        return unseen.records, opened.model.predictor.predict_all(unseen), about, counts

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
                for key, value in leaves({k: v for k, v in config.items() if k not in _BOOKKEEPING})
            }
            for config in configs
        ]


def _saved_answers(run: Path, about: CheckpointMeta) -> Answers:
    return *read_saved(run, "val", about.task), about, RunFolder(run).read_metrics()["val"]


def _config(run: Path, about: CheckpointMeta) -> dict[str, Any]:
    """The settings by which a run is compared with others. An export has only its task and its parts' classes."""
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


def _names(runs: Sequence[Path]) -> list[str]:
    """The shortest endings of the paths that tell the runs apart."""
    parts = [Path(os.path.normpath(run.absolute())).parts for run in runs]
    depths = range(1, max(map(len, parts)) + 1)
    depth = next((d for d in depths if len({run_parts[-d:] for run_parts in parts}) == len(runs)), 1)
    return ["/".join(run_parts[-depth:]) for run_parts in parts]
