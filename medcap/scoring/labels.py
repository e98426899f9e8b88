"""Precision, recall, specificity, F1 and AUROC for each label."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from medcap.contracts import Truth
from medcap.scoring.overlap import concept_set
from medcap.scoring.unknowns import Unknown


class LabelScores(NamedTuple):
    """One label's counts of images and its rates. A rate with nothing to divide by is None."""

    label: str
    support: int
    """Images that truly have the label."""
    predicted: int
    correct: int
    precision: float | None
    recall: float | None
    specificity: float | None
    f1: float | None
    auroc: float | None


def per_label(
    truth: Sequence[Truth],
    answers: Sequence[Iterable[str]],
    confidences: Sequence[Mapping[str, float]] | None = None,
    unknown: Unknown | None = None,
) -> list[LabelScores]:
    """Compute precision, recall, specificity, F1 and AUROC for each label. Case is ignored.

    Args:
        truth: Each image's true labels.
        answers: Each image's predicted labels, in the same order.
        confidences: Each image's confidence by label, where a label that is absent has 0. Without them, AUROC is
            None.
        unknown: Each image's labels that are neither present nor absent. The image does not count for those.

    Returns:
        A row for each label that is true or predicted somewhere, commonest first.
    """
    wanted = [set(concept_set(concepts)) for concepts in truth]
    masks = [{label.upper() for label in unknown_labels} for unknown_labels in unknown or [()] * len(truth)]
    masks = [unknown_labels - true for unknown_labels, true in zip(masks, wanted, strict=True)]
    given = [
        set(concept_set(concepts)) - unknown_labels
        for concepts, unknown_labels in zip(answers, masks, strict=True)
    ]
    masked = Counter(label for unknown_labels in masks for label in unknown_labels)
    support = Counter(label for labels in wanted for label in labels)
    predicted = Counter(label for labels in given for label in labels)
    correct = Counter(label for a, b in zip(wanted, given, strict=True) for label in a & b)
    spelling = {
        label.upper(): label
        for side in (answers, truth)
        for label in sorted({label for labels in side for label in labels})
    }
    on_true: defaultdict[str, list[float]] = defaultdict(list)
    on_false: defaultdict[str, list[float]] = defaultdict(list)
    for labels, mask, stated in (
        zip(wanted, masks, confidences, strict=True) if confidences is not None else ()
    ):
        for label, value in {name.upper(): value for name, value in stated.items()}.items():
            if label not in mask:
                (on_true if label in labels else on_false)[label].append(value)
    rows = []
    for label in sorted(support | predicted, key=lambda label: (-support[label], label)):
        positives, hits = support[label], correct[label]
        negatives = len(truth) - positives - masked[label]
        ranked = confidences is not None and positives and negatives
        rows.append(
            LabelScores(
                spelling[label],
                support=positives,
                predicted=predicted[label],
                correct=hits,
                precision=_ratio(hits, predicted[label]),
                recall=_ratio(hits, positives),
                specificity=_ratio(negatives - (predicted[label] - hits), negatives),
                f1=_ratio(2 * hits, positives + predicted[label]),
                auroc=_auroc(on_true[label], positives, on_false[label], negatives) if ranked else None,
            )
        )
    return rows


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _auroc(on_true: list[float], positives: int, on_false: list[float], negatives: int) -> float:
    """The share of (positive, negative) pairs ranked rightly, a tie counting half.

    The negatives with no stated confidence are counted, never listed: there may be billions over all labels.
    """
    true = np.array(on_true + [0.0] * (positives - len(on_true)))
    false = np.sort(on_false)
    wins = (np.searchsorted(false, true, "left") + np.searchsorted(false, true, "right")).sum() / 2
    wins += (negatives - len(false)) * (np.sign(true) + 1).sum() / 2
    return float(wins / (positives * negatives))
