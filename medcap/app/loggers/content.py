"""What the trackers record besides curves, and which parts of it can identify the data."""

import os
from collections.abc import Iterator, Mapping
from pathlib import PureWindowsPath
from typing import Any

from medcap.app.overrides import is_path_key
from medcap.app.results import SplitResult
from medcap.contracts import Record
from medcap.data.sampling import fixed_sample
from medcap.scoring import mean_score

WITHHELD = "(withheld)"


def without_private_text(value: Any, key: str = "") -> Any:
    """A config less its paths and all the text under `data`, such as the names of columns and sheets."""
    if isinstance(value, Mapping):
        return {name: without_private_text(v, f"{key}.{name}".lstrip(".")) for name, v in value.items()}
    if isinstance(value, list):
        return [without_private_text(item, key) for item in value]
    if not isinstance(value, str) or key.endswith("_target_"):
        return value
    is_place = bool(PureWindowsPath(value).anchor) or value.startswith(("~", ".")) or "://" in value
    is_file = len(PureWindowsPath(value).parts) > 1 and os.path.exists(value)  # noqa: PTH110, as it never raises
    return WITHHELD if key.startswith("data.") or is_path_key(key) or is_place or is_file else value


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
