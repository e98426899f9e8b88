"""The inputs of one run's report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from medcap.analysis.report.curves import History
from medcap.contracts import Corpus, Prediction, Record
from medcap.inference.checkpoint import CheckpointMeta
from medcap.scoring.doubts import Doubt
from medcap.targets import Targets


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
    """The readable name of each score to show. The first orders the gallery."""
    history: History = ()
    settings: Mapping[str, str] = field(default_factory=dict)
    device: str | None = None
    """Where BERTScore runs, as in `ScoreRules`."""
    statistics: Mapping[str, Any] = field(default_factory=dict)
    """What `clinical_statistics` gives."""
    notices: Sequence[str] = ()
    """Reasons to distrust the scores, which name no patient or image."""
    doubts: Sequence[tuple[Record, Doubt]] = ()
    """For a cross-validation, the given labels that its models disagree with, the most doubtful first."""

    @cached_property
    def targets(self) -> Targets:
        return self.about.targets(self.device)
