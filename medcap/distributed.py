"""The processes that share one job. With a single process every method is trivial."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as distributed

from medcap.errors import MedcapError

T = TypeVar("T")


@dataclass(frozen=True)
class World:
    rank: int = 0
    size: int = 1
    watched: bool = False
    """Whether an error that one rank raises is sure to end the others."""

    @property
    def is_rank_zero(self) -> bool:
        return self.rank == 0

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        distributed.all_gather_object(values, value)
        return values

    def each(self, work: Callable[[], T]) -> list[T]:
        """Run `work` on every rank and gather the results. A user's error on one is raised on all."""
        if self.watched:  # The others may have hours of work left, which an error must not wait for.
            return self.gather(work())
        return self._sharing_errors(work)

    def _sharing_errors(self, work: Callable[[], T]) -> list[T]:
        if self.size == 1:
            return [work()]
        outcome: tuple[Any, str | None]
        try:
            outcome = (work(), None)
        except MedcapError as error:
            outcome = (None, str(error))
        outcomes = self.gather(outcome)
        for _, message in outcomes:
            if message is not None:
                raise MedcapError(message)
        results: list[Any] = [result for result, _ in outcomes]
        return results

    def on_rank_zero(self, work: Callable[[], T]) -> T:
        """Run `work` on the first rank while the others wait, and give them all its result."""
        result: Any = self._sharing_errors(lambda: work() if self.is_rank_zero else None)[0]
        return result  # type: ignore[no-any-return]

    def add(self, numbers: Sequence[float]) -> list[float]:
        """Element-wise sums over the ranks."""
        if self.size == 1:
            return list(numbers)
        device = "cuda" if distributed.get_backend() == "nccl" else "cpu"
        total = torch.tensor(numbers, dtype=torch.float64, device=device)
        distributed.all_reduce(total)
        return total.tolist()


def choose_device(name: str, index: int = 0) -> torch.device:
    """`auto` is a CUDA device when there is one."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    kind, _, number = name.partition(":")
    if kind not in ("auto", "gpu", "cuda") or not (number or "0").isdigit():
        raise MedcapError(f"'{name}' is not a device. Use auto, cpu, gpu or cuda:N.")
    if not torch.cuda.is_available() or int(number or 0) >= torch.cuda.device_count():
        raise MedcapError(
            f"'{name}' asks for a GPU that PyTorch cannot find. Check the driver, or use the CPU "
            "(trainer=cpu or trainer=ddp_cpu in training, device=cpu elsewhere)."
        )
    # Slurm may show each process only its own GPU.
    return torch.device("cuda", int(number) if number else index % torch.cuda.device_count())
