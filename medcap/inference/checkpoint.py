"""medcap's checkpoint format: tensors and plain values, enough to predict with no data and no network."""

import hashlib
import json
import os
import sys
import textwrap
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from medcap.contracts import VIEW_KEYS, Answer, Task, Unit
from medcap.data.kept_table import with_kept_copy
from medcap.errors import MedcapError, listing
from medcap.formats.atomic import atomic_write
from medcap.formats.hub_names import HUB_PREFIX, is_hub_name, is_on_hub
from medcap.inference.builder import Builder
from medcap.inference.exported import CONFIG, WEIGHTS, download, read_export, recall_provenance
from medcap.inference.familiarity import Familiarity
from medcap.inference.migrations import upgraded
from medcap.inference.predictor import Predictor
from medcap.inference.provenance import Provenance
from medcap.scoring import ScoreRules
from medcap.targets import TASKS, Targets, restore_columns
from medcap.text.claims import Vocabulary
from medcap.version import __version__

FORMAT_VERSION = 3
BEST = Path("checkpoints", "best.ckpt")
_PREDICTOR = "predictor."
LIBRARIES = ("transformers", "timm", "torch")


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
    provenance: Provenance = field(default_factory=Provenance)
    seen_validation: list[int] = field(default_factory=list)
    """The places in the validation split that an earlier model had seen, and that therefore chose nothing."""
    left_out: dict[str, Any] = field(default_factory=dict)
    """What training went without, such as files or checked labels, under the keys of `metrics.json`."""
    is_export: bool = False
    epoch: int | None = None
    phase: str | None = None
    task: Task = "concepts"
    columns: list[dict[str, Any]] = field(default_factory=list)
    """The further columns that it predicts, as `ColumnTarget.stored` gives them."""
    has_labels: bool = True
    """False for a model that predicts those columns alone."""
    labels: list[str] = field(default_factory=list)
    """The concepts that the model can predict. It is empty when they were not recorded."""
    unit: Unit = "file"
    """What a training record was."""
    folder_height: int = 1
    """As in `Corpus`, so that `predict` takes the same level of folders."""

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> "CheckpointMeta":
        return cls(**{**stored, "provenance": Provenance.read(stored["provenance"])})

    def targets(self, device: str | None = None) -> Targets:
        """What the model predicts, under its run's rules. `device` is where a score's own model runs."""
        main = TASKS[self.task](self.skip_empty, self.rules(device), self.labels, self.concept_names)
        return Targets(main, restore_columns(self.columns), self.has_labels)

    def rules(self, device: str | None = None) -> ScoreRules:
        """The rules that this model's run was scored by."""
        vocabulary = Vocabulary(self.claim_vocabulary) if self.claim_vocabulary else None
        return ScoreRules(bertscore_model=self.bertscore_model, device=device, claim_vocabulary=vocabulary)


@dataclass(frozen=True)
class Checkpoint:
    """A model as it is stored: in `best.ckpt`, in Lightning's `last.ckpt`, or in an export's folder.

    This class alone knows the stored keys. It opens every earlier format, and shows it as today's.
    """

    content: Mapping[str, Any]
    path: Path = Path()

    @classmethod
    def open(cls, run: str | os.PathLike[str], *, tensors: bool = True) -> "Checkpoint":
        """Read a checkpoint, and run none of its code.

        Args:
            run: A run folder, a checkpoint file, an export, or `hf:OWNER/NAME`.
            tensors: False reads no tensor's values, which is much faster.
        """
        path = find_checkpoint(run)
        content = read_export(path, tensors=tensors) if path.is_dir() else _read_file(path, tensors=tensors)
        header = content.get("medcap") if isinstance(content, dict) else None
        if not isinstance(header, dict) or not isinstance(header.get("format"), int):
            raise MedcapError(
                f"{path} is not a medcap checkpoint. For an encoder's weights, use encoder.weights=FILE."
            )
        if header["format"] > FORMAT_VERSION:
            raise MedcapError(
                f"{path} has format {header['format']}, from medcap {header.get('version')}, and this medcap "
                f"reads up to format {FORMAT_VERSION}. Upgrade medcap."
            )
        with suppress(KeyError, TypeError, AttributeError):  # A broken header is reported where it is used.
            header = upgraded(header)
        if path.is_dir():
            _check_export(path, header)
            header["about"]["provenance"] = recall_provenance(path) or header["about"]["provenance"]
        return cls({**content, "medcap": header}, path)

    @classmethod
    def peek(cls, run: str | os.PathLike[str]) -> "Checkpoint":
        """Open a checkpoint as `open` does, but without reading its weights."""
        return cls.open(run, tensors=False)

    @classmethod
    def of(cls, predictor: Predictor, about: CheckpointMeta) -> "Checkpoint":
        familiarity = predictor.familiarity and asdict(predictor.familiarity)
        state = _on_cpu(predictor.state_dict())
        return cls({**stored_header(predictor, about), "state": state, "familiarity": familiarity})

    def without_optimiser(self) -> "Checkpoint":
        """A copy of one of Lightning's checkpoints that has only medcap's header and the weights."""
        states = {"state": _on_cpu(self.state), "module_state": _on_cpu(self.module_state)}
        return Checkpoint({"medcap": self.content["medcap"], **states})

    @property
    def scores(self) -> Mapping[str, Mapping[str, Any]]:
        """An export's scores on its run's own data, as `metrics.json` has them. A run keeps its own in its folder."""
        return dict(self.content.get("scores", {}))

    def with_scores(self, scores: Mapping[str, Mapping[str, Any]]) -> "Checkpoint":
        return Checkpoint({**self.content, "scores": dict(scores)}, self.path)

    def with_familiarity(self, familiarity: Familiarity) -> "Checkpoint":
        return Checkpoint({**self.content, "familiarity": asdict(familiarity)}, self.path)

    def save(self, path: Path) -> None:
        """Write the whole file, or nothing."""
        with atomic_write(path) as partial, partial.open("wb") as file:
            try:
                torch.save(self.content, file)
            except RuntimeError as error:  # torch hides a full disk behind its own error.
                raise (
                    error.__context__ if isinstance(error.__context__, OSError) else OSError(str(error))
                ) from None

    @property
    def format(self) -> int:
        """The format that it was written in."""
        return int(self.content["medcap"]["format"])

    @property
    def recipe(self) -> dict[str, Any]:
        """The settings that build the predictor: `task`, `model` and each part."""
        return dict(self.content["medcap"]["recipe"])

    @cached_property
    def about(self) -> CheckpointMeta:
        about = CheckpointMeta.read(self.content["medcap"]["about"])
        return replace(about, data=with_kept_copy(about.data, self.path.absolute().parent.parent))

    @property
    def state(self) -> dict[str, Any]:
        """The predictor's `state_dict`."""
        if "state" in self.content:
            return dict(self.content["state"])
        stored = self.content["state_dict"].items()
        return {key.removeprefix(_PREDICTOR): value for key, value in stored if key.startswith(_PREDICTOR)}

    @property
    def module_state(self) -> dict[str, Any]:
        """The weights that only training uses, such as a loss's."""
        stored = self.content.get("module_state") or self.content.get("state_dict", {})
        return {key: value for key, value in stored.items() if not key.startswith(_PREDICTOR)}

    @property
    def progress(self) -> dict[str, Any]:
        """How far training had come. Only Lightning's checkpoints have it."""
        return dict(self.content["progress"])

    def callback_state(self, name: str) -> dict[str, Any]:
        return dict(self.content["callbacks"].get(name, {}))

    def predictor(self, *, trust: bool = False, changes: Mapping[str, Any] | None = None) -> Predictor:
        """Build the saved predictor, with its weights.

        Args:
            trust: Whether it may build classes from outside medcap, which runs their code.
            changes: Whole parts of the recipe to replace, such as the search.
        """
        try:
            with torch.random.fork_rng(
                devices=[]
            ):  # Loading a model leaves the caller's random numbers alone.
                predictor = Builder(trusted=trust, restoring=True).predictor(
                    {**self.recipe, **(changes or {})}
                )
            predictor.load_state_dict(self.state)
            predictor.familiarity = Familiarity.restore(self.content.get("familiarity"))
            self.about.targets()
        except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            raise MedcapError(_explain_misfit(self.path, self.content["medcap"], error)) from error
        return predictor.eval()

    def digest(self, predictor: Predictor) -> str:
        """A hash that identifies a model by its file and by the search that it was loaded with.

        For an export the file is its config, which covers its weights.
        """
        with (self.path / CONFIG if self.path.is_dir() else self.path).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digest.update(json.dumps(predictor.recipe.get("search"), sort_keys=True).encode())
        return digest.hexdigest()


def stored_header(predictor: Predictor, about: CheckpointMeta) -> dict[str, Any]:
    """The entry that makes a dictionary a medcap checkpoint. A LightningModule adds it to Lightning's own."""
    versions = {"format": FORMAT_VERSION, "version": __version__, "libraries": _library_versions()}
    about = replace(about, task=predictor.task)
    return {"medcap": {**versions, "recipe": predictor.recipe, "about": asdict(about)}}


def _on_cpu(state: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value.cpu() if torch.is_tensor(value) else value for key, value in state.items()}


def _library_versions() -> dict[str, str]:
    """The version of each loaded library that decides the names of a network's weights."""
    return {name: str(sys.modules[name].__version__) for name in LIBRARIES if sys.modules.get(name)}


def find_checkpoint(run: str | os.PathLike[str]) -> Path:
    """A checkpoint file, or an export's folder. Only a name that starts with `hf:` is downloaded."""
    if is_on_hub(run):
        return download(run)
    path = Path(run).expanduser()
    if path.is_file():
        return path.parent if path.name in (CONFIG, WEIGHTS) and (path.parent / CONFIG).is_file() else path
    if not path.is_dir():
        hint = f" For a model on the hub, give {HUB_PREFIX}{path.as_posix()}." * is_hub_name(path.as_posix())
        raise MedcapError(f"There is no run folder or checkpoint file at {path}. Check the path.{hint}")
    if (path / "config.yaml").is_file() and not all(
        (path / name).is_file() for name in (BEST, "metrics.json")
    ):
        so_far = f" To use its best epoch so far, name the file: {path / BEST}" * (path / BEST).is_file()
        raise MedcapError(
            f"{path} has not finished. Go on with: python -m medcap.train resume={path}\n{so_far.strip()}".strip()
        )
    if (path / BEST).is_file():
        return path / BEST
    if (path / CONFIG).is_file() or (path / WEIGHTS).is_file():
        return path
    raise MedcapError(f"{path} is not a run folder: it has no {BEST}. In a sweep, name one job's folder.")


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
    """Refuse an export whose header is malformed, or is not anonymous.

    The header is text that anyone can edit, and has no checksum. It must not name data for medcap to read.
    """
    with suppress(KeyError, TypeError, AttributeError):
        about, recipe, usual = CheckpointMeta.read(head["about"]), head["recipe"], vars(CheckpointMeta())
        typed = (
            isinstance(getattr(about, key), type(default))
            for key, default in usual.items()
            if default is not None
        )
        is_anonymous = about.is_export and set(about.data) <= set(VIEW_KEYS)
        is_anonymous &= about.provenance == about.provenance.anonymous()
        if (
            all(typed)
            and is_anonymous
            and TASKS[about.task] is TASKS[recipe["task"]]
            and recipe["model"]["_target_"]
        ):
            return
    raise MedcapError(f"{folder / CONFIG} is not as medcap.export wrote it. Copy the export again.")


def _check_crcs(path: Path) -> None:
    """Raise if a checkpoint is damaged. It is a zip, whose checksums `torch.load` ignores."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            # `torch.serialization.set_crc32_options(False)` leaves them all at zero.
            if any(member.CRC for member in archive.infolist()) and (damaged := archive.testzip()):
                raise zipfile.BadZipFile(damaged)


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
