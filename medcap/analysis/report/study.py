"""The inputs of one run's report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from medcap.analysis.report.curves import History
from medcap.contracts import Corpus, Prediction, Record, Task
from medcap.inference.checkpoint import CheckpointMeta
from medcap.scoring.pair_scorer import Floats
from medcap.scoring.records import per_record
from medcap.scoring.unknowns import without_unknown


@dataclass(frozen=True)
class Study:
    name: str
    task: Task
    about: CheckpointMeta
    corpus: Corpus
    """With all its splits, for the training frequencies and the neighbours' images."""
    split: str
    records: Sequence[Record]
    predictions: Sequence[Prediction]
    """One for each record, made with `explain=True`."""
    metrics: Mapping[str, Any]
    titles: Mapping[str, str]
    """The readable name of each score to show. The first orders the gallery."""
    history: History = ()
    settings: Mapping[str, str] = field(default_factory=dict)
    device: str | None = None
    """Where BERTScore runs, as in `ScoreRules`."""
    statistics: Mapping[str, Any] = field(default_factory=dict)
    """What `clinical_statistics` gives."""
    notices: Sequence[str] = ()
    """Reasons to distrust the scores, which name no patient or image."""

    def image_scores(self) -> Floats:
        """Each record's first score, or NaN."""
        about, name = self.about, next(iter(self.titles))
        pairs, rules = (self.records, self.predictions), about.rules(self.device)
        return per_record(
            name, self.task, *pairs, about.choices, skip_empty=about.skip_empty, rules=rules, plain=True
        )

    def for_gallery(self) -> "Study":
        """With each choice as one more concept, `COLUMN: VALUE`, and no answer whose truth is unknown."""
        if self.task != "concepts" or not (self.about.choices or any(r.unknown for r in self.records)):
            return self
        records, predictions = [], []
        for record, found in zip(self.records, self.predictions, strict=True):
            labelled = record.labelled(self.task)
            said = {
                c: value
                for c, value in found.choices.items()
                if value and (c in record.choices or not labelled)
            }
            rated = {
                f"{c}: {value}": found.choice_confidences.get(c, {}).get(value, 1)
                for c, value in said.items()
            }
            labels = found.concepts or () if record.concepts is not None or not labelled else ()
            concepts = (*without_unknown(labels, record.unknown), *rated)
            predictions.append(replace(found, concepts=concepts, confidences=found.confidences | rated))
            truth = (*(record.concepts or ()), *(f"{c}: {value}" for c, value in record.choices.items()))
            records.append(replace(record, concepts=truth) if labelled else record)
        return replace(self, records=records, predictions=predictions)
