"""Training records kept inside a model, to compare new images with."""

import hashlib
from collections.abc import Sequence
from itertools import starmap
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from medcap.contracts import Neighbour, Record, Task, Truth
from medcap.features.examples import Examples
from medcap.inference.choice_decision import choice_token
from medcap.models import EncoderSpec, Features, Standardiser


def teaches(record: Record, task: Task, skip_empty: bool) -> bool:
    """Whether it has concepts or captions to learn. If F1 leaves out an image with no concept, it has none."""
    truth = record.truth(task)
    return truth is not None and (bool(truth) or not skip_empty)


def shuffle_cases(model: nn.Module) -> None:
    """Take a model's kept cases out of the order of their ids, which would match each to its id."""
    for part in model.modules():
        if callable(shuffle := getattr(part, "shuffle_cases", None)):
            shuffle()


def informative(train: Examples, task: Task, *, or_choices: bool = False) -> Examples:
    """The records that `teaches` accepts, and with `or_choices` those that have a choice column's value."""
    if task != "concepts":
        return train
    kept = (teaches(own, task, train.skip_empty) or (or_choices and own.choices) for own in train.records)
    return train.subset([index for index, is_kept in enumerate(kept) if is_kept])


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
        self.task = task
        self.scalers = nn.ModuleDict({kind: Standardiser(kind, spec.width(kind)) for kind in kinds})
        self.register_buffer("vectors", torch.empty(0), persistent=False)
        self.ids: list[str] = []
        self.truths: list[Truth] = []
        self.unlabelled: list[int] = []
        """The places of the records that have choice columns alone."""
        self.unknown: dict[str, list[str]] = {}
        self.choices: dict[str, dict[str, str]] = {}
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
        self.ids, self.truths = [record.id for record in examples.records], examples.truths(self.task)
        records = examples.records if self.task == "concepts" else ()
        self.unlabelled = [
            i for i, own in enumerate(records) if not teaches(own, self.task, examples.skip_empty)
        ]
        self.unknown = {own.id: sorted(own.unknown) for own in records if own.unknown}
        self.choices = {own.id: dict(own.choices) for own in records if own.choices}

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

    def with_choices(self, neighbours: tuple[Neighbour, ...]) -> tuple[Neighbour, ...]:
        """The neighbours as they are shown, with `COLUMN: VALUE` after their concepts."""
        if not self.choices:
            return neighbours
        return tuple(
            own._replace(answer=(*own.answer, *starmap(choice_token, self.choices.get(own.id, {}).items())))
            for own in neighbours
        )

    def _neighbour(self, place: int, similarity: float) -> Neighbour:
        truth = self.truths[place]
        return Neighbour(self.ids[place], similarity, truth if self.task == "concepts" else truth[0])

    def shuffle(self) -> list[int]:
        """Returns each record's former place, by which the owner must reorder whatever it keeps by place."""
        choices = (self.choices.get(name) for name in self.ids)
        order = shuffled_order(self.vectors, list(zip(map(list, self.truths), choices, strict=True)))
        unlabelled = set(self.unlabelled)
        self.vectors = self.vectors[order]
        self.ids, self.truths = [self.ids[at] for at in order], [self.truths[at] for at in order]
        self.unlabelled = [place for place, at in enumerate(order) if at in unlabelled]
        self.unknown = {name: self.unknown[name] for name in self.ids if name in self.unknown}
        self.choices = {name: self.choices[name] for name in self.ids if name in self.choices}
        return order

    def forget_ids(self) -> None:
        """Number the records in place of their ids, for an export."""
        new = {name: f"training case {number}" for number, name in enumerate(self.ids, 1)}
        self.ids = [new[name] for name in self.ids]
        self.unknown = {new[name]: own for name, own in self.unknown.items()}
        self.choices = {new[name]: own for name, own in self.choices.items()}

    def get_extra_state(self) -> Any:
        state = {"vectors": self.vectors.half().cpu(), "ids": self.ids, "truths": self.truths}
        return state | {"unlabelled": self.unlabelled, "unknown": self.unknown, "choices": self.choices}

    def set_extra_state(self, state: Any) -> None:
        self.vectors, self.ids, self.truths = state["vectors"].to(self.vectors), state["ids"], state["truths"]
        self.unlabelled = state.get("unlabelled", [])
        self.unknown, self.choices = state.get("unknown", {}), state.get("choices", {})
