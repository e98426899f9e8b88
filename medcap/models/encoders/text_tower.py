"""SigLIP's text tower, which maps a caption into the space of its vision tower's pooled features."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import torch
from torch import Tensor

from medcap.errors import MedcapError, listing
from medcap.models.cpu_kernels import core_workers, fast_products, inferring
from medcap.models.encoders.quantization import quantized
from medcap.models.hub import failing_as, quiet_transformers
from medcap.progress import track

TEXTS_AT_ONCE = 16


@dataclass(frozen=True)
class TextTower:
    """A SigLIP model's text tower. It is loaded for each call, and so is no part of a model or its checkpoint.

    Args:
        name: The model on the hub, or its folder.
        quantize: As in `Encoder`.
    """

    name: str
    quantize: str | None = None

    def embed(self, texts: Sequence[str], device: torch.device) -> Tensor:
        """Embed texts.

        Args:
            texts: Whatever lies past the tower's length is cut.
            device: Where the tower runs.

        Returns:
            [texts, width], in half precision on the CPU.
        """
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
        batches = ids.to(device).split(1 if self.quantize else TEXTS_AT_ONCE)

        def encode(batch: Tensor) -> Tensor:
            with quantized(self.quantize):
                pooled: Tensor = network(input_ids=batch).pooler_output
            return pooled.half().cpu()

        def in_worker(batch: Tensor) -> Tensor:
            with torch.no_grad(), fast_products():  # These hold for one thread.
                return encode(batch)

        with inferring(network.to(device)), ExitStack() as stack:
            found: Iterable[Tensor] = map(encode, batches)
            if self.quantize and device.type == "cpu":  # One text is too little work for several cores.
                pool, _ = stack.enter_context(core_workers())
                found = pool.map(in_worker, batches)
            return torch.cat(list(track(found, "Encoding captions", len(batches))))
