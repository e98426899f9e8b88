"""What a run's folder says about its model, for the model card: scores, and the pretrained models behind it."""

import filecmp
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from medcap.analysis.paper_tables import PaperTable, paper_tables
from medcap.errors import MedcapError
from medcap.formats.tables import read_table
from medcap.inference.checkpoint import BEST
from medcap.runs.anonymity import is_public_name
from medcap.runs.folder import RunFolder

Recipe = Mapping[str, Any]


class Scored(NamedTuple):
    split: str
    table: PaperTable
    is_own_data: bool
    is_synthetic: bool
    """Known only for other data than the run's own."""
    shares_training: bool


class Base(NamedTuple):
    group: str
    name: str
    weights: str
    """Where its first weights came from."""
    hub_name: str | None = None


@dataclass(frozen=True)
class Origin:
    scores: list[Scored]
    bases: list[Base]
    outside_classes: list[str]
    ids: set[str]
    """Of the images that the run has scored."""

    @classmethod
    def read(cls, checkpoint: Path, recipe: Recipe, evaluations: Sequence[Path]) -> "Origin":
        """A run's scores are those of its best checkpoint, and no other's."""
        path = checkpoint.resolve()
        run = path.parent.parent if path.parent.name == BEST.parent.name else None
        own = [run] if run and path.name == BEST.name and RunFolder(run).metrics_file.is_file() else []
        for folder in evaluations:
            _check_is_of(path, folder)
        folders = {folder.resolve(): folder for folder in (*own, *evaluations)}.values()
        scores = [scored for folder in folders for scored in _scores(folder)]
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
    return [own for own in recipe["model"].get("members", ()) if isinstance(own, Mapping) and "model" in own]


def _check_is_of(checkpoint: Path, folder: Path) -> None:
    """Scores do not record their model, but those that lie in a run's folder are that run's."""
    real = folder.resolve()
    if (real / BEST).is_file():
        scored = [real / BEST]
    elif real.parent.name == "evaluations" and (real.parents[1] / BEST).is_file():
        scored = list((real.parents[1] / BEST).parent.glob("*.ckpt"))
    else:
        return
    if not any(own.resolve() == checkpoint or filecmp.cmp(own, checkpoint, shallow=False) for own in scored):
        raise MedcapError(
            f"{folder} holds the scores of another model, which must not go on this one's card. "
            "Run medcap.evaluate on this model, and give the folder that it writes."
        )


def _scores(folder: Path) -> Iterator[Scored]:
    try:
        for split, metrics in json.loads(RunFolder(folder).metrics_file.read_bytes()).items():
            captions = "".join(path.read_text("utf-8") for path in folder.glob("statistics/*_scores.md"))
            for table in paper_tables({"resampled": "images", **metrics}, {}, {})[:1]:
                shared = bool(metrics.get("shared_images") or metrics.get("shared_patients"))
                is_own = "shared_images" not in metrics  # `evaluate` counts them for any other data.
                yield Scored(split, table, is_own, "synthetic" in captions.lower(), shared)
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise MedcapError(
            f"{folder} has no metrics.json as medcap writes it. "
            "Give a folder from medcap.evaluate, or restore the file."
        ) from error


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
