"""Scores a file of predictions against a file of truth, for `api.score`."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from medcap.cli.options import option
from medcap.cli.printing import print_scores
from medcap.contracts import Answer, Task, Truth
from medcap.errors import MedcapError, listing
from medcap.formats import by_id
from medcap.formats.submissions.editions import Edition, find_edition
from medcap.formats.submissions.warnings import warn_of_faults
from medcap.formats.tables import write_table
from medcap.outputs import LABEL_SCORES, refuse_overwrite
from medcap.scoring import (
    LabelScores,
    ScoreRules,
    blind_answers,
    check_score,
    default_scores,
    per_label,
    summarise,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    truth: Path = option("the true concepts or captions")
    predictions: Path = option("the predictions or submission, in any table format")
    task: Task = option("what the files hold", "concepts")
    edition: int | None = option("the ImageCLEF year whose rules apply; otherwise the latest", None)
    scores: tuple[str, ...] = option("the scores to give; otherwise f1, or rouge1, bleu and cider", ())
    manual_truth: Path | None = option("the manually curated concepts, for secondary F1", None)
    skip_empty: bool | None = option("leave out images with no true concept; otherwise by edition", None)
    ids: Path | None = option("score only the images in this list or table", None)
    baseline_from: Path | None = option("training labels, for the best image-blind score", None)
    per_label: Path | None = option("a CSV to write with each label's precision, recall and more", None)
    confidences: Path | None = option("a table of ID,Label,Confidence, for AUROC in per_label", None)
    bertscore_model: str = option("a hub name or a folder", ScoreRules.bertscore_model)
    bertscore_layer: int | None = option("the layer to read; otherwise bert-score's choice", None)
    json: bool = option("print one JSON object in place of the table", False)


def score(options: Options, *, show: bool = True) -> dict[str, Any]:
    task = options.task
    edition = None if options.edition is None else find_edition(options.edition, task)
    names = _score_names(options, edition)
    _refuse_unused_options(options, names)
    skip_empty = bool(edition and edition.skip_empty) if options.skip_empty is None else options.skip_empty

    predictions = by_id.read_predictions(options.predictions, task)
    all_truth = by_id.read_truth(options.truth, task, predictions)
    predictions = by_id.respelled(predictions, options.predictions, all_truth, options.truth)
    ids = list(all_truth)
    if options.ids:
        listed = dict.fromkeys(by_id.read_distinct_ids(options.ids))
        ids = list(by_id.respelled(listed, options.ids, all_truth, options.truth))
    source = options.ids or options.truth
    truth = by_id.in_order(ids, source, all_truth, options.truth, spare=all_truth)
    answers = by_id.in_order(ids, source, predictions, options.predictions, spare=all_truth)
    manual = None
    if options.manual_truth:
        all_manual = by_id.read_truth(options.manual_truth, task, all_truth)
        all_manual = by_id.respelled(all_manual, options.manual_truth, all_truth, options.truth)
        manual = by_id.in_order(ids, source, all_manual, options.manual_truth, spare=all_truth)
    blind = None
    if options.baseline_from:
        train = list(by_id.read_truth(options.baseline_from, task).values())
        blind = blind_answers(task, train, (), skip_empty=skip_empty)
    if options.per_label:
        rows = _label_rows(options, ids, truth, answers, all_truth)
        write_table(options.per_label, LabelScores._fields, rows)
        log.info("Wrote each label's scores to %s", options.per_label)

    official = list(all_truth) if len(predictions) == len(all_truth) else [*ids, *predictions]
    warn_of_faults(options.predictions, task, edition, list(dict.fromkeys(official)))
    _explain_rules(options, edition, names, truth, answers)
    rules = ScoreRules(options.edition, options.bertscore_model, options.bertscore_layer)
    metrics = summarise(
        task,
        truth,
        answers,
        scores=names,
        skip_empty=skip_empty,
        blind=blind,
        rules=rules,
        manual_truth=manual,
    )
    if idle := [name for name in names if metrics[name] is None]:
        log.warning("No image has a true concept that %s covers, so it has no value.", listing(idle))
    if show and options.json:
        print(json.dumps(metrics, allow_nan=False))
    elif show:
        print_scores(f"{options.predictions} against {options.truth}", task, metrics)
    return metrics


def _score_names(options: Options, edition: Edition | None) -> tuple[str, ...]:
    names = options.scores or default_scores(options.task)
    if options.manual_truth and options.task == "concepts" and "secondary_f1" not in names:
        names += ("secondary_f1",)
    for name in names:
        check_score(options.task, name)
    if "secondary_f1" in names and edition and not edition.has_secondary_f1:
        raise MedcapError(f"{edition.year} had no secondary F1. Give a later edition, or leave it out.")
    return names


def _refuse_unused_options(options: Options, names: Sequence[str]) -> None:
    for key in ("manual_truth", "skip_empty", "per_label", "confidences"):
        if options.task == "captions" and getattr(options, key) is not None:
            raise MedcapError(f"{key}= is for task=concepts. Leave it out.")
    if options.confidences and not options.per_label:
        raise MedcapError("confidences= gives each label's AUROC. Add per_label=FILE to say where it goes.")
    bertscore = ScoreRules(None, options.bertscore_model, options.bertscore_layer)
    if "bertscore" not in names and bertscore != ScoreRules():
        raise MedcapError("BERTScore is set up but not asked for. Add scores=[bertscore].")
    if options.per_label:
        inputs = [
            path for key, path in vars(options).items() if isinstance(path, Path) and key != "per_label"
        ]
        refuse_overwrite(options.per_label, inputs, LABEL_SCORES)


def _label_rows(
    options: Options, ids: list[str], truth: list[Truth], answers: list[Answer], known: dict[str, Truth]
) -> list[LabelScores]:
    if options.confidences is None:
        return per_label(truth, answers)
    # An image with no row has no label above zero.
    stated: dict[str, dict[str, float]] = {name: {} for name in ids}
    stated |= by_id.respelled(
        by_id.read_confidences(options.confidences), options.confidences, known, options.truth
    )
    return per_label(truth, answers, by_id.in_order(ids, options.truth, stated, options.confidences, known))


def _explain_rules(
    options: Options, edition: Edition | None, names: Sequence[str], truth: list[Truth], answers: list[Answer]
) -> None:
    empty = sum(not concepts for concepts in truth)
    if empty and edition is None and options.skip_empty is None:
        log.info(
            "Images with no true concept (%d) count, as in ImageCLEF from 2022. "
            "skip_empty=true leaves them out, as earlier editions and data=roco do.",
            empty,
        )
    if not any(truth):
        log.warning("No image in %s has a concept. Check that its label column is filled.", options.truth)
    if options.task == "concepts" and any(truth) and any(answers):
        wanted, given = ({label.upper() for labels in side for label in labels} for side in (truth, answers))
        if wanted.isdisjoint(given):
            log.warning("No predicted label occurs in the truth. Check task= and the labels' spelling.")
    if blank := truth.count(("",)):
        log.warning("%s has no caption for %d images. They count, as empty references.", options.truth, blank)
    if "secondary_f1" in names and options.manual_truth is None:
        log.warning("Secondary F1 uses truth= here. The organisers use the manual truth: give manual_truth=.")
    if options.edition == 2021 and empty:
        log.warning("That 2021 left out images with no true concept is not confirmed.")
    if options.edition == 2022 and "bleu" in names:
        log.warning("BLEU follows the 2017 rule. 2022 used lemmas in place of stems, so its figure differs.")
    if "bertscore" in names and options.bertscore_model != ScoreRules.bertscore_model:
        log.warning("BERTScore with %s does not compare with the organisers'.", options.bertscore_model)
