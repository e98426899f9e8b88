"""Time, memory and disk at ImageCLEF's size, on synthetic data with the tiny encoder.

    python -m benchmarks.scale [only=[words,concepts,closed_form,concepts_large,warm]] [many=165000] [data_dir=DIR]

Each row is one whole `medcap.train` command of one epoch. The networks are narrow, so that the figures show
what grows with the data and the vocabulary. `warm` stops at the first step, and keeps its cache in `data_dir`.
"""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from benchmarks.generated import long_tailed, write_data
from benchmarks.table import print_headings, print_row
from benchmarks.watched import watch
from medcap.cli.command import run_command
from medcap.cli.options import option
from medcap.inference.checkpoint import Checkpoint

Group = Literal["words", "concepts", "closed_form", "concepts_large", "warm"]
BATCH = 125
VALIDATION_SHARE = 0.02
TRAINED = f"trainer.max_epochs=1 data.batch_size={BATCH}"
NARROW = f"{TRAINED} decoder.embedding_size=32 decoder.hidden_size=64"
MODELS = {
    "nic": f"task=captions {NARROW}",
    "attn_lstm": f"{NARROW} decoder.attention_size=32",
    "tagger": TRAINED,
    "kernel": "",
    "knn": "",
    "phrases": "model.guess_findings=true",  # The made-up captions have nothing to be sure of.
}
HEADINGS = (
    "Model",
    "Images",
    "Vocabulary",
    "Cache",
    "First step",
    "Training, per image",
    "Whole",
    "Memory",
    "Cache size",
    "Run size",
)


@dataclass(frozen=True)
class Options:
    only: tuple[Group, ...] = option("the groups of runs; otherwise all", ())
    few: int = option("training images in the small set", 16_000)
    many: int = option("training images in the large set", 165_000)
    words: int = option("distinct words", 25_000)
    concepts: int = option("distinct concepts", 110_000)
    starts: int = option("runs in the group `warm`", 3)
    data_dir: Path | None = option("a folder that keeps the generated data for another time", None)


class Runs:
    def __init__(self, options: Options, scratch: Path) -> None:
        self.options, self.scratch = options, scratch

    def data(self, images: int) -> list[str]:
        options, random = self.options, np.random.default_rng(0)
        rows = images + max(1, round(images * VALIDATION_SHARE))
        folder = (
            options.data_dir or self.scratch
        ).absolute() / f"{images}-{options.words}-{options.concepts}"
        concepts = long_tailed(random, rows, options.concepts, dealt=7, drawn=3)
        return write_data(
            folder, images, 64, concepts, long_tailed(random, rows, options.words, dealt=5, drawn=7)
        )

    def row(
        self, model: str, images: int, *, first_step_only: bool = False, home: Path | None = None
    ) -> list[str]:
        kind = (
            "grid" if model in ("attn_lstm", "tagger") else "pooled"
        )  # Models that read one kind share a cache.
        run, cache = self.scratch / "run", (home or self.scratch).absolute() / f"cache-{kind}-{images}"
        state = "warm" if cache.is_dir() else "empty"
        arguments = [f"model={model}", "encoder=tiny", *MODELS[model].split(), *self.data(images)]
        seen = watch([*arguments, f"cache_dir={cache}", f"out={run}"], first_step_only=first_step_only)
        steps, vocabulary, whole = seen.steps, "", ["", "", "", ""]
        if not first_step_only:
            tokens = Checkpoint.peek(run).recipe.get("codec", {}).get("tokens")
            vocabulary = f"{len(tokens):,}" if tokens else ""
            whole = [f"{seen.seconds:.0f} s", f"{seen.peak_bytes / 1e9:.2f} GB", _size(cache), _size(run)]
        shutil.rmtree(run)
        first = f"{steps[0]:.1f} s" if steps else ""
        pace = f"{1000 * (steps[-1] - steps[0]) / (images - BATCH):.2f} ms" if len(steps) > 1 else ""
        return [f"`{model}`", f"{images:,}", vocabulary, state, first, pace, *whole]

    def words(self) -> Iterator[list[str]]:
        yield self.row("nic", self.options.few)
        yield self.row("nic", self.options.many)
        yield self.row("nic", self.options.many, first_step_only=True)

    def warm(self) -> Iterator[list[str]]:
        for _ in range(self.options.starts):
            yield self.row("nic", self.options.many, first_step_only=True, home=self.options.data_dir)

    def concepts(self) -> Iterator[list[str]]:
        yield self.row("attn_lstm", self.options.few)
        yield self.row("tagger", self.options.few)

    def concepts_large(self) -> Iterator[list[str]]:
        yield self.row("attn_lstm", self.options.many)

    def closed_form(self) -> Iterator[list[str]]:
        for model in ("knn", "kernel", "phrases"):
            yield self.row(model, self.options.many)


def _size(folder: Path) -> str:
    return f"{sum(path.stat().st_size for path in folder.rglob('*') if path.is_file()) / 1e6:,.0f} MB"


def measure(options: Options) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        runs = Runs(options, Path(scratch))
        print_headings(HEADINGS)
        for group in options.only or get_args(Group):
            for row in getattr(runs, group)():
                print_row(row)


if __name__ == "__main__":
    sys.exit(run_command(Options, measure, sys.argv[1:] or ["only=[]"], __doc__))
