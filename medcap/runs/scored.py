"""A model's answers for a split, and their scores. Every score that a run reports is made here."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from medcap.analysis.paper_tables import PaperTable, paper_tables
from medcap.contracts import Corpus, Prediction, Record
from medcap.errors import MedcapError
from medcap.inference import Predictor
from medcap.inference.checkpoint import CheckpointMeta
from medcap.runs.answers import Answers
from medcap.scoring.clinical import clinical_statistics
from medcap.scoring.doubts import Doubt
from medcap.scoring.folds import fold_rows, fold_spread
from medcap.scoring.score import Blind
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
    doubts: Sequence[tuple[Record, Doubt]] | None = None
    """For a cross-validation, the given labels that its models disagree with, the most doubtful first."""
    blind: Blind = field(default_factory=dict)
    """The image-blind answers behind the baselines in `metrics`."""

    @classmethod
    def of(
        cls,
        answers: Answers,
        about: CheckpointMeta,
        *,
        is_validation: bool,
        device: str | None = None,
        per_patient: bool = False,
    ) -> "Scored":
        """Score the records that the overlap allows, with the score of all, or of new patients alone, beside it."""
        targets, records, overlap = about.targets(device), answers.records, answers.overlap
        passing = answers.unseen().passing(targets) if per_patient else None

        def blind_for(part: Answers) -> Blind:
            return targets.best_blind(part.records, about.blind, is_validation=is_validation)

        def summary(part: Answers, blind: Blind | None = None) -> dict[str, Any]:
            return targets.summarise(part.records, part.predictions, about.scores, blind or blind_for(part))

        def cases(places: Sequence[int]) -> Answers:
            return _cases(answers.subset(places), targets, passing)

        _warn_of_secondary_f1(records, about)
        counted = cases(kept := overlap.unseen(len(records)))
        metrics = summary(counted, blind := blind_for(counted)) | overlap.counts() | about.left_out
        if kept and overlap.left_out:
            metrics["with_seen"] = summary(cases(range(len(records))))
        if 0 < len(new := [at for at in kept if at not in overlap.patients]) < len(kept):
            metrics["without_shared_patients"] = summary(cases(new))
        if passing is not None:
            metrics |= {"per": "patient", "records": len(kept), "passing_classes": len(passing)}
        left_out = [(records[at], answers.predictions[at]) for at in sorted(overlap.left_out)]
        return cls(targets, counted.records, counted.predictions, metrics, left_out=left_out, blind=blind)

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


def check_per_patient(targets: Targets) -> None:
    """Refuse targets whose answers cannot be merged, before any image is read."""
    for target in targets:
        if not target.merges_by_patient:
            raise MedcapError(
                f"per=patient cannot make one {target.header} for a patient out of those of their records. "
                "Leave it out: the intervals count each patient once even so."
            )


def score_answers(
    answers: Answers,
    about: CheckpointMeta,
    device: str | None = None,
    *,
    is_validation: bool,
    by: Sequence[str] = (),
    sensitivity: float | None = None,
    validation: Answers | None = None,
    per_patient: bool = False,
) -> Scored:
    """Score, with the clinical statistics. `sensitivity` chooses its thresholds on `validation`."""
    result = Scored.of(answers, about, is_validation=is_validation, device=device, per_patient=per_patient)
    if not result.metrics["images"]:
        if by or sensitivity:
            log.warning("This split has nothing to score against, so by= and sensitivity= give nothing.")
        return result
    targets = result.targets
    passing = answers.unseen().passing(targets) if per_patient else None
    counted = _cases(answers.unseen(), targets, passing)
    statistics = clinical_statistics(
        counted.answered(targets),
        targets.scores(about.scores),
        thresholds=counted.thresholds,
        by=by,
        sensitivity=sensitivity,
        validation=_cases(validation, targets, passing).answered(targets) if validation else None,
    )
    return replace(result, statistics=statistics)


def score_folds(
    answers: Answers, about: CheckpointMeta, device: str | None, *, by: Sequence[str], per_patient: bool
) -> Scored:
    """Score a cross-validation's pooled answers, with each fold's own scores and the doubtful labels."""
    result = score_answers(answers, about, device, is_validation=False, by=by, per_patient=per_patient)
    if not result.metrics["images"]:
        return result
    scores, unseen = result.targets.scores(about.scores), answers.unseen()
    rows = fold_rows(result.records, result.predictions, scores)
    doubts = result.targets.doubts(unseen.records, unseen.predictions, unseen.rated)
    return replace(
        result.noting({"folds": about.data["folds"]} | fold_spread(rows, scores)),
        statistics={**result.statistics, "folds": rows},
        doubts=[(unseen.records[doubt.row], doubt) for doubt in doubts],
    )


def _cases(answers: Answers, targets: Targets, passing: Collection[str] | None) -> Answers:
    """The records as they are, or with `passing`, the patients."""
    return answers if passing is None else answers.by_patient(targets, passing)
