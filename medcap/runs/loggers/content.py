"""What the trackers record besides curves."""

from collections.abc import Iterator, Mapping
from typing import Any

from medcap.contracts import Record
from medcap.data.sampling import fixed_sample
from medcap.runs.results import SplitResult
from medcap.scoring import mean_score


def final_scores(results: Mapping[str, SplitResult]) -> dict[str, float]:
    return {
        f"final/{split}_{name}": value
        for split, result in results.items()
        for name, value in result.metrics.items()
        if value is not None
    }


def sample_rows(result: SplitResult, most: int, *, text: bool) -> Iterator[tuple[Record, dict[str, Any]]]:
    """The same images in every run. `row` counts from 1 in `predictions/val.csv`, below its header."""
    score, unit = ("f1", "concepts") if result.task == "concepts" else ("rouge1", "words")
    for index in fixed_sample(len(result.records), most):
        record, answer = result.records[index], result.predictions[index].answer
        truth = record.truth(result.task) or ()
        wanted = truth if result.task == "concepts" else truth[0]
        sizes = [len(part.split() if isinstance(part, str) else part) for part in (answer, wanted)]
        row: dict[str, Any] = {
            "row": index + 1,
            score: mean_score(score, [truth], [answer], skip_empty=False),
        }
        row |= {f"predicted_{unit}": sizes[0], f"true_{unit}": sizes[1]}
        if text:
            predicted, true = (result.readable(part, most=len(part)) for part in (answer, wanted))
            row |= {"id": record.id, "predicted": predicted, "truth": true}
        yield record, row
