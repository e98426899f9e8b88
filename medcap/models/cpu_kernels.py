"""Faster single-precision matrix products on x86 processors.

PyTorch's x86 builds send them to Intel's MKL, which takes a slow path on other makers' processors. oneDNN, which
PyTorch ships too, does the same arithmetic about twice as fast on AMD's. On any of them, it can also keep a weight
in its own layout for many products. `MEDCAP_ONEDNN=0` keeps MKL.
"""

import os
import platform
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

SMALLEST_PRODUCT = 2**21
"""In multiplications. Below this, the call costs more than it saves."""
SMALLEST_PACKED, FEWEST_USES = 2**19, 6
"""A weight's values, and its products, from which changing its layout pays."""
_PRODUCTS = {linear, torch.addmm, torch.matmul, torch.mm, Tensor.matmul, Tensor.mm}


def fast_products(device: torch.device | None = None) -> AbstractContextManager[Any]:
    """Within it, this thread's large linear layers and matrix products use oneDNN, and so do their gradients.

    Pass the work's `device`, so that a GPU's operations are not even looked at.
    """
    return _FastProducts() if _enabled() and (device is None or device.type == "cpu") else nullcontext()


def fast_encoder_products() -> AbstractContextManager[Any]:
    """For a frozen encoder's pass. On its large products MKL reaches AVX2's peak, so oneDNN gains only by AVX-512."""
    return fast_products() if torch.backends.cpu.get_cpu_capability() == "AVX512" else nullcontext()


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right` on the faster kernel. It is for backward passes, which run outside `fast_products`."""
    return _onednn(left, right, None) if _suits(left, right, None) else left @ right


def repeated_product(right: Tensor, uses: int) -> Callable[[Tensor], Tensor]:
    """`left @ right`, with no gradient, for `uses` lefts of few rows. A plain product repacks `right` each time."""
    pays = right.numel() >= SMALLEST_PACKED and uses >= FEWEST_USES
    if not (pays and right.is_cpu and right.dtype == torch.float32 and _has_both() and _allowed()):
        return lambda left: product(left, right)
    packed = torch.ops.mkldnn._reorder_linear_weight(right.T, 128)  # The number is a hint of the rows.
    return lambda left: torch.ops.mkldnn._linear_pointwise(left.contiguous(), packed, None, "none", [], "")


@cache
def _has_both() -> bool:
    return torch.backends.mkl.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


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
        and all(
            part is None or (part.is_cpu and part.dtype == torch.float32 and part.layout == torch.strided)
            for part in (left, right, bias)
        )
        # oneDNN must copy a transposed left side, as in a weight's gradient. Only AVX-512 wins that time back.
        and (left.stride(-1) == 1 or torch.backends.cpu.get_cpu_capability() == "AVX512")
        and not torch.is_autocast_enabled("cpu")
        and _enabled()
    )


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


class _Product(torch.autograd.Function):
    """`left @ right + bias`, through the oneDNN operator that `torch.compile` uses, which has no gradient."""

    generate_vmap_rule = True

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.save_for_backward(inputs[0] if inputs[1].requires_grad else None, inputs[1])

    @staticmethod
    def forward(left: Tensor, right: Tensor, bias: Tensor | None) -> Any:
        weight = right.T if right.is_contiguous() else right.T.contiguous()
        bias = None if bias is None else bias.contiguous()
        return torch.ops.mkldnn._linear_pointwise(left, weight, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (left, right), wanted = ctx.saved_tensors, ctx.needs_input_grad
        return (
            product(gradient, right.T) if wanted[0] else None,
            product(gradient.T, left).T if wanted[1] else None,
            gradient.sum(0) if wanted[2] else None,
        )
