"""Two operations that every step of a recurrence repeats on the same large tensor.

Autograd would make that tensor's full-size gradient at each step and add them up, which is bound by memory
traffic and takes longer than the arithmetic. Here the steps leave notes, and the gradient is made once. Each
step takes a `ticket` that depends on the shared tensor, so autograd reaches that tensor after the last note.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

CHUNK_VALUES = 2**18
"""On a CPU, attention works on about this many values at a time, so that they stay in the core's cache."""


class _Ticket(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, shared: Tensor, gradient: Callable[[], Tensor]) -> Tensor:
        ctx.gradient = gradient
        return shared.new_zeros(())

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, unused: Tensor) -> tuple[Tensor, None]:
        return ctx.gradient(), None


class _LinearStep(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, ticket: Tensor, weight: Tensor, notes: list[Any]) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.notes = notes
        return inputs @ weight.T

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        inputs, weight = ctx.saved_tensors
        ctx.notes.append((gradient, inputs))
        return gradient @ weight, weight.new_zeros(()), None, None


def shared_linear(weight: Tensor) -> Callable[[Tensor], Tensor]:
    """`inputs @ weight.T`, to be called at many steps of one pass."""
    if torch.is_autocast_enabled(weight.device.type):
        weight = weight.to(torch.get_autocast_dtype(weight.device.type))
    notes: list[tuple[Tensor, Tensor]] = []

    def gradient() -> Tensor:
        outputs, inputs = (torch.cat(column) for column in zip(*notes, strict=True))
        notes.clear()
        return outputs.T @ inputs

    ticket, fixed = _Ticket.apply(weight, gradient), weight.detach().contiguous()
    return lambda inputs: _LinearStep.apply(inputs.to(fixed.dtype), ticket, fixed, notes)


def _chunks(keys: Tensor, queries: Tensor) -> list[slice]:
    images, rows = queries.shape[:2]
    size = max(1, CHUNK_VALUES // (rows * keys[0].numel())) if keys.is_cpu else images
    return [slice(first, min(first + size, images)) for first in range(0, images, size)]


def _half_tanh(keys: Tensor, queries: Tensor) -> Tensor:
    """`(tanh(key + query) + 1) / 2`, as a sigmoid, which PyTorch computes several times as fast on a CPU."""
    return torch.add(2 * queries, keys, alpha=2).sigmoid_()


def additive_energy(keys: Tensor, queries: Tensor, vector: Tensor) -> Tensor:
    """`tanh(key + query) · vector`, from keys [B or more, N, A] and queries [B, K, A] to [B, K, N]."""
    vector = vector.to(keys.dtype)
    halves = [
        (_half_tanh(keys[own, None], queries[own, :, None]) - 0.5) @ vector for own in _chunks(keys, queries)
    ]
    return 2 * torch.cat(halves)


class _EnergyStep(torch.autograd.Function):
    """The tanh is computed again in the backward pass, which is cheaper than writing and reading it."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, vector: Tensor, ticket: Tensor, keys: Tensor, notes: list[Any]
    ) -> Tensor:
        ctx.save_for_backward(queries, vector, keys)
        ctx.notes = notes
        return additive_energy(keys, queries[:, None], vector)[:, 0]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        queries, vector, keys = ctx.saved_tensors
        if not ctx.notes:
            ctx.notes.append(torch.zeros_like(keys, dtype=vector.dtype))
        of_keys, of_queries, of_vector = ctx.notes[0], [], torch.zeros_like(vector)
        for own in _chunks(keys, queries[:, None]):
            weights = gradient[own].to(vector.dtype)
            half = _half_tanh(keys[own].to(vector.dtype), queries[own, None])
            inner = torch.ops.aten.sigmoid_backward(4 * weights[..., None], half)
            of_vector.addmv_(half.sub_(0.5).flatten(0, 1).T, weights.flatten(), alpha=2)
            of_keys[own].add_(inner)
            of_queries.append(inner.sum(1))
        return torch.cat(of_queries) * vector, of_vector, keys.new_zeros(()), None, None


def shared_energy(keys: Tensor, vector: Tensor) -> Callable[[Tensor], Tensor]:
    """`additive_energy` for one query [b, A] to each of the first b images, at many steps of one pass."""
    notes: list[Tensor] = []
    scale = vector.detach()
    ticket, fixed = _Ticket.apply(keys, lambda: notes.pop().mul_(scale)), keys.detach()
    return lambda queries: _EnergyStep.apply(queries.to(fixed.dtype), vector, ticket, fixed, notes)
