"""Write one HTML page that works offline: on one run, or comparing several.

    medcap report runs=RUN out=report.html
    medcap report runs=RUN split=test data.types=MRSTY.RRF patient_data=false
    medcap report runs=RUN split=all data.labels=SITE2 data.images=DIR by=[sex,age] tables=DIR
    medcap report runs=[RUN,RUN] out=comparison.html
    medcap report runs=SWEEP                 # every finished job of a sweep
    medcap report runs=FOLDS per=patient     # a sweep over data.fold, pooled

The page opens with whether the model beats the image-blind answer, and where it fails. One run then gets scores,
each label's diagnostic accuracy, curves, a gallery with its maps, and visual grounding.
Several get a ranking, the settings that differ, and a paired test of each gap.
"""

import sys
from collections.abc import Sequence

from medcap.cli.command import run_command
from medcap.commands.report_pages import Options, report


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(Options, report, argv, __doc__)


if __name__ == "__main__":
    sys.exit(main())
