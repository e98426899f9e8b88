"""Several runs side by side: their ranks, the settings that differ, and a paired test of each gap."""

import statistics
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from medcap.analysis.pages import PALETTE, line_chart, render
from medcap.analysis.report.curves import History, curve
from medcap.scoring import paired_difference
from medcap.scoring.intervals import mean_with_interval

ABSENT = "-"
MOST_IN_A_TITLE = 3


@dataclass(frozen=True)
class Contender:
    name: str
    settings: Mapping[str, str]
    scores: Mapping[Hashable, float]
    """By image. Runs are paired where their keys are equal, so a key must cover the truth as well as the id."""
    baseline: float | None
    history: History = ()
    synthetic: bool = False
    saw_the_split: bool = False

    @property
    def mean(self) -> float:
        return statistics.fmean(self.scores.values())


class Gap(NamedTuple):
    difference: float
    low: float
    high: float
    images: int

    @property
    def clear(self) -> bool:
        return self.low > 0 or self.high < 0


class Standing(NamedTuple):
    """Runs that differ only in their seed or fold. Each image's score is its mean over them."""

    rank: int
    title: str
    runs: list[Contender]
    images: int
    value: float
    low: float
    high: float
    spread: float | None
    """The sample standard deviation of the runs' scores."""
    baseline: float | None
    to_best: Gap | None
    to_above: Gap | None


@dataclass(frozen=True)
class Ranking:
    standings: list[Standing]
    differing: list[str]
    repeated: list[str]
    same_images: bool


def rank_contenders(runs: Sequence[Contender], repeats: Collection[str]) -> Ranking:
    """`repeats` are the settings that make a run a repeat of another."""
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    varied = [key for key in keys if len({run.settings.get(key) for run in runs}) > 1]
    differing = [key for key in varied if key not in repeats]
    groups = defaultdict(list)
    for run in runs:
        groups[tuple(run.settings.get(key, ABSENT) for key in differing)].append(run)
    pooled = {settings: _pool(own) for settings, own in groups.items()}
    means = {settings: mean_with_interval(np.array([*own.values()])) for settings, own in pooled.items()}
    order = sorted(groups, key=lambda settings: -means[settings][0])
    standings = []
    for place, settings in enumerate(order):
        own, scores = groups[settings], pooled[settings]
        baselines = [run.baseline for run in own if run.baseline is not None]
        standings.append(
            Standing(
                1 + sum(other[0] > means[settings][0] for other in means.values()),
                _title(own, dict(zip(differing, settings, strict=True))),
                own,
                len(scores),
                *means[settings],
                statistics.stdev(run.mean for run in own) if len(own) > 1 else None,
                statistics.fmean(baselines) if baselines else None,
                _gap(scores, pooled[order[0]]) if place else None,
                _gap(scores, pooled[order[place - 1]]) if place else None,
            )
        )
    same = all(scores.keys() == pooled[order[0]].keys() for scores in pooled.values())
    return Ranking(standings, differing, [key for key in varied if key in repeats], same)


def comparison_page(ranking: Ranking, *, split: str, score: str, score_title: str) -> str:
    standings = ranking.standings
    lines = [curve(row.runs[0].history, f"val/{score}", row.title) for row in standings]
    lines = [line for line in lines if line.points][: len(PALETTE)]
    runs = [run for row in standings for run in row.runs]
    marks = [mark for row in standings for mark in (row.low, row.high, row.baseline) if mark is not None]
    return render(
        "report/comparison.html",
        title=f"Comparison of {len(runs)} runs",
        patient_data=False,
        ranking=ranking,
        runs=runs,
        split=split,
        score=score_title,
        scale=(min(marks), max(marks)),
        absent=ABSENT,
        chart=line_chart(lines, x_label="Epoch", y_label=f"Validation {score_title}") if lines else None,
    )


def _pool(runs: Sequence[Contender]) -> dict[Hashable, float]:
    scores = defaultdict(list)
    for run in runs:
        for image, score in run.scores.items():
            scores[image].append(score)
    return {image: statistics.fmean(own) for image, own in scores.items()}


def _gap(own: Mapping[Hashable, float], other: Mapping[Hashable, float]) -> Gap | None:
    shared = [(score, other[image]) for image, score in own.items() if image in other]
    return Gap(*paired_difference(*np.array(shared).T), len(shared)) if len(shared) > 1 else None


def _title(runs: Sequence[Contender], settings: Mapping[str, str]) -> str:
    if 0 < len(settings) <= MOST_IN_A_TITLE and all(len(value) < 40 for value in settings.values()):
        return " ".join(f"{key}={value}" for key, value in settings.items())
    return runs[0].name + (f" and {len(runs) - 1} more" if len(runs) > 1 else "")
