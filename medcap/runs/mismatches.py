"""How the records that are scored differ from what a model was trained on, and what they share with it."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from medcap.contracts import Corpus, ImageRef, Record
from medcap.errors import listing
from medcap.formats.tables import write_table
from medcap.formats.tables.headers import name_key
from medcap.inference.checkpoint import CheckpointMeta
from medcap.runs.leakage import seen_groups, short_digests
from medcap.text.spelling import value_key

log = logging.getLogger(__name__)
_MESSAGES = {
    "unknown_labels": "%d label(s) of this data are not known to the model, and count as missed: %s.",
    "unknown_values": "%d value(s) of choice columns are not known to the model, and count as wrong: %s.",
    "shared_patients": "%d patient(s) or article(s) have the id of one in the run's training data. "
    "If they are the same, the scores are too high: %s.",
}


@dataclass(frozen=True)
class Mismatches:
    """Each field maps a name to its number of records, but `shared_images` a record's id to its number of files."""

    unknown_labels: dict[str, int] = field(default_factory=dict)
    unknown_values: dict[str, int] = field(default_factory=dict)
    """Named as `COLUMN=VALUE`."""
    shared_patients: dict[str, int] = field(default_factory=dict)
    shared_images: dict[str, int] = field(default_factory=dict)

    def counts(self) -> dict[str, int]:
        counts = {kind: len(names) for kind, names in asdict(self).items()}
        return counts | {"shared_images": sum(self.shared_images.values())}

    def warn(self, split: str) -> None:
        for kind, message in _MESSAGES.items():
            if names := getattr(self, kind):
                log.warning(message, len(names), listing(f"{name} ({n:,})" for name, n in names.items()))
        if self.shared_images:
            log.warning(
                "%d images of this %s are among the run's training images: %s.",
                self.counts()["shared_images"],
                "data" if split == "all" else f"{split} split",
                listing(self.shared_images),
            )

    def write(self, path: Path) -> None:
        """List every name, if there is one."""
        if rows := [(kind, *item) for kind, names in asdict(self).items() for item in names.items()]:
            write_table(path, ("Kind", "Name", "Count"), rows)


def find_mismatches(
    about: CheckpointMeta, records: Sequence[Record], digests: Mapping[ImageRef, str]
) -> Mismatches:
    """What a checkpoint did not record, such as an older one's labels and patients, is not looked for."""
    labels = set(map(str.upper, about.labels))
    values = {column: set(map(str.upper, own)) for column, own in about.choices.items()}
    patients, seen = seen_groups(about, records), set(about.seen.split())
    choices = (pair for record in records for pair in record.choices.items() if pair[0] in values)
    return Mismatches(
        _counted(c for r in records for c in r.concepts or () if labels and c.upper() not in labels),
        _counted(f"{column}={value}" for column, value in choices if value.upper() not in values[column]),
        _counted(str(record.group) for record in records if record.group in patients),
        _counted(r.id for r in records for digest in set(short_digests([r], digests)) if digest in seen),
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
