"""The tables of a paper, made from a split's figures once, for the terminal, the report and files alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from medcap.formats.atomic import write_text
from medcap.formats.tables import write_table
from medcap.formats.typesetting import decimal, estimate_text, latex_table, markdown_table
from medcap.outputs import Outputs
from medcap.scoring.clinical import SMALL_GROUP
from medcap.scoring.intervals import ENDS
from medcap.scoring.score import SUFFIXES
from medcap.targets.notes import (
    case_title,
    direction_note,
    images_scored,
    notices,
    resampling_note,
    score_names,
    score_title,
)

Row = Mapping[str, Any]
MOST_CONFUSED = 20
"""A confusion matrix pools the values after the commonest so many."""
MOST_MATRICES = 50
"""The columns whose confusion matrices get files."""
_NAMES = ["scores", "labels", "discrimination", "sensitivity", "subgroups", "subgroup_labels", "comparison"]
_NAMES += ["folds", *(f"confusion_{number + 1}" for number in range(MOST_MATRICES))]
TABLE_FILES = [f"{name}.{suffix}" for name in _NAMES for suffix in ("csv", "md", "tex")]


class Column(NamedTuple):
    key: str
    title: str | None
    """None keeps it to the CSV."""
    kind: Literal["text", "count", "number", "estimate"] = "text"
    in_csv: bool = True


@dataclass(frozen=True)
class PaperTable:
    name: str
    title: str
    note: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    legend: str = ""
    """The end of `note`, which explains this table's own marks."""

    @property
    def shown(self) -> list[Column]:
        return [column for column in self.columns if column.title is not None]

    @property
    def header(self) -> list[str]:
        return [column.title or "" for column in self.shown]

    @property
    def numeric(self) -> list[bool]:
        return [column.kind != "text" for column in self.shown]

    def cells(self, most: int | None = None) -> list[list[str]]:
        shown = self.shown
        return [[_text(row, column) for column in shown] for row in self.rows[:most]]

    def write(self, stem: Path, source: str) -> None:
        """Write `stem` with .csv, .md and .tex. The CSV has every digit, and a column for each end of an interval."""
        columns = [column for column in self.columns if column.in_csv]
        keys = [c.key + end for c in columns for end in (ENDS if c.kind == "estimate" else ENDS[:1])]
        header = self.header if self.name.startswith("confusion") else keys
        write_table(Path(f"{stem}.csv"), header, ([row.get(key) for key in keys] for row in self.rows))
        content = f"{self.title}. {source}. {self.note}", self.header, self.cells(), self.numeric
        write_text(Path(f"{stem}.md"), markdown_table(*content))
        write_text(Path(f"{stem}.tex"), latex_table(*content))


def guard_tables(outputs: Outputs, folder: Path | None) -> None:
    """Name every table that could be written. Earlier tables of medcap's there leave as the new ones arrive."""
    if folder is not None:
        for name in TABLE_FILES:
            outputs.file(folder / name)
            outputs.supersede(folder / name)


def write_tables(folder: Path, tables: Sequence[PaperTable], source: str, prefix: str = "") -> None:
    """Write the tables into `folder`. `source` names the data in each caption."""
    for table in tables:
        if f"{table.name}.csv" in TABLE_FILES:
            table.write(folder / f"{prefix}{table.name}", source)


_LABEL = (
    *(Column(key, None) for key in ("column", "label", "name")),
    Column("title", "Label", in_csv=False),
    Column("positives", "Positives", "count"),
    Column("negatives", "Negatives", "count"),
)
_RATES = (
    Column("sensitivity", "Sensitivity", "estimate"),
    Column("specificity", "Specificity", "estimate"),
    Column("ppv", "PPV", "estimate"),
    Column("npv", "NPV", "estimate"),
)
_RANKINGS = (
    Column("auroc", "AUROC", "estimate"),
    Column("average_precision", "Average precision", "estimate"),
    Column("brier", "Brier score", "estimate"),
)


def label_title(row: Row, names: Mapping[str, str]) -> str:
    return f"{row['column']}: {row['label']}" if row["column"] else str(names.get(row["label"], row["label"]))


def paper_tables(metrics: Row, statistics: Row, names: Mapping[str, str]) -> list[PaperTable]:
    """Every table that has a row. `statistics` is what `clinical_statistics` gives, and `names` are the concepts'."""
    if not metrics["images"]:
        return []
    method = " ".join(["95% intervals in brackets.", resampling_note(metrics), *notices(metrics)])

    def named(rows: Sequence[Row]) -> list[Row]:
        return [
            {
                **row,
                "title": label_title(row, names),
                "name": "" if row["column"] else names.get(row["label"], ""),
            }
            for row in rows
        ]

    def rates(name: str, title: str, note: str, rows: Sequence[Row]) -> PaperTable:
        threshold = "Threshold" if any(row["threshold"] is not None for row in rows) else None
        return PaperTable(
            name, title, note, (*_LABEL, Column("threshold", threshold, "number"), *_RATES), rows
        )

    labels = named(statistics.get("labels", ()))
    ranked = [row for row in labels if row["brier"] is not None]
    target = f"Each label at its threshold for a validation sensitivity of {statistics.get('sensitivity')}"
    tables = [
        _scores(metrics, method),
        rates("labels", "Each label, as the model answers", method, labels),
        _discrimination(ranked, method),
        rates("sensitivity", target, method, named(statistics.get("at_sensitivity", ()))),
        *_confusions(statistics.get("confusion", ())),
        _folds(statistics.get("folds", ()), metrics),
    ]
    if groups := statistics.get("subgroups"):
        legend = _subgroup_legend(groups, metrics["resampled"])
        method = f"{method} {legend}".strip()
        groups = [{**g, "group": f"{g['by']}: {g['value']}{' *' * g['small']}"} for g in groups]
        by = Column("by", None), Column("value", None), Column("group", "Subgroup", in_csv=False)
        small = Column("small", None)
        scores = (Column(name, score_title(name), "estimate") for name in score_names(metrics))
        columns = (*by, *_sizes(metrics), small, *scores)
        tables.append(PaperTable("subgroups", "Subgroups", method, columns, groups, legend))
        rows = [{**group, **row} for group in groups for row in named(group["labels"])]
        order = {row["title"]: place for place, row in enumerate(labels)}
        rows.sort(key=lambda row: order[row["title"]])
        figures = (*_LABEL, *_RATES, *_RANKINGS)
        hidden = ("negatives", "ppv", "npv", "average_precision", "brier")
        columns = (*by, small, *(c._replace(title=None) if c.key in hidden else c for c in figures))
        tables.append(PaperTable("subgroup_labels", "Each label in each subgroup", method, columns, rows))
    return [table for table in tables if table.rows]


def _subgroup_legend(groups: Sequence[Row], unit: str) -> str:
    sentences = []
    if any(group["small"] for group in groups):
        sentences.append(f"* Fewer than {SMALL_GROUP} {unit}: read with care.")
    if any(group.get("auroc", 0) is None for group in groups):
        sentences.append(
            "A subgroup has no mean AUROC if it lacks the positives or the negatives of a label."
        )
    return " ".join(sentences)


def _scores(metrics: Row, method: str) -> PaperTable:
    rows, seen = [], [key for key in ("shared_images", "shared_patients", "left_out") if metrics.get(key)]
    for name in score_names(metrics):
        row = {(end[1:] if end not in ENDS else f"value{end}"): metrics[name + end] for end in SUFFIXES}
        row |= {"score": name, "title": score_title(name), "images": images_scored(metrics, name)}
        rows.append(row | {key: metrics[key] for key in ("resampled", *seen)})
    columns = (
        Column("score", None),
        Column("title", "Score", in_csv=False),
        Column("value", "Value", "estimate"),
        Column("baseline", "Image-blind", "number"),
        Column("gain", "Image gain", "estimate"),
        Column("images", case_title(metrics), "count"),
        *(Column(key, None) for key in ("resampled", *seen)),
    )
    return PaperTable("scores", "Scores", f"{method} {direction_note(metrics)}".strip(), columns, rows)


def _sizes(metrics: Row) -> tuple[Column, Column]:
    unit, cases = metrics["resampled"].title(), case_title(metrics)
    return Column("images", cases, "count"), Column("groups", None if unit == cases else unit, "count")


def _discrimination(rows: Sequence[Row], method: str) -> PaperTable:
    columns = [*_LABEL, *_RANKINGS]
    if any("auroc_across_folds" in row for row in rows):
        columns.append(Column("auroc_across_folds", None, "estimate"))
        method += " AUROC compares each positive with the negatives of its own fold."
    return PaperTable("discrimination", "Discrimination and calibration", method, columns, rows)


def _folds(rows: Sequence[Row], metrics: Row) -> PaperTable:
    names = score_names(metrics)
    spread = [
        {"fold": title} | {name: metrics.get(f"{name}_fold_{key}") for name in names}
        for title, key in (("Mean", "mean"), ("SD", "std"))
    ]
    columns = Column("fold", "Fold"), *_sizes(metrics), *(Column(n, score_title(n), "number") for n in names)
    note = "SD is the sample standard deviation. Folds share training records, so it gives no interval."
    return PaperTable("folds", "Each fold", note, columns, [*rows, *spread] if rows else [])


def _confusions(cells: Sequence[Row]) -> Iterator[PaperTable]:
    """The cells come by true value, from the commonest."""
    for number, column in enumerate(dict.fromkeys(cell["column"] for cell in cells), 1):
        column_cells = [cell for cell in cells if cell["column"] == column]
        values = list(
            dict.fromkeys(
                cell[side] for side in ("truth", "predicted") for cell in column_cells if cell[side]
            )
        )
        titles = [*values[:MOST_CONFUSED], *["(other)"] * (len(values) > MOST_CONFUSED)]
        places = {value: min(place, MOST_CONFUSED) for place, value in enumerate(values)} | {"": len(titles)}
        answers = [*titles, *["(no answer)"] * any(not cell["predicted"] for cell in column_cells)]
        rows: list[dict[str, Any]] = [
            {"truth": t} | dict.fromkeys(map(str, range(len(answers))), 0) for t in titles
        ]
        for cell in column_cells:
            rows[places[cell["truth"]]][str(places[cell["predicted"]])] += cell["count"]
        columns = [
            Column("truth", "truth \\ predicted"),
            *(Column(str(i), t, "count") for i, t in enumerate(answers)),
        ]
        note = "A row for each true value, and a column for each answer."
        yield PaperTable(f"confusion_{number}", f"Confusion matrix of {column}", note, columns, rows)


def _text(row: Row, column: Column) -> str:
    if (value := row.get(column.key)) is None:
        return "-"
    if column.kind in ("text", "count"):
        return str(value) if column.kind == "text" else f"{value:,}"
    if column.kind == "number":
        return decimal(value)
    low, high = (row.get(column.key + end) for end in ENDS[1:])
    return estimate_text(value, low, high).replace("-", "−")
