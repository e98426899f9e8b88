"""Tells a column of measurements from one of grades or numbered classes."""

import re
import unicodedata
from collections.abc import Sequence

from medcap.errors import MedcapError, listing
from medcap.formats.tables import headers
from medcap.formats.tables.table import Table

MOST_GRADES = 12
FEW_GRADES = 6
_MEASURED = re.compile(r"[<>≤≥~]?=?\s*[-+−]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?(\s*%|\s+[^\W\d_][\w/]{0,7})?")
_CLASS_NAMES = re.compile(r"label|class|categor|concept|tag|cui|code|diagnos|target")


def refuse_measurements(table: Table, index: int, values: Sequence[str]) -> None:
    """Refuse a column whose numbers would each become a class. `values` has one item for each filled cell."""
    distinct = set(values)
    numbers = sorted(
        own for own in distinct if _MEASURED.fullmatch(unicodedata.normalize("NFKC", own).lower())
    )
    is_varied = len(numbers) > MOST_GRADES or len(numbers) > max(FEW_GRADES, len(values) / 2)
    names_classes = table.header is None or _CLASS_NAMES.search(headers.name_key(table.name(index)))
    if is_varied and len(numbers) >= 0.8 * len(distinct) and not names_classes:
        raise MedcapError(
            f"{table.path}: '{table.name(index)}' holds measurements, such as {listing(numbers[:3])}, and each of its "
            f"{len(distinct):,} values would be a class of its own. Put them into a few named ranges, such as low "
            f"and high. If they are the numbers of classes, call the column '{table.name(index)} class'."
        )
