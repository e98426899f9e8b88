"""The files of predictions and of truth that medcap writes, with `truth/SPLIT.json` for what a CSV cannot say."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pathlib import Path

from medcap.contracts import Prediction, Record, Task, Truth
from medcap.errors import MedcapError, listing
from medcap.formats.answers import open_answers, read_answers, read_values, write_answers
from medcap.formats.atomic import write_json
from medcap.formats.by_id import refuse_repeats
from medcap.formats.ids import strip_image_suffix
from medcap.formats.tables import Table, write_table
from medcap.scoring.registry import manual_truth
from medcap.targets.collection import Targets
from medcap.targets.column import ColumnTarget
from medcap.targets.kinds import columns_called

FORMAT_VERSION = 2
_VERSION_KEY = "medcap_truth_format"


@dataclass(frozen=True)
class TruthNotes:
    groups: dict[str, str] = field(default_factory=dict)
    """By id. An article goes by its PMC id, and a patient by one of their records, so no patient's id is stored."""
    unknown: dict[str, list[str]] = field(default_factory=dict)
    unlabelled: list[str] = field(default_factory=list)
    """The records that are in the truth for their further columns alone."""
    columns: dict[str, str] = field(default_factory=dict)
    """Each further column's kind, by its name."""
    has_labels: bool = True
    seen: list[str] = field(default_factory=list)
    """The records that the model had seen, which its scores leave out."""


def read_notes(truth: Path) -> TruthNotes | None:
    """The notes beside a truth file that medcap wrote. Any other file has none."""
    path = truth.with_suffix(".json")
    if path == truth or not path.is_file():
        return None
    with path.open("rb") as file:
        if _VERSION_KEY.encode() not in file.read(64):
            return None
    try:
        content = json.loads(path.read_bytes())
        if content.pop(_VERSION_KEY) > FORMAT_VERSION:
            raise MedcapError(f"{path} has a format that is newer than this medcap. Upgrade medcap.")
        for key in ("groups", "unknown"):  # Reading a table takes an image's suffix off its id.
            content[key] = {
                strip_image_suffix(name): entry for name, entry in content[key].items()
            } | content[key]
        for key in content.keys() & {"unlabelled", "seen"}:
            content[key] += list(map(strip_image_suffix, content[key]))
        if "columns" not in content:  # Format 1 had one kind of column.
            content["columns"] = dict.fromkeys(content.pop("choices"), "choice")
        columns_called(content["columns"])
        return TruthNotes(**content)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise MedcapError(f"{path} is damaged. Restore it, or evaluate the run again.") from None


def read_columns(
    table: Table, columns: Sequence[ColumnTarget], ids: Collection[str] = (), *, literal: bool = False
) -> dict[str, dict[str, str]]:
    """True or predicted values, by id and then by column. A blank is absent. `literal` is as in `read_values`."""
    if not columns:
        return {}
    rows = read_values(table, [column.name for column in columns], ids=ids, literal=literal)
    refuse_repeats(table, rows)
    found: dict[str, dict[str, str]] = {row.id: {} for row in rows}
    for column in columns:
        cells = column.tidy(table, column.name, [row.values.get(column.name, "") for row in rows])
        for values, cell in zip(found.values(), cells, strict=True):
            values |= {column.name: cell} if cell else {}
    return found


def read_saved(folder: Path, split: str, task: Task) -> tuple[list[Record], list[Prediction]]:
    """The scored records and their predictions, from the files of a run or an evaluation. They have no images."""
    truth, said = (folder / side / f"{split}.csv" for side in ("truth", "predictions"))
    notes = read_notes(truth) or TruthNotes()
    targets = Targets.of(task, columns_called(notes.columns), notes.has_labels)

    def read(
        path: Path, columns: Sequence[ColumnTarget]
    ) -> tuple[dict[str, Truth], dict[str, dict[str, str]]]:
        table = open_answers(path, task, names := [column.name for column in columns])
        texts: defaultdict[str, Truth] = defaultdict(tuple)
        for row in read_answers(table, task, others=names) if notes.has_labels else ():
            texts[row.id] += (row.answer,) if isinstance(row.answer, str) else row.answer
        return dict(texts), read_columns(table, columns, literal=True)

    (truths, true_values), (answers, values) = read(truth, targets.columns), read(said, targets.columns)
    if missing := [name for name in truths or true_values if name not in (answers or values)]:
        raise MedcapError(f"{said} lacks {listing(missing, 3)}. Delete it, and the run is scored anew.")
    manual = read(path, ())[0] if (path := truth.with_stem(f"{split}_manual")).is_file() else {}
    records, predictions, main = [], [], targets.main
    unlabelled, seen = set(notes.unlabelled), set(notes.seen)
    for name in (name for name in truths or true_values if name not in seen):
        record = Record(
            name,
            (),
            group=notes.groups.get(name),
            manual_concepts=manual.get(name),
            values=true_values.get(name, {}),
            unknown=frozenset(notes.unknown.get(name, ())),
        )
        records.append(main.with_truth(record, None if name in unlabelled else truths.get(name)))
        found = main.prediction(main.as_answer(answers.get(name, ())))
        predictions.append(replace(found, id=name, values={**values.get(name, {})}))
    return records, predictions


def write_predictions(path: Path | str, targets: Targets, predictions: Iterable[Prediction]) -> None:
    """A row at a time: the id, then a cell for each target. An abstention is blank."""
    rows = ([found.id, *(target.cell(found) for target in targets)] for found in predictions)
    write_table(path, _header(targets), rows)


def write_truth(
    path: Path,
    targets: Targets,
    records: Sequence[Record],
    *,
    public_groups: bool,
    seen: Collection[str] = (),
) -> None:
    """Write the labelled records in the layout of the predictions, and the notes if there are any."""
    main = targets.main
    if not (records := [record for record in records if record.labelled(main.task)]):
        return
    rows = (
        (r.id, *cells) for r in records for cells in product(*(target.true_cells(r) for target in targets))
    )
    write_table(path, _header(targets), rows)
    labelled = [record for record in records if record.concepts is not None and main.is_labels]
    if any(record.manual_concepts is not None for record in labelled):
        manual = ((record.id, manual_truth(record) or ()) for record in labelled)
        write_answers(path.with_stem(f"{path.stem}_manual"), main.task, manual)
    grouped = sorted((record.id, record.group) for record in records if record.group is not None)
    names = {group: group if public_groups else name for name, group in reversed(grouped)}
    notes = TruthNotes(
        {name: names[group] for name, group in grouped},
        {record.id: sorted(record.unknown) for record in labelled if record.unknown},
        [record.id for record in records if targets.has_labels and not main.is_known(record)],
        targets.kinds,
        targets.has_labels,
        list(seen),
    )
    if notes == TruthNotes():
        path.with_suffix(".json").unlink(missing_ok=True)
    else:
        write_json(path.with_suffix(".json"), {_VERSION_KEY: FORMAT_VERSION, **asdict(notes)})


def _header(targets: Targets) -> list[str]:
    return ["ID", *(target.header for target in targets)]
