"""The set of concepts with the highest expected F1. An empty answer scores 1 on an image with no concept."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import torch
from torch import Tensor

from medcap.search.base import Hypothesis
from medcap.search.sampling import SamplingSearch

if TYPE_CHECKING:
    from medcap.models import Decoder, Features
    from medcap.text import Codec

T = TypeVar("T", bound=Hashable)
QUADRATURE_NODES = 32


class ExpectedF1Search(SamplingSearch):
    """Chooses at most `max_length` concepts, from a decoder's samples, neighbours' sets or probabilities.

    It takes the arguments of `SamplingSearch`.
    """

    tasks = ("concepts",)

    def __call__(self, decoder: Decoder, features: Features, codec: Codec) -> list[Hypothesis]:
        results = []
        for samples in self.draw(decoder, features, codec):
            chosen, shares = self.from_sets([sample.tokens for sample in samples])
            results.append(Hypothesis(chosen, [shares[token] for token in chosen]))
        return results

    def from_sets(self, sets: Sequence[Iterable[T]]) -> tuple[list[T], dict[T, float]]:
        """The answer with the best mean F1 against `sets`, and the share of them that holds each item.

        For an answer of k items, each item adds its own fixed amount, so the best k are found by sorting (the
        general F-measure maximiser of Dembczyński and others, 2011).

        Args:
            sets: Equally likely answers for one image, such as samples or its neighbours' concepts.

        Returns:
            The chosen items, commonest first, and the share of `sets` that holds each item.
        """
        distinct = [dict.fromkeys(items) for items in sets]
        items = list(dict.fromkeys(item for members in distinct for item in members))
        if not items:
            return [], {}
        held = np.array([[item in members for members in distinct] for item in items], dtype=np.float64)
        sizes, counts = held.sum(0), np.arange(1, min(self.max_length, len(items)) + 1)
        gains = held @ (2 / (sizes[:, None] + counts))  # [items, k]
        order = np.argsort(-gains.round(12), axis=0, kind="stable")
        totals = np.take_along_axis(gains, order, axis=0).cumsum(0).diagonal()
        count = int(np.argmax([(sizes == 0).sum(), *totals.round(12)]))
        shares = dict(zip(items, held.mean(1).tolist(), strict=True))
        chosen = [items[index] for index in order[:count, count - 1]]
        return sorted(chosen, key=lambda item: -shares[item]), shares

    def from_probabilities(self, probabilities: Tensor, *, allow_empty: bool) -> Tensor:
        """Choose how many of its likeliest concepts each image gets, taking concepts as independent.

        Args:
            probabilities: [images, concepts].
            allow_empty: Whether an image may get none.

        Returns:
            [images], the counts with the highest expected F1.
        """
        scores = expected_f1(probabilities, self.max_length)
        return scores.argmax(1) if allow_empty else scores[:, 1:].argmax(1) + 1


def expected_f1(probabilities: Tensor, most: int) -> Tensor:
    """The expected F1 of answering with the k likeliest concepts, for each k, if concepts are independent.

    Since 1 / n is the integral of t^(n - 1) from 0 to 1, it is the integral of `2 t^k G(t) sum_i p_i / (1 - p_i +
    p_i t)` over the chosen i, where G is the generating function of the true count. That is a polynomial, which
    Gauss-Legendre quadrature integrates exactly for up to 32 concepts.

    Args:
        probabilities: [images, concepts].
        most: The largest k. It is capped at the number of concepts.

    Returns:
        [images, most + 1], for k from 0, in double precision.
    """
    chances = probabilities.double()
    likeliest = chances.topk(min(most, chances.shape[1])).values
    counts = torch.arange(1, likeliest.shape[1] + 1, dtype=chances.dtype, device=chances.device)
    scores = torch.zeros_like(likeliest)
    for node, weight in zip(*np.polynomial.legendre.leggauss(QUADRATURE_NODES), strict=True):
        t = float(node + 1) / 2
        generating = (1 - chances * (1 - t)).prod(1, keepdim=True)
        scores += float(weight) * t**counts * generating * (likeliest / (1 - likeliest * (1 - t))).cumsum(1)
    return torch.cat([(1 - chances).prod(1, keepdim=True), scores], dim=1)
