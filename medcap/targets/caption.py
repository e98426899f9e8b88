"""A caption or a report for each image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from medcap.contracts import Answer, Prediction, Record, Truth
from medcap.formats.answers import ANSWER_HEADERS
from medcap.scoring.blind import blind_captions
from medcap.scoring.constant_captions import constant_captions
from medcap.scoring.merging import most_known
from medcap.scoring.registry import CLAIM_SCORES, DEFAULT_SCORES
from medcap.targets.base import TaskTarget
from medcap.text.normalise import plain_words, stems_2017


@dataclass(frozen=True)
class Caption(TaskTarget):
    """A record may have several reference captions."""

    task = "captions"
    unit = "word"
    empty = ""
    default_scores = DEFAULT_SCORES["captions"]
    reported_scores = (*default_scores, *CLAIM_SCORES)
    epoch_scores = ("rouge1", "bleu")
    foreign_options = ("manual_truth", "skip_empty", "per_label", "confidences", "uncertain", "blank")
    merge_rules = ("most_known",)
    is_labels = False
    hub_tag = "image-to-text"
    caveat = "A caption can name a finding that is not there, and miss one that is. Overlap scores do not show that."

    @property
    def header(self) -> str:
        return ANSWER_HEADERS[self.task][1]

    def as_answer(self, truth: Truth) -> Answer:
        return truth[0] if truth else ""

    def with_truth(self, record: Record, truth: Truth | None) -> Record:
        return replace(record, captions=truth or ())

    def cell(self, prediction: Prediction) -> str:
        return prediction.caption or ""

    def true_cells(self, record: Record) -> Sequence[str]:
        return record.captions

    def describe(self, prediction: Prediction, most: int | None = None) -> str:
        return prediction.caption or ""

    def terms(self, texts: Iterable[str]) -> Truth:
        """Words match by their stems, and stop words are left out."""
        return tuple({stem.upper() for text in texts for stem in stems_2017(text)})

    def term_spellings(self, texts: Iterable[str]) -> Iterable[str]:
        return (word for text in texts for word in plain_words(text))

    def merged(self, answers: Sequence[Any], least: int) -> Answer:
        return most_known(answers)

    def blind_answers(
        self, train: Sequence[Record], val: Sequence[Record], scores: Sequence[str] = ()
    ) -> dict[str, Answer]:
        known, held_out = ([record.captions for record in split if record.captions] for split in (train, val))
        return blind_captions(known, held_out) | constant_captions(scores, known, held_out, self.rules)
