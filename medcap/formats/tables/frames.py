"""Turns a pandas DataFrame into the text of a CSV file, so that it is read by the same rules as any table."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from datetime import datetime, time
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from medcap.errors import MedcapError
from medcap.formats.cells import flag
from medcap.formats.tables.delimited import join_cells

if TYPE_CHECKING:
    import pandas as pd

UNKNOWN = "NA"
"""How a missing value is written. An empty cell would say that a finding is absent."""


def csv_rows(frame: pd.DataFrame | pd.Series[Any]) -> list[str]:
    """Write a frame as CSV.

    Args:
        frame: The table. Its index becomes its first columns, unless it only numbers the rows.

    Returns:
        The header and then each row, with their line ends. A row with no value at all is blank.
    """
    import pandas as pd

    if isinstance(frame, pd.Series):
        frame = frame.to_frame("labels" if frame.name is None else frame.name)
    if not isinstance(frame, pd.DataFrame):
        raise MedcapError(
            f"A table must be a pandas DataFrame, not a {type(frame).__name__}. Convert it, or name a file "
            'among the arguments, as in "data.labels=FILE".'
        )
    if frame.empty:
        raise MedcapError("The DataFrame has no rows or no columns. Check how it was filtered.")
    if frame.columns.nlevels > 1 or not any(isinstance(name, str) for name in frame.columns):
        raise MedcapError(
            "The DataFrame's columns need one name each, in words. Set them, as in "
            'frame.columns = ["image", "labels"].'
        )
    columns = [*_index_columns(frame), *((str(name), column) for name, column in frame.items())]
    cells = [[_cell(value, name) for value in column.array] for name, column in columns]
    rows = (
        [UNKNOWN if cell is None else cell for cell in row] if any(row) else []
        for row in zip(*cells, strict=True)
    )
    return [join_cells([name for name, _ in columns]), *map(join_cells, rows)]


def tick_columns(frame: pd.DataFrame) -> list[str]:
    """The columns that only say yes or nothing, as pandas reads a sheet in which absent findings were left blank."""
    return [
        str(name)
        for name, column in frame.items()
        if column.hasnans and {flag(_cell(value, str(name)) or "") for value in column.dropna().array} == {1}
    ]


def _index_columns(frame: pd.DataFrame) -> list[tuple[str, Any]]:
    """The levels of the index that have a name or hold text. Filtering a frame leaves numbers that mean nothing."""
    columns = []
    taken = {str(name).lower() for name in (*frame.columns, *frame.index.names)}
    for place, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(place)
        if name is None and level.dtype.kind not in "iu":
            taken.add(name := next(free for free in ("id", f"index {place + 1}", "") if free not in taken))
        if name is not None and name not in frame.columns:
            columns.append((str(name), level))
    return columns


def _cell(value: Any, column: str) -> str | None:
    """A value as a person would type it, or None if it is missing."""
    import pandas as pd

    if isinstance(value, str):
        return value
    if isinstance(value, Mapping | Image.Image) or getattr(value, "ndim", 0) > 1:
        raise MedcapError(
            f"The DataFrame's column '{column}' holds a {type(value).__name__}. A cell can hold text, a number, a "
            "date or a list of labels, and images are named by their files. Drop the column, or convert it."
        )
    if pd.api.types.is_list_like(value):
        items = [cell for item in value if (cell := _cell(item, column))]
        return json.dumps(sorted(items) if isinstance(value, set | frozenset) else items, ensure_ascii=False)
    if pd.isna(value):
        return None
    if isinstance(value, float | np.floating) and float(value).is_integer():
        # pandas makes floats of integers with a gap. One that has lost digits must not pass for another id.
        is_exact = abs(float(value)) < 2 ** (np.finfo(type(value)).nmant + 1)
        return str(int(value)) if is_exact else np.format_float_scientific(value)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)
