"""Scores a file of predictions against a file of truth, for `api.score`."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from medcap.analysis.paper_tables import guard_tables, paper_tables
from medcap.cli.options import option
from medcap.cli.printing import print_scores
from medcap.contracts import Answer, Task
from medcap.data.cache_home import cache_home
from medcap.errors import MedcapError, listing, suggest
from medcap.formats import by_id
from medcap.formats.answers import open_answers, read_choices
from medcap.formats.submissions.editions import Edition, find_edition
from medcap.formats.submissions.warnings import warn_of_faults
from medcap.formats.tables import write_table
from medcap.outputs import Outputs
from medcap.runs.score_settings import caption_rules, with_images
from medcap.runs.scored_files import ScoredFiles, read_scored_files
from medcap.runs.statistics import save_tables, show_statistics
from medcap.runs.unknown_truth import UnknownRules
from medcap.scoring import LabelScores, ScoreRules, blind_answers, check_score, default_scores, per_label
from medcap.scoring.blind import against_own_constant
from medcap.scoring.choices import blind_choices, choice_scores, names_accuracy
from medcap.scoring.clinical import Answered, clinical_statistics
from medcap.scoring.constant_captions import constant_captions
from medcap.scoring.outcomes import Probabilities, affordable, ranked_labels
from medcap.scoring.records import check_choice_names, summarise_records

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
    confidences: Path | None = option("a table of ID,Label,Confidence, for AUROC and calibration", None)
    bertscore_model: str = option("a hub name or a folder", ScoreRules.bertscore_model)
    bertscore_layer: int | None = option("the layer to read; otherwise bert-score's choice", None)
    json: bool = option("print one JSON object in place of the table", False)
    choice_columns: tuple[str, ...] = option(
        "the columns with one value each, or none; otherwise by the header", ()
    )
    group_column: str | None = option(
        "the truth's column of patients or articles, or none; otherwise by name", None
    )
    by: tuple[str, ...] = option("columns of the truth whose subgroups are also scored, as [sex,age]", ())
    tables: Path | None = option("a folder in which to save the tables as CSV, Markdown and LaTeX", None)
    claim_vocabulary: Path | None = option("a YAML file that extends or replaces the claims' words", None)
    bleurt_model: str = option("a hub name or a folder", ScoreRules.bleurt_model)
    similarity_model: str = option("a hub name or a folder", ScoreRules.similarity_model)
    images: Path | None = option("the folder or zip of images, for similarity", None)
    trust: bool = option("let the similarity model run the code that comes with it", False)
    uncertain: Literal["absent", "present", "unknown"] | None = option(
        "what -1 means in the truth's 0/1 columns; without it, -1 is refused", None
    )
    blank: Literal["absent", "unknown"] | None = option(
        "what an empty cell or NA means there; unknown also leaves out labels with no column", None
    )

    @property
    def unknown_rules(self) -> UnknownRules:
        return UnknownRules(self.uncertain, self.blank)


def score(options: Options, *, show: bool = True) -> dict[str, Any]:
    given = vars(options).items()
    inputs = [path for key, path in given if isinstance(path, Path) and key not in ("per_label", "tables")]
    with Outputs(inputs, cache_home()) as outputs:
        outputs.file(options.per_label)
        guard_tables(outputs, options.tables)
        return _score(options, outputs, show=show)


def _score(options: Options, outputs: Outputs, *, show: bool) -> dict[str, Any]:
    task = options.task
    edition = None if options.edition is None else find_edition(options.edition, task)
    names = _score_names(options, edition)
    _refuse_unused_options(options, names)
    rules = caption_rules(
        ScoreRules(options.edition, options.bertscore_model, options.bertscore_layer),
        names,
        claim_vocabulary=options.claim_vocabulary,
        bleurt_model=options.bleurt_model,
        similarity_model=options.similarity_model,
        images=options.images,
        trust=options.trust,
    )
    skip_empty = bool(edition and edition.skip_empty) if options.skip_empty is None else options.skip_empty

    choices = None if options.choice_columns == () else options.choice_columns
    files = read_scored_files(
        task,
        options.truth,
        options.predictions,
        ids=options.ids,
        manual_truth=options.manual_truth,
        choice_columns=() if choices == ("none",) else choices,
        group_column=options.group_column,
        by=options.by,
        unknown_rules=options.unknown_rules,
    )
    records, predictions = files.records, files.predictions
    check_choice_names(files.choices)
    names = _with_files(options, names, files)
    rules = with_images(rules, options.images, [record.id for record in records], options.truth)
    blind = _blind(options, files, skip_empty, names, rules) if options.baseline_from else None
    stated = _confidences(options, files)
    if options.per_label:
        _write_per_label(outputs.staged(options.per_label), files, stated)
        log.info("Wrote each label's scores to %s", options.per_label)
    if files.has_labels:
        whole = len(files.predicted_ids) == len(files.truth_ids)
        official = (
            files.truth_ids if whole else dict.fromkeys([*(r.id for r in records), *files.predicted_ids])
        )
        if not files.choices:  # No edition had them.
            warn_of_faults(options.predictions, task, edition, list(official))
        _explain_rules(options, edition, names, files)
    metrics = summarise_records(
        task, records, predictions, names, files.choices, skip_empty=skip_empty, blind=blind, rules=rules
    )
    if "distinct" not in metrics:
        raise MedcapError(
            f"{options.truth} has no value to score against. Check that its columns are filled."
        )
    statistics, tables = {}, []
    if options.by or options.tables:
        statistics = clinical_statistics(
            _answered(task, files, stated, skip_empty), names, by=options.by, rules=rules
        )
        tables = paper_tables(metrics, statistics, {})
    if options.tables:
        save_tables(
            outputs, options.tables, tables, f"{options.predictions.name} against {options.truth.name}"
        )
    if options.by:
        metrics["subgroups"] = statistics["subgroups"]
    if idle := [name for name in names if metrics.get(name) is None]:
        log.warning(
            "No image has a true %s that %s covers, so it has no value.",
            "concept" if task == "concepts" else "claim",
            listing(idle),
        )
    if show and options.json:
        print(json.dumps(metrics, allow_nan=False))
    elif show:
        print_scores(f"{options.predictions} against {options.truth}", task, metrics)
        show_statistics(statistics, tables)
    return metrics


def _score_names(options: Options, edition: Edition | None) -> tuple[str, ...]:
    names = options.scores or default_scores(options.task)
    if options.manual_truth and options.task == "concepts" and "secondary_f1" not in names:
        names += ("secondary_f1",)
    for name in names:
        if not (options.task == "concepts" and names_accuracy(name)):
            check_score(options.task, name)
    if "secondary_f1" in names and edition and not edition.has_secondary_f1:
        raise MedcapError(f"{edition.year} had no secondary F1. Give a later edition, or leave it out.")
    return names


def _refuse_unused_options(options: Options, names: Sequence[str]) -> None:
    for key in (
        "manual_truth",
        "skip_empty",
        "per_label",
        "confidences",
        "choice_columns",
        "uncertain",
        "blank",
    ):
        if options.task == "captions" and getattr(options, key) not in (None, ()):
            raise MedcapError(f"{key}= is for task=concepts. Leave it out.")
    if options.confidences and not (options.per_label or options.tables or options.by):
        raise MedcapError(
            "confidences= gives each label's AUROC. Add per_label=FILE or tables=DIR to say where it goes."
        )
    bertscore = ScoreRules(None, options.bertscore_model, options.bertscore_layer)
    if "bertscore" not in names and bertscore != ScoreRules():
        raise MedcapError("BERTScore is set up but not asked for. Add scores=[bertscore].")


def _with_files(options: Options, names: Sequence[str], files: ScoredFiles) -> tuple[str, ...]:
    """The scores of labels or captions. Every choice column is scored, whatever `scores=` says."""
    own = choice_scores(files.choices)
    if unknown := [name for name in names if names_accuracy(name) and name not in own]:
        hint = suggest(unknown[0], own) if own else "Name the columns with choice_columns=[...]."
        raise MedcapError(f"These files give no {unknown[0]}. {hint}")
    asked = [
        key
        for key in ("manual_truth", "skip_empty", "per_label", "edition", "uncertain", "blank")
        if getattr(options, key) is not None
    ]
    if not files.has_labels and (asked := asked + [name for name in options.scores if name not in own]):
        raise MedcapError(f"These files have only choice columns, so leave {listing(asked)} out.")
    return tuple(name for name in names if name not in own and files.has_labels)


def _blind(
    options: Options, files: ScoredFiles, skip_empty: bool, names: Sequence[str], rules: ScoreRules
) -> dict[str, Answer]:
    table = open_answers(options.baseline_from or "", options.task, files.choices)
    blind: dict[str, Answer] = {}
    if files.has_labels:
        present = options.unknown_rules.uncertain_is_present
        train = list(by_id.read_truth(table, options.task, choices=files.choices, uncertain=present).values())
        blind |= blind_answers(options.task, train, (), skip_empty=skip_empty)
        blind |= constant_captions(names, train, (), rules)
    if files.choices:
        blind |= blind_choices(files.choices, [row.choices for row in read_choices(table, files.choices)])
    return against_own_constant(
        options.task, files.records, blind, files.choices, skip_empty=skip_empty, labels=False
    )


def _confidences(options: Options, files: ScoredFiles) -> list[dict[str, float]] | None:
    if (path := options.confidences) is None:
        return None
    ids = [record.id for record in files.records]
    stated: dict[str, dict[str, float]] = {name: {} for name in ids}  # With no row, no label is above zero.
    stated |= by_id.respelled(by_id.read_confidences(path), path, files.truth_ids, options.truth)
    return by_id.in_order(ids, options.truth, stated, path, files.truth_ids)


def _write_per_label(path: Path, files: ScoredFiles, stated: list[dict[str, float]] | None) -> None:
    kept = [place for place, record in enumerate(files.records) if record.concepts is not None]
    rows = per_label(
        [files.records[place].concepts or () for place in kept],
        [files.predictions[place].concepts or () for place in kept],
        stated and [stated[place] for place in kept],
        [files.records[place].unknown for place in kept],
    )
    write_table(path, LabelScores._fields, rows)


def _answered(
    task: Task, files: ScoredFiles, stated: list[dict[str, float]] | None, skip_empty: bool
) -> Answered:
    records, predictions, probabilities = files.records, files.predictions, None
    if stated:
        labels = ranked_labels((r.concepts or () for r in records), (p.concepts or () for p in predictions))
        rated = set().union(*stated)
        labels = list(affordable([label for label in labels if label.upper() in rated], len(records)))
        probabilities = Probabilities.of(labels, stated, partial=min(map(len, stated)) < len(rated))
        predictions = [
            replace(found, choice_confidences={column: _of_column(column, own) for column in files.choices})
            for found, own in zip(predictions, stated, strict=True)
        ]
    choices = dict.fromkeys(files.choices, ())
    return Answered(
        task, records, predictions, probabilities, () if files.has_labels else None, choices, skip_empty
    )


def _of_column(column: str, stated: dict[str, float]) -> dict[str, float]:
    """A choice's confidence is listed under the label `COLUMN: VALUE`, as `predict` writes it."""
    start = f"{column.upper()}: "
    return {label.removeprefix(start): value for label, value in stated.items() if label.startswith(start)}


def _explain_rules(
    options: Options, edition: Edition | None, names: Sequence[str], files: ScoredFiles
) -> None:
    truth = [own for record in files.records if (own := record.truth(options.task)) is not None]
    answers = [found.answer for found in files.predictions]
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
