"""From one output to a number column's answer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from medcap.contracts import Prediction
from medcap.inference.heads.base import SHARPNESS, ColumnHead
from medcap.targets.number import Number

TAIL = 0.02
FAR = 1000
"""A code beyond this pulls on an absolute error no harder, and would only cost the fit its precision."""
SMOOTHING = 0.05
"""Below about this error, in the column's spreads, the losses bend like a square."""


class NumberHead(ColumnHead[Number]):
    """Codes and outputs are standardised, so an output of 0 is the training median.

    The calibration is the line with the least absolute error on held-out records. Its slope falls to 0 where the
    images say nothing, which leaves the image-blind answer.
    """

    stored_as = "number_decision", "lines"
    uncalibrated = (1.0, 0.0)

    @property
    def size(self) -> int:
        return 1

    def code(self, cell: str) -> float:
        return self.column.standardised(cell)

    def regression_targets(self, codes: Tensor) -> sparse.csr_array:
        """A squared error follows outliers, so the extreme values are moved in to the nearest of the rest."""
        low, high = np.nanquantile(codes.numpy(), [TAIL, 1 - TAIL], method="nearest")
        return sparse.csr_array(codes.clamp(low, high).nan_to_num().numpy()[:, None] / SHARPNESS)

    def loss(self, outputs: Tensor, codes: Tensor) -> Tensor:
        errors = torch.nn.functional.smooth_l1_loss(
            outputs[:, 0], codes.nan_to_num(), reduction="none", beta=SMOOTHING
        )
        return errors.masked_fill(codes.isnan(), 0).sum()

    def vote(self, codes: Tensor, neighbours: Sequence[list[int]]) -> Tensor:
        return torch.tensor([[np.median(codes[places].numpy()) if places else 0.0] for places in neighbours])

    def calibrate(self, outputs: Tensor, codes: Tensor) -> None:
        from scipy import optimize

        known = ~codes.isnan()
        estimates, wanted = outputs.cpu().double()[known, 0].numpy(), codes[known].clamp(-FAR, FAR).numpy()

        def cost(line: NDArray[np.float64]) -> float:
            """A weak prior at the unchanged line keeps it in place on few records."""
            errors = line[0] * estimates + line[1] - wanted
            return float(np.hypot(errors, SMOOTHING).sum() + np.square(line - self.uncalibrated).sum() / 2)

        best = optimize.minimize(cost, self.uncalibrated, bounds=[(0, None), (None, None)])
        self.calibration.copy_(torch.from_numpy(best.x))

    def answer(self, predictions: Sequence[Prediction], outputs: Tensor) -> list[Prediction]:
        slope, offset = self.calibration.tolist()
        numbers = (self.column.restored(slope * output + offset) for output in outputs[:, 0].tolist())
        pairs = zip(predictions, numbers, strict=True)
        return [replace(found, values=found.values | {self.column.name: number}) for found, number in pairs]

    def ballot(self, prediction: Prediction) -> NDArray[np.float64]:
        return np.array([self.column.standardised(self.column.cell(prediction))])
