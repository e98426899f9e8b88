"""ImageCLEF's scores, with intervals and the controls that show whether a model looks at the image."""

from medcap.scoring.blind import blind_answers
from medcap.scoring.intervals import paired_difference
from medcap.scoring.labels import LabelScores, per_label
from medcap.scoring.registry import ScoreRules, check_score, default_scores, score_bounds
from medcap.scoring.summary import mean_score, per_image, score_records, summarise

__all__ = [
    "LabelScores",
    "ScoreRules",
    "blind_answers",
    "check_score",
    "default_scores",
    "mean_score",
    "paired_difference",
    "per_image",
    "per_label",
    "score_bounds",
    "score_records",
    "summarise",
]
