"""How a module counts its steps, switches its phase and sets its learning rates."""

import logging
import math
from collections.abc import Iterator
from typing import Any, cast

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from medcap.distributed import World
from medcap.errors import MedcapError, listing
from medcap.inference.predictor import Predictor
from medcap.models import Encoder
from medcap.models.cpu_kernels import inferring
from medcap.scoring import ScoreRules
from medcap.targets import score_called
from medcap.training.batches import Batch
from medcap.training.compatibility import check_trainer
from medcap.training.evaluation import EvaluatingModule
from medcap.training.optimisation import Optimisation, ParameterGroup
from medcap.training.schedules import Rates, Schedule
from medcap.training.state import RunState, derived_seed

log = logging.getLogger(__name__)


class PhasedModule(EvaluatingModule):
    """Keeps the run's progress in `state`, and freezes or trains the encoder as its schedule says."""

    def __init__(
        self,
        predictor: Predictor,
        optimisation: Optimisation,
        schedule: Schedule,
        score: str,
        rules: ScoreRules,
    ) -> None:
        super().__init__(predictor, score, rules)
        self.optimisation, self.schedule = optimisation, schedule
        if schedule.trains_encoder and self.encoder.quantized_to:
            raise MedcapError(
                "encoder.quantize is for a frozen encoder, and this schedule trains it. "
                "Use schedule=frozen, or leave encoder.quantize out."
            )
        self.state, self.calibrates = RunState(), True
        self.encoder.requires_grad_(schedule.trains_encoder)
        stages = self.encoder.stage_parameters() if schedule.trains_encoder else {}
        self._stages = {name: parameters for name, parameters in stages.items() if parameters}
        self._begun: int | None = None
        self._pass = 0

    @property
    def encoder(self) -> Encoder:
        return cast(Encoder, self.predictor.encoder)

    @property
    def world(self) -> World:
        return World(self.global_rank, self.trainer.world_size)

    def setup(self, stage: str) -> None:
        check_trainer(self.trainer)
        self._begun = None
        limit = self.trainer.max_epochs
        self.schedule.max_epochs = limit if limit and limit > 0 else None
        self.forget_answers()
        # DDP never synchronises a parameter that was frozen when it wrapped the model, so freezing comes later.
        self.encoder.requires_grad_(self.schedule.trains_encoder)

    def teardown(self, stage: str) -> None:
        if stage == "fit" and self.schedule.trains_encoder and self.state.frozen:
            log.warning(
                "Training ended before the encoder was unfrozen. "
                "Allow more epochs or more patience, or set schedule.unfreeze_epoch."
            )

    def next_epoch_is_frozen(self) -> bool:
        state = self.state
        return state.frozen and (state.batch > 0 or not self.schedule.unfreezes(state.scores_of(state.epoch)))

    def choose_phase(self) -> None:
        if self.state.frozen and not self.next_epoch_is_frozen():
            self.state.unfrozen_at = self.state.epoch
            log.info("Training the encoder from epoch %d on.", self.state.epoch + 1)

    def on_train_start(self) -> None:
        self._set_rates()

    def on_train_epoch_start(self) -> None:
        self._begin_epoch()

    def _begin_epoch(self) -> None:
        if self._begun is None:
            self._check_optimizers()
            if self.global_step and not self.state.step:
                raise MedcapError(
                    "The module's progress was not restored. Call super() in on_load_checkpoint."
                )
        self._begun = self.state.epoch
        if not self.state.batch:
            self.state.sums, self.state.row = {}, {}
        self.choose_phase()
        self.train()
        self.encoder.train(not (self.state.frozen or self.schedule.fixed_statistics))
        self._set_rates()

    def _check_optimizers(self) -> None:
        optimised = {p for group in self._optimizer_groups() for p in group["params"]}
        if idle := [name for name, p in self.named_parameters() if p.requires_grad and p not in optimised]:
            log.warning(
                "These parameters are in no optimiser group, so they stay as they are: %s.", listing(idle, 3)
            )
        encoder = set(self.encoder.parameters())
        if not self._stages and any(
            g["params"] and encoder >= set(g["params"]) for g in self._optimizer_groups()
        ):
            raise MedcapError(
                "An optimiser group holds the encoder, which is frozen. Use schedule=end_to_end."
            )

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        state, passes = self.state, self.trainer.accumulate_grad_batches
        if (
            self._begun != state.epoch
        ):  # Lightning skips `on_train_epoch_start` when it resumes within an epoch.
            self._begin_epoch()
        state.batch = batch_idx // passes
        self._pass = batch_idx % passes
        torch.manual_seed(derived_seed(batch.share.seed, state.step, self._pass, self.global_rank, 1))
        self._set_rates()

    def _optimizer_groups(self) -> list[ParameterGroup]:
        return [group for optimizer in self.trainer.optimizers for group in optimizer.param_groups]

    def _set_rates(self) -> None:
        """Freeze or free each stage, and give each optimiser group the schedule's rate for the coming step."""
        state, trainer = self.state, self.trainer
        rates = Rates(self.optimisation.rate(state.epoch), [None] * len(self._stages))
        if not self.next_epoch_is_frozen():
            start = state.epoch if state.unfrozen_at is None else state.unfrozen_at
            steps = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
            elapsed = state.epoch - start + (state.batch + 1) / steps
            rates = self.schedule.rates(rates.decoder, len(self._stages), elapsed)
        if rates.relative and state.weight_size is None:
            state.weight_size = self.encoder.weight_size()
        unit = (rates.relative and state.weight_size) or 1.0
        by_parameter: dict[nn.Parameter, float] = {}
        for stage, rate in zip(self._stages.values(), rates.stages, strict=True):
            by_parameter |= dict.fromkeys(stage, (rate or 0.0) * unit)
            for parameter in stage:
                parameter.requires_grad_(rate is not None)
        for group in self._optimizer_groups():  # A group that mixes stages takes the highest of their rates.
            parameter_rates = (by_parameter.get(parameter, rates.decoder) for parameter in group["params"])
            self.optimisation.set_rate(group, max(parameter_rates, default=rates.decoder))

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        """A scheduler sees the rates as it left them, without the schedule's part."""
        groups, optimisation = self._optimizer_groups(), self.optimisation
        rates = [optimisation.set_rate(group, optimisation.lr) for group in groups]
        super().lr_scheduler_step(scheduler, metric)
        for group, rate in zip(groups, rates, strict=True):
            optimisation.set_rate(group, rate)

    def optimizer_step(self, *arguments: Any, **options: Any) -> None:
        super().optimizer_step(*arguments, **options)
        self._count_step()

    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        if not self.automatic_optimization:
            self._count_step()

    def _count_step(self) -> None:
        state = self.state
        state.step, state.batch = state.step + 1, state.batch + 1
        if self.trainer.is_last_batch:
            state.epoch, state.batch = state.epoch + 1, 0
        else:  # Callbacks run before the module's hooks, and should see the coming step's rates.
            self._set_rates()

    def _validates_training(self) -> bool:
        return self.trainer.state.fn == "fit" and not self.trainer.sanity_checking

    def on_validation_epoch_start(self) -> None:
        self.share_statistics()
        if self.calibrates and self._validates_training():
            with inferring(self.predictor):
                self.predictor.calibrate(self.trainer.val_dataloaders.examples)  # type: ignore[union-attr]

    def on_validation_epoch_end(self) -> None:
        values = self.log_scores("val", self.trainer.val_dataloaders.examples)  # type: ignore[union-attr]
        if self._validates_training():
            state = self.state
            state.row |= values
            merit = score_called(self.score).merit(values[f"val/{self.score}"])
            state.scores = [*state.scores_of(state.latest_epoch - 1), merit]
            self._set_rates()

    def share_statistics(self) -> None:
        """Average the ranks' BatchNorm statistics, which DDP leaves apart, so that all hold one encoder."""
        if self.world.size > 1 and not self.state.frozen and not self.schedule.fixed_statistics:
            for norm in self._batch_norms():
                for statistic in (norm.running_mean, norm.running_var):
                    if statistic is not None:
                        torch.distributed.all_reduce(statistic)
                        statistic /= self.world.size

    def _batch_norms(self) -> Iterator[_BatchNorm]:
        return (module for module in self.encoder.modules() if isinstance(module, _BatchNorm))
