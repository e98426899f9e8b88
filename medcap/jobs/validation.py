"""Which validation records may choose a run's epoch, weights and thresholds, and whether those are enough."""

import logging
from collections.abc import Sequence
from functools import reduce
from operator import or_

from medcap.contracts import Record
from medcap.errors import MedcapError, listing
from medcap.jobs.plan import Plan
from medcap.scoring.intervals import resampling
from medcap.targets import Targets
from medcap.training import DataModule

log = logging.getLogger(__name__)
FEWEST_PATIENTS = 10
"""Fewer unseen patients than this are too few, unless they are over half of the split."""


def settle_validation(plan: Plan, data: DataModule) -> None:
    """Leave out what an earlier model was trained on. Refuse a validation split that then can choose nothing."""
    if plan.earlier and not data.refit:
        _leave_out_seen(plan, data)
    if val := data.records["val"]:
        _check_labels(plan, data, val)


def _leave_out_seen(plan: Plan, data: DataModule) -> None:
    source = data.source
    val, keep_patients = source.corpus.splits["val"], source.corpus.public or plan.data.allow_shared_patients
    earlier = reduce(or_, plan.earlier)
    if (
        not (earlier.complete or earlier.public or keep_patients)
        and plan.config["model"].get("risk") is not None
    ):
        raise MedcapError(
            "This run builds on an export, which does not record its training images, so a risk may be set on images "
            "that it has seen. Give the run in place of its export, or leave the risk out. If this data is new to it, "
            "add data.allow_shared_patients=true."
        )
    overlap = earlier.overlap(val, source.contents, role="val", keep_patients=keep_patients)
    if not overlap.left_out:
        return
    left, whole = (
        resampling([val[at].group for at in places])["groups"]
        for places in (overlap.unseen(len(val)), range(len(val)))
    )
    seen = f"The runs that this one builds on were trained on {len(overlap.left_out):,} of its {len(val):,} validation"
    if left >= FEWEST_PATIENTS or left > whole / 2:
        log.info("%s records or their patients. Those choose nothing, and the scores leave them out.", seen)
        data.leave_out_of_validation(overlap.left_out)
    elif plan.is_ensemble and plan.config["model"].get("risk") is None:
        log.info(
            "%s records or their patients. So they get equal weights, and there is no validation score.", seen
        )
        data.leave_out_of_validation(range(len(val)))
    else:
        remedy = "Give validation images that they have not seen, or use runs with the same splits and fold."
        if plan.is_ensemble:
            remedy += " To combine them with no risk, give drop_risk=true, and no risk=."
        if len(overlap.images) < len(overlap.left_out):
            remedy += (
                " If two sites merely use the same ids for patients, add data.allow_shared_patients=true."
            )
        purpose = "set the thresholds of a risk" if plan.is_ensemble else "choose an epoch or a threshold"
        raise MedcapError(f"{seen} records or their patients, which leaves too few to {purpose}. {remedy}")


def _check_labels(plan: Plan, data: DataModule, val: Sequence[Record]) -> None:
    train, task = data.records["train"], plan.task
    if any(record.truth(task) is not None for record in train):
        if all(record.truth(task) is None for record in val):
            raise MedcapError(
                "No validation record has labels. Fill some in, or give data.label_columns=none."
            )
        if not any(record.truth(task) for record in val) and any(record.truth(task) for record in train):
            raise MedcapError(
                f"None of the {len(val):,} validation records has a label, so a model that says nothing would score "
                "an F1 of 1. Fill in their labels, or give the split other rows: a drawn one takes a larger "
                "data.val_share."
            )
    score = Targets.in_corpus(task, data.source.corpus).column_scores.get(plan.settings.select)
    if score and not any(map(score.truth, val)):
        raise MedcapError(
            f"No validation record has a value of {listing(column.name for column in score.columns)}. "
            "Fill some in, or choose another select=."
        )
