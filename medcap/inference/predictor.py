"""The base class of models, and the only interface that evaluation, prediction and reports use."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import nn

from medcap.contracts import Evidence, Prediction, Task
from medcap.errors import MedcapError, suggest
from medcap.features.examples import Examples, Need
from medcap.features.pixels import Picture
from medcap.inference.familiarity import Familiarity
from medcap.inference.heads import attach_heads
from medcap.inference.slice_pooling import SlicePooling
from medcap.models import Encoder, Features, Standardiser
from medcap.models.cpu_kernels import inferring
from medcap.targets import TASKS, Caption, Concepts, Target, Targets, restore_columns
from medcap.text import ConceptCodec

STANDARDISER_IMAGES = 1024
Columns: TypeAlias = Sequence[Mapping[str, Any]]


class Predictor(nn.Module):
    """Features in, concepts or captions out.

    A checkpoint holds its recipe and its `state_dict`. State that is not a fixed-size tensor goes through
    `get_extra_state` and `set_extra_state`, as tensors and plain values.

    Args:
        task: What it predicts.
        encoder: Whose features it reads. A model that ignores the image has none.
        columns: The further columns that it predicts, as `ColumnTarget.stored` gives them. Each gets one of `heads`.
        has_labels: False if it predicts those columns alone.
    """

    encoder: Encoder | None
    kinds: tuple[str, ...] = ()
    holds_training_data = False
    """Whether its checkpoint contains the training records' ids, labels or text."""
    reads_training_images = True
    """Whether `fit` uses the training split's features, so that they are worth caching."""
    calibrated: tuple[str, ...] = ()
    """The prefixes of the `state_dict` keys that `calibrate` sets, which a refit takes from its first run."""
    calibrates_heads = False
    """Whether `calibrate` also sets the calibration of its further columns."""
    familiarity: Familiarity | None = None
    """What flags an unfamiliar image. A job fits it once the encoder is final, and it is saved beside the weights."""
    learns: ClassVar[tuple[type[Target], ...]] = (Concepts, Caption)
    """The kinds of target that it can learn. With `ColumnTarget`, its constructor takes `columns` and `has_labels`."""
    alternative: ClassVar[str] = "another model"
    """What to suggest for a task that it cannot learn."""
    concept_names: Mapping[str, str] = {}
    """The training data's names of its concepts, for `fit`."""
    recipe: dict[str, Any]
    """The settings that build it again with no data and no network. The builder sets it."""

    def __init__(
        self, task: Task, encoder: Encoder | None = None, columns: Columns = (), has_labels: bool = True
    ) -> None:
        super().__init__()
        if TASKS[task] not in self.learns:
            (able,) = (name for name, kind in TASKS.items() if kind in self.learns)
            raise MedcapError(
                f"This model predicts {able} only. Use task={able}, or for {task} {self.alternative}."
            )
        self.task, self.encoder = task, encoder
        self.targets = Targets.of(task, restore_columns(columns), has_labels)
        self.heads = attach_heads(self, self.targets.columns)
        self.calibrated += tuple({f"{head.stored_as[0]}." for head in self.heads if self.calibrates_heads})

    def poolings(self) -> list[SlicePooling | None]:
        """Say how each encoder's features are pooled over a record's images.

        Returns:
            The learnt pooling for each of `needs`, or None where it reads the mean alone.
        """
        return [None] * len(self.needs())

    @property
    def has_key_slices(self) -> bool:
        """Whether it can name the image of a record that speaks most for a label."""
        return False

    @property
    def gives_probabilities(self) -> bool:
        """Whether it predicts labels or classes, as opposed to text or numbers alone."""
        return self.targets.rates_labels or any(head.can_abstain for head in self.heads)

    def targets_on(self, examples: Examples) -> Targets:
        """Its targets, scored by the rules of this data and this run."""
        return self.targets.under(examples.skip_empty, examples.rules)

    def informative(self, examples: Examples) -> Examples:
        """Keep the records that have something to learn from.

        Args:
            examples: Records with their features.

        Returns:
            Those whose main target is informative, or that have a value in a further column.
        """
        main, records = self.targets_on(examples).main, examples.records
        return examples.subset(
            [at for at, one in enumerate(records) if main.is_informative(one) or one.values]
        )

    def needs(self) -> list[Need]:
        """Say which features to compute for this model.

        Returns:
            Each encoder that it reads, with the kinds of feature. By default that is `encoder` with `kinds`.
        """
        return [] if self.encoder is None else [Need(self.encoder, self.kinds)]

    def fit(self, train: Examples, val: Examples) -> None:
        """Fit whatever needs no gradient step. It is called once, before training.

        By default it fits each `Standardiser` in the model to a sample of the training features.

        Args:
            train: The training records, with their features.
            val: The validation records, with their features.
        """
        sample = train.sample(STANDARDISER_IMAGES)
        for module in self.modules():
            if isinstance(module, Standardiser):
                module.fit(features.split()[0][module.kind] for features in sample)

    def settled(self) -> dict[str, Any]:
        """Report the settings that `fit` chose from the data, so that the run's config records them.

        Returns:
            Their values, by their keys under `model`.
        """
        return {}

    def calibrate(self, val: Examples) -> None:
        """Choose thresholds and the like. It is called before each scoring of validation.

        Args:
            val: The validation records, with their features.
        """

    def predict(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        """Answer for one batch. Every subclass implements this.

        Args:
            features: The `kinds` of feature that it asked for, of B records. `features["grid"]` is `[B, regions,
                channels]`, and the other kinds are `[B, channels]`.
            explain: Whether to add `Prediction.evidence`.

        Returns:
            B predictions, with no ids.
        """
        raise NotImplementedError

    def explained(self, features: Features) -> list[Prediction]:
        """Answer for one batch of `Examples`, with the maps and whatever else explains the answers.

        Args:
            features: As for `predict`, with their `records`.

        Returns:
            B predictions, with no ids.
        """
        return self.predict(features, explain=True)

    def known_labels(self) -> list[str]:
        """List the concepts that it can predict.

        Returns:
            The concepts, or an empty list if the model keeps no list of them.
        """
        codec = getattr(self, "codec", None)
        return list(codec.tokens) if isinstance(codec, ConceptCodec) else []

    def label_probabilities(self, examples: Examples, labels: Sequence[str]) -> NDArray[np.float32] | None:
        """Give the probability of each of these labels for each record.

        Args:
            examples: The records, with their features.
            labels: The labels to rate. One that the model does not know gets 0.

        Returns:
            `[records, labels]`, or None if the model does not rate every concept.
        """
        return None

    def probabilities(self, features: Features, labels: Sequence[str]) -> NDArray[np.float32] | None:
        """Do what `label_probabilities` does, for one batch.

        Args:
            features: As for `predict`.
            labels: The labels to rate.

        Returns:
            `[B, labels]`, or None if the model does not rate every concept.
        """
        return None

    def evidence_for(self, image: Picture, label: str) -> Evidence:
        """Map where one image speaks for a label. By default it is the map that `predict` gives, if there is one.

        Args:
            image: A file or a PIL image.
            label: A concept, `COLUMN: VALUE`, a number column's name, or a word of the caption.

        Returns:
            The map.

        Raises:
            MedcapError: If the model has no such map.
        """
        features = Features.join(1, [need.encode_records([[image]]) for need in self.needs()])
        (found,) = self.predict(features, explain=True)
        maps = {one.token.strip().upper(): one for one in reversed(found.evidence)}
        if not maps:
            raise MedcapError(
                "This model draws no maps. Use a run of model=tagger, kernel or attn_lstm, such as one member of an "
                "ensemble. The cases behind a retrieved answer are in predict(image, explain=True)[0].neighbours."
            )
        if label.upper() not in maps:
            raise MedcapError(
                f"This model has maps only for what it says of the image, and it does not say '{label}'. "
                f"{suggest(label, {one.token.strip() for one in found.evidence})}"
            )
        return maps[label.upper()]

    def label_thresholds(self) -> dict[str, float]:
        """Give the probability from which each concept is predicted.

        Returns:
            The thresholds by concept. It is empty if the model does not decide by thresholds.
        """
        return {}

    def predict_all(self, examples: Examples, *, explain: bool = False) -> list[Prediction]:
        """Run `predict` over every batch of a split.

        Args:
            examples: The records, with their features.
            explain: Whether to add `Prediction.evidence`.

        Returns:
            One prediction for each record, in order and with the record's id.
        """
        with inferring(self):
            batches = examples.map(self.explained if explain else self.predict, "Predicting batches")
        predictions = (prediction for batch in batches for prediction in batch)
        return [
            replace(found, id=record.id) for record, found in zip(examples.records, predictions, strict=True)
        ]
