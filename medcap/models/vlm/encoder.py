"""A vision-language model's processor, vision tower and projector: all that comes before its language model."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from medcap.errors import MedcapError
from medcap.models.cpu_kernels import inferring
from medcap.models.encoders.base import PictureEncoder, Probe
from medcap.models.encoders.quantization import quantized
from medcap.models.features import EncoderSpec, Features
from medcap.models.hub import failing_as
from medcap.models.limits import LARGEST_IMAGE, check_sizes
from medcap.models.vlm.chat import Chat, Size, call_with
from medcap.models.vlm.loading import leave_network_unsaved, load_base

FEATURES_VERSION = 1
"""Part of the feature cache's key: change it with any change to what `read` gives."""
USUAL_SIDE = 512
SIZE_BITS = 13
REMAINDER_SCALE = 1024
_SHAPES = ((1, 1), (1, 0.75), (0.75, 1), (1, 0.3), (0.3, 0.3))


class VlmEncoder(PictureEncoder):
    """A vision-language model's vision tower and projector.

    `grid` holds the tokens that the language model reads, padded with zeros, and `pooled` their mean. Where the
    tokens depend on the picture's size, `size` holds that size in binary. The cache is in half precision, which
    can change a greedy caption, so a float32 model's `grid` also holds what the rounding left out.

    Args:
        name: A model on the Hugging Face hub, or its folder.
        revision: A branch, tag or commit. None means the latest.
        dtype: `float32`, `bfloat16` or `float16`.
        tiles: Whether the model also sees enlarged tiles. None leaves the processor's own setting.
        image_size: Larger pictures shrink to this side. None means 512 if the tokens follow the size, and
            otherwise no limit.
        stretch: Stretch every picture to a square of `image_size`.
        processor: Settings that replace the processor's own.
        quantize: As in `Encoder`. It needs `float32`.
    """

    looked_up = ("revision",)
    agrees = False
    """Whether `check_agreement` has passed for this network."""

    def __init__(
        self,
        name: str,
        revision: str | None,
        dtype: str,
        tiles: bool | None,
        image_size: int | None,
        stretch: bool,
        processor: dict[str, Any],
        quantize: str | None = None,
    ) -> None:
        check_sizes("encoder", LARGEST_IMAGE, image_size=image_size)
        if not isinstance(processor, dict):
            raise MedcapError("encoder.processor holds settings by name: +encoder.processor.NAME=VALUE.")
        if quantize and dtype != "float32":
            raise MedcapError("encoder.quantize needs decoder.dtype=float32. Leave one of them out.")
        super().__init__(image_size or USUAL_SIDE, (0, 0, 0), (1, 1, 1), quantize=quantize)
        self.asked = name, revision, dtype
        self.base = load_base(name, revision, dtype, processor)
        self.network: Any = self.base.network
        leave_network_unsaved(self)
        self.stretch, self.has_remainder, side = stretch, dtype == "float32", self.image_size
        remedy = "Check encoder.image_size and encoder.processor, or choose another decoder.name."
        with failing_as(f"Cannot show a picture to {name}", remedy):
            self.chat = Chat(self.base, tiles)
            shapes = _SHAPES[:1] if stretch else _SHAPES
            layouts = [self.chat.layout((round(side * w) or 1, round(side * h) or 1)) for w, h in shapes]
            with inferring(self), Probe(shapes_only=True):
                output = self._image_outputs(Image.new("RGB", (side, side)))
            self._levels, tokens, self._width = _stacked(output).shape
        if tokens != layouts[0].image_tokens:
            raise MedcapError(
                f"{name} makes {tokens} tokens of a picture, and its processor leaves room for "
                f"{layouts[0].image_tokens}. {remedy}"
            )
        self._output_class, self._is_split = type(output), not torch.is_tensor(output.pooler_output)
        self.most_tokens = max(layout.image_tokens for layout in layouts)
        self.varies = any(layout.ids != layouts[0].ids for layout in layouts)
        self.shrinks = self.varies or image_size is not None
        settings = [self.base.revision, dtype, tiles, self.shrinks, stretch, processor]
        self.identity = f"vlm {FEATURES_VERSION} {json.dumps(settings, sort_keys=True)}"

    def saved_settings(self) -> dict[str, Any]:
        return {"name": self.base.name, "revision": self.base.revision}

    @cached_property
    def spec(self) -> EncoderSpec:
        grid = self._levels * self._width * (1 + self.has_remainder)
        return EncoderSpec(
            {"grid": grid, "pooled": self._width, "size": 2 * SIZE_BITS}, (1, self.most_tokens)
        )

    def read(self, pictures: Sequence[Image.Image], kinds: Sequence[str]) -> Features:
        per_picture = []
        for picture in pictures:
            with quantized(self.quantized_to):
                per_picture.append(self.features_of(self.fitted(picture)))
        return Features(
            len(per_picture),
            {kind: torch.cat([features[kind] for features in per_picture]) for kind in kinds},
        )

    def fitted(self, picture: Image.Image) -> Image.Image:
        """Shrink or stretch a picture to what the processor is given."""
        side = self.image_size
        if self.shrinks and not self.stretch and max(picture.size) > side:
            picture = picture.copy()
            picture.thumbnail((side, side), Image.Resampling.BICUBIC, reducing_gap=None)
        if self.stretch or (self.varies and not self._has_room(picture.size)):
            return picture.resize((side, side), Image.Resampling.BICUBIC)
        return picture

    def _has_room(self, size: Size) -> bool:
        try:
            return self.chat.layout(size).image_tokens <= self.most_tokens
        except ValueError:  # Some processors refuse a very thin picture.
            return False

    def features_of(self, picture: Image.Image) -> Features:
        """Every kind of feature for one picture that `fitted` gave, as a batch of one."""
        size = picture.size if self.varies else (self.image_size, self.image_size)
        levels = _stacked(self._image_outputs(picture)).float()
        if levels.shape[1] != self.chat.layout(size).image_tokens:
            raise MedcapError(
                f"{self.base.name} makes an unforeseen number of tokens of a picture of {picture.width} by "
                f"{picture.height} pixels. Train with encoder.stretch=true."
            )
        tokens = levels.transpose(0, 1).flatten(1)
        grid = tokens.half()
        if not bool(grid.isfinite().all()):
            raise MedcapError(
                f"The image features of {self.base.name} are outside half precision's range, in which they are "
                "stored. Choose another decoder.name."
            )
        if self.has_remainder:
            grid = torch.cat([grid, ((tokens - grid) * REMAINDER_SCALE).half()], dim=1)
        found = {
            "grid": pad(grid, (0, 0, 0, self.most_tokens - len(grid))),
            "pooled": levels[0].mean(0).half(),
            "size": grid.new_tensor([side >> bit & 1 for side in size for bit in range(SIZE_BITS)]),
        }
        return Features(1, {kind: tensor[None].float() for kind, tensor in found.items()})

    def sizes(self, features: Features) -> list[Size]:
        """The width and height by which each picture's tokens are laid out."""
        if not self.varies:
            return [(self.image_size, self.image_size)] * features.size
        bits = features["size"].cpu().view(features.size, 2, SIZE_BITS)
        if not torch.equal(bits, bits.round()):
            raise MedcapError(
                f"A record has pictures of different sizes, whose tokens in {self.base.name} cannot be averaged. "
                "Train with encoder.stretch=true."
            )
        return [(width, height) for width, height in (bits.long() << torch.arange(SIZE_BITS)).sum(2).tolist()]

    def image_outputs(self, grid: Tensor, counts: Sequence[int]) -> Any:
        """Turn stored features back into what the network's `get_image_features` gives.

        Args:
            grid: [images, tokens, channels], padded.
            counts: The number of real tokens of each image.

        Returns:
            The network's own output class, without the padding.
        """
        if self.has_remainder:
            rounded, remainder = grid.chunk(2, dim=-1)
            grid = rounded + remainder / REMAINDER_SCALE
        first, *deeper = (
            [tokens[:count] for tokens, count in zip(level, counts, strict=True)]
            for level in grid.to(self.network.dtype).chunk(self._levels, dim=-1)
        )
        others = {"deepstack_features": deeper} if deeper else {}
        return self._output_class(pooler_output=first if self._is_split else torch.cat(first)[None], **others)

    def _image_outputs(self, picture: Image.Image) -> Any:
        inputs = self.chat.process(picture).to(self.mean.device, dtype=self.network.dtype)
        return call_with(self.network.base_model.get_image_features, inputs, return_dict=True)


def _stacked(output: Any) -> Tensor:
    """[levels, tokens, width]. Some models also add image features to their first few layers."""
    levels = [output.pooler_output, *(getattr(output, "deepstack_features", None) or ())]
    return torch.stack([torch.cat([part.reshape(-1, part.shape[-1]) for part in level]) for level in levels])
