"""Additive attention's energies, `tanh(key + query) · vector`, and a faster form of them for a CPU.

With k = exp(-2 key) and q = exp(2 query), the tanh is 2q / (q + k) - 1. The keys' exponentials serve every step, so
each of a step's B * K * N * A values costs a sum and a quotient, several times less than a tanh. Keys too large for
that take a sigmoid, which on a CPU is still much faster than a tanh.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from medcap.models.decoders.recurrence import DeferredGradient

CHUNK_VALUES = 2**19
"""The fast form works on about this many values at a time, so that they stay in the processor's cache."""
LARGEST_KEY, LARGEST_QUERY = 30, 40
"""Their exponentials fit single precision. Queries can be clamped, because tanh(40 - 30) already rounds to 1."""


def plain_energy(keys: Tensor, queries: Tensor, vector: Tensor) -> Tensor:
    """The energies, by their definition. The tanh is saved for the backward pass in the keys' precision.

    Args:
        keys: [images, regions, width].
        queries: [images, rows of each, width].
        vector: [width].

    Returns:
        [images, rows of each, regions].
    """
    return (keys[:, None] + queries[:, :, None].to(keys.dtype)).tanh() @ vector


def into_powers(keys: Tensor) -> Tensor | None:
    """`exp(-2 * keys)`, computed in place, or None if it would overflow single precision."""
    keys = keys.detach()
    if not (keys.numel() and all(abs(end) <= LARGEST_KEY for end in keys.aminmax())):
        return None
    return _at_least_single(keys).mul_(-2).exp_()


def fast_energy(keys: Tensor, queries: Tensor, vector: Tensor, *, powers: bool) -> Tensor:
    """`plain_energy` in the fast form, with no gradient.

    Args:
        keys: [images, regions, width]. Only the first `len(queries)` images are used.
        queries: [images, rows of each, width].
        vector: [width].
        powers: Whether `keys` came from `into_powers`.

    Returns:
        [images, rows of each, regions].
    """
    queries = _at_least_single(queries)
    sums = queries.new_empty(*queries.shape[:2], keys.shape[1])
    for rows, halves in _half_tanh(keys[:, None], queries[:, :, None], powers, vector):
        torch.sum(halves, -1, out=sums[rows])
    return 2 * sums - vector.sum()


def ragged_energy(
    keys: Tensor, queries: Tensor, counts: Sequence[int], vector: Tensor, *, powers: bool
) -> Tensor:
    """`fast_energy` where the images have different numbers of queries.

    Args:
        keys: [images, regions, width].
        queries: [rows, width], image by image.
        counts: How many rows each image has.
        vector: [width].
        powers: Whether `keys` came from `into_powers`.

    Returns:
        [rows, regions].
    """
    queries = _at_least_single(queries)
    sums = queries.new_empty(len(queries), keys.shape[1])
    for rows, halves in _half_tanh(keys, queries[:, None], powers, vector, counts):
        torch.sum(halves, -1, out=sums[rows])
    return 2 * sums - vector.sum()


def shared_energy(keys: Tensor, vector: Tensor) -> Callable[[Tensor], Tensor]:
    """The energies at every step of one training pass. On a CPU, the keys' gradient is computed once.

    Args:
        keys: [images, regions, width]. They may be overwritten.
        vector: [width].

    Returns:
        A function from one query for each of the first b images, [b, width], to [b, regions]. b must not grow
        from step to step.
    """
    if keys.is_cpu:
        key_gradient: list[Tensor] = []
        powers, deferred = (
            into_powers(keys),
            DeferredGradient.apply(keys, lambda: key_gradient.pop().mul_(vector.detach())),
        )
        fixed = _at_least_single(keys.detach()) if powers is None else powers
        return lambda queries: _EnergyStep.apply(
            queries.to(fixed.dtype), vector, deferred, fixed, powers is not None, key_gradient
        )

    def plain(queries: Tensor) -> Tensor:
        nonlocal keys
        if len(queries) < len(keys):
            keys = keys[: len(queries)]
        return plain_energy(keys, queries[:, None], vector)[:, 0]

    return plain


def _at_least_single(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _half_tanh(
    keys: Tensor, queries: Tensor, powers: bool, scale: Tensor | None = None, counts: Sequence[int] = ()
) -> Iterator[tuple[slice, Tensor]]:
    """`scale * (tanh(key + query) + 1) / 2`, a few images at a time, in one buffer to spare its page faults."""
    queries = queries.clamp(-LARGEST_QUERY, LARGEST_QUERY).mul_(2).exp_() if powers else 2 * queries
    scaled = queries if scale is None else queries * scale
    shape = torch.broadcast_shapes(keys.shape[1:], queries.shape[1:])
    if counts:
        size, parts = max(counts), zip(pairwise(accumulate(counts, initial=0)), keys, strict=True)
    else:
        size = max(1, min(len(queries), CHUNK_VALUES // shape.numel()))
        ends = [*range(0, len(queries), size), len(queries)]
        parts = zip(pairwise(ends), keys[: len(queries)].split(size), strict=True)
    buffer = queries.new_empty(size, *shape)
    for (first, end), chunk_keys in parts:
        rows = slice(first, end)
        sums = torch.add(queries[rows], chunk_keys, alpha=1 if powers else 2, out=buffer[: end - first])
        if powers:
            yield rows, torch.div(scaled[rows], sums, out=sums)
        else:
            yield rows, sums.sigmoid_() if scale is None else sums.sigmoid_().mul_(scale)


class _EnergyStep(torch.autograd.Function):
    """One step's energies. The backward pass computes the tanh again, which is cheaper than storing it."""

    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        vector: Tensor,
        deferred: Tensor,
        keys: Tensor,
        powers: bool,
        key_gradient: list[Tensor],
    ) -> Tensor:
        ctx.save_for_backward(queries, vector, keys)
        ctx.powers, ctx.key_gradient = powers, key_gradient
        return fast_energy(keys, queries[:, None], vector, powers=powers)[:, 0]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        queries, vector, keys = ctx.saved_tensors
        if not ctx.key_gradient:
            ctx.key_gradient.append(torch.zeros_like(keys))
        of_keys, of_queries, of_vector = (
            ctx.key_gradient[0],
            torch.empty_like(queries),
            torch.empty_like(queries),
        )
        weights = 4 * gradient[:, None]
        for rows, half in _half_tanh(keys, queries[:, None], ctx.powers):
            torch.bmm(weights[rows], half, out=of_vector[rows, None])
            slopes = half.addcmul_(half, half, value=-1)
            torch.bmm(weights[rows], slopes, out=of_queries[rows, None])
            of_keys[rows].addcmul_(slopes, weights[rows].mT)
        return (
            of_queries * vector,
            of_vector.sum(0) / 2 - gradient.sum(),
            keys.new_zeros(()),
            None,
            None,
            None,
        )
