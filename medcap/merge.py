"""Combine prediction files for the same images into one.

    medcap merge task=concepts inputs=[det1.csv,det2.csv] rule=union out=det3.csv
    medcap merge task=concepts inputs=[a.csv,b.csv,c.csv] rule=vote out=run.zip edition=2026 ids=test_ids.txt
    medcap merge task=captions inputs=[pred1.csv,pred2.csv] rule=most_known out=pred3.csv

For concepts: union, intersection, or vote (those in over half of the inputs).
For captions: most_known (the one with the most words that are not <unk>; the first wins a tie).
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from medcap.cli.command import run_command
from medcap.cli.options import option
from medcap.contracts import Answer, Task
from medcap.errors import MedcapError
from medcap.formats import by_id
from medcap.formats.answers import check_answers_name, open_answers, write_answers
from medcap.formats.submissions import check_destination, write_submission
from medcap.formats.tables import headers
from medcap.formats.tables.fused_ids import refuse_fused_ids
from medcap.outputs import Outputs
from medcap.targets import TASKS
from medcap.targets.kinds import recognised_kind


@dataclass(frozen=True)
class Options:
    inputs: tuple[Path, ...] = option("two or more prediction files, as [FILE,FILE]")
    rule: Literal["union", "intersection", "vote", "most_known"] = option("how answers are combined")
    out: Path = option("the file to write")
    task: Task = option("what the files hold", "concepts")
    votes: int | None = option("for rule=vote, how many inputs must agree; otherwise over half", None)
    edition: int | None = option("write this ImageCLEF year's submission in place of a CSV", None)
    ids: Path | None = option("the images to write, in order; otherwise those of the first input", None)


def merge(options: Options) -> None:
    from medcap.data.cache_home import cache_home

    _check(options)
    with Outputs([*options.inputs, options.ids], cache_home()) as outputs:
        outputs.file(options.out)
        rows = _merged(options)
        if options.edition is None:
            write_answers(outputs.staged(options.out), options.task, rows)
        else:
            write_submission(outputs.staged(options.out), options.task, options.edition, rows)
    print(f"Wrote {len(rows):,} images to {options.out}")


def _merged(options: Options) -> list[tuple[str, Answer]]:
    count = len(options.inputs)
    least = {"union": 1, "intersection": count}.get(options.rule, options.votes or count // 2 + 1)
    inputs = [_read(path, options.task) for path in options.inputs]
    ids = list(inputs[0]) if options.ids is None else by_id.read_distinct_ids(options.ids)
    columns = [
        by_id.in_order(ids, options.ids or options.inputs[0], found, path, found if options.ids else ())
        for path, found in zip(options.inputs, inputs, strict=True)
    ]
    merged = [TASKS[options.task]().merged(answers, least) for answers in zip(*columns, strict=True)]
    return list(zip(ids, merged, strict=True))


def _read(path: Path, task: Task) -> dict[str, Answer]:
    """A file's concepts or captions. A lone column of another kind would pass for labels, so it is refused."""
    refuse_fused_ids(table := open_answers(path, task))
    is_named = table.header is None or not set(table.keys).isdisjoint(
        headers.TEXT_NAMES + headers.PREDICTION_NAMES
    )
    if not is_named and (kind := recognised_kind(list(filter(None, table.column(table.width - 1))))):
        raise MedcapError(
            f"{path} holds the {kind} column '{table.name(table.width - 1)}', and merge combines only concepts or "
            "captions. Combine the runs with medcap.ensemble."
        )
    return by_id.read_predictions(table, task)


def _check(options: Options) -> None:
    count = len(options.inputs)
    if count < 2:
        raise MedcapError("Merging needs two or more files. Give them as inputs=[FILE,FILE], with no spaces.")
    if options.rule not in TASKS[options.task].merge_rules:
        raise MedcapError(
            f"rule={options.rule} does not merge {options.task}. "
            "Use union, intersection or vote with task=concepts, and most_known with task=captions."
        )
    if options.votes is not None and (options.rule != "vote" or not 1 <= options.votes <= count):
        raise MedcapError(
            f"votes={options.votes} cannot be used. It needs rule=vote, and runs from 1 to {count}."
        )
    if options.edition is not None:
        check_destination(options.out, options.task, options.edition, has_ids=options.ids is not None)
    else:
        check_answers_name(options.out)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(Options, merge, argv, __doc__)


if __name__ == "__main__":
    sys.exit(main())
