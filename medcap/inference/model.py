"""A trained model, as `medcap.load` returns it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from PIL import Image

from medcap.contracts import ImageRef, Prediction, Task
from medcap.distributed import choose_device
from medcap.errors import MedcapError
from medcap.features.examples import BATCH_SIZE
from medcap.features.pixels import Picture
from medcap.formats.ids import strip_image_suffix
from medcap.inference.checkpoint import CheckpointMeta, load_checkpoint
from medcap.inference.predictors.base import Predictor
from medcap.models import Features
from medcap.models.encoders.base import inferring

Input = str | os.PathLike[str] | Image.Image


@dataclass(frozen=True, repr=False)
class Model:
    predictor: Predictor
    about: CheckpointMeta

    @classmethod
    def load(
        cls,
        run: str | os.PathLike[str],
        *,
        trust: bool = False,
        device: str = "auto",
        changes: Mapping[str, Any] | None = None,
    ) -> Model:
        predictor, about = load_checkpoint(run, trust=trust, changes=changes)
        return cls(predictor.to(choose_device(str(device))), about)

    def __repr__(self) -> str:
        return f"<medcap model for {self.task}: {type(self.predictor).__name__}>"

    @property
    def task(self) -> Task:
        return self.predictor.task

    def predict(self, images: Input | Iterable[Input], *, explain: bool = False) -> list[Prediction]:
        """One result for each file or PIL image, in order. `explain` adds the maps of where the model looked.

        A file's id is its name without the image suffix, and a PIL image's is its position.
        """
        given = [images] if isinstance(images, str | os.PathLike | Image.Image) else images
        return list(
            self.stream((_identify(image, index) for index, image in enumerate(given)), explain=explain)
        )

    def stream(self, images: Iterable[tuple[str, Picture]], *, explain: bool = False) -> Iterator[Prediction]:
        """Predict for (id, image) pairs, holding one batch at a time."""
        remaining = iter(images)
        while batch := list(islice(remaining, BATCH_SIZE)):
            ids, pictures = zip(*batch, strict=True)
            with inferring(self.predictor):
                features = Features.join(
                    len(batch), [need.encode(pictures) for need in self.predictor.needs()]
                )
                predictions = self.predictor.predict(features, explain=explain)
            for name, prediction in zip(ids, predictions, strict=True):
                yield self.named(replace(prediction, id=name))

    def named(self, prediction: Prediction) -> Prediction:
        known = self.about.concept_names
        concepts = (*(prediction.concepts or ()), *prediction.confidences)
        return replace(
            prediction, names={concept: known[concept] for concept in concepts if concept in known}
        )


def _identify(image: Input, index: int) -> tuple[str, Picture]:
    if isinstance(image, Image.Image):
        return str(index), image
    if not isinstance(image, str | os.PathLike):
        raise MedcapError(
            f"Cannot predict for a {type(image).__name__}. Give paths or PIL images (see PIL.Image.fromarray)."
        )
    path = Path(image).expanduser()
    if not path.is_file():
        raise MedcapError(
            f"There is no file at {path}. Give image files; `python -m medcap.predict` takes a folder."
        )
    return strip_image_suffix(path.name), ImageRef(str(path))
