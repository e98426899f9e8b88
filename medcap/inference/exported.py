"""The export format: a checkpoint as safetensors and JSON, in a folder or on the Hugging Face hub."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.torch

from medcap.data.cache_home import cache_home
from medcap.errors import MedcapError
from medcap.formats.atomic import write_json
from medcap.formats.hub_names import HUB_PREFIX, is_hub_name
from medcap.inference.packing import Packer, unpack
from medcap.models.hub import failing_as
from medcap.permissions import make_private_folder

EXPORT_FORMAT = 1
CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
_FORMAT_KEY = "medcap_export_format"


def export_files(content: Mapping[str, Any]) -> dict[str, bytes]:
    """A checkpoint's content as files, by name. All its text is in `CONFIG`, where it can be read and searched."""
    packer = Packer()
    config = {
        key: packer.pack(content[key], "" if key == "state" else key)
        for key in ("medcap", "familiarity", "state")
    }
    weights = safetensors.torch.save(packer.tensors, {"format": "pt"})
    config = {_FORMAT_KEY: EXPORT_FORMAT, "weights_sha256": hashlib.sha256(weights).hexdigest(), **config}
    text = json.dumps(config, indent=1, ensure_ascii=False, allow_nan=False) + "\n"
    return {WEIGHTS: weights, CONFIG: text.encode(errors="backslashreplace")}


def read_export(folder: Path, *, tensors: bool = True) -> dict[str, Any]:
    """The content, as a checkpoint has it. With `tensors=False` it is the header alone."""
    config = _read_config(folder / CONFIG, str(folder))
    if tensors:
        _check_weights(folder / WEIGHTS, config.get("weights_sha256"))
    try:
        stored = safetensors.torch.load_file(folder / WEIGHTS) if tensors else {}
        keys = ("medcap", "familiarity", "state") if tensors else ("medcap",)
        return {key: unpack(config[key], stored, folder) for key in keys}
    except (KeyError, TypeError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        raise MedcapError(
            f"{folder} is damaged: its {CONFIG} does not describe its weights ({type(error).__name__}). "
            "Copy the export again."
        ) from error


def download(name: str | os.PathLike[str]) -> Path:
    """The folder of `hf:OWNER/NAME[@REVISION]` in the hub's cache. Only an export's weights are fetched."""
    from huggingface_hub import constants, hf_hub_download

    constants.HF_HUB_DISABLE_TELEMETRY = True
    if not is_hub_name(plain := Path(name).as_posix().removeprefix(HUB_PREFIX)):
        raise MedcapError(
            f"{name} is not the name of a model on the hub. Give {HUB_PREFIX}OWNER/NAME[@REVISION]."
        )
    repository, _, revision = plain.partition("@")

    def fetch(file: str, revision: str | None) -> Path:
        with failing_as(f"The hub gave no {file} for {name}", "Check OWNER/NAME@REVISION and the network."):
            return Path(hf_hub_download(repository, file, revision=revision))

    _read_config(config := fetch(CONFIG, revision or None), f"{repository} on the hub")
    return fetch(WEIGHTS, config.parent.name).parent  # The cache names that folder after its commit.


def remember_provenance(config: bytes, provenance: Mapping[str, Any]) -> None:
    """Keep in the cache what an export leaves out, so that its maker can still check data against it."""
    with suppress(OSError, MedcapError):
        make_private_folder((note := _note(config)).parent)
        write_json(note, provenance)


def recall_provenance(folder: Path) -> Any:
    """What `remember_provenance` kept for this export, or None."""
    with suppress(OSError, ValueError):
        return json.loads(_note((folder / CONFIG).read_bytes()).read_bytes())
    return None


def _note(config: bytes) -> Path:
    return cache_home() / "exports" / f"v1-{hashlib.sha256(config).hexdigest()[:32]}.json"


def _read_config(path: Path, source: str) -> dict[str, Any]:
    try:
        config = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError, RecursionError) as error:
        raise MedcapError(
            f"The {CONFIG} of {source} is missing or damaged. Copy the export again."
        ) from error
    if not isinstance(config, dict) or not isinstance(config.get(_FORMAT_KEY), int):
        raise MedcapError(
            f"{source} is not a run folder, nor one that medcap.export wrote. "
            "To train on a pretrained model, give it as encoder.name or decoder.name."
        )
    if config[_FORMAT_KEY] > EXPORT_FORMAT:
        raise MedcapError(
            f"{source} has export format {config[_FORMAT_KEY]}, and this medcap reads up to format "
            f"{EXPORT_FORMAT}. Upgrade medcap."
        )
    return config


def _check_weights(path: Path, digest: object) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == digest:
                return
    raise MedcapError(
        f"{path} is missing, damaged or from another export. Copy the export again. "
        "In a git clone, run `git lfs pull`."
    )
