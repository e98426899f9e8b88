"""Interleaved timing, and the arithmetic that a piece of work does."""

import os
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from unittest.mock import patch

import torch
from torch.utils.flop_counter import FlopCounterMode

from medcap.models.cpu_kernels import fast_products

Work = Callable[[], object]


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


def matmul_peak(device: torch.device) -> float:
    """The most operations in a second that a large single-precision product reaches, with either kernel."""
    size = 2048 if device.type == "cpu" else 8192
    left, right = torch.randn(2, size, size, device=device)
    times = [seconds(lambda: left @ right) for _ in range(8)]
    with fast_products(device):
        times += [seconds(lambda: left @ right) for _ in range(8)]
    return 2 * size**3 / min(times)
