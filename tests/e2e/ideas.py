"""A researcher's own parts, outside the package."""

import torch
from pytorch_lightning import Callback
from torch import nn

from medcap.losses import MultiLabelLoss, SequenceLoss
from medcap.training import AttentionModule


class TemperedLoss(SequenceLoss):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.log_temperature = nn.Parameter(torch.zeros(()))

    def __call__(self, logits, *rest, **counts):
        return super().__call__(logits / self.log_temperature.exp(), *rest, **counts)


class ShiftedLoss(nn.Module, MultiLabelLoss):
    def __init__(self, **settings):
        nn.Module.__init__(self)
        MultiLabelLoss.__init__(self, **settings)
        self.shift = nn.Parameter(torch.zeros(()))

    def forward(self, logits, present):
        return MultiLabelLoss.forward(self, logits + self.shift, present)


class CountSteps(Callback):
    steps = 0

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        self.steps += 1

    def on_train_epoch_end(self, trainer, module):
        module.log("mine/steps", float(self.steps))

    def state_dict(self):
        return {"steps": self.steps}

    def load_state_dict(self, state):
        self.steps = state["steps"]


class Talkative(AttentionModule):
    def training_step(self, batch, batch_idx):
        self.log("mine/batch", float(len(batch.ids)))
        return super().training_step(batch, batch_idx)

    def validation_step(self, batch, batch_idx):
        self.log("mine/validated", float(len(batch)))
        super().validation_step(batch, batch_idx)

    def on_train_epoch_end(self):
        """It does not call the base class, as is usual for this hook."""


class StillEmbeddings(AttentionModule):
    def parameter_groups(self):
        decoder, *others = super().parameter_groups()
        embedding = self.predictor.decoder.embedding.weight
        decoder["params"] = [parameter for parameter in decoder["params"] if parameter is not embedding]
        return [decoder, *others, {"name": "embedding", "params": [embedding], "lr": 0.0}]


class OwnOptimiser(AttentionModule):
    def configure_optimizers(self):
        groups = [
            {"params": self.predictor.decoder.parameters()},
            {"params": self.encoder.parameters(), "lr": 0.0005},
        ]
        optimiser = torch.optim.SGD(groups, lr=0.001)
        return [optimiser], [torch.optim.lr_scheduler.ExponentialLR(optimiser, gamma=0.5)]


class Forgetful(AttentionModule):
    def on_validation_epoch_end(self):
        self.log("mine/done", 1.0)
