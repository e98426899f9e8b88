"""A trained model, as `medcap.load` returns it."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias, cast

from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from medcap.contracts import ImageRef, Prediction, Task, Unit, for_page
from medcap.data.discovery import is_lone_file
from medcap.data.grouping import PLURALS, Grouping
from medcap.data.images.arrays import is_array, picture_of
from medcap.data.images.headers import find_header, may_have_header
from medcap.data.series import Sampler
from medcap.distributed import choose_device
from medcap.errors import MedcapError, listing, suggest
from medcap.features.examples import BATCH_SIZE
from medcap.features.pixels import Picture
from medcap.formats.ids import strip_image_suffix
from medcap.inference.answer_table import AnswerTable
from medcap.inference.checkpoint import Checkpoint, CheckpointMeta
from medcap.inference.familiarity import PictureFlags
from medcap.inference.key_slices import key_evidence, with_key_slices
from medcap.inference.maps import output_names
from medcap.inference.overlays import overlay
from medcap.inference.predictor import Predictor
from medcap.models import Features
from medcap.models.cpu_kernels import inferring
from medcap.text.spelling import value_key

log = logging.getLogger(__name__)
Input: TypeAlias = str | os.PathLike[str] | Image.Image | NDArray[Any] | Tensor


@dataclass(frozen=True, repr=False)
class Model:
    """A trained model that is ready to predict. `medcap.load` returns one.

    Args:
        predictor: The network, which turns image features into answers.
        about: What the checkpoint records of the training data and of how the model is scored.
    """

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
        return cls.of(Checkpoint.open(run), trust=trust, device=device, changes=changes)

    @classmethod
    def of(
        cls, checkpoint: Checkpoint, *, trust: bool, device: str, changes: Mapping[str, Any] | None = None
    ) -> Model:
        predictor = checkpoint.predictor(trust=trust, changes=changes)
        return cls(predictor.to(choose_device(str(device))), checkpoint.about)

    def __repr__(self) -> str:
        return f"<medcap model for {self.task}: {type(self.predictor).__name__}>"

    @property
    def task(self) -> Task:
        """What the model predicts: `concepts` or `captions`."""
        return self.predictor.task

    def predict(
        self,
        images: Input | Iterable[Input],
        *,
        explain: bool = False,
        key_slices: bool = False,
        per: Unit | None = None,
        depth: int | None = None,
        id_field: str | None = None,
    ) -> list[Prediction]:
        """Predict concepts or a caption for each image, or for each folder, series or study.

        Args:
            images: A path, a PIL image, an array or a tensor, or an iterable of them. An array is `[height, width]`,
                or has grey, RGB or RGBA channels first or last. One with four axes is a batch of those. With `per`,
                only paths, which may be folders or zips too.
            explain: Add the maps of where the model looked, as `Prediction.evidence`, if the model gives any.
                Where a record has several images, it adds the key slices too, and each map is of its key slice.
            key_slices: Add the image that speaks most for each predicted label, as `Prediction.key_slices`.
            per: What gets one result: each `file`, `folder`, `series` or `study` under the paths. A model that
                learnt from whole folders, series or studies takes that unit by default, unless it is given a lone
                file, or pictures that name no study.
            depth: With `per="folder"`, the level of the folders below each path, where 0 is the path itself.
            id_field: With `per="series"` or `"study"`, the DICOM field that names them in place of their UID.

        Returns:
            One prediction for each image, in order. A file's id is its name without the image suffix, and any other
            image's is its position. With `per`, one prediction for each unit, sorted by id.

        Raises:
            MedcapError: If a file is missing, the paths hold no image, an array could be read in two ways, or the
                model has no key slices to give.
        """
        if key_slices:
            self.check_key_slices()
        return list(
            self.stream(self._records(images, per, depth, id_field), explain=explain, key_slices=key_slices)
        )

    def explain(self, image: Input, label: str) -> Image.Image:
        """Draw where an image speaks for a label, whether or not the model predicts it.

        Args:
            image: One image, as for `predict`, or the file, folder or zip of one scan.
            label: A concept or its name, a choice as `VALUE` or `COLUMN: VALUE`, a number column's name, or a word
                of the predicted caption. Case does not matter.

        Returns:
            The image at its own size, or the scan's key slice, under the label's heat map. Each map is scaled to its
            own peak, so it shows where the evidence is, and not how much there is.

        Raises:
            MedcapError: If the model does not know the label or has no map for it, or `image` is several records.
        """
        label = self._label_called(str(label))
        is_scan = isinstance(image, str | os.PathLike) and Path(image).expanduser().is_dir()
        per: Unit | None = "folder" if is_scan and self.about.unit == "file" else None
        if len(records := list(self._records(image, per))) != 1:
            raise MedcapError(
                f"explain draws one image or scan, and this is {len(records):,}. Give one at a time."
            )
        with inferring(self.predictor):
            shown, evidence = key_evidence(self.predictor, records[0][1], label)
        return overlay(for_page(shown) if isinstance(shown, ImageRef) else shown, evidence)

    def _label_called(self, name: str) -> str:
        """The model's own spelling of a label. A caption's words are known only once it is written."""
        predictor, key = self.predictor, value_key(name)
        if not predictor.targets.main.is_labels:
            return name
        concepts = predictor.known_labels() or self.about.labels
        labels = output_names(concepts if predictor.targets.has_labels else [], predictor.heads)
        titles = {label: self.about.concept_names.get(label, label.partition(": ")[2]) for label in labels}
        found = (
            [label for label in labels if label == name]
            or [label for label in labels if value_key(label) == key]
            or [label for label, title in titles.items() if title and value_key(title) == key]
        )
        if len(found) > 1:
            raise MedcapError(
                f"'{name}' could be any of {listing(found, separator='; ')}. Give one of those."
            )
        if not found:
            raise MedcapError(f"This model has no label '{name}'. {suggest(name, labels)}")
        return found[0]

    def _records(
        self,
        images: Input | Iterable[Input],
        per: Unit | None,
        depth: int | None = None,
        id_field: str | None = None,
    ) -> Iterator[tuple[str, Sequence[Picture]]]:
        """The id and the images of each record that gets an answer."""
        is_one = getattr(images, "ndim", 0) != 4 if is_array(images) else not isinstance(images, Iterable)
        given = cast(Iterable[Input], [images] if is_one or isinstance(images, str) else images)
        if per is None and self.about.unit != "file":
            given = list(given)
            per = self.about.unit if _may_group(given, self.about.unit) else None
        grouping, sampler = self.grouping(per or "file", depth, id_field), self.sampler()
        if per is None:
            yield from (_identify(*pair, sampler) for pair in enumerate(given))
            sampler.report()
            return
        roots = [_path(image, f" with per='{per}'. Give paths") for image in given]
        if not (records := grouping.records(roots, sampler)):
            raise MedcapError(f"There is no image in {listing(roots) or 'an empty list'}. Check the paths.")
        yield from records.items()

    def check_key_slices(self) -> None:
        """Refuse to give key slices if this model cannot."""
        if not self.predictor.has_key_slices:
            raise MedcapError(
                "Key slices are for the labels and choices of model=tagger, kernel or knn, or an ensemble. "
                "Leave key_slices= out, or train one of those."
            )

    def grouping(self, per: Unit, depth: int | None = None, id_field: str | None = None) -> Grouping:
        """What gets one answer. If the model learnt from something else, it says so."""
        grouping, unit = Grouping(per, depth, id_field, self.about.folder_height), self.about.unit
        if grouping.per != unit and unit != "file":
            log.info("This model was trained on whole %s, and answers here for each %s.", PLURALS[unit], per)
        elif grouping.per != unit:
            log.info("This model was trained on single files. It sees the mean of each %s's features.", per)
        return grouping

    def sampler(self) -> Sampler:
        """A `Sampler` that takes slices and applies the window as in training."""
        return Sampler.of(self.about.data)

    def stream(
        self,
        images: Iterable[tuple[str, Picture | Sequence[Picture]]],
        *,
        explain: bool = False,
        key_slices: bool = False,
        table: AnswerTable | None = None,
    ) -> Iterator[Prediction]:
        """Predict lazily, holding only one batch of images in memory at a time.

        Args:
            images: Pairs of an id and an image, or of an id and all the images of one record. An image is an
                `ImageRef` or a PIL image.
            explain: Add the maps of where the model looked, and for several images the key slices.
            key_slices: Add the key slices, if the model has any.
            table: Is given each batch's predictions, with every label's probability.

        Yields:
            One prediction for each pair, in order and with its id.
        """
        remaining = iter(images)
        while batch := list(islice(remaining, BATCH_SIZE)):
            records = [
                (pictures,) if isinstance(pictures, ImageRef | Image.Image) else pictures
                for _, pictures in batch
            ]
            seen = PictureFlags()
            with inferring(self.predictor):
                parts = [need.encode_records(records, seen.add) for need in self.predictor.needs()]
                features = Features.join(len(batch), parts)
                predictions = self.predictor.predict(features, explain=explain)
                has_stacks = any(self.predictor.poolings()) or any(len(record) > 1 for record in records)
                if key_slices or (explain and has_stacks):
                    predictions = with_key_slices(
                        self.predictor, features, records, predictions, explain=explain, search=True
                    )
                familiarity = self.predictor.familiarity
                doubts: list[tuple[str, ...]] = (
                    familiarity.flags(features) if familiarity else [()] * len(batch)
                )
                for pooling, part in zip(self.predictor.poolings(), parts, strict=True):
                    for row, bag in enumerate(part.bags):
                        doubts[row] = tuple(
                            dict.fromkeys((*doubts[row], *(pooling.flags(bag) if pooling else ())))
                        )
            if not parts:
                seen.look_at([image for record_images in records for image in record_images])
            predictions = [
                self.named(replace(found, id=name, flags=(*found.flags, *seen.of(record), *far)))
                for (name, _), record, found, far in zip(batch, records, predictions, doubts, strict=True)
            ]
            if table is not None:
                table.add(self.predictor, features, predictions, self.about.labels)
            yield from predictions

    def named(self, prediction: Prediction) -> Prediction:
        known = self.about.concept_names
        concepts = (*(prediction.concepts or ()), *prediction.confidences)
        return replace(
            prediction, names={concept: known[concept] for concept in concepts if concept in known}
        )


def _may_group(images: Sequence[Input], unit: Unit) -> bool:
    """Whether these are paths that can form such units. Loose pictures name no series or study."""
    paths = [Path(image).expanduser() for image in images if isinstance(image, str | os.PathLike)]
    if len(paths) < len(images):
        return False
    if not all(map(is_lone_file, paths)):
        return True
    return len(paths) > 1 and (
        unit == "folder" or any(may_have_header(ImageRef(str(path))) for path in paths)
    )


def _path(image: Input, remedy: str) -> Path:
    if not isinstance(image, str | os.PathLike):
        raise MedcapError(f"Cannot predict for a {type(image).__name__}{remedy}.")
    return Path(image).expanduser()


def _identify(index: int, image: Input, sampler: Sampler) -> tuple[str, Sequence[Picture]]:
    if isinstance(image, Image.Image):
        return str(index), [image]
    if is_array(image):
        return str(index), [picture_of(image, windowed=sampler.window not in (None, "range"))]
    path = _path(image, ". Give paths, PIL images, arrays or tensors")
    if not path.is_file():
        raise MedcapError(
            f"There is no file at {path}. Give image files, or for a folder add per='file' or per='study'."
        )
    name, file = strip_image_suffix(path.name), ImageRef(str(path))
    return name, sampler.sample(name, [(file, find_header(file))])
