"""SigLIP's text tower, which maps a caption into the space of its vision tower's pooled features."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor

from medcap.errors import MedcapError, listing
from medcap.models.encoders.base import inferring
from medcap.models.encoders.quantization import Quantized
from medcap.models.hub import failing_as, quiet_transformers
from medcap.progress import track

TEXTS_AT_ONCE = 16


@dataclass(frozen=True)
class TextTower:
    """It is loaded for each call, and so is no part of a model or its checkpoint."""

    name: str
    quantize: str | None = None

    def embed(self, texts: Sequence[str], device: torch.device) -> Tensor:
        """[texts, width] in half precision, on the CPU. Text past the tower's length is cut."""
        remedy = "It needs the hf extra, and the model's tokenizer files."
        with (
            quiet_transformers("The text tower") as library,
            failing_as(f"Cannot load the text tower of {self.name}", remedy),
            torch.random.fork_rng(devices=[]),
        ):
            tokenizer = library.AutoTokenizer.from_pretrained(self.name, trust_remote_code=False)
            network, report = library.SiglipTextModel.from_pretrained(
                self.name, dtype=torch.float32, output_loading_info=True, use_kernels=False
            )
        if report["missing_keys"]:
            raise MedcapError(
                f"The text tower of {self.name} lacks {listing(sorted(report['missing_keys']), 3)}."
            )
        # As SigLIP was trained: in lower case, and padded to its whole length with no mask.
        ids = tokenizer(
            [text.lower() for text in texts],
            padding="max_length",
            truncation=True,
            max_length=network.config.max_position_embeddings,
            return_tensors="pt",
        )["input_ids"]
        # When quantized, one at a time, so that no text's rounding depends on another.
        batches, found = ids.to(device).split(1 if self.quantize else TEXTS_AT_ONCE), []
        with inferring(network.to(device)):
            for batch in track(batches, "Encoding captions", len(batches)):
                with Quantized(self.quantize, spare_first_mlp=True) if self.quantize else nullcontext():
                    found.append(network(input_ids=batch).pooler_output.half().cpu())
        return torch.cat(found)
