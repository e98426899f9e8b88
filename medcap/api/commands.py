"""The commands that use a trained model or read data, as functions."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from medcap.api.arguments import Argument, command, scratch_folder, with_runs
from medcap.api.results import Audit, Evaluation, Page
from medcap.cli.options import parse_options
from medcap.cli.overrides import key_of
from medcap.commands import auditing, evaluation, exporting, report_pages

if TYPE_CHECKING:
    import pandas as pd


def evaluate(*arguments: Argument, labels: pd.DataFrame | None = None, show: bool = False) -> Evaluation:
    """Score a run on a split, or a sweep of folds as one, and write the results as `python -m medcap.evaluate` does.

    Args:
        *arguments: The command's arguments, one string each, such as `"split=val"`. In place of `run=`, the first
            may be a path, or the `Run` or `Sweep` that `train` returned. Those are trusted unless `trust=` is given.
        labels: Another table to score on, in place of `data.labels=FILE`.
        show: Also print what the command prints.

    Returns:
        The scores by split, as in `metrics.json`, with the tables and figures beside them.
    """
    with command(with_runs(arguments), labels) as words:
        evaluated = evaluation.evaluate(parse_options(evaluation.Options, words), show=show)
        return Evaluation(evaluated, evaluated.folder.absolute())


def predict(
    *arguments: Argument, flags: bool = False, key_slices: bool = False, show: bool = False
) -> pd.DataFrame:
    """Predict for a file, a folder or a zip, as `python -m medcap.predict` does. It writes only the files asked for.

    Args:
        *arguments: The command's arguments, one string each, such as `"input=DIR"`. The run may come first, as in
            `evaluate`.
        flags: Add the column `Flags`, with the reasons to distrust each answer. So does `"flags=FILE"`.
        key_slices: Add `LABEL (file)` and `LABEL (slice)` for the predicted labels. So does `"key_slices=FILE"`.
        show: Also print what the command prints.

    Returns:
        One row for each id. First come the columns of a file of predictions: `CUIs` or `Caption`, and each further
        column. Then comes the probability of each label that the model knows, and of each `COLUMN: VALUE`. A model
        that writes its labels one by one rates only those that it gives, and has NaN for the others.
    """
    from medcap.commands import prediction

    with command(with_runs(arguments)) as words:
        options = parse_options(prediction.Options, words)
        from medcap.inference.answer_table import AnswerTable

        table = AnswerTable(
            flags=flags or bool(options.flags), key_slices=key_slices or bool(options.key_slices)
        )
        prediction.predict(options, table, show=show)
        return table.frame()


def report(*arguments: Argument, labels: pd.DataFrame | None = None, show: bool = False) -> Page:
    """Write the page on one run or sweep, or a comparison of several, as `python -m medcap.report` does.

    Args:
        *arguments: The command's arguments, one string each. In place of `runs=`, the first ones may be runs, as in
            `evaluate`.
        labels: Another table to report on, in place of `data.labels=FILE`.
        show: Also print what the command prints.

    Returns:
        The page, which a notebook shows.
    """
    with command(with_runs(arguments, "runs"), labels) as words:
        options = parse_options(report_pages.Options, words)
        report_pages.report(options, show=show)
        return Page(options.out.absolute())


def audit(*arguments: str, labels: pd.DataFrame | None = None, show: bool = False) -> Audit:
    """Show what is in a data set, with no training, as `python -m medcap.audit` does.

    Args:
        *arguments: The command's arguments, one string each, such as `"data=table"`.
        labels: The table of `data=table`, in place of `data.labels=FILE`.
        show: Also print what the command prints.

    Returns:
        The audit's page, which a notebook shows, and its figures.
    """
    with command(arguments, labels) as words:
        return Audit(auditing.audit(parse_options(auditing.Options, words), show=show).absolute())


def label(*arguments: str, reports: pd.DataFrame | None = None, show: bool = False) -> pd.DataFrame:
    """Read labels from radiology reports, as `python -m medcap.label` does. Without `out=`, it keeps no file.

    Args:
        *arguments: The command's arguments, one string each, such as `"findings=[edema,pleural effusion]"`.
        reports: The table of reports, in place of `input=FILE`.
        show: Also print each finding's counts.

    Returns:
        One row for each report, by its id as text, and one column for each finding: 1, 0, -1 for uncertain, or
        `pd.NA` for not mentioned.
    """
    import pandas as pd

    from medcap.commands import labelling
    from medcap.formats.tables import read_table

    with command(arguments, reports, "input") as words, scratch_folder(words) as folder:
        unkept = [] if "out" in map(key_of, words) else [f"out={folder / 'labels.csv'}"]
        result = labelling.label(parse_options(labelling.Options, [*words, *unkept]))
        if show:
            labelling.show_counts(result, is_kept=not unkept)
        table = read_table(result.labels, header=True, delimiter=",")
    columns = {
        table.name(at): pd.array([int(cell) if cell else None for cell in table.column(at)], dtype="Int64")
        for at in range(1, table.width)
    }
    return pd.DataFrame(columns, index=pd.Index(table.column(0), name=table.name(0)))


def export(*arguments: Argument, show: bool = False) -> Path:
    """Write a run's model as a folder to share, as `python -m medcap.export` does.

    Args:
        *arguments: The command's arguments, one string each, such as `"out=shared_model"`. The run may come first,
            as in `evaluate`.
        show: Also print what the command prints.

    Returns:
        The folder that was written.
    """
    with command(with_runs(arguments)) as words:
        return exporting.export(parse_options(exporting.Options, words), show=show)


def score(*arguments: str, show: bool = False) -> dict[str, Any]:
    """Score a file of predictions against the truth, as `python -m medcap.score` does.

    Args:
        *arguments: The command's arguments, one string each.
        show: Also print what the command prints.

    Returns:
        The scores, as the command prints them with `json=true`.
    """
    from medcap.commands import file_scores

    with command(arguments) as words:
        return file_scores.score(parse_options(file_scores.Options, words), show=show)
