"""A trained run together with a split of data, for the commands that score or explain it."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from medcap.contracts import Corpus
from medcap.data.cache_home import cache_home
from medcap.data.corpus import CheckedData, check_images
from medcap.data.files import data_files
from medcap.errors import MedcapError
from medcap.features.examples import FeatureStore
from medcap.formats.tables import read_table
from medcap.inference import Examples
from medcap.inference.checkpoint import BEST, CheckpointMeta, read_header
from medcap.inference.model import Model
from medcap.inference.retrieval import Retriever
from medcap.runs.config import amended
from medcap.runs.leakage import short_digests
from medcap.runs.mismatches import Mismatches, find_mismatches
from medcap.runs.scored_data import data_settings, is_other_table, read_scored
from medcap.scoring import ScoreRules
from medcap.scoring.choices import is_choice_score

log = logging.getLogger(__name__)


def load_model(run: Path, search: Sequence[str], *, trust: bool, device: str) -> Model:
    """Load a run. `search` holds overrides of its saved search, such as `search=beam` or `search.width=5`."""
    changes = (
        {"search": amended("search", read_header(run)["recipe"].get("search"), search)} if search else {}
    )
    return Model.load(run, trust=trust, device=device, changes=changes)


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
        for own in ("skipped", "predictions/train", "predictions/val", "truth/*", "evaluations/**/*"):
            yield from run.glob(f"{own}.csv")
        with suppress(MedcapError, KeyError, TypeError):  # Loading the run reports it.
            about = CheckpointMeta(**read_header(run)["about"])
            yield from data_files(about.data)
            yield from data_files(data_settings(about, data_arguments)[0]) if data_arguments else ()


def with_trusted_scores(about: CheckpointMeta, *, trust: bool) -> CheckpointMeta:
    """Without `trust`, drop a checkpoint's custom scores and BERTScore model, which would run code or download."""
    if trust:
        return about
    usual = ScoreRules.bertscore_model
    named = (name for name in about.scores if not is_choice_score(name, about.choices))
    own = [n for n in named if "." in n or (n == "bertscore" and about.bertscore_model != usual)]
    if own:
        log.warning("Leaving out the run's own score, %s. Pass trust=true to run it.", own[0])
    return replace(about, scores=[name for name in about.scores if name not in own], bertscore_model=usual)


@dataclass(frozen=True)
class OpenSplit:
    model: Model
    """With the concept names and the F1 rule of this data."""
    data: CheckedData
    examples: Examples
    corpus: Corpus
    """All the splits, with their images unchecked."""
    mismatches: Mismatches = field(default_factory=Mismatches)
    note: str = ""
    """Says so if only a part of another table is scored, or an export limits the checks."""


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
    corpus, settings = read_scored(model.about, split, data_arguments, by, home, trust=trust)
    data = check_images(corpus, [split], home, skip_bad=settings["skip_bad"])
    if not (records := data.corpus.splits[split]):
        others = f" Its splits: {', '.join(data.other_splits)}. split=all takes every record."
        raise MedcapError(f"{corpus.name} has no {split} images.{others if data.other_splits else ''}")
    note = ""
    if data.other_splits and is_other_table(model.about, settings):
        note = (
            f"Only the {split} split of this table is scored: {len(records):,} of its "
            f"{sum(map(len, corpus.splits.values())):,} records. For another site's whole table, give split=all."
        )
        log.warning("%s", note)
    if limits := _export_limits(model):
        log.warning("%s", limits)
        note = f"{note} {limits}".lstrip()
    mismatches = Mismatches() if split == "train" else find_mismatches(model.about, records, data.digests)
    # A rare label that only the run's own held-out images have is no fault of the data.
    (mismatches if data_arguments else replace(mismatches, unknown_labels={}, unknown_values={})).warn(split)
    about = replace(
        with_trusted_scores(model.about, trust=trust),
        skip_empty=corpus.skip_empty,
        concept_names=model.about.concept_names | corpus.concept_names,
        concept_types=model.about.concept_types | corpus.concept_types,
    )
    store = FeatureStore(home if cache else None, data.digests, skip_empty=corpus.skip_empty)
    examples = store.open(model.predictor.needs(), records)
    return OpenSplit(replace(model, about=about), data, examples, corpus, mismatches, note)


def _export_limits(model: Model) -> str:
    """What scoring cannot do for want of the things that an export leaves out."""
    about = model.about
    if not about.hides_training:
        return ""
    said = [
        "An export does not record its training images or patients, so medcap cannot tell whether this data has "
        "any. If it has, the scores are too high."
    ]
    if any(isinstance(part, Retriever) for part in model.predictor.modules()):
        said.append("Retrieval leaves out a patient's own captions only for an image that it was trained on.")
    if about.is_export and model.task == "captions":
        said += [
            f"It has no image-blind answer for {name}." for name in about.scores if name not in about.blind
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
) -> Examples:
    """The run's own validation split, on which `sensitivity=` chooses thresholds, whatever data is scored."""
    check_validation(opened.model.about, split)
    read = partial(open_split, opened.model, "val", trust=trust, cache_dir=cache_dir, cache=cache)
    try:
        own = read(())
    except MedcapError as error:
        if not _has_the_runs_validation(run, opened):  # The arguments may say where the data has moved to.
            raise MedcapError(f"sensitivity= needs the run's own validation split. {error}") from error
        own = read(data_arguments)
    _check_apart(own, opened)
    return own.examples


def _has_the_runs_validation(run: Path, opened: OpenSplit) -> bool:
    """Whether the opened data's validation split has the very ids that the run was validated on."""
    saved = run / "predictions" / "val.csv"
    ids = {record.id for record in opened.corpus.splits.get("val", ()) if record.labelled(opened.model.task)}
    return saved.is_file() and ids == set(read_table(saved, header=True).column(0))


def _check_apart(validation: OpenSplit, scored: OpenSplit) -> None:
    own, others = (set(short_digests(o.examples.records, o.data.digests)) for o in (validation, scored))
    if own <= others:
        raise MedcapError(
            "sensitivity= chooses its threshold on the run's validation images, and they are all among those "
            "to score. Use split=test, or split=all with another site's table."
        )
    if shared := own & others:
        log.warning(
            "%d of the scored images are also validation images, which set the threshold.", len(shared)
        )
