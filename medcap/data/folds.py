"""Grouped cross-validation over a data set's training and validation records."""

from collections.abc import Mapping

from medcap.contracts import Record
from medcap.data.splits import grouped_folds, split_by_group

INNER_SHARES = {"train": 0.85, "val": 0.15}


def fold_splits(
    splits: Mapping[str, list[Record]], folds: int, fold: int, held_as: str
) -> dict[str, list[Record]]:
    """The folds ignore the run's seed, so that every run of a comparison sees the same ones."""
    parts = grouped_folds([*splits.get("train", []), *splits.get("val", [])], folds, seed=0)
    rest = [record for index, part in enumerate(parts) if index != fold for record in part]
    if held_as == "val":
        return {**splits, "train": rest, "val": parts[fold]}
    return {**split_by_group(rest, INNER_SHARES, seed=0), "test": parts[fold]}
