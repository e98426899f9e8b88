"""Truth, predictions and confidences by id. Ids that two files do not share are reported."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from medcap.contracts import Answer, Task, Truth
from medcap.errors import MedcapError, listing
from medcap.formats.answers import AnswerRow, ValueRow, open_answers, read_answers, read_ids
from medcap.formats.ids import ids_of, respellings
from medcap.formats.tables import Table, columns, headers, read_table
from medcap.formats.tables.fused_ids import refuse_fused_ids
from medcap.formats.tables.labels import captions_in, tidy_label

T = TypeVar("T")
log = logging.getLogger(__name__)
CONFIDENCE_HEADER = ("ID", "Label", "Confidence")
_CONFIDENCE_NAMES = ("confidence", "probability", "prob", "score")


def read_distinct_ids(path: Path) -> list[str]:
    ids = read_ids(path)
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        raise MedcapError(f"{path} lists some ids more than once: {listing(repeated)}. List each once.")
    return ids


def read_truth(
    path: Path | Table,
    task: Task,
    ids: Collection[str] = (),
    literal: bool = False,
    others: Collection[str] = (),
    uncertain: bool | None = None,
) -> dict[str, Truth]:
    """Rows that share an id add up: each is one more reference caption, or more concepts."""
    refuse_fused_ids(table := open_answers(path, task, others))
    rows = read_answers(table, task, ids=ids, literal=literal, others=others, uncertain=uncertain)
    found: defaultdict[str, list[str]] = defaultdict(list)
    for row in rows:
        found[row.id] += captions_in(row.answer) if isinstance(row.answer, str) else row.answer
    has_text = any(isinstance(row.answer, str) for row in rows)
    if repeated := [name for name, count in Counter(row.id for row in rows).items() if count > 1]:
        meaning = "a reference caption" if has_text else "adding to that image's concepts"
        log.warning(
            "%s has several rows for %s. Each is read as %s.", table.path, listing(repeated, 3), meaning
        )
    return {name: tuple(items) or ("",) * has_text for name, items in found.items()}


def read_predictions(
    path: Path | Table, task: Task, literal: bool = False, others: Collection[str] = ()
) -> dict[str, Answer]:
    refuse_fused_ids(table := open_answers(path, task, others))
    rows = read_answers(table, task, predicted=True, literal=literal, others=others)
    refuse_repeats(path, rows)
    return {row.id: row.answer for row in rows}


def refuse_repeats(path: Path | Table, rows: Sequence[AnswerRow | ValueRow]) -> None:
    path = path.path if isinstance(path, Table) else path
    lines: defaultdict[str, list[int]] = defaultdict(list)
    for row in rows:
        lines[row.id].append(row.line)
    if repeated := [f"{name} (lines {listing(found, 4)})" for name, found in lines.items() if len(found) > 1]:
        raise MedcapError(f"{path} has several rows for {listing(repeated)}. Keep one row for each image.")


def read_confidences(path: Path) -> dict[str, dict[str, float]]:
    """A long table of `CONFIDENCE_HEADER`, by id and then by upper-case label."""
    table = read_table(path, names=_CONFIDENCE_NAMES)
    key = columns.id_columns(table)[0]
    label = columns.usual(table, headers.LABEL_NAMES + headers.EITHER_NAMES, [key])
    value = columns.usual(table, _CONFIDENCE_NAMES)
    if table.header is None and table.width == len(CONFIDENCE_HEADER):
        label, value = [1], [2]
    if not (label and value):
        raise MedcapError(f"{path} is not a table of confidences. Head it {','.join(CONFIDENCE_HEADER)}.")
    columns.check_widths(table, ())
    found: defaultdict[str, dict[str, float]] = defaultdict(dict)
    cells = ids_of(columns.ids_in(table, key)), table.column(label[0]), table.column(value[0])
    for row, name, concept, text in zip(table.rows, *cells, strict=True):
        stated, concept = found[name], tidy_label(concept).upper()
        if not concept or concept in stated:
            fault = f"a second confidence for {concept}" if concept else "a confidence with no label"
            raise MedcapError(f"{path}, line {row.line}: {name} has {fault}. Correct or delete the row.")
        try:  # No confidence reaches a thousand, so a comma can only be a decimal point.
            stated[concept] = float(text.replace(",", ".").removesuffix("%")) / (100 if "%" in text else 1)
        except ValueError:
            stated[concept] = math.nan
        if not 0 <= stated[concept] <= 1:
            raise MedcapError(f"{path}, line {row.line}: '{text}' is no confidence. Give one from 0 to 1.")
    return dict(found)


def respelled(values: Mapping[str, T], path: Path, known: Collection[str], source: Path) -> dict[str, T]:
    """`values` under the ids of `source`, which may have lost their zeros or have folders before them."""
    if changes := respellings(values, known):
        log.warning(
            "%d id(s) in %s are spelled otherwise in %s, and are matched: %s.",
            *(len(changes), path, source, listing((f"{a} to {b}" for a, b in changes.items()), 3)),
        )
    return {changes.get(name, name): value for name, value in values.items()}


def in_order(
    ids: Sequence[str], source: Path, values: Mapping[str, T], path: Path, spare: Collection[str] = ()
) -> list[T]:
    """The value that `path` has for each id of `source`. Besides those, it may only hold `spare` ids."""
    wanted = set(ids)
    missing = [name for name in ids if name not in values]
    unknown = [name for name in values if name not in wanted and name not in spare]
    if missing or unknown:
        faults = [f"  missing ({len(missing):,}): {listing(missing, 20)}"] if missing else []
        faults += [f"  unknown ({len(unknown):,}): {listing(unknown, 20)}"] if unknown else []
        remedy = "Give both files the same images, or name the ones to use with ids=FILE."
        raise MedcapError("\n".join([f"The ids in {path} differ from those in {source}.", *faults, remedy]))
    return [values[name] for name in ids]
