"""How the records that are scored differ from what a model was trained on, and what they share with it."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from medcap.contracts import Corpus, Record
from medcap.errors import listing
from medcap.formats.tables import write_table
from medcap.formats.tables.headers import name_key
from medcap.inference.checkpoint import CheckpointMeta
from medcap.inference.provenance import Overlap
from medcap.text.spelling import value_key

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Mismatches:
    """Each field maps a name to its number of records, but `shared_images` a record's id to its number of files."""

    unknown_labels: dict[str, int] = field(default_factory=dict)
    unknown_values: dict[str, int] = field(default_factory=dict)
    """Named as `COLUMN=VALUE`."""
    shared_patients: dict[str, int] = field(default_factory=dict)
    shared_images: dict[str, int] = field(default_factory=dict)

    def counts(self) -> dict[str, int]:
        """Of what the model does not know. `Scored` counts what it has seen."""
        return {"unknown_labels": len(self.unknown_labels), "unknown_values": len(self.unknown_values)}

    def warn(self) -> None:
        for names, message in (
            (
                self.unknown_labels,
                "%d label(s) of this data are not known to the model, and count as missed: %s.",
            ),
            (
                self.unknown_values,
                "%d value(s) of choice columns are not known to the model, and count as wrong: %s.",
            ),
        ):
            if names:
                log.warning(message, len(names), listing(f"{name} ({n:,})" for name, n in names.items()))

    def write(self, path: Path) -> None:
        """List every name, if there is one."""
        if rows := [(kind, *item) for kind, names in asdict(self).items() for item in names.items()]:
            write_table(path, ("Kind", "Name", "Count"), rows)


def find_mismatches(about: CheckpointMeta, records: Sequence[Record], overlap: Overlap) -> Mismatches:
    """An older checkpoint did not record its labels, so none is unknown to it."""
    labels = set(map(str.upper, about.labels))
    values = {column: set(map(str.upper, own)) for column, own in about.choices.items()}
    choices = (pair for record in records for pair in record.choices.items() if pair[0] in values)
    return Mismatches(
        _counted(c for r in records for c in r.concepts or () if labels and c.upper() not in labels),
        _counted(f"{column}={value}" for column, value in choices if value.upper() not in values[column]),
        _counted(overlap.patients.values()),
        _counted(records[place].id for place, count in overlap.images.items() for _ in range(count)),
    )


def in_models_terms(corpus: Corpus, about: CheckpointMeta) -> Corpus:
    """Spell other data's labels, choice columns and values as the model does, and drop what it has no part for."""
    label, column = _speller(about.labels, value_key), _speller(about.choices, name_key)
    value = {name: _speller(own, value_key) for name, own in about.choices.items()}
    if extra := [name for name in corpus.choice_columns if column(name) not in value]:
        log.warning("The model has no choice column %s, so that is not scored.", listing(extra))
    kept = {name: column(name) for name in corpus.choice_columns if name not in extra}
    if lacking := [name for name in value if name not in kept.values()]:
        log.warning("This data has no choice column %s, so that is not scored.", listing(lacking))

    def respelled(record: Record) -> Record:
        concepts = record.concepts and tuple(dict.fromkeys(map(label, record.concepts)))
        return replace(
            record,
            concepts=concepts if about.has_labels else None,
            unknown=frozenset(map(label, record.unknown if about.has_labels else ())),
            choices={kept[c]: value[kept[c]](own) for c, own in record.choices.items() if c in kept},
        )

    splits = {split: list(map(respelled, records)) for split, records in corpus.splits.items()}
    return replace(corpus, splits=splits, choice_columns=tuple(kept.values()))


def _speller(names: Iterable[str], key: Callable[[str], str]) -> Callable[[str], str]:
    known = set(names)
    by_key = {key(name): name for name in sorted(known)}
    return lambda name: name if name in known else by_key.get(key(name), name)


def _counted(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(sorted(names)).most_common())
