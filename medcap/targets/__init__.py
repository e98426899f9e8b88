"""What models predict. A target knows its truth, its cells in a file, its scores, its baseline and how it is shown."""

from medcap.targets.base import Target, TaskTarget
from medcap.targets.caption import Caption
from medcap.targets.collection import Targets
from medcap.targets.column import ColumnTarget
from medcap.targets.concepts import Concepts
from medcap.targets.kinds import (
    COLUMN_KINDS,
    TASKS,
    column_kind_of,
    columns_called,
    restore_columns,
    score_called,
)

__all__ = [
    "COLUMN_KINDS",
    "TASKS",
    "Caption",
    "ColumnTarget",
    "Concepts",
    "Target",
    "Targets",
    "TaskTarget",
    "column_kind_of",
    "columns_called",
    "restore_columns",
    "score_called",
]
