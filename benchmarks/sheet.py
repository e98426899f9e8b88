"""The time to read a large table of labels, as a workbook and as CSV.

    python -m benchmarks.sheet [rows=100000] [rounds=3] [data_dir=DIR]

Each synthetic row has an id, six CUIs and a patient. Excel keeps a workbook's text in one shared list, and
openpyxl puts it in the cells, so both forms are timed.
"""

import csv
import re
import statistics
import sys
import tempfile
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import openpyxl
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from benchmarks.table import print_headings, print_row
from medcap.cli.command import run_command
from medcap.cli.options import option
from medcap.formats.answers import read_answers


@dataclass(frozen=True)
class Options:
    rows: int = option("rows in the table", 100_000)
    rounds: int = option("readings of each file", 3)
    data_dir: Path | None = option("a folder that keeps the generated files for another time", None)


def share_strings(source: Path, target: Path) -> None:
    """Save a workbook from openpyxl again, with its text where Excel puts it."""
    strings: dict[str, int] = {}

    def shared(match: re.Match[str]) -> str:
        return f't="s"><v>{strings.setdefault(match[1], len(strings))}</v>'

    listed = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/></Types>'
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        for name in (name for name in old.namelist() if name != "xl/sharedStrings.xml"):
            text = re.sub(r'(?s)t="inlineStr"><is>(.*?)</is>', shared, old.read(name).decode())
            new.writestr(name, text if SHARED_STRINGS in text else text.replace("</Types>", listed))
        items = "".join(f"<si>{text}</si>" for text in strings)
        new.writestr("xl/sharedStrings.xml", f'<sst xmlns="{SHEET_MAIN_NS}">{items}</sst>')


def write_files(folder: Path, count: int) -> dict[str, Path]:
    shared, inline, plain = (folder / f"{count}{end}" for end in ("-shared.xlsx", ".xlsx", ".csv"))
    if not shared.is_file():
        folder.mkdir(parents=True, exist_ok=True)
        rows, book = [("ID", "CUIs", "patient")], openpyxl.Workbook()
        for row, cuis in enumerate(np.random.default_rng(0).integers(2000, size=(count, 6)).tolist()):
            rows.append((f"synthetic_{row:07d}", ";".join(f"C{cui:07d}" for cui in cuis), f"P{row // 3}"))
        for cells in rows:
            book.active.append(cells)
        book.save(inline)
        with plain.open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream).writerows(rows)
        share_strings(inline, shared)
    return {"xlsx, as Excel saves it": shared, "xlsx, as openpyxl saves it": inline, "CSV": plain}


def measure(options: Options) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        print_headings(("File", "Rows", "Median time", "Median CPU time"))
        for kind, path in write_files(options.data_dir or Path(scratch), options.rows).items():
            times = []
            for _ in range(options.rounds):
                started = time.perf_counter(), time.process_time()
                count = len(read_answers(path, "concepts"))
                times.append((time.perf_counter() - started[0], time.process_time() - started[1]))
            medians = (f"{statistics.median(own):.2f} s" for own in zip(*times, strict=True))
            print_row((kind, f"{count:,}", *medians))


if __name__ == "__main__":
    sys.exit(run_command(Options, measure, sys.argv[1:] or ["rounds=3"], __doc__))
