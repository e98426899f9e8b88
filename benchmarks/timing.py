"""Interleaved timing, and the arithmetic that a piece of work does."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch.utils.flop_counter import FlopCounterMode

from medcap.models.cpu_kernels import register_fast_products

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


@contextmanager
def command_kernels() -> Iterator[None]:
    """The kernels that medcap's commands choose. Outside this, PyTorch's own are in place."""
    library = register_fast_products()
    try:
        yield
    finally:
        if library is not None:
            library._destroy()


def operations(work: Work) -> int:
    """The floating-point operations in its matrix products and convolutions."""
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def matmul_peak(device: torch.device) -> float:
    """The most operations in a second that a large single-precision product reaches, with either kernel."""
    size = 2048 if device.type == "cpu" else 8192
    left, right = torch.randn(2, size, size, device=device)
    times = [seconds(lambda: left @ right) for _ in range(8)]
    with command_kernels():
        times += [seconds(lambda: left @ right) for _ in range(8)]
    return 2 * size**3 / min(times)
