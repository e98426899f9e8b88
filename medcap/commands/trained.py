"""A trained run together with a split of data, for the commands that score or explain it."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from medcap.commands.mismatches import Mismatches, find_mismatches
from medcap.commands.scored_data import data_settings, read_scored
from medcap.config.compose import amended
from medcap.contracts import Corpus, Record
from medcap.data.cache_home import cache_home
from medcap.data.corpus import CheckedData, check_images
from medcap.data.files import data_files
from medcap.errors import MedcapError
from medcap.features.examples import FeatureStore
from medcap.formats.tables import read_table
from medcap.inference import Examples
from medcap.inference.checkpoint import BEST, Checkpoint, CheckpointMeta
from medcap.inference.model import Model
from medcap.inference.provenance import Cases, Overlap
from medcap.inference.retrieval import Retriever
from medcap.runs.answers import Answers
from medcap.runs.scored import Scored, score_answers
from medcap.scoring import ScoreRules

log = logging.getLogger(__name__)


def load_model(checkpoint: Checkpoint, search: Sequence[str], *, trust: bool, device: str) -> Model:
    """Build a checkpoint's model. `search` overrides its saved search, as in `search=beam` or `search.width=5`."""
    changes = {"search": amended("search", checkpoint.recipe.get("search"), search)} if search else {}
    return Model.of(checkpoint, trust=trust, device=device, changes=changes)


def expand_runs(paths: Sequence[Path]) -> list[Path]:
    """Replace each sweep folder by the folders of its finished jobs."""
    runs = []
    for path in paths:
        jobs = [] if (path / BEST).is_file() else sorted(path.glob(f"*/{BEST.as_posix()}"))
        finished = [job.parents[1] for job in jobs if (job.parents[1] / "metrics.json").is_file()]
        if len(finished) < len(jobs):
            log.warning("Leaving out %d unfinished jobs of %s.", len(jobs) - len(finished), path)
        runs += finished or [path]
    if not runs:
        raise MedcapError("runs= is empty. Give run folders, as in runs=[RUN,RUN].")
    return runs


def run_inputs(runs: Sequence[Path], data_arguments: Sequence[str] = ()) -> Iterator[Path]:
    """The runs' own files and their data's tables, which no output may replace."""
    for run in runs:
        yield run
        for stem in (
            "skipped",
            "left_out",
            "predictions/train",
            "predictions/val",
            "truth/*",
            "evaluations/**/*",
        ):
            yield from run.glob(f"{stem}.csv")
        with suppress(MedcapError, KeyError, TypeError):  # Loading the run reports it.
            about = Checkpoint.peek(run).about
            yield from data_files(about.data)
            yield from data_files(data_settings(about, data_arguments)[0]) if data_arguments else ()


def with_trusted_scores(about: CheckpointMeta, *, trust: bool) -> CheckpointMeta:
    """Without `trust`, drop a checkpoint's custom scores and BERTScore model, which would run code or download."""
    if trust:
        return about
    usual = ScoreRules.bertscore_model
    named = (name for name in about.scores if name not in about.targets().column_scores)
    custom = [n for n in named if "." in n or (n == "bertscore" and about.bertscore_model != usual)]
    if custom:
        log.warning("Leaving out the run's own score, %s. Pass trust=true to run it.", custom[0])
    return replace(about, scores=[name for name in about.scores if name not in custom], bertscore_model=usual)


@dataclass(frozen=True)
class OpenSplit:
    model: Model
    """With the concept names and the F1 rule of this data."""
    data: CheckedData
    examples: Examples
    corpus: Corpus
    """All the splits, with their images unchecked."""
    split: str
    whole: bool
    """Whether `split` holds every record of the data."""
    is_other_data: bool
    overlap: Overlap
    mismatches: Mismatches
    note: str
    """Says so if an export limits the scores."""

    @property
    def unseen(self) -> Examples:
        return self.examples.subset(self.overlap.unseen(len(self.examples)))

    def answers(self, *, explain: bool = False, among: Sequence[Record] = ()) -> Answers:
        predictor, targets = self.model.predictor, self.model.about.targets()
        return Answers.of(predictor, self.examples, targets, self.overlap, explain=explain, among=among)

    def score(
        self, device: str, about: CheckpointMeta | None = None, *, explain: bool = False, **options: Any
    ) -> Scored:
        """Score the model on this split.

        `options` are those of `score_answers`. `about` can ask for other scores than the model's own.
        """
        is_validation = self.split == "val" and not self.whole
        answers, about = self.answers(explain=explain), about or self.model.about
        scored = score_answers(answers, about, device, is_validation=is_validation, **options)
        counts = self.mismatches.counts() if self.is_other_data or self.whole else {}
        return scored.noting(counts | self.data.lacks(self.split)).noting_truth(self.data.corpus)


def open_split(
    model: Model,
    split: str,
    data_arguments: Sequence[str],
    *,
    trust: bool,
    cache_dir: Path | None,
    cache: bool,
    by: Sequence[str] = (),
) -> OpenSplit:
    """Read a split, or `all`, of the run's own data or of the data that the arguments give, with its features.

    Each record gets the attributes that `by` names.
    """
    home = cache_home(cache_dir)
    corpus, settings, whole = read_scored(
        model.about, model.task, split, data_arguments, by, home, trust=trust
    )
    data = check_images(
        corpus, [split], home, skip_bad=settings["skip_bad"], keep_related=settings["keep_related"]
    )
    if not (records := data.corpus.splits[split]):
        others = f" Its splits: {', '.join(data.other_splits)}. split=all takes every record."
        raise MedcapError(f"{corpus.name} has no {split} images.{others if data.other_splits else ''}")
    if whole and split != "all":
        log.info("This is not the run's own table, and it has no split column, so every record is scored.")
    overlap = model.about.provenance.overlap(
        records,
        data.contents,
        role="all" if whole else split,
        keep_patients=corpus.public or settings["allow_shared_patients"],
    )
    if split == "val" and not data_arguments:
        labelled = [place for place, record in enumerate(records) if record.labelled(model.task)]
        unused = (labelled[at] for at in model.about.seen_validation if at < len(labelled))
        overlap = replace(overlap, left_out=overlap.left_out.union(unused))
    if len(overlap.left_out) == len(records):
        raise MedcapError(_nothing_new(overlap, len(records), "this data" if whole else f"the {split} split"))
    mismatches = find_mismatches(
        model.about, records, Overlap() if split == "train" and not whole else overlap
    )
    if data_arguments:  # A rare label that only the run's own held-out images have is no fault of the data.
        mismatches.warn()
    about = replace(
        with_trusted_scores(model.about, trust=trust),
        skip_empty=corpus.skip_empty,
        concept_names=model.about.concept_names | corpus.concept_names,
        concept_types=model.about.concept_types | corpus.concept_types,
    )
    store = FeatureStore(home if cache else None, data.digests, skip_empty=corpus.skip_empty)
    examples = store.open(model.predictor.needs(), records)
    opened = replace(model, about=about), data, examples, corpus, split, whole, bool(data_arguments)
    return OpenSplit(*opened, overlap, mismatches, _export_limits(model))


def _nothing_new(overlap: Overlap, count: int, subject: str) -> str:
    remedy = "Score it on data that it has not seen: split=test, or another site's with split=all."
    if len(overlap.images) < count:
        remedy += " If two sites merely use the same ids for patients, add data.allow_shared_patients=true."
    return (
        f"The model was trained or tuned on {len(overlap.images):,} of the {count:,} records of {subject}"
        f"{', and on the patients of the rest' * (len(overlap.images) < count)}, so none is left to score. {remedy}"
    )


def _export_limits(model: Model) -> str:
    """What scoring cannot do for want of the things that an export leaves out."""
    about, said = model.about, []
    if about.is_export and any(isinstance(part, Retriever) for part in model.predictor.modules()):
        said.append("Retrieval leaves out a patient's own captions only for an image that it was trained on.")
    if about.is_export and not model.predictor.targets.main.is_labels:
        said += [
            f"This export has no image-blind answer for {n}." for n in about.scores if n not in about.blind
        ]
    return " ".join(said)


def check_validation(about: CheckpointMeta, split: str) -> None:
    """Refuse `sensitivity=` where the validation split cannot give a fair threshold."""
    if about.is_export:
        raise MedcapError(
            "sensitivity= chooses its threshold on the run's validation split, which an export does not record. "
            "Leave it out, or use the run itself."
        )
    if split == "val":
        raise MedcapError(
            "sensitivity= chooses its threshold on the validation split, so it cannot be scored there. "
            "Use split=test, or split=all with another site's table."
        )
    if about.refitted:
        raise MedcapError(
            "sensitivity= chooses its threshold on the validation split, which this model was trained on. "
            "Use the run from before the refit, or a single fold in place of their ensemble."
        )


def validation_for(
    run: Path,
    opened: OpenSplit,
    split: str,
    data_arguments: Sequence[str],
    *,
    trust: bool,
    cache_dir: Path | None,
    cache: bool,
) -> Answers:
    """The answers for the run's own validation split, on which `sensitivity=` chooses thresholds."""
    check_validation(opened.model.about, split)
    read = partial(open_split, opened.model, "val", trust=trust, cache_dir=cache_dir, cache=cache)
    try:
        validation = read(())
    except MedcapError as error:
        if not _has_the_runs_validation(run, opened):  # The arguments may say where the data has moved to.
            raise MedcapError(f"sensitivity= needs the run's own validation split. {error}") from error
        validation = read(data_arguments)
    _check_apart(validation, opened)
    return validation.answers().unseen()


def _has_the_runs_validation(run: Path, opened: OpenSplit) -> bool:
    """Whether the opened data's validation split has the very ids that the run was validated on."""
    saved = run / "predictions" / "val.csv"
    ids = {record.id for record in opened.corpus.splits.get("val", ()) if record.labelled(opened.model.task)}
    return saved.is_file() and ids == set(read_table(saved, header=True).column(0))


def _check_apart(validation: OpenSplit, scored: OpenSplit) -> None:
    """A model that records its validation images has left them out already. One from an earlier release has not."""
    tuned = Cases.of(validation.unseen.records, validation.data.contents)
    if shared := tuned.overlap(scored.unseen.records, scored.data.contents).images:
        raise MedcapError(
            f"sensitivity= chooses its threshold on the run's validation images, and {len(shared):,} of the records "
            "to score are among them. Use split=test, or split=all with another site's table."
        )
