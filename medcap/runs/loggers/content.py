"""What the trackers record besides curves."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from medcap.contracts import Record
from medcap.data.sampling import fixed_sample
from medcap.runs.results import SplitResult
from medcap.scoring.choices import choice_scores
from medcap.scoring.records import per_record


def final_scores(results: Mapping[str, SplitResult]) -> dict[str, float]:
    return {
        f"final/{split}_{name}": value
        for split, result in results.items()
        for name, value in result.metrics.items()
        if isinstance(value, int | float)
    }


def sample_rows(result: SplitResult, most: int, *, text: bool) -> Iterator[tuple[Record, dict[str, Any]]]:
    """The same images in every run. `row` counts from 1 in `predictions/val.csv`, below its header."""
    score, unit = ("f1", "concepts") if result.task == "concepts" else ("rouge1", "words")
    for index in fixed_sample(len(result.records), most):
        record, found = result.records[index], result.predictions[index]
        truth = record.truth(result.task) or ()
        wanted = truth if result.task == "concepts" else truth[0]
        row: dict[str, Any] = {"row": index + 1}
        for name in [*[score] * result.has_labels, *choice_scores(result.choices)[1:]]:
            (value,) = per_record(name, result.task, [record], [found], result.choices).tolist()
            row[name] = None if math.isnan(value) else value
        if result.has_labels:
            sizes = [len(part.split() if isinstance(part, str) else part) for part in (found.answer, wanted)]
            row |= {f"predicted_{unit}": sizes[0], f"true_{unit}": sizes[1]}
        if text:
            predicted = result.described(found.answer, found.choices, len(found.answer))
            row |= {
                "id": record.id,
                "predicted": predicted,
                "truth": result.described(wanted, record.choices, len(wanted)),
            }
        yield record, row
