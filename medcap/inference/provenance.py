"""Which images and patients a model has seen, and which of some records are among them."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from medcap.contracts import Identifier, Record
from medcap.data.related import Contents, own_images
from medcap.formats.ids import loose


@dataclass(frozen=True)
class Cases:
    """A set of images and patients, as digests. It is text, which a checkpoint stores and reads quickly."""

    images: str = ""
    """Short digests of each image's file and of its pixels, with spaces between."""
    patients: str = ""
    """A line for each run: a version, a salt, and a salted digest of each name of a patient, article or study."""

    @classmethod
    def of(cls, records: Sequence[Record], contents: Contents) -> Cases:
        images = {
            digest
            for record_images in own_images(records, contents)
            for image in record_images
            for digest in image
        }
        names = sorted({_key(name) for record in records for name in record.identifiers})
        salt = _salted("", "\0".join(names))  # It comes from the whole set, so that one run gives one text.
        line = " ".join(["v1", salt, *sorted(_salted(salt, name) for name in names)])
        return cls(" ".join(sorted(images)), line if names else "")

    def __or__(self, other: Cases) -> Cases:
        lines = dict.fromkeys([*self.patients.splitlines(), *other.patients.splitlines()])
        return Cases(" ".join(sorted({*self.images.split(), *other.images.split()})), "\n".join(lines))

    def known(self, identifiers: Iterable[Identifier]) -> set[Identifier]:
        """Those of `identifiers` that name one of these patients or studies, wherever each side found the name."""
        keys, found = {name: _key(name) for name in identifiers}, set[Identifier]()
        for line in self.patients.splitlines():
            _, salt, *digests = line.split(" ")
            recorded = set(digests)
            found.update(name for name, key in keys.items() if _salted(salt, key) in recorded)
        return found

    def overlap(self, records: Sequence[Record], contents: Contents) -> Overlap:
        digests, names = (
            set(self.images.split()),
            self.known(n for record in records for n in record.identifiers),
        )
        files = (
            {i.file for i in record_images if not digests.isdisjoint(i)}
            for record_images in own_images(records, contents)
        )
        images = {place: len(record_files) for place, record_files in enumerate(files) if record_files}
        # A seen image shows that its patient was seen, under whatever id.
        groups = {records[place].group for place in images} - {None}
        return Overlap(
            images,
            {
                place: record.group or record.identifiers[0].name
                for place, record in enumerate(records)
                if not names.isdisjoint(record.identifiers)
                or (record.group in groups and place not in images)
            },
        )


@dataclass(frozen=True)
class Overlap:
    """Which of some records a model has seen. Each goes by its place among them."""

    images: Mapping[int, int] = field(default_factory=dict)
    """How many of a record's image files were seen."""
    patients: Mapping[int, str] = field(default_factory=dict)
    """The patient or article of each record that has the name of a seen one."""
    left_out: frozenset[int] = frozenset()
    """The records that must not count in a score, nor in any choice."""
    checked: bool = True
    """False if the model may have seen more than it records."""

    def counts(self) -> dict[str, int | None]:
        """The overlap's counts, as `metrics.json` has them. None stands for a 0 that could not be checked."""
        unknown = 0 if self.checked else None
        return {
            "shared_images": sum(self.images.values()) or unknown,
            "shared_patients": len(set(self.patients.values())) or unknown,
            "left_out": len(self.left_out),
        }

    def unseen(self, count: int) -> list[int]:
        """The places that count, of this many."""
        return [place for place in range(count) if place not in self.left_out]


@dataclass(frozen=True)
class Provenance:
    """What a model has seen, together with its members and the runs that its first weights came from."""

    trained: Cases = Cases()
    tuned: Cases = Cases()
    """What chose an epoch, weights or thresholds."""
    images: int = 0
    patients: int = 0
    """How many images, and patients or articles, the largest of those runs was trained on."""
    runs: int = 1
    complete: bool = True
    """False if one of them is an export, which does not record its cases."""
    public: bool = False
    """Whether all their data is known to be published."""
    common_words: bool = False
    """Whether each word that they learnt from private captions is in those of several patients."""
    in_encoder: bool = False
    """Whether the encoder came from a run that trained it."""

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> Provenance:
        return cls(**{**stored, "trained": Cases(**stored["trained"]), "tuned": Cases(**stored["tuned"])})

    def __or__(self, other: Provenance) -> Provenance:
        return Provenance(
            self.trained | other.trained,
            self.tuned | other.tuned,
            max(self.images, other.images),
            max(self.patients, other.patients),
            self.runs + other.runs,
            self.complete and other.complete,
            self.public and other.public,
            self.common_words and other.common_words,
            self.in_encoder or other.in_encoder,
        )

    def overlap(
        self, records: Sequence[Record], contents: Contents, *, role: str, keep_patients: bool
    ) -> Overlap:
        """Which of these records the model has seen, and which of those are left out.

        Args:
            role: `train` leaves none out, as a training score says what it is. `val` accepts the records that
                the model was only tuned on. Any other role accepts neither.
            keep_patients: Keep a seen patient's new images, as a public set's own split asks.
        """
        cases = self.trained if role in ("train", "val") else self.trained | self.tuned
        found = cases.overlap(records, contents)
        seen: Collection[int] = found.images if keep_patients else {*found.images, *found.patients}
        return replace(found, left_out=frozenset(() if role == "train" else seen), checked=self.complete)

    def anonymous(self) -> Provenance:
        """A copy for an export, without the digests by which a guessed image or patient could be confirmed."""
        return replace(self, trained=Cases(), tuned=Cases(), complete=False)


def _key(identifier: Identifier) -> str:
    return ("study " if identifier.source == "study" else "") + loose(identifier.name)


def _salted(salt: str, name: str) -> str:
    return hashlib.sha256(f"{salt} {name}".encode("utf-8", "surrogatepass")).hexdigest()[:14]
