"""Scores a file of predictions against a file of truth, for `api.score`."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, make_dataclass, replace
from pathlib import Path
from typing import Any, Literal

from medcap.analysis.paper_tables import guard_tables, paper_tables
from medcap.cli.options import option
from medcap.cli.printing import print_scores
from medcap.commands.scored_files import ScoredFiles, UnknownRules, read_scored_files
from medcap.contracts import Record, Task
from medcap.data.cache_home import cache_home
from medcap.data.discovery import find_images
from medcap.data.images import load_image
from medcap.errors import MedcapError, listing, suggest
from medcap.formats import by_id
from medcap.formats.answers import open_answers, read_values
from medcap.formats.by_id import respelled
from medcap.formats.submissions.editions import Edition, find_edition
from medcap.formats.submissions.faults import warn_of_faults
from medcap.formats.tables import write_table
from medcap.outputs import Outputs
from medcap.runs.statistics import save_tables, show_statistics
from medcap.scoring import LabelScores, ScoreRules, per_label
from medcap.scoring.clinical import Answered, clinical_statistics
from medcap.scoring.outcomes import Probabilities, affordable, ranked_labels
from medcap.scoring.registry import CHEXPERT_SCORES, CLAIM_SCORES
from medcap.scoring.score import Blind
from medcap.scoring.similarity import check_trust
from medcap.targets import COLUMN_KINDS, TASKS, Targets, column_kind_of
from medcap.text.claims import load_vocabulary

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CommonOptions:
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

    @property
    def kinds(self) -> dict[str, str] | None:
        """The kind of each further column that the options name, or None if they say nothing of any."""
        given = {key: getattr(self, kind.option(), ()) for key, kind in COLUMN_KINDS.items()}
        named = {name: key for key, names in given.items() if names != ("none",) for name in names}
        return named if any(given.values()) else None


Options: type[CommonOptions] = make_dataclass(
    "Options",
    [
        (
            kind.option(),
            tuple[str, ...],
            option(f"the columns with {kind.purpose}, or none; otherwise by the header", ()),
        )
        for kind in COLUMN_KINDS.values()
    ],
    bases=(CommonOptions,),
    frozen=True,
)


def score(options: CommonOptions, *, show: bool = True) -> dict[str, Any]:
    given = vars(options).items()
    inputs = [path for key, path in given if isinstance(path, Path) and key not in ("per_label", "tables")]
    with Outputs(inputs, cache_home()) as outputs:
        outputs.file(options.per_label)
        guard_tables(outputs, options.tables)
        return _score(options, outputs, show=show)


def _score(options: CommonOptions, outputs: Outputs, *, show: bool) -> dict[str, Any]:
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

    files = read_scored_files(
        task,
        options.truth,
        options.predictions,
        ids=options.ids,
        manual_truth=options.manual_truth,
        kinds=options.kinds,
        group_column=options.group_column,
        by=options.by,
        unknown_rules=options.unknown_rules,
    )
    records, predictions = files.records, files.predictions
    files.targets.check_names()
    names = _with_files(options, names, files)
    rules = with_images(rules, options.images, [record.id for record in records], options.truth)
    targets = files.targets.under(skip_empty, rules)
    blind = _blind(options, targets, records, names) if options.baseline_from else None
    stated = _confidences(options, files)
    if options.per_label:
        _write_per_label(outputs.staged(options.per_label), files, stated)
        log.info("Wrote each label's scores to %s", options.per_label)
    if targets.has_labels:
        whole = len(files.predicted_ids) == len(files.truth_ids)
        official = (
            files.truth_ids if whole else dict.fromkeys([*(r.id for r in records), *files.predicted_ids])
        )
        if not targets.columns:  # No edition had them.
            warn_of_faults(options.predictions, task, edition, list(official))
        _explain_rules(options, edition, names, files)
    metrics = targets.summarise(records, predictions, names, blind)
    if "distinct" not in metrics:
        raise MedcapError(
            f"{options.truth} has no value to score against. Check that its columns are filled."
        )
    statistics, tables = {}, []
    if options.by or options.tables:
        statistics = clinical_statistics(
            _answered(targets, files, stated), targets.scores(names), by=options.by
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
            "claim" if idle[0] == "claim_f1" else targets.main.unit,
            listing(idle),
        )
    if show and options.json:
        print(json.dumps(metrics, allow_nan=False))
    elif show:
        print_scores(f"{options.predictions} against {options.truth}", metrics)
        show_statistics(statistics, tables)
    return metrics


def _score_names(options: CommonOptions, edition: Edition | None) -> tuple[str, ...]:
    main = TASKS[options.task]()
    names = options.scores or main.default_scores
    if options.manual_truth and "manual_truth" not in main.foreign_options and "secondary_f1" not in names:
        names += ("secondary_f1",)
    for name in names:
        if not (main.is_labels and column_kind_of(name)):
            main.score(name)
    if "secondary_f1" in names and edition and not edition.has_secondary_f1:
        raise MedcapError(f"{edition.year} had no secondary F1. Give a later edition, or leave it out.")
    return names


def _refuse_unused_options(options: CommonOptions, names: Sequence[str]) -> None:
    main = TASKS[options.task]
    for key in (
        () if main.is_labels else (*main.foreign_options, *(kind.option() for kind in COLUMN_KINDS.values()))
    ):
        if getattr(options, key) not in (None, ()):
            raise MedcapError(f"{key}= is for task=concepts. Leave it out.")
    if options.confidences and not (options.per_label or options.tables or options.by):
        raise MedcapError(
            "confidences= gives each label's AUROC. Add per_label=FILE or tables=DIR to say where it goes."
        )
    bertscore = ScoreRules(None, options.bertscore_model, options.bertscore_layer)
    if "bertscore" not in names and bertscore != ScoreRules():
        raise MedcapError("BERTScore is set up but not asked for. Add scores=[bertscore].")


def _with_files(options: CommonOptions, names: Sequence[str], files: ScoredFiles) -> tuple[str, ...]:
    """The scores of labels or captions. Every further column is scored, whatever `scores=` says."""
    targets = files.targets
    for name in names:
        if (kind := column_kind_of(name)) and name not in targets.column_scores and "." not in name:
            hint = f"Name the columns with {kind.option()}=[...]."
            raise MedcapError(
                f"These files give no {name}. {suggest(name, targets.column_scores) if targets.columns else hint}"
            )
    asked = [
        key
        for key in ("manual_truth", "skip_empty", "per_label", "edition", "uncertain", "blank")
        if getattr(options, key) is not None
    ]
    asked += [name for name in options.scores if name not in targets.column_scores]
    if asked and not targets.has_labels:
        raise MedcapError(f"These files have only {targets.columns_title}, so leave {listing(asked)} out.")
    return tuple(name for name in names if name not in targets.column_scores and targets.has_labels)


def _blind(
    options: CommonOptions, targets: Targets, records: Sequence[Record], names: Sequence[str]
) -> Blind:
    """The image-blind answers from the training labels in `baseline_from`."""
    table, train = open_answers(options.baseline_from or "", options.task, targets.names), []
    if targets.has_labels:
        present = options.unknown_rules.uncertain_is_present
        truths = by_id.read_truth(table, options.task, others=targets.names, uncertain=present)
        train += [targets.main.with_truth(Record(name, ()), truth) for name, truth in truths.items()]
    for column in targets.columns:
        cells = [row.values.get(column.name, "") for row in read_values(table, [column.name])]
        train += [
            Record("", (), values={column.name: cell}) for cell in column.tidy(table, column.name, cells)
        ]
    return targets.best_blind(records, targets.blind_answers(train, (), names), is_validation=True)


def _confidences(options: CommonOptions, files: ScoredFiles) -> list[dict[str, float]] | None:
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


def _answered(targets: Targets, files: ScoredFiles, stated: list[dict[str, float]] | None) -> Answered:
    records, predictions, probabilities = files.records, files.predictions, None
    if stated:
        labels = ranked_labels((r.concepts or () for r in records), (p.concepts or () for p in predictions))
        rated = set().union(*stated)
        labels = list(affordable([label for label in labels if label.upper() in rated], len(records)))
        probabilities = Probabilities.of(labels, stated, partial=min(map(len, stated)) < len(rated))
        for column in targets.columns:
            predictions = list(map(column.with_confidences, predictions, stated))
    return targets.answered(records, predictions, probabilities)


def _explain_rules(
    options: CommonOptions, edition: Edition | None, names: Sequence[str], files: ScoredFiles
) -> None:
    truth = [
        record_truth for record in files.records if (record_truth := record.truth(options.task)) is not None
    ]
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
    if files.targets.rates_labels and any(truth) and any(answers):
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


def caption_rules(
    rules: ScoreRules,
    names: Sequence[str],
    *,
    claim_vocabulary: Path | None,
    bleurt_model: str,
    similarity_model: str,
    images: Path | None,
    trust: bool,
) -> ScoreRules:
    """A copy of `rules` with these options set. An option that no score in `names` uses is refused."""
    for key, given, users in (
        ("claim_vocabulary", claim_vocabulary, (*CLAIM_SCORES, *CHEXPERT_SCORES)),
        ("bleurt_model", bleurt_model != ScoreRules.bleurt_model, ("bleurt",)),
        ("similarity_model", similarity_model != ScoreRules.similarity_model, ("similarity",)),
        ("images", images, ("similarity",)),
        ("trust", trust, ("similarity",)),
    ):
        if given and set(users).isdisjoint(names):
            raise MedcapError(f"{key}= has no effect on these scores. Add task=captions scores=[{users[0]}].")
        if given and key.endswith("_model"):
            log.warning("With another %s=, the figure does not compare with the organisers'.", key)
    if "similarity" in names:
        if images is None:
            raise MedcapError("similarity compares each caption with its image. Add images=DIR.")
        check_trust(similarity_model, trust)
    return replace(
        rules,
        claim_vocabulary=load_vocabulary(claim_vocabulary),
        bleurt_model=bleurt_model,
        similarity_model=similarity_model,
        trust=trust,
    )


def with_images(rules: ScoreRules, images: Path | None, ids: Sequence[str], source: Path) -> ScoreRules:
    """`rules` with a way to open the image of each of `ids`, which come from `source`."""
    if images is None:
        return rules
    found = respelled(dict(find_images(images)), images, ids, source)
    if missing := [name for name in ids if name not in found]:
        raise MedcapError(
            f"{images} has no image for {len(missing):,} id(s) of {source}: {listing(missing)}. "
            "Check that the two belong together, or name the images to score with ids=FILE."
        )
    return replace(rules, open_image=lambda name: load_image(found[name]))
