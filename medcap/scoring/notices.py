"""What a reader must know of a split's scores, in sentences that name no patient or image.

The terminal, the tables, the report and the card all take them from the split's entry in `metrics.json`.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from medcap.scoring.titles import score_names, score_title

_COUNTS = {
    "unknown_labels": "Labels that the model does not know, which count as missed",
    "unknown_values": "Values of choice columns that the model does not know, which count as wrong",
    "training_copies": "Training records that were left out as copies of held-out images",
    "skipped_images": "Missing or unreadable images that are left out",
}


def notices(metrics: Mapping[str, Any]) -> list[str]:
    found = [
        *_overlap(metrics),
        *(f"{text}: {metrics[key]:,}." for key, text in _COUNTS.items() if metrics.get(key)),
    ]
    if metrics.get("partial"):
        found.append("Some of this split's files are missing, so this is the score of a part of it.")
    if metrics.get("partial_training"):
        found.append("Some of the training data's files were missing.")
    return found


def _overlap(metrics: Mapping[str, Any]) -> Iterator[str]:
    images, patients = metrics.get("shared_images", 0), metrics.get("shared_patients", 0)
    if images is None or patients is None:
        yield (
            "An export does not record its training images or patients, so medcap cannot tell whether this data "
            "has any. If it has, the scores are too high."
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
        yield "They count in the scores, which are therefore too high for new patients."


def _main(metrics: Mapping[str, Any]) -> str:
    name = next((name for name in score_names(metrics) if metrics[name] is not None), None)
    if name is None:
        return "there is no score"
    return f"{score_title(name)} is {metrics[name]:.3f} on {metrics['images']:,} records"
