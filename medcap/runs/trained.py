"""A trained run together with a split of data, for the commands that score or explain it."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from medcap.cli.overrides import key_of
from medcap.contracts import Corpus
from medcap.data.cache_home import cache_home
from medcap.data.corpus import CheckedData, check_images, read_corpus
from medcap.data.files import data_files
from medcap.errors import MedcapError
from medcap.features.examples import FeatureStore
from medcap.inference import Examples
from medcap.inference.checkpoint import BEST, CheckpointMeta, read_header
from medcap.inference.model import Model
from medcap.runs.config import Config, amended
from medcap.runs.leakage import count_seen
from medcap.scoring import ScoreRules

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


def data_settings(about: CheckpointMeta, arguments: Sequence[str]) -> tuple[Config, bool]:
    """A run's data settings as the arguments amend them, and whether the user chose the source."""
    saved = {**about.data, **({"download": False} if "download" in about.data else {})}
    return amended("data", saved, arguments), "data" in map(key_of, arguments)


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
    own = [n for n in about.scores if "." in n or (n == "bertscore" and about.bertscore_model != usual)]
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


def open_split(
    model: Model,
    split: str,
    data_arguments: Sequence[str],
    *,
    trust: bool,
    cache_dir: Path | None,
    cache: bool,
) -> OpenSplit:
    """Read a split of the run's own data, or of the data that the arguments give, with its features."""
    settings, chosen = data_settings(model.about, data_arguments)
    home = cache_home(cache_dir)
    corpus = read_corpus(settings, home, trusted=trust or chosen)
    data = check_images(corpus, [split], home, skip_bad=settings["skip_bad"])
    if not (records := data.corpus.splits[split]):
        raise MedcapError(f"{corpus.name} has no {split} images. Its splits: {', '.join(data.other_splits)}.")
    if split != "train" and (seen := count_seen(model.about, records, data.digests)):
        log.warning("%d images of this %s split are among the run's training images.", seen, split)
    about = replace(
        with_trusted_scores(model.about, trust=trust),
        skip_empty=corpus.skip_empty,
        concept_names=model.about.concept_names | corpus.concept_names,
        concept_types=model.about.concept_types | corpus.concept_types,
    )
    store = FeatureStore(home if cache else None, data.digests, skip_empty=corpus.skip_empty)
    return OpenSplit(replace(model, about=about), data, store.open(model.predictor.needs(), records), corpus)
