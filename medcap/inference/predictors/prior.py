"""The image-blind baseline: one answer for every image."""

from typing import Any

from torch import Tensor

from medcap.contracts import Answer, Prediction, Task
from medcap.errors import MedcapError
from medcap.features.examples import Examples
from medcap.inference.choice_decision import ChoiceDecision, ChoiceValues
from medcap.inference.predictors.base import Predictor
from medcap.models import Features
from medcap.scoring import default_scores
from medcap.scoring.blind import blind_for_records
from medcap.scoring.choices import MEAN_ACCURACY


class PriorPredictor(Predictor):
    """Always predicts the image-blind answer that does best by `score`, and each column's commonest value."""

    def __init__(
        self, task: Task, score: str, choice_values: ChoiceValues | None = None, has_labels: bool = True
    ) -> None:
        super().__init__(task)
        if choice_values and score.startswith(MEAN_ACCURACY):
            score = default_scores(task)[0]
        if score not in default_scores(task):
            raise MedcapError(
                f"model=prior has no answer for {score}. Use select={'|'.join(default_scores(task))}."
            )
        self.score, self.choice_decision = score, ChoiceDecision(choice_values or {})
        self.choice_values, self.has_labels = self.choice_decision.values, has_labels
        self.answer: Answer = ""
        self.shares: list[Tensor] = []

    def fit(self, train: Examples, val: Examples) -> None:
        blind = blind_for_records(self.task, train.records, val.records, skip_empty=val.skip_empty)
        self.answer = blind[self.score] if self.has_labels else ()
        values = self.choice_decision.indices([record.choices for record in train.records])
        self.shares = self.choice_decision.frequencies(values)

    def predict(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        answer = self.answer
        found = Prediction(caption=answer) if isinstance(answer, str) else Prediction(concepts=answer)
        (found,) = self.choice_decision([found], [own.log()[None] for own in self.shares])
        return [found] * features.size

    def get_extra_state(self) -> Any:
        return {"answer": self.answer, "shares": self.shares}

    def set_extra_state(self, state: Any) -> None:
        self.answer, self.shares = state["answer"], state.get("shares", [])
