"""Shows and saves a split's clinical statistics. `evaluate` and `score` share it, so it imports no torch."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from medcap.analysis.paper_tables import PaperTable, write_tables
from medcap.cli.tables import print_table
from medcap.errors import listing
from medcap.formats.atomic import write_json
from medcap.outputs import Outputs

log = logging.getLogger(__name__)
FORMAT_VERSION = 1
LABELS_SHOWN = 10
_PRINTED = {
    "labels": ("negatives",),
    "discrimination": ("positives", "negatives"),
    "sensitivity": ("positives", "negatives"),
    "folds": (),
    "subgroups": ("groups",),
}
"""The tables that the terminal shows, each with the columns that it leaves to the files."""


def write_statistics(
    folder: Path, split: str, statistics: Mapping[str, Any], tables: Sequence[PaperTable], source: str
) -> None:
    write_json(folder / f"{split}.json", {"format_version": FORMAT_VERSION, **statistics})
    write_tables(folder, tables, source, f"{split}_")


def save_tables(outputs: Outputs, folder: Path, tables: Sequence[PaperTable], source: str) -> None:
    if tables:
        write_tables(outputs.staged(folder), tables, source)
        log.info("Wrote %s to %s, as .csv, .md and .tex.", listing(table.name for table in tables), folder)
    else:
        log.warning("Nothing has a truth to score against, so there are no tables for %s.", folder)


def show_statistics(statistics: Mapping[str, Any], tables: Sequence[PaperTable]) -> None:
    """Print the commonest labels and every subgroup. The other tables are for files and the report."""
    for whole in tables:
        if whole.name in _PRINTED:
            table = replace(whole, columns=[c for c in whole.columns if c.key not in _PRINTED[whole.name]])
            cells = table.cells(None if table.name in ("folds", "subgroups") else LABELS_SHOWN)
            part = f" (the first {len(cells)} of {len(table.rows):,})" * (len(cells) < len(table.rows))
            plain = [[cell.replace("−", "-") for cell in row] for row in cells]
            print_table(f"\n{table.title}{part}", table.header, plain, table.numeric)
            if table.legend:
                print(table.legend)
    for note in statistics.get("notes", ()):
        print(note)
