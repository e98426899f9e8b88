"""A model's answers for a split, and their scores. Every score that a run reports is made here."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from medcap.analysis.paper_tables import PaperTable, paper_tables
from medcap.contracts import Answer, Prediction, Record, Task
from medcap.errors import MedcapError, listing
from medcap.inference import Examples, Predictor
from medcap.inference.checkpoint import CheckpointMeta
from medcap.inference.provenance import Overlap
from medcap.scoring.blind import against_own_constant
from medcap.scoring.clinical import Answered, clinical_statistics
from medcap.scoring.outcomes import Probabilities, affordable, ranked_labels
from medcap.scoring.records import summarise_records

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    """The terminal, `metrics.json`, tables, pages, loggers and the card only render it."""

    task: Task
    records: Sequence[Record]
    """Those that count. The model has not seen them, unless `metrics` says so."""
    predictions: Sequence[Prediction]
    metrics: dict[str, Any]
    """The split's entry in `metrics.json`. Its `images` is 0 when there is nothing to score."""
    names: Mapping[str, str]
    choices: Sequence[str] = ()
    has_labels: bool = True
    statistics: Mapping[str, Any] = field(default_factory=dict)
    """What `clinical_statistics` gives. Training leaves it empty."""
    left_out: Sequence[tuple[Record, Prediction]] = ()
    """The records that the model has seen. They are answered, and do not count."""

    @classmethod
    def of(
        cls,
        task: Task,
        records: Sequence[Record],
        predictions: Sequence[Prediction],
        about: CheckpointMeta,
        overlap: Overlap,
        *,
        is_validation: bool,
        device: str | None = None,
    ) -> "Scored":
        """Score the records that `overlap` allows, with the score of all, or of new patients alone, beside it."""

        def summary(places: Sequence[int]) -> dict[str, Any]:
            own, rule = [records[at] for at in places], about.skip_empty
            blind = against_own_constant(
                task, own, about.blind, about.choices, skip_empty=rule, labels=not is_validation
            )
            said, rules = [predictions[at] for at in places], about.rules(device)
            return summarise_records(
                task, own, said, about.scores, about.choices, skip_empty=rule, blind=blind, rules=rules
            )

        _warn_of_secondary_f1(task, records, about)
        kept = overlap.unseen(len(records))
        metrics = summary(kept) | overlap.counts() | about.left_out
        if kept and overlap.left_out:
            metrics["with_seen"] = summary(range(len(records)))
        if 0 < len(new := [at for at in kept if at not in overlap.patients]) < len(kept):
            metrics["without_shared_patients"] = summary(new)
        return cls(
            task,
            [records[at] for at in kept],
            [predictions[at] for at in kept],
            metrics,
            about.concept_names,
            list(about.choices),
            about.has_labels,
            left_out=[(records[at], predictions[at]) for at in sorted(overlap.left_out)],
        )

    def noting(self, counts: Mapping[str, Any]) -> "Scored":
        """With more counts in its metrics."""
        return replace(self, metrics=self.metrics | dict(counts))

    def tables(self) -> list[PaperTable]:
        return paper_tables(self.metrics, self.statistics, self.names)

    def described(self, answer: Answer | None, choices: Mapping[str, str], most: int = 6) -> str:
        """An answer or a truth in words, with the choice columns that have a value."""
        if not self.choices and answer is not None:
            return self.readable(answer, most)
        parts = [f"{column}: {choices[column]}" for column in self.choices if choices.get(column)]
        if self.has_labels and answer is not None:
            parts.insert(0, self.readable(answer, most))
        return "; ".join(parts) or "(no answer)"

    def readable(self, answer: Answer, most: int = 6) -> str:
        if isinstance(answer, str):
            return answer
        names = (self.names.get(concept, concept) for concept in answer)
        return listing(names, most, "; ") or "(no concept)"  # Names hold commas.


def _warn_of_secondary_f1(task: Task, records: Sequence[Record], about: CheckpointMeta) -> None:
    lacking = sum(r.truth(task) is not None and r.manual_concepts is None for r in records)
    if "secondary_f1" in about.scores and lacking:
        log.warning(
            "%d images have no manual concepts, so secondary F1 uses their own labels. The organisers use a "
            "file such as valid_concepts_manual.csv, which data=imageclef and data=rocov2 read from data.root.",
            lacking,
        )


def check_sensitivity(predictor: Predictor, about: CheckpointMeta, sensitivity: float) -> None:
    if not 0 < sensitivity < 1:
        raise MedcapError(
            f"sensitivity={sensitivity} is not valid. Give a share above 0 and below 1, such as 0.9."
        )
    if predictor.task != "concepts" or not predictor.needs():
        raise MedcapError(
            "sensitivity= needs a probability for each label, which this model does not give. "
            "Leave it out, or use a model such as model=kernel."
        )


def score_model(
    predictor: Predictor,
    examples: Examples,
    about: CheckpointMeta,
    overlap: Overlap,
    device: str | None = None,
    *,
    is_validation: bool,
    by: Sequence[str] = (),
    sensitivity: float | None = None,
    validation: Examples | None = None,
    explain: bool = False,
) -> Scored:
    """Predict and score, with the clinical statistics. `sensitivity` chooses its thresholds on `validation`."""
    found = predictor.predict_all(examples, explain=explain)
    result = Scored.of(
        predictor.task, examples.records, found, about, overlap, is_validation=is_validation, device=device
    )
    if not result.metrics["images"]:
        if by or sensitivity:
            log.warning("This split has nothing to score against, so by= and sensitivity= give nothing.")
        return result
    tuned_on = (
        _answered(predictor, validation, predictor.predict_all(validation), about) if validation else None
    )
    statistics = clinical_statistics(
        _answered(predictor, examples.subset(overlap.unseen(len(examples))), result.predictions, about),
        about.scores,
        thresholds=getattr(predictor, "label_thresholds", dict)(),
        by=by,
        sensitivity=sensitivity,
        validation=tuned_on,
        rules=about.rules(device),
    )
    return replace(result, statistics=statistics)


def _answered(
    predictor: Predictor, examples: Examples, predictions: Sequence[Prediction], about: CheckpointMeta
) -> Answered:
    records = examples.records
    labels = about.labels if about.has_labels and predictor.task == "concepts" else None
    answered = Answered(predictor.task, records, predictions, None, labels, about.choices, about.skip_empty)
    if labels is None or all(record.concepts is None for record in records):
        return answered
    wanted = ranked_labels(
        (r.concepts or () for r in records), (p.concepts or () for p in predictions), labels
    )
    known = set(map(str.upper, labels))
    wanted = list(
        affordable([label for label in wanted if label.upper() in known or not known], len(records))
    )
    stated = [found.confidences for found in predictions]
    # A prediction rates only its likeliest labels, so a large vocabulary needs a second pass.
    complete = bool(known) and all(len(own) >= len(known) for own in stated)
    rate = getattr(predictor, "label_probabilities", None)
    if not complete and rate and (values := rate(examples, wanted)) is not None:
        return replace(answered, probabilities=Probabilities(wanted, values))
    if not any(stated):
        return answered
    return replace(answered, probabilities=Probabilities.of(wanted, stated, partial=not complete))
