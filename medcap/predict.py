"""Predict for an image file, or for every image, series or study in a folder or a zip.

python -m medcap.predict run=RUN input=scan.dcm
python -m medcap.predict run=RUN input=DIR out=predictions.csv
python -m medcap.predict run=RUN input=EXPORT per=study out=predictions.csv flags=flags.csv
python -m medcap.predict run=RUN input=EXPORT out=predictions.csv key_slices=slices.csv
python -m medcap.predict run=RUN input=DIR out=predictions.csv explain=true
python -m medcap.predict run=RUN input=DIR out=submission.zip edition=2026 ids=test_ids.csv
"""

import sys
from collections.abc import Sequence

from medcap.cli.command import run_command
from medcap.commands.prediction import Options, predict


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(Options, predict, argv, __doc__)


if __name__ == "__main__":
    sys.exit(main())
