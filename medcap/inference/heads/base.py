"""What a predictor needs to learn and answer one further column."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor, nn

from medcap.contracts import Prediction, Record
from medcap.targets import ColumnTarget

Column = TypeVar("Column", bound=ColumnTarget, covariant=True)
SHARPNESS = 6
"""A kernel's estimates, times this, are a head's outputs. Estimates from 0 to 1 then need a temperature near 1."""


class ColumnHead(Generic[Column]):
    """Turns `size` of a model's outputs into one column's answer. Every predictor with columns works through this.

    A *code* is a record's truth as one number, and NaN where that is unknown.

    Args:
        column: What it answers.
        store: The predictor's module that holds the calibration of all columns of this kind.
        place: This column's row there.
    """

    stored_as: ClassVar[tuple[str, str]]
    """The names of that module and of its buffer, which make the key in the `state_dict`. Each kind needs its own."""
    uncalibrated: ClassVar[float | tuple[float, ...]]
    can_abstain: ClassVar[bool] = False

    def __init__(self, column: Column, store: nn.Module, place: int) -> None:
        self.column, self._store, self._place = column, store, place

    @property
    def calibration(self) -> Tensor:
        """A view of its row in the store, so that changing it in place changes the model."""
        return self._store.get_buffer(self.stored_as[1])[self._place]

    @property
    def size(self) -> int:
        raise NotImplementedError

    @property
    def classes(self) -> list[str]:
        """The class that each output stands for, as `COLUMN: VALUE`, if its codes are places among classes."""
        return []

    def code(self, cell: str) -> float:
        raise NotImplementedError

    def codes(self, rows: Iterable[Mapping[str, str]]) -> Tensor:
        """Each record's truth as a number, `[records]`, from its `values`. NaN marks an unknown one."""
        cells = (row.get(self.column.name) for row in rows)
        return torch.tensor([self.code(cell) if cell else np.nan for cell in cells], dtype=torch.float64)

    def shares(self, codes: Tensor) -> Tensor:
        """[size]: the exponentials of the image-blind outputs. For classes, these are their shares of the records."""
        return torch.ones(self.size)

    def regression_targets(self, codes: Tensor) -> sparse.csr_array:
        """[records, size], for the kernel. See `SHARPNESS`."""
        raise NotImplementedError

    def loss(self, outputs: Tensor, codes: Tensor) -> Tensor:
        """The tagger's loss, summed over the records whose truth is known. `outputs` are [B, size], and `codes` [B]."""
        raise NotImplementedError

    def vote(self, codes: Tensor, neighbours: Sequence[list[int]]) -> Tensor:
        """Turn knn's neighbours into outputs [B, size]. Each image's neighbours are given as places in `codes`."""
        raise NotImplementedError

    def calibrate(self, outputs: Tensor, codes: Tensor) -> None:
        """Set `calibration`. The outputs [records, size] must come from a model that never saw these records."""
        raise NotImplementedError

    def answer(self, predictions: Sequence[Prediction], outputs: Tensor) -> list[Prediction]:
        """The predictions with this column's answer added."""
        raise NotImplementedError

    def output_of(self, prediction: Prediction) -> int:
        """Which output gave the answer, for its activation map."""
        return 0

    def ballot(self, prediction: Prediction) -> NDArray[np.float64]:
        """[size]: an ensemble member's answer, in a form that can be averaged."""
        raise NotImplementedError

    def mixing_weights(self, ballots: NDArray[np.float64], codes: Tensor) -> NDArray[np.float64]:
        """Each ensemble member's weight, [members], from ballots [records, size, members] whose codes are all known."""
        return np.full(ballots.shape[2], 1 / ballots.shape[2])

    def mixed(self, mean: NDArray[np.float64]) -> Tensor:
        """The outputs [B, size] for the weighted mean of the ballots."""
        return torch.from_numpy(mean)

    def confidence(self, prediction: Prediction) -> float:
        """How sure the answer is. Only a head that `can_abstain` has this."""
        raise NotImplementedError

    def is_right(self, record: Record, prediction: Prediction) -> bool:
        """Whether the prediction has the record's value in this column. It is for a head that can abstain."""
        raise NotImplementedError


def with_answers(
    heads: Sequence[ColumnHead[ColumnTarget]], predictions: Sequence[Prediction], outputs: Iterable[Tensor]
) -> list[Prediction]:
    """The predictions with every head's answer added. `outputs` has a tensor for each head."""
    for head, part in zip(heads, outputs, strict=True):
        predictions = head.answer(predictions, part)
    return list(predictions)
