"""The confusion matrices of a page, in which each cell knows its records."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from medcap.analysis.paper_tables import MOST_CONFUSED, PaperTable, label_title
from medcap.analysis.report.links import Links
from medcap.analysis.report.study import Study


class Cell(NamedTuple):
    size: int
    share: float
    """Of its row."""
    title: str
    places: set[int]


class Matrix(NamedTuple):
    table: PaperTable
    rows: list[tuple[str, list[Cell]]]


def matrices(study: Study, tables: Sequence[PaperTable], links: Links) -> Iterator[Matrix]:
    """`tables` are those of `paper_tables`, whose confusion matrices come in the order of their columns."""
    counted = study.statistics.get("confusion", ())
    confusions = (table for table in tables if table.name.startswith("confusion"))
    for column, table in zip(dict.fromkeys(cell["column"] for cell in counted), confusions, strict=True):
        values = {
            cell[side] for cell in counted if cell["column"] == column for side in ("truth", "predicted")
        }
        keys = {value: label_title({"column": column, "label": value}, {}) for value in values if value}
        named = [row["truth"] for row in table.rows[:MOST_CONFUSED]]
        pooled = [[key for value, key in keys.items() if value not in named]] * (len(table.rows) > len(named))
        groups = [*([keys[value]] for value in named), *pooled]
        answers = [links.said(*group) for group in groups]
        answers.append(links.true(*keys.values()).difference(*answers))  # Where the model abstains.
        rows = []
        for group, (truth, *counts) in zip(groups, (row.values() for row in table.rows), strict=True):
            true, total = links.true(*group), sum(counts) or 1
            cells = [
                Cell(count, count / total, f"{column} is {truth}, and the model says {answer}", true & said)
                for count, answer, said in zip(counts, table.header[1:], answers, strict=False)
            ]
            rows.append((truth, cells))
        yield Matrix(table, rows)
