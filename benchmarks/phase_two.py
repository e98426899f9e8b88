"""A step that trains the encoder, against a plain Lightning loop over the same network. The data is synthetic.

    python -m benchmarks.phase_two [images=320] [rounds=3] [changes=[encoder.image_size=96]]

Both sides read and resize their own JPEG files, and medcap's side is the whole `train` command with its callbacks.
It stops with an error if the two sides' losses differ.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import timm
import torch
from PIL import Image
from pytorch_lightning import LightningModule, Trainer
from torch.nn.utils.rnn import pad_sequence
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from benchmarks.generated import write_data
from benchmarks.paper_shape import labels
from benchmarks.speed import agree
from benchmarks.table import print_headings, print_row
from benchmarks.timing import spread
from medcap import api
from medcap.cli.command import run_command
from medcap.cli.options import option
from medcap.distributed import World
from medcap.errors import MedcapError
from medcap.models import Features
from medcap.training import BaseModule
from medcap.training.batches import Example, micro_batches
from medcap.training.state import derived_seed
from medcap.training.trainer import quiet_lightning

RATE, VALIDATION_IMAGES = 1e-5, 4
# What the plain loop does not have is turned off, so that the losses can be compared.
SETTINGS = (
    *("model=attn_lstm", "encoder.pretrained=false", "decoder=attention_small", "decoder.dropout=0"),
    *(
        "decoder.standardise=false",
        "codec=concepts",
        "search=greedy",
        "search.max_length=2",
        "false_alarms=null",
    ),
    *("schedule=end_to_end", f"schedule.lr={RATE}", "schedule.warmup_epochs=0", "schedule.half_life=null"),
)


@dataclass(frozen=True)
class Options:
    images: int = option("training images in each side's one epoch", 320)
    rounds: int = option("turns that each side takes", 3)
    changes: tuple[str, ...] = option("overrides of model=attn_lstm, whose encoder must be from timm", ())


class Pictures(Dataset):
    def __init__(self, targets: Sequence[Example], module: BaseModule) -> None:
        encoder, self.targets = module.encoder, targets
        resize = transforms.Resize([encoder.image_size] * 2, transforms.InterpolationMode.BICUBIC)
        normalise = transforms.Normalize(encoder.mean.flatten(), encoder.std.flatten())
        self.transform = transforms.Compose([resize, transforms.ToTensor(), normalise])

    def __getitem__(self, index: int) -> tuple[torch.Tensor, list[int]]:
        images, ids, _ = self.targets[index]
        return self.transform(Image.open(images[0].path).convert("RGB")), ids


class PlainModule(LightningModule):
    """timm's own network under medcap's decoder and loss, so that only the loop and the encoder's handling differ."""

    def __init__(self, module: BaseModule) -> None:
        super().__init__()
        settings = module.encoder.saved_settings()
        self.network = timm.create_model(settings["name"], **settings["arguments"]).eval()
        self.network.load_state_dict(module.encoder.network.state_dict())
        self.decoder, self.loss, self.codec = module.predictor.decoder, module.loss, module.codec
        self.rate, self.losses = module.optimisation.lr, []

    def training_step(self, batch: tuple[torch.Tensor, list[list[int]]]) -> torch.Tensor:
        grids = self.network.forward_features(batch[0]).flatten(2).transpose(1, 2)
        rows = [torch.tensor([self.codec.start, *ids, self.codec.end]) for ids in batch[1]]
        tokens = pad_sequence(rows, batch_first=True).to(self.device)
        real = tokens[:, 1:] > 0
        decoded = self.decoder(Features(len(grids), {"grid": grids}), tokens[:, :-1], real.sum(1))
        counts = {"longest": self.codec.longest, "images": len(grids), "tokens": len(decoded.logits)}
        loss = sum(self.loss(decoded.logits, decoded.attention, tokens[:, 1:], real, **counts).values())
        self.losses.append(loss.item())
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        groups = [{"params": self.decoder.parameters()}, {"params": self.network.parameters(), "lr": RATE}]
        return torch.optim.Adam(groups, self.rate)


def plain_epoch(arguments: Sequence[str]) -> float:
    """The mean loss of one epoch, over medcap's own batches."""
    module, data = api.build(*arguments)
    order = micro_batches(data.targets, data.batch_size, derived_seed(0, 0), 0, World(), 1)
    loader = DataLoader(
        Pictures(data.targets, module),
        batch_sampler=[own.examples for own in order],
        collate_fn=lambda pairs: (torch.stack([pixels for pixels, _ in pairs]), [ids for _, ids in pairs]),
    )
    plain = PlainModule(module)
    quiet = {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
    with quiet_lightning():
        Trainer(max_epochs=1, devices=1, logger=False, **quiet).fit(plain, loader)
    return statistics.mean(plain.losses)


@contextmanager
def step_times(medians: list[float]) -> Iterator[None]:
    """Append the median time from one optimiser step of the block to the next."""
    moments: list[float] = []
    with register_optimizer_step_post_hook(lambda *unused: moments.append(time.perf_counter())):
        yield
    if len(moments) < 2:
        raise MedcapError("An epoch needs two or more steps. Raise images=.")
    medians.append(statistics.median(after - before for before, after in pairwise(moments)))


def measure(options: Options) -> None:
    theirs: list[float] = []
    ours: list[float] = []
    with tempfile.TemporaryDirectory() as name:
        data = write_data(Path(name), options.images, 384, labels(options.images + VALIDATION_IMAGES))
        arguments = [*SETTINGS, *data, f"cache_dir={name}/cache", *options.changes]
        for turn in range(options.rounds):
            with step_times(theirs):
                loss = plain_epoch(arguments)
            with step_times(ours):
                run = api.train(
                    *arguments, "trainer.max_epochs=1", "trainer.precision=32", f"out={name}/{turn}"
                )
            agree("the epoch's loss", run.history[0]["loss/total"], loss, 2e-3)
    print_headings(("Work", "Plain Lightning, s", "medcap, s", "Ratio"))
    ratios = [plain / own for plain, own in zip(theirs, ours, strict=True)]
    print_row(["Phase-two step", spread(theirs, ".2f"), spread(ours, ".2f"), spread(ratios, ".2f")])


if __name__ == "__main__":
    sys.exit(run_command(Options, measure, sys.argv[1:] or ["changes=[]"], __doc__))
