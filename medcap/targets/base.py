"""The type of everything that a model can predict."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from medcap.contracts import Answer, Prediction, Record, Task, Truth
from medcap.scoring import AnswerScore, LabelScores, ScoreRules, summarise
from medcap.scoring.answer_score import LATEST
from medcap.scoring.doubts import Doubt
from medcap.scoring.outcomes import Outcomes, Probabilities
from medcap.scoring.registry import answer_score
from medcap.scoring.score import Blind

Pair = tuple[Record, Prediction]


class Statements(NamedTuple):
    """What a page shows of one target for one record."""

    said: Mapping[str, float | None] = {}
    """Each statement of the model's, with its confidence if it has one."""
    true: Sequence[str] | None = None
    """The true statements. With None, what was said is shown as neither right nor wrong."""
    remark: str = ""


class CardTable(NamedTuple):
    """A target's rows on the model card. Targets with the same caption share a table."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Target:
    """One thing to predict. Commands, pages and loggers ask it, so that none has to know its kind.

    A model has one `TaskTarget`, its concepts or its caption, and any number of `ColumnTarget`s. `Targets` holds them.
    """

    has_classes: ClassVar[bool] = False
    """Whether its answers are classes, each of which may have a probability."""
    merges_by_patient: ClassVar[bool] = False
    """Whether it has `for_patient`, which `per=patient` needs."""

    @property
    def header(self) -> str:
        """The name of its column in a file of predictions."""
        raise NotImplementedError

    def is_known(self, record: Record) -> bool:
        """Whether the record has a truth for it."""
        raise NotImplementedError

    def is_informative(self, record: Record) -> bool:
        """Whether the record has a truth to learn from and to score."""
        return self.is_known(record)

    def cell(self, prediction: Prediction) -> object:
        """Its cell in a file of predictions."""
        raise NotImplementedError

    def true_cells(self, record: Record) -> Sequence[object]:
        """Its cell in a file of truth: one for each row that the record takes."""
        raise NotImplementedError

    def describe(self, prediction: Prediction, most: int | None = None) -> str:
        """The answer in words, with at most so many labels."""
        raise NotImplementedError

    def describe_truth(self, record: Record, most: int | None = None) -> str:
        """As `describe`, for a record whose truth is known."""
        raise NotImplementedError

    def blind_answers(
        self, train: Sequence[Record], val: Sequence[Record], scores: Sequence[str] = ()
    ) -> dict[str, Answer]:
        """For its usual scores and any of `scores`, the best answer that ignores the image, made from `train`."""
        raise NotImplementedError

    def better_blind(self, records: Sequence[Record], blind: Blind, *, is_validation: bool) -> Blind:
        """The image-blind answers that these records' own best constant replaces, because it scores higher on them."""
        return {}

    def statements(self, record: Record, prediction: Prediction) -> Statements:
        return Statements()

    def confidences(self, prediction: Prediction) -> Mapping[str, float]:
        """The probability of each class that the model rates, by the class's name as `classes` gives it."""
        return {}

    def classes(self, record: Record) -> Sequence[str]:
        """The classes that the record truly has. Only a target whose answers are classes has any."""
        return ()

    def class_scores(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> list[LabelScores]:
        """Precision, recall and the like for each class, the commonest first."""
        return []

    def outcomes(
        self, records: Sequence[Record], predictions: Sequence[Prediction], rated: Probabilities | None
    ) -> Outcomes | None:
        """What the tables of diagnostic accuracy are made from. `rated` has the model's probabilities of labels."""
        return None

    def for_patient(self, merged: Pair, visits: Sequence[Pair], passing: Collection[str]) -> Pair:
        """Put this target's truth and answer for one patient into `merged`.

        Args:
            merged: The patient's record and prediction so far.
            visits: Each of the patient's records, with its prediction.
            passing: The upper-case classes that some patient has in one record and not in another.
        """
        raise NotImplementedError

    def doubts(self, outcomes: Outcomes) -> list[Doubt]:
        """The given labels that the model disagrees with, from what its own `outcomes` gave."""
        return []

    def respelled(self, record: Record) -> Record:
        """Another table's record, with its truth spelt as the model spells it."""
        return record

    def new_classes(self, record: Record) -> Iterable[str]:
        """The record's true classes that the model cannot give."""
        return ()

    def card(self) -> CardTable | None:
        return None


@dataclass(frozen=True)
class TaskTarget(Target):
    """What `task=` chooses: a whole answer for each image.

    Attributes:
        skip_empty: The data's rule for F1, as in `Corpus`.
        rules: The rules of its scores.
        labels: The labels that the model can give. It is empty if they were not recorded.
        names: The labels' names.
    """

    skip_empty: bool = False
    rules: ScoreRules = LATEST
    labels: Sequence[str] = ()
    names: Mapping[str, str] = field(default_factory=dict)

    task: ClassVar[Task]
    unit: ClassVar[str]
    """What its answers are made of."""
    empty: ClassVar[Answer]
    """The answer that says nothing."""
    default_scores: ClassVar[tuple[str, ...]]
    """What `score` gives unasked. The first is the main one."""
    reported_scores: ClassVar[tuple[str, ...]]
    """What every run reports."""
    epoch_scores: ClassVar[tuple[str, ...]]
    """What every epoch reports."""
    foreign_options: ClassVar[tuple[str, ...]]
    """The commands' options that are for the other task."""
    merge_rules: ClassVar[tuple[str, ...]]
    is_labels: ClassVar[bool]
    """Whether its answers are labels, which have probabilities, can be withheld, and can have further columns beside
    them. Otherwise they are free text, which may identify a patient."""
    hub_tag: ClassVar[str]
    caveat: ClassVar[str]
    """What a model card must say of its answers."""

    def truth(self, record: Record) -> Truth | None:
        return record.truth(self.task)

    def is_known(self, record: Record) -> bool:
        return self.truth(record) is not None

    def is_informative(self, record: Record) -> bool:
        """Whether it has a truth to learn from. If F1 leaves out an image with no concept, that has none."""
        return bool(self.truth(record)) or (self.is_known(record) and not self.skip_empty)

    def as_answer(self, truth: Truth) -> Answer:
        """The answer that gives this truth. Of several captions, it is the first."""
        raise NotImplementedError

    def with_truth(self, record: Record, truth: Truth | None) -> Record:
        raise NotImplementedError

    def prediction(self, answer: Answer) -> Prediction:
        return Prediction(caption=answer) if isinstance(answer, str) else Prediction(concepts=tuple(answer))

    def describe_truth(self, record: Record, most: int | None = None) -> str:
        return self.describe(self.prediction(self.as_answer(self.truth(record) or ())), most)

    def terms(self, texts: Iterable[str]) -> Truth:
        """The distinct units in these labels or captions, spelt so that equal ones match."""
        raise NotImplementedError

    def term_spellings(self, texts: Iterable[str]) -> Iterable[str]:
        """The same units as they are written."""
        raise NotImplementedError

    def merged(self, answers: Sequence[Any], least: int) -> Answer:
        """One answer from those of several systems, of which `least` must agree on a label."""
        raise NotImplementedError

    def score(self, name: str) -> AnswerScore:
        return answer_score(self.task, name, skip_empty=self.skip_empty, rules=self.rules)

    def summarise(
        self,
        records: Sequence[Record],
        predictions: Sequence[Prediction],
        scores: Sequence[str],
        blind: Blind,
    ) -> dict[str, Any]:
        """These scores' entries in `metrics.json`, and the counts beside them. Every record has a truth."""
        return summarise(
            self.task,
            [self.truth(record) or () for record in records],
            [found.answer for found in predictions],
            scores=scores,
            skip_empty=self.skip_empty,
            blind=blind,
            rules=self.rules,
            groups=[record.group for record in records],
            unknown=[record.unknown for record in records],
            truth_for={name: list(map(self.score(name).truth, records)) for name in scores},
        )
