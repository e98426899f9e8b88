"""The image tower of an OpenCLIP model as an encoder, found on the hub, in a folder or in the library."""

import importlib
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from medcap.errors import MedcapError, listing, require, suggest
from medcap.models.encoders.base import Encoder, channel_values, fixed_initialisation
from medcap.models.hub import WEIGHTS_REMEDY, failing_as, plain_config, read_weights
from medcap.models.limits import LARGEST_IMAGE, check_sizes

log = logging.getLogger(__name__)
_LEAST_TEXT_TOWER = {"context_length": 1, "vocab_size": 1, "width": 1, "heads": 1, "layers": 1}
"""The library builds towers only in pairs. A model's real text tower is large, and may need a download of its own."""
_OTHER_WEIGHTS = (
    "Choose the encoder that these weights belong to, with encoder=open_clip in place of a preset, "
    "and an encoder.image_size of at least one patch."
)
_LEFT_OUT = {
    "timm_model_pretrained",  # It downloads ImageNet's weights.
    "patch_dropout",  # It leaves holes in the grid.
    "output_tokens",
}
_HUB = "hf-hub:"
_CONFIG_FILE = "open_clip_config.json"
_WEIGHTS_FILES = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")


class OpenClipEncoder(Encoder):
    """An OpenCLIP model's image tower. `pooled` is the image's embedding, and `mean` is the grid's mean.

    Args:
        name: `hf-hub:OWNER/MODEL`, a folder, or one of the library's architectures.
        pretrained: Whether to load its weights. Otherwise they are random.
        tag: For one of the library's architectures, which published weights to take.
        weights: A file to load in their place.
        image_size: As in `Encoder`. None means the model's own.
        resize: As in `Encoder`.
        mean: As in `Encoder`. None means the model's own.
        std: Likewise.
        config: The architecture, as a checkpoint saves it. With it, `mean` and `std`, `name` only gives the
            weights.
        quantize: As in `Encoder`.
        stretch: As in `Encoder`.
    """

    looked_up = ("config", "mean", "std")

    def __init__(
        self,
        name: str,
        pretrained: bool,
        tag: str | None = None,
        weights: str | None = None,
        image_size: int | None = None,
        resize: int | None = None,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        config: dict[str, Any] | None = None,
        quantize: str | None = None,
        stretch: bool = True,
    ) -> None:
        check_sizes("encoder", LARGEST_IMAGE, image_size=image_size, resize=resize)  # Before any download.
        library: Any = require("open_clip", "open_clip", "An OpenCLIP encoder, such as encoder=biomedclip,")
        _check_tag(library, name, tag)
        if config is not None and tag is not None:
            raise MedcapError(
                f"This preset has an architecture of its own. For {name}, use encoder=open_clip."
            )
        if config is None or mean is None or std is None:
            published, card = find_settings(library, name, tag)
            config = published if config is None else config
            if weights is not None and not card and mean is None and std is None:
                log.warning(
                    "%s does not say how its images were normalised, so OpenAI CLIP's mean and std are used. "
                    "If its model card has others, set encoder.mean and encoder.std.",
                    weights,
                )
            mean = (card.get("mean") or library.OPENAI_DATASET_MEAN) if mean is None else mean
            std = (card.get("std") or library.OPENAI_DATASET_STD) if std is None else std
        config = _image_tower_config(library, name, config)
        image_size = image_size or config["vision_cfg"]["image_size"]
        mean, std = channel_values(mean, std)
        super().__init__(image_size, mean, std, resize, quantize, stretch)
        if weights is None and pretrained:
            weights = _find_weights(library, name, tag)
        with fixed_initialisation():
            self.network: Any = _create(library, name, config, image_size, weights)
        self.stage_ends = [f"network.{block}" for block in _blocks(self.network)]
        self.identity = f"open_clip {json.dumps(config, sort_keys=True)}"
        self._saved = {"config": config, "tag": None, "image_size": image_size, "mean": mean, "std": std}
        # CoCa's last norm comes after its attention pooling, and does not fit the patches.
        self._norms_grid = not config["vision_cfg"].get("attentional_pool")

    def saved_settings(self) -> dict[str, Any]:
        """The arguments with which a checkpoint rebuilds it offline."""
        return self._saved

    def extract(self, pixels: Tensor) -> dict[str, Tensor]:
        found = self.network.forward_intermediates(
            pixels, indices=1, normalize_intermediates=self._norms_grid
        )
        grid = found["image_intermediates"][-1].permute(0, 2, 3, 1)
        return {"grid": grid, "pooled": found["image_features"], "mean": grid.mean((1, 2))}

    def stage_parameters(self) -> dict[str, list[nn.Parameter]]:
        """OpenCLIP's own ViT keeps its output projection beside its input embeddings. It belongs to the last stage."""
        stages = super().stage_parameters()
        if isinstance(projection := getattr(self.network, "proj", None), nn.Parameter):
            stages = {name: [p for p in group if p is not projection] for name, group in stages.items()}
            stages[next(reversed(stages))].append(projection)
        return stages


def _image_tower_config(library: Any, name: str, config: Mapping[str, Any]) -> dict[str, Any]:
    """The image tower's architecture as plain values, less whatever could make a library read or fetch a file."""
    import timm

    if (
        not isinstance(config.get("vision_cfg"), Mapping)
        or "embed_dim" not in config
        or "genlip_cfg" in config
    ):
        raise MedcapError(f"{name} has no image tower of its own. Choose a CLIP-style model.")
    vision = {key: value for key, value in plain_config(config["vision_cfg"]).items() if key not in _LEFT_OUT}
    trunk = vision.get("timm_model_name")
    if trunk and not timm.is_model(str(trunk)):
        raise MedcapError(f"{name} is built on '{trunk}', which is not a network of timm. Upgrade timm.")
    if "checkpoint_path" in (vision.get("timm_model_kwargs") or ()):
        raise MedcapError(
            f"The settings of {name} name a checkpoint_path. Remove it, and give encoder.weights."
        )
    size = vision.get("image_size", library.CLIPVisionCfg().image_size)
    side = size[0] if isinstance(size, list) and size == size[:1] * 2 and size else size
    if not isinstance(side, int):
        raise MedcapError(f"{name} takes images of {size} px. Choose a model that takes square images.")
    return {
        "embed_dim": config["embed_dim"],
        "quick_gelu": bool(config.get("quick_gelu")),
        "vision_cfg": vision | {"image_size": side},
    }


def _create(library: Any, name: str, config: Mapping[str, Any], image_size: int, weights: str | None) -> Any:
    sized = {**config, "vision_cfg": config["vision_cfg"] | {"image_size": image_size}}
    with failing_as(f"Cannot build {name}", "Upgrade open-clip-torch and timm, or choose another model."):
        model = library.CustomTextCLIP(**sized, text_cfg=_LEAST_TEXT_TOWER)
    if weights is not None:
        _load_weights(model, name, weights)
    # A timm tower is built at its own size, and resamples its position embeddings afterwards.
    resample = getattr(getattr(model.visual, "trunk", None), "set_input_size", None)
    if resample and image_size != config["vision_cfg"]["image_size"]:
        with failing_as(f"{name} cannot take images of {image_size} px", "Set encoder.image_size=null."):
            resample((image_size, image_size))
    return model.visual


def _load_weights(model: Any, name: str, path: str) -> None:
    """Load the image tower from a whole model's file, or from one that holds the tower alone."""
    state, remedy = read_weights(path), _OTHER_WEIGHTS
    if not any(key.startswith("visual.") for key in state):
        state = {f"visual.{key}": value for key, value in state.items()}
    with failing_as(f"{path} does not fit {name}", remedy):
        importlib.import_module("open_clip.model").resize_pos_embed(state, model)
    state = {
        key.removeprefix("visual."): tensor for key, tensor in state.items() if key.startswith("visual.")
    }
    wanted = model.visual.state_dict()
    lacking = [
        key for key, tensor in wanted.items() if getattr(state.get(key), "shape", None) != tensor.shape
    ]
    spare = [key for key in state if key not in wanted]
    for fault, keys in (("lacks", lacking), ("also has", spare)):
        if keys := [key for key in keys if not key.endswith("num_batches_tracked")]:
            raise MedcapError(f"{path} does not fit {name}: it {fault} {listing(keys, 3)}. {remedy}")
    model.visual.load_state_dict(state, strict=False)


def _blocks(tower: Any) -> list[str]:
    """The names of the tower's blocks, from input to output. It is a timm network, a ViT or a ResNet."""
    if hasattr(tower, "trunk"):
        present = {name for name, _ in tower.trunk.named_modules()}
        ends = (stage["module"] for stage in getattr(tower.trunk, "feature_info", ()))
        return [f"trunk.{end}" for end in ends if end in present]
    if hasattr(tower, "transformer"):
        return [f"transformer.resblocks.{index}" for index in range(len(tower.transformer.resblocks))]
    return ["avgpool", "layer1", "layer2", "layer3", "layer4"]


def _check_tag(library: Any, name: str, tag: str | None) -> None:
    if tag is not None and name not in library.list_models():
        _folder(library, name)  # A mistyped name is the likelier fault.
        raise MedcapError(f"{name} has only one set of weights. Leave encoder.tag out.")


def find_settings(library: Any, name: str, tag: str | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """Look up an OpenCLIP model without loading it.

    Args:
        library: The module `open_clip`.
        name: As in `OpenClipEncoder`.
        tag: As in `OpenClipEncoder`.

    Returns:
        Its architecture, and what it says of its preprocessing, which may be empty.
    """
    if name in library.list_models():
        published = {} if tag is None else _published(library, name, tag)
        config = library.get_model_config(name)
        # OpenAI's weights, for one, need another activation than their architecture's name implies.
        return config | ({"quick_gelu": True} if published.get("quick_gelu") else {}), published
    folder = _folder(library, name)
    with failing_as(
        f"Cannot read the OpenCLIP model '{name}'",
        f"Check the name and the network, or give a folder with its {_CONFIG_FILE} as encoder.name.",
    ):
        path = folder / _CONFIG_FILE if folder else _download(library, name, _CONFIG_FILE)
        content = json.loads(path.read_bytes())
        return dict(content["model_cfg"]), dict(content.get("preprocess_cfg") or {})


def _find_weights(library: Any, name: str, tag: str | None) -> str:
    """The path of the model's weights, which are downloaded if need be."""
    failure = f"Cannot get the weights of {name}"
    if name in library.list_models():
        published = _published(library, name, tag)
        with failing_as(failure, WEIGHTS_REMEDY):
            return str(library.download_pretrained(published))
    if (folder := _folder(library, name)) is None:
        with failing_as(failure, WEIGHTS_REMEDY):
            return str(_download(library, name))
    for file in _WEIGHTS_FILES:
        if (folder / file).is_file():
            return str(folder / file)
    raise MedcapError(f"{failure}: it has no {' or '.join(_WEIGHTS_FILES)}. Give encoder.weights=FILE.")


def _published(library: Any, name: str, tag: str | None) -> dict[str, Any]:
    if tag is not None and library.is_pretrained_cfg(name, tag):
        return dict(library.get_pretrained_cfg(name, tag))
    if not (tags := library.list_pretrained_tags_by_model(name)):
        raise MedcapError(
            f"OpenCLIP has no published weights for {name}. Leave encoder.tag out, and give "
            "encoder.weights=FILE, or ask for random weights with encoder.pretrained=false."
        )
    fault = "needs an encoder.tag, which names its weights" if tag is None else f"has no encoder.tag={tag}"
    raise MedcapError(f"OpenCLIP's {name} {fault}. {suggest(tag or '', tags)}")


def _folder(library: Any, name: str) -> Path | None:
    """The folder that `name` gives, or None for a model on the hub."""
    folder = None if name.startswith(_HUB) else Path(name.removeprefix("local-dir:")).expanduser()
    if folder is not None and not folder.is_dir():
        raise MedcapError(
            f"encoder.name={name} is neither a folder nor one of OpenCLIP's architectures. "
            f"A model on the hub is named {_HUB}OWNER/MODEL. {suggest(name, library.list_models())}"
        )
    return folder


def _download(library: Any, name: str, file: str = "") -> Path:
    """With no `file`, the library takes the weights, as safetensors where the model has them."""
    return Path(library.download_pretrained({"hf_hub": f"{name.removeprefix(_HUB)}/{file}"}))
