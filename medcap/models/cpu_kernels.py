"""Faster single-precision matrix products on AMD processors.

PyTorch's x86 builds send them to Intel's MKL, which takes a slow path on other makers' processors. oneDNN, which
PyTorch ships too, does the same arithmetic about twice as fast there. The switch holds for the whole process, so
the commands make it and `medcap.load` does not. `MEDCAP_ONEDNN=0` turns it off.
"""

import os
import platform
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

SMALLEST_PRODUCT = 2**21
"""In multiplications. Below this, the call costs more than it saves."""


def _is_amd() -> bool:
    try:
        with Path("/proc/cpuinfo").open(encoding="ascii", errors="replace") as file:
            return "AuthenticAMD" in file.read(512)
    except OSError:
        return "AuthenticAMD" in platform.processor()


def _suits(left: Tensor, right: Tensor) -> bool:
    return (
        left.dtype == right.dtype == torch.float32
        and left.dim() == right.dim() == 2
        and left.shape[1] == right.shape[0]
        and min(left.shape[1], right.shape[1]) >= 16
        and left.shape[0] * right.numel() >= SMALLEST_PRODUCT
        # oneDNN must copy a transposed left side, as in a weight's gradient. Only AVX-512 wins that time back.
        and (left.stride(1) == 1 or torch.backends.cpu.get_cpu_capability() == "AVX512")
    )


def _product(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    dense = right if right.is_contiguous() or right.T.is_contiguous() else right.T.contiguous().T
    result: Tensor = torch.ops.mkldnn._linear_pointwise(left, dense.T, bias, "none", [], "")
    return result


def _mm(left: Tensor, right: Tensor) -> Tensor:
    return (
        _product(left, right, None) if _suits(left, right) else torch.mm(left, right, out=left.new_empty(0))
    )


def _addmm(bias: Tensor, left: Tensor, right: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    if (
        beta == alpha == 1
        and _suits(left, right)
        and bias.shape == right.shape[1:]
        and bias.dtype == left.dtype
    ):
        return _product(left, right, bias.contiguous())
    return torch.addmm(bias, left, right, beta=beta, alpha=alpha, out=left.new_empty(0))


def register_fast_products() -> torch.library.Library | None:
    """The kernels stay in place for as long as the result lives."""
    available = torch.backends.mkl.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    if os.environ.get("MEDCAP_ONEDNN") == "0" or not available or not _is_amd():
        return None
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That a kernel is being replaced.
        library.impl("mm", _mm, "CPU")
        library.impl("addmm", _addmm, "CPU")
    return library


use_fast_products = cache(register_fast_products)
