"""A frozen encoder's arithmetic in int8 or bf16.

The stored weights stay in single precision, and are rounded when they are first used. A device without a fast kernel
multiplies the same rounded numbers in single precision, so a model runs anywhere.
"""

import logging
import platform
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, gelu, linear
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from medcap.errors import MedcapError

log = logging.getLogger(__name__)
FORMATS = ("int8", "bf16")
QUANTIZATION_VERSION = 2
"""Part of the feature cache's key: change it with any change to the rounding."""
WEIGHT_STEPS = 64
"""Without VNNI, an x86 processor adds two products in 16 bits, which 2 × 255 × 64 just fits."""


@cache
def cpu_has_bf16() -> bool:
    with suppress(OSError):
        flags = Path("/proc/cpuinfo").read_text(encoding="ascii", errors="replace").split()
        return not {"avx512_bf16", "amx_bf16", "bf16"}.isdisjoint(flags)
    return False


@cache
def cpu_has_int8() -> bool:
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return is_x86 and torch.backends.mkldnn.is_available() and hasattr(torch.ops.onednn, "qlinear_pointwise")


def check_speed(quantize: str | None, device: torch.device) -> None:
    """Refuse to start training in a format that this processor would only imitate."""
    if device.type != "cpu" and quantize:
        log.warning("encoder.quantize slows a GPU down. Keep it only if the model is to predict on a CPU.")
    if device.type == "cpu" and quantize and not (cpu_has_bf16() if quantize == "bf16" else cpu_has_int8()):
        needed = "AVX-512 BF16, AMX or Arm's BF16, on Linux" if quantize == "bf16" else "an x86 processor"
        raise MedcapError(
            f"encoder.quantize={quantize} would be slower than single precision here: it needs {needed}. "
            f"Leave it out{', or use encoder.quantize=int8' if cpu_has_int8() else ''}."
        )


def suits_int8(func: object, inputs: Tensor) -> bool:
    """A linear layer that sees one token, such as a classifier, costs next to nothing and is left as it is."""
    return func is linear and inputs.shape[:-1].numel() > 1


class Int8Tokens:
    """A layer's input as steps from 0 to 255, with a scale for each token."""

    def __init__(self, inputs: Tensor) -> None:
        self.source, self.stamp = inputs, _stamp(inputs)
        tokens = inputs.flatten(end_dim=-2)
        below = tokens.amin(1, keepdim=True).neg_().clamp_min_(1e-20)
        above = tokens.amax(1, keepdim=True).clamp_min_(1e-20)
        # The kernel takes one zero point. After a GELU it is near 0, which doubles the resolution.
        self.zero = (255 * (below / (below + above)).mean()).nan_to_num_().round_().clamp_(1, 254)
        self.scales = torch.maximum(below / self.zero, above / (255 - self.zero))
        steps = (tokens * self.scales.reciprocal()).add_(self.zero + 0.5)
        self.steps = steps.short().byte().contiguous()  # Straight to bytes takes twice as long.


class Int8Layer:
    """A linear layer's weights, with a scale for each output channel."""

    def __init__(self, weight: Tensor) -> None:
        self.scales = (torch.maximum(weight.amax(1), -weight.amin(1)) / WEIGHT_STEPS).clamp_min(1e-20)
        steps = (weight / self.scales[:, None]).round_().to(torch.int8)
        self.is_packed = weight.is_cpu and cpu_has_int8()
        self.steps = torch.ops.onednn.qlinear_prepack(steps.contiguous(), None) if self.is_packed else steps
        self.zero_points = torch.zeros_like(self.scales, dtype=torch.long)

    def __call__(self, tokens: Int8Tokens, bias: Tensor | None) -> Tensor:
        sums: Tensor
        if self.is_packed:
            sums = torch.ops.onednn.qlinear_pointwise(
                *(tokens.steps, 1.0, int(tokens.zero), self.steps, self.scales, self.zero_points),
                *(None, 1.0, 0, torch.float32, "none", [], ""),
            )
        else:
            sums = linear(tokens.steps - tokens.zero, self.steps.float()).mul_(self.scales)
        sums = (
            sums.mul_(tokens.scales) if bias is None else torch.addcmul(bias, sums, tokens.scales, out=sums)
        )
        return sums.view(*tokens.source.shape[:-1], -1)


def _stamp(tensor: Tensor) -> tuple[int, int]:
    """It changes when the tensor is moved or written to. One from inference mode does not count its writes."""
    return tensor.data_ptr(), 0 if tensor.is_inference() else tensor._version


_ROUNDED = {name: WeakTensorKeyDictionary() for name in FORMATS}


class Quantized(TorchFunctionMode):
    """Within it, this thread's linear layers run in `quantize`, and in bf16 its convolutions too. Give it one image.

    `spare_first_mlp` keeps that out of int8. In SigLIP it is 5% of the work and 40% of the squared error.
    """

    def __init__(self, quantize: str, *, spare_first_mlp: bool = False) -> None:
        super().__init__()
        self.quantize, self._sparing = quantize, spare_first_mlp
        self._last: Int8Tokens | None = None

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func is gelu:  # Its exact form has the faster kernel, and is within 0.0005 of the one with tanh.
            kwargs.pop("approximate", None)
        if func not in (linear, conv2d) or len(args) < 2:
            return func(*args, **kwargs)
        if self.quantize == "int8" and (not suits_int8(func, args[0]) or self._spares(args[1])):
            return func(*args, **kwargs)
        inputs, weight, bias = args[0], args[1], args[2] if args[2:] else kwargs.pop("bias", None)
        if self.quantize == "int8":
            return self._rounded(weight, Int8Layer)(self._tokens(inputs), bias)
        operands = [inputs.bfloat16(), self._rounded(weight, Tensor.bfloat16)]
        if not (inputs.is_cpu and cpu_has_bf16()):
            operands = [operand.float() for operand in operands]
        outputs = func(*operands, None, *args[3:], **kwargs).bfloat16().float()
        return outputs if bias is None else outputs.add_(bias if func is linear else bias[:, None, None])

    def _spares(self, weight: Tensor) -> bool:
        """An MLP widens its tokens, then narrows them again."""
        outputs, inputs = weight.shape
        spared, self._sparing = self._sparing and outputs != inputs, self._sparing and outputs >= inputs
        return spared

    def _tokens(self, inputs: Tensor) -> Int8Tokens:
        """Attention's queries, keys and values share one input, which is rounded once."""
        last = self._last
        if last is None or last.source is not inputs or last.stamp != _stamp(inputs) or inputs.is_inference():
            last = self._last = Int8Tokens(inputs)
        return last

    def _rounded(self, weight: Tensor, rounding: Callable[[Tensor], Any]) -> Any:
        """The rounding is done again whenever the weight has changed or moved."""
        if not isinstance(weight, nn.Parameter):
            return rounding(weight)
        kept, stamp = _ROUNDED[self.quantize], _stamp(weight)
        if weight not in kept or kept[weight][0] != stamp:
            kept[weight] = stamp, rounding(weight.detach())
        return kept[weight][1]
