"""Any timm network as an encoder."""

import logging
import sys
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from medcap.errors import MedcapError, listing, suggest
from medcap.models.encoders.base import Encoder, channel_values, fixed_initialisation
from medcap.models.hub import WEIGHTS_REMEDY, failing_as, read_weights
from medcap.models.limits import LARGEST_IMAGE, check_sizes

log = logging.getLogger(__name__)


class TimmEncoder(Encoder):
    """A timm network. It gives `grid`, `pooled`, and `logits` if it has a classifier.

    Args:
        name: Any name that timm knows, or `hf-hub:OWNER/MODEL`.
        pretrained: Whether to download its weights. Otherwise they are random.
        weights: A file to load in place of the download.
        image_size: As in `Encoder`. None means the network's own.
        resize: As in `Encoder`.
        output_stride: 16 or 8 gives a finer grid, where the network allows it.
        layer: Cut a sequential network after this module, such as `features.23`.
        classifier: False drops the network's head, and with it the logits.
        arguments: Passed to the network's constructor.
        mean: As in `Encoder`. None means the network's own.
        std: Likewise.
        quantize: As in `Encoder`.
        stretch: As in `Encoder`.
    """

    def __init__(
        self,
        name: str,
        pretrained: bool,
        weights: str | None = None,
        image_size: int | None = None,
        resize: int | None = None,
        output_stride: int | None = None,
        layer: str | None = None,
        classifier: bool = True,
        arguments: dict[str, Any] | None = None,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        quantize: str | None = None,
        stretch: bool = True,
    ) -> None:
        import timm  # It takes seconds, which other encoders should not pay.

        check_sizes("encoder", LARGEST_IMAGE, image_size=image_size, resize=resize)  # Before any download.
        arguments = dict(arguments or {})
        if output_stride is not None:
            arguments["output_stride"] = output_stride
        download = pretrained and weights is None
        # The meta device skips initialising the part that is cut off: nine tenths of VGG16, and seconds.
        with fixed_initialisation(), torch.device("meta") if layer and not download else nullcontext():
            network, arguments = _create(timm, name, download, image_size, arguments)
        card = network.pretrained_cfg
        values = card["mean"] if mean is None else mean, card["std"] if std is None else std
        is_stated = mean is not None or std is not None
        values = channel_values(*values) if is_stated else values
        super().__init__(image_size or card["input_size"][-1], *values, resize, quantize, stretch)
        self.stage_ends = [f"network.{stage['module']}" for stage in getattr(network, "feature_info", ())]
        self.cut = layer is not None
        self.network: Any = network if layer is None else _cut(network, layer)
        if weights is not None:
            classifier &= _load_weights(self.network, network, weights, is_stated)
        elif not pretrained:
            _settle_statistics(self.network, self.image_size)
        self.classifier = classifier and not self.cut and network.num_classes > 0
        if not self.classifier and not self.cut:
            network.reset_classifier(0)
        present = {name for name, _ in self.named_modules()}
        self.stage_ends = [end for end in self.stage_ends if end in present]
        self._saved = {
            "name": card["architecture"],
            "image_size": self.image_size,
            "classifier": self.classifier,
            "arguments": {**arguments, **({"num_classes": network.num_classes} if self.classifier else {})},
        }
        self.identity = f"timm {card['architecture']} {layer} {sorted(self._saved['arguments'].items())}"
        self.network.to(memory_format=torch.channels_last)

    def saved_settings(self) -> dict[str, Any]:
        """The arguments with which a checkpoint rebuilds it offline."""
        return self._saved

    def extract(self, pixels: Tensor) -> dict[str, Tensor]:
        if self.cut:
            grid = self.network(pixels).permute(0, 2, 3, 1)
            return {"grid": grid, "pooled": grid.mean((1, 2))}
        features = self.network.forward_features(pixels)
        found = {
            "grid": self._as_grid(features),
            "pooled": self.network.forward_head(features, pre_logits=True),
        }
        if self.classifier:
            found["logits"] = self.network.forward_head(features)
        return found

    def _as_grid(self, features: Tensor) -> Tensor:
        if features.dim() == 3:
            patches = features[:, getattr(self.network, "num_prefix_tokens", 0) :]
            side = int(patches.shape[1] ** 0.5)
            return patches[:, -side * side :].reshape(len(patches), side, side, -1)
        last = (
            getattr(self.network, "output_fmt", "NCHW") == "NHWC"
            or features.shape[1] != self.network.num_features
        )
        return features if last else features.permute(0, 2, 3, 1)


def _create(
    timm: Any, name: str, download: bool, image_size: int | None, arguments: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The network, and the arguments that rebuild it from its architecture's name alone."""
    on_hub = name.startswith(("hf-hub:", "hf_hub:"))
    if not (on_hub and download) and not timm.is_model(name):
        known = timm.list_models(f"{name[:3]}*") or timm.list_models()
        raise MedcapError(
            f"timm has no network '{name}'. {suggest(name, known)} An hf-hub: name needs encoder.pretrained=true."
        )
    with failing_as(f"Cannot get the weights of {name}", WEIGHTS_REMEDY):
        if on_hub:
            card, _, stored = timm.models.load_model_config_from_hf(name[7:])
            arguments = {**stored, **arguments}
        else:
            found = timm.models.get_pretrained_cfg(name)
            card = found.to_dict() if found else {}
        if card.get("fixed_input_size") and image_size not in (None, card["input_size"][-1]):
            arguments = {**arguments, "img_size": image_size}
        try:
            return timm.create_model(name, pretrained=download, checkpoint_path=None, **arguments), arguments
        except (TypeError, AssertionError) as error:
            refusal = error
    raise MedcapError(
        f"timm's {name} does not take {arguments} ({refusal}). Set encoder.output_stride=null, or mend those."
    )


def _cut(network: nn.Module, layer: str) -> nn.Module:
    parent, _, child = layer.partition(".")
    first, trunk = next(network.named_children())
    names = [name for name, _ in trunk.named_children()]
    if parent != first or not isinstance(trunk, nn.Sequential) or child not in names:
        raise MedcapError(
            f"Cannot cut the encoder at '{layer}'. encoder.layer names a child of the network's first, "
            "sequential module, such as VGG16's features.23. Use encoder.layer=null for the whole network."
        )
    kept = nn.Sequential(OrderedDict({parent: trunk[: names.index(child) + 1]}))
    if any(parameter.is_meta for parameter in kept.parameters()):
        with fixed_initialisation():
            for module in kept.to_empty(device="cpu").modules():
                getattr(module, "reset_parameters", lambda: None)()
                if isinstance(module, nn.Conv2d):
                    nn.init.kaiming_normal_(module.weight)
    return kept


def _load_weights(target: nn.Module, network: Any, path: str, normalisation_is_stated: bool) -> bool:
    """Load a file into `target`, and say whether it had the classifier head. Any other gap is an error."""
    state, wanted = read_weights(path), target.state_dict()
    convert = getattr(sys.modules[type(network).__module__], "checkpoint_filter_fn", None)
    if convert and any(key not in state or state[key].shape != wanted[key].shape for key in wanted):
        with failing_as(f"Cannot read {path} as weights", "Choose the encoder that they belong to."):
            state = convert(state, network)
        if not normalisation_is_stated:
            log.warning(
                "%s is not in timm's own layout, so it may have been trained with another normalisation than this "
                "network's mean %s and std %s. Set encoder.mean and encoder.std from its model card.",
                *(path, list(network.pretrained_cfg["mean"]), list(network.pretrained_cfg["std"])),
            )
    state = {
        key: tensor for key, tensor in state.items() if key in wanted and tensor.shape == wanted[key].shape
    }
    head = network.pretrained_cfg.get("classifier") or ()
    head = tuple(f"{name}." for name in ([head] if isinstance(head, str) else head))
    missing = [key for key in wanted if key not in state and not key.endswith("num_batches_tracked")]
    if lacking := [key for key in missing if not key.startswith(head)]:
        raise MedcapError(
            f"{path} does not fit {network.pretrained_cfg['architecture']}: it lacks {listing(lacking, 3)}. "
            "Choose the encoder that these weights belong to."
        )
    target.load_state_dict(state, strict=False)
    return not missing


def _settle_statistics(network: nn.Module, image_size: int) -> None:
    """Measure a random network's BatchNorm statistics on noise. Without it InceptionV3 emits about 1e12."""
    with fixed_initialisation(), suppress(RuntimeError):  # `Encoder.spec` explains too small a size.
        coarse, fine = torch.randn(4, 3, 4, 4), torch.randn(4, 3, image_size, image_size)
        update_bn([nn.functional.interpolate(coarse, image_size, mode="bilinear") + 0.5 * fine], network)
