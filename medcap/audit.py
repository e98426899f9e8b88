"""Show what is wrong with a data set, with no training: leaks, bad images and rare labels, and its baselines.

    medcap audit data=demo
    medcap audit data=roco data.root=roco-dataset/data out=outputs/roco-audit
    medcap audit data=table data.labels=labels.csv data.images=scans patient_data=false

It prints the problems, the worst first, and writes audit.json and the self-contained page audit.html.
"""

import sys
from collections.abc import Sequence

from medcap.cli.command import run_command
from medcap.commands.auditing import Options, audit


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(Options, audit, argv, __doc__)


if __name__ == "__main__":
    sys.exit(main())
