"""What the API takes and returns. `/openapi.json` is made from these classes."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from medcap.contracts import Task, Unit


class Schema(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, extra="forbid")


class PredictOptions(Schema):
    per: Unit | None = None
    """What gets one answer in a zip. By default it is what the model was trained on, and else the study."""
    explain: bool = False
    """Add the picture as the model saw it, the maps and the similar training cases."""


class Concept(Schema):
    label: str
    """A CUI, or a label of the training table."""
    name: str | None
    confidence: float | None
    """From 0 to 1, where the model gives one."""


class Choice(Schema):
    column: str
    value: str | None
    """Null where the model abstains."""
    confidences: dict[str, float]


class HeatMap(Schema):
    at: str | int
    """A concept's label, `COLUMN: VALUE` for a further column, or an index into `caption_parts`."""
    levels: str
    """Base64 of a byte for each cell, row by row. 255 is the map's own peak."""
    columns: int
    box: list[float]
    """Left, top, right and bottom of the grid, as shares of its key slice's picture, or else of `picture`."""
    gate: float | None


class KeySlice(Schema):
    """The image that speaks most for one predicted label."""

    at: str
    """A concept's label, or `COLUMN: VALUE`."""
    source: str | None
    """Its file's path in the zip."""
    place: int
    """Its place among the record's images, from 0."""
    slice: int
    """Its number within its file, from 0, as stored."""
    picture: str
    """A data URI of the pixels that the encoder was given."""


class SimilarCase(Schema):
    """A training case, without its id or its image."""

    similarity: float
    concepts: list[Concept] | None
    caption: str | None


class Explanation(Schema):
    picture: str
    """A data URI of the pixels that the encoder was given. Of several images, it is one."""
    caption_parts: list[str]
    """The caption, cut at the words that have maps."""
    maps: list[HeatMap]
    key_slices: list[KeySlice]
    """Empty for a single image, and for a model that writes a sequence."""
    similar: list[SimilarCase]
    """Empty unless the model's data is public."""


class RunAnswer(Schema):
    run: str
    images: int
    """The number of images that the model saw."""
    concepts: list[Concept] | None
    runners_up: list[Concept]
    """Concepts that were rated and not predicted."""
    values: dict[str, str | float | None]
    """The answer in each further column, by its name. It is null where the model abstains."""
    choices: list[Choice]
    """The choice columns among those, with each value's probability."""
    caption: str | None
    flags: list[str]
    """Reasons to distrust the answer."""
    notes: list[str] = []
    """What the model did not see of the record's files, or saw although it may not belong."""
    cells: list[str | float | None] = []
    """The answer under the run's `columns`."""
    explanation: Explanation | None = None


class Result(Schema):
    """An image, folder, series or study."""

    file: str
    """The upload's name."""
    id: str
    """That name without its image suffix, or for a zip with `source` after it, as in `export.zip: case7/CT`.
    A request's second result of one id ends in ` #2`."""
    source: str | None = None
    """Where it lies in its zip: its file, or its folder, or its first file if other results share that folder."""
    per: Unit = "file"
    answers: list[RunAnswer] = []
    error: str | None = None
    """Why a run has no answer."""
    note: str | None = None
    """Which of its zip's files were left out, and whether it belongs to none of the zip's studies."""
    csv_row: str = ""
    """Its line below `csv_header`, which no spreadsheet runs as a formula."""


class Results(Schema):
    results: list[Result]
    csv_header: str
    digests: dict[str, str]
    """Each run's `digest`, by which a client can tell that the server was started again with other models."""


class RunScore(Schema):
    title: str
    value: float
    interval: tuple[float, float] | None
    """Its 95% interval."""
    blind: float | None
    """The score of the best answer that ignores the image."""
    is_gap_clear: bool | None
    """Whether the paired 95% interval of its gap to `blind` leaves out zero. None if the run does not record that."""
    lower_is_better: bool
    measured_on: str
    """Such as `393 validation images`."""


class Run(Schema):
    name: str
    task: Task
    unit: Unit
    """What a training record was."""
    synthetic: bool
    """Whether it was trained on the synthetic demo set."""
    sees_image: bool
    digest: str
    """It tells two models of one name apart."""
    purpose: str
    """What it predicts, in words."""
    training: str
    """How much it was trained on, in words."""
    scores: list[RunScore]
    """Its main score and each further column's, on the test split if that was scored, and else on validation."""
    caveats: list[str]
    """What a reader must know of those scores."""
    flags_unfamiliar: bool
    """Whether it can flag an image that is unlike its training images."""
    columns: list[str]
    """The names of its columns in a table of results."""


class Info(Schema):
    version: str
    runs: list[Run]
    limits: dict[str, int]
    heat_colours: list[int]
    """Red, green, blue and opacity for each of a map's 256 levels."""


class Health(Schema):
    status: Literal["ok"]
    queue: int
    """The requests that are uploading, waiting or being answered."""


class Refusal(Schema):
    detail: str
    """What is wrong, and the remedy."""
