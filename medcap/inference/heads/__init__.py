"""The head of each kind of further column."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import nn

from medcap.inference.heads.base import SHARPNESS, ColumnHead, with_answers
from medcap.inference.heads.choice import ChoiceHead
from medcap.inference.heads.number import NumberHead
from medcap.targets import ColumnTarget

__all__ = ["HEADS", "SHARPNESS", "ColumnHead", "Head", "attach_heads", "with_answers"]
Head: TypeAlias = ColumnHead[ColumnTarget]
HEADS: dict[str, type[ColumnHead[Any]]] = {"choice": ChoiceHead, "number": NumberHead}


def attach_heads(predictor: nn.Module, columns: Sequence[ColumnTarget]) -> list[Head]:
    """A head for each column. Their calibration becomes part of the predictor's state."""
    heads: dict[str, Head] = {}
    for kind, head in HEADS.items():
        if alike := [column for column in columns if column.kind == kind]:
            predictor.add_module(head.stored_as[0], store := nn.Module())
            store.register_buffer(head.stored_as[1], torch.tensor([head.uncalibrated] * len(alike)))
            heads |= {column.name: head(column, store, place) for place, column in enumerate(alike)}
    return [heads[column.name] for column in columns]
