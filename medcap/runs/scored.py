"""A model's answers for a split, and their scores. Every score that a run reports is made here."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from medcap.analysis.paper_tables import PaperTable, paper_tables
from medcap.contracts import Corpus, Prediction, Record
from medcap.errors import MedcapError
from medcap.inference import Examples, Predictor
from medcap.inference.checkpoint import CheckpointMeta
from medcap.inference.provenance import Overlap
from medcap.scoring.clinical import Answered, clinical_statistics
from medcap.scoring.outcomes import Probabilities, affordable, ranked_labels
from medcap.targets import Targets

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    """The terminal, `metrics.json`, tables, pages, loggers and the card only render it."""

    targets: Targets
    records: Sequence[Record]
    """Those that count. The model has not seen them, unless `metrics` says so."""
    predictions: Sequence[Prediction]
    metrics: dict[str, Any]
    """The split's entry in `metrics.json`. Its `images` is 0 when there is nothing to score."""
    statistics: Mapping[str, Any] = field(default_factory=dict)
    """What `clinical_statistics` gives. Training leaves it empty."""
    left_out: Sequence[tuple[Record, Prediction]] = ()
    """The records that the model has seen. They are answered, and do not count."""

    @classmethod
    def of(
        cls,
        records: Sequence[Record],
        predictions: Sequence[Prediction],
        about: CheckpointMeta,
        overlap: Overlap,
        *,
        is_validation: bool,
        device: str | None = None,
    ) -> "Scored":
        """Score the records that `overlap` allows, with the score of all, or of new patients alone, beside it."""

        targets = about.targets(device)

        def summary(places: Sequence[int]) -> dict[str, Any]:
            counted = [records[at] for at in places]
            blind = targets.best_blind(counted, about.blind, is_validation=is_validation)
            return targets.summarise(counted, [predictions[at] for at in places], about.scores, blind)

        _warn_of_secondary_f1(records, about)
        kept = overlap.unseen(len(records))
        metrics = summary(kept) | overlap.counts() | about.left_out
        if kept and overlap.left_out:
            metrics["with_seen"] = summary(range(len(records)))
        if 0 < len(new := [at for at in kept if at not in overlap.patients]) < len(kept):
            metrics["without_shared_patients"] = summary(new)
        return cls(
            targets,
            [records[at] for at in kept],
            [predictions[at] for at in kept],
            metrics,
            left_out=[(records[at], predictions[at]) for at in sorted(overlap.left_out)],
        )

    def noting(self, counts: Mapping[str, Any]) -> "Scored":
        """A copy with these counts added to its metrics."""
        return replace(self, metrics=self.metrics | dict(counts))

    def noting_truth(self, corpus: Corpus) -> "Scored":
        """A copy that says so if rules read the true labels from reports."""
        is_read = corpus.read_by_rules and self.targets.main.is_labels
        return self.noting({"truth_read_by_rules": True}) if is_read else self

    def tables(self) -> list[PaperTable]:
        return paper_tables(self.metrics, self.statistics, self.targets.main.names)


def _warn_of_secondary_f1(records: Sequence[Record], about: CheckpointMeta) -> None:
    lacking = sum(r.concepts is not None and r.manual_concepts is None for r in records)
    if "secondary_f1" in about.scores and lacking:
        log.warning(
            "%d images have no manual concepts, so secondary F1 uses their own labels. The organisers use a "
            "file such as valid_concepts_manual.csv, which data=imageclef and data=rocov2 read from data.root.",
            lacking,
        )


def check_sensitivity(predictor: Predictor, sensitivity: float) -> None:
    if not 0 < sensitivity < 1:
        raise MedcapError(
            f"sensitivity={sensitivity} is not valid. Give a share above 0 and below 1, such as 0.9."
        )
    if not (predictor.needs() and predictor.gives_probabilities):
        raise MedcapError(
            "sensitivity= needs a probability for each label, which this model does not give. "
            "Leave it out, or use a model of labels that looks at the image, such as model=kernel."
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
    result = Scored.of(examples.records, found, about, overlap, is_validation=is_validation, device=device)
    if not result.metrics["images"]:
        if by or sensitivity:
            log.warning("This split has nothing to score against, so by= and sensitivity= give nothing.")
        return result
    tuned_on = (
        _answered(predictor, validation, predictor.predict_all(validation), result.targets)
        if validation
        else None
    )
    statistics = clinical_statistics(
        _answered(
            predictor, examples.subset(overlap.unseen(len(examples))), result.predictions, result.targets
        ),
        result.targets.scores(about.scores),
        thresholds=predictor.label_thresholds(),
        by=by,
        sensitivity=sensitivity,
        validation=tuned_on,
    )
    return replace(result, statistics=statistics)


def _answered(
    predictor: Predictor, examples: Examples, predictions: Sequence[Prediction], targets: Targets
) -> Answered:
    has_truth = targets.rates_labels and any(map(targets.main.is_known, examples.records))
    rated = _probabilities(predictor, examples, predictions, targets.main.labels) if has_truth else None
    return targets.answered(examples.records, predictions, rated)


def _probabilities(
    predictor: Predictor, examples: Examples, predictions: Sequence[Prediction], labels: Sequence[str]
) -> Probabilities | None:
    records, known = examples.records, set(map(str.upper, labels))
    ranked = ranked_labels(
        (r.concepts or () for r in records), (p.concepts or () for p in predictions), labels
    )
    wanted = list(
        affordable([label for label in ranked if label.upper() in known or not known], len(records))
    )
    stated = [found.confidences for found in predictions]
    # A prediction rates only its likeliest labels, so a large vocabulary needs a second pass.
    complete = bool(known) and all(len(rated) >= len(known) for rated in stated)
    if not complete and (values := predictor.label_probabilities(examples, wanted)) is not None:
        return Probabilities(wanted, values)
    return Probabilities.of(wanted, stated, partial=not complete) if any(stated) else None
