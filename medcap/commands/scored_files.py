"""Reads a file of truth and a file of predictions into records, for `score`."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from medcap.contracts import Answer, Prediction, Record, Task, Truth
from medcap.data.sources.table.groups import group_in_path, link_groups
from medcap.errors import MedcapError, listing
from medcap.formats import by_id
from medcap.formats.answers import ANSWER_HEADERS, open_answers, read_cells, read_unknown, read_unlabelled
from medcap.formats.tables import Table, columns, headers
from medcap.formats.tables.content import read_values
from medcap.formats.tables.fused_ids import WHOLE_IDS, refuse_fused_ids
from medcap.targets import COLUMN_KINDS, TASKS, Targets, columns_called
from medcap.targets.files import TruthNotes, read_columns, read_notes
from medcap.targets.kinds import recognised_kind

log = logging.getLogger(__name__)
T = TypeVar("T")
_ANSWER_NAMES = frozenset(headers.TEXT_NAMES + headers.PREDICTION_NAMES)


class UnknownRules(NamedTuple):
    """What -1 and an empty cell mean: absent, present or unknown.

    `None` means that the user did not set the option. Then -1 is refused, an empty cell is absent and `NA` unknown.
    """

    uncertain: str | None
    blank: str | None

    @property
    def uncertain_is_present(self) -> bool | None:
        return None if self.uncertain is None else self.uncertain == "present"

    def noted(
        self,
        notes: TruthNotes,
        table: Table,
        truths: Mapping[str, Truth],
        answers: Mapping[str, Answer],
        others: Collection[str],
    ) -> TruthNotes:
        """The notes, with the table's unknown labels. An image whose labels are all unknown is unlabelled."""
        marked, findings = read_unknown(
            table, answers, others, uncertain=self.uncertain == "unknown", blank=self.blank
        )
        if not findings and (given := [f"{key}=" for key, value in self._asdict().items() if value]):
            raise MedcapError(f"{table.path} has no 0/1 columns of findings, so leave {listing(given)} out.")
        unlisted = self._without_column(table, findings, answers) if findings else frozenset()
        unknown = {name: marked_labels.difference(truths[name]) for name, marked_labels in marked.items()}
        unlabelled = [name for name, unknown_labels in unknown.items() if unknown_labels == findings]
        unlabelled += [] if findings else sorted(read_unlabelled(table, answers, others))
        if not (unlabelled or unlisted or any(unknown.values())):
            return notes
        if unlabelled:
            log.warning(
                "%s: every label is unknown for %d image(s), so F1 leaves them out: %s.",
                *(table.path, len(unlabelled), listing(unlabelled, 3)),
            )
        return replace(
            notes,
            unknown={name: sorted(unknown_labels | unlisted) for name, unknown_labels in unknown.items()},
            unlabelled=unlabelled,
        )

    def _without_column(
        self, table: Table, findings: frozenset[str], answers: Mapping[str, Answer]
    ) -> frozenset[str]:
        """The predicted labels that are unknown because the table has no column for them."""
        listed = set(map(str.upper, findings))
        lacking = sorted(
            concept for concept in set(chain.from_iterable(answers.values())) if concept.upper() not in listed
        )
        left_out = self.blank == "unknown"
        if lacking and self.blank != "absent":
            log.warning(
                "%s has no filled 0/1 column for %s, so %s. Check the spelling.%s",
                table.path,
                listing(f"'{label}'" for label in lacking),
                "the scores leave that out" if left_out else "predicting that counts as wrong",
                "" if left_out else " blank=unknown leaves it and the empty cells out of the scores.",
            )
        return frozenset(lacking if left_out else ())


@dataclass(frozen=True)
class ScoredFiles:
    records: list[Record]
    predictions: list[Prediction]
    targets: Targets
    truth_ids: dict[str, None]
    predicted_ids: list[str]


def read_scored_files(
    task: Task,
    truth: Path,
    predictions: Path,
    *,
    ids: Path | None,
    manual_truth: Path | None,
    kinds: Mapping[str, str] | None,
    group_column: str | None,
    by: Sequence[str],
    unknown_rules: UnknownRules,
) -> ScoredFiles:
    """Read a file of predictions and a file of truth, for the records of `ids` or else for the whole truth.

    `kinds` has the kind of each further column by its name. If it is None, the kinds are inferred from the files.
    """
    said, wanted = (open_answers(path, task, list(kinds or ())) for path in (predictions, truth))
    for table in (wanted, said):  # Before a column of probabilities is taken for a number to predict.
        refuse_fused_ids(table)
    main, notes = TASKS[task](), read_notes(truth)
    if kinds is None:
        kinds = _further_columns(said, wanted, notes) if main.is_labels else {}
    further = columns_called({said.name(columns.named(said, name)): kind for name, kind in kinds.items()})
    others = [*(column.name for column in further), *(notes.columns if notes else ())]
    has_labels = not further or (_has_labels(said, others) and _has_labels(wanted, others, flags=True))
    targets = Targets(main, further, has_labels)
    if not has_labels and _has_labels(said, others):
        log.warning("%s has no labels, so only the %s are scored.", truth, targets.columns_title)

    answers = by_id.read_predictions(said, task, others=others) if has_labels else {}
    values = read_columns(said, further, literal=True)
    given: Mapping[str, Any] = answers or values
    present = unknown_rules.uncertain_is_present
    truths = by_id.read_truth(wanted, task, given, others=others, uncertain=present) if has_labels else {}
    true_values = read_columns(wanted, further, given, literal=bool(notes))
    known = dict.fromkeys(truths or true_values)
    spelled = by_id.respelled({name: name for name in given}, predictions, known, truth)
    names, source = list(known), ids or truth
    if ids:
        names = list(by_id.respelled(dict.fromkeys(by_id.read_distinct_ids(ids)), ids, known, truth))

    def ordered(found: Mapping[str, T], path: Path) -> list[T]:
        return by_id.in_order(names, source, found, path, spare=known)

    ordered(known, truth)
    found = [
        replace(main.prediction(answers.get(key, ())), id=name, values={**values.get(key, {})})
        for name, key in zip(names, ordered(spelled, predictions), strict=True)
    ]
    manual: Sequence[Any] = [None] * len(names)
    if manual_truth:
        listed = by_id.read_truth(manual_truth, task, known)
        manual = ordered(by_id.respelled(listed, manual_truth, known, truth), manual_truth)

    notes = notes or TruthNotes()
    if targets.rates_labels:
        notes = unknown_rules.noted(notes, wanted, truths, answers, others)
    cells = {name: read_cells(wanted, _attribute(wanted, name), given, others) for name in by}
    groups = _groups(wanted, names, given, others, group_column, notes)
    records, unlabelled = [], set(notes.unlabelled)
    for name, group, curated in zip(names, groups, manual, strict=True):
        record = Record(
            name,
            (),
            group=group,
            manual_concepts=curated,
            values=true_values.get(name, {}),
            unknown=frozenset(notes.unknown.get(name, ())),
            attributes={column: by_name[name] for column, by_name in cells.items() if name in by_name},
        )
        records.append(main.with_truth(record, None if name in unlabelled else truths.get(name)))
    return ScoredFiles(records, found, targets, known, list(spelled))


def _further_columns(said: Table, wanted: Table, notes: TruthNotes | None) -> dict[str, str]:
    """The kind of each column beside `ID` and `CUIs`, as `predict` writes them, that the truth has too."""
    header = said.header or ()
    if notes and notes.columns:
        return {name: kind for name, kind in notes.columns.items() if headers.name_key(name) in said.keys}
    concept_keys = list(map(headers.name_key, ANSWER_HEADERS["concepts"]))
    id_keys = (concept_keys[0], headers.name_key(WHOLE_IDS))
    if not header or set(id_keys).isdisjoint(said.keys):
        return {}
    labelled, rest = (
        concept_keys[1] in said.keys,
        [i for i, key in enumerate(said.keys) if key not in (*concept_keys, *id_keys)],
    )
    usual = _ANSWER_NAMES.union(headers.KEY_NAMES, headers.SPLIT_NAMES)
    shared = [i for i in rest if said.keys[i] in wanted.keys and said.keys[i] not in usual]
    evident = {}
    for index in shared:
        sides = (said, index), (wanted, wanted.keys.index(said.keys[index]))
        evident[index] = recognised_kind(
            *(list(filter(None, read_values(*side, quiet=True))) for side in sides)
        )
    if not (labelled or any(evident.values())):
        # Another tool's labels look much the same: in 0/1 columns, or in one column with a name of its own.
        alone = len(rest) == 1 and len(columns.other_columns(wanted, columns.id_columns(wanted))) < 2
        if alone or _has_labels(said, (), flags=False) or all(columns.is_flags(said, i) for i in shared):
            return {}
    kinds = {said.name(index): kind or next(iter(COLUMN_KINDS)) for index, kind in evident.items()}
    if kinds and (unscored := [said.name(i) for i in rest if i not in shared and said.keys[i] not in usual]):
        log.info("%s has no column for %s, so that is not scored.", wanted.path, listing(unscored))
    for kind in dict.fromkeys(kinds.values()):
        names = listing(name for name in kinds if kinds[name] == kind)
        log.info("%s: %s columns: %s. %s= names others.", said.path, kind, names, COLUMN_KINDS[kind].option())
    return kinds


def _has_labels(table: Table, others: Sequence[str], *, flags: bool = False) -> bool:
    keys = set(map(headers.name_key, others))
    taken = [index for index, key in enumerate(table.keys) if key in keys]
    named = any(key in _ANSWER_NAMES for key in table.keys if key not in keys)
    return named or (flags and bool(columns.flag_columns(table, taken)))


def _attribute(table: Table, name: str) -> int:
    """Find the column that defines a subgroup. `sex` also finds `Patient Sex`, as it does for `evaluate`."""
    longer = f"patient {name}"
    has_name = headers.name_key(name) in table.keys or headers.name_key(longer) not in table.keys
    return columns.named(table, name if has_name else longer)


def _groups(
    table: Table,
    names: Sequence[str],
    ids: Mapping[str, Any],
    others: Sequence[str],
    column: str | None,
    notes: TruthNotes,
) -> Sequence[str | None]:
    """Each id's patient or article: from the truth's column, its notes, or else the ids themselves."""
    if column is not None and column.lower() == "none":
        return [None] * len(names)
    if column is None and notes.groups:
        return list(map(notes.groups.get, names))
    keys = set(map(headers.name_key, others))
    usual = [name for name in headers.PATIENT_NAMES if name not in keys]
    found = columns.usual(table, usual) if column is None else [columns.named(table, column)]
    if not found:
        return [group_in_path(name) or None for name in names]
    cells = read_cells(table, found[0], ids, others)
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
