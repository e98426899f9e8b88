"""medcap's checkpoint format: tensors and plain values, enough to predict with no data and no network."""

import os
import sys
import textwrap
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, get_args

import torch

from medcap import __version__
from medcap.aliases import old_names
from medcap.contracts import Answer, Task, Unit
from medcap.errors import MedcapError, listing
from medcap.formats.atomic import atomic_write
from medcap.formats.hub_names import is_hub_name
from medcap.inference.builder import Builder
from medcap.inference.exported import CONFIG, WEIGHTS, download, read_export
from medcap.inference.familiarity import Familiarity
from medcap.inference.predictors.base import Predictor
from medcap.scoring import ScoreRules
from medcap.text.claims import Vocabulary

FORMAT_VERSION = 2
BEST = Path("checkpoints", "best.ckpt")
LIBRARIES = ("transformers", "timm", "torch")
UNRECORDED = "unrecorded"
"""A line of `CheckpointMeta.groups`, which an export has in place of all digests. Runs made from it inherit it."""


@dataclass(frozen=True)
class CheckpointMeta:
    """Checkpoint metadata: the data that the model was trained on, and how it is scored."""

    data: dict[str, Any] = field(default_factory=dict)
    """The data's settings, so that `evaluate` can find it again."""
    synthetic: bool = False
    skip_empty: bool = False
    concept_names: dict[str, str] = field(default_factory=dict)
    concept_types: dict[str, str] = field(default_factory=dict)
    blind: dict[str, Answer] = field(default_factory=dict)
    """The best image-blind answer for each score."""
    scores: list[str] = field(default_factory=list)
    """The scores to report, with the one that chose the checkpoint first."""
    bertscore_model: str = ScoreRules.bertscore_model
    claim_vocabulary: dict[str, Any] | None = field(default=None, kw_only=True)
    """The run's own claim vocabulary, whole. None means the built-in one."""
    refitted: bool = False
    """Whether it was trained on the validation split too."""
    seen: str = ""
    """Short digests of the training images, by which `evaluate` notices one in another split."""
    epoch: int | None = None
    phase: str | None = None
    choices: dict[str, list[str]] = field(default_factory=dict)
    """Each choice column's values in the training split."""
    has_labels: bool = True
    """False for a concept model that predicts choice columns alone."""
    labels: list[str] = field(default_factory=list)
    """The concepts that the model can predict. It is empty when they were not recorded."""
    unit: Unit = "file"
    """What a training record was."""
    folder_height: int = 1
    """As in `Corpus`, so that `predict` takes the same level of folders."""
    groups: str = ""
    """Short digests of the training patients or articles, by which `evaluate` notices one at another site."""

    @property
    def hides_training(self) -> bool:
        """Whether it is an export, or was made from one, so that `seen` and `groups` are incomplete."""
        return UNRECORDED in self.groups.splitlines()

    @property
    def is_export(self) -> bool:
        return self.hides_training and "_target_" not in self.data

    def rules(self, device: str | None = None) -> ScoreRules:
        """The rules that this model's run was scored by."""
        vocabulary = Vocabulary(self.claim_vocabulary) if self.claim_vocabulary else None
        return ScoreRules(bertscore_model=self.bertscore_model, device=device, claim_vocabulary=vocabulary)


def header(predictor: Predictor, about: CheckpointMeta) -> dict[str, Any]:
    """The `medcap` entry of a checkpoint file. Lightning's `last.ckpt` has it too."""
    return {
        "format": FORMAT_VERSION,
        "version": __version__,
        "libraries": _library_versions(),
        "recipe": predictor.recipe,
        "about": asdict(about),
    }


def _library_versions() -> dict[str, str]:
    """Of the loaded libraries that name a network's weights."""
    return {name: str(sys.modules[name].__version__) for name in LIBRARIES if sys.modules.get(name)}


def write_tensors(path: Path, content: Mapping[str, Any]) -> None:
    with atomic_write(path) as partial, partial.open("wb") as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # torch hides a full disk behind its own error.
            raise (
                error.__context__ if isinstance(error.__context__, OSError) else OSError(str(error))
            ) from None


def checkpoint_content(predictor: Predictor, about: CheckpointMeta) -> dict[str, Any]:
    state = {
        key: value.cpu() if torch.is_tensor(value) else value for key, value in predictor.state_dict().items()
    }
    familiarity = predictor.familiarity and asdict(predictor.familiarity)
    return {"medcap": header(predictor, about), "state": state, "familiarity": familiarity}


def save_checkpoint(path: Path, predictor: Predictor, about: CheckpointMeta) -> None:
    write_tensors(path, checkpoint_content(predictor, about))


def add_familiarity(path: Path, familiarity: Familiarity) -> None:
    write_tensors(path, read_checkpoint(path) | {"familiarity": asdict(familiarity)})


def find_checkpoint(run: str | os.PathLike[str]) -> Path:
    """A checkpoint file, or an export's folder. A name on the hub is downloaded."""
    if is_hub_name(run):
        return download(run)
    path = Path(run).expanduser()
    if path.is_file():
        return path.parent if path.name in (CONFIG, WEIGHTS) and (path.parent / CONFIG).is_file() else path
    if not path.is_dir():
        raise MedcapError(f"There is no run folder or checkpoint file at {path}. Check the path.")
    if (path / BEST).is_file():
        return path / BEST
    if (path / "config.yaml").is_file():
        raise MedcapError(f"{path} has no {BEST} yet. Finish the run with: python -m medcap.train resume=RUN")
    if (path / CONFIG).is_file() or (path / WEIGHTS).is_file():
        return path
    raise MedcapError(f"{path} is not a run folder: it has no {BEST}. In a sweep, name one job's folder.")


def read_checkpoint(path: Path, *, tensors: bool = True) -> dict[str, Any]:
    """The content of a file or an export. With `tensors=False` no tensor's values are read."""
    content = read_export(path, tensors=tensors) if path.is_dir() else _read_file(path, tensors=tensors)
    head = content.get("medcap") if isinstance(content, dict) else None
    if not isinstance(head, dict) or not isinstance(head.get("format"), int):
        raise MedcapError(
            f"{path} is not a medcap checkpoint. For an encoder's weights, use encoder.weights=FILE."
        )
    if head["format"] > FORMAT_VERSION:
        raise MedcapError(
            f"{path} has format {head['format']}, from medcap {head.get('version')}, and this medcap "
            f"reads up to format {FORMAT_VERSION}. Upgrade medcap."
        )
    if path.is_dir():
        _check_export(path, head)
    return dict(content)


def _read_file(path: Path, *, tensors: bool) -> Any:
    try:
        _check_crcs(path)
        return torch.load(path, map_location="cpu" if tensors else "meta", weights_only=True)
    except PermissionError:
        raise
    except Exception as error:  # Damaged zips and pickles raise errors of every kind.
        if path.suffix.lower() == ".zip":
            raise MedcapError(f"{path} is a zip. Unzip it, and give the folder that it holds.") from error
        raise MedcapError(
            f"{path} is damaged, or holds more than tensors and plain values ({type(error).__name__}). "
            "Give a checkpoint that medcap.train wrote, or copy it again."
        ) from error


def _check_export(folder: Path, head: Mapping[str, Any]) -> None:
    """Its header is text that anyone can edit, and has no checksum. It must not name data for medcap to read."""
    with suppress(KeyError, TypeError, AttributeError):
        about, recipe, usual = CheckpointMeta(**head["about"]), head["recipe"], asdict(CheckpointMeta())
        typed = (isinstance(getattr(about, key), type(own)) for key, own in usual.items() if own is not None)
        is_anonymous = about.is_export and set(about.data) <= {"slices", "window"}
        if all(typed) and is_anonymous and recipe["task"] in get_args(Task) and recipe["model"]["_target_"]:
            return
    raise MedcapError(f"{folder / CONFIG} is not as medcap.export wrote it. Copy the export again.")


def _check_crcs(path: Path) -> None:
    """A checkpoint is a zip, whose checksums `torch.load` ignores."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            # `torch.serialization.set_crc32_options(False)` leaves them all at zero.
            if any(member.CRC for member in archive.infolist()) and (damaged := archive.testzip()):
                raise zipfile.BadZipFile(damaged)


def read_header(run: str | os.PathLike[str]) -> dict[str, Any]:
    """What `header` wrote, from a run folder, a checkpoint file or an export."""
    return dict(read_checkpoint(find_checkpoint(run), tensors=False)["medcap"])


def predictor_state(content: Mapping[str, Any]) -> dict[str, Any]:
    if "state" in content:
        return dict(content["state"])
    prefix = "predictor."
    return {
        key.removeprefix(prefix): value
        for key, value in content["state_dict"].items()
        if key.startswith(prefix)
    }


def load_checkpoint(
    run: str | os.PathLike[str], *, trust: bool = False, changes: Mapping[str, Any] | None = None
) -> tuple[Predictor, CheckpointMeta]:
    """Rebuild the saved predictor. `changes` replaces whole parts of its settings, such as the search."""
    path = find_checkpoint(run)
    content = read_checkpoint(path)
    try:
        recipe = {**content["medcap"]["recipe"], **(changes or {})}
        with torch.random.fork_rng(devices=[]):  # Loading a model leaves the caller's random numbers alone.
            predictor = Builder(trusted=trust, restoring=True).predictor(recipe)
        predictor.load_state_dict(predictor_state(content))
        predictor.familiarity = Familiarity.restore(content.get("familiarity"))
        about = CheckpointMeta(**content["medcap"]["about"])
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise MedcapError(_explain_misfit(path, content["medcap"], error)) from error
    return predictor.eval(), about


def _explain_misfit(path: Path, head: Mapping[str, Any], error: Exception) -> str:
    """Why an undamaged file does not load. Usually a library has changed a network since it was saved."""
    reason, now, saved = textwrap.shorten(str(error), 400), _library_versions(), head.get("libraries")
    if not isinstance(saved, dict):
        return (
            f"{path} does not fit the networks of {listing(f'{name} {now[name]}' for name in now)}: {reason}\n"
            "It does not record the versions that it was trained with. Install those, or train it again."
        )
    if not (changed := [name for name in now if saved.get(name, now[name]) != now[name]]):
        return f"{path} does not fit its own settings, so it was altered: {reason}"
    return (
        f"{path} was saved with {listing(f'{name} {saved[name]}' for name in changed)}, and does not fit the "
        f"networks of {listing(f'{name} {now[name]}' for name in changed)}: {reason}\nInstall the versions that "
        f"saved it, starting with: pip install {changed[0]}=={saved[changed[0]]}"
    )


def load_members(runs: Sequence[str], *, trust: bool) -> tuple[list[Predictor], frozenset[str]]:
    """An ensemble's members, and the short digests of all their training images."""
    loaded = [load_checkpoint(run, trust=trust) for run in runs]
    seen = frozenset(digest for _, about in loaded for digest in about.seen.split())
    return [predictor for predictor, _ in loaded], seen


__getattr__ = old_names(__name__)
