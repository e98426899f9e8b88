"""The LightningModule that every trained model extends. It works under any Trainer, with no callback."""

import logging
import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.optim import Optimizer

from medcap.distributed import World
from medcap.errors import MedcapError, listing
from medcap.inference.checkpoint import header
from medcap.inference.predictors.base import Predictor
from medcap.models import Encoder, Features
from medcap.models.cpu_kernels import fast_products
from medcap.models.encoders.base import inferring
from medcap.scoring import ScoreRules
from medcap.text import Codec
from medcap.training.batches import Batch
from medcap.training.compatibility import check_hooks, check_trainer
from medcap.training.evaluation import EvaluatingModule
from medcap.training.optimisation import Optimisation, ParameterGroup
from medcap.training.resuming import upgrade_format_1
from medcap.training.schedules import Rates, Schedule
from medcap.training.state import PHASES, RunState, derived_seed

if TYPE_CHECKING:
    from medcap.training.datamodule import DataModule

log = logging.getLogger(__name__)


class BaseModule(EvaluatingModule):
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
        super().__init__(predictor, score, rules)
        self.loss, self.optimisation, self.schedule = loss, optimisation, schedule
        if not isinstance(loss, nn.Module):  # A plain loss's parameters must be moved and saved too.
            self.loss_parts = nn.Module()
            for name, value in getattr(loss, "__dict__", {}).items():
                if isinstance(value, nn.Module | nn.Parameter):
                    setattr(self.loss_parts, name, value)
        self.codec = cast(Codec, predictor.codec)
        self.state, self.calibrates = RunState(), True
        self.watched: dict[str, Tensor] = {}
        """Values of the latest batch, which are read and logged only every `log_every_n_steps`."""
        self._terms: dict[str, Tensor] = {}
        self._begun: int | None = None
        self._ends_step = True
        check_hooks(self, BaseModule)
        self.check()
        self.encoder.requires_grad_(schedule.trains_encoder)
        own = set(self.encoder.parameters())
        self.groups = {"decoder": [p for p in predictor.parameters() if p.requires_grad and p not in own]}
        if schedule.trains_encoder:
            self.groups |= {name: group for name, group in self.encoder.stage_parameters().items() if group}
        self._stages = list(self.groups.values())[1:]

    def check(self) -> None:
        """Refuse a loss or a decoder that this module cannot train."""

    def terms(self, features: Features, batch: Batch) -> dict[str, Tensor]:
        """The loss's named terms: sums over this micro-batch, each divided by its count in the global batch."""
        raise NotImplementedError

    @property
    def encoder(self) -> Encoder:
        return cast(Encoder, self.predictor.encoder)

    @property
    def data(self) -> "DataModule":
        return self.trainer.datamodule  # type: ignore[attr-defined,no-any-return]

    @property
    def world(self) -> World:
        return World(self.global_rank, self.trainer.world_size)

    def setup(self, stage: str) -> None:
        check_trainer(self.trainer)
        self._begun, self._terms = None, {}
        self.forget_answers()
        # DDP never synchronises a parameter that was frozen when it wrapped the model, so freezing comes later.
        self.encoder.requires_grad_(self.schedule.trains_encoder)

    def teardown(self, stage: str) -> None:
        if stage == "fit" and self.schedule.trains_encoder and self.state.frozen:
            log.warning(
                "Training ended before the encoder was unfrozen. "
                "Allow more epochs or more patience, or set schedule.unfreeze_epoch."
            )

    def parameter_groups(self) -> list[ParameterGroup]:
        """The decoder, each stage of an encoder that trains, then any parameters of the loss or of a subclass.

        Every group exists from the start, so the optimiser's state has one shape in both phases.
        """
        known = {*self.encoder.parameters(), *(p for group in self.groups.values() for p in group)}
        groups = {name: list(group) for name, group in self.groups.items()}
        for name, parameter in self.named_parameters():
            if parameter.requires_grad and parameter not in known:
                groups.setdefault("loss" if name.startswith("loss") else "module", []).append(parameter)
        return [{"name": name, "params": parameters} for name, parameters in groups.items()]

    def configure_optimizers(self) -> Any:
        optimizer = self.optimisation.build(self.parameter_groups())
        if not self.optimisation.lr_scheduler:
            return optimizer
        entry = self.optimisation.scheduler(optimizer, lambda: self.trainer.estimated_stepping_batches)
        if "monitor" in entry:
            entry.setdefault("frequency", self.trainer.check_val_every_n_epoch or 1)
        return {"optimizer": optimizer, "lr_scheduler": entry}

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
        self.encoder.train(not self.state.frozen)
        if self.schedule.fixed_statistics:
            for norm in self._batch_norms():
                norm.eval()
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
        self._ends_step = (batch_idx + 1) % passes == 0 or self.trainer.is_last_batch
        torch.manual_seed(derived_seed(batch.share.seed, state.step, batch_idx % passes, self.global_rank, 1))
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
        by_parameter: dict[nn.Parameter, float] = {}
        for stage, rate in zip(self._stages, rates.stages, strict=True):
            by_parameter |= dict.fromkeys(stage, rate or 0.0)
            for parameter in stage:
                parameter.requires_grad_(rate is not None)
        for group in self._optimizer_groups():  # A group that mixes stages takes the highest of their rates.
            own = (by_parameter.get(parameter, rates.decoder) for parameter in group["params"])
            self.optimisation.set_rate(group, max(own, default=rates.decoder))

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        """A scheduler sees the rates as it left them, without the schedule's part."""
        groups, optimisation = self._optimizer_groups(), self.optimisation
        rates = [optimisation.set_rate(group, optimisation.lr) for group in groups]
        super().lr_scheduler_step(scheduler, metric)
        for group, rate in zip(groups, rates, strict=True):
            optimisation.set_rate(group, rate)

    def training_step(self, batch: Batch, batch_idx: int = 0) -> dict[str, Any]:
        counts = batch.images_per_example
        with fast_products(self.device):
            if "pixels" in batch.inputs:
                features = self.encoder(batch.inputs["pixels"], self.predictor.kinds)
            else:
                features = Features(sum(counts), batch.inputs)
            terms = self.terms(features.per_record(counts), batch)
        if batch.share.filler:
            terms = {name: term * 0 for name, term in terms.items()}
        # DDP averages over ranks and Lightning over accumulated passes, where these parts must add up.
        loss = (
            torch.stack(list(terms.values())).sum() * self.world.size * self.trainer.accumulate_grad_batches
        )
        if self._ddp_needs_every_gradient():
            loss = loss + 0 * sum(
                p.requires_grad_().sum() for g in self.parameter_groups() for p in g["params"]
            )
        terms = {name: term.detach() for name, term in terms.items()}
        self._terms = {name: term + self._terms.get(name, 0) for name, term in terms.items()}
        if self._ends_step:
            self._log_loss()
        return {"loss": loss, "terms": terms}

    def _ddp_needs_every_gradient(self) -> bool:
        """Without `find_unused_parameters`, a frozen or unused parameter must be given a gradient of zero."""
        return not getattr(self.trainer.strategy.model, "find_unused_parameters", True)

    def _log_loss(self) -> None:
        totals = self.world.add(torch.stack(list(self._terms.values())).tolist())
        values = {
            f"loss/{name}": v for name, v in zip(("total", *self._terms), (sum(totals), *totals), strict=True)
        }
        self._terms = {}
        if not math.isfinite(sum(totals)):
            raise MedcapError(
                f"The loss became {sum(totals)} at step {self.state.step + 1}. The checkpoints so far are "
                "intact. Train again with a lower optim.lr or schedule.lr, or with trainer.precision=32."
            )
        self.state.add(values)
        self.log_exactly(values)

    def configure_gradient_clipping(
        self, optimizer: Optimizer, gradient_clip_val: Any = None, gradient_clip_algorithm: Any = None
    ) -> None:
        """Log the gradients, which are unscaled here, and then clip them."""
        if self._ddp_needs_every_gradient():  # Weight decay and momentum must leave those parameters alone.
            for parameter in self.parameters():
                if parameter.grad is not None and not parameter.grad.any():
                    parameter.grad = None
            self._set_rates()
        self._log_step(optimizer.param_groups)
        if gradient_clip_val and self.optimisation.clip_norm:
            raise MedcapError("optim.clip_norm and the Trainer's gradient_clip_val both clip. Keep one.")
        self.clip_gradients(
            optimizer, gradient_clip_val or self.optimisation.clip_norm, gradient_clip_algorithm
        )

    def _log_step(self, groups: list[ParameterGroup]) -> None:
        state, every = self.state, self.trainer.log_every_n_steps or math.inf  # type: ignore[attr-defined]
        named = {group.get("name", f"group{number}"): group for number, group in enumerate(groups, 1)}
        rates = {
            "schedule/phase": PHASES.index(state.phase) + 1,
            "schedule/trainable_parameters": sum(
                p.numel() for g in groups for p in g["params"] if p.requires_grad
            ),
            **{f"schedule/lr_{name}": group["lr"] for name, group in named.items()},
        }
        state.row |= rates
        # An epoch's means sample its own steps, and Lightning's loggers sample the run's.
        if (sampled := state.batch % every == 0) or (self.global_step + 1) % every == 0:
            values = {}
            for name, group in named.items():
                norm = float(nn.utils.get_total_norm([p.grad for p in group["params"] if p.grad is not None]))
                if math.isfinite(
                    norm
                ):  # fp16's scaler overflows on purpose now and then, and skips that step.
                    values[f"gradient_norm/{name}"] = norm
            values |= {name: float(value) for name, value in self.watched.items()}
            state.add(values if sampled else {})
            self.log_exactly(values | rates)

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
            state.scores = [*state.scores_of(state.latest_epoch - 1), values[f"val/{self.score}"]]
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

    def checkpoint_header(self) -> dict[str, Any]:
        return header(
            self.predictor, replace(self.meta, epoch=self.state.latest_epoch, phase=self.state.phase)
        )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """With this header, a checkpoint that any Lightning callback writes opens with `medcap.load`."""
        checkpoint.update(medcap=self.checkpoint_header(), progress=asdict(self.state))

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if checkpoint["medcap"]["format"] == 1:
            upgrade_format_1(checkpoint, self)
        self.restore_progress(checkpoint["progress"])
        trained = {p for group in self.groups.values() for p in group}
        names = {f"predictor.{name}" for name, p in self.predictor.named_parameters() if p in trained}
        if self.trainer.state.fn == "fit" and names - checkpoint["state_dict"].keys():
            raise MedcapError(
                "A library now names the trained weights differently, so the optimiser's state does not fit. "
                "Install the run's versions, or start from its weights with init.model=RUN."
            )

    def restore_progress(self, progress: dict[str, Any]) -> None:
        self.state = RunState(**{key: value for key, value in progress.items() if key != "history"})
