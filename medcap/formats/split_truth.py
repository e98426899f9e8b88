"""A scored split's files: its predictions, its truth, and `truth/SPLIT.json` for what a CSV of labels cannot say."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from medcap.contracts import Prediction, Record, Task, Truth
from medcap.errors import MedcapError, listing
from medcap.formats.answers import read_answers, read_choices, write_answers, write_predictions
from medcap.formats.atomic import write_json
from medcap.formats.ids import strip_image_suffix

FORMAT_VERSION = 2
_VERSION_KEY = "medcap_truth_format"


@dataclass(frozen=True)
class TruthNotes:
    groups: dict[str, str] = field(default_factory=dict)
    """By id. An article goes by its PMC id, and a patient by one of their records, so no patient's id is stored."""
    unknown: dict[str, list[str]] = field(default_factory=dict)
    unlabelled: list[str] = field(default_factory=list)
    """The records that are in the truth for their choice columns alone."""
    choices: list[str] = field(default_factory=list)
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
            content[key] = {strip_image_suffix(name): own for name, own in content[key].items()} | content[
                key
            ]
        for key in content.keys() & {"unlabelled", "seen"}:
            content[key] += list(map(strip_image_suffix, content[key]))
        return TruthNotes(**content)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise MedcapError(f"{path} is damaged. Restore it, or evaluate the run again.") from None


def read_saved(folder: Path, split: str, task: Task) -> tuple[list[Record], list[Prediction]]:
    """The scored records and their predictions, from the files of a run or an evaluation. They have no images."""
    truth, said = (folder / side / f"{split}.csv" for side in ("truth", "predictions"))
    notes = read_notes(truth) or TruthNotes()

    def texts(path: Path, columns: Sequence[str] = notes.choices) -> dict[str, Truth]:
        found: defaultdict[str, Truth] = defaultdict(tuple)
        for row in read_answers(path, task, choices=columns) if notes.has_labels else ():
            found[row.id] += (row.answer,) if isinstance(row.answer, str) else row.answer
        return dict(found)

    def choices(path: Path) -> dict[str, dict[str, str]]:
        rows = read_choices(path, notes.choices, literal=True) if notes.choices else ()
        return {row.id: row.choices for row in rows}

    truths, true_values, answers, values = texts(truth), choices(truth), texts(said), choices(said)
    if missing := [name for name in truths or true_values if name not in (answers or values)]:
        raise MedcapError(f"{said} lacks {listing(missing, 3)}. Delete it, and the run is scored anew.")
    manual = texts(path, ()) if (path := truth.with_stem(f"{split}_manual")).is_file() else {}
    records, predictions, unlabelled = [], [], set(notes.unlabelled)
    seen = set(notes.seen)
    for name in (name for name in truths or true_values if name not in seen):
        own = None if name in unlabelled else truths.get(name)
        labels, captions = (own, ()) if task == "concepts" else (None, own or ())
        group, unknown = notes.groups.get(name), frozenset(notes.unknown.get(name, ()))
        records.append(
            Record(name, (), labels, captions, group, manual.get(name), true_values.get(name, {}), unknown)
        )
        answer = answers.get(name, ())
        concepts, caption = (answer, None) if task == "concepts" else (None, answer[0])
        predictions.append(Prediction(name, concepts, caption, choices=values.get(name, {})))
    return records, predictions


def write_truth(
    path: Path,
    task: Task,
    records: Sequence[Record],
    choices: Collection[str],
    *,
    has_labels: bool,
    public_groups: bool,
    seen: Collection[str] = (),
) -> None:
    """Write the labelled records in the layout of the predictions, and the notes if there are any."""
    if not (records := [record for record in records if record.labelled(task)]):
        return
    if task == "captions":
        write_answers(path, task, ((record.id, caption) for record in records for caption in record.captions))
    else:
        rows = (Prediction(r.id, r.concepts or (), choices=dict(r.choices)) for r in records)
        write_predictions(path, task, rows, choices, has_labels=has_labels)
    if any(record.manual_concepts is not None for record in records) and task == "concepts":
        manual = ((r.id, r.truth(task, "secondary_f1") or ()) for r in records if r.concepts is not None)
        write_answers(path.with_stem(f"{path.stem}_manual"), task, manual)
    grouped = sorted((record.id, record.group) for record in records if record.group is not None)
    names = {group: group if public_groups else name for name, group in reversed(grouped)}
    notes = TruthNotes(
        {name: names[group] for name, group in grouped},
        {record.id: sorted(record.unknown) for record in records if record.unknown and task == "concepts"},
        [record.id for record in records if has_labels and record.truth(task) is None],
        list(choices),
        has_labels,
        list(seen),
    )
    if notes == TruthNotes():
        path.with_suffix(".json").unlink(missing_ok=True)
    else:
        write_json(path.with_suffix(".json"), {_VERSION_KEY: FORMAT_VERSION, **asdict(notes)})
