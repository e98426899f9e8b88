"""Time SigLIP's pass on a CPU, and `predict` of one image from a cold start, against plain transformers.

    python -m benchmarks.encoder [only=[pass,cold]] [images=DIR]

Without `images=` the pictures are the synthetic demo's, and the cosines say little. It needs the hf and int8 extras.
"""

import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import torch
from torch.nn.functional import cosine_similarity

from benchmarks import plain_encoder
from benchmarks.table import print_headings, print_row
from benchmarks.timing import interleaved, spread
from benchmarks.watched import watch
from medcap.cli.command import run_command
from medcap.cli.options import option
from medcap.contracts import ImageRef
from medcap.errors import MedcapError
from medcap.features.examples import Need
from medcap.models import HfEncoder
from medcap.models.encoders.quantization import cpu_has_bf16, cpu_has_int8
from medcap.models.hub import quiet_transformers

PLAIN = "plain transformers"
FORMATS = {"default": None} | {n: n for n, has in (("int8", cpu_has_int8), ("bf16", cpu_has_bf16)) if has()}


@dataclass(frozen=True)
class Options:
    only: tuple[Literal["pass", "cold"], ...] = option("the parts to run", ("pass", "cold"))
    images: Path | None = option("a folder of JPEG or PNG images", None)
    count: int = option("images in each turn of the pass", 32)
    rounds: int = option("turns for each side", 5)
    name: str = option("a SigLIP model, or its folder", "google/siglip-base-patch16-224")


def ratios(above: Sequence[float], below: Sequence[float]) -> str:
    return spread([one / other for one, other in zip(above, below, strict=True)], ".2f")


def time_pass(options: Options, paths: Sequence[str]) -> None:
    """Each side decodes its own images, and has one untimed turn first."""
    with quiet_transformers("This benchmark"):
        plain = plain_encoder.PlainEncoder(options.name)
    images = [ImageRef(path) for path in paths]
    needs = {
        way: Need(HfEncoder(options.name, True, quantize=to), ("pooled",)) for way, to in FORMATS.items()
    }
    found = {PLAIN: plain(paths)} | {way: need.encode(images)["pooled"] for way, need in needs.items()}
    cosines = {way: cosine_similarity(own, found[PLAIN]) for way, own in found.items()}
    if cosines["default"].min() < 0.999:
        raise MedcapError("medcap's default features differ from those of plain transformers.")
    sides = {PLAIN: partial(plain, paths)} | {
        way: partial(need.encode, images) for way, need in needs.items()
    }
    times = interleaved(sides, options.rounds)
    print_headings(("Pass", "For each image, ms", "Speed", "Cosine to plain: mean and least"))
    for way, own in times.items():
        each = spread([1000 * seconds / len(paths) for seconds in own], ".0f")
        print_row(
            (way, each, ratios(times[PLAIN], own), f"{cosines[way].mean():.4f}, {cosines[way].min():.4f}")
        )


def time_cold(options: Options, path: str, runs: Mapping[str, Path]) -> None:
    commands = {PLAIN: [plain_encoder.__file__, options.name, path]}
    for way, run in runs.items():
        commands[way] = ["-m", "medcap.predict", f"run={run}", f"input={path}", "device=cpu"]
    start = partial(subprocess.run, check=True, capture_output=True)
    times = interleaved(
        {way: partial(start, [sys.executable, *own]) for way, own in commands.items()}, options.rounds
    )
    print_headings(("One image from a cold start", "s", "Against plain"))
    for way, own in times.items():
        print_row((way, spread(own, ".1f"), ratios(own, times[PLAIN])))


def train(options: Options, folder: Path) -> dict[str, Path]:
    """`best_concepts` on a small demo set, in each format."""
    print_headings(("best_concepts on the demo set", "Peak memory, MB"))
    for way, to in FORMATS.items():
        recipe = [
            "experiment=best_concepts",
            f"encoder.name={options.name}",
            f"encoder.quantize={to or 'null'}",
        ]
        run = watch(
            [*recipe, "data.size=48", "trainer=cpu", f"cache_dir={folder / 'cache'}", f"out={folder / way}"]
        )
        print_row((way, f"{run.peak_bytes / 1e6:,.0f}"))
    return {way: folder / way for way in FORMATS}


def benchmark(options: Options) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        runs = train(options, folder) if "cold" in options.only or options.images is None else {}
        files = sorted((options.images or folder / "cache").rglob("*"))
        paths = [str(path) for path in files if path.suffix.lower() in (".jpg", ".jpeg", ".png")][
            : options.count
        ]
        if not paths:
            raise MedcapError(f"There is no JPEG or PNG image in {options.images}. Choose another images=.")
        print(f"{len(paths)} images, {torch.get_num_threads()} threads, PyTorch {torch.__version__}\n")
        if "pass" in options.only:
            time_pass(options, paths)
        if "cold" in options.only:
            time_cold(options, paths[0], runs)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(Options, benchmark, argv, __doc__)


if __name__ == "__main__":
    sys.exit(main())
