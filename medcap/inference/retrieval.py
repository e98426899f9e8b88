"""Retrieved captions and predicted concepts for a prompt, never from the image's own patient or article."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import nn

from medcap.contracts import Neighbour, Record
from medcap.errors import MedcapError
from medcap.features.examples import Examples
from medcap.formats.ids import loose
from medcap.inference.memory import Memory
from medcap.models import EncoderSpec, Features

RETRIEVAL_FORMAT = 1
SAME_IMAGE = 0.999
"""The similarity from which a training image is taken for the image itself."""
_CUI = re.compile(r"C\d{7}", re.IGNORECASE)


class Retrieved(NamedTuple):
    neighbours: tuple[Neighbour, ...]
    """Nearest first."""
    concepts: list[str]
    """By name, from the most votes down."""


class Retriever(nn.Module):
    """Finds the `examples` nearest training images, and the `concepts` commonest among the `voters` nearest.

    Training images with the record's id, its group or its very picture are left out, and so are their groups. The
    same rule holds in training, so a prompt never carries the answer.
    """

    def __init__(self, spec: EncoderSpec, examples: int, concepts: int, voters: int) -> None:
        super().__init__()
        self.memory = Memory("captions", spec, ("pooled",))
        self.examples, self.concepts, self.voters = examples, concepts, voters
        self._adopt([], [])

    def fit(self, train: Examples, names: Mapping[str, str]) -> None:
        """Store the training records and their concepts' `names`. A concept with none is its own name, unless a CUI."""
        spelt = {concept.upper(): name for concept, name in names.items()}
        named = [
            sorted(
                {
                    spelt.get(c.upper(), c)
                    for c in record.concepts or ()
                    if c.upper() in spelt or not _CUI.fullmatch(c)
                }
            )
            for record in (train.records if self.concepts else ())
        ]
        if self.concepts and not any(named):
            raise MedcapError(
                "model.concepts puts concepts into the prompt by name, and the training images have none with a "
                "name. Give data with concepts, and their names as data.names=FILE, or use model.concepts=0."
            )
        self.memory.fit(train)
        self._adopt([_group(record) for record in train.records], named)

    def shuffle_cases(self) -> None:
        order = self.memory.shuffle()
        self._adopt([self._groups[at] for at in order], self._named and [self._named[at] for at in order])

    def forget_ids(self) -> None:
        """Replace the groups' digests, which would confirm a guessed id, by numbers.

        After this, a record's own group is found only by its picture.
        """
        self._adopt([f"group {number}" for number in self._numbered.tolist()], self._named)

    def get_extra_state(self) -> Any:
        return {"format": RETRIEVAL_FORMAT, "groups": self._groups, "concepts": self._named}

    def set_extra_state(self, state: Any) -> None:
        if state["format"] > RETRIEVAL_FORMAT:
            raise MedcapError("These training examples were saved by a later medcap. Upgrade medcap.")
        if self.concepts and state["groups"] and not state["concepts"]:
            raise MedcapError("That run kept no concepts of its training images. Use model.concepts=0.")
        self._adopt(state["groups"], state["concepts"])

    def _adopt(self, groups: list[str], named: list[list[str]]) -> None:
        self._groups, self._named = groups, named
        self._numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
        self._numbered = torch.tensor([self._numbers[group] for group in groups], dtype=torch.long)
        self._places: dict[str, int] = {}

    def forward(self, features: Features) -> list[Retrieved]:
        self._places = self._places or {name: place for place, name in enumerate(self.memory.ids)}
        with torch.no_grad(), torch.autocast(features["pooled"].device.type, enabled=False):
            similarities = self.memory(features).cpu()
        records = features.records or [None] * features.size
        return [self._retrieve(row, record) for row, record in zip(similarities, records, strict=True)]

    def _retrieve(self, similarities: torch.Tensor, record: Record | None) -> Retrieved:
        excluded_groups = self._numbered[similarities >= SAME_IMAGE].tolist()
        if record is not None:
            excluded_groups.append(self._numbers.get(_group(record), -1))
            excluded_groups += (
                [int(self._numbered[self._places[record.id]])] if record.id in self._places else []
            )
        hidden = torch.isin(self._numbered, torch.tensor(excluded_groups, dtype=torch.long))
        count = min(max(self.examples, self.voters if self.concepts else 0), int((~hidden).sum()))
        (nearest,) = self.memory.nearest(similarities.masked_fill(hidden, -2)[None], count)
        voters = nearest[: self.voters] if self.concepts else ()
        votes = Counter(name for voter in voters for name in self._named[self._places[voter.id]])
        return Retrieved(nearest[: self.examples], [name for name, _ in votes.most_common(self.concepts)])


def _group(record: Record) -> str:
    """A digest of its patient or article. A record with none is a group of its own."""
    key = f"id {record.id}" if record.group is None else f"group {loose(record.group)}"
    return hashlib.sha256(key.encode("utf-8", "surrogatepass")).hexdigest()[:16]
