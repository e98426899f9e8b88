"""Writes and shows a split's predictions and scores, for `train` and `evaluate` alike."""

import hashlib
import json
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from medcap.cli.command import command_line
from medcap.cli.printing import print_scores
from medcap.formats.atomic import write_json
from medcap.formats.tables import write_table
from medcap.runs.scored import Scored
from medcap.runs.statistics import show_statistics, write_statistics
from medcap.scoring.intervals import resampling
from medcap.targets.files import write_predictions, write_truth

EXAMPLES_SHOWN = 3
LABELS_SHOWN = 6
REPEATS = ("seed", "data.fold")
"""Runs that differ only in these settings repeat one experiment, and are ranked together."""
SPLIT_NAMES = {"train": "Training", "val": "Validation", "test": "Test"}


@dataclass(frozen=True)
class Evaluation:
    """The content of `evaluation.json`, which says what model and data the scores beside it came from."""

    model: str
    """As `Checkpoint.digest` gives it."""
    own_data: bool
    synthetic: bool
    whole: bool = False
    """Whether every record of the data was scored, whatever the split is called."""

    def write(self, folder: Path, metrics: Mapping[str, object]) -> None:
        write_json(folder / "evaluation.json", {"format": 1, "metrics": _digest(metrics), **asdict(self)})

    @classmethod
    def read(cls, folder: Path) -> "Evaluation | None":
        """Read a folder's `evaluation.json`. None if there is none, or if it belongs to another `metrics.json`."""
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            content, metrics = (
                json.loads((folder / f"{n}.json").read_bytes()) for n in ("evaluation", "metrics")
            )
            if (content.pop("format"), content.pop("metrics")) == (1, _digest(metrics)):
                return cls(**content)
        return None


def _digest(metrics: Mapping[str, object]) -> str:
    return hashlib.sha256(json.dumps(metrics, sort_keys=True).encode()).hexdigest()


def split_title(split: str, data_name: str, *, is_pooled: bool = False) -> str:
    if is_pooled:
        return f"Cross-validation of {data_name}"
    return f"All of {data_name}" if split == "all" else f"{SPLIT_NAMES[split]} split of {data_name}"


def write_results(
    folder: Path, results: Mapping[str, Scored], evaluation: Evaluation, data_name: str = "the data"
) -> None:
    """The tables cover every record, with the seen ones last. `metrics.json` comes last, as a sign of the rest."""
    for split, result in results.items():
        name, seen = f"{split}.csv", [record for record, _ in result.left_out]
        predictions = [*result.predictions, *(found for _, found in result.left_out)]
        write_predictions(folder / "predictions" / name, result.targets, predictions)
        records = [*result.records, *seen]
        write_truth(
            folder / "truth" / name,
            result.targets,
            records,
            public_groups=resampling([record.group for record in records])["resampled"] == "articles",
            seen=[record.id for record in seen],
        )
        if result.doubts is not None:
            doubts = (
                (r.id, doubt.label, doubt.given, float(f"{doubt.probability:.6g}"))
                for r, doubt in result.doubts
            )
            write_table(folder / "doubtful.csv", ("ID", "Label", "Given", "Probability"), doubts)
        if result.statistics:
            source = split_title(
                "all" if evaluation.whole else split, data_name, is_pooled="folds" in result.metrics
            )
            write_statistics(folder / "statistics", split, result.statistics, result.tables(), source)
    metrics = {split: result.metrics for split, result in results.items()}
    evaluation.write(folder, metrics)
    write_json(folder / "metrics.json", metrics)


def show_result(split: str, result: Scored, data_name: str, note: str = "") -> None:
    if result.metrics["images"]:
        print_scores(
            split_title(split, data_name, is_pooled="folds" in result.metrics) + note, result.metrics
        )
        show_statistics(result.statistics, result.tables())
        if result.doubts:
            print(f"\nThe models disagree with {len(result.doubts):,} given labels: see doubtful.csv.")
    elif result.left_out and not result.records:
        print(f"There is no {SPLIT_NAMES[split].lower()} score, because the model has seen those images.")
        return
    else:
        subject = "The data" if split == "all" else f"The {split} split"
        print(
            f"{subject} has no {result.targets.title} to score against. {len(result.records):,} images predicted."
        )
    print("\nExamples")
    for record, prediction in list(zip(result.records, result.predictions, strict=True))[:EXAMPLES_SHOWN]:
        answers = {"predicted:": result.targets.describe(prediction, LABELS_SHOWN)}
        if record.labelled(result.targets.main.task):
            answers["truth:"] = result.targets.describe_truth(record, LABELS_SHOWN)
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
