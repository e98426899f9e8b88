"""A split's predictions and scores: computing, writing and showing them, for `train` and `evaluate` alike."""

import logging
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from medcap.cli.command import command_line
from medcap.cli.printing import print_scores
from medcap.contracts import Answer, Prediction, Record, Task
from medcap.errors import listing
from medcap.formats.answers import write_answers
from medcap.formats.atomic import write_json
from medcap.inference.checkpoint import CheckpointMeta
from medcap.scoring import ScoreRules, summarise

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
    pairs = [(r, p.answer) for r, p in zip(records, predictions, strict=True) if r.truth(task) is not None]
    metrics: dict[str, Any] = {"images": 0}
    if pairs:
        labelled, answers = zip(*pairs, strict=True)
        if "secondary_f1" in about.scores and (lacking := sum(r.manual_concepts is None for r in labelled)):
            log.warning(
                "%d images have no manual concepts, so secondary F1 uses their own labels. The organisers use a "
                "file such as valid_concepts_manual.csv, which data=imageclef and data=rocov2 read from data.root.",
                lacking,
            )
        metrics = summarise(
            task,
            [record.truth(task) or () for record in labelled],
            answers,
            scores=about.scores,
            skip_empty=about.skip_empty,
            blind=about.blind,
            rules=ScoreRules(bertscore_model=about.bertscore_model, device=device),
            manual_truth=[record.truth(task, "secondary_f1") or () for record in labelled],
        )
    return SplitResult(task, records, predictions, metrics, about.concept_names)


def write_results(folder: Path, results: Mapping[str, SplitResult]) -> None:
    """`metrics.json` comes last, so its presence means that the rest is there."""
    for split, result in results.items():
        task = result.task
        write_answers(
            folder / "predictions" / f"{split}.csv", task, ((p.id, p.answer) for p in result.predictions)
        )
        truths: list[tuple[str, Answer]] = (
            [(record.id, record.concepts) for record in result.records if record.concepts is not None]
            if task == "concepts"
            else [(record.id, caption) for record in result.records for caption in record.captions]
        )
        if truths:
            write_answers(folder / "truth" / f"{split}.csv", task, truths)
        if task == "concepts" and any(record.manual_concepts is not None for record in result.records):
            manual = (
                (r.id, r.truth(task, "secondary_f1") or ()) for r in result.records if r.concepts is not None
            )
            write_answers(folder / "truth" / f"{split}_manual.csv", task, manual)
    write_json(folder / "metrics.json", {split: result.metrics for split, result in results.items()})


def show_result(split: str, result: SplitResult, data_name: str, note: str = "") -> None:
    if result.metrics["images"]:
        print_scores(f"{SPLIT_NAMES[split]} split of {data_name}{note}", result.task, result.metrics)
    else:
        print(
            f"The {split} split has no {result.task} to score against. {len(result.records):,} images predicted."
        )
    print("\nExamples")
    for record, prediction in list(zip(result.records, result.predictions, strict=True))[:EXAMPLES_SHOWN]:
        answers = {"predicted:": prediction.answer}
        if (truth := record.truth(result.task)) is not None:
            answers["truth:"] = truth if result.task == "concepts" else truth[0]
        print(f"  {record.id}")
        for label, answer in answers.items():
            print(f"    {label:<11}{textwrap.shorten(result.readable(answer), 200)}")


def show_next_steps(run: Path, *, has_test: bool, needs_trust: bool) -> None:
    run = run.relative_to(Path.cwd()) if run.is_relative_to(Path.cwd()) else run
    print(f"\nSaved in {run}. Next:")
    trust = {"trust": "true"} if needs_trust else {}
    if has_test:
        print(f"  {command_line('evaluate', run=run, split='test', **trust)}")
    print(f"  {command_line('predict', run=run, input='IMAGES', out='predictions.csv', **trust)}")


def data_title(name: str, synthetic: bool) -> str:
    return f"{name} (synthetic)" if synthetic and "synthetic" not in name.lower() else name
