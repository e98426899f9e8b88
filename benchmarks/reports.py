"""The time and the memory that `medcap.label` takes, for a quarter of the reports and for all of them.

    python -m benchmarks.reports [reports=100000] [source=REPORTS.csv]

Each size runs in a process of its own. The reports are synthetic, of about 60 words, unless `source` names a table
with `findings` and `impression` columns, whose rows are then repeated. No reading is cached, so repeats gain nothing.
"""

import csv
import itertools
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.table import print_headings, print_row
from medcap.cli.command import run_command
from medcap.cli.options import option
from medcap.errors import MedcapError

FINDINGS = ("pleural effusion", "pneumothorax", "consolidation", "atelectasis", "nodule", "edema", "scarring")
SENTENCES = (
    "There is no {0} or {1}.",
    "A small {side} {0} is again seen, and measures {size} mm.",
    "The {side} {0} has resolved since the last examination.",
    "Patchy opacity at the {side} base may represent {0}, although {1} cannot be excluded.",
    "The heart size and mediastinal contours are within normal limits.",
    "Mild degenerative changes of the thoracic spine.",
)
CHILD = """
import json, sys, time
from medcap.label import main
code, seconds = main(sys.argv[1:]), time.process_time()
from benchmarks.memory import peak_bytes
print(json.dumps([seconds, peak_bytes()]))
sys.exit(code)
"""


@dataclass(frozen=True)
class Options:
    reports: int = option("rows in the larger table", 100_000)
    source: Path | None = option("a CSV file of reports to repeat, in place of synthetic ones", None)


def reports(source: Path | None) -> Iterator[tuple[str, str]]:
    if source is not None:
        with source.open(encoding="utf-8", newline="") as stream:
            yield from itertools.cycle(
                [(row["findings"], row["impression"]) for row in csv.DictReader(stream)]
            )
    chance = random.Random(0)
    while True:
        sentences = [
            form.format(
                *chance.sample(FINDINGS, 2), side=chance.choice(("left", "right")), size=chance.randrange(99)
            )
            for form in chance.sample(SENTENCES, len(SENTENCES))
        ]
        yield " ".join(sentences[:-1]), sentences[-1]


def measure(options: Options) -> None:
    print_headings(("Reports", "Table", "Time", "CPU time", "Peak memory"))
    for count in (options.reports // 4, options.reports):
        with tempfile.TemporaryDirectory() as folder:
            table = Path(folder, "reports.csv")
            with table.open("w", encoding="utf-8", newline="") as stream:
                rows = (
                    (f"{n:07d}", *texts)
                    for n, texts in zip(range(count), reports(options.source), strict=False)
                )
                csv.writer(stream).writerows(itertools.chain([("uid", "findings", "impression")], rows))
            command = [sys.executable, "-c", CHILD, f"input={table}", f"out={folder}/labels.csv"]
            started = time.perf_counter()
            done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
            seconds = time.perf_counter() - started
            if done.returncode:
                raise MedcapError(f"medcap.label failed: {done.stderr}")
            cpu, peak = json.loads(done.stdout.splitlines()[-1])
            sizes = (f"{size / 1e6:.0f} MB" for size in (table.stat().st_size, peak))
            print_row((f"{count:,}", next(sizes), f"{seconds:.0f} s", f"{cpu:.0f} s", next(sizes)))


if __name__ == "__main__":
    sys.exit(run_command(Options, measure, sys.argv[1:] or ["reports=100000"], __doc__))
