"""A simulated CUDA device, for tests on a machine with none.

Its tensors are CPU tensors whose storage is marked. They report `cuda:0`, refuse to mix with the host's, follow
CUDA's autocast rules as PyTorch's manual lists them, and note each operation at which the host would wait.
It sees calls from Python, so not the inside of a backward pass, and knows nothing of kernels, NCCL or time.
"""

import sys
import warnings
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

import medcap

GPU, HOST = torch.device("cuda", 0), torch.device("cpu")
PACKAGE = str(Path(medcap.__file__).parent)


def names(text):
    return frozenset(text.split())


LOWERED = names("addmm baddbmm bmm conv2d einsum linear matmul mm mv scaled_dot_product_attention")
WIDENED = names(
    "binary_cross_entropy_with_logits cross_entropy cumsum exp expm1 group_norm layer_norm log log1p log_softmax "
    "nll_loss norm normalize pow prod reciprocal rsqrt softmax softplus sum"
)
WAITING = names(
    "__bool__ __contains__ __float__ __format__ __index__ __int__ allclose argwhere bincount equal item "
    "masked_select nonzero tolist unique unique_consecutive"
)
ACROSS_DEVICES = names(
    "_has_compatible_shallow_copy_type _pack_padded_sequence _parse_to device data expand_as view_as"
)
CUDA_FUNCTIONS = {
    "is_available": True,
    "is_bf16_supported": True,
    "is_current_stream_capturing": False,
    "device_count": 1,
    "current_device": 0,
    "get_device_capability": (7, 0),
    "get_device_name": "a simulated GPU",
    "get_rng_state_all": [],
    "max_memory_allocated": 0,
    **dict.fromkeys(
        names("empty_cache manual_seed_all reset_peak_memory_stats set_device set_rng_state_all synchronize")
    ),
}


def on_gpu(value):
    return (
        isinstance(value, Tensor)
        and value.layout == torch.strided
        and hasattr(value.untyped_storage(), "simulated")
    )


def tensors_in(value):
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    return [found for part in value for found in tensors_in(part)] if isinstance(value, list | tuple) else []


def marked(result):
    for tensor in tensors_in(result):
        tensor.untyped_storage().simulated = True
    return result


def cast(value, dtype):
    if type(value) in (list, tuple):
        return type(value)(cast(part, dtype) for part in value)
    if isinstance(value, dict):
        return {key: cast(part, dtype) for key, part in value.items()}
    eligible = on_gpu(value) and value.is_floating_point() and value.dtype != torch.float64
    return marked(value.to(dtype)) if eligible else value


class SimulatedGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits = Counter()
        """By the line of medcap that caused them."""
        self.dtypes = {}
        """Those in which each kind of product has run."""

    def wait(self):
        frame = sys._getframe()
        while frame and not frame.f_code.co_filename.startswith(PACKAGE):
            if frame.f_code.co_filename.endswith(
                "clip_grad.py"
            ):  # It reads devices in C++, which sees the CPU.
                return
            frame = frame.f_back
        self.waits[f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else "elsewhere"] += 1

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.__name__
        if name == "__get__":
            return self.attribute(func, args[0])
        if name == "__set__" or name in ACROSS_DEVICES:
            result = func(*args, **kwargs)
            if name == "_pack_padded_sequence" and on_gpu(args[0]):
                marked(result[0])
            return result
        if name == "pin_memory":
            return args[0]
        if name in ("to", "cpu", "cuda", "type_as"):
            return self.move(name, *args, **kwargs)
        given = tensors_in((args, kwargs))
        lands = any(map(on_gpu, given))
        if lands:
            self.check(name, args, kwargs, given)
        if kwargs.get("device") is not None:
            lands = torch.device(kwargs["device"]).type == "cuda"
            if (
                name in ("tensor", "as_tensor")
                and lands != on_gpu(args[0])
                and torch.as_tensor(args[0]).numel()
            ):
                self.wait()
            if lands:
                kwargs["device"] = HOST
        if not lands:
            return func(*args, **kwargs)
        if kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        if torch.is_autocast_enabled("cuda") and "out" not in kwargs:
            args, kwargs = self.autocast(name.strip("_") if name.startswith("__") else name, args, kwargs)
        result = func(*args, **kwargs)
        if name in LOWERED or name == "lstm":
            self.dtypes.setdefault(name, set()).add(tensors_in(result)[0].dtype)
        hosts = {id(tensor.untyped_storage()) for tensor in given if not on_gpu(tensor)}
        if name in ("tensor", "as_tensor") and hosts:
            result = result.clone()
        marked([tensor for tensor in tensors_in(result) if id(tensor.untyped_storage()) not in hosts])
        return result

    def attribute(self, getter, tensor):
        name = getattr(getter.__self__, "__name__", "")
        if name in ("device", "is_cuda", "is_cpu", "grad") and on_gpu(tensor):
            answers = {"device": GPU, "is_cuda": True, "is_cpu": False}
            return marked(getter(tensor)) if name == "grad" else answers[name]
        return getter(tensor)

    def move(self, name, tensor, *args, **kwargs):
        copy = kwargs.pop("copy", False)
        if name in ("cpu", "cuda"):
            args = (name,)
        device, dtype, queued, layout = torch._C._nn._parse_to(*args, **kwargs)
        lands = on_gpu(tensor) if device is None else device.type == "cuda" or on_gpu(args and args[0])
        crosses = lands != on_gpu(tensor)
        if crosses and queued and not lands:
            raise RuntimeError("A non-blocking copy to the host may be read before it is made")
        if crosses and not queued:
            self.wait()
        place = HOST if lands else device
        result = tensor.to(place, dtype, copy=copy or crosses, memory_format=layout or torch.preserve_format)
        return marked(result) if lands else result

    def check(self, name, args, kwargs, given):
        host = [tensor for tensor in given if not on_gpu(tensor) and tensor.dim()]
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in ("__getitem__", "__setitem__", "index_put", "index_put_"):
            indices = args[1] if isinstance(args[1], tuple) else (args[1],)
            if not on_gpu(args[0]) and any(map(on_gpu, indices)):
                raise RuntimeError(
                    "indices should be either on cpu or on the same device as the indexed tensor"
                )
            for index in indices:
                mask = isinstance(index, Tensor) and (index.dtype == torch.bool or not index.dim())
                if isinstance(index, list | Tensor) and (mask if on_gpu(index) else True):
                    self.wait()
            host = [tensor for tensor in host if not any(tensor is index for index in indices)]
        elif name == "copy_":
            if on_gpu(args[0]) != on_gpu(args[1]):
                self.wait()
            return
        elif name == "lstm" and isinstance(args[1], Tensor):  # A packed sequence's sizes stay on the host.
            host = [tensor for tensor in host if tensor is not args[1]]
        elif name in WAITING or (name == "repeat_interleave" and any(map(on_gpu, args[1:]))):
            self.wait()
        if host:
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {name} has cuda:0 and cpu"
            )

    def autocast(self, name, args, kwargs):
        if name == "binary_cross_entropy":
            raise RuntimeError("binary_cross_entropy is unsafe to autocast")
        if name == "lstm":  # cuDNN's is given fp16, whichever half precision was asked for.
            return cast((args, kwargs), torch.float16)
        if name in LOWERED:
            return cast((args, kwargs), torch.get_autocast_dtype("cuda"))
        return cast((args, kwargs), torch.float32) if name in WIDENED else (args, kwargs)


@contextmanager
def simulated_gpu():
    """Meanwhile, PyTorch and Lightning find one CUDA device."""
    import pytorch_lightning  # noqa: F401
    import torch._dynamo  # These look for a GPU when they are imported.

    with pytest.MonkeyPatch.context() as patch:
        for name, answer in CUDA_FUNCTIONS.items():
            patch.setattr(torch.cuda, name, lambda *args, answer=answer, **kwargs: answer)
        patch.setattr(torch._C, "_cuda_clearCublasWorkspaces", lambda: None, raising=False)
        patch.setattr(torch.backends.cudnn, "is_acceptable", lambda tensor: False)
        patch.setattr(torch.accelerator, "is_available", lambda: False)
        # oneDNN's LSTM has no fp16.
        patch.setattr(torch.backends.mkldnn, "enabled", False)
        with warnings.catch_warnings(), SimulatedGpu() as gpu:
            warnings.filterwarnings("ignore", "'pin_memory'")
            yield gpu
