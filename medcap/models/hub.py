"""Helpers for loading pretrained models, from a hub or from a file."""

import copy
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from medcap.errors import MedcapError, require

_ABOUT_THE_FILE = {"architectures", "dtype", "torch_dtype", "id2label", "label2id", "transformers_version"}
_FETCHES_CODE = {"auto_map", "custom_pipelines", "quantization_config"}
WEIGHTS_REMEDY = (
    "Check the name and the network, give a file with encoder.weights=FILE, choose another encoder=, "
    "or ask for random weights with encoder.pretrained=false."
)
_ACCESS_REMEDY = (
    "The hub refused access. If the model is gated or private, accept its terms on its Hugging Face page, "
    "then log in with `hf auth login` or set HF_TOKEN."
)


@contextmanager
def failing_as(failure: str, remedy: str) -> Iterator[None]:
    """Turn any error into a `MedcapError`. The hub client raises many kinds, which vary by version.

    Args:
        failure: What could not be done. The error's first line follows it.
        remedy: What the user can do.
    """
    try:
        yield
    except Exception as error:
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        access = f"{_ACCESS_REMEDY}\n" if _is_denied(error) else ""
        raise MedcapError(f"{failure}: {reason}\n{access}{remedy}") from error


def _is_denied(error: BaseException | None) -> bool:
    """Whether the hub answered 401 or 403. Each library wraps that answer in errors of its own."""
    seen = []
    while error is not None and error not in seen:
        if getattr(getattr(error, "response", None), "status_code", None) in (401, 403):
            return True
        seen.append(error)
        error = error.__cause__ or error.__context__
    return False


def read_weights(path: str) -> dict[str, Any]:
    """Read a file of weights, without running any code in it.

    Args:
        path: A safetensors file, or a state dict that `torch.save` wrote.

    Returns:
        The tensors by name.
    """
    import timm

    if not Path(path).is_file():
        raise MedcapError(f"encoder.weights: there is no file {path}. A model's folder goes in encoder.name.")
    try:
        return dict(timm.models.load_state_dict(path, weights_only=True))
    except Exception as error:  # Pickle and safetensors each have their own errors.
        raise MedcapError(
            f"Cannot read {path} as weights ({type(error).__name__}). "
            "Give a .safetensors file, or a state dict that torch.save wrote."
        ) from error


@contextmanager
def quiet_transformers(purpose: str) -> Iterator[Any]:
    """Import `transformers`, and silence its progress bars and loading reports. Callers check what was loaded.

    Args:
        purpose: What needs the library, for the message if it is not installed.

    Yields:
        The module `transformers`.
    """
    library = require("transformers", "hf", purpose)
    logging = library.utils.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield library
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def accept_older_weights(network: nn.Module) -> None:
    """Let `load_state_dict` take the weights of a transformers model as an older version named and split them."""
    network.register_load_state_dict_pre_hook(_convert_weights)


def with_current_names(target: nn.Module, state: Mapping[str, Any]) -> dict[str, Any]:
    """Rename stored weights as `load_state_dict` would, so that they can be compared with a module's beforehand.

    Args:
        target: A module that may contain transformers models.
        state: Its state dict, perhaps from an older version of transformers.

    Returns:
        A copy of `state` with the installed version's names.
    """
    converted = dict(state)
    for name, module in target.named_modules():
        if hasattr(module, "from_pretrained") and hasattr(module, "base_model_prefix"):
            _convert_weights(module, converted, f"{name}.")
    return converted


def _convert_weights(network: Any, state: dict[str, Any], prefix: str, *unused: object) -> None:
    """`from_pretrained` knows the library's own renamings. What it cannot place is left, for the caller to refuse."""
    wanted = network.state_dict().keys()
    stored = {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
    if not stored or stored.keys() == wanted:
        return
    config = copy.deepcopy(network.config)
    if network.can_generate():  # Its token tables were cut down to the codec's.
        config.vocab_size, config.pad_token_id = len(network.get_input_embeddings().weight), None
    with quiet_transformers("This checkpoint"), torch.random.fork_rng(devices=[]):
        loaded, report = type(network).from_pretrained(
            None,
            config=config,
            state_dict=dict(stored),
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            use_kernels=False,
        )
    if not (report["unexpected_keys"] or report["mismatched_keys"] or wanted & set(report["missing_keys"])):
        for key in stored:
            del state[prefix + key]
        state.update((prefix + key, value) for key, value in loaded.state_dict().items() if key in wanted)


def plain_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """A model's architecture as plain values, less whatever could make the library fetch or run code.

    An `attn_implementation`, for one, may name a kernel on the hub.
    """

    def kept(node: dict[str, Any]) -> dict[str, Any]:
        return {
            key: value
            for key, value in node.items()
            if key not in _ABOUT_THE_FILE | _FETCHES_CODE
            and not key.startswith("_")
            and "implementation" not in key
        }

    return dict(json.loads(json.dumps(dict(config), default=str), object_hook=kept))


def overflows_in_fp16(config: object) -> bool:
    """Whether it is the transformers config of a Gemma 3 model, such as MedGemma, whose activations pass 65,504."""
    return str(getattr(config, "model_type", "")).startswith("gemma3")
