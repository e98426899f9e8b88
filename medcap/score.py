"""Score any tool's predictions as the ImageCLEF organisers do, with intervals and image gain.

    medcap score task=concepts truth=valid_concepts.csv predictions=run.csv edition=2019
    medcap score task=concepts truth=valid.csv manual_truth=valid_manual.csv predictions=run.zip json=true
    medcap score task=captions truth=valid.csv predictions=run.csv baseline_from=train.csv
    medcap score task=captions truth=valid.csv predictions=run.csv scores=[rouge1,bertscore]
    medcap score truth=labels.xlsx predictions=run.csv confidences=confidences.csv per_label=by_label.csv
    medcap score truth=labels.xlsx predictions=run.csv confidences=confidences.csv by=[sex,age] tables=DIR

Scores for concepts: f1 and secondary_f1. For captions: rouge1, bleu, cider, claim_f1, consistency,
unsupported_findings, chexpert_f1, chexpert_macro_f1, coco_bleu1 to coco_bleu4, rouge_l, bertscore, bleurt and
similarity.
Or a function of your own, as package.module.function.
"""

import sys
from collections.abc import Sequence

from medcap import api
from medcap.cli.command import help_or
from medcap.commands.file_scores import Options, score

__all__ = ["Options", "main", "score"]


def main(argv: Sequence[str] | None = None) -> int:
    return help_or(Options, lambda arguments: api.score(*arguments, show=True), argv, __doc__)


if __name__ == "__main__":
    sys.exit(main())
