"""Linear layers run as 1 x 1 convolutions on a CPU.

PyTorch gives matrix products to MKL and convolutions to oneDNN, which is up to twice as fast on AMD processors.
The commands switch the whole process to oneDNN. `medcap.load` may not, and this serves it for the largest encoders.
"""

import torch
from torch import Tensor, nn


class PointwiseLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if input.dim() != 3 or input.device.type != "cpu" or not torch.backends.mkldnn.is_available():
            return super().forward(input)
        row = input[:, None].permute(0, 3, 1, 2)  # Each image's tokens, as one row of channels-last pixels.
        return nn.functional.conv2d(row, self.weight[..., None, None], self.bias).permute(0, 2, 3, 1)[:, 0]


def use_pointwise(network: nn.Module) -> None:
    """The parameters and their names stay as they are."""
    for module in network.modules():
        if type(module) is nn.Linear:
            module.__class__ = PointwiseLinear
