"""The inputs of one run's report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from medcap.analysis.report.curves import History
from medcap.contracts import Corpus, Prediction, Record
from medcap.inference import Predictor
from medcap.inference.checkpoint import CheckpointMeta
from medcap.scoring import Score
from medcap.scoring.claims import read_claims
from medcap.scoring.doubts import Doubt
from medcap.scoring.gaps import Gap
from medcap.scoring.pair_scorer import Floats
from medcap.scoring.score import Blind
from medcap.targets import Targets
from medcap.targets.notes import blind_gap
from medcap.text.claims import verdicts


@dataclass(frozen=True)
class Study:
    name: str
    about: CheckpointMeta
    corpus: Corpus
    """With all its splits, for the training frequencies and the neighbours' images."""
    split: str
    records: Sequence[Record]
    predictions: Sequence[Prediction]
    """One for each record, made with `explain=True`."""
    metrics: Mapping[str, Any]
    titles: Mapping[str, str]
    """The readable name of each score to show. The first is the main one."""
    history: History = ()
    settings: Mapping[str, str] = field(default_factory=dict)
    device: str | None = None
    """Where BERTScore runs, as in `ScoreRules`."""
    statistics: Mapping[str, Any] = field(default_factory=dict)
    """What `clinical_statistics` gives."""
    notices: Sequence[str] = ()
    """What a reader must know of the scores, in sentences that name no patient or image."""
    doubts: Sequence[tuple[Record, Doubt]] = ()
    """For a cross-validation, the given labels that its models disagree with, the most doubtful first."""
    method: Sequence[str] = ()
    """Those of `notices` that only say how the scores were made. The others are warnings."""
    blind: Blind = field(default_factory=dict)
    predictor_of: Callable[[int], Predictor] | None = None
    """Gives the model that answered a fold. A single run is fold 0."""

    @cached_property
    def targets(self) -> Targets:
        return self.about.targets(self.device)

    @cached_property
    def score(self) -> Score:
        """The main score, which opens the page and orders the gallery."""
        return self.targets.score(next(iter(self.titles)))

    @cached_property
    def gaps(self) -> dict[str, Gap]:
        """Each score's gap to its image-blind answer, where it has one."""
        return {name: gap for name in self.titles if (gap := blind_gap(self.metrics, name))}

    @property
    def is_training_data(self) -> bool:
        """Another table's split of that name does not count, unless the model has seen its images."""
        is_learnt_from = self.split == "train" or (self.split == "val" and self.about.refitted)
        return is_learnt_from and self.metrics.get("shared_images") != 0 and not self.metrics.get("left_out")

    @cached_property
    def record_scores(self) -> dict[str, Floats]:
        """Each record's own value of the main score, then of each further column's, by name. NaN is not scored."""
        columns = [column.score for column in self.targets.columns]
        return {s.name: s.shown_values(self.records, self.predictions) for s in (self.score, *columns)}

    @cached_property
    def ranking(self) -> list[int]:
        """The records' places from the best main score to the worst. Those with no score come last."""
        values = self.record_scores[self.score.name]
        return list(np.argsort(values if self.score.lower_is_better else -values, kind="stable").tolist())

    @cached_property
    def claims(self) -> list[dict[str, list[str]]]:
        """Each caption's claims under their verdicts. With no reference they have none, and come under ""."""
        vocabulary, found = self.about.rules().vocabulary, []
        for record, prediction in zip(self.records, self.predictions, strict=True):
            by_verdict: dict[str, list[str]] = {}
            if prediction.caption:
                reading = read_claims(vocabulary, prediction.caption)
                judged = verdicts(
                    vocabulary, reading, [read_claims(vocabulary, text) for text in record.captions]
                )
                for claim, verdict in zip(reading.claims, judged, strict=True):
                    by_verdict.setdefault(verdict if record.captions else "", []).append(claim.label)
            found.append(by_verdict)
        return found
