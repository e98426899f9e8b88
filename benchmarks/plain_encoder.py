"""SigLIP's features as one would get them with transformers alone: python benchmarks/plain_encoder.py MODEL IMAGE..."""

import sys
from collections.abc import Sequence

import torch
from PIL import Image
from torch import Tensor
from transformers import AutoImageProcessor, SiglipVisionModel

BATCH = 16


class PlainEncoder:
    def __init__(self, name: str) -> None:
        self.processor = AutoImageProcessor.from_pretrained(name)
        self.network = SiglipVisionModel.from_pretrained(name).eval()

    @torch.inference_mode()
    def __call__(self, paths: Sequence[str]) -> Tensor:
        pooled = []
        for first in range(0, len(paths), BATCH):
            images = [Image.open(path).convert("RGB") for path in paths[first : first + BATCH]]
            pooled.append(self.network(**self.processor(images=images, return_tensors="pt")).pooler_output)
        return torch.cat(pooled)


if __name__ == "__main__":
    print(PlainEncoder(sys.argv[1])(sys.argv[2:]).norm(dim=1).tolist())
