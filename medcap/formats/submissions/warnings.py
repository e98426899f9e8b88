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
_EVERY_YEAR = {"empty concept", "repeated concept", "too many concepts", "cut caption", "unquoted comma"}


def warn_of_faults(path: Path, task: Task, edition: Edition | None, ids: Sequence[str]) -> None:
    """One warning for each kind of fault. With no edition, only the answers are judged, not the layout."""
    kinds: defaultdict[str, list[Fault]] = defaultdict(list)
    for fault in find_faults(path, task, edition or EDITIONS[2024], ids):
        kinds[fault.kind].append(fault)
    if edition is None and kinds.keys() & {"unknown id", "columns"}:
        return  # In a table with other columns, the strict reading means nothing.
    lines = "".join(
        f"\n  {first}" + (f" ({len(more):,} more like it)" if more else "")
        for first, *more in kinds.values()
        if edition or first.kind in _EVERY_YEAR
    )
    if lines:
        who = f"The {edition.year} organisers" if edition else "ImageCLEF's organisers"
        message = "%s would reject %s, or score it differently. `medcap check` lists every fault.%s"
        log.warning(message, who, path, lines)
