"""The LightningModules of the two papers' models."""

from collections.abc import Sequence

from torch import Tensor

from medcap.contracts import Prediction, Record
from medcap.errors import MedcapError
from medcap.inference import SequencePredictor
from medcap.losses import SelfCriticalLoss, SequenceLoss
from medcap.losses.sequence import set_cross_entropy
from medcap.models import Decoded, Features
from medcap.models.decoders.base import step_mask
from medcap.text.codecs import SPECIALS
from medcap.training.batches import Batch
from medcap.training.module import BaseModule
from medcap.training.self_critical import SelfCritical

_TOKEN_MEAN = SequenceLoss("token", weighted=False, lambda1=0, lambda2=0, lambda3=0, delta=1)


class SequenceModule(BaseModule):
    """Teacher forcing or self-critical training, for any decoder."""

    predictor: SequencePredictor
    _critic: SelfCritical | None = None

    def check(self) -> None:
        if isinstance(self.loss, SelfCriticalLoss):
            self._critic = SelfCritical(self.predictor, self.loss, self.score, self.rules)
            return
        if not isinstance(self.loss, SequenceLoss):
            raise MedcapError(
                "This model needs a sequence loss: loss=standard, weighted, no_alpha, token_mean or self_critical."
            )
        if self.loss.regulariser and not self.predictor.decoder.attends:
            raise MedcapError(
                "This loss regularises attention, and this decoder has none. "
                "Use loss=token_mean or loss=no_alpha, or an attention decoder, as model=attn_lstm has."
            )

    def terms(self, features: Features, batch: Batch) -> dict[str, Tensor]:
        if (critic := self._critic) is None:
            return self._teacher_forced_terms(self.loss, features, batch)
        loss, watched = critic.step(features, batch, self.data)
        self.watched |= watched
        weight = critic.loss.cross_entropy
        usual = self._teacher_forced_terms(_TOKEN_MEAN, features, batch) if weight else {}
        return {"self_critical": loss} | {name: weight * term for name, term in usual.items()}

    def _teacher_forced_terms(
        self, loss: SequenceLoss, features: Features, batch: Batch
    ) -> dict[str, Tensor]:
        decoded, targets = self.predictor.teacher_forced(features, batch.ids, batch.lengths)
        self.observe(decoded, batch)
        images, real = batch.share.total_examples, step_mask(batch.lengths + 1, targets.shape[1])
        counts = {
            "longest": self.predictor.codec.longest,
            "images": images,
            "tokens": batch.share.total_ids + images,
        }
        terms: dict[str, Tensor] = loss(decoded.logits, decoded.attention, targets, real, **counts)
        if self.predictor.set_loss and self._critic is None:
            summed = set_cross_entropy(decoded.logits, batch.ids, batch.lengths, len(SPECIALS))
            terms = {**terms, "set": self.predictor.set_loss * loss.token_weight(**counts) * summed}
        return terms

    def review(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> None:
        if self._critic is not None:
            self._critic.check_collapse(records, predictions, self.data)

    def observe(self, decoded: Decoded, batch: Batch) -> None:
        """Put values to log into `self.watched`, after each teacher-forced pass. By default it does nothing.

        Args:
            decoded: The decoder's output, with `logits` `[tokens, vocabulary]`, packed, with no padding.
            batch: The targets, with `ids` `[B, T]` and `lengths` `[B]`.
        """


class AttentionModule(SequenceModule):
    """The LightningModule of the 2019 attention model. It takes the arguments of `BaseModule`.

    It trains as `SequenceModule` does, and logs how sharp the attention is and how open the visual gate.
    """

    def observe(self, decoded: Decoded, batch: Batch) -> None:
        """Watch `attention/peak`, the mean of each step's greatest weight, and `attention/gate`, the mean gate.

        Args:
            decoded: The decoder's output, with `attention` `[B, T + 1, regions]` and `gate` `[B, T + 1]`. Both are
                zero at padded steps, and either may be None.
            batch: The targets, with `ids` `[B, T]` and `lengths` `[B]`. END adds one step to each.
        """
        steps = (batch.lengths + 1).sum()
        if decoded.attention is not None:
            self.watched["attention/peak"] = decoded.attention.detach().amax(-1).sum() / steps
        if decoded.gate is not None:
            self.watched["attention/gate"] = decoded.gate.detach().float().sum() / steps


class NicModule(SequenceModule):
    """The 2017 captioner. It logs how sure the language model is of its next word."""

    def observe(self, decoded: Decoded, batch: Batch) -> None:
        logits = decoded.logits.detach()[:64].float()
        self.watched["decoder/confidence"] = logits.softmax(-1).amax(-1).mean()
