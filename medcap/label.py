"""Read labels from radiology reports: 1, 0, -1 for uncertain, or blank for not mentioned.

  medcap label input=reports.csv out=labels.csv
  medcap label input=reports.csv id_column=uid columns=[findings,impression] findings=chexpert out=labels.csv
  medcap label input=reports.xlsx "findings=[edema,pleural effusion]" claim_vocabulary=words.yaml out=labels.csv

The labels are read by rules, from reports in English. labels.sentences.csv has the sentence behind each, to check.
To train straight from reports, give data.report_columns to medcap.train.
"""

import sys
from collections.abc import Sequence

from medcap.cli.command import run_command
from medcap.commands.labelling import Options, label, show_counts


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(Options, lambda options: show_counts(label(options)), argv, __doc__)


if __name__ == "__main__":
    sys.exit(main())
