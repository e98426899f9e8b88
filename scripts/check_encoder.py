"""Compare a timm encoder's features with those of timm's own network, on real images and published weights.

    python scripts/check_encoder.py images=DIR encoder=vgg16 [count=8]

timm's side is prepared by torchvision, with the sizes of the preset and the normalisation of timm's own card.
It exits with 2 if a feature is off by more than half precision explains.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import timm
import torch
from PIL import Image
from torchvision import transforms

from medcap.cli.command import run_command
from medcap.cli.options import option
from medcap.config.compose import compose_config
from medcap.contracts import ImageRef
from medcap.errors import MedcapError
from medcap.inference import Need
from medcap.inference.builder import Builder
from medcap.models import Encoder

TOLERANCE = 1e-3
"""As a share of the largest feature."""


@dataclass(frozen=True)
class Options:
    images: Path = option("a folder with JPEG files")
    encoder: str = option("a preset from timm, such as vgg16 or inception_v3")
    count: int = option("how many of the images to use", 8)


@torch.no_grad()
def timms_own(settings: dict, paths: list[Path]) -> dict[str, torch.Tensor]:
    stride = {"output_stride": settings["output_stride"]} if settings["output_stride"] else {}
    network, size = (
        timm.create_model(settings["name"], pretrained=True, **stride).eval(),
        settings["image_size"],
    )
    prepare = transforms.Compose(
        [
            transforms.Resize([settings["resize"] or size] * 2, transforms.InterpolationMode.BICUBIC),
            transforms.CenterCrop(size),
            transforms.ToTensor(),
            transforms.Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"]),
        ]
    )
    pixels, seen = torch.stack([prepare(Image.open(path).convert("RGB")) for path in paths]), []
    if not settings["layer"]:
        return {
            "grid": network.forward_features(pixels).flatten(2).transpose(1, 2),
            "logits": network(pixels),
        }
    network.get_submodule(settings["layer"]).register_forward_hook(lambda *call: seen.append(call[2].clone()))
    network(pixels)
    return {"grid": seen[0].flatten(2).transpose(1, 2)}


def check(options: Options) -> None:
    if not (paths := sorted(options.images.rglob("*.jpg"))[: options.count]):
        raise MedcapError(f"{options.images} holds no .jpg file. Choose another folder.")
    settings = compose_config([f"encoder={options.encoder}"])["encoder"]
    wanted = timms_own(settings, paths)
    encoder = Builder(trusted=False).component(settings, Encoder, "encoder")
    found = Need(encoder, tuple(wanted)).encode([ImageRef(str(path)) for path in paths])
    for kind, theirs in wanted.items():
        gap = float((found[kind] - theirs).abs().max() / theirs.abs().max())
        print(
            f"{options.encoder} {kind} {tuple(theirs.shape)}: the largest gap is {gap:.3%} of the largest feature"
        )
        if not gap <= TOLERANCE:
            raise MedcapError(f"medcap's {kind} features differ from timm's.")


if __name__ == "__main__":
    sys.exit(run_command(Options, check, None, __doc__))
