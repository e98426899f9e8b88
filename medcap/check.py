"""List every fault in an ImageCLEF submission, with its line. No truth is needed.

    medcap check task=concepts submission=run.zip ids=test_ids.txt edition=2026
    medcap check task=captions submission=run.csv edition=2023

The exit code is 0 for a clean file and 1 for one with faults.
"""

import logging
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from medcap.cli.command import run_command
from medcap.cli.options import option
from medcap.contracts import Task
from medcap.errors import MedcapError
from medcap.formats.by_id import read_distinct_ids
from medcap.formats.submissions.editions import find_edition
from medcap.formats.submissions.faults import find_faults
from medcap.formats.tables import read_table
from medcap.formats.tables.fused_ids import refuse_fused_ids

log = logging.getLogger("medcap.check")


@dataclass(frozen=True)
class Options:
    submission: Path = option("the file that you will upload")
    edition: int = option("the ImageCLEF year, from 2017 to 2026")
    task: Task = option("what the file holds", "concepts")
    ids: Path | None = option("the official list of test images; required for 2026", None)


def check(options: Options) -> int:
    edition = find_edition(options.edition, options.task)
    edition.require_ids(options.ids is not None)
    ids = None if options.ids is None else read_distinct_ids(options.ids)
    _refuse_fused(options.submission)
    faults = find_faults(options.submission, options.task, edition, ids)
    if ids is None:
        log.warning("Without ids=FILE, missing and unknown ids go unnoticed.")
    if edition.unconfirmed:
        log.warning("For %d, medcap could not confirm %s.", edition.year, edition.unconfirmed)
    for fault in faults:
        print(fault)
    count = {0: "no faults", 1: "1 fault"}.get(len(faults), f"{len(faults):,} faults")
    print(f"{options.submission}: {count} as a {edition.year} submission of {options.task}.")
    return 1 if faults else 0


def _refuse_fused(path: Path) -> None:
    try:
        table = read_table(path)
    except MedcapError:
        return  # `find_faults` says what keeps the file from being read.
    refuse_fused_ids(table)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(Options, check, argv, __doc__)


if __name__ == "__main__":
    sys.exit(main())
