"""The LightningModule that every trained model extends. It works under any Trainer, with no callback."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from medcap.contracts import Record
from medcap.errors import MedcapError
from medcap.inference.checkpoint import Checkpoint, stored_header
from medcap.inference.predictor import Predictor
from medcap.models import Features
from medcap.models.cpu_kernels import fast_products
from medcap.scoring import ScoreRules
from medcap.text import Codec
from medcap.training.batches import Batch, Example, TrainingData, codec_examples
from medcap.training.compatibility import check_hooks
from medcap.training.optimisation import Optimisation, ParameterGroup
from medcap.training.phases import PhasedModule
from medcap.training.resuming import upgrade_format_1
from medcap.training.schedules import Schedule
from medcap.training.state import PHASES, RunState


class BaseModule(PhasedModule):
    """The LightningModule that every model trained by gradient steps extends. A subclass implements `terms`.

    It runs the encoder, adds up the loss, follows the schedule, and scores the validation split.

    Args:
        predictor: The model to train. It must have an `encoder` and a `codec`.
        loss: The config's loss, which `terms` finds as `self.loss`. Its parameters, if any, are trained too.
        optimisation: The optimiser's settings, with gradient clipping and any learning-rate scheduler.
        schedule: When the encoder trains, and at what rates.
        score: The name of the validation score that chooses the best checkpoint.
        rules: The settings with which scores are computed.
    """

    def __init__(
        self,
        predictor: Predictor,
        loss: Any,
        optimisation: Optimisation,
        schedule: Schedule,
        score: str,
        rules: ScoreRules,
    ) -> None:
        super().__init__(predictor, optimisation, schedule, score, rules)
        self.loss = loss
        if not isinstance(loss, nn.Module):  # A plain loss's parameters must be moved and saved too.
            self.loss_parts = nn.Module()
            for name, value in getattr(loss, "__dict__", {}).items():
                if isinstance(value, nn.Module | nn.Parameter):
                    setattr(self.loss_parts, name, value)
        self.codec = cast(Codec, predictor.codec)
        self.watched: dict[str, Tensor] = {}
        """Values of the latest batch, which are read and logged only every `log_every_n_steps`."""
        self._terms: dict[str, Tensor] = {}
        check_hooks(self, BaseModule)
        self.check()
        encoder_parameters = set(self.encoder.parameters())
        self.groups = {
            "decoder": [p for p in predictor.parameters() if p.requires_grad and p not in encoder_parameters]
        }
        self.groups |= self._stages

    def check(self) -> None:
        """Raise `MedcapError` for a loss or a decoder that this module cannot train. The constructor calls it."""

    def targets(self, records: Sequence[Record]) -> list[list[Example]]:
        """Turn records into training examples. By default the codec encodes each record's truth.

        Args:
            records: The training records.

        Returns:
            A list of examples for each record, in order. A record whose list is empty is left out of training.
        """
        return codec_examples(records, self.codec, self.predictor.task)

    def terms(self, features: Features, batch: Batch) -> dict[str, Tensor]:
        """Compute the loss of one micro-batch, which is this process's part of a batch for one forward pass.

        Args:
            features: The encoder's output for B examples. `features["grid"]` is `[B, regions, channels]`, and the
                other kinds are `[B, channels]`.
            batch: The targets. `batch.ids` is `[B, T]`, padded with zeros, and `batch.lengths` is `[B]`.
                `batch.share` counts the examples and ids of the global batch.

        Returns:
            Scalar tensors by name, which add up to the loss and are logged as `loss/NAME`. Each must be a sum over
            this micro-batch divided by its count in the global batch, so that the gradient does not depend on how
            the batch is split.
        """
        raise NotImplementedError

    @property
    def data(self) -> TrainingData:
        """The DataModule, also when the Trainer was given its loaders."""
        trainer: Any = self.trainer
        loader = trainer.train_dataloader or trainer.val_dataloaders or trainer.test_dataloaders
        return cast(TrainingData, trainer.datamodule or loader.data)

    def parameter_groups(self) -> list[ParameterGroup]:
        """Divide the trained parameters into the optimiser's groups.

        Every group exists from the start, so the optimiser's state has one shape in both phases.

        Returns:
            Dictionaries with a `name` and `params`: the decoder, each stage of an encoder that trains, and then any
            parameters of the loss or of a subclass.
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

    def training_step(self, batch: Batch, batch_idx: int = 0) -> dict[str, Any]:
        counts, passes = batch.images_per_example, self.trainer.accumulate_grad_batches
        with fast_products(self.device):
            if "pixels" in batch.inputs:
                features = self.encoder(batch.inputs["pixels"], self.predictor.kinds)
            else:
                features = Features(sum(counts), batch.inputs)
            terms = self.terms(features.per_record(counts), batch)
        if batch.share.filler:
            terms = {name: term * 0 for name, term in terms.items()}
        # DDP averages over ranks and Lightning over accumulated passes, where these parts must add up.
        loss = torch.stack(list(terms.values())).sum() * self.world.size * passes
        if self._ddp_needs_every_gradient():
            loss = loss + 0 * sum(
                p.requires_grad_().sum() for g in self.parameter_groups() for p in g["params"]
            )
        terms = {name: term.detach() for name, term in terms.items()}
        earlier = self._terms if self._pass else {}
        self._terms = {name: term + earlier.get(name, 0) for name, term in terms.items()}
        if self._pass + 1 == passes or self.trainer.is_last_batch:
            self._log_loss()
        return {"loss": loss, "terms": terms}

    def _ddp_needs_every_gradient(self) -> bool:
        """Whether DDP runs without `find_unused_parameters`.

        A frozen or unused parameter must then be given a gradient of zero.
        """
        return not getattr(self.trainer.strategy.model, "find_unused_parameters", True)

    def _log_loss(self) -> None:
        totals = self.world.add(torch.stack(list(self._terms.values())).tolist())
        values = {
            f"loss/{name}": v for name, v in zip(("total", *self._terms), (sum(totals), *totals), strict=True)
        }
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
            found = {p: p.grad.any() for p in self.parameters() if p.grad is not None}
            for parameter, used in zip(found, torch.stack(list(found.values())).tolist(), strict=True):
                if not used:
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
                if math.isfinite(norm):  # fp16's scaler overflows now and then, and skips that step.
                    values[f"gradient_norm/{name}"] = norm
            values |= {name: float(value) for name, value in self.watched.items()}
            state.add(values if sampled else {})
            self.log_exactly(values | rates)

    def as_checkpoint(self) -> Checkpoint:
        """Make a checkpoint of the model as it is now.

        Returns:
            The present weights and what rebuilds the model, without the optimiser's state.
        """
        content: dict[str, Any] = {"state_dict": self.state_dict()}
        BaseModule.on_save_checkpoint(self, content)
        return Checkpoint(content).without_optimiser()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Add medcap's header, so that `medcap.load` opens a checkpoint that any Lightning callback writes."""
        about = replace(self.meta, epoch=self.state.latest_epoch, phase=self.state.phase)
        checkpoint.update(stored_header(self.predictor, about), progress=asdict(self.state))

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if Checkpoint(checkpoint).format == 1:
            upgrade_format_1(checkpoint, self, self.parameter_groups())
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
