"""Warnings about predictions that medcap can score but the organisers would reject or score differently."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from medcap.contracts import Task
from medcap.formats.submissions.editions import EDITIONS, Edition
from medcap.formats.submissions.faults import find_faults
from medcap.formats.submissions.rows import Fault

log = logging.getLogger(__name__)
_IN_EVERY_EDITION = (
    "empty concept",
    "repeated concept",
    "too many concepts",
    "cut caption",
    "unquoted comma",
)


def warn_of_faults(path: Path, task: Task, edition: Edition | None, ids: Sequence[str]) -> None:
    """One warning for each kind of fault. With no edition, only the answers are judged, not the layout."""
    kinds: defaultdict[str, list[Fault]] = defaultdict(list)
    for fault in find_faults(path, task, edition or EDITIONS[2024], ids):
        kinds[fault.kind].append(fault)
    if edition is None:
        # In a table with other columns, the strict reading means nothing.
        foreign = "unknown id" in kinds or "columns" in kinds
        kinds = defaultdict(
            list, {} if foreign else {k: v for k, v in kinds.items() if k in _IN_EVERY_EDITION}
        )
    who = f"The {edition.year} organisers" if edition else "ImageCLEF's organisers"
    if kinds:
        lines = [
            f"  {first}" + (f" ({len(more):,} more like it)" if more else "")
            for first, *more in kinds.values()
        ]
        log.warning(
            "%s would reject %s, or score it differently. `medcap check` lists every fault.\n%s",
            *(who, path, "\n".join(lines)),
        )
