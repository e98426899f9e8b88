"""What a run's folder says about its model, for the model card: scores, and the pretrained models behind it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from medcap.analysis.paper_tables import PaperTable, paper_tables
from medcap.errors import MedcapError
from medcap.formats.tables import read_table
from medcap.inference.checkpoint import BEST, Checkpoint
from medcap.runs.anonymity import is_public_name
from medcap.runs.folder import RunFolder
from medcap.runs.results import Evaluation

Recipe = Mapping[str, Any]


class CardScores(NamedTuple):
    split: str
    table: PaperTable
    """Its note says what the model had seen."""
    is_own_data: bool
    is_synthetic: bool
    metrics: Mapping[str, Any]


class Base(NamedTuple):
    group: str
    name: str
    weights: str
    """Where its first weights came from."""
    hub_name: str | None = None


@dataclass(frozen=True)
class Origin:
    scores: list[CardScores]
    bases: list[Base]
    outside_classes: list[str]
    ids: set[str]
    """Of the images that the run has scored."""

    @property
    def held_out(self) -> dict[str, Mapping[str, Any]]:
        """The card's scores for each image of the run's own validation and test splits, by split."""
        own = (one for one in self.scores if one.is_own_data and not one.metrics.get("per"))
        return {one.split: one.metrics for one in own if one.split in ("val", "test")}

    @classmethod
    def read(
        cls, checkpoint: Checkpoint, digest: str, recipe: Recipe, evaluations: Sequence[Path]
    ) -> "Origin":
        """Gather what a model card says of a checkpoint's origin: its scores and the models that it builds on.

        Scores are taken only if they record this model's `digest`. Those of an earlier release are taken for its
        best checkpoint.
        """
        path, about = checkpoint.path.resolve(), checkpoint.about
        run = path.parent.parent if path.parent.name == BEST.parent.name else None
        folders: dict[Path, Evaluation] = {}
        if run and path.name == BEST.name and RunFolder(run).metrics_file.is_file():
            is_earlier = checkpoint.format < 3 and not (run / "evaluation.json").exists()
            evaluation = Evaluation(digest, True, about.synthetic) if is_earlier else Evaluation.read(run)
            folders |= (
                {run: evaluation}
                if evaluation and evaluation.model == digest and not (is_earlier and about.refitted)
                else {}
            )
        folders |= {
            folder.resolve(): _evaluation(folder, digest)
            for folder in evaluations
            if folder.resolve() not in folders
        }
        scores = [scored for pair in folders.items() for scored in _scores(*pair)]
        tables = (file for folder in folders for file in folder.glob("predictions/*.csv"))
        ids = {name for file in tables for name in read_table(file, header=True).column(0)}
        targets = {part["_target_"] for part in _parts(recipe)}
        outside = sorted(target for target in targets if not target.startswith("medcap."))
        return cls(scores, list(dict.fromkeys(_bases(recipe, run))), outside, ids)


def base_folders(recipe: Recipe, anonymous: Recipe) -> dict[str, str]:
    """For each base model in a local folder, its name inside the export and its place now."""
    pairs = zip(_parts(recipe), _parts(anonymous), strict=True)
    return {str(new["name"]): old["name"] for old, new in pairs if isinstance(new.get("name"), PurePath)}


def _parts(recipe: Recipe) -> Iterator[Recipe]:
    yield from (part for part in recipe.values() if isinstance(part, Mapping))
    for member in _members(recipe):
        yield from _parts(member)


def _members(recipe: Recipe) -> list[Recipe]:
    return [
        member
        for member in recipe["model"].get("members", ())
        if isinstance(member, Mapping) and "model" in member
    ]


def _evaluation(folder: Path, digest: str) -> Evaluation:
    remedy = "Run medcap.evaluate on this model, and give the folder that it writes."
    if (found := Evaluation.read(folder)) is None:
        raise MedcapError(
            f"{folder} has no metrics.json with a record of the model that it scored, as a card needs. {remedy}"
        )
    if found.model != digest:
        raise MedcapError(
            f"{folder} holds the scores of another model or search, which must not go on this one's card. {remedy}"
        )
    return found


def _scores(folder: Path, evaluation: Evaluation) -> Iterator[CardScores]:
    try:
        for split, metrics in RunFolder(folder).read_metrics().items():
            for table in paper_tables({"resampled": "images", **metrics}, {}, {})[:1]:
                name = "all" if evaluation.whole else split
                yield CardScores(name, table, evaluation.own_data, evaluation.synthetic, metrics)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise MedcapError(f"{folder} has no metrics.json as medcap writes it. Restore the file.") from error


def _bases(recipe: Recipe, run: Path | None) -> Iterator[Base]:
    """A recipe names architectures. Only its run's config says which weights they started from."""
    config: Recipe = {}
    with suppress(MedcapError):  # A checkpoint can outlive its run's folder.
        config = RunFolder(run).read_config() if run else {}
    for group in ("encoder", "decoder"):
        if "name" in (part := recipe.get(group) or {}):
            yield _base(group, part, config)
    model = config.get("model", {})
    runs = model.get("runs") or [model[key] for key in ("captions_run", "concepts_run") if key in model]
    for member, folder in zip_longest(members := _members(recipe), runs[: len(members)]):
        yield from _bases(member, Path(folder) if folder else None)


def _base(group: str, part: Recipe, config: Recipe) -> Base:
    asked, inits = config.get(group) or {}, config.get("init", {})
    name, revision = str(asked.get("name", part["name"])), str(part.get("revision") or "")
    if revision.startswith("sha256:"):
        return Base(
            "vision-language model", "a local model", f"pretrained, in files with the digest {revision}"
        )
    if revision:
        return Base("vision-language model", part["name"], f"pretrained, at commit {revision}", part["name"])
    hub_name = name.removeprefix("hf-hub:").removeprefix("hf_hub:") if is_public_name(name) else None
    if part["_target_"] == "medcap.models.TimmEncoder":  # Its recipe has timm's name for the architecture.
        name = hub_name or (name if name.split(".")[0] == part["name"] else part["name"])
    elif asked.get("tag"):  # OpenCLIP has checked both against its own list.
        name = f"{name} ({asked['tag']})"
    else:
        kind = (part.get("config") or {}).get("model_type")
        name = hub_name or f"a local or unlisted model{f' of type {kind}' if kind else ''}"
    if not asked:
        return Base(group, name, "not recorded")
    if inits.get("model") or inits.get(group):
        return Base(group, name, "those of an earlier run")
    if asked.get("weights"):
        return Base(group, name, "from a local file")
    return (
        Base(group, name, "pretrained", hub_name) if asked.get("pretrained") else Base(group, name, "random")
    )
