"""What the API's functions return. Each is read from the files that its command wrote, and shows in a notebook."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medcap.errors import MedcapError, suggest
from medcap.jobs.finished import Metrics

if TYPE_CHECKING:
    import pandas as pd

_TEXT_COLUMNS = {"ID", "Label", "label", "name", "column", "by", "truth \\ predicted"}
_SHOWN_TABLES = ("scores", "discrimination", "labels", "sensitivity", "folds", "subgroups")


class Evaluation(Metrics):
    """An evaluation's scores by split, as in `metrics.json`, and the tables and figures beside them.

    `evaluation["f1"]` is short for that figure of its split.

    Args:
        metrics: The scores.
        path: The evaluation's folder.
    """

    def __init__(self, metrics: Mapping[str, Any], path: Path) -> None:
        super().__init__(metrics)
        self.path = path

    def table(self, name: str = "scores") -> pd.DataFrame:
        """Read one of its tables.

        Args:
            name: Such as `scores`, `labels`, `discrimination`, `subgroups`, `folds` or `doubtful`.

        Returns:
            The table's CSV file, with every digit, and a column for each end of an interval.
        """
        import pandas as pd

        from medcap.formats.tables import read_table

        if name not in (files := self._table_files()):
            raise MedcapError(f"This evaluation has no table '{name}'. {suggest(name, files)}")
        table = read_table(files[name], header=True, delimiter=",")
        header = [table.name(at) for at in range(table.width)]
        texts = _TEXT_COLUMNS | ({"value"} if "by" in header else set())
        columns = {at: _typed(table.column(at), key in texts) for at, key in enumerate(header)}
        return pd.DataFrame(columns).set_axis(header, axis="columns")

    def figure(self, name: str = "roc") -> Figure:
        """Find one of its figures.

        Args:
            name: Such as `roc`, `calibration` or `confusion`.

        Returns:
            The SVG file, which a notebook shows. The PDF is beside it.
        """
        if name not in (files := {file.stem: file for file in self.path.glob("*.svg")}):
            raise MedcapError(f"This evaluation has no figure '{name}'. {suggest(name, files)}")
        return Figure(files[name])

    def _table_files(self) -> dict[str, Path]:
        start = f"{next(iter(self))}_"
        files = [*self.path.glob(f"statistics/{start}*.csv"), *self.path.glob("*.csv")]
        return {file.stem.removeprefix(start): file for file in files}

    def _repr_html_(self) -> str:
        from medcap.analysis.notebook import cell_html
        from medcap.analysis.paper_tables import paper_tables
        from medcap.runs.results import Evaluation as Stored
        from medcap.runs.results import data_title, split_title

        (split, metrics), *_ = self.items()
        file, stored = self.path / "statistics" / f"{split}.json", Stored.read(self.path)
        statistics = json.loads(file.read_bytes()) if file.is_file() else {}
        labels = self.table("labels").to_dict("records") if "labels" in self._table_files() else []
        names = {row["label"]: row["name"] for row in labels if row["name"]}
        tables = {table.name: table for table in paper_tables(metrics, statistics, names)}
        data = data_title("the data", bool(stored and stored.synthetic))
        return cell_html(
            split_title("all" if stored and stored.whole else split, data, is_pooled="folds" in metrics),
            [tables[name] for name in _SHOWN_TABLES if name in tables],
            statistics.get("notes", ()) if tables else ["There is no truth to score against."],
        )


def _typed(cells: list[str], is_text: bool) -> list[Any]:
    """A column that medcap wrote, as numbers or booleans if all its cells are."""
    if not is_text and set(cells) <= {"True", "False"}:
        return [cell == "True" for cell in cells]
    for kind in () if is_text else (int, float):
        with suppress(ValueError):
            return [kind(cell or "nan") for cell in cells]
    return cells


@dataclass(frozen=True)
class _File:
    path: Path

    def __fspath__(self) -> str:
        return str(self.path)


class Figure(_File):
    """An SVG figure that medcap wrote, at `path`. It can be passed wherever a path is expected."""

    def _repr_svg_(self) -> str:
        text = self.path.read_text(encoding="utf-8")
        return text[text.index("<svg") :]


class Page(_File):
    """An HTML page that medcap wrote, at `path`. It can be passed wherever a path is expected."""

    def _repr_html_(self) -> str:
        from medcap.analysis.notebook import cell_html

        return cell_html(self.path.name, page=self.path.read_text(encoding="utf-8"))


class Audit(Page):
    """An audit's page, with its figures."""

    @property
    def figures(self) -> dict[str, Any]:
        """The content of `audit.json`."""
        return dict(json.loads(self.path.with_suffix(".json").read_bytes()))
