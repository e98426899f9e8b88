"""The probability of every class that a model knows, where a prediction has only the likeliest."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from medcap.contracts import Prediction
from medcap.inference.predictor import Predictor
from medcap.models import Features


def rated_classes(predictor: Predictor, recorded: Sequence[str] = ()) -> list[str]:
    """The model's labels, and then each value of its choice columns as `COLUMN: VALUE`.

    `recorded` are its checkpoint's labels, for a model that keeps no list of its own.
    """
    labels = (predictor.known_labels() or recorded) if predictor.targets.rates_labels else []
    return [*labels, *(name for head in predictor.heads for name in head.classes)]


def class_probabilities(
    predictor: Predictor, features: Features, predictions: Sequence[Prediction], classes: Sequence[str]
) -> NDArray[np.float64]:
    """Rate these classes for one batch.

    Args:
        predictor: The model.
        features: The batch's.
        predictions: What the model made of them.
        classes: Any of `rated_classes`.

    Returns:
        `[records, classes]`. NaN marks a label that a model which rates only its own answer did not give.
    """
    rated = predictor.probabilities(features, classes)
    table = np.full((len(predictions), len(classes)), np.nan) if rated is None else rated.astype(np.float64)
    places = {name: place for place, name in enumerate(classes)}
    for row, found in zip(table, predictions, strict=True):
        for target in predictor.targets:
            for name, confidence in target.confidences(found).items():
                if name in places:
                    row[places[name]] = confidence
    return table
