"""medcap from Python. Each function takes its command's arguments, as strings, and raises `MedcapError`."""

from typing import Any

from medcap.cli.options import parse_options
from medcap.runs import evaluation, file_scores


def evaluate(*arguments: str, show: bool = False) -> dict[str, Any]:
    return evaluation.evaluate(parse_options(evaluation.Options, arguments), show=show)


def score(*arguments: str, show: bool = False) -> dict[str, Any]:
    return file_scores.score(parse_options(file_scores.Options, arguments), show=show)
