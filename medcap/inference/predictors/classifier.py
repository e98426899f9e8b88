"""The base class of the models that rate every concept and answer further columns."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from medcap.contracts import Prediction, Task
from medcap.features.examples import Examples
from medcap.inference.abstention import Abstention
from medcap.inference.key_slices import with_key_slices
from medcap.inference.predictor import Columns, Predictor
from medcap.models import Encoder, Features
from medcap.models.cpu_kernels import inferring
from medcap.targets import Caption, ColumnTarget, Concepts, Target


class Classifier(Predictor):
    """A predictor that can abstain: with a `risk`, it withholds what it is not sure enough of.

    Subclasses implement `propose`.
    """

    learns: ClassVar[tuple[type[Target], ...]] = (Concepts, Caption, ColumnTarget)
    calibrated: tuple[str, ...] = ("abstention.",)

    def __init__(
        self,
        task: Task,
        encoder: Encoder | None,
        columns: Columns = (),
        has_labels: bool = True,
        risk: float | None = None,
    ) -> None:
        super().__init__(task, encoder, columns, has_labels)
        self.abstention = None if risk is None else Abstention(risk, self.targets, self.heads)

    @property
    def has_key_slices(self) -> bool:
        return self.gives_probabilities and bool(self.needs())

    def explained(self, features: Features) -> list[Prediction]:
        found = self.predict(features, explain=True)
        if not any(self.poolings()):
            return found
        records = [record.images for record in features.split()[0].records]
        return with_key_slices(self, features, records, found, explain=True, search=False)

    def calibrate_proposals(self, val: Examples) -> None:
        """Choose on validation whatever `propose` needs."""

    def propose(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        """The predictions before any abstention."""
        raise NotImplementedError

    def calibrate(self, val: Examples) -> None:
        self.calibrate_proposals(val)
        if self.abstention is not None:
            batches = val.map(self.propose, "Calibrating the risk")
            self.abstention.fit(val.records, [found for batch in batches for found in batch])

    def predict(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        predictions = self.propose(features, explain=explain)
        return predictions if self.abstention is None else self.abstention(predictions)

    def label_probabilities(self, examples: Examples, labels: Sequence[str]) -> NDArray[np.float32] | None:
        if not self.targets.rates_labels:
            return None
        keys = [label.upper() for label in labels]
        with inferring(self):
            batches = examples.map(lambda features: self._rate(features, keys), "Rating labels")
        return np.concatenate([np.zeros((0, len(keys))), *batches], dtype=np.float32)

    def probabilities(self, features: Features, labels: Sequence[str]) -> NDArray[np.float32] | None:
        return (
            self._rate(features, [label.upper() for label in labels]) if self.targets.rates_labels else None
        )

    def _rate(self, features: Features, keys: Sequence[str]) -> NDArray[np.float32]:
        """[B, keys] probabilities of the labels with these upper-case names."""
        rated = (
            {name.upper(): p for name, p in prediction.confidences.items()}
            for prediction in self.propose(features)
        )
        return np.array(
            [[confidences.get(key, 0.0) for key in keys] for confidences in rated], dtype=np.float32
        )

    def _with_risk(self, thresholds: dict[str, float]) -> dict[str, float]:
        least = 0.0 if self.abstention is None else float(self.abstention.thresholds[0])
        return {name: max(threshold, least) for name, threshold in thresholds.items()}
