"""medcap against the tutorial baseline, in fp32, at the 2019 paper's shape. All the data is synthetic.

    python -m benchmarks.speed [only=[step,beam,epochs]] [rounds=5] [tutorial_epochs=20]

It stops with an error if the two sides' outputs differ.
"""

import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import torch
from torch.nn.utils.rnn import pad_sequence

from benchmarks.generated import write_data
from benchmarks.paper_shape import CONCEPTS_PER_IMAGE, Pair, as_ids, labels
from benchmarks.table import print_headings, print_row
from benchmarks.timing import (
    Work,
    interleaved,
    matmul_peak,
    on_stock_kernels,
    operations,
    products_of,
    seconds,
    spread,
)
from benchmarks.watched import watch
from medcap.cli.command import run_command
from medcap.cli.options import option
from medcap.contracts import ImageRef
from medcap.distributed import World, choose_device
from medcap.errors import MedcapError
from medcap.features.examples import BATCH_SIZE, Need
from medcap.inference.checkpoint import Checkpoint, CheckpointMeta
from medcap.models import Features
from medcap.models.cpu_kernels import fast_products
from medcap.models.decoders.base import step_mask
from medcap.runs.folder import RunFolder
from medcap.search import BeamSearch
from medcap.training.batches import Example, micro_batches
from medcap.training.state import derived_seed

WIDTH = 3
VALIDATION_IMAGES = 10
HEADINGS = (
    "Work",
    "Tutorial, s",
    "medcap, s",
    "Ratio",
    "Ratio on PyTorch's own kernels",
    "medcap's matrix products alone, s",
    "Ratio if they were all",
    "Share of peak: tutorial and medcap",
)


@dataclass(frozen=True)
class Options:
    only: tuple[Literal["step", "beam", "epochs"], ...] = option("the rows to measure; otherwise all", ())
    rounds: int = option("turns that each side takes at a step or a search", 5)
    images: int = option("training images in the whole run", 250)
    epochs: int = option("epochs in the whole run", 20)
    tutorial_epochs: int = option("how many of them the tutorial runs; its time is scaled up to all", 20)
    runs: int = option("whole medcap runs, spread between the tutorial's epochs", 3)
    device: str = option("auto, cpu, gpu or cuda:N", "auto")
    changes: tuple[str, ...] = option("overrides of experiment=cradle_a", ("encoder.pretrained=false",))


class Timed(NamedTuple):
    work: str
    tutorial: list[float]
    medcap: list[float]
    stock: list[float]
    """medcap with `fast_products` turned off."""
    products: list[float]
    """medcap's matrix products alone."""
    operations: tuple[int, int]
    """Of the tutorial and of medcap."""

    def row(self, peak: float) -> list[str]:
        def ratio(ours: list[float]) -> str:
            theirs = self.tutorial if len(self.tutorial) == len(ours) else self.tutorial * len(ours)
            return spread([a / b for a, b in zip(theirs, ours, strict=True)], ".1f") if ours else ""

        sides = zip(self.operations, (self.tutorial, self.medcap), strict=True)
        shares = " and ".join(f"{count / statistics.median(times) / peak:.0%}" for count, times in sides)
        times = (spread(side, ",.2f" if max(side) < 100 else ",.0f") for side in (self.tutorial, self.medcap))
        limit = (spread(self.products, ",.2f") if self.products else "", ratio(self.products))
        return [self.work, *times, ratio(self.medcap), ratio(self.stock), *limit, shares]


def agree(what: str, ours: object, theirs: object, tolerance: float) -> None:
    try:
        torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance)
    except AssertionError as error:
        raise MedcapError(f"medcap and the tutorial differ in {what}: {error}") from error


def race(work: str, tutorial: Work, medcap: Work, rounds: int) -> Timed:
    """Counting the operations also warms both sides up."""
    counts = operations(tutorial), operations(medcap)
    sides = {"tutorial": tutorial, "medcap": medcap, "stock": on_stock_kernels(medcap)}
    times = interleaved({**sides, "products": products_of(medcap)}, rounds)
    return Timed(work, **times, operations=counts)


def medcap_loss(pair: Pair, grids: torch.Tensor, concepts: list[list[int]]) -> torch.Tensor:
    ids = pad_sequence([torch.tensor(row) for row in concepts], batch_first=True).to(pair.device)
    lengths = torch.tensor([len(row) for row in concepts], device=pair.device)
    with fast_products(pair.device):
        decoded, targets = pair.predictor.teacher_forced(Features(len(grids), {"grid": grids}), ids, lengths)
    real = step_mask(lengths + 1, targets.shape[1])
    counts = {"longest": pair.predictor.codec.longest, "images": len(grids), "tokens": len(decoded.logits)}
    return torch.stack(
        list(pair.loss(decoded.logits, decoded.attention, targets, real, **counts).values())
    ).sum()


def step(pair: Pair, options: Options) -> Timed:
    grids, concepts = pair.grids(), as_ids(labels(pair.batch_size))
    sides = {
        pair.tutorial: lambda: pair.tutorial.loss(grids, concepts, pair.loss.regulariser),
        pair.predictor.decoder: lambda: medcap_loss(pair, grids, concepts),
    }

    def outputs(network: torch.nn.Module) -> dict[str, torch.Tensor]:
        (loss := sides[network]()).backward()
        return {"loss": loss.detach(), **{name: p.grad for name, p in network.named_parameters()}}

    theirs = outputs(pair.tutorial)
    agree("the loss or its gradients", outputs(pair.predictor.decoder), theirs, 1e-4)

    def training(network: torch.nn.Module) -> Work:
        optimiser = pair.optimiser(network)

        def work() -> None:
            optimiser.zero_grad()
            sides[network]().backward()
            optimiser.step()

        return work

    return race("Decoder training step", *map(training, sides), options.rounds)


@torch.no_grad()
def beam(pair: Pair, options: Options) -> Timed:
    """Random weights seldom choose END, so the length is capped at that of a mean answer."""
    grids, length, decoder = pair.grids(), CONCEPTS_PER_IMAGE + 1, pair.predictor.decoder
    search = BeamSearch(WIDTH, length, length_penalty=0.0, no_repeat_ngram=0)

    def tutorial() -> list[list[int]]:
        return [pair.tutorial.beam_search(grid[None], WIDTH, length) for grid in grids]

    def medcap() -> list[list[int]]:
        batches = (Features(len(part), {"grid": part}) for part in grids.split(BATCH_SIZE))
        with fast_products(pair.device):
            return [own.tokens for batch in batches for own in search(decoder, batch, pair.predictor.codec)]

    agree("the concepts found", medcap(), tutorial(), 0)
    return race(f"Beam search, width {WIDTH}, {len(grids)} images", tutorial, medcap, options.rounds)


def epochs(pair: Pair, options: Options) -> Timed:
    """medcap's side is the whole command from an empty cache. The tutorial's is its training loop alone."""
    concepts, timed = labels(options.images + VALIDATION_IMAGES), min(options.tutorial_epochs, options.epochs)
    encode, optimiser = Need(pair.predictor.encoder, ("grid",)).encode, pair.optimiser(pair.tutorial)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = write_data(folder, options.images, 384, concepts)
        images = [ImageRef(str(path)) for path in sorted(folder.rglob("*.jpg"))[: options.images]]
        targets = [Example((image,), ids) for image, ids in zip(images, as_ids(concepts), strict=False)]
        Checkpoint.of(pair.predictor, CheckpointMeta()).save(folder / "first.ckpt")
        command = [*pair.arguments, *data, f"init.model={folder / 'first.ckpt'}", "trainer.precision=32"]
        command += [f"trainer.max_epochs={options.epochs}", f"trainer.accelerator={pair.device}"]
        losses: list[float] = []

        def tutorial_epoch() -> None:
            own = []
            for share in micro_batches(targets, pair.batch_size, derived_seed(0, len(losses)), 0, World(), 1):
                grids = encode([images[row] for row in share.examples])["grid"]
                optimiser.zero_grad()
                loss = pair.tutorial.loss(
                    grids, [targets[row].ids for row in share.examples], pair.loss.regulariser
                )
                loss.backward()
                optimiser.step()
                own.append(loss.item())
            losses.append(statistics.mean(own))

        theirs, ours = 0.0, []
        for run in range(options.runs):
            ours.append(
                watch(
                    [*command, f"cache_dir={folder / f'cache{run}'}", f"out={folder / f'run{run}'}"]
                ).seconds
            )
            theirs += sum(seconds(on_stock_kernels(tutorial_epoch)) for _ in range(run, timed, options.runs))
        history = RunFolder(folder / "run0").read_history()
        agree("each epoch's loss", [row["loss/total"] for row in history[:timed]], losses, 1e-3)
        encoding = operations(lambda: encode(images[:1])) * options.images
    scaled = "" if timed == options.epochs else f"; the tutorial's time is scaled from {timed} epochs"
    their_steps, our_steps = _decoder_operations(pair, [target.ids for target in targets])
    counts = options.epochs * (encoding + their_steps), encoding + options.epochs * our_steps
    work = f"{options.epochs} epochs of {options.images} images{scaled}"
    return Timed(work, [theirs * options.epochs / timed], ours, [], [], counts)


def _decoder_operations(pair: Pair, concepts: list[list[int]]) -> tuple[int, int]:
    grids = pair.grids()[:1].expand(len(concepts), -1, -1)
    return (
        operations(lambda: pair.tutorial.loss(grids, concepts, pair.loss.regulariser).backward()),
        operations(lambda: medcap_loss(pair, grids, concepts).backward()),
    )


def measure(options: Options) -> None:
    if min(options.rounds, options.images, options.epochs, options.tutorial_epochs, options.runs) < 1:
        raise MedcapError("Every count must be 1 or more.")
    device = choose_device(options.device)
    peak = matmul_peak(device)
    where = (
        torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else f"{torch.get_num_threads()} CPU threads"
    )
    print(f"PyTorch {torch.__version__} on {where}. Matmul peak: {peak / 1e9:,.0f} GFLOP/s.\n")
    print_headings(HEADINGS)
    for work in (step, beam, epochs):
        if work.__name__ in options.only or not options.only:
            print_row(work(Pair(device, options.changes), options).row(peak))


if __name__ == "__main__":
    sys.exit(run_command(Options, measure, sys.argv[1:] or ["only=[]"], __doc__))
