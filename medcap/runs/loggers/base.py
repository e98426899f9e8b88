"""The tracker that sends nothing anywhere, and the interface of those that do."""

from pytorch_lightning.loggers import Logger

from medcap.config.compose import Config
from medcap.contracts import Corpus
from medcap.inference import Predictor
from medcap.runs.folder import RunFolder
from medcap.runs.loggers.content import Samples
from medcap.runs.scored import Scored


class Tracker:
    """Opens Lightning loggers for a run, gives them samples and final results, and closes them with its exit code.

    Only the first rank calls these. Once `start` has returned, `finish` is always called.
    """

    samples = 0
    """How many validation predictions it shows after each validation."""

    def check(self, predictor: Predictor) -> None:
        """Refuse a model that it cannot track as it was asked to."""

    def start(self, run: RunFolder, config: Config, corpus: Corpus) -> list[Logger]:
        return []

    def show_samples(self, epoch: int, samples: Samples) -> None:
        """The same records' predictions each time, with their maps."""

    def report(self, results: dict[str, Scored]) -> None:
        """The final scores and predictions, by split."""

    def finish(self, exit_code: int) -> None:
        pass
