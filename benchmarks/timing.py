"""Interleaved timing, and the arithmetic that a piece of work does."""

import os
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from medcap.models.cpu_kernels import fast_products

Work = Callable[[], object]
_PRODUCTS = {f"{name}.default" for name in ("mm", "addmm", "bmm", "mkldnn_linear")}


def seconds(work: Work) -> float:
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    started = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - started


def interleaved(sides: Mapping[str, Work], rounds: int) -> dict[str, list[float]]:
    """Each side takes a turn in each round, so that a slow spell of the machine falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in sides}
    for turn in range(rounds):
        for name in list(sides)[:: -1 if turn % 2 else 1]:
            times[name].append(seconds(sides[name]))
    return times


def spread(values: Sequence[float], style: str) -> str:
    """The median, then the least and the most."""
    middle = format(statistics.median(values), style)
    return f"{middle} ({min(values):{style}} to {max(values):{style}})" if len(values) > 1 else middle


def on_stock_kernels(work: Work) -> Work:
    """The same work with `fast_products` turned off."""
    return patch.dict(os.environ, MEDCAP_ONEDNN="0")(work)


def operations(work: Work) -> int:
    """The floating-point operations in its matrix products and convolutions."""
    with FlopCounterMode(display=False) as counter:
        on_stock_kernels(work)()  # The counter does not know oneDNN's operator.
    return counter.get_total_flops()


def products_of(work: Work) -> Work:
    """Only its matrix products, on the same operands and kernels. No tuning of the rest can beat their time."""
    calls: list[Work] = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if func.__name__ in _PRODUCTS:
                calls.append(partial(func, *args, **(kwargs or {})))
            return func(*args, **(kwargs or {}))

    with Recorder():
        work()

    @torch.no_grad()
    def replay() -> None:
        for call in calls:
            call()

    return replay


def matmul_peak(device: torch.device) -> float:
    """The most operations in a second that a large single-precision product reaches, with either kernel."""
    size = 2048 if device.type == "cpu" else 8192
    left, right = torch.randn(2, size, size, device=device)
    times = [seconds(lambda: left @ right) for _ in range(8)]
    with fast_products(device):
        times += [seconds(lambda: left @ right) for _ in range(8)]
    return 2 * size**3 / min(times)
