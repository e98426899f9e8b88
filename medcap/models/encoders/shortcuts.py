"""Work that can be left out while an encoder is built: drawing weights that a file replaces, and a probe's products."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn
from torch.nn.functional import conv2d, linear
from torch.overrides import TorchFunctionMode

from medcap.models.encoders.quantization import suits_int8

_DRAWS = {Tensor.normal_, Tensor.uniform_, nn.init.kaiming_uniform_, nn.init.normal_, nn.init.uniform_}


class WithoutRandomWeights(TorchFunctionMode):
    """Within it, parameters start at zero. Drawing SigLIP's takes longer than reading them."""

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _DRAWS and isinstance(target := args[0] if args else kwargs["tensor"], nn.Parameter):
            target.detach().zero_()
            return target
        return func(*args, **kwargs)


class Probe(TorchFunctionMode):
    """Counts a pass's multiplications. With `shapes_only`, linear layers give zeros."""

    def __init__(self, shapes_only: bool) -> None:
        super().__init__()
        self.shapes_only = shapes_only
        self.in_int8_layers = self.in_other_layers = 0

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if func not in (linear, conv2d) or len(args) < 2:
            return func(*args, **(kwargs or {}))
        inputs, weight = args[:2]
        if self.shapes_only and func is linear and inputs.shape[-1:] == weight.shape[1:]:
            outputs = inputs.new_zeros(*inputs.shape[:-1], len(weight))
        else:
            outputs = func(*args, **(kwargs or {}))
        multiplications = outputs.numel() * weight.shape[1:].numel()
        if suits_int8(func, inputs):
            self.in_int8_layers += multiplications
        else:
            self.in_other_layers += multiplications
        return outputs
