"""Time a warm request against `model.predict` on the same file, and follow the server's memory. Linux only.

    python -m benchmarks.serve [run=RUN] [image=FILE]

Without `run=` it trains a ResNet-18 tagger on the synthetic demo. It needs the serve extra.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
from PIL import Image

import medcap
from benchmarks.table import print_headings, print_row
from benchmarks.timing import interleaved, spread
from medcap import api
from medcap.cli.command import run_command
from medcap.cli.options import option
from medcap.errors import MedcapError

TRAINING = ("model=tagger", "encoder=resnet18", "schedule=frozen", "data.size=48", "trainer.max_epochs=1")
_WARM_UP, _READINGS = 10, 5


@dataclass(frozen=True)
class Options:
    run: Path | None = option("the model to serve", None)
    image: Path | None = option("the file to send; without it, a JPEG of noise, 512 pixels square", None)
    rounds: int = option("turns for each side of the timing", 60)
    requests: int = option("requests over which the memory is followed; every tenth asks for maps", 1000)


@contextmanager
def serving(run: Path) -> Iterator[tuple[httpx.Client, int]]:
    """A client of the real command, and the command's process id."""
    command = [sys.executable, "-m", "medcap.serve", f"runs={run}", "port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (address := re.search(r"(http://\S+?)(?:/\?token=(\S+))? ", server.stdout.readline())):
                raise MedcapError("The server did not start.")
            headers = {"Authorization": f"Bearer {address[2] or os.environ['MEDCAP_TOKEN']}"}
            with httpx.Client(base_url=address[1], headers=headers, timeout=None, trust_env=False) as client:
                yield client, server.pid
        finally:
            server.terminate()


def resident_mb(process: int) -> float:
    status = Path(f"/proc/{process}/status").read_text(encoding="ascii")
    return int(status.partition("VmRSS:")[2].split()[0]) * 1024 / 1e6


def measure(run: Path, image: Path, options: Options) -> None:
    model = medcap.load(run)
    with serving(run) as (client, process):

        def request(explain: bool = False) -> dict:
            files = {"files": (image.name, image.read_bytes())}
            response = client.post("/predict", files=files, params={"explain": explain})
            return response.raise_for_status().json()["results"][0]["answers"][0]

        (found,), served = model.predict(image), request()
        if (served["caption"] or "", [own["label"] for own in served["concepts"] or ()]) != (
            found.caption or "",
            list(found.concepts or ()),
        ):
            raise MedcapError("The server and model.predict differ, so their times cannot be compared.")
        sides = {"model.predict": lambda: model.predict(image), "request": request}
        sides["request with explain=true"] = lambda: request(explain=True)
        interleaved(sides, _WARM_UP)
        times = interleaved(sides, options.rounds)
        print_headings(["Call", "Milliseconds", "Ratio of medians"])
        for name, own in times.items():
            ratio = statistics.median(own) / statistics.median(times["model.predict"])
            print_row([name, spread([1000 * seconds for seconds in own], ".1f"), f"{ratio:.2f}"])
        print()
        print_headings(["Requests", "Server's resident MB"])
        for done in range(options.requests + 1):
            if done % max(options.requests // _READINGS, 1) == 0:
                print_row([f"{done:,}", f"{resident_mb(process):.1f}"])
            request(explain=done % 10 == 0)


def benchmark(options: Options) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if (image := options.image) is None:
            Image.effect_noise((512, 512), 20).save(image := Path(folder, "noise.jpg"))
        measure(options.run or api.train(*TRAINING, f"out={folder}/run").path, image, options)


if __name__ == "__main__":
    sys.exit(run_command(Options, benchmark, sys.argv[1:] or ["requests=1000"], __doc__))
