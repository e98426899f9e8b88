"""The image-blind baseline: one answer for every image."""

from typing import Any

from torch import Tensor

from medcap.contracts import Answer, Prediction, Task
from medcap.errors import MedcapError
from medcap.features.examples import Examples
from medcap.inference.heads import with_answers
from medcap.inference.predictor import Columns, Predictor
from medcap.models import Features
from medcap.targets import Caption, ColumnTarget, Concepts, column_kind_of, score_called


class PriorPredictor(Predictor):
    """Always predicts the image-blind answer that does best by `score`, and each further column's best constant."""

    learns = (Concepts, Caption, ColumnTarget)

    def __init__(self, task: Task, score: str, columns: Columns = (), has_labels: bool = True) -> None:
        super().__init__(task, None, columns, has_labels)
        usual = self.targets.main.default_scores
        is_of_others = (columns and column_kind_of(score)) or score_called(score).needs_confidences
        self.score = usual[0] if is_of_others else score
        if self.score not in usual:
            raise MedcapError(f"model=prior has no answer for {score}. Use select={'|'.join(usual)}.")
        self.answer: Answer = ""
        self.shares: list[Tensor] = []

    def fit(self, train: Examples, val: Examples) -> None:
        main = self.targets_on(val).main
        self.answer = (
            main.blind_answers(train.records, val.records)[self.score] if self.targets.has_labels else ()
        )
        self.shares = [
            head.shares(head.codes(record.values for record in train.records)) for head in self.heads
        ]

    def predict(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        found, outputs = (
            self.targets.main.prediction(self.answer),
            (shares.log()[None] for shares in self.shares),
        )
        return with_answers(self.heads, [found], outputs) * features.size

    def get_extra_state(self) -> Any:
        return {"answer": self.answer, "shares": self.shares}

    def set_extra_state(self, state: Any) -> None:
        self.answer, self.shares = state["answer"], state.get("shares", [])
