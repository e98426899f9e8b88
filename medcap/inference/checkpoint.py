"""medcap's checkpoint format: tensors and plain values, enough to predict with no data and no network."""

import hashlib
import json
import os
import sys
import textwrap
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, get_args

import torch

from medcap import __version__
from medcap.contracts import Answer, Task, Unit
from medcap.data import PUBLIC_SOURCES
from medcap.errors import MedcapError, listing
from medcap.formats.atomic import atomic_write
from medcap.formats.hub_names import HUB_PREFIX, is_hub_name, is_on_hub
from medcap.inference.builder import Builder
from medcap.inference.exported import CONFIG, WEIGHTS, download, read_export, recall_provenance
from medcap.inference.familiarity import Familiarity
from medcap.inference.predictors.base import Predictor
from medcap.inference.provenance import Cases, Provenance
from medcap.scoring import ScoreRules
from medcap.text.claims import Vocabulary

FORMAT_VERSION = 3
BEST = Path("checkpoints", "best.ckpt")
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
    """What training went without, under the keys of `metrics.json`."""
    is_export: bool = False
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

    @classmethod
    def read(cls, header: Mapping[str, Any]) -> "CheckpointMeta":
        """From what `read_header` gives."""
        about = header["about"]
        return cls(**{**about, "provenance": Provenance.read(about["provenance"])})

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
    """A checkpoint file, or an export's folder. Only a name that starts with `hf:` is downloaded."""
    if is_on_hub(run):
        return download(run)
    path = Path(run).expanduser()
    if path.is_file():
        return path.parent if path.name in (CONFIG, WEIGHTS) and (path.parent / CONFIG).is_file() else path
    if not path.is_dir():
        hint = f" For a model on the hub, give {HUB_PREFIX}{path.as_posix()}." * is_hub_name(path.as_posix())
        raise MedcapError(f"There is no run folder or checkpoint file at {path}. Check the path.{hint}")
    if (path / "config.yaml").is_file() and not all((path / own).is_file() for own in (BEST, "metrics.json")):
        so_far = f" To use its best epoch so far, name the file: {path / BEST}" * (path / BEST).is_file()
        raise MedcapError(
            f"{path} has not finished. Go on with: python -m medcap.train resume={path}\n{so_far.strip()}".strip()
        )
    if (path / BEST).is_file():
        return path / BEST
    if (path / CONFIG).is_file() or (path / WEIGHTS).is_file():
        return path
    raise MedcapError(f"{path} is not a run folder: it has no {BEST}. In a sweep, name one job's folder.")


def model_digest(checkpoint: Path, predictor: Predictor) -> str:
    """Names one model: its file, and the search that it was loaded with. An export's config covers its weights."""
    with (checkpoint / CONFIG if checkpoint.is_dir() else checkpoint).open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(json.dumps(predictor.recipe.get("search"), sort_keys=True).encode())
    return digest.hexdigest()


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
    if head["format"] < 3:
        with suppress(
            KeyError, TypeError, AttributeError
        ):  # A header that is not whole is reported as it is used.
            head["about"] = _with_provenance(head["about"])
    if path.is_dir():
        _check_export(path, head)
        head["about"]["provenance"] = recall_provenance(path) or head["about"]["provenance"]
    return dict(content)


def _with_provenance(about: Mapping[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 kept digests of the training files in `seen`, and of each patient's one name in `groups`."""
    rest = dict(about)
    images, lines, source = (
        rest.pop("seen", ""),
        rest.pop("groups", "").splitlines(),
        rest["data"].get("_target_"),
    )
    named = [line for line in lines if line.startswith("v1 ")]
    public = source in PUBLIC_SOURCES or rest["synthetic"]
    provenance = Provenance(
        Cases(images, "\n".join(named)),
        images=len(images.split()),
        patients=max((line.count(" ") - 1 for line in named), default=0),
        runs=max(len(lines), 1),
        complete="unrecorded" not in lines,
        public=public,
        common_words=public,
    )
    return rest | {"provenance": asdict(provenance), "is_export": not (provenance.complete or source)}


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
        about, recipe, usual = CheckpointMeta.read(head), head["recipe"], vars(CheckpointMeta())
        typed = (isinstance(getattr(about, key), type(own)) for key, own in usual.items() if own is not None)
        is_anonymous = about.is_export and set(about.data) <= {"slices", "window"}
        is_anonymous &= about.provenance == about.provenance.anonymous()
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
        about = CheckpointMeta.read(content["medcap"])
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
