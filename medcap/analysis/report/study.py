"""The inputs of one run's report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from medcap.analysis.report.curves import History
from medcap.contracts import Corpus, Prediction, Record, Task
from medcap.inference.checkpoint import CheckpointMeta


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
