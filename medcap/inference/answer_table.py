"""Gathers a model's answers into a DataFrame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from medcap.contracts import Prediction
from medcap.inference.predictor import Predictor
from medcap.inference.probabilities import class_probabilities, rated_classes
from medcap.models import Features
from medcap.models.cpu_kernels import inferring
from medcap.targets import Target

if TYPE_CHECKING:
    import pandas as pd


class AnswerTable:
    """One row for each record: the cells of a file of predictions, and then each class's probability.

    Args:
        flags: Whether to add the column `Flags`.
        key_slices: Whether to add `LABEL (file)` and `LABEL (slice)` for each label that is ever predicted.
    """

    def __init__(self, *, flags: bool, key_slices: bool) -> None:
        self.flags, self.key_slices = flags, key_slices
        self._targets: list[Target] = []
        self._classes: list[str] = []
        self._answers: list[Prediction] = []
        self._rated: list[NDArray[np.float64]] = []

    def add(
        self,
        predictor: Predictor,
        features: Features,
        predictions: Sequence[Prediction],
        labels: Sequence[str],
    ) -> None:
        """Take one batch. `labels` are those that the model's checkpoint records."""
        if not self._answers:
            self._targets, self._classes = list(predictor.targets), rated_classes(predictor, labels)
        with inferring(predictor):
            self._rated.append(class_probabilities(predictor, features, predictions, self._classes))
        self._answers += (replace(one, confidences={}, evidence=(), neighbours=()) for one in predictions)

    def frame(self) -> pd.DataFrame:
        """The table by id. A label that has another column's name is called `LABEL (probability)`."""
        import pandas as pd

        answers = self._answers
        first = {target.header: list(map(target.cell, answers)) for target in self._targets}
        last: dict[str, Any] = {"Flags": ["; ".join(one.flags) for one in answers]} if self.flags else {}
        said = {label for one in answers for label in one.key_slices if self.key_slices}
        for label in filter(said.__contains__, self._classes):
            keys = [one.key_slices.get(label) for one in answers]
            last[f"{label} (file)"] = [key.file if key else None for key in keys]
            last[f"{label} (slice)"] = pd.array([key.slice if key else None for key in keys], dtype="Int64")
        taken = {"ID", *first, *last}
        names = [f"{name} (probability)" if name in taken else name for name in self._classes]
        rated = dict(zip(names, np.concatenate(self._rated).T, strict=True)) if answers else {}
        return pd.DataFrame(first | rated | last, index=pd.Index([one.id for one in answers], name="ID"))
