"""A sweep's closing table: settings ranked by their mean validation score over seeds and folds."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from medcap.cli.tables import print_table
from medcap.formats.tables import write_table
from medcap.formats.typesetting import decimal
from medcap.jobs.sweeps.outcomes import Outcome
from medcap.runs.results import REPEATS
from medcap.targets import score_called


class Figures(NamedTuple):
    score: str
    mean: float | None
    std: float | None
    """The sample standard deviation, which needs two runs."""
    min: float | None
    max: float | None
    baseline: float | None
    runs: int
    failed: int
    epoch: str
    """Each run's chosen epoch."""
    phase: str
    """The phase of those epochs. It is given for each run if they differ."""


class Row(NamedTuple):
    rank: int | None
    settings: tuple[str, ...]
    figures: Figures


def ranked(outcomes: Sequence[Outcome], keys: Sequence[str]) -> list[Row]:
    """Group a sweep's jobs into rows by their settings, and rank the rows by their mean score.

    Different scores are ranked apart, and equal means share a rank.

    A row is ranked only if most rows of its score were scored on the same images and labels as it was.
    """
    groups: dict[tuple[str, ...], list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(tuple(outcome.settings.get(key, "") for key in keys), []).append(outcome)
    table = {settings: _figures(jobs) for settings, jobs in groups.items()}
    truths = {key: {job.truth for job in jobs if job.value is not None} for key, jobs in groups.items()}
    rows = []
    for settings, figures in table.items():
        rivals = {
            key: other.mean
            for key, other in table.items()
            if other.score == figures.score and other.mean is not None
        }
        means = [
            mean
            for key, mean in rivals.items()
            if truths[key] == truths[settings] or "" in truths[key] | truths[settings]
        ]
        is_ranked = figures.mean is not None and len(means) > len(rivals) / 2
        merit = score_called(figures.score).merit
        rank = 1 + sum(merit(mean) > merit(figures.mean or 0) for mean in means) if is_ranked else None
        rows.append(Row(rank, settings, figures))
    return sorted(rows, key=lambda row: (row.rank is None, row.figures.score, row.rank or 0))


def _figures(jobs: Sequence[Outcome]) -> Figures:
    values = [job.value for job in jobs if job.value is not None]
    baselines = [job.baseline for job in jobs if job.baseline is not None]
    phases = [job.phase for job in jobs if job.phase]
    return Figures(
        score=max(job.score for job in jobs),
        mean=statistics.mean(values) if values else None,
        std=statistics.stdev(values) if len(values) > 1 else None,
        min=min(values, default=None),
        max=max(values, default=None),
        baseline=statistics.mean(baselines) if baselines else None,
        runs=len(values),
        failed=len(jobs) - len(values),
        epoch=" ".join(str(job.epoch) for job in jobs if job.epoch is not None),
        phase=" ".join(phases if len(set(phases)) > 1 else phases[:1]),
    )


def report(sweep: Path, outcomes: Sequence[Outcome], varied: Sequence[str], show: bool = True) -> None:
    keys = [key for key in varied if key not in REPEATS]
    rows = ranked(outcomes, keys)
    _save(
        sweep / "ranking.csv",
        ["rank", *keys, *Figures._fields],
        [[row.rank, *row.settings, *row.figures] for row in rows],
    )
    columns = ("status", "score", "value", "baseline", "error", "epoch", "phase")
    _save(
        sweep / "jobs.csv",
        ["job", "folder", *varied, *columns],
        [
            [job.number, job.folder, *map(job.settings.get, varied), *(getattr(job, c) for c in columns)]
            for job in outcomes
        ],
    )
    if show:
        _show(rows, keys, [key.removeprefix("data.") + "s" for key in varied if key in REPEATS])
        print(f"\nSaved in {sweep}: ranking.csv, and each job's result in jobs.csv.")


def _save(path: Path, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    write_table(path, header, (["" if cell is None else cell for cell in row] for row in rows))


def _show(rows: Sequence[Row], keys: Sequence[str], repeats: Sequence[str]) -> None:
    """A column that would say nothing is left out. `ranking.csv` has them all."""
    figures = [row.figures for row in rows]
    scores = list(dict.fromkeys(one.score for one in figures if one.score))
    texts = {"Rank": [str(row.rank or "-") for row in rows]}
    texts |= {key: [brief(row.settings[at]) or "-" for row in rows] for at, key in enumerate(keys)}
    if len(scores) > 1:
        texts["Score"] = [one.score for one in figures]
    columns = {
        "Mean": [decimal(one.mean, digits=4) for one in figures],
        "Std": [decimal(one.std, one.mean, digits=4) for one in figures],
        "Image-blind": [decimal(one.baseline, one.mean, digits=4) for one in figures],
        "Runs": [str(one.runs) for one in figures],
        "Failed": [str(one.failed or "-") for one in figures],
        "Epoch": [one.epoch or "-" for one in figures],
        "Phase": [one.phase or "-" for one in figures],
    }
    numbers = {heading: cells for heading, cells in columns.items() if set(cells) != {"-"}}
    title = f"\nThe sweep, by validation {scores[0] if len(scores) == 1 else 'score'}"
    print_table(
        title + (f" over {' and '.join(repeats)}" if repeats else ""),
        [*texts, *numbers],
        list(zip(*texts.values(), *numbers.values(), strict=True)),
        [*[False] * len(texts), *[True] * len(numbers)],
    )
    if any(row.rank is None and row.figures.runs for row in rows):
        print("A row with a score and no rank was scored on other images or labels than the rest.")


def brief(value: str) -> str:
    """A sampled number, to three figures."""
    try:
        return f"{float(value):.3g}" if len(value) > 12 and "." in value else value
    except ValueError:
        return value
