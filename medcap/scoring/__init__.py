"""ImageCLEF's scores, with intervals and the controls that show whether a model looks at the image."""

from medcap.scoring.answer_score import AnswerScore, ScoreRules
from medcap.scoring.intervals import paired_difference
from medcap.scoring.labels import LabelScores, per_label
from medcap.scoring.registry import per_image
from medcap.scoring.score import Score
from medcap.scoring.summary import summarise

__all__ = [
    "AnswerScore",
    "LabelScores",
    "Score",
    "ScoreRules",
    "paired_difference",
    "per_image",
    "per_label",
    "summarise",
]
