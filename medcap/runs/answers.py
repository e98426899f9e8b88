"""What a model says of some records, before it is scored. The answers of folds join, and a patient's merge."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np

from medcap.contracts import Prediction, Record
from medcap.errors import MedcapError
from medcap.inference import Examples, Predictor
from medcap.inference.provenance import Overlap
from medcap.scoring.clinical import Answered
from medcap.scoring.intervals import group_codes, resampling
from medcap.scoring.outcomes import Probabilities, affordable, ranked_labels
from medcap.targets import Targets


@dataclass(frozen=True)
class Answers:
    records: Sequence[Record]
    predictions: Sequence[Prediction]
    overlap: Overlap = field(default_factory=Overlap)
    rated: Probabilities | None = None
    """The probabilities of the labels, if the model gives any."""
    thresholds: Mapping[str, float] = field(default_factory=dict)
    """The model's own, by label."""

    @classmethod
    def of(
        cls,
        predictor: Predictor,
        examples: Examples,
        targets: Targets,
        overlap: Overlap,
        *,
        explain: bool = False,
        among: Sequence[Record] = (),
    ) -> "Answers":
        """Predict. The labels that are rated are those of these records, or of the larger set that they are `among`."""
        found, rated = predictor.predict_all(examples, explain=explain), None
        if targets.rates_labels and any(map(targets.main.is_known, among := among or examples.records)):
            rated = _probabilities(predictor, examples, found, targets.main.labels, among)
        return cls(examples.records, found, overlap, rated, predictor.label_thresholds())

    @classmethod
    def pooled(cls, folds: Sequence["Answers"]) -> "Answers":
        """The folds one after another, with each record marked by its fold. Each has thresholds of its own."""
        placed = list(zip(accumulate((len(fold.records) for fold in folds), initial=0), folds, strict=False))
        overlap = Overlap(
            {start + at: count for start, fold in placed for at, count in fold.overlap.images.items()},
            {start + at: name for start, fold in placed for at, name in fold.overlap.patients.items()},
            frozenset(start + at for start, fold in placed for at in fold.overlap.left_out),
            all(fold.overlap.checked for fold in folds),
        )
        rated = [fold.rated or Probabilities([], np.zeros((len(fold.records), 0)), True) for fold in folds]
        return cls(
            [replace(record, fold=number) for number, fold in enumerate(folds) for record in fold.records],
            [found for fold in folds for found in fold.predictions],
            overlap,
            Probabilities.joined(rated) if any(fold.rated for fold in folds) else None,
        )

    def subset(self, places: Sequence[int]) -> "Answers":
        """These records, with nothing left out of them."""
        rated = self.rated and self.rated._replace(values=self.rated.values[list(places)])
        records, predictions = [self.records[at] for at in places], [self.predictions[at] for at in places]
        return Answers(records, predictions, Overlap(), rated, self.thresholds)

    def unseen(self) -> "Answers":
        return self.subset(self.overlap.unseen(len(self.records)))

    def answered(self, targets: Targets) -> Answered:
        return targets.answered(self.records, self.predictions, self.rated)

    def passing(self, targets: Targets) -> set[str]:
        """The upper-case classes that some patient has in one record, and is known to lack in another."""
        if self.records and resampling([record.group for record in self.records])["resampled"] == "images":
            raise MedcapError(
                "per=patient needs each record's patient, and this data names none. Leave it out, or train with "
                "the patients' column as data.group_column=."
            )
        found: set[str] = set()
        for places in self._patients():
            for target in targets:
                known = [self.records[at] for at in places if target.is_known(self.records[at])]
                each = [set(map(str.upper, target.classes(record))) for record in known]
                for record, classes in zip(known, each, strict=True):
                    found |= set().union(*each) - classes - set(map(str.upper, record.unknown))
        return found

    def by_patient(self, targets: Targets, passing: Collection[str]) -> "Answers":
        """One record and one answer for each patient, under the id of their first record."""
        records, predictions, patients = [], [], self._patients()
        for places in patients:
            visits = [(self.records[at], self.predictions[at]) for at in places]
            merged = _patient([record for record, _ in visits]), Prediction(visits[0][0].id, concepts=())
            for target in targets:
                merged = target.for_patient(merged, visits, passing)
            records.append(merged[0])
            predictions.append(merged[1])
        if (rated := self.rated) is not None:
            is_passing = [label.upper() in passing for label in rated.labels]
            each = (rated.values[places] for places in patients)
            rows = [np.where(is_passing, own.max(axis=0), own.mean(axis=0, dtype=np.float64)) for own in each]
            rated = rated._replace(values=np.reshape(rows, (len(patients), len(rated.labels))))
        return Answers(records, predictions, Overlap(), rated)

    def _patients(self) -> list[list[int]]:
        """The places of each patient's records."""
        found: dict[int, list[int]] = {}
        for place, code in enumerate(group_codes([record.group for record in self.records]).tolist()):
            found.setdefault(code, []).append(place)
        return list(found.values())


def _patient(records: Sequence[Record]) -> Record:
    """A record with all their images and no truth yet. Each of its attributes is their commonest."""
    first, attributes = records[0], {}
    for name in dict.fromkeys(name for record in records for name in record.attributes):
        cells = Counter(filter(None, (record.attributes.get(name) for record in records)))
        attributes[name] = max(cells, key=cells.__getitem__, default="")
    images = tuple(image for record in records for image in record.images)
    return Record(first.id, images, group=first.group, attributes=attributes, fold=first.fold)


def _probabilities(
    predictor: Predictor,
    examples: Examples,
    predictions: Sequence[Prediction],
    labels: Sequence[str],
    among: Sequence[Record],
) -> Probabilities | None:
    known = set(map(str.upper, labels))
    ranked = ranked_labels((r.concepts or () for r in among), (p.concepts or () for p in predictions), labels)
    wanted = list(affordable([label for label in ranked if label.upper() in known or not known], len(among)))
    stated = [found.confidences for found in predictions]
    # A prediction rates only its likeliest labels, so a large vocabulary needs a second pass.
    complete = bool(known) and all(len(rated) >= len(known) for rated in stated)
    if not complete and (values := predictor.label_probabilities(examples, wanted)) is not None:
        return Probabilities(wanted, values)
    return Probabilities.of(wanted, stated, partial=not complete) if any(stated) else None
