"""The plain values that pass between layers: records in, predictions out. Nothing here needs torch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Task: TypeAlias = Literal["concepts", "captions"]
SPLITS = ("train", "val", "test")
UNNAMED = "copies of "
"""How the name of a group starts if it holds identical images of no known patient."""

Unit: TypeAlias = Literal["file", "folder", "series", "study"]
"""What one record, and so one answer, stands for."""

Answer: TypeAlias = str | tuple[str, ...]
"""What a model says of one image: a caption, or an ordered set of concepts."""

Truth: TypeAlias = tuple[str, ...]
"""What an answer is scored against: an image's concepts, or its reference captions."""

Value: TypeAlias = str | float
"""What a model says in one further column of a table."""

Box: TypeAlias = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the image's width and height."""


def square_to_image(box: Box, size: tuple[int, int]) -> Box:
    """From shares of an image's central square to shares of the whole image, given its width and height."""
    left, top, right, bottom = (
        0.5 + (edge - 0.5) * min(size) / side for edge, side in zip(box, size * 2, strict=True)
    )
    return left, top, right, bottom


VIEW_KEYS = ("slices", "window", "plane", "split_series")
"""The `data` settings that say how a model is shown a scan. They stay with the model when other data is chosen."""

Window: TypeAlias = tuple[float, float] | tuple[tuple[float, float], ...] | Literal["range", "own"]
"""The centre and width of the values to show, or two or three such pairs, as the colour channels.

`range` is each image's least to greatest value. `own` is a CT file's window, also where it leaves a slice black.
"""


def windows_in(window: Window | None) -> tuple[tuple[float, float], ...]:
    """Each centre and width that a window names."""
    if window is None or isinstance(window, str):
        return ()
    return window if isinstance(window[0], tuple) else (window,)


class View(NamedTuple):
    """Which slice of a DICOM or NIfTI file to show, and how. The defaults show the file as it asks."""

    frame: int | None = None
    """A DICOM frame, a mosaic's tile, or a NIfTI slice's place in anatomical order. None is the middle one."""
    turn: int = 0
    """What brings a DICOM slice upright, as `data.images.orientation` gives it."""
    window: Window | None = None
    tiles: int | None = None
    """For a Siemens mosaic, the number of tiles along each side, or 0 if that is unknown."""
    axis: int | None = None
    """The stored axis along which a NIfTI volume is cut. None cuts it as it was acquired."""
    lacks_hounsfield: bool = False
    """Whether `window` is a named CT window, and the scan's values are not Hounsfield units."""


class ImageRef(NamedTuple):
    """Where one image's bytes are: a file, a member of a zip, or a row of a Parquet file.

    Attributes:
        path: The image file, the zip or the Parquet file.
        member: The name in a zip. With `row`, it is the cache folder where a copy of the Parquet file may be kept.
        row: The image's row in a Parquet file.
        view: Which slice of a DICOM or NIfTI file to show, and how. None shows the file as it asks.
        stack: The number of its stack within its record, if it is one of a stack's several slices.
    """

    path: str
    member: str | None = None
    row: int | None = None
    view: View | None = None
    stack: int | None = None

    def __str__(self) -> str:
        if self.row is not None:
            return f"{self.path} (row {self.row})"
        return self.path if self.member is None else f"{self.path} ({self.member})"


def for_page(image: ImageRef) -> ImageRef:
    """An image as a person should see it: of several windows, the first alone, in grey."""
    if image.view is None or len(windows := windows_in(image.view.window)) < 2:
        return image
    return image._replace(view=image.view._replace(window=windows[0]))


def runs_of(images: Sequence[ImageRef]) -> list[list[ImageRef]]:
    """A record's images, cut wherever they pass to another stack, volume, clip or folder."""
    uses = Counter(image[:3] for image in images)

    def origin(image: ImageRef) -> object:
        name = (image.member or image.path).replace("\\", "/")
        return image.stack, image[:3] if uses[image[:3]] > 1 else name.rpartition("/")[0]

    return [list(run) for _, run in groupby(images, origin)]


def cover_of(images: Sequence[ImageRef]) -> ImageRef:
    """The first of two views, or else the middle of the longest scan: a volume's first slice shows little."""
    longest = max(runs_of(images), key=len)
    shown = longest if len(longest) > 2 else images
    return for_page(shown[len(shown) // 2 if len(shown) > 2 else 0])


class Stack(NamedTuple):
    """Slices of one patient, contrast, echo and time point, in order and upright. A clip or a lone image is one too.

    Attributes:
        title: What it is, such as `MR, axial, b=1000`. It holds no free text, and so names no patient.
        description: Its SeriesDescription, or its file's name.
        images: The slices that a model sees.
        slices: How many it has, before any sampling.
    """

    title: str
    description: str
    images: tuple[ImageRef, ...]
    slices: int

    @property
    def lacks_hounsfield(self) -> bool:
        """Whether it is shown in a named CT window, and its values are not Hounsfield units."""
        return any(image.view and image.view.lacks_hounsfield for image in self.images)


class Unused(NamedTuple):
    """A record's file that a model does not see, or `slices` of whose slices it does not, and why."""

    id: str
    file: str
    slices: int
    reason: str


class Content(NamedTuple):
    """Short digests of an image's file and of its pixels. Either shows that two images are copies."""

    file: str
    pixels: str


class Identifier(NamedTuple):
    """One name of a record's patient, article or study."""

    source: Literal["table", "header", "path", "alias", "study"]
    """Where the name was found. `alias` is a second name, and `study` marks a UID or an accession number."""
    name: str


@dataclass(frozen=True, slots=True)
class Record:
    """One example: an image, or the images of one series or study, with whatever is known about it.

    A model sees the mean of its images' features. The tagger and the kernel also score each image by itself.

    Args:
        id: The name under which its prediction is written.
        images: Where its images are.
        concepts: Its labels. None means unlabelled, and an empty tuple means that there is no finding.
        captions: Its reference captions.
        group: Its patient or article. A group's records stay in one split.
        manual_concepts: Its manually curated concepts, where the release has them.
        values: Its cell in each further column to predict, as text. A column whose value is unknown is absent.
        unknown: Concepts that are neither present nor absent. The loss and the scores leave them out.
        attributes: Further cells of its row, by column, which define subgroups. No model reads them.
        identifiers: Every name of its patient and its study. If a source gives none, `read_corpus` takes `group`.
        fold: In a pooled cross-validation, the fold that held it out.
    """

    id: str
    images: tuple[ImageRef, ...]
    concepts: tuple[str, ...] | None = None
    captions: tuple[str, ...] = ()
    group: str | None = None
    manual_concepts: tuple[str, ...] | None = None
    values: Mapping[str, str] = field(default_factory=dict, hash=False)
    unknown: frozenset[str] = frozenset()
    attributes: Mapping[str, str] = field(default_factory=dict, hash=False)
    identifiers: tuple[Identifier, ...] = field(default=(), compare=False)
    fold: int | None = field(default=None, compare=False)

    @property
    def cover(self) -> ImageRef:
        """The one image that stands for it on a page."""
        return cover_of(self.images)

    def labelled(self, task: Task) -> bool:
        """Whether it has anything to learn from or to score.

        Args:
            task: `concepts` or `captions`.

        Returns:
            True if its truth for the task is known. For `concepts`, a value in a further column also counts,
            because those columns are learnt beside concepts.
        """
        return self.truth(task) is not None or (task == "concepts" and bool(self.values))

    def truth(self, task: Task) -> Truth | None:
        """What an answer for this record is scored against.

        Args:
            task: `concepts` or `captions`.

        Returns:
            Its concepts or its captions, or None if those are not known.
        """
        return self.concepts if task == "concepts" else self.captions or None


class Problem(NamedTuple):
    """A record's image that is missing or cannot be read."""

    id: str
    image: str
    reason: str


class Draw(NamedTuple):
    """How the splits that the data does not give were drawn."""

    shares: dict[str, float]
    seed: int


@dataclass
class Corpus:
    """A data set: its records by split, and what is known about their labels. Every `Source` returns one.

    Args:
        name: What messages and reports call the data set.
        splits: The records of `train`, `val` and `test`. A split may be absent.
        concept_names: A readable name for each concept.
        concept_types: The name of each concept's UMLS semantic type.
        skip_empty: Whether concept F1 leaves out images with no true concept, as ImageCLEF did up to 2021.
        synthetic: Whether the data is generated, as the demo set is.
        regions: The box of each finding, by record id and then by concept.
        problems: Labelled rows whose image is missing or unreadable. They are in no split.
        columns: The further columns to predict. Each name has its kind, a key of `medcap.targets.COLUMN_KINDS`.
        unit: What one record stands for: a `file`, `folder`, `series` or `study`.
        folder_height: With `unit="folder"`, how many levels above its files a record's folder lies.
        public: Whether the data is known to be published. All other data is treated as patients' own.
        draw: The shares and the seed with which missing splits were drawn, if any were.
        partial: For each split that is known to lack files, a sentence that says which.
        stacks: The stacks of each record that has scans, by its id and its first image.
        unused: What those records' files hold besides.
        read_by_rules: Whether rules read the concepts from reports, so that nobody has checked them.
        outside_folds: With `data.fold`, how many records are in the data's own test split, and so in no fold.
    """

    name: str
    splits: dict[str, list[Record]]
    concept_names: dict[str, str] = field(default_factory=dict)
    concept_types: dict[str, str] = field(default_factory=dict)
    skip_empty: bool = False
    synthetic: bool = False
    regions: dict[str, dict[str, Box]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    columns: Mapping[str, str] = field(default_factory=dict)
    unit: Unit = "file"
    folder_height: int = 1
    public: bool = False
    draw: Draw | None = None
    partial: dict[str, str] = field(default_factory=dict)
    stacks: dict[tuple[str, ImageRef], list[Stack]] = field(default_factory=dict)
    unused: list[Unused] = field(default_factory=list)
    read_by_rules: bool = False
    outside_folds: int = 0


@dataclass(frozen=True)
class Evidence:
    """A heat map of where a model looked for one concept or word.

    Args:
        token: The concept or word.
        heatmap: `[rows, columns]`, the weights, which are stretched over `box`.
        box: The left, top, right and bottom of the area that the map covers, as shares from 0 to 1.
        gate: How open the decoder's visual gate was at this token, or None if it has no gate.
        in_square: Whether `box` is in shares of the image's central square, and not of the whole image.
    """

    token: str
    heatmap: NDArray[np.float32]
    box: Box = (0.0, 0.0, 1.0, 1.0)
    gate: float | None = None
    in_square: bool = False

    def on(self, size: tuple[int, int]) -> Evidence:
        """Place the map on a whole image.

        Args:
            size: The image's width and height.

        Returns:
            The same map, with `box` in shares of the whole image.
        """
        return replace(self, box=square_to_image(self.box, size), in_square=False) if self.in_square else self


class Neighbour(NamedTuple):
    """A training record behind a retrieved answer."""

    id: str
    similarity: float
    answer: Answer


class KeySlice(NamedTuple):
    """The image of a record that speaks most for one label.

    Attributes:
        image: The slice as the model saw it, which `overlay` takes.
        slice: Its number within its file, from 0, in the order in which the file stores its slices.
        place: Its place among all the record's images, from 0.
    """

    image: ImageRef
    slice: int
    place: int

    @property
    def file(self) -> str:
        """The file's path. A file in a zip is named in brackets after the zip."""
        return str(self.image)


@dataclass(frozen=True)
class Prediction:
    """A model's result for one image or record. Either `concepts` or `caption` is set, by the model's task.

    Args:
        id: The id of the image or record.
        concepts: The predicted concepts.
        caption: The predicted caption.
        confidences: From 0 to 1, for each predicted concept, and for the runners-up where the model rates them.
        names: The concepts' readable names, where the training data had them.
        evidence: Heat maps of where the model looked, if `explain` asked for them.
        neighbours: The training records behind the answer, for a model that retrieves them.
        values: The answer in each further column, or "" where the model abstains.
        choice_confidences: For each choice column, the probability of each of its values.
        flags: Reasons to distrust the answer, such as an image that is unlike the training data.
        key_slices: For each predicted label, or `COLUMN: VALUE`, the image that speaks most for it, if `key_slices`
            or `explain` asked for them. A label's map in `evidence` is then a map of that image.
    """

    id: str = ""
    concepts: tuple[str, ...] | None = None
    caption: str | None = None
    confidences: dict[str, float] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    evidence: tuple[Evidence, ...] = ()
    neighbours: tuple[Neighbour, ...] = ()
    values: dict[str, Value] = field(default_factory=dict)
    choice_confidences: dict[str, dict[str, float]] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    key_slices: dict[str, KeySlice] = field(default_factory=dict)

    def image_of(self, token: str, images: Sequence[ImageRef]) -> ImageRef:
        """The image that a map belongs on.

        Args:
            token: The map's label or word.
            images: All the record's images.

        Returns:
            The label's key slice if it has one, and otherwise the image that stands for the record.
        """
        return for_page(self.key_slices[token].image) if token in self.key_slices else cover_of(images)

    @property
    def choices(self) -> dict[str, str]:
        """The answer in each choice column, by column. It is a part of `values`."""
        return {column: str(self.values[column]) for column in self.choice_confidences}

    @property
    def answer(self) -> Answer:
        """The concepts if the model predicts those, and otherwise the caption."""
        return self.concepts if self.concepts is not None else self.caption or ""
