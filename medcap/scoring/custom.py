"""A score of the user's own, named as `package.module.function`."""

import importlib
import math
from collections.abc import Callable, Sequence

import numpy as np

from medcap.contracts import Answer, Truth
from medcap.errors import MedcapError
from medcap.scoring.pair_scorer import Floats, Indices, PairScorer


def load_function(name: str) -> Callable[[Truth, Answer], float]:
    module, _, attribute = name.rpartition(".")
    try:
        function: Callable[[Truth, Answer], float] = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise MedcapError(
            f"Cannot load the score '{name}': {error}. "
            "Name it as package.module.function, and put its folder on PYTHONPATH."
        ) from error
    if not callable(function):
        raise MedcapError(f"The score '{name}' is not a function. Name one that takes (truth, answer).")
    return function


class CustomScore(PairScorer):
    pair_budget = 20_000

    def __init__(self, name: str, truth: Sequence[Truth], answers: Sequence[Answer]) -> None:
        self._name, self._function = name, load_function(name)
        self._truth, self._answers = truth, answers

    def __call__(self, images: Indices, answers: Indices) -> Floats:
        pairs = zip(images, answers, strict=True)
        return np.array([self._score(self._truth[image], self._answers[answer]) for image, answer in pairs])

    def _score(self, truth: Truth, answer: Answer) -> float:
        try:
            value = float(self._function(truth, answer))
            if not math.isfinite(value):
                raise ValueError(f"it returned {value}")
        except Exception as error:
            raise MedcapError(
                f"The score '{self._name}' failed on truth {truth!r} and answer {answer!r} "
                f"({type(error).__name__}: {error}). It must return a finite number for any pair."
            ) from error
        return value
