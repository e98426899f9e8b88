"""The tracker that sends nothing anywhere, and the interface of those that do."""

from pytorch_lightning.loggers import Logger

from medcap.runs.config import Config
from medcap.runs.folder import RunFolder
from medcap.runs.results import SplitResult


class Tracker:
    """Opens Lightning loggers for a run, gives them its final results, and closes them with its exit code.

    Only the first rank calls these. Once `start` has returned, `finish` is always called.
    """

    def start(self, run: RunFolder, config: Config) -> list[Logger]:
        return []

    def report(self, results: dict[str, SplitResult]) -> None:
        """The final scores and predictions, by split."""

    def finish(self, exit_code: int) -> None:
        pass
