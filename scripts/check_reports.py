"""Compare a table of labels with the findings that indexers gave the same reports.

  python scripts/check_reports.py labels=LABELS.csv truth=TRUTH.csv part=held_out

Both tables have a whole number as the id in their first column, and a column for each finding. Only a 1 is present.
Reports whose id divides by three are held out: the reader's rules were written without them.
"""

import csv
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from medcap.cli.command import run_command
from medcap.cli.options import option


@dataclass(frozen=True)
class Options:
    labels: Path = option("what medcap.label wrote")
    truth: Path = option("the indexers' findings")
    part: Literal["development", "held_out"] = option("the reports to score", "development")


def present(path: Path) -> dict[int, dict[str, bool]]:
    header, *rows = csv.reader(path.read_text(encoding="utf-8").splitlines())
    return {
        int(row[0]): {n: cell == "1" for n, cell in zip(header[1:], row[1:], strict=True)} for row in rows
    }


def check(options: Options) -> None:
    labels, truth = present(options.labels), present(options.truth)
    ids = [uid for uid in truth if (uid % 3 == 0) == (options.part == "held_out")]
    counts: dict[str, Counter[tuple[bool, bool]]] = {name: Counter() for name in (*truth[ids[0]], "all")}
    for uid in ids:
        for name, wanted in truth[uid].items():
            for key in (name, "all"):
                counts[key][wanted, labels[uid][name]] += 1
    print(f"{len(ids):,} reports\n{'finding':18}indexed  read  precision  recall     F1")
    for name, count in counts.items():
        both = count[True, True]
        true, read = both + count[True, False], both + count[False, True]
        rates = f"{both / max(read, 1):11.3f}{both / max(true, 1):8.3f}{2 * both / max(true + read, 1):7.3f}"
        print(f"{name:18}{true:7}{read:6}{rates}")


if __name__ == "__main__":
    sys.exit(run_command(Options, check, None, __doc__))
