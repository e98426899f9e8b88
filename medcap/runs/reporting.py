"""Reads run folders into the inputs of the report and comparison pages."""

import json
import logging
import math
import os
import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from medcap.analysis.report import Contender, Study
from medcap.analysis.report.curves import History
from medcap.cli.printing import SCORE_TITLES
from medcap.contracts import Answer, Task, Truth
from medcap.distributed import choose_device
from medcap.errors import MedcapError, listing
from medcap.formats.answers import read_answers
from medcap.inference.checkpoint import CheckpointMeta, read_header
from medcap.progress import track
from medcap.runs.config import leaves
from medcap.runs.folder import RunFolder
from medcap.runs.privacy import without_private_text
from medcap.runs.results import score_split
from medcap.runs.trained import OpenSplit, load_model, open_split, with_trusted_scores
from medcap.scoring import ScoreRules, check_score, default_scores, mean_score, per_image

log = logging.getLogger(__name__)
# These say where a run went and how it was watched, not what it learnt.
_BOOKKEEPING = ("name", "out", "provenance", "logger", "cache", "cache_dir", "sweep", "train_sample")
_Answered = list[tuple[str, Truth, Answer]]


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

    def study(self, run: Path) -> Study:
        opened = self._open(run)
        model, records = opened.model, opened.examples.records
        if self.score is not None:
            check_score(model.task, self.score)
        scores = [*filter(None, [self.score]), *model.about.scores] or default_scores(model.task)
        about = replace(model.about, scores=list(dict.fromkeys(scores)))
        predictions = model.predictor.predict_all(opened.examples, explain=True)
        folder, device = RunFolder(run), str(choose_device(self.device))
        return Study(
            name=run.resolve().name,
            task=model.task,
            about=about,
            corpus=replace(opened.corpus, problems=opened.data.corpus.problems),
            split=self.split,
            records=records,
            predictions=predictions,
            metrics=score_split(model.task, records, predictions, about, device).metrics,
            titles={name: SCORE_TITLES.get(name, name) for name in about.scores},
            history=_curves(folder),
            device=device,
            settings=self._settings([folder.read_config()])[0] if folder.config_file.is_file() else {},
        )

    def contenders(self, runs: Sequence[Path]) -> tuple[list[Contender], str]:
        """The runs, and the score that they are compared by."""
        abouts = [CheckpointMeta(**read_header(run)["about"]) for run in runs]
        configs = [RunFolder(run).read_config() for run in runs]
        task = configs[0]["task"]
        if others := [run for run, config in zip(runs, configs, strict=True) if config["task"] != task]:
            raise MedcapError(
                f"{runs[0]} predicts {task}, unlike {listing(others)}. Report on each task apart."
            )
        score, rules = self._common_score(task, abouts)
        rules = replace(rules, device=str(choose_device(self.device)))
        table = "truth/val_manual.csv" if score == "secondary_f1" else "truth/val.csv"
        needed = [run / name for run in runs for name in ("metrics.json", "predictions/val.csv", table)]
        saved = self.split == "val" and not self.data and all(path.is_file() for path in needed)
        found = []
        each = zip(runs, _names(runs), abouts, self._settings(configs), strict=True)
        for run, name, about, settings in track(each, "Scoring runs", len(runs)):
            rows, about = (
                (_saved_answers(run, task, table), about) if saved else self._new_answers(run, score)
            )
            truths, answers = [truth for _, truth, _ in rows], [answer for *_, answer in rows]
            values = per_image(score, truths, answers, skip_empty=about.skip_empty, rules=rules).tolist()
            scores: dict[Hashable, float] = {
                (image, frozenset(map(str.upper, truth))): value
                for (image, truth, _), value in zip(rows, values, strict=True)
                if not math.isnan(value)
            }
            if not scores:
                raise MedcapError(
                    f"No {self.split} image of {run} has labels that {score} covers. Choose another split= or score=."
                )
            baseline = None
            if score in about.blind:
                blind = [about.blind[score]] * len(rows)
                baseline = mean_score(score, truths, blind, skip_empty=about.skip_empty)
            seen = self.split == "train" or (self.split == "val" and about.refitted)
            history = _curves(RunFolder(run))
            found.append(Contender(name, settings, scores, baseline, history, about.synthetic, seen))
        return found, score

    def _open(self, run: Path) -> OpenSplit:
        model = load_model(run, (), trust=self.trust, device=self.device)
        return open_split(
            model, self.split, self.data, trust=self.trust, cache_dir=self.cache_dir, cache=self.cache
        )

    def _common_score(self, task: Task, abouts: Sequence[CheckpointMeta]) -> tuple[str, ScoreRules]:
        """The runs' own score and BERTScore model, each where they agree on it."""
        abouts = [with_trusted_scores(about, trust=self.trust) for about in abouts]
        chosen = {name for about in abouts for name in about.scores[:1]}
        score = self.score or (min(chosen) if len(chosen) == 1 else default_scores(task)[0])
        check_score(task, score)
        models = {about.bertscore_model for about in abouts}
        return score, ScoreRules(bertscore_model=min(models)) if len(models) == 1 else ScoreRules()

    def _new_answers(self, run: Path, score: str) -> tuple[_Answered, CheckpointMeta]:
        opened = self._open(run)
        model, examples = opened.model, opened.examples
        pairs = zip(examples.records, model.predictor.predict_all(examples), strict=True)
        rows = [
            (r.id, truth, found.answer)
            for r, found in pairs
            if (truth := r.truth(model.task, score)) is not None
        ]
        return rows, replace(model.about, synthetic=opened.corpus.synthetic)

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


def _curves(run: RunFolder) -> History:
    """The run's history, which is empty for a model that takes no gradient step."""
    try:
        return run.read_history() if run.history_file.is_file() else ()
    except MedcapError:
        log.warning(
            "%s is not as medcap.train wrote it, so the report has no curves for it.", run.history_file
        )
        return ()


def _names(runs: Sequence[Path]) -> list[str]:
    """The shortest endings of the paths that tell the runs apart."""
    parts = [Path(os.path.normpath(run.absolute())).parts for run in runs]
    depths = range(1, max(map(len, parts)) + 1)
    depth = next((d for d in depths if len({own[-d:] for own in parts}) == len(runs)), 1)
    return ["/".join(own[-depth:]) for own in parts]


def _saved_answers(run: Path, task: Task, table: str) -> _Answered:
    """The validation answers that training wrote, so that comparing them needs neither the data nor inference."""
    answers = {row.id: row.answer for row in read_answers(run / "predictions" / "val.csv", task)}
    truths: defaultdict[str, Truth] = defaultdict(tuple)
    for row in read_answers(run / table, task):
        truths[row.id] += (row.answer,) if isinstance(row.answer, str) else row.answer
    if missing := [image for image in truths if image not in answers]:
        raise MedcapError(
            f"{run / 'predictions' / 'val.csv'} lacks {listing(missing, 3)}. Delete it, and the run is scored anew."
        )
    return [(image, truth, answers[image]) for image, truth in truths.items()]
