"""Write a trained model as a folder to share: safetensors weights, a JSON config and a model card.

  python -m medcap.export run=RUN out=DIR
  python -m medcap.export run=RUN out=DIR licence=cc-by-4.0 evaluations=[RUN/evaluations/test]

The folder holds no path and no id of an image or a patient. run=DIR and medcap.load(DIR) open it.
medcap uploads nothing.
"""

import sys
from collections.abc import Sequence

from medcap.cli.command import run_command
from medcap.commands.exporting import Options, export


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(Options, export, argv, __doc__)


if __name__ == "__main__":
    sys.exit(main())
