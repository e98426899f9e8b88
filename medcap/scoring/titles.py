"""The names of scores, and of what their intervals resample, as people read them."""

from collections.abc import Mapping
from typing import Any

from medcap.scoring.choices import MEAN_ACCURACY, accuracy_name

SCORE_TITLES = {
    "f1": "F1",
    "secondary_f1": "Secondary F1",
    "rouge1": "ROUGE-1",
    "bleu": "BLEU (2017)",
    "cider": "CIDEr",
    "bertscore": "BERTScore",
    "claim_f1": "Claim F1",
    "consistency": "Consistency",
    "unsupported_findings": "Unsupported finding",
    **{f"coco_bleu{order}": f"BLEU-{order}" for order in range(1, 5)},
    "rouge_l": "ROUGE-L",
    "bleurt": "BLEURT",
    "similarity": "Similarity",
    MEAN_ACCURACY: "Mean accuracy",
}


def score_title(name: str) -> str:
    column = name.removeprefix(accuracy_name(""))
    return SCORE_TITLES.get(name, name) if column == name else f"Accuracy, {column}"


def score_names(metrics: Mapping[str, Any]) -> list[str]:
    """The scores in a split of `metrics.json`. The mean of one choice column is left out, as it says nothing new."""
    names = [name for name in metrics if f"{name}_gain_low" in metrics]
    alone = sum(name.startswith(accuracy_name("")) for name in names) == 1
    return [name for name in names if not (alone and name == MEAN_ACCURACY)]


def images_scored(metrics: Mapping[str, Any], name: str) -> int:
    key = {"secondary_f1": "secondary_images", "claim_f1": "claim_images"}.get(name, f"{name}_images")
    return int(metrics.get(key, metrics["images"]))


def resampling_note(metrics: Mapping[str, Any]) -> str:
    unit, count = metrics.get("resampled", "images"), metrics.get("groups", 0)
    if unit == "images":
        return "Intervals resample images: no patient or article is known."
    return f"Intervals resample {unit} ({count:,})."
