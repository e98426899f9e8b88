"""What every LightningModule shares: phases, learning rates, seeding and validation."""

import logging
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.optim import Optimizer

from medcap.contracts import Answer
from medcap.inference.predictors.base import Predictor
from medcap.models import Features
from medcap.models.encoders.base import inferring
from medcap.scoring import ScoreRules, mean_score
from medcap.text import Codec
from medcap.training.batches import Batch
from medcap.training.metrics import ConceptF1
from medcap.training.optimisation import Optimisation
from medcap.training.schedules import Rates, Schedule
from medcap.training.state import RunState, derived_seed

if TYPE_CHECKING:
    from medcap.training.datamodule import DataModule

log = logging.getLogger(__name__)


class BaseModule(LightningModule):
    """Subclasses implement `terms`. The predictor has an `encoder` and a `codec`; `score` chooses checkpoints."""

    def __init__(
        self,
        predictor: Predictor,
        loss: Any,
        optimisation: Optimisation,
        schedule: Schedule,
        score: str,
        rules: ScoreRules,
    ) -> None:
        super().__init__()
        self.predictor, self.loss, self.optimisation, self.schedule = predictor, loss, optimisation, schedule
        self.score, self.rules = score, rules
        self.codec = cast(Codec, predictor.codec)
        self.state = RunState()
        self.calibrates = True
        self.f1 = ConceptF1() if predictor.task == "concepts" else None
        self.watched: dict[str, Tensor] = {}
        """Values of the latest batch that a subclass wants logged."""
        self._answers: dict[int, Answer] = {}
        self.check()
        assert predictor.encoder is not None
        # DDP never synchronises a parameter that was frozen when it wrapped the model, so freezing comes later.
        predictor.encoder.requires_grad_(schedule.trains_encoder)
        own = {id(parameter) for parameter in predictor.encoder.parameters()}
        self.groups = {"decoder": [p for p in predictor.parameters() if p.requires_grad and id(p) not in own]}
        if schedule.trains_encoder:
            self.groups |= {
                name: group for name, group in predictor.encoder.stage_parameters().items() if group
            }

    def check(self) -> None:
        """Refuse a loss or a decoder that this module cannot train."""

    def terms(self, features: Features, batch: Batch) -> dict[str, Tensor]:
        """The loss's named terms: sums over this share, each divided by its count in the global batch."""
        raise NotImplementedError

    @property
    def data(self) -> "DataModule":
        return self.trainer.datamodule  # type: ignore[attr-defined,no-any-return]

    def choose_phase(self) -> None:
        """Between epochs, decide whether the next one trains the encoder."""
        state = self.state
        if state.frozen and state.batch == 0 and self.schedule.unfreezes(state.scores):
            state.unfrozen_at = state.epoch
            log.info("Training the encoder from epoch %d on.", state.epoch + 1)

    def configure_optimizers(self) -> Optimizer:
        """Every group exists from the start, so the optimiser's state has one shape in both phases."""
        return self.optimisation.build(self.groups)

    def on_train_epoch_start(self) -> None:
        encoder = self.data.encoder
        self.train()
        encoder.train(not self.state.frozen)
        if self.schedule.fixed_statistics:
            for norm in _batch_norms(encoder):
                norm.eval()

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        state, data = self.state, self.data
        torch.manual_seed(
            derived_seed(data.seed, state.step, batch_idx % data.accumulate, self.global_rank, 1)
        )
        rates = Rates(self.optimisation.rate(state.epoch), [None] * (len(self.groups) - 1))
        if state.unfrozen_at is not None:
            elapsed = state.epoch - state.unfrozen_at + (state.batch + 1) / data.batches_per_epoch
            rates = self.schedule.rates(rates.decoder, len(rates.stages), elapsed)
        for group, rate in zip(
            self.trainer.optimizers[0].param_groups, (rates.decoder, *rates.stages), strict=True
        ):
            group["lr"] = 0.0 if rate is None else rate
            for parameter in group["params"]:
                parameter.requires_grad_(rate is not None)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        if not isinstance(batch, Batch) or device.type == "cpu":
            return batch
        inputs = {kind: tensor.to(device, non_blocking=True) for kind, tensor in batch.inputs.items()}
        return batch._replace(inputs=inputs, ids=batch.ids.to(device), lengths=batch.lengths.to(device))

    def training_step(self, batch: Batch) -> dict[str, Any]:
        counts = batch.images_per_example
        if "pixels" in batch.inputs:
            features = self.data.encoder(batch.inputs["pixels"], self.predictor.kinds)
        else:
            features = Features(sum(counts), batch.inputs)
        terms = self.terms(features.per_record(counts), batch)
        if batch.share.filler:
            terms = {name: term * 0 for name, term in terms.items()}
        # DDP averages over ranks and Lightning over accumulated passes, where these shares must add up.
        loss = torch.stack(list(terms.values())).sum() * self.trainer.world_size * self.data.accumulate
        return {"loss": loss, "terms": {name: term.detach() for name, term in terms.items()}}

    def on_validation_epoch_start(self) -> None:
        self.share_statistics()
        examples = self.data.examples("val")
        self._answers = {}
        if self.f1 is not None:
            self.f1.skip_empty = examples.skip_empty
            self.f1.reset()
        if self.calibrates:
            with inferring(self.predictor):
                self.predictor.calibrate(examples)

    def validation_step(self, indices: list[int]) -> None:
        """Free-running and in full precision, exactly as `evaluate` predicts. The truth is never fed in."""
        examples = self.data.examples("val").subset(indices)
        with inferring(self.predictor):
            answers = [found.answer for features in examples for found in self.predictor.predict(features)]
        self._answers.update(zip(indices, answers, strict=True))
        if self.f1 is not None:
            self.f1.update(answers, examples.truths("concepts"))

    def on_validation_epoch_end(self) -> None:
        examples = self.data.examples("val")
        gathered = {
            index: found for share in examples.world.gather(self._answers) for index, found in share.items()
        }
        answers = [gathered[index] for index in range(len(examples))]
        row = {"distinct": len({a if isinstance(a, str) else frozenset(a) for a in answers}) / len(answers)}
        if self.f1 is not None:
            sizes = [len(answer) for answer in answers]
            row |= {"f1": float(self.f1.compute()), "concepts_mean": sum(sizes) / len(sizes)}
            row |= {"concepts_min": min(sizes), "concepts_max": max(sizes)}
        truths = examples.truths(self.predictor.task)
        for name in dict.fromkeys((self.score, *(() if self.f1 is not None else ("rouge1", "bleu")))):
            if name not in row:
                score = partial(
                    mean_score, name, truths, answers, skip_empty=examples.skip_empty, rules=self.rules
                )
                row[name] = examples.world.on_rank_zero(score)
        self.state.row |= {f"val/{name}": value for name, value in row.items()}

    def share_statistics(self) -> None:
        """Average the ranks' BatchNorm statistics, which DDP leaves apart, so that all hold one encoder."""
        if self.trainer.world_size > 1 and not self.state.frozen and not self.schedule.fixed_statistics:
            for norm in _batch_norms(self.data.encoder):
                for statistic in (norm.running_mean, norm.running_var):
                    if statistic is not None:
                        torch.distributed.all_reduce(statistic)
                        statistic /= self.trainer.world_size

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["progress"] = asdict(self.state)


def _batch_norms(network: nn.Module) -> list[nn.modules.batchnorm._BatchNorm]:
    return [module for module in network.modules() if isinstance(module, nn.modules.batchnorm._BatchNorm)]
