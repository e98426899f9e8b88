"""The image-blind baseline: one answer for every image."""

from typing import Any

from medcap.contracts import Answer, Prediction, Task
from medcap.errors import MedcapError
from medcap.features.examples import Examples
from medcap.inference.predictors.base import Predictor
from medcap.models import Features
from medcap.scoring import blind_answers, default_scores


class PriorPredictor(Predictor):
    """Always predicts the image-blind answer that does best by `score`."""

    def __init__(self, task: Task, score: str) -> None:
        super().__init__(task)
        if score not in default_scores(task):
            raise MedcapError(
                f"model=prior has no answer for {score}. Use select={'|'.join(default_scores(task))}."
            )
        self.score = score
        self.answer: Answer = ""

    def fit(self, train: Examples, val: Examples) -> None:
        truths = train.truths(self.task), val.truths(self.task)
        self.answer = blind_answers(self.task, *truths, skip_empty=val.skip_empty)[self.score]

    def predict(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        answer = self.answer
        found = Prediction(caption=answer) if isinstance(answer, str) else Prediction(concepts=answer)
        return [found] * features.size

    def get_extra_state(self) -> Any:
        return {"answer": self.answer}

    def set_extra_state(self, state: Any) -> None:
        self.answer = state["answer"]
