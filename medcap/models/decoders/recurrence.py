"""The steps of an LSTM, arranged for fast training.

When every step uses the same large tensor, autograd makes its full-size gradient at each step and adds them up.
That is bound by memory traffic, and takes longer than the arithmetic. Here each step's backward pass only stores
its inputs and output gradient, from which the shared gradient is computed once.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

from medcap.models.cpu_kernels import product, repeated_product


class Packing(NamedTuple):
    """The order in which a recurrent decoder takes a padded batch's real steps: one time step after another."""

    order: Tensor
    """The rows, longest first."""
    sizes: Tensor
    """On the host: how many of those rows each time step has."""
    places: Tensor
    """Each packed step's place in the flattened [B, T] batch."""
    by_image: Tensor
    """The packed steps in the order of `inputs[step_mask(...)]`."""

    @classmethod
    def of(cls, lengths: Tensor, steps: int) -> "Packing":
        """Pack a batch. It is worked out on the host, so a GPU is waited for only once.

        Args:
            lengths: [images], the number of real steps.
            steps: The padded length.
        """
        places = torch.arange(len(lengths) * steps).view(-1, steps)
        packed = pack_padded_sequence(places, lengths.cpu(), batch_first=True, enforce_sorted=False)
        assert packed.sorted_indices is not None
        order, places, by_image = (
            part.to(lengths.device, non_blocking=True)
            for part in (packed.sorted_indices, packed.data, packed.data.argsort())
        )
        return cls(order, packed.batch_sizes, places, by_image)


class DeferredGradient(torch.autograd.Function):
    """Computes a shared tensor's gradient once, after the backward passes of all the steps that use it.

    `apply(shared, gradient)` gives a dummy scalar, which each step must take as an input. Autograd then calls
    `gradient()` last, and passes its result on to `shared`.
    """

    @staticmethod
    def forward(ctx: Any, shared: Tensor, gradient: Callable[[], Tensor]) -> Tensor:
        ctx.gradient = gradient
        return shared.new_zeros(())

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, unused: Tensor) -> tuple[Tensor, None]:
        return ctx.gradient(), None


class _SharedWeight:
    def __init__(self, weight: Tensor, steps: int) -> None:
        self.weight, self.steps = weight.detach().contiguous(), steps
        self.forward = repeated_product(self.weight.T, steps)
        self.pending: list[tuple[Tensor, Tensor]] = []

    @cached_property
    def backward(self) -> Callable[[Tensor], Tensor]:
        return repeated_product(self.weight, self.steps)

    def gradient(self) -> Tensor:
        outputs, inputs = (torch.cat(column) for column in zip(*self.pending, strict=True))
        self.pending.clear()
        return product(outputs.T, inputs)


class _LinearStep(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, deferred: Tensor, shared: _SharedWeight) -> Tensor:
        ctx.save_for_backward(inputs, shared.weight)
        ctx.shared = shared
        return shared.forward(inputs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        inputs, weight = ctx.saved_tensors
        ctx.shared.pending.append((gradient, inputs))
        return ctx.shared.backward(gradient), weight.new_zeros(()), None


def shared_linear(weight: Tensor, steps: int = 1) -> Callable[[Tensor], Tensor]:
    """A linear layer for use at every step of one pass, whose weight's gradient is computed once.

    Args:
        weight: [outputs, inputs].
        steps: About how often it will be called.

    Returns:
        A function from [rows, inputs] to [rows, outputs].
    """
    if torch.is_autocast_enabled(weight.device.type):
        weight = weight.to(torch.get_autocast_dtype(weight.device.type))
    shared = _SharedWeight(weight, steps)
    deferred = DeferredGradient.apply(weight, shared.gradient)
    return lambda inputs: _LinearStep.apply(inputs.to(weight.dtype), deferred, shared)


def lstm_update(gates: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    """Apply an LSTM's gates.

    Args:
        gates: [rows, 4 * hidden], before their activations, in PyTorch's order.
        memory: [rows, hidden], the cell state.

    Returns:
        The new hidden state and memory, each [rows, hidden].
    """
    enter, forget, candidate, leave = gates.float().chunk(4, dim=-1)
    memory = forget.sigmoid() * memory + enter.sigmoid() * candidate.tanh()
    return leave.sigmoid() * memory.tanh(), memory


def run_lstm(lstm: nn.LSTM, *arguments: Any) -> Any:
    """Call `lstm`, in fp32 under CUDA's bf16 autocast, which would give cuDNN fp16 with no loss scaling."""
    if torch.get_autocast_dtype("cuda") == torch.float16:
        return lstm(*arguments)
    with torch.autocast("cuda", enabled=False):
        return lstm(*arguments)


def packed_lstm(lstm: nn.LSTM, inputs: PackedSequence) -> PackedSequence:
    """Run an LSTM over packed sequences from a zero state. PyTorch has a fast kernel for that only on a GPU.

    Args:
        lstm: A one-way LSTM with biases.
        inputs: Its data is [tokens, inputs].

    Returns:
        The last layer's outputs, packed alike, [tokens, hidden].
    """
    if not inputs.data.is_cpu:
        outputs: PackedSequence = run_lstm(lstm, inputs)[0]
        return outputs
    rows, sizes = inputs.data, inputs.batch_sizes.tolist()
    for of_input, of_hidden, *biases in lstm.all_weights:
        from_hidden, hiddens = shared_linear(of_hidden, len(sizes)), []
        hidden = memory = rows.new_zeros(sizes[0], lstm.hidden_size)
        for gates in nn.functional.linear(rows, of_input, torch.add(*biases)).split(sizes):
            hidden, memory = lstm_update(gates + from_hidden(hidden[: len(gates)]), memory[: len(gates)])
            hiddens.append(hidden)
        rows = torch.cat(hiddens)
    return inputs._replace(data=rows)
