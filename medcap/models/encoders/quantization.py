"""A frozen encoder's arithmetic in int8 or bf16.

The stored weights stay in single precision, and are rounded when they are first used. On a CPU, ONNX Runtime
multiplies the int8 numbers. A device without a fast kernel multiplies the same rounded numbers in single precision,
so a model runs anywhere.
"""

import logging
import platform
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, gelu, linear
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from medcap.errors import MedcapError
from medcap.models.encoders.onnx_linear import OnnxLinear, import_runtime

log = logging.getLogger(__name__)
FORMATS = ("int8", "bf16")
QUANTIZATION_VERSION = 2
"""Part of the feature cache's key: change it with any change to the rounding."""
WEIGHT_STEPS = 64
"""Without VNNI, an x86 processor adds two products in 16 bits, which 2 × 255 × 64 just fits."""
_RESHAPES = {Tensor.view, Tensor.reshape, Tensor.transpose, Tensor.permute, Tensor.contiguous, Tensor.size}


@cache
def cpu_has_bf16() -> bool:
    """Whether Linux reports bf16 instructions for this processor."""
    with suppress(OSError):
        flags = Path("/proc/cpuinfo").read_text(encoding="ascii", errors="replace").split()
        return not {"avx512_bf16", "amx_bf16", "bf16"}.isdisjoint(flags)
    return False


@cache
def cpu_has_int8() -> bool:
    """Whether this is an x86 processor, the kind on which int8 is known to be faster."""
    return platform.machine().lower() in ("x86_64", "amd64")


def check_speed(quantize: str | None, device: torch.device) -> None:
    """Refuse to start training in a format that this processor would only imitate.

    Args:
        quantize: `int8`, `bf16`, or None for single precision.
        device: Where the encoder will run. A GPU gets a warning.

    Raises:
        MedcapError: The processor lacks the instructions, or the `int8` extra is not installed.
    """
    if not quantize:
        return
    if device.type != "cpu":
        log.warning("encoder.quantize slows a GPU down. Keep it only if the model is to predict on a CPU.")
    elif not (cpu_has_bf16() if quantize == "bf16" else cpu_has_int8()):
        needed = "AVX-512 BF16, AMX or Arm's BF16, on Linux" if quantize == "bf16" else "an x86 processor"
        raise MedcapError(
            f"encoder.quantize={quantize} would be slower than single precision here: it needs {needed}. "
            f"Leave it out{', or use encoder.quantize=int8' if cpu_has_int8() else ''}."
        )
    elif quantize == "int8":
        import_runtime()


@cache
def _has_runtime() -> bool:
    """A stored model also predicts without the extra, after one warning."""
    try:
        import_runtime()
    except MedcapError as error:
        log.warning("This model runs, but slower than in single precision: %s", error)
        return False
    return True


def suits_int8(func: object, inputs: Tensor) -> bool:
    """Whether a call runs in int8: a linear layer on several tokens. One token costs next to nothing."""
    return func is linear and inputs.shape[:-1].numel() > 1


class _Int8Tokens:
    """A layer's input as steps from 0 to 255, with a scale for each token."""

    def __init__(self, inputs: Tensor) -> None:
        self.source = inputs
        tokens = inputs.detach().flatten(end_dim=-2)
        below = tokens.amin(1, keepdim=True).neg_().clamp_min_(1e-20)
        above = tokens.amax(1, keepdim=True).clamp_min_(1e-20)
        # The kernel takes one zero point. After a GELU it is near 0, which doubles the resolution.
        self.zero = (255 * (below / (below + above)).mean()).nan_to_num_().round_().clamp_(1, 254)
        self.scales = torch.maximum(below / self.zero, above / (255 - self.zero))
        steps = (tokens * self.scales.reciprocal()).add_(self.zero + 0.5)
        self.steps = steps.short().byte().contiguous()  # Straight to bytes takes twice as long.


class _Int8Layer:
    """A linear layer's weights as whole steps, with a scale for each output channel."""

    def __init__(self, weight: Tensor) -> None:
        self.scales = (torch.maximum(weight.amax(1), -weight.amin(1)) / WEIGHT_STEPS).clamp_min(1e-20)
        steps = (weight / self.scales[:, None]).round_().to(torch.int8)
        has_kernel = weight.is_cpu and cpu_has_int8() and _has_runtime()
        self.weight = OnnxLinear(steps, self.scales) if has_kernel else steps

    def __call__(self, tokens: _Int8Tokens, bias: Tensor | None) -> Tensor:
        if isinstance(self.weight, OnnxLinear):
            sums = self.weight(tokens.steps, int(tokens.zero))
        else:
            sums = linear(tokens.steps - tokens.zero, self.weight.float()).mul_(self.scales)
        sums = (
            sums.mul_(tokens.scales) if bias is None else torch.addcmul(bias, sums, tokens.scales, out=sums)
        )
        return sums.view(*tokens.source.shape[:-1], -1)


class _RoundedWeight(NamedTuple):
    rounded: Any
    address: int
    first_row: Tensor

    def is_of(self, weight: Tensor) -> bool:
        """False once the weight has moved or been overwritten. Comparing all of it would undo the gain in speed."""
        return self.address == weight.data_ptr() and torch.equal(self.first_row, weight[0])


_ROUNDED = {name: WeakTensorKeyDictionary() for name in FORMATS}


def forget_rounding(module: nn.Module, *unused: object) -> None:
    """Have a module's weights rounded again at their next use. It serves as a `load_state_dict` hook."""
    for kept in _ROUNDED.values():
        for weight in module.parameters():
            kept.pop(weight, None)


def quantized(quantize: str | None) -> AbstractContextManager[Any]:
    """The context for one image's or one text's pass through an encoder.

    Args:
        quantize: `int8`, `bf16`, or None to change nothing.
    """
    return Quantized(quantize, spare_first_mlp=True) if quantize else nullcontext()


class Quantized(TorchFunctionMode):
    """A context in which this thread's linear layers run in int8 or bf16, and in bf16 its convolutions too.

    Give it one image at a time, so that no image's rounding depends on another.

    Args:
        quantize: `int8` or `bf16`.
        spare_first_mlp: Keep the first MLP out of int8. In SigLIP it is 5% of the work and 40% of the squared error.
    """

    def __init__(self, quantize: str, *, spare_first_mlp: bool = False) -> None:
        super().__init__()
        self.quantize, self._sparing = quantize, spare_first_mlp
        self._last: _Int8Tokens | None = None

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func is gelu:  # Its exact form has the faster kernel, and is within 0.0005 of the one with tanh.
            kwargs.pop("approximate", None)
        if func not in (linear, conv2d) or len(args) < 2:
            if func not in _RESHAPES:  # Any other function may write to the last layer's input.
                self._last = None
            return func(*args, **kwargs)
        if self.quantize == "int8" and (not suits_int8(func, args[0]) or self._spares(args[1])):
            return func(*args, **kwargs)
        inputs, weight, bias = args[0], args[1], args[2] if args[2:] else kwargs.pop("bias", None)
        if self.quantize == "int8":
            return self._rounded(weight, _Int8Layer)(self._tokens(inputs), bias)
        operands = [inputs.bfloat16(), self._rounded(weight, Tensor.bfloat16)]
        if not (inputs.is_cpu and cpu_has_bf16()):
            operands = [operand.float() for operand in operands]
        outputs = func(*operands, None, *args[3:], **kwargs).bfloat16().float()
        return outputs if bias is None else outputs.add_(bias if func is linear else bias[:, None, None])

    def _spares(self, weight: Tensor) -> bool:
        """Whether a layer is of the first MLP, which is the first to widen its tokens and narrow them again."""
        outputs, inputs = weight.shape
        spared, self._sparing = self._sparing and outputs != inputs, self._sparing and outputs >= inputs
        return spared

    def _tokens(self, inputs: Tensor) -> _Int8Tokens:
        """Attention's queries, keys and values share one input, which is rounded once."""
        if self._last is None or self._last.source is not inputs:
            self._last = _Int8Tokens(inputs)
        return self._last

    def _rounded(self, weight: Tensor, rounding: Callable[[Tensor], Any]) -> Any:
        """A parameter's rounding is kept until the parameter changes."""
        if not isinstance(weight, nn.Parameter):
            return rounding(weight.detach())
        kept = _ROUNDED[self.quantize]
        if (found := kept.get(weight)) is None or not found.is_of(weight):
            values = weight.detach()
            found = kept[weight] = _RoundedWeight(rounding(values), values.data_ptr(), values[0].clone())
        return found.rounded
