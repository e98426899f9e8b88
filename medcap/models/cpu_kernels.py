"""Faster work on a CPU: matrix products by the faster library, and a worker for each core.

PyTorch's x86 builds send single-precision products to Intel's MKL, which takes a slow path on AMD's processors.
oneDNN, which PyTorch ships too, is up to twice as fast on those. `MEDCAP_ONEDNN=0` keeps MKL.
"""

import math
import os
import platform
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

SMALLEST_PRODUCT = 2**21
"""The fewest multiplications for oneDNN. Below this, the call costs more than it saves."""
SMALLEST_REPEATED, FEWEST_USES = 2**19, 6
"""A weight with this many values, used this many times, is laid out for oneDNN once."""
ROWS_AT_ONCE = 2048
"""oneDNN works on copies of the inputs and outputs. A tall matrix goes in parts, so that the copies stay small."""
MOST_WORKERS = 8
"""More would queue for Python's lock, so on a larger machine each has several cores."""
_PRODUCTS = {linear, torch.addmm, torch.matmul, torch.mm, Tensor.matmul, Tensor.mm}
_ALL_CORES = threading.Lock()


@contextmanager
def core_workers(most: int = MOST_WORKERS) -> Iterator[tuple[ThreadPoolExecutor, int]]:
    """Threads that share out PyTorch's cores, so that no core waits for another after each operation.

    Args:
        most: The most workers that there is work for.

    Yields:
        The pool, and its number of workers.
    """
    with _ALL_CORES:
        cores = torch.get_num_threads()
        each = math.ceil(cores / max(1, min(most, MOST_WORKERS)))
        pool = ThreadPoolExecutor(cores // each, initializer=torch.set_num_threads, initargs=(each,))
        torch.set_num_threads(each)
        try:
            yield pool, cores // each
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(cores)


def fast_products(device: torch.device | None = None) -> AbstractContextManager[Any]:
    """A context in which this thread's large linear layers, matrix products and their gradients use oneDNN.

    It does nothing unless the processor is AMD's.

    Args:
        device: Where the work runs. For a GPU, the operations are not even looked at.
    """
    return _FastProducts() if _enabled() and (device is None or device.type == "cpu") else nullcontext()


def fast_encoder_products() -> AbstractContextManager[Any]:
    """`fast_products` for a frozen encoder's pass, on whose large products oneDNN gains only with AVX-512."""
    return fast_products() if torch.backends.cpu.get_cpu_capability() == "AVX512" else nullcontext()


def product(left: Tensor, right: Tensor) -> Tensor:
    """A matrix product on the faster kernel, for backward passes, which run outside `fast_products`.

    Args:
        left: [rows, inputs].
        right: [inputs, outputs].

    Returns:
        `left @ right`, [rows, outputs].
    """
    return _onednn(left, right, None) if _suits(left, right, None) else left @ right


def repeated_product(right: Tensor, uses: int) -> Callable[[Tensor], Tensor]:
    """`product` with one right side for many left sides, and with no gradient.

    Args:
        right: [inputs, outputs]. It is transposed once, where `product` may do so each time.
        uses: About how often the result will be called.

    Returns:
        A function from `left` [rows, inputs] to `left @ right`.
    """
    pays = right.numel() >= SMALLEST_REPEATED and uses >= FEWEST_USES
    if not (pays and right.is_cpu and right.dtype == torch.float32 and _has_both() and _allowed()):
        return lambda left: product(left, right)
    weight = right.T.contiguous()
    return lambda left: _onednn_linear(left, weight, None)


@cache
def _has_both() -> bool:
    return bool(torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available())


@cache
def _is_amd_with_mkl() -> bool:
    info = Path("/proc/cpuinfo")
    maker = info.read_text(encoding="ascii", errors="replace") if info.exists() else platform.processor()
    return _has_both() and "AuthenticAMD" in maker


def _allowed() -> bool:
    return os.environ.get("MEDCAP_ONEDNN") != "0"


def _enabled() -> bool:
    return _is_amd_with_mkl() and _allowed()


def _suits(left: Tensor, right: Tensor, bias: Tensor | None) -> bool:
    return (
        left.dim() >= right.dim() == 2
        and left.numel() * right.shape[1] >= SMALLEST_PRODUCT
        and left.shape[-1] == right.shape[0]
        and min(right.shape) >= 16
        and (bias is None or bias.shape == right.shape[1:])
        and all(part is None or _is_plain(part) for part in (left, right, bias))
        # oneDNN must copy a transposed left side, as in a weight's gradient. Only AVX-512 wins that time back.
        and (left.stride(-1) == 1 or torch.backends.cpu.get_cpu_capability() == "AVX512")
        and not torch.is_autocast_enabled("cpu")
        and _enabled()
    )


def _is_plain(tensor: Tensor) -> bool:
    """Whether it is dense, in single precision, on the CPU, and not a wrapper such as `torch.vmap` makes."""
    if not (tensor.is_cpu and tensor.dtype == torch.float32 and tensor.layout == torch.strided):
        return False
    try:
        tensor.data_ptr()
    except RuntimeError:  # A wrapper has no memory of its own.
        return False
    return True


def _is_checkpointing() -> bool:
    """Activation checkpointing repeats a forward pass outside `fast_products`, and needs the same operations."""
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks("It raises if any are in use."):
            return False
    except RuntimeError:
        return True


class _FastProducts(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if func not in _PRODUCTS or kwargs or types or torch.compiler.is_compiling():
            return func(*args, **(kwargs or {}))
        operands: Any = (*args[1:], args[0]) if func is torch.addmm else (*args, None)
        left, right, bias = operands[:3]
        right = right.t() if func is linear else right
        if not _suits(left, right, bias) or _is_checkpointing():
            return func(*args)
        return _onednn(left, right, bias)


def _onednn(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    run = _Product.apply if torch.is_grad_enabled() else _Product.forward  # `apply` is slow to call.
    result: Tensor = run(left.flatten(end_dim=-2), right, bias).unflatten(0, left.shape[:-1])
    return result


def _onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """PyTorch sends a linear layer to oneDNN when its input is in oneDNN's layout."""
    bias = None if bias is None else bias.contiguous()
    if len(inputs) < 2 * ROWS_AT_ONCE:
        return linear(inputs.contiguous().to_mkldnn(), weight, bias).to_dense()
    outputs, parts = inputs.new_empty(len(inputs), len(weight)), len(inputs) // ROWS_AT_ONCE
    for rows, results in zip(inputs.tensor_split(parts), outputs.tensor_split(parts), strict=True):
        results.copy_(_onednn_linear(rows, weight, bias))
    return outputs


class _Product(torch.autograd.Function):
    """`left @ right + bias` on oneDNN, with gradients that go to the faster kernel too."""

    generate_vmap_rule = True

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.save_for_backward(inputs[0] if inputs[1].requires_grad else None, inputs[1])

    @staticmethod
    def forward(left: Tensor, right: Tensor, bias: Tensor | None) -> Any:
        return _onednn_linear(left, right.T.contiguous(), bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (left, right), wanted = ctx.saved_tensors, ctx.needs_input_grad
        return (
            product(gradient, right.T) if wanted[0] else None,
            product(gradient.T, left).T if wanted[1] else None,
            gradient.sum(0) if wanted[2] else None,
        )


@contextmanager
def inferring(module: nn.Module) -> Iterator[None]:
    """Run a block in evaluation mode, with no gradients, in full precision and with `fast_products`."""
    modes = [(part, part.training) for part in module.modules()]
    device = next((tensor.device for tensor in chain(module.parameters(), module.buffers())), None)
    module.eval()
    try:
        with (
            torch.no_grad(),
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda", enabled=False),
            fast_products(device),
        ):
            yield
    finally:
        for part, mode in modes:
            part.training = mode
