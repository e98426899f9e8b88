"""The 2019 paper's model A and its baseline, with the same random weights, and synthetic labels of its shape."""

import numpy as np
import torch

from benchmarks.generated import concept_name, zipf
from benchmarks.tutorial import TutorialDecoder
from medcap.components import build_component
from medcap.config.compose import compose_config
from medcap.inference import SequencePredictor
from medcap.inference.builder import Builder
from medcap.losses import SequenceLoss
from medcap.text.codecs import SPECIALS
from medcap.training.optimisation import Optimisation

VOCABULARY = 5531
CONCEPTS_PER_IMAGE = 6


class Pair:
    def __init__(self, device: torch.device, changes: tuple[str, ...]) -> None:
        self.arguments = ("experiment=cradle_a", *changes)
        self.config = config = compose_config(self.arguments)
        tokens = [concept_name(number) for number in range(VOCABULARY - len(SPECIALS))]
        codec = {**config["codec"], "tokens": tokens, "longest": config["codec"]["max_concepts"]}
        torch.manual_seed(0)
        predictor = Builder(trusted=True).predictor({**config, "codec": codec})
        assert isinstance(predictor, SequencePredictor)
        self.predictor, self.device = predictor.to(device), device
        self.tutorial = TutorialDecoder(predictor.decoder.state_dict()).to(device)
        self.loss = build_component(config["loss"], SequenceLoss, "loss", trusted=True)
        self.batch_size: int = config["data"]["batch_size"]

    def optimiser(self, network: torch.nn.Module) -> torch.optim.Optimizer:
        """Adam as the tutorials build it, or as medcap's training does."""
        if network is self.tutorial:
            return torch.optim.Adam(network.parameters(), self.config["optim"]["lr"])
        return Optimisation(self.config["optim"]).build({"decoder": list(network.parameters())})

    def grids(self) -> torch.Tensor:
        """A batch of features."""
        spec = self.predictor.encoder.spec
        return (
            torch.randn(self.batch_size, *spec.grid, spec.width("grid")).flatten(1, 2).relu().to(self.device)
        )


def labels(images: int) -> list[list[int]]:
    """Each image's concepts by number: one, and a Poisson number more."""
    random = np.random.default_rng(0)
    counts = (1 + random.poisson(CONCEPTS_PER_IMAGE - 1, images)).clip(max=19)
    drawn = zipf(random, VOCABULARY - len(SPECIALS), (images, 60)).tolist()
    return [list(dict.fromkeys(row))[:count] for row, count in zip(drawn, counts, strict=True)]


def as_ids(concepts: list[list[int]]) -> list[list[int]]:
    return [[number + len(SPECIALS) for number in row] for row in concepts]
