"""A set of concepts or labels for each image."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from medcap.contracts import Answer, Prediction, Record, Truth
from medcap.errors import listing
from medcap.formats.answers import ANSWER_HEADERS
from medcap.formats.tables.labels import join_labels
from medcap.scoring import LabelScores, per_label
from medcap.scoring.blind import blind_concepts
from medcap.scoring.doubts import Doubt, label_doubts
from medcap.scoring.merging import vote
from medcap.scoring.outcomes import Outcomes, Probabilities, outcomes_of, ranked_labels
from medcap.scoring.registry import DEFAULT_SCORES, manual_truth
from medcap.scoring.score import Blind
from medcap.scoring.unknowns import without_unknown
from medcap.targets.base import CardTable, Pair, Statements, TaskTarget
from medcap.text.spelling import Speller, value_key

LABELS_ON_A_CARD = 200


@dataclass(frozen=True)
class Concepts(TaskTarget):
    """An empty set is an answer too: a study with no finding. A label can be unknown for one record."""

    task = "concepts"
    unit = "concept"
    empty = ()
    default_scores = reported_scores = epoch_scores = DEFAULT_SCORES["concepts"]
    foreign_options = ("claim_vocabulary", "captions")
    merge_rules = ("union", "intersection", "vote")
    is_labels = has_classes = merges_by_patient = True
    hub_tag = "image-classification"
    caveat = (
        "A label that it does not give is not thereby absent, and its confidences are not clinical risks."
    )

    @property
    def header(self) -> str:
        return ANSWER_HEADERS[self.task][1]

    def as_answer(self, truth: Truth) -> Answer:
        return truth

    def with_truth(self, record: Record, truth: Truth | None) -> Record:
        return replace(record, concepts=truth)

    def cell(self, prediction: Prediction) -> str:
        return join_labels(prediction.concepts or ())

    def true_cells(self, record: Record) -> Sequence[str]:
        return [join_labels(record.concepts or ())]

    def describe(self, prediction: Prediction, most: int | None = None) -> str:
        names = [self.names.get(concept, concept) for concept in prediction.concepts or ()]
        return listing(names, most or len(names), "; ") or "(no concept)"  # Names hold commas.

    def terms(self, texts: Iterable[str]) -> Truth:
        return tuple({label.upper() for label in texts})

    def term_spellings(self, texts: Iterable[str]) -> Iterable[str]:
        return texts

    def merged(self, answers: Sequence[Any], least: int) -> Answer:
        return vote(answers, least)

    def blind_answers(
        self, train: Sequence[Record], val: Sequence[Record], scores: Sequence[str] = ()
    ) -> dict[str, Answer]:
        train, val = (list(filter(self.is_known, split)) for split in (train, val))
        return {"f1": blind_concepts(train, val, self.score("f1"))}

    def better_blind(self, records: Sequence[Record], blind: Blind, *, is_validation: bool) -> Blind:
        """The validation split chose the run's answer, so that stands there."""
        if is_validation or "f1" not in blind or not (known := list(filter(self.is_informative, records))):
            return {}
        f1, answers = self.score("f1"), (blind["f1"], self.blind_answers(known, ())["f1"])
        return {"f1": max(answers, key=lambda answer: f1.mean(known, [self.prediction(answer)] * len(known)))}

    def statements(self, record: Record, prediction: Prediction) -> Statements:
        rated = {label.upper(): value for label, value in prediction.confidences.items()}
        said = without_unknown(prediction.concepts or (), record.unknown)
        return Statements({label: rated.get(label.upper()) for label in said}, record.concepts)

    def confidences(self, prediction: Prediction) -> Mapping[str, float]:
        return dict.fromkeys(prediction.concepts or (), 1.0) | prediction.confidences

    def classes(self, record: Record) -> Sequence[str]:
        return record.concepts or ()

    def class_scores(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> list[LabelScores]:
        known = [pair for pair in zip(records, predictions, strict=True) if self.is_known(pair[0])]
        return per_label(
            [record.concepts or () for record, _ in known],
            [found.answer for _, found in known],
            unknown=[record.unknown for record, _ in known],
        )

    def outcomes(
        self, records: Sequence[Record], predictions: Sequence[Prediction], rated: Probabilities | None
    ) -> Outcomes:
        rows = [place for place, record in enumerate(records) if self.is_informative(record)]
        truth, said = [records[i].concepts or () for i in rows], [predictions[i].concepts or () for i in rows]
        sets = truth, said, [records[row].unknown for row in rows]
        return outcomes_of("", ranked_labels(truth, said, self.labels), records, rows, sets, rated)

    def for_patient(self, merged: Pair, visits: Sequence[Pair], passing: Collection[str]) -> Pair:
        """A patient has the labels of any record. One that is `passing` is said if any record says it, at its highest
        probability. Any other is said if half of the records do, at its mean probability."""
        known, answers = [r for r, _ in visits if self.is_known(r)], [found for _, found in visits]
        truth = dict.fromkeys(label for record in known for label in record.concepts or ())
        unknown = {
            label
            for record in known
            for label in record.unknown.difference(truth)
            if label.upper() in passing or all(label in other.unknown for other in known)
        }
        votes = Counter(label for found in answers for label in found.concepts or ())
        said = [label for label, n in votes.most_common() if label.upper() in passing or 2 * n >= len(visits)]
        confidences = {}
        for label in dict.fromkeys(label for found in answers for label in found.confidences):
            chances = [found.confidences.get(label, 0.0) for found in answers]
            confidences[label] = max(chances) if label.upper() in passing else sum(chances) / len(chances)
        manual = None
        if any(record.manual_concepts is not None for record in known):
            manual = tuple(dict.fromkeys(label for record in known for label in manual_truth(record) or ()))
        concepts = tuple(truth) if known else None
        return (
            replace(merged[0], concepts=concepts, manual_concepts=manual, unknown=frozenset(unknown)),
            replace(merged[1], concepts=tuple(said), confidences=confidences),
        )

    def doubts(self, outcomes: Outcomes) -> list[Doubt]:
        return label_doubts(outcomes)

    @cached_property
    def _spell(self) -> Speller:
        return Speller(self.labels, value_key)

    @cached_property
    def _keys(self) -> frozenset[str]:
        return frozenset(map(str.upper, self.labels))

    def respelled(self, record: Record) -> Record:
        concepts = record.concepts and tuple(dict.fromkeys(map(self._spell, record.concepts)))
        return replace(record, concepts=concepts, unknown=frozenset(map(self._spell, record.unknown)))

    def new_classes(self, record: Record) -> Iterable[str]:
        """An older checkpoint did not record its labels, so none is new to it."""
        return (label for label in record.concepts or () if self._keys and label.upper() not in self._keys)

    def card(self) -> CardTable:
        if not self.labels:
            return CardTable("The run did not record its labels.", (), ())
        shown, names = self.labels[:LABELS_ON_A_CARD], self.names
        named = [f"{label} ({names[label]})" if label in names else label for label in shown]
        rest = f". These are the first {len(shown)}, and config.json has all" * (
            len(self.labels) > len(shown)
        )
        return CardTable(f"It knows {len(self.labels):,} labels{rest}", ("Labels",), [("; ".join(named),)])
