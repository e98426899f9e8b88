"""A small random network that needs no download, for tests and scale runs."""

from itertools import pairwise

from torch import Tensor, nn

from medcap.models.encoders.base import Encoder, fixed_initialisation
from medcap.models.limits import LARGEST_WIDTH, check_sizes


class TinyEncoder(Encoder):
    """Three convolutions with fixed random weights. It gives `grid`, at a stride of 8, `pooled` and `logits`.

    Args:
        image_size: As in `Encoder`.
        width: The number of channels in each kind of feature.
        resize: As in `Encoder`.
    """

    def __init__(self, image_size: int, width: int, resize: int | None = None) -> None:
        super().__init__(image_size, mean=(0.5, 0.5, 0.5), std=(0.25, 0.25, 0.25), resize=resize)
        check_sizes("encoder", LARGEST_WIDTH, width=width)
        with fixed_initialisation():
            self.blocks = nn.Sequential()
            for inputs, outputs in pairwise((3, 16, 32, width)):
                convolution = nn.Conv2d(inputs, outputs, kernel_size=3, stride=2, padding=1, bias=False)
                nn.init.kaiming_normal_(convolution.weight)
                self.blocks.append(nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU()))
            self.classifier = nn.Linear(width, width)
        self.stage_ends = [f"blocks.{index}" for index in range(len(self.blocks))]

    def extract(self, pixels: Tensor) -> dict[str, Tensor]:
        grid = self.blocks(pixels).permute(0, 2, 3, 1)
        pooled = grid.mean((1, 2))
        return {"grid": grid, "pooled": pooled, "logits": self.classifier(pooled)}
