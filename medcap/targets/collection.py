"""All the targets of one model, which is what commands, pages and loggers work with."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from medcap.contracts import Answer, Corpus, Prediction, Record, Task
from medcap.errors import MedcapError, listing, suggest
from medcap.scoring import Score, ScoreRules
from medcap.scoring.clinical import Answered
from medcap.scoring.doubts import Doubt
from medcap.scoring.intervals import ENDS, resampling
from medcap.scoring.outcomes import Probabilities
from medcap.scoring.score import GAP, SUFFIXES, Blind
from medcap.targets.auroc import MeanAuroc
from medcap.targets.base import Target, TaskTarget
from medcap.targets.column import ColumnScore, ColumnTarget
from medcap.targets.kinds import COLUMN_KINDS, TASKS, column_kind_of, columns_called
from medcap.text.spelling import value_key


@dataclass(frozen=True)
class Targets:
    """Iterating gives each target that the model predicts, in the order of a file's columns.

    Attributes:
        main: The task's target.
        columns: The further columns of a table.
        has_labels: False if the model predicts those columns alone, and so not `main`.
    """

    main: TaskTarget
    columns: Sequence[ColumnTarget] = ()
    has_labels: bool = True

    @classmethod
    def of(cls, task: Task, columns: Sequence[ColumnTarget] = (), has_labels: bool = True) -> "Targets":
        return cls(TASKS[task](), columns, has_labels)

    @classmethod
    def in_corpus(cls, task: Task, corpus: Corpus) -> "Targets":
        """All that the data has for this task, before a model has learnt any of it."""
        main = TASKS[task](corpus.skip_empty, names=corpus.concept_names)
        return cls(main, columns_called(corpus.columns) if main.is_labels else ())

    def under(self, skip_empty: bool, rules: ScoreRules) -> "Targets":
        """The same targets, scored by these rules."""
        return replace(self, main=replace(self.main, skip_empty=skip_empty, rules=rules))

    def __iter__(self) -> Iterator[Target]:
        yield from [self.main] * self.has_labels
        yield from self.columns

    @property
    def rates_labels(self) -> bool:
        """Whether the model predicts labels, each of which may have a probability."""
        return self.has_labels and self.main.is_labels

    @property
    def names(self) -> list[str]:
        """The names of the further columns."""
        return [column.name for column in self.columns]

    @property
    def kinds(self) -> dict[str, str]:
        """Each further column's kind, by its name."""
        return {column.name: column.kind for column in self.columns}

    @property
    def columns_title(self) -> str:
        """What a message calls the further columns."""
        return " and ".join(dict.fromkeys(self.kinds.values()) or COLUMN_KINDS) + " columns"

    @property
    def title(self) -> str:
        return self.main.task if self.has_labels else self.columns_title

    @cached_property
    def column_scores(self) -> dict[str, ColumnScore]:
        """By name: for each kind of column its mean score, then each column's."""
        scores = []
        for kind in dict.fromkeys(map(type, self.columns)):
            columns = [column for column in self.columns if type(column) is kind]
            scores += [ColumnScore.of(kind, columns), *(column.score for column in columns)]
        return {score.name: score for score in scores}

    @property
    def default_score(self) -> str:
        return self.main.default_scores[0] if self.has_labels else next(iter(self.column_scores))

    @property
    def auroc(self) -> MeanAuroc:
        if not (targets := [target for target in self if target.has_classes]):
            raise MedcapError(
                f"auroc needs labels or a choice column, and this model predicts {self.title}. "
                f"Use {self.default_score}."
            )
        return MeanAuroc(targets=targets)

    def classes(self, record: Record) -> list[str]:
        """The record's true labels and choice values."""
        return [name for target in self for name in target.classes(record)]

    def score(self, name: str) -> Score:
        """The score of this name. One that these targets do not have is refused."""
        if name in self.column_scores:
            return self.column_scores[name]
        if name == MeanAuroc.name:
            return self.auroc
        if self.columns and (not self.has_labels or column_kind_of(name)):
            raise MedcapError(
                f"A run with the {self.columns_title} {listing(self.names)} has no {name}. "
                f"{suggest(name, self.column_scores)}"
            )
        return self.main.score(name)

    def scores(self, names: Collection[str]) -> list[Score]:
        """These scores, and those of every further column."""
        ranked = [self.auroc] if MeanAuroc.name in names else []
        return [*map(self.main.score, self._of_main(names)), *self.column_scores.values(), *ranked]

    def _of_main(self, names: Iterable[str]) -> list[str]:
        return [name for name in dict.fromkeys(names) if name not in (*self.column_scores, MeanAuroc.name)]

    def check_names(self) -> None:
        """Refuse a column such as `baseline`, whose score would take another figure's key in `metrics.json`."""
        ends = *SUFFIXES[1:], *(GAP + end for end in ENDS), "_images", "_answered"
        taken = {name + end for name in self.column_scores for end in ends}
        for column in self.columns:
            if column.score.name in taken:
                raise MedcapError(
                    f"A {column.kind} column cannot be called '{column.name}': {column.score.name} is taken. "
                    "Rename it."
                )

    def summarise(
        self,
        records: Sequence[Record],
        predictions: Sequence[Prediction],
        scores: Collection[str],
        blind: Blind | None = None,
    ) -> dict[str, Any]:
        """One split of `metrics.json`: `scores`, and every further column's. With no truth, it has only `images`."""
        metrics = self._summarise_answers(records, predictions, scores, blind)
        is_ranked = metrics["images"] and MeanAuroc.name in scores
        return metrics | self.auroc.figures(records, predictions) if is_ranked else metrics

    def _summarise_answers(
        self,
        records: Sequence[Record],
        predictions: Sequence[Prediction],
        scores: Iterable[str],
        blind: Blind | None,
    ) -> dict[str, Any]:
        pairs, metrics = list(zip(records, predictions, strict=True)), dict[str, Any](images=0)
        labelled = [pair for pair in pairs if self.main.is_known(pair[0])]
        if labelled and (names := self._of_main(scores)):
            metrics = self.main.summarise(
                [r for r, _ in labelled], [p for _, p in labelled], names, blind or {}
            )
        if not (
            known := [pair for pair in pairs if any(column.is_known(pair[0]) for column in self.columns)]
        ):
            return metrics
        records, predictions = [record for record, _ in known], [found for _, found in known]
        for score in self.column_scores.values():
            metrics |= score.figures(records, predictions, blind or {})
        if not metrics["images"]:
            answers = {tuple(value_key(str(c.cell(found))) for c in self.columns) for found in predictions}
            metrics |= {"images": len(known), **resampling([record.group for record in records])}
            metrics["distinct"] = len(answers) / len(known)
        return metrics

    def answered(
        self, records: Sequence[Record], predictions: Sequence[Prediction], rated: Probabilities | None = None
    ) -> Answered:
        """For `clinical_statistics`. `rated` has the model's probabilities of its labels."""
        found = (target.outcomes(records, predictions, rated) for target in self)
        outcomes = [
            outcome for outcome in found if outcome is not None and len(outcome.rows) and outcome.labels
        ]
        return Answered(records, predictions, outcomes, bool(rated and rated.partial))

    def doubts(
        self, records: Sequence[Record], predictions: Sequence[Prediction], rated: Probabilities | None
    ) -> list[Doubt]:
        """The given labels and values that the model disagrees with, the most doubtful first."""
        each = ((target, target.outcomes(records, predictions, rated)) for target in self)
        found = [doubt for target, outcomes in each if outcomes for doubt in target.doubts(outcomes)]
        return sorted(found, key=lambda doubt: (doubt.probability, records[doubt.row].id))

    def blind_answers(
        self, train: Sequence[Record], val: Sequence[Record], scores: Sequence[str] = ()
    ) -> dict[str, Answer]:
        return {
            name: answer
            for target in self
            for name, answer in target.blind_answers(train, val, scores).items()
        }

    def best_blind(self, records: Sequence[Record], blind: Blind, *, is_validation: bool) -> Blind:
        """A run's image-blind answers, or these records' own best constant wherever that scores higher on them."""
        found = dict(blind)
        for target in self:
            found |= target.better_blind(records, blind, is_validation=is_validation)
        return found

    def describe(self, prediction: Prediction, most: int | None = None) -> str:
        """The whole answer in words, with at most so many labels."""
        return self._joined(target.describe(prediction, most) for target in self)

    def describe_truth(self, record: Record, most: int | None = None) -> str:
        return self._joined(target.describe_truth(record, most) for target in self if target.is_known(record))

    def _joined(self, parts: Iterable[str]) -> str:
        return "; ".join(filter(None, parts)) or "(no answer)" * bool(self.columns)
