"""A split's predictions and scores: computing, writing and showing them, for `train` and `evaluate` alike."""

import logging
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from medcap.analysis.paper_tables import TABLE_FILES, PaperTable, paper_tables
from medcap.cli.command import command_line
from medcap.cli.printing import print_scores
from medcap.contracts import Answer, Prediction, Record, Task
from medcap.errors import MedcapError, listing
from medcap.formats.answers import write_predictions
from medcap.formats.atomic import write_json
from medcap.formats.split_truth import write_truth
from medcap.inference import Examples, Predictor
from medcap.inference.checkpoint import CheckpointMeta
from medcap.runs.statistics import show_statistics, write_statistics
from medcap.scoring.clinical import Answered, clinical_statistics
from medcap.scoring.intervals import resampling
from medcap.scoring.outcomes import Probabilities, affordable, ranked_labels
from medcap.scoring.records import summarise_records

log = logging.getLogger(__name__)
EXAMPLES_SHOWN = 3
SPLIT_NAMES = {"train": "Training", "val": "Validation", "test": "Test"}


@dataclass(frozen=True)
class SplitResult:
    task: Task
    records: Sequence[Record]
    predictions: Sequence[Prediction]
    metrics: dict[str, Any]
    """Only `images`, which is then 0, when the split has no labels."""
    names: Mapping[str, str]
    choices: Sequence[str] = ()
    has_labels: bool = True
    statistics: Mapping[str, Any] = field(default_factory=dict)
    """What `clinical_statistics` gives. Training leaves it empty."""

    def tables(self) -> list[PaperTable]:
        return paper_tables(self.metrics, self.statistics, self.names)

    def described(self, answer: Answer | None, choices: Mapping[str, str], most: int = 6) -> str:
        """An answer or a truth in words, with the choice columns that have a value."""
        if not self.choices and answer is not None:
            return self.readable(answer, most)
        parts = [f"{column}: {choices[column]}" for column in self.choices if choices.get(column)]
        if self.has_labels and answer is not None:
            parts.insert(0, self.readable(answer, most))
        return "; ".join(parts) or "(no answer)"

    def readable(self, answer: Answer, most: int = 6) -> str:
        if isinstance(answer, str):
            return answer
        names = (self.names.get(concept, concept) for concept in answer)
        return listing(names, most, "; ") or "(no concept)"  # Names hold commas.


def score_split(
    task: Task,
    records: Sequence[Record],
    predictions: Sequence[Prediction],
    about: CheckpointMeta,
    device: str | None = None,
) -> SplitResult:
    lacking = sum(r.truth(task) is not None and r.manual_concepts is None for r in records)
    if "secondary_f1" in about.scores and lacking:
        log.warning(
            "%d images have no manual concepts, so secondary F1 uses their own labels. The organisers use a "
            "file such as valid_concepts_manual.csv, which data=imageclef and data=rocov2 read from data.root.",
            lacking,
        )
    metrics = summarise_records(
        task,
        records,
        predictions,
        about.scores,
        about.choices,
        skip_empty=about.skip_empty,
        blind=about.blind,
        rules=about.rules(device),
    )
    return SplitResult(
        task, records, predictions, metrics, about.concept_names, list(about.choices), about.has_labels
    )


def check_sensitivity(predictor: Predictor, about: CheckpointMeta, sensitivity: float) -> None:
    if not 0 < sensitivity < 1:
        raise MedcapError(
            f"sensitivity={sensitivity} is not valid. Give a share above 0 and below 1, such as 0.9."
        )
    if predictor.task != "concepts" or not predictor.needs():
        raise MedcapError(
            "sensitivity= needs a probability for each label, which this model does not give. "
            "Leave it out, or use a model such as model=kernel."
        )


def score_model(
    predictor: Predictor,
    examples: Examples,
    about: CheckpointMeta,
    device: str | None = None,
    *,
    by: Sequence[str] = (),
    sensitivity: float | None = None,
    validation: Examples | None = None,
    explain: bool = False,
) -> SplitResult:
    """Predict and score, with the clinical statistics. `sensitivity` chooses its thresholds on `validation`."""
    answered = _answered(predictor, examples, about, explain=explain)
    result = score_split(predictor.task, answered.records, answered.predictions, about, device)
    if not result.metrics["images"]:
        if by or sensitivity:
            log.warning("This split has nothing to score against, so by= and sensitivity= give nothing.")
        return result
    statistics = clinical_statistics(
        answered,
        about.scores,
        thresholds=getattr(predictor, "label_thresholds", dict)(),
        by=by,
        sensitivity=sensitivity,
        validation=None if validation is None else _answered(predictor, validation, about),
        rules=about.rules(device),
    )
    return replace(result, statistics=statistics)


def _answered(
    predictor: Predictor, examples: Examples, about: CheckpointMeta, *, explain: bool = False
) -> Answered:
    records, predictions = examples.records, predictor.predict_all(examples, explain=explain)
    labels = about.labels if about.has_labels and predictor.task == "concepts" else None
    answered = Answered(predictor.task, records, predictions, None, labels, about.choices, about.skip_empty)
    if labels is None or all(record.concepts is None for record in records):
        return answered
    wanted = ranked_labels(
        (r.concepts or () for r in records), (p.concepts or () for p in predictions), labels
    )
    known = set(map(str.upper, labels))
    wanted = list(
        affordable([label for label in wanted if label.upper() in known or not known], len(records))
    )
    stated = [found.confidences for found in predictions]
    # A prediction rates only its likeliest labels, so a large vocabulary needs a second pass.
    complete = bool(known) and all(len(own) >= len(known) for own in stated)
    rate = getattr(predictor, "label_probabilities", None)
    if not complete and rate and (values := rate(examples, wanted)) is not None:
        return replace(answered, probabilities=Probabilities(wanted, values))
    if not any(stated):
        return answered
    return replace(answered, probabilities=Probabilities.of(wanted, stated, partial=not complete))


def result_files(split: str) -> list[str]:
    """What `write_results` may write for a split, within its folder."""
    truth = [f"truth/{split}{end}" for end in (".csv", ".json", "_manual.csv")]
    tables = [f"statistics/{split}_{name}" for name in TABLE_FILES]
    return [f"predictions/{split}.csv", *truth, f"statistics/{split}.json", *tables]


def split_title(split: str, data_name: str) -> str:
    return f"All of {data_name}" if split == "all" else f"{SPLIT_NAMES[split]} split of {data_name}"


def write_results(folder: Path, results: Mapping[str, SplitResult], data_name: str = "the data") -> None:
    """`metrics.json` comes last, so its presence means that the rest is there."""
    for split, result in results.items():
        task, choices, has_labels = result.task, result.choices, result.has_labels
        name = f"{split}.csv"
        write_predictions(
            folder / "predictions" / name, task, result.predictions, choices, has_labels=has_labels
        )
        public = resampling([record.group for record in result.records])["resampled"] == "articles"
        write_truth(
            folder / "truth" / name,
            task,
            result.records,
            choices,
            has_labels=has_labels,
            public_groups=public,
        )
        if result.statistics:
            source = split_title(split, data_name)
            write_statistics(folder / "statistics", split, result.statistics, result.tables(), source)
    write_json(folder / "metrics.json", {split: result.metrics for split, result in results.items()})


def show_result(split: str, result: SplitResult, data_name: str, note: str = "") -> None:
    if result.metrics["images"]:
        print_scores(split_title(split, data_name) + note, result.task, result.metrics)
        show_statistics(result.statistics, result.tables())
    else:
        subject = "The data" if split == "all" else f"The {split} split"
        print(f"{subject} has no {result.task} to score against. {len(result.records):,} images predicted.")
    print("\nExamples")
    for record, prediction in list(zip(result.records, result.predictions, strict=True))[:EXAMPLES_SHOWN]:
        answers = {"predicted:": result.described(prediction.answer, prediction.choices)}
        if record.labelled(result.task):
            truth = record.concepts if result.task == "concepts" else record.captions[0]
            answers["truth:"] = result.described(truth, record.choices)
        print(f"  {record.id}")
        for label, answer in answers.items():
            print(f"    {label:<11}{textwrap.shorten(answer, 200)}")


def show_next_steps(run: Path, *, has_test: bool, needs_trust: bool) -> None:
    run = run.relative_to(Path.cwd()) if run.is_relative_to(Path.cwd()) else run
    print(f"\nSaved in {run}. Next:")
    trust = {"trust": "true"} if needs_trust else {}
    if has_test:
        print(f"  {command_line('evaluate', run=run, split='test', **trust)}")
    print(f"  {command_line('predict', run=run, input='IMAGES', out='predictions.csv', **trust)}")


def data_title(name: str, synthetic: bool) -> str:
    return f"{name} (synthetic)" if synthetic and "synthetic" not in name.lower() else name
