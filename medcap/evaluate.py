"""Score a run on a split, and write `metrics.json` and `predictions/` to a folder of their own.

python -m medcap.evaluate run=RUN split=test
python -m medcap.evaluate run=RUN split=test data=roco data.root=OTHER out=DIR
python -m medcap.evaluate run=RUN split=test by=[sex,age] sensitivity=0.9
python -m medcap.evaluate run=FOLDS by=[sex] per=patient      # a sweep over data.fold, pooled
python -m medcap.evaluate run=RUN split=all data.labels=SITE2 data.images=DIR
python -m medcap.evaluate run=RUN split=val search=beam search.width=5
"""

import sys
from collections.abc import Sequence

from medcap import api
from medcap.cli.command import help_or
from medcap.commands.evaluation import Options, evaluate

__all__ = ["Options", "evaluate", "main"]


def main(argv: Sequence[str] | None = None) -> int:
    return help_or(Options, lambda arguments: api.evaluate(*arguments, show=True), argv, __doc__)


if __name__ == "__main__":
    sys.exit(main())
