"""How the records that are scored differ from what a model was trained on, and what they share with it."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from medcap.contracts import Corpus, Record
from medcap.errors import listing
from medcap.formats.tables import write_table
from medcap.formats.tables.headers import name_key
from medcap.inference.checkpoint import CheckpointMeta
from medcap.inference.provenance import Overlap
from medcap.text.spelling import Speller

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
        """How many labels and values the model does not know. `Scored` counts the records that it has seen."""
        return {"unknown_labels": len(self.unknown_labels), "unknown_values": len(self.unknown_values)}

    def warn(self) -> None:
        for names, message in (
            (
                self.unknown_labels,
                "%d label(s) of this data are not known to the model, and count as missed: %s.",
            ),
            (
                self.unknown_values,
                "%d value(s) of further columns are not known to the model, and count as wrong: %s.",
            ),
        ):
            if names:
                log.warning(message, len(names), listing(f"{name} ({n:,})" for name, n in names.items()))

    def write(self, path: Path) -> None:
        """Write a table of the mismatched names and their counts, unless there are none."""
        if rows := [(kind, *item) for kind, names in asdict(self).items() for item in names.items()]:
            write_table(path, ("Kind", "Name", "Count"), rows)


def find_mismatches(about: CheckpointMeta, records: Sequence[Record], overlap: Overlap) -> Mismatches:
    targets = about.targets()
    return Mismatches(
        _counted(name for record in records for name in targets.main.new_classes(record)),
        _counted(
            name for column in targets.columns for record in records for name in column.new_classes(record)
        ),
        _counted(overlap.patients.values()),
        _counted(records[place].id for place, count in overlap.images.items() for _ in range(count)),
    )


def in_models_terms(corpus: Corpus, about: CheckpointMeta) -> Corpus:
    """Spell other data's labels, further columns and values as the model does, and drop what it has no part for."""
    targets = about.targets()
    spell = Speller(targets.names, name_key)
    kept = {
        name: spell(name) for name, kind in corpus.columns.items() if targets.kinds.get(spell(name)) == kind
    }
    for name, kind in corpus.columns.items():
        if name not in kept:
            log.warning("The model has no %s column %s, so that is not scored.", kind, name)
    for name, kind in targets.kinds.items():
        if name not in kept.values():
            log.warning("This data has no %s column %s, so that is not scored.", kind, name)

    def respelled(record: Record) -> Record:
        record = replace(
            record, values={kept[name]: cell for name, cell in record.values.items() if name in kept}
        )
        for target in targets:
            record = target.respelled(record)
        return record if targets.has_labels else replace(record, concepts=None, unknown=frozenset())

    splits = {split: list(map(respelled, records)) for split, records in corpus.splits.items()}
    return replace(corpus, splits=splits, columns={kept[name]: corpus.columns[name] for name in kept})


def _counted(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(sorted(names)).most_common())
