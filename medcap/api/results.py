"""What the API's functions return. Each is read from the files that its command wrote, and shows in a notebook."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from medcap.jobs.finished import Metrics

Evaluation = Metrics


@dataclass(frozen=True)
class Page:
    """An HTML page that medcap wrote. It can be passed wherever a path is expected.

    Args:
        path: The file.
    """

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        from medcap.analysis.notebook import cell_html

        return cell_html(self.path.name, page=self.path.read_text(encoding="utf-8"))


class Audit(Page):
    """An audit's page, with its figures."""

    @property
    def figures(self) -> dict[str, Any]:
        """The content of `audit.json`."""
        return dict(json.loads(self.path.with_suffix(".json").read_bytes()))
