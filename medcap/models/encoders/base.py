"""The encoders' base classes, and the contexts in which an encoder is built and run."""

import logging
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import conv2d, linear
from torch.overrides import TorchFunctionMode

from medcap.components import is_built_in
from medcap.errors import MedcapError
from medcap.models.cpu_kernels import inferring
from medcap.models.encoders.quantization import FORMATS, forget_rounding, quantized, suits_int8
from medcap.models.features import EncoderSpec, Features
from medcap.models.framing import Framing
from medcap.models.limits import LARGEST_IMAGE, check_sizes

if TYPE_CHECKING:
    from medcap.models.encoders.text_tower import TextTower

log = logging.getLogger(__name__)
MOST_STAGES = 5
_DRAWS = {Tensor.normal_, Tensor.uniform_, nn.init.kaiming_uniform_, nn.init.normal_, nn.init.uniform_}


@contextmanager
def fixed_initialisation() -> Iterator[None]:
    """Draw random weights from a fixed seed and not the run's, so that a sweep's runs share cached features."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


class WithoutRandomWeights(TorchFunctionMode):
    """A context in which new parameters start at zero, for a model whose weights are about to be loaded.

    Drawing SigLIP's random weights takes longer than reading its real ones.
    """

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _DRAWS and isinstance(target := args[0] if args else kwargs["tensor"], nn.Parameter):
            target.detach().zero_()
            return target
        return func(*args, **kwargs)


class Probe(TorchFunctionMode):
    """A context that counts the multiplications in linear layers and convolutions.

    Args:
        shapes_only: Linear layers skip their work and give zeros, for a pass that only finds shapes.
    """

    def __init__(self, shapes_only: bool) -> None:
        super().__init__()
        self.shapes_only = shapes_only
        self.in_int8_layers = self.in_other_layers = 0

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if func not in (linear, conv2d) or len(args) < 2:
            return func(*args, **(kwargs or {}))
        inputs, weight = args[:2]
        if self.shapes_only and func is linear and inputs.shape[-1:] == weight.shape[1:]:
            outputs = inputs.new_zeros(*inputs.shape[:-1], len(weight))
        else:
            outputs = func(*args, **(kwargs or {}))
        multiplications = outputs.numel() * weight.shape[1:].numel()
        if suits_int8(func, inputs):
            self.in_int8_layers += multiplications
        else:
            self.in_other_layers += multiplications
        return outputs


class Encoder(nn.Module):
    """Turns images into features.

    A subclass implements `extract`, and lists the name of each stage's last module in `stage_ends`.

    Args:
        image_size: The side of the square that the network sees, in pixels.
        mean: Each of the three channels' mean, for pixels from 0 to 1.
        std: Each channel's standard deviation, likewise.
        resize: Images are scaled to a square of this side, then cropped to `image_size`. None means no crop.
        quantize: `int8` or `bf16` runs a frozen encoder in that format.
        stretch: With False, an image keeps its shape and loses the ends of its longer side.
    """

    mean: Tensor
    std: Tensor
    quantized_to: str | None = None
    rounds_margin = True
    """As in `Framing`."""
    text_tower: "TextTower | None" = None
    """What maps a caption into the space of the `pooled` features, while the weights are the published ones."""
    defined_at = 0.0
    """When the class was loaded. The feature cache does not trust a source file that was written later."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.defined_at = time.time()

    def __init__(
        self,
        image_size: int,
        mean: Sequence[float],
        std: Sequence[float],
        resize: int | None = None,
        quantize: str | None = None,
        stretch: bool = True,
    ) -> None:
        super().__init__()
        check_sizes("encoder", LARGEST_IMAGE, image_size=image_size, resize=resize)
        self.image_size, self._stretch = image_size, stretch
        self.resize = image_size if resize is None else resize
        if self.image_size > self.resize:
            raise MedcapError(
                f"encoder.image_size={image_size} must be at most encoder.resize={self.resize}."
            )
        if quantize is not None:
            if quantize not in FORMATS:
                raise MedcapError(f"encoder.quantize={quantize} is not a choice. Use int8, bf16 or null.")
            self.quantized_to = quantize
            self.register_load_state_dict_post_hook(forget_rounding)  # type: ignore[no-untyped-call]
        self.register_buffer("mean", torch.tensor(list(mean), dtype=torch.float32).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(list(std), dtype=torch.float32).view(-1, 1, 1))
        self.stage_ends: list[str] = []
        self.identity = type(self).__qualname__
        """Part of the feature cache's key: whatever changes the features besides weights and image sizes."""

    @property
    def framing(self) -> Framing:
        """How an image becomes this encoder's square."""
        return Framing(self.resize, self.image_size, self._stretch, self.rounds_margin)

    @property
    def is_thread_safe(self) -> bool:
        """Whether several threads may call `extract` at once. One that keeps a hook's output on itself is not."""
        return is_built_in(type(self))

    def extract(self, pixels: Tensor) -> dict[str, Tensor]:
        """Run the network.

        Args:
            pixels: [images, 3, image_size, image_size], normalised.

        Returns:
            Features by kind: `grid`, [images, rows, columns, channels], `pooled`, [images, channels], and any
            others, such as `logits`, in the shape of `pooled`. The kinds may differ in their channels.
        """
        raise NotImplementedError

    def forward(self, images: Tensor, kinds: Sequence[str]) -> Features:
        """Normalise images and extract their features.

        Args:
            images: [images, 3, image_size, image_size], with values from 0 to 255, on any device.
            kinds: The kinds of feature to return.

        Returns:
            Single-precision features, rounded to half precision as the cache stores them. `grid` is flattened to
            [images, regions, channels].
        """
        images = images.to(self.mean.device)
        if self.quantized_to is None:
            found = self.extract(self._normalised(images))
        else:  # One at a time, so that no image's rounding depends on another.
            per_image = []
            with torch.no_grad(), torch.autocast(images.device.type, enabled=False):
                for image in images.split(1):
                    with quantized(self.quantized_to):
                        per_image.append(self.extract(self._normalised(image)))
            found = {kind: torch.cat([outputs[kind] for outputs in per_image]) for kind in kinds}
        tensors = {kind: found[kind].flatten(1, 2) if kind == "grid" else found[kind] for kind in kinds}
        return Features(len(images), {kind: _as_cached(tensor) for kind, tensor in tensors.items()})

    def _normalised(self, images: Tensor) -> Tensor:
        return ((images.float() / 255 - self.mean) / self.std).contiguous(memory_format=torch.channels_last)

    @cached_property
    def spec(self) -> EncoderSpec:
        """The shapes of its features, found by one pass over a blank image."""
        try:
            with inferring(self), Probe(shapes_only=is_built_in(type(self))) as probe:
                found = self.extract(self.mean.new_zeros(1, 3, self.image_size, self.image_size))
        except (RuntimeError, AssertionError, ValueError) as error:
            raise MedcapError(
                f"The encoder cannot take images of {self.image_size} px ({error}). Set encoder.image_size."
            ) from error
        if self.quantized_to == "int8" and probe.in_int8_layers <= probe.in_other_layers:
            raise MedcapError(
                "encoder.quantize=int8 speeds up linear layers, and most of this encoder's work is "
                "elsewhere, as in a convolutional network. Leave it out, or choose encoder=siglip_base."
            )
        _, rows, columns, _ = found["grid"].shape
        return EncoderSpec({kind: tensor.shape[-1] for kind, tensor in found.items()}, (rows, columns))

    def weight_size(self) -> float:
        """The root mean square of the weights in its median layer, to two figures."""
        layers = [weight for weight in self.parameters() if weight.dim() > 1] or list(self.parameters())
        sizes = [float(weight.detach().float().square().mean().sqrt()) for weight in layers]
        return float(f"{statistics.median(sizes or [1.0]):.2g}")

    def stages(self) -> dict[str, list[nn.Module]]:
        """Group the modules for schedules that unfreeze them in turn.

        Returns:
            Every module, under `stage1`, `stage2` and so on from input to output, in at most `MOST_STAGES`
            groups.
        """
        count = max(len(self.stage_ends), 1)
        stages: dict[str, list[nn.Module]] = {}
        passed, inside = 0, False
        for name, module in self.named_modules():
            if inside and not name.startswith(f"{self.stage_ends[passed]}."):
                passed, inside = passed + 1, False
            inside = inside or (passed < count - 1 and name == self.stage_ends[passed])
            stages.setdefault(f"stage{passed * min(count, MOST_STAGES) // count + 1}", []).append(module)
        return stages

    def stage_parameters(self) -> dict[str, list[nn.Parameter]]:
        """The parameters of each group of `stages`."""
        return {
            name: [parameter for module in modules for parameter in module.parameters(recurse=False)]
            for name, modules in self.stages().items()
        }


class PictureEncoder(Encoder):
    """An encoder that prepares its own pixels, and so is given each picture whole. It is never trained."""

    def read(self, pictures: Sequence[Image.Image], kinds: Sequence[str]) -> Features:
        """Encode pictures.

        Args:
            pictures: RGB pictures of any sizes.
            kinds: The kinds of feature to return.

        Returns:
            Their features, rounded as the cache stores them.
        """
        raise NotImplementedError


def channel_values(mean: object, std: object) -> tuple[list[float], list[float]]:
    """Check a config's `mean` and `std`, and return them as two lists of three numbers."""
    try:
        values = torch.tensor([mean, std], dtype=torch.float64)
    except (TypeError, ValueError):
        values = torch.empty(0)
    if values.shape != (2, 3) or not values.isfinite().all() or values[1].min() <= 0:
        raise MedcapError(
            "encoder.mean and encoder.std take three numbers each, such as [0.5,0.5,0.5], and std's are above 0."
        )
    if values.max() > 2:
        log.warning(
            "encoder.mean=%s and encoder.std=%s are for pixels from 0 to 1. If meant for bytes, divide them by 255.",
            *values.tolist(),
        )
    return values[0].tolist(), values[1].tolist()


def _as_cached(features: Tensor) -> Tensor:
    """Round to half precision, as the cache stores them, and leave the gradient unrounded."""
    features = features.float()
    rounded = features.detach().half().float()
    if not bool(rounded.isfinite().all()):
        raise MedcapError(
            f"The encoder's features reach {float(features.detach().abs().max()):.3g}, outside half precision's "
            "range. Its weights are untrained or ruined: check encoder.weights, or lower schedule.lr."
        )
    return rounded + (features - features.detach()) if features.requires_grad else rounded
