"""The values that `by=` asks for, from a table's columns or else from its images' DICOM headers."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from medcap.data.sources.table.dicom_fields import field_keyword
from medcap.data.sources.table.join import Export
from medcap.data.sources.table.lookup import Target
from medcap.errors import MedcapError
from medcap.formats.tables import Table, columns
from medcap.formats.tables.labels import column_text
from medcap.formats.tables.unknowns import known_cells

_AGE = re.compile(r"(\d{3})([DWMY])")
_IN_A_YEAR = {"D": 365, "W": 52, "M": 12, "Y": 1}


def find_attributes(table: Table, names: Iterable[str]) -> dict[str, int | str]:
    """Each name's column, or its DICOM keyword. `sex` also finds `Patient Sex`, and then `PatientSex`."""
    return {name: _find(table, name) for name in names}


def read_attribute(
    table: Table, name: str, place: int | str, targets: Sequence[Target], export: Export
) -> list[str]:
    """Each row's value, or "" where it has none. A DICOM age, such as `045Y`, becomes whole years."""
    if isinstance(place, int):
        return known_cells(column_text(table, place))
    cells = ["/".join(sorted(set(map(_years, export.values(place, target.images))))) for target in targets]
    if not any(cells):
        raise MedcapError(
            f"{table.path} has no column '{name}', and no image has the DICOM field {place}. "
            "Add the column, or leave it out of by=."
        )
    return cells


def _find(table: Table, name: str) -> int | str:
    try:
        return columns.named(table, name)
    except MedcapError:
        with suppress(MedcapError):
            return columns.named(table, f"patient {name}")
        for keyword in (f"patient {name}", name):
            with suppress(MedcapError):
                return field_keyword(keyword)
        raise


def _years(value: str) -> str:
    return str(int(age[1]) // _IN_A_YEAR[age[2]]) if (age := _AGE.fullmatch(value)) else value
