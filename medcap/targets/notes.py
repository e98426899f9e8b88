"""Which scores a split has, and what a reader must know of them, in sentences that name no patient or image.

The terminal, the tables, the report and the card all take them from the split's entry in `metrics.json`.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from medcap.errors import listing
from medcap.formats.typesetting import decimal
from medcap.scoring.gaps import Gap
from medcap.scoring.intervals import ENDS
from medcap.scoring.registry import CHEXPERT_SCORES
from medcap.scoring.score import GAP
from medcap.targets.kinds import COLUMN_KINDS, score_called

_COUNTS = {
    "unknown_labels": "Labels that the model does not know, which count as missed",
    "unknown_values": "Values of further columns that the model does not know, which count as wrong",
    "training_copies": "Training records that were left out as copies of held-out images",
    "skipped_images": "Missing or unreadable images that are left out",
}


def score_title(name: str) -> str:
    return score_called(name).title


def score_names(metrics: Mapping[str, Any]) -> list[str]:
    """The scores in a split of `metrics.json`. The mean over a single column is left out, as it says nothing new."""
    names = [name for name in metrics if f"{name}_gain_low" in metrics]
    means = (kind.score_name for kind in COLUMN_KINDS.values())
    idle = [mean for mean in means if sum(name.startswith(f"{mean}_") for name in names) == 1]
    return [name for name in names if name not in idle]


def images_scored(metrics: Mapping[str, Any], name: str) -> int:
    return int(metrics.get(score_called(name).count_key or "images", metrics["images"]))


def blind_gap(metrics: Mapping[str, Any], name: str) -> Gap | None:
    """A score less its image-blind baseline, with the paired interval, whose ends may be NaN."""
    gap, low, high = (metrics.get(name + GAP + end) for end in ENDS)
    if gap is None:
        return None
    if low is None or high is None:
        low = high = math.nan
    return Gap(gap, low, high, score_called(name).lower_is_better)


def resampling_note(metrics: Mapping[str, Any]) -> str:
    unit, count = metrics.get("resampled", "images"), metrics.get("groups", 0)
    if unit == "images":
        return "Intervals resample images: no patient or article is known."
    return f"Intervals resample {unit} ({count:,})."


def direction_note(metrics: Mapping[str, Any]) -> str:
    """A sentence on the scores that are better when lower, or "" if there is none."""
    lower = [score.title for score in map(score_called, score_names(metrics)) if score.lower_is_better]
    return f"Lower is better, and so is a gain below 0, for: {listing(lower, 5, '; ')}." if lower else ""


def notices(metrics: Mapping[str, Any]) -> list[str]:
    found = [
        *_design(metrics),
        *_overlap(metrics),
        *(f"{text}: {metrics[key]:,}." for key, text in _COUNTS.items() if metrics.get(key)),
    ]
    if metrics.get("partial"):
        found.append("Some of this split's files are missing, so this is the score of a part of it.")
    if metrics.get("partial_training"):
        found.append("Some of the training data's files were missing.")
    if metrics.get("truth_read_by_rules"):
        found.append(
            "The true labels were read from reports by rules, so the scores measure agreement with those."
        )
    elif metrics.get("training_read_by_rules"):
        found.append("The model learnt from labels that were read from reports by rules.")
    if not metrics.keys().isdisjoint(CHEXPERT_SCORES):
        found.append("CheXpert F1 is read by medcap's rules. It is not CheXbert's number, which papers give.")
    return found


def case_title(metrics: Mapping[str, Any]) -> str:
    """What a table calls the things that it counts."""
    return str(metrics["resampled"]).title() if metrics.get("per") else "Images"


def _design(metrics: Mapping[str, Any]) -> Iterator[str]:
    if folds := metrics.get("folds"):
        yield f"Pooled over {folds} folds: each record is scored once, by the model that never saw it."
    if outside := metrics.get("outside_folds"):
        yield (
            f"The {outside:,} records of the data's own test split are in no fold. "
            "If that split was drawn, training with data.test_share=0 takes them in."
        )
    if metrics.get("per"):
        yield f"Each patient counts once, with one answer made from their records ({metrics['records']:,} in all)."
    if metrics.get("passing_classes"):
        yield (
            "Some patients' records differ in their truth. A patient then has any record's labels, and their "
            "commonest value in a choice column. If two values tie, that column does not score the patient."
        )


def _overlap(metrics: Mapping[str, Any]) -> Iterator[str]:
    images, patients = metrics.get("shared_images", 0), metrics.get("shared_patients", 0)
    if images is None or patients is None:
        yield (
            "An export does not record its training images or patients, so medcap cannot tell whether this data "
            "has any. If it has, the scores are too good."
        )
    seen = [f"{images:,} of these images"] if images else []
    seen += [f"{patients:,} of these patients or articles, by their ids"] if patients else []
    if not seen:
        return
    yield f"The model has seen {', and '.join(seen)}."
    if left_out := metrics.get("left_out"):
        beside = f" With them, {_main(whole)}." if (whole := metrics.get("with_seen")) else ""
        yield f"The scores leave out the {left_out:,} records concerned.{beside}"
    if rest := metrics.get("without_shared_patients"):
        yield f"The scores count those patients' other images. Without them, {_main(rest)}."
    elif not left_out:
        yield "They count in the scores, which are therefore too good for new patients."


def _main(metrics: Mapping[str, Any]) -> str:
    name = next((name for name in score_names(metrics) if metrics[name] is not None), None)
    if name is None:
        return "there is no score"
    return f"{score_title(name)} is {decimal(metrics[name])} on {metrics['images']:,} records"
