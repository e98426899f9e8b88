"""Additive attention's energies, `tanh(key + query) · vector`, and a faster form of them for a CPU.

With k = exp(-2 key) and q = exp(2 query), the tanh is 2q / (q + k) - 1. The keys' exponentials serve every step, so
each of a step's B * K * N * A values costs a sum and a quotient, several times less than a tanh.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from medcap.models.decoders.recurrence import Ticket

CHUNK_VALUES = 2**19
"""The fast form works on about this many values at a time, so that they stay in the processor's cache."""
LARGEST_KEY, LARGEST_QUERY = 30, 40
"""Their exponentials fit single precision. Queries can be clamped, because tanh(40 - 30) already rounds to 1."""


def plain_energy(keys: Tensor, queries: Tensor, vector: Tensor) -> Tensor:
    """From keys [B, N, A] and queries [B, K, A] to [B, K, N]."""
    return (keys[:, None] + queries[:, :, None]).tanh() @ vector


def into_powers(keys: Tensor) -> Tensor | None:
    """The fast form's keys, made in the memory of `keys`. Where that form does not apply, None."""
    keys = keys.detach()
    if not (keys.is_cpu and keys.numel() and all(abs(end) <= LARGEST_KEY for end in keys.aminmax())):
        return None
    return keys.to(torch.promote_types(keys.dtype, torch.float32)).mul_(-2).exp_()


def fast_energy(powers: Tensor, queries: Tensor, vector: Tensor) -> Tensor:
    """`plain_energy` for the first `len(queries)` images, with no gradient."""
    queries = _query_powers(queries.to(powers.dtype))[:, :, None]
    weighted, halves = queries * vector, powers.new_empty(*queries.shape[:2], powers.shape[1])
    for own, sums in _sums(powers[:, None], queries):
        torch.sum(torch.div(weighted[own], sums, out=sums), -1, out=halves[own])
    return 2 * halves - vector.sum()


def shared_energy(keys: Tensor, vector: Tensor) -> Callable[[Tensor], Tensor]:
    """The energies [b, N] of one query [b, A] to each of the first b images, at the steps of one pass.

    b must not grow from step to step. `keys` may be overwritten.
    """
    if (powers := into_powers(keys)) is not None:
        notes: list[Tensor] = []
        ticket = Ticket.apply(keys, lambda: notes.pop().mul_(vector.detach()))
        return lambda queries: _EnergyStep.apply(queries.to(powers.dtype), vector, ticket, powers, notes)

    def plain(queries: Tensor) -> Tensor:
        nonlocal keys
        if len(queries) < len(keys):
            keys = keys[: len(queries)]
        return plain_energy(keys, queries[:, None], vector)[:, 0]

    return plain


def _query_powers(queries: Tensor) -> Tensor:
    return queries.clamp(-LARGEST_QUERY, LARGEST_QUERY).mul_(2).exp_()


def _sums(powers: Tensor, queries: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """`queries + powers`, a few images at a time, in one buffer: a new one each time would cost its page faults."""
    shape = torch.broadcast_shapes(powers.shape[1:], queries.shape[1:])
    size = max(1, min(len(queries), CHUNK_VALUES // shape.numel()))
    buffer = powers.new_empty(size, *shape)
    for first in range(0, len(queries), size):
        own = slice(first, min(first + size, len(queries)))
        yield own, torch.add(queries[own], powers[own], out=buffer[: own.stop - first])


class _EnergyStep(torch.autograd.Function):
    """The tanh is computed again in the backward pass, which is cheaper than writing and reading it."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, vector: Tensor, ticket: Tensor, powers: Tensor, notes: list[Tensor]
    ) -> Tensor:
        ctx.save_for_backward(queries, vector, powers)
        ctx.notes = notes
        return fast_energy(powers, queries[:, None], vector)[:, 0]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        queries, vector, powers = ctx.saved_tensors
        if not ctx.notes:
            ctx.notes.append(torch.zeros_like(powers))
        of_keys, of_queries, of_vector = ctx.notes[0], torch.empty_like(queries), torch.empty_like(queries)
        queries, weights = _query_powers(queries)[:, None], 4 * gradient[..., None]
        for own, sums in _sums(powers, queries):
            half = torch.div(queries[own], sums, out=sums)  # (tanh + 1) / 2
            weighted = half * weights[own]
            torch.sum(weighted, 1, out=of_vector[own])
            inner = weighted.addcmul_(weighted, half, value=-1)
            of_keys[own].add_(inner)
            torch.sum(inner, 1, out=of_queries[own])
        return of_queries * vector, of_vector.sum(0) / 2 - gradient.sum(), powers.new_zeros(()), None, None
