"""Reads a file of truth and a file of predictions into records, for `score`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from medcap.contracts import Prediction, Record, Task
from medcap.data.sources.table.groups import group_in_path, link_groups
from medcap.errors import listing
from medcap.formats import by_id
from medcap.formats.answers import ANSWER_HEADERS, open_answers, read_cells
from medcap.formats.split_truth import TruthNotes, read_notes
from medcap.formats.tables import Table, columns, headers
from medcap.runs.unknown_truth import UnknownRules

T = TypeVar("T")
log = logging.getLogger(__name__)
_ANSWER_NAMES = frozenset(headers.TEXT_NAMES + headers.PREDICTION_NAMES)


@dataclass(frozen=True)
class ScoredFiles:
    records: list[Record]
    predictions: list[Prediction]
    choices: Sequence[str]
    has_labels: bool
    truth_ids: dict[str, None]
    predicted_ids: list[str]


def read_scored_files(
    task: Task,
    truth: Path,
    predictions: Path,
    *,
    ids: Path | None,
    manual_truth: Path | None,
    choice_columns: Sequence[str] | None,
    group_column: str | None,
    by: Sequence[str],
    unknown_rules: UnknownRules,
) -> ScoredFiles:
    """The records of `ids`, or of the whole truth. With `choice_columns=None`, the files' headers tell them."""
    said, wanted = (open_answers(path, task, choice_columns or ()) for path in (predictions, truth))
    notes = read_notes(truth)
    if choice_columns is None:
        choice_columns = _choice_columns(said, wanted, notes) if task == "concepts" else ()
    choices = list(dict.fromkeys(said.name(columns.named(said, name)) for name in choice_columns))
    others = [*choices, *(notes.choices if notes else ())]
    has_labels = not choices or (_has_labels(said, others) and _has_labels(wanted, others, flags=True))
    if choices and not has_labels and _has_labels(said, others):
        log.warning("%s has no labels, so only the choice columns are scored.", truth)

    answers = by_id.read_predictions(said, task, choices=others) if has_labels else {}
    values = by_id.read_choice_values(said, choices, literal=True) if choices else {}
    given: Mapping[str, Any] = answers or values
    present = unknown_rules.uncertain_is_present
    truths = by_id.read_truth(wanted, task, given, choices=others, uncertain=present) if has_labels else {}
    true_values = by_id.read_choice_values(wanted, choices, given, literal=bool(notes)) if choices else {}
    known = dict.fromkeys(truths or true_values)
    spelled = by_id.respelled({name: name for name in given}, predictions, known, truth)
    names, source = list(known), ids or truth
    if ids:
        names = list(by_id.respelled(dict.fromkeys(by_id.read_distinct_ids(ids)), ids, known, truth))

    def ordered(found: Mapping[str, T], path: Path) -> list[T]:
        return by_id.in_order(names, source, found, path, spare=known)

    ordered(known, truth)
    found = []
    for name, own in zip(names, ordered(spelled, predictions), strict=True):
        answer = answers.get(own, ())
        labels, caption = (None, answer) if isinstance(answer, str) else (answer, None)
        found.append(Prediction(name, labels, caption, choices=values.get(own, {})))
    manual: Sequence[Any] = [None] * len(names)
    if manual_truth:
        listed = by_id.read_truth(manual_truth, task, known)
        manual = ordered(by_id.respelled(listed, manual_truth, known, truth), manual_truth)

    notes = notes or TruthNotes()
    if task == "concepts" and has_labels:
        notes = unknown_rules.noted(notes, wanted, truths, answers, others)
    cells = {name: read_cells(wanted, _attribute(wanted, name), given, others) for name in by}
    groups = _groups(wanted, names, given, others, group_column, notes)
    records, unlabelled = [], set(notes.unlabelled)
    for name, group, curated in zip(names, groups, manual, strict=True):
        texts = None if name in unlabelled else truths.get(name)
        concepts, captions = (texts, ()) if task == "concepts" else (None, texts or ())
        unknown = frozenset(notes.unknown.get(name, ()))
        attributes = {column: own[name] for column, own in cells.items() if name in own}
        records.append(
            Record(
                name, (), concepts, captions, group, curated, true_values.get(name, {}), unknown, attributes
            )
        )
    return ScoredFiles(records, found, choices, has_labels, known, list(spelled))


def _choice_columns(said: Table, wanted: Table, notes: TruthNotes | None) -> list[str]:
    """The columns beside `ID` and `CUIs`, as `predict` writes them, that the truth has too."""
    header = said.header or ()
    if notes and notes.choices:
        return [name for name in notes.choices if headers.name_key(name) in said.keys]
    own = list(map(headers.name_key, ANSWER_HEADERS["concepts"]))
    if not header or own[0] not in said.keys:
        return []
    labelled, rest = own[1] in said.keys, [i for i, key in enumerate(said.keys) if key not in own]
    usual = _ANSWER_NAMES.union(headers.KEY_NAMES, headers.SPLIT_NAMES)
    shared = [i for i in rest if said.keys[i] in wanted.keys and said.keys[i] not in usual]
    if not labelled:
        # Another tool's labels look much the same: in 0/1 columns, or in one column with a name of its own.
        alone = len(rest) == 1 and len(columns.other_columns(wanted, columns.id_columns(wanted))) < 2
        if alone or _has_labels(said, (), flags=False) or all(columns.is_flags(said, i) for i in shared):
            return []
    if shared:
        log.info(
            "%s: choice columns: %s. choice_columns= names others.",
            said.path,
            listing(map(said.name, shared)),
        )
    return list(map(said.name, shared))


def _has_labels(table: Table, choices: Sequence[str], *, flags: bool = False) -> bool:
    keys = set(map(headers.name_key, choices))
    taken = [index for index, key in enumerate(table.keys) if key in keys]
    named = any(key in _ANSWER_NAMES for key in table.keys if key not in keys)
    return named or (flags and bool(columns.flag_columns(table, taken)))


def _attribute(table: Table, name: str) -> int:
    """`sex` also finds `Patient Sex`, as it does for `evaluate`."""
    longer = f"patient {name}"
    own = headers.name_key(name) in table.keys or headers.name_key(longer) not in table.keys
    return columns.named(table, name if own else longer)


def _groups(
    table: Table,
    names: Sequence[str],
    ids: Mapping[str, Any],
    choices: Sequence[str],
    column: str | None,
    notes: TruthNotes,
) -> Sequence[str | None]:
    """Each id's patient or article: from the truth's column, its notes, or else the ids themselves."""
    if column is not None and column.lower() == "none":
        return [None] * len(names)
    if column is None and notes.groups:
        return list(map(notes.groups.get, names))
    keys = set(map(headers.name_key, choices))
    usual = [name for name in headers.PATIENT_NAMES if name not in keys]
    found = columns.usual(table, usual) if column is None else [columns.named(table, column)]
    if not found:
        return [group_in_path(name) or None for name in names]
    cells = read_cells(table, found[0], ids, choices)
    fewest = 5 if table.keys[found[0]] == "group" else 2  # A `group` is as often a trial's arm.
    if column is None and len(set(cells.values())) < min(fewest, len(cells)):
        log.warning("%s: '%s' has too few values to tell patients apart.", table.path, table.name(found[0]))
        return [None] * len(names)
    log.info(
        "%s: the intervals resample by '%s'. group_column= names another, or none.",
        table.path,
        table.name(found[0]),
    )
    return link_groups([[cells[name]] if name in cells else [] for name in names])
