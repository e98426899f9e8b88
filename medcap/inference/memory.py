"""Training records kept inside a model, to compare new images with."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from medcap.contracts import Neighbour, Task, Truth
from medcap.features.examples import Examples
from medcap.models import EncoderSpec, Features, Standardiser


def informative(train: Examples, task: Task) -> Examples:
    """Drop the images with no concept if F1 leaves them out, since no answer on them is right or wrong."""
    if task != "concepts" or not train.skip_empty:
        return train
    return train.subset([index for index, record in enumerate(train.records) if record.concepts])


class Memory(nn.Module):
    """Stored training features. Similarity is the cosine of standardised features, averaged over `kinds`."""

    vectors: Tensor

    def __init__(self, task: Task, spec: EncoderSpec, kinds: Sequence[str]) -> None:
        super().__init__()
        self.task = task
        self.scalers = nn.ModuleDict({kind: Standardiser(kind, spec.width(kind)) for kind in kinds})
        self.register_buffer("vectors", torch.empty(0), persistent=False)
        self.ids: list[str] = []
        self.truths: list[Truth] = []

    def __len__(self) -> int:
        return len(self.ids)

    def fit(self, examples: Examples) -> None:
        batches = examples.map(
            lambda features: {kind: features[kind].cpu() for kind in self.scalers}, "Reading batches"
        )
        for kind, scaler in self.scalers.items():
            assert isinstance(scaler, Standardiser)
            scaler.fit(batch[kind] for batch in batches)
        device = self.vectors.device
        rows = [self.embed({kind: rows.to(device) for kind, rows in batch.items()}) for batch in batches]
        self.vectors = torch.cat(rows).half().float()  # As the checkpoint will hold them.
        self.ids, self.truths = [record.id for record in examples.records], examples.truths(self.task)

    def embed(self, features: Features | dict[str, Tensor]) -> Tensor:
        blocks = [normalize(scaler(features[kind]), dim=1) for kind, scaler in self.scalers.items()]
        return torch.cat(blocks, dim=1) / len(blocks) ** 0.5  # type: ignore[no-any-return]

    def forward(self, features: Features) -> Tensor:
        """[B, records] similarities, from -1 to 1."""
        return (self.embed(features) @ self.vectors.T).clamp(-1, 1)

    def nearest(self, similarities: Tensor, count: int) -> list[tuple[Neighbour, ...]]:
        """Nearest first. A record with several captions is shown by its first."""
        values, places = similarities.topk(min(count, len(self)))
        return [
            tuple(map(self._neighbour, *row)) for row in zip(places.tolist(), values.tolist(), strict=True)
        ]

    def _neighbour(self, place: int, similarity: float) -> Neighbour:
        truth = self.truths[place]
        return Neighbour(self.ids[place], similarity, truth if self.task == "concepts" else truth[0])

    def get_extra_state(self) -> Any:
        return {"vectors": self.vectors.half().cpu(), "ids": self.ids, "truths": self.truths}

    def set_extra_state(self, state: Any) -> None:
        self.vectors, self.ids, self.truths = state["vectors"].to(self.vectors), state["ids"], state["truths"]
