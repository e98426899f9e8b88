"""Finds the image of a record that speaks most for each predicted label, and the label's map on that image."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from medcap.contracts import Evidence, ImageRef, KeySlice, Prediction, Record
from medcap.data.images import stored_index
from medcap.errors import MedcapError
from medcap.features.examples import Examples, Need
from medcap.features.pixels import Picture
from medcap.inference.maps import evidence_of
from medcap.inference.predictor import Predictor
from medcap.inference.probabilities import class_probabilities, rated_classes
from medcap.inference.slice_pooling import SlicePooling
from medcap.models import Encoder, Features
from medcap.models.features import Bag
from medcap.targets import Target


def with_key_slices(
    predictor: Predictor,
    features: Features,
    records: Sequence[Sequence[Picture]],
    predictions: Sequence[Prediction],
    *,
    explain: bool,
    search: bool,
) -> list[Prediction]:
    """Add `key_slices` to one batch's predictions.

    Args:
        predictor: The model that made them.
        features: The batch's.
        records: Each record's images. A record of PIL images has no file, and so no key slice.
        predictions: One for each record.
        explain: Whether to put the map on each key slice into `evidence`, in place of the map of the mean.
        search: Whether a label with no detector gets the image for which the model alone rates it highest. That
            encodes the record's images again.
    """
    if not predictor.has_key_slices:
        return list(predictions)
    found = []
    for row, (pictures, prediction) in enumerate(zip(records, predictions, strict=True)):
        images = [image for image in pictures if isinstance(image, ImageRef)]
        labels = [label for target in predictor.targets for label in _said(target, prediction)]
        if len(images) < len(pictures):
            labels = []
        places, maps = {}, {}
        for label in labels:
            if (detection := _detection(predictor, features, label)) is not None:
                encoder, pooling, bags = detection
                places[label] = pooling.best_image(label, bags[row])
                if explain:
                    maps[label] = _map(encoder, pooling, label, images[places[label]])
        if search and (rest := [label for label in labels if label not in places]):
            places |= (best := _likeliest(predictor, images, rest))
            if explain and len(images) > 1:
                maps |= _own_maps(predictor, images, best)
        if len(images) == 1:
            maps = {one.token: one for one in prediction.evidence} | maps
        kept = {one.token: one for one in prediction.evidence if one.token not in places} | maps
        slices = {
            label: KeySlice(images[places[label]], stored_index(images[places[label]]), places[label])
            for label in labels
            if label in places
        }
        order = {label: at for at, label in enumerate(labels)}
        evidence = sorted(kept.values(), key=lambda one: order.get(one.token, len(order)))
        found.append(replace(prediction, key_slices=slices, evidence=tuple(evidence)))
    return found


def key_evidence(predictor: Predictor, images: Sequence[Picture], label: str) -> tuple[Picture, Evidence]:
    """The image of one record that speaks most for a label, predicted or not, and the label's map on it."""
    place = 0
    if any(pooling and pooling.detects(label) for pooling in predictor.poolings()):
        features = Features.join(1, [need.encode_records([images]) for need in predictor.needs()])
        if (detection := _detection(predictor, features, label)) is not None:
            encoder, pooling, bags = detection
            image = images[pooling.best_image(label, bags[0])]
            return image, _map(encoder, pooling, label, image)
    if len(images) > 1:
        files = [image for image in images if isinstance(image, ImageRef)]
        if not predictor.has_key_slices or label not in rated_classes(predictor):
            raise MedcapError(
                f"This record has {len(images)} images, and the model has no key slice for '{label}' to draw on. "
                "Give one image, or ask model=tagger or kernel for a label or a choice."
            )
        place = _likeliest(predictor, files, [label])[label]
    return images[place], predictor.evidence_for(images[place], label)


def _said(target: Target, prediction: Prediction) -> list[str]:
    """The predicted classes that have a probability. A number has none."""
    rated = target.confidences(prediction)
    return [label for label in target.statements(Record("", ()), prediction).said if label in rated]


def _detection(
    predictor: Predictor, features: Features, label: str
) -> tuple[Encoder, SlicePooling, Sequence[Bag]] | None:
    """The first encoder that has a detector for the label, with its pooling and the batch's bags."""
    for need, pooling, part in zip(predictor.needs(), predictor.poolings(), features.split(), strict=True):
        if pooling is not None and pooling.detects(label):
            return need.encoder, pooling, part.bags
    return None


def _map(encoder: Encoder, pooling: SlicePooling, label: str, image: Picture) -> Evidence:
    features = Need(encoder, ("grid", "pooled")).encode([image])
    scores = pooling.region_scores(label, features["grid"][0].cpu(), features["pooled"][0].cpu())
    return evidence_of(encoder, [label], scores[None])[0]


def _alone(predictor: Predictor, images: Sequence[ImageRef]) -> Examples:
    return Examples([Record("", (image,)) for image in images], predictor.needs())


def _likeliest(predictor: Predictor, images: Sequence[ImageRef], labels: Sequence[str]) -> dict[str, int]:
    """For each label, the place of the image that gives it the highest probability when the model sees no other."""
    if len(images) < 2:
        return dict.fromkeys(labels, 0)
    batches = _alone(predictor, images)
    rated = np.concatenate(
        [class_probabilities(predictor, one, predictor.predict(one), labels) for one in batches]
    )
    return dict(zip(labels, np.nan_to_num(rated).argmax(0).tolist(), strict=True))


def _own_maps(
    predictor: Predictor, images: Sequence[ImageRef], places: dict[str, int]
) -> dict[str, Evidence]:
    """The model's own maps of these labels, each on its image."""
    maps: dict[str, Evidence] = {}
    for label, place in places.items():
        with suppress(MedcapError):  # Some models draw no maps.
            maps[label] = predictor.evidence_for(images[place], label)
    return maps
