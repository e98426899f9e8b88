"""The mean AUROC over a model's labels and choice values, as a score to choose epochs and rank runs by."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import harmonic_mean
from typing import Any

import numpy as np

from medcap.contracts import Prediction, Record, Truth
from medcap.errors import MedcapError
from medcap.scoring import Score
from medcap.scoring.intervals import UNDEFINED, Estimate, group_codes, influence_interval, stored
from medcap.scoring.outcomes import Probabilities, Rated, affordable, ranked_labels
from medcap.scoring.pair_scorer import Floats, Indices
from medcap.scoring.roc import Area, area_under_roc
from medcap.scoring.score import GAP, Blind
from medcap.targets.base import Target

CHANCE = 0.5


@dataclass(frozen=True, kw_only=True)
class MeanAuroc(Score):
    """Each class counts equally, against the rest. One with no positive or no negative is left out."""

    name: str = "auroc"
    title: str = "Mean AUROC"
    count_key: str | None = "auroc_images"
    splits_by_record: bool = False
    needs_confidences: bool = True
    targets: Sequence[Target] = ()

    def truth(self, record: Record) -> Truth | None:
        known = [target for target in self.targets if target.is_informative(record)]
        return tuple(name for target in known for name in target.classes(record)) if known else None

    def values(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> Floats:
        """The score plus each record's influence on it. Their spread is the score's, as in DeLong's test."""
        influence, covered, areas = np.zeros(len(records)), np.zeros(len(records), dtype=bool), []
        for rows, area in self._areas(records, predictions):
            influence[rows] += area.influence
            covered[rows] = True
            areas.append(area.value)
        return np.where(covered, (sum(areas) + influence * covered.sum()) / max(len(areas), 1), np.nan)

    def shown_values(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> Floats:
        """The share of its rivals that each record is rightly ranked against."""
        sums, counts = np.zeros((2, len(records)))
        for rows, area in self._areas(records, predictions):
            sums[rows] += np.nan_to_num(area.placements)
            counts[rows] += ~np.isnan(area.placements)
        return np.asarray(sums / np.where(counts, counts, np.nan))

    def mean(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> float:
        if not (areas := [area.value for _, area in self._areas(records, predictions)]):
            raise MedcapError(
                f"AUROC needs a label with both a positive and a negative, and these {len(records):,} records have "
                "none. Give the split more records, or choose another score."
            )
        return sum(areas) / len(areas)

    def estimate(self, records: Sequence[Record], values: Floats) -> Estimate:
        """As for one label, the cases are the patients on the smaller side.

        Their harmonic mean over the classes stands for all, because the rarest class adds the most variance.
        """
        if not len(known := np.flatnonzero(~np.isnan(values))):
            return UNDEFINED
        mean, codes = float(values[known].mean()), group_codes([records[at].group for at in known.tolist()])
        influence = (values[known] - mean) / len(known)
        return influence_interval(mean, influence, codes, harmonic_mean(self._cases(records)))

    def class_count(self, records: Sequence[Record]) -> int:
        return len(self._cases(records))

    def _cases(self, records: Sequence[Record]) -> list[float]:
        return [area.cases for _, area in self._areas(records, [Prediction(concepts=())] * len(records))]

    def blind_prediction(self, blind: Blind) -> Prediction:
        return Prediction(concepts=())

    def figures(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> dict[str, Any]:
        """Its entries in `metrics.json`. Whatever ignores the image is at chance."""
        values = self.values(records, predictions)
        estimate = self.estimate(records, values)
        return {
            **stored(self.name, estimate),
            **stored(f"{self.name}_gain", [end - CHANCE for end in estimate]),
            **stored(self.name + GAP, [end - CHANCE for end in estimate]),
            f"{self.name}_baseline": CHANCE,
            f"{self.name}_images": int((~np.isnan(values)).sum()),
        }

    def _areas(
        self, records: Sequence[Record], predictions: Sequence[Prediction]
    ) -> Iterator[tuple[Indices, Area]]:
        """For each class, the places of the records where it is known, and its area."""
        codes = group_codes([record.group for record in records])
        folds = np.array([record.fold or 0 for record in records], dtype=np.intp)
        for target in self.targets:
            rows = [at for at, record in enumerate(records) if target.is_informative(record)]
            truths = [target.classes(records[at]) for at in rows]
            classes = affordable(ranked_labels(truths, ()), len(rows))
            truth, unknown = (
                Probabilities.of(classes, [dict.fromkeys(names, 1.0) for names in sets]).values.T > 0
                for sets in (truths, [records[at].unknown for at in rows])
            )
            chances = Probabilities.of(classes, [target.confidences(predictions[at]) for at in rows]).values.T
            for true, rated, known in zip(truth, chances, truth | ~unknown, strict=True):
                places = np.array(rows, dtype=np.intp)[known]
                if area := area_under_roc(Rated(true[known], rated[known], codes[places], folds[places])):
                    yield places, area
