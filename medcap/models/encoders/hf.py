"""Any Hugging Face vision model as an encoder, or the vision tower of a CLIP-style model."""

import inspect
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from medcap.errors import MedcapError, listing
from medcap.models.encoders.base import Encoder, channel_values, fixed_initialisation
from medcap.models.encoders.text_tower import TextTower
from medcap.models.hub import (
    WEIGHTS_REMEDY,
    accept_older_weights,
    failing_as,
    plain_config,
    quiet_transformers,
    read_weights,
)
from medcap.models.limits import LARGEST_IMAGE, check_sizes

_UNFIT = {
    "timm_wrapper": "Use encoder=timm encoder.name=hf-hub:OWNER/MODEL.",
    "timm_backbone": "Use encoder=timm.",
    "vit_mae": "It hides and shuffles patches at random. Use encoder=timm encoder.name=vit_base_patch16_224.mae.",
}


class HfEncoder(Encoder):
    """A transformers vision model. Besides `grid` and `pooled` it gives `mean`, the grid's mean.

    Args:
        name: A model on the Hugging Face hub, or its folder.
        pretrained: Whether to load its weights. Otherwise they are random.
        weights: A file to load in their place.
        image_size: As in `Encoder`. None means the model's own.
        resize: As in `Encoder`.
        mean: As in `Encoder`. None means the model's own.
        std: Likewise.
        config: The architecture, as a checkpoint saves it. With it, the size, `mean`, `std` and
            `pretrained=False`, `name` is not read.
        quantize: As in `Encoder`.
        stretch: As in `Encoder`.
    """

    looked_up = ("config", "image_size", "mean", "std")
    rounds_margin = False

    def __init__(
        self,
        name: str,
        pretrained: bool,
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
        with quiet_transformers("encoder=hf") as library, fixed_initialisation():
            config, kind = _architecture(library, name) if config is None else (config, None)
            config = plain_config(config)
            network = _create(library, name, config, pretrained, weights)
            if image_size is None or mean is None or std is None:
                card = _preprocessing(library, name)
                image_size = card["size"] if image_size is None else image_size
                mean, std = card["mean"] if mean is None else mean, card["std"] if std is None else std
        assert image_size is not None and mean is not None and std is not None
        super().__init__(image_size, *channel_values(mean, std), resize, quantize, stretch)
        accept_older_weights(network)
        if kind == "siglip" and pretrained and weights is None:
            self.text_tower = TextTower(name, quantize)
        self.network: Any = network.train()
        self.stage_ends = [f"network.{block}" for block in _blocks(network)]
        self.identity = f"hf {json.dumps(config, sort_keys=True)}"
        self._saved = {"config": config, "image_size": image_size, "mean": list(mean), "std": list(std)}
        self._patch = config.get("patch_size")
        stretches = "interpolate_pos_encoding" in inspect.signature(network.forward).parameters
        other_size = image_size != config.get("image_size", image_size)
        self._arguments = {"interpolate_pos_encoding": True} if stretches and other_size else {}

    def saved_settings(self) -> dict[str, Any]:
        """The arguments with which a checkpoint rebuilds it offline."""
        return self._saved

    def extract(self, pixels: Tensor) -> dict[str, Tensor]:
        output = self.network(pixel_values=pixels, **self._arguments)
        hidden, pooled = output.last_hidden_state, getattr(output, "pooler_output", None)
        if hidden.dim() == 4:
            grid = hidden.permute(0, 2, 3, 1)
        else:
            side = math.isqrt(hidden.shape[1])
            if isinstance(self._patch, int):  # Class and register tokens can add up to a further row.
                side = min(side, self.image_size // self._patch)
            grid = hidden[:, -side * side :].unflatten(1, (side, side))
            if pooled is None and hidden.shape[1] > side * side:
                pooled = hidden[:, 0]
        mean = grid.mean((1, 2))
        return {"grid": grid, "pooled": mean if pooled is None else pooled.flatten(1), "mean": mean}


def _architecture(library: Any, name: str) -> tuple[dict[str, Any], str]:
    """The vision tower's config, and the whole model's type."""
    remedy = "Check the name and the network, or give the model's folder as encoder.name."
    with failing_as(f"Cannot read the Hugging Face model '{name}'", f"{remedy} Its own code is never run."):
        config = library.AutoConfig.from_pretrained(name, trust_remote_code=False)
    return dict((getattr(config, "vision_config", None) or config).to_dict()), config.model_type


def _create(library: Any, name: str, config: Mapping[str, Any], pretrained: bool, weights: str | None) -> Any:
    kind = str(config.get("model_type"))
    # A backbone is a second model, which transformers may fetch by name while it builds the first.
    if kind in _UNFIT or kind not in library.CONFIG_MAPPING or {"backbone", "backbone_config"} & set(config):
        remedy = _UNFIT.get(kind, "Choose a plain vision model, or upgrade transformers.")
        raise MedcapError(f"{name} is a {kind} model, which cannot be the encoder. {remedy}")
    settings = library.CONFIG_MAPPING[kind].from_dict(dict(config))
    network_class = library.MODEL_MAPPING.get(type(settings), None)
    if getattr(network_class, "main_input_name", None) != "pixel_values":
        raise MedcapError(
            f"{name} is a {kind} model, which does not take images alone. "
            "Choose a vision model, such as facebook/dinov2-small, or a CLIP-style one."
        )
    # These optional pooling layers are untrained in most checkpoints. The class token or the mean serves.
    optional = "add_pooling_layer" in inspect.signature(network_class).parameters
    arguments = {"add_pooling_layer": False} if optional else {}
    if weights is None and not pretrained:
        return network_class(settings, **arguments)
    source = {"state_dict": read_weights(weights)} if weights is not None else {}
    with failing_as(f"Cannot get the weights of {name}", WEIGHTS_REMEDY):
        network, report = network_class.from_pretrained(
            None if source else name,
            config=settings,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            use_kernels=False,  # On a GPU, transformers would fetch code from the hub.
            **source,
            **arguments,
        )
    unfilled = {*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])}
    if lacking := sorted(key for key in unfilled if not key.endswith(("mask_token", "num_batches_tracked"))):
        raise MedcapError(
            f"{weights or name} does not fit {network_class.__name__}: it lacks {listing(lacking, 3)}. "
            "Choose the encoder that these weights belong to."
        )
    return network


def _preprocessing(library: Any, name: str) -> dict[str, Any]:
    """The image size and the normalisation that the model was trained with."""
    remedy = "Give encoder.image_size=N 'encoder.mean=[R,G,B]' 'encoder.std=[R,G,B]'."
    with failing_as(f"{name} does not say how to prepare its images", remedy):
        card, _ = library.ImageProcessingMixin.get_image_processor_dict(name)
        size = (
            card["crop_size"] if card.get("do_center_crop", True) and card.get("crop_size") else card["size"]
        )
        side = size if isinstance(size, int) else size.get("height") or size["shortest_edge"]
        if not card.get("do_normalize", True):
            return {"size": side, "mean": [0.0] * 3, "std": [1.0] * 3}
        return {"size": side, "mean": card["image_mean"], "std": card["image_std"]}


def _blocks(network: nn.Module) -> list[str]:
    """The names of the network's blocks, from input to output: the `ModuleList` with the most parameters."""
    lists = {name: module for name, module in network.named_modules() if isinstance(module, nn.ModuleList)}
    if not lists:
        return []
    name = max(lists, key=lambda name: sum(parameter.numel() for parameter in lists[name].parameters()))
    return [f"{name}.{index}" for index in range(len(lists[name]))]
