"""The kinds of target, and whatever can be told from a name alone."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from medcap.contracts import Task
from medcap.scoring import Score
from medcap.scoring.registry import SCORES, custom_score
from medcap.targets.auroc import MeanAuroc
from medcap.targets.base import TaskTarget
from medcap.targets.caption import Caption
from medcap.targets.choice import Choice
from medcap.targets.column import ColumnScore, ColumnTarget
from medcap.targets.concepts import Concepts
from medcap.targets.number import Number

TASKS: dict[Task, type[TaskTarget]] = {kind.task: kind for kind in (Concepts, Caption)}
COLUMN_KINDS: dict[str, type[ColumnTarget]] = {kind.kind: kind for kind in (Choice, Number)}


def restore_columns(stored: Iterable[Mapping[str, Any]]) -> list[ColumnTarget]:
    """Undo `ColumnTarget.stored`."""
    return [
        COLUMN_KINDS[column["kind"]](**{key: column[key] for key in column if key != "kind"})
        for column in stored
    ]


def columns_called(kinds: Mapping[str, str]) -> list[ColumnTarget]:
    """Columns that have learnt nothing, from each one's kind by its name."""
    return [COLUMN_KINDS[kind](name) for name, kind in kinds.items()]


def recognised_kind(said: Sequence[str], true: Sequence[str] = ()) -> str | None:
    """The kind of a column with these predicted and true cells, if they tell."""
    return next((key for key, kind in COLUMN_KINDS.items() if kind.recognises(said, true)), None)


def column_kind_of(score: str) -> type[ColumnTarget] | None:
    """The kind of column that a score of this name is for, if any."""
    return next((kind for kind in COLUMN_KINDS.values() if score.partition("_")[0] == kind.score_name), None)


def score_called(name: str) -> Score:
    """Any score, for its title, range and direction. To compute one, ask `Targets.score`."""
    if name == MeanAuroc.name:
        return MeanAuroc()
    if kind := column_kind_of(name):
        return ColumnScore.of(kind, (), name.partition("_")[2] or None)
    return next(
        (scores[name] for scores in SCORES.values() if name in scores), custom_score(name, "concepts")
    )
