"""One int8 linear layer on ONNX Runtime.

Each layer is a session of its own, and the rest of the network stays in PyTorch. So any encoder can use it, and
none waits for an export.
"""

import os
from typing import Any

import numpy as np
import torch
from torch import Tensor

from medcap.errors import require

MOST_THREADS = 8
"""ONNX Runtime gives each session a pool of threads."""
_FLOAT, _UINT8, _INT8 = 1, 2, 3  # TensorProto.DataType


def import_runtime() -> Any:
    """The module `onnxruntime`, with its telemetry off.

    Raises:
        MedcapError: The `int8` extra is not installed.
    """
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read once, as the library starts.
    runtime = require("onnxruntime", "int8", "encoder.quantize=int8")
    runtime.disable_telemetry_events()  # For Windows, and for a process that had imported it already.
    return runtime


class OnnxLinear:
    """Multiplies bytes by int8 weights, with exact sums. Several threads may call it at once.

    Args:
        weight: [outputs, inputs], in int8, on the CPU.
        scales: [outputs], the size of one step of each output's weights.
    """

    def __init__(self, weight: Tensor, scales: Tensor) -> None:
        runtime = import_runtime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = min(torch.get_num_threads(), MOST_THREADS)
        # PyTorch needs the cores between layers.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_cpu_mem_arena = False  # Or each layer would keep a buffer for its outputs.
        options.log_severity_level = 3  # Errors only.
        self._session = runtime.InferenceSession(
            _model(weight, scales), options, providers=["CPUExecutionProvider"]
        )

    def __call__(self, tokens: Tensor, zero: int) -> Tensor:
        """Apply the layer.

        Args:
            tokens: [tokens, inputs], in uint8 and contiguous.
            zero: The byte that stands for 0.

        Returns:
            `(tokens - zero) @ weight.T * scales`, [tokens, outputs] in single precision.
        """
        inputs = {"tokens": tokens.numpy(), "zero": np.array(zero, np.uint8)}
        return torch.from_numpy(self._session.run(["sums"], inputs)[0])


def _model(weight: Tensor, scales: Tensor) -> bytes:
    """The layer as an ONNX file. The numbers are the fields of the standard's onnx.proto.

    The `onnx` package could write it, but importing that would be most of what int8 adds to a cold start.
    """

    def constant(name: str, kind: int, values: Tensor) -> bytes:  # TensorProto
        dims = ((1, size) for size in values.shape)
        return _message(*dims, (2, kind), (8, name), (9, values.numpy().tobytes()))

    def variable(name: str, kind: int) -> bytes:  # ValueInfoProto, of a tensor of any shape
        return _message((1, name), (2, _message((1, _message((1, kind))))))

    operands = ((1, name) for name in ("tokens", "weight", "one", "scales", "zero"))
    graph = _message(
        (1, _message(*operands, (2, "sums"), (4, "MatMulIntegerToFloat"), (7, "com.microsoft"))),  # node
        (2, "linear"),  # name
        (5, constant("weight", _INT8, weight.T.contiguous())),  # initializer
        (5, constant("one", _FLOAT, scales.new_ones(()))),
        (5, constant("scales", _FLOAT, scales)),
        (11, variable("tokens", _UINT8)),  # input
        (11, variable("zero", _UINT8)),
        (12, variable("sums", _FLOAT)),  # output
    )
    opsets = (
        (8, _message((1, domain), (2, version))) for domain, version in (("", 17), ("com.microsoft", 1))
    )
    return _message((1, 8), (7, graph), *opsets)  # ir_version, graph, opset_import


def _message(*fields: tuple[int, int | str | bytes]) -> bytes:
    """A protocol buffer, from its fields' numbers and values."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_varint(number << 3), _varint(value)]
        else:
            content = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2), _varint(len(content)), content]
    return b"".join(parts)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
