"""A base model: finding its exact revision, loading it without running its code, and keeping it out of checkpoints."""

import hashlib
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from medcap.errors import MedcapError, listing, require, suggest
from medcap.models.hub import failing_as, overflows_in_fp16, plain_config, quiet_transformers

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
_FOLDER = "sha256:"
_MODEL_FILES = (".bin", ".jinja", ".json", ".model", ".safetensors", ".txt")
_REMEDY = (
    "Check the name and the network, log in with `hf auth login` if the model is gated, or give its folder as "
    "decoder.name. A checkpoint of model=vlm needs this model too. A model's own code is never run."
)


class BaseModel(NamedTuple):
    """A published vision-language model, with frozen weights."""

    name: str
    """On the hub, or an absolute folder."""
    revision: str
    """The hub's commit, or a digest of the folder's files."""
    network: Any
    processor: Any


def load_base(name: str, revision: str | None, dtype: str, options: Mapping[str, Any]) -> BaseModel:
    """Load a vision-language model and its processor.

    Args:
        name: A model on the Hugging Face hub, or its folder.
        revision: A branch, tag or commit, or a folder's digest. None means the latest.
        dtype: `float32`, `bfloat16` or `float16`.
        options: Settings that replace the processor's own.

    Returns:
        The model, with the exact revision that was loaded.
    """
    if dtype not in DTYPES:
        raise MedcapError(f"decoder.dtype={dtype} is not a choice. Use auto, float32, bfloat16 or float16.")
    require("transformers", "vlm", "model=vlm")
    with quiet_transformers("model=vlm") as library:
        name, revision = _pinned(library, name, revision)
        source = {"trust_remote_code": False} | ({} if Path(name).is_dir() else {"revision": revision})
        config = _config(library, name, source)
        if dtype == "float16" and overflows_in_fp16(config):
            raise MedcapError(
                f"{name} overflows in fp16. Use trainer.precision=32 or bf16-mixed, and decoder.dtype=auto."
            )
        processor = _processor(library, name, source, options)
        with failing_as(f"Cannot get the weights of {name}", _REMEDY):
            network, report = library.AutoModelForImageTextToText.from_pretrained(
                name,
                config=config,
                dtype=DTYPES[dtype],
                output_loading_info=True,
                use_kernels=False,  # On a GPU, transformers would fetch code from the hub.
                **source,
            )
    if report["missing_keys"]:
        raise MedcapError(
            f"The weights of {name} lack {listing(sorted(report['missing_keys']), 3)}. Choose a whole model."
        )
    return BaseModel(name, revision, network.requires_grad_(False), processor)


def _pinned(library: Any, name: str, revision: str | None) -> tuple[str, str]:
    if (folder := Path(name).expanduser()).is_dir():
        found = _FOLDER + _folder_digest(folder)
        if revision not in (None, found):
            raise MedcapError(
                f"The files in {folder} are not those of revision {revision}. For a checkpoint, restore the "
                "folder as it was in training. For a new run, leave decoder.revision out."
            )
        return str(folder.absolute()), found
    if (revision or "").startswith(_FOLDER):
        raise MedcapError(
            f"This checkpoint needs its base model, and there is no folder {name}. Put it back, or a link to it."
        )
    with failing_as(f"Cannot read the vision-language model '{name}'", _REMEDY):
        # The hub's cache keeps each commit's files in a folder of its name.
        return name, Path(library.utils.cached_file(name, "config.json", revision=revision)).parent.name


def _folder_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix in _MODEL_FILES and path.is_file():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


def _config(library: Any, name: str, source: Mapping[str, Any]) -> Any:
    with failing_as(f"Cannot read the vision-language model '{name}'", _REMEDY):
        stored = library.AutoConfig.from_pretrained(name, **source)
    kind = library.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING.get(type(stored), None)
    if kind is None or stored.is_encoder_decoder:
        raise MedcapError(
            f"{name} is a {stored.model_type} model, not a chat model that reads images. "
            "Choose one such as decoder.name=HuggingFaceTB/SmolVLM-256M-Instruct."
        )
    if getattr(stored, "quantization_config", None):
        raise MedcapError(f"The weights of {name} are quantized. Choose the model that they were made from.")
    if "mm_encoder_outputs" not in inspect.signature(kind.forward).parameters:
        raise MedcapError(
            f"In transformers {library.__version__}, a {stored.model_type} model cannot take stored image "
            "features. Upgrade transformers, or choose another decoder.name."
        )
    return type(stored).from_dict(plain_config(stored.to_dict()))


def _processor(library: Any, name: str, source: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
    with failing_as(f"Cannot read the processor of {name}", _REMEDY):
        processor = library.AutoProcessor.from_pretrained(name, **source)
    if not (hasattr(processor, "image_processor") and getattr(processor, "chat_template", None)):
        raise MedcapError(
            f"{name} has no processor with a chat template. Choose its instruction-tuned version, or save its "
            "processor beside it with save_pretrained."
        )
    if not options:
        return processor
    settings = plain_config({**processor.to_dict(), **processor.image_processor.to_dict()})
    known = {key for key in settings if "processor" not in key and "template" not in key}
    for key in options.keys() - known:
        raise MedcapError(f"The processor of {name} has no setting '{key}'. {suggest(key, known)}")
    with failing_as("encoder.processor is not valid", "Give values like those in the model's own files."):
        return library.AutoProcessor.from_pretrained(name, **source, **options)


def leave_network_unsaved(module: nn.Module) -> None:
    """Keep `module.network` out of `state_dict`, and have `load_state_dict` leave it as it is."""
    module.register_state_dict_post_hook(_drop)
    module.register_load_state_dict_pre_hook(_fill)


def _drop(module: nn.Module, state: dict[str, Any], prefix: str, metadata: object) -> None:
    for key in [key for key in state if key.startswith(f"{prefix}network.")]:
        del state[key]


def _fill(module: nn.Module, state: dict[str, Any], prefix: str, *unused: object) -> None:
    """Each tensor is loaded from itself, which copies nothing."""
    state.update(module.get_submodule("network").state_dict(prefix=f"{prefix}network."))
