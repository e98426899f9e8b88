"""Training records kept inside a model, to compare new images with."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from medcap.contracts import Neighbour, Task, Truth
from medcap.features.examples import Examples
from medcap.models import EncoderSpec, Features, Standardiser
from medcap.targets import TASKS, ColumnTarget


def shuffle_cases(model: nn.Module) -> None:
    """Take a model's kept cases out of the order of their ids, which would match each to its id."""
    for part in model.modules():
        if callable(shuffle := getattr(part, "shuffle_cases", None)):
            shuffle()


def shuffled_order(vectors: Tensor, answers: Sequence[object]) -> list[int]:
    """The cases' places, by a hash of each one's features and answer.

    That order says nothing of the ids, and shuffling again does not change it, so an export answers as its run does.
    """
    rows = zip(vectors.half().cpu().numpy(), answers, strict=True)
    digests = [hashlib.sha256(vector.tobytes() + ascii(answer).encode()).digest() for vector, answer in rows]
    return sorted(range(len(digests)), key=digests.__getitem__)


class Memory(nn.Module):
    """Stored training features. Similarity is the cosine of standardised features, averaged over `kinds`."""

    vectors: Tensor

    def __init__(self, task: Task, spec: EncoderSpec, kinds: Sequence[str]) -> None:
        super().__init__()
        self.target = TASKS[task]()
        self.scalers = nn.ModuleDict({kind: Standardiser(kind, spec.width(kind)) for kind in kinds})
        self.register_buffer("vectors", torch.empty(0), persistent=False)
        self.ids: list[str] = []
        self.truths: list[Truth] = []
        self.unlabelled: list[int] = []
        """The places of the records that have further columns alone."""
        self.unknown: dict[str, list[str]] = {}
        self.values: dict[str, dict[str, str]] = {}
        """These two are by id, for the records that have any."""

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
        target = replace(self.target, skip_empty=examples.skip_empty)
        self.ids, self.truths = [record.id for record in examples.records], examples.truths(target.task)
        records = examples.records if target.is_labels else ()
        self.unlabelled = [at for at, record in enumerate(records) if not target.is_informative(record)]
        self.unknown = {record.id: sorted(record.unknown) for record in records if record.unknown}
        self.values = {record.id: dict(record.values) for record in records if record.values}

    def embed(self, features: Features | dict[str, Tensor]) -> Tensor:
        blocks = [normalize(scaler(features[kind]), dim=1) for kind, scaler in self.scalers.items()]
        return torch.cat(blocks, dim=1) / len(blocks) ** 0.5  # type: ignore[no-any-return]

    def forward(self, features: Features) -> Tensor:
        """[B, records] similarities, from -1 to 1."""
        return (self.embed(features) @ self.vectors.T).clamp(-1, 1)

    def nearest(self, similarities: Tensor, count: int) -> list[tuple[Neighbour, ...]]:
        """Each image's `count` nearest records, nearest first. A record with several captions is shown by its first."""
        values, places = similarities.topk(min(count, len(self)))
        return [
            tuple(map(self._neighbour, *row)) for row in zip(places.tolist(), values.tolist(), strict=True)
        ]

    def with_values(
        self, neighbours: Sequence[Neighbour], columns: Sequence[ColumnTarget]
    ) -> tuple[Neighbour, ...]:
        """The neighbours as they are shown, with `COLUMN: VALUE` after their concepts."""

        def shown(near: Neighbour) -> Neighbour:
            cells = self.values.get(near.id, {})
            tokens = [column.token(cells[column.name]) for column in columns if column.name in cells]
            return near._replace(answer=(*near.answer, *tokens)) if tokens else near

        return tuple(map(shown, neighbours))

    def _neighbour(self, place: int, similarity: float) -> Neighbour:
        return Neighbour(self.ids[place], similarity, self.target.as_answer(self.truths[place]))

    def shuffle(self) -> list[int]:
        """Reorder the stored records, so that their order says nothing of their ids.

        Returns each record's former place, by which the owner must reorder whatever it keeps by place.
        """
        values = (self.values.get(name) for name in self.ids)
        order = shuffled_order(self.vectors, list(zip(map(list, self.truths), values, strict=True)))
        unlabelled = set(self.unlabelled)
        self.vectors = self.vectors[order]
        self.ids, self.truths = [self.ids[at] for at in order], [self.truths[at] for at in order]
        self.unlabelled = [place for place, at in enumerate(order) if at in unlabelled]
        self.unknown = {name: self.unknown[name] for name in self.ids if name in self.unknown}
        self.values = {name: self.values[name] for name in self.ids if name in self.values}
        return order

    def forget_ids(self) -> None:
        """Number the records in place of their ids, for an export."""
        new = {name: f"training case {number}" for number, name in enumerate(self.ids, 1)}
        self.ids = [new[name] for name in self.ids]
        self.unknown = {new[name]: concepts for name, concepts in self.unknown.items()}
        self.values = {new[name]: cells for name, cells in self.values.items()}

    def get_extra_state(self) -> Any:
        state = {"vectors": self.vectors.half().cpu(), "ids": self.ids, "truths": self.truths}
        return state | {"unlabelled": self.unlabelled, "unknown": self.unknown, "choices": self.values}

    def set_extra_state(self, state: Any) -> None:
        self.vectors, self.ids, self.truths = state["vectors"].to(self.vectors), state["ids"], state["truths"]
        self.unlabelled = state.get("unlabelled", [])
        self.unknown, self.values = state.get("unknown", {}), state.get("choices", {})
