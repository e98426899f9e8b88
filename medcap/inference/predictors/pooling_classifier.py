"""The base class of the classifiers that can learn how to pool a record's slices."""

from torch import Tensor

from medcap.features.examples import Need
from medcap.inference.predictors.classifier import Classifier
from medcap.inference.slice_pooling import SlicePooling
from medcap.models import Features


class PoolingClassifier(Classifier):
    """A classifier of the mean of a record's features, whose `pooling` may answer for the focal labels.

    A subclass sets `pooling` and implements `mean_logits`.
    """

    pooling: SlicePooling | None

    def needs(self) -> list[Need]:
        return [
            need._replace(per_image=self.pooling.kinds if self.pooling else ()) for need in super().needs()
        ]

    def poolings(self) -> list[SlicePooling | None]:
        return [self.pooling]

    def mean_logits(self, features: Features) -> tuple[Tensor, list[Tensor]]:
        """The concepts' logits [B, concepts] and each further column's outputs, from the mean features."""
        raise NotImplementedError

    def logits(self, features: Features) -> tuple[Tensor, list[Tensor]]:
        """As `mean_logits`, with the soft maximum's logit for each focal label."""
        own = self.mean_logits(features)
        return self.pooling.merged(self.pooling(features), *own) if self.pooling else own
