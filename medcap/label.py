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
from medcap.commands.labelling import Options, label
from medcap.text.reports import ABSENT, PRESENT, UNCERTAIN


def _label_and_show(options: Options) -> None:
    from medcap.cli.printing import print_table

    result = label(options)
    rows = []
    for finding, counts in result.counts.items():
        found = [counts.get(value, 0) for value in (PRESENT, UNCERTAIN, ABSENT)]
        rows.append([finding, *(f"{count:,}" for count in (*found, result.reports - sum(found)))])
    header = ("Finding", "Present (1)", "Uncertain (-1)", "Absent (0)", "Blank")
    print_table(f"{result.reports:,} reports, read by rules", header, rows, [False, *[True] * 4])
    print(f"\nWrote {result.labels}. Check a sample of its labels in {result.sentences}.")


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(Options, _label_and_show, argv, __doc__)


if __name__ == "__main__":
    sys.exit(main())
