"""A trained run together with a split of data, for the commands that score or explain it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from medcap.app.config import amended
from medcap.app.corpus import CheckedData, check_images, read_corpus
from medcap.app.overrides import key_of
from medcap.data.cache_home import cache_home
from medcap.errors import MedcapError
from medcap.inference import Examples
from medcap.inference.checkpoint import find_checkpoint, read_checkpoint
from medcap.inference.examples import FeatureStore
from medcap.inference.model import Model


def load_model(run: Path, search: Sequence[str], *, trust: bool, device: str) -> Model:
    """`search` holds arguments such as `search=beam` or `search.width=5`, which change the saved search."""
    changes = {}
    if search:
        saved = read_checkpoint(find_checkpoint(run))["medcap"]["recipe"].get("search")
        changes["search"] = amended("search", saved, search)
    return Model.load(run, trust=trust, device=device, changes=changes)


@dataclass(frozen=True)
class OpenSplit:
    model: Model
    """With the concept names and the F1 rule of this data."""
    data: CheckedData
    examples: Examples


def open_split(
    model: Model,
    split: str,
    data_arguments: Sequence[str],
    *,
    trust: bool,
    cache_dir: Path | None,
    cache: bool,
) -> OpenSplit:
    """The run's own data, unless the arguments change or replace it."""
    saved = {**model.about.data, **({"download": False} if "download" in model.about.data else {})}
    settings = amended("data", saved, data_arguments)
    home = cache_home(cache_dir)
    corpus = read_corpus(settings, home, trusted=trust or "data" in map(key_of, data_arguments))
    data = check_images(corpus, [split], home, skip_bad=settings["skip_bad"])
    if not (records := data.corpus.splits[split]):
        raise MedcapError(f"{corpus.name} has no {split} images. Its splits: {', '.join(data.other_splits)}.")
    about = replace(
        model.about,
        skip_empty=corpus.skip_empty,
        concept_names=model.about.concept_names | corpus.concept_names,
        concept_types=model.about.concept_types | corpus.concept_types,
    )
    store = FeatureStore(home if cache else None, data.digests, skip_empty=corpus.skip_empty)
    return OpenSplit(replace(model, about=about), data, store.open(model.predictor.needs(), records))
