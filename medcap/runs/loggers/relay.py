"""The Lightning logger through which a tracker receives the training values."""

from collections.abc import Callable, Mapping
from typing import Any

from pytorch_lightning.loggers import Logger


class Relay(Logger):
    """Lightning's own loggers would end the run with `fit`, before the final scores and the exit code exist."""

    def __init__(self, send: Callable[[Mapping[str, float], int], None]) -> None:
        super().__init__()
        self._send = send

    @property
    def name(self) -> str:
        return "medcap"

    @property
    def version(self) -> int:
        return 0

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self._send(metrics, step or 0)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """The tracker already has the whole config."""
