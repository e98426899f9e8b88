"""Which of a row's labels are neither present nor absent, and which rows have no labels at all."""

import logging
from collections.abc import Sequence
from itertools import chain

from medcap.data.sources.table.content import Content, blank_rows, cell_text
from medcap.errors import listing
from medcap.formats.tables import Table
from medcap.formats.tables.unknowns import unfilled, unknown_flags
from medcap.text.spelling import value_key

log = logging.getLogger(__name__)
Labels = Sequence[tuple[str, ...] | None]
Unknown = Sequence[frozenset[str]]


def without_unfilled(table: Table, content: Content, splits: Sequence[str | None]) -> Labels:
    """Each row's labels. If all the rows, or all the test rows, are blank, they are unlabelled and not normal."""
    roles, tests = content.roles, [place for place, split in enumerate(splits) if split == "test"]
    if content.concepts is None:
        return [None] * len(splits)
    if len(tests) < len(splits) and blank_rows(table, roles, range(len(splits))):
        log.warning("%s: the label column is empty in every row, so there are no labels.", table.path)
        return [None] * len(splits)
    if tests and blank_rows(table, roles, tests):
        log.info("%s: no test row has a label, so the test split is unlabelled, not normal.", table.path)
        return [None if s == "test" else found for s, found in zip(splits, content.concepts, strict=True)]
    return content.concepts


def with_unknown(
    table: Table, content: Content, labels: Labels, *, uncertain: bool, blank: str | None
) -> tuple[Labels, Unknown]:
    """Each row's labels and unknown labels. `uncertain` is whether -1 means unknown, and `blank` is `data.blank`.

    A row in which every label is unknown becomes unlabelled.
    """
    roles = content.roles
    unknown, findings = unknown_flags(table, roles.flags, uncertain=uncertain, blank=blank)
    listed = frozenset(chain.from_iterable(filter(None, labels))) - findings if roles.labels else frozenset()
    cells = (unfilled(cell_text(table, roles, index), blank) for index in roles.labels)
    if any(lacking := list(map(all, zip(*cells, strict=True)))):
        widened = {names: names | listed for names in set(unknown)}
        unknown = [widened[names] if lacks else names for names, lacks in zip(unknown, lacking, strict=True)]
    count, pairs = len(findings | listed), zip(labels, unknown, strict=True)
    kept = [None if not found and 0 < len(names) == count else found for found, names in pairs]
    if lost := kept.count(None) - labels.count(None):
        log.info(
            "%s: the labels of %d row(s) are not known, so training and scores leave them out.",
            table.path,
            lost,
        )
    return kept, unknown


def with_absent_columns(table: Table, content: Content, unknown: Unknown, findings: Sequence[str]) -> Unknown:
    """In a table with a column for each finding, one of a model's `findings` that has no column is unknown."""
    if content.roles.labels or not content.roles.flags:
        return unknown
    names = set(map(value_key, table.header or map(table.name, content.roles.flags)))
    if not (absent := [name for name in findings if value_key(name) not in names]):
        return unknown
    log.warning("%s has no column for %s, so the scores leave that out.", table.path, listing(absent))
    widened = {own: own.union(absent) for own in set(unknown)}
    return [widened[own] for own in unknown]
