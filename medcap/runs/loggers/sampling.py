"""The callback that gives the trackers the same validation samples in each epoch."""

from collections.abc import Sequence
from typing import Any

from pytorch_lightning import Callback, Trainer

from medcap.data.sampling import fixed_sample
from medcap.models.cpu_kernels import inferring
from medcap.runs.loggers.base import Tracker
from medcap.runs.loggers.content import Samples
from medcap.runs.scored import Scored
from medcap.training import BaseModule


class SampleLogger(Callback):
    """A callback that shows the trackers some validation predictions.

    It predicts during validation, because a callback that averages the weights has swapped them in by then.
    """

    def __init__(self, module: BaseModule, trackers: Sequence[Tracker]) -> None:
        self.module, self.trackers = module, trackers
        self._found: dict[int, Samples] = {}

    def on_validation_batch_end(self, trainer: Trainer, *unused: Any) -> None:
        if trainer.is_global_zero and not trainer.sanity_checking and not self._found:
            counts = {tracker.samples for tracker in self.trackers} - {0}
            self._found = {count: self._predict(trainer, count) for count in counts}

    def _predict(self, trainer: Trainer, count: int) -> Samples:
        split, predictor, meta = trainer.val_dataloaders.examples, self.module.predictor, self.module.meta  # type: ignore[union-attr]
        examples = split.subset(places := fixed_sample(len(split), count))
        with inferring(predictor):
            found = [prediction for features in examples for prediction in predictor.explained(features)]
        return Samples(places, Scored(meta.targets(), examples.records, found, {}))

    def on_validation_end(self, trainer: Trainer, *unused: Any) -> None:
        """Send the samples to the trackers. The scores are logged by now, so the samples share their step."""
        for tracker in self.trackers:
            if tracker.samples in self._found:
                tracker.show_samples(self.module.state.latest_epoch, self._found[tracker.samples])
        self._found = {}
