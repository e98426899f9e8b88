"""Several runs side by side: their ranks, the settings that differ, and a paired test of each gap."""

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from medcap.analysis.pages import PALETTE, line_chart, render
from medcap.analysis.paper_tables import Column, PaperTable
from medcap.analysis.report.curves import History, curve
from medcap.scoring import paired_difference
from medcap.scoring.gaps import Gap
from medcap.scoring.intervals import Bounds, Estimate, mean_with_interval, resampling, stored
from medcap.targets.notes import resampling_note

ABSENT = "-"
MOST_IN_A_TITLE = 3
NOT_RANKED = (
    "These runs were not all scored on the same images and labels, so they have no ranks and no gaps. "
    "To compare them, give them all one table to be scored on, with data.labels= and data.images=."
)


@dataclass(frozen=True)
class Contender:
    name: str
    settings: Mapping[str, str]
    scores: Mapping[Hashable, float]
    """By image. Runs are paired where their keys are equal, so a key must cover the truth as well as the id."""
    blind_scores: Mapping[Hashable, float] = field(default_factory=dict)
    """Those of its image-blind answer, by the same keys. It is empty if there is no such answer."""
    history: History = ()
    synthetic: bool = False
    notices: Sequence[str] = ()
    """What it had seen of these images, and what is missing from them."""
    groups: Mapping[Hashable, str] = field(default_factory=dict)
    """The patient or article of each image that has one, by the keys of `scores`."""
    estimate: Estimate | None = None
    """The score with its interval, if the spread of `scores` does not give that alone."""
    method: Sequence[str] = ()
    """Those of `notices` that only say how the scores were made. The others are warnings."""

    @property
    def mean(self) -> float:
        return statistics.fmean(self.scores.values())


class Standing(NamedTuple):
    """One row of a ranking: the runs that differ only in seed or fold. An image's score is its mean over them."""

    rank: int | None
    """None if the runs were not all scored on the same images and labels."""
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
    to_blind: Gap | None


@dataclass(frozen=True)
class Ranking:
    standings: list[Standing]
    differing: list[str]
    repeated: list[str]
    same_images: bool
    resampling: str = ""
    """Says what the intervals resample."""
    lower_is_better: bool = False

    @property
    def notices(self) -> list[str]:
        """What a reader must know, for the terminal, the page and the table."""
        found = [
            f"{run.name}: {' '.join(run.notices)}"
            for row in self.standings
            for run in row.runs
            if run.notices
        ]
        return found if self.same_images else [NOT_RANKED, *found]

    def notices_by_text(self, *, of_method: bool) -> dict[str, list[str]]:
        """Each warning, or each note of method, with the names of the runs that have it."""
        found = defaultdict(list)
        for run in (run for row in self.standings for run in row.runs):
            for notice in run.notices:
                if (notice in run.method) == of_method:
                    found[notice].append(run.name)
        return found


def rank_contenders(
    runs: Sequence[Contender],
    repeats: Collection[str],
    *,
    lowest_first: bool = False,
    bounds: Bounds | None = None,
) -> Ranking:
    """Group the runs by their settings, and rank the groups by their mean score.

    `repeats` are the settings that make a run a repeat of another. `bounds` are the score's range.
    """
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    varied = [key for key in keys if len({run.settings.get(key) for run in runs}) > 1]
    differing = [key for key in varied if key not in repeats]
    groups = defaultdict(list)
    for run in runs:
        groups[tuple(run.settings.get(key, ABSENT) for key in differing)].append(run)
    pooled = {settings: _pool([run.scores for run in members]) for settings, members in groups.items()}
    units = {image: unit for run in runs for image, unit in run.groups.items()}

    def estimate(scores: Mapping[Hashable, float]) -> Estimate:
        values, image_units = np.array([*scores.values()]), list(map(units.get, scores))
        return mean_with_interval(values, image_units, bounds)

    def gap(scores: Mapping[Hashable, float], other: Mapping[Hashable, float]) -> Gap | None:
        found = _difference(scores, other, units, bounds)
        return found and Gap(*found, lowest_first)

    means = {settings: estimate(image_scores) for settings, image_scores in pooled.items()}
    means |= {
        settings: own for settings, same in groups.items() if len(same) == 1 and (own := same[0].estimate)
    }
    sign = -1 if lowest_first else 1
    same = len({frozenset(scores) for scores in pooled.values()}) == 1
    order = sorted(groups, key=lambda settings: -sign * means[settings][0] * same)
    standings = []
    for place, settings in enumerate(order):
        repeated_runs, scores = groups[settings], pooled[settings]
        blind = _pool([run.blind_scores for run in repeated_runs])
        baseline, to_blind = statistics.fmean(blind.values()) if blind else None, gap(scores, blind)
        if baseline is not None and len(repeated_runs) == 1 and repeated_runs[0].estimate:
            value, low, high = (end - baseline for end in means[settings])  # Chance does not vary.
            to_blind = Gap(value, low, high, lowest_first)
        standings.append(
            Standing(
                1 + sum(sign * other[0] > sign * means[settings][0] for other in means.values())
                if same
                else None,
                _title(repeated_runs, dict(zip(differing, settings, strict=True))),
                repeated_runs,
                len(scores),
                *means[settings],
                statistics.stdev(run.mean for run in repeated_runs) if len(repeated_runs) > 1 else None,
                baseline,
                gap(scores, pooled[order[0]]) if place and same else None,
                gap(scores, pooled[order[place - 1]]) if place and same else None,
                to_blind,
            )
        )
    note = resampling_note(resampling(list(map(units.get, set().union(*pooled.values())))))
    return Ranking(standings, differing, [key for key in varied if key in repeats], same, note, lowest_first)


def comparison_table(ranking: Ranking, score_title: str, cases: str = "Images") -> PaperTable:
    rows = [
        {"rank": row.rank, "run": row.title, "baseline": row.baseline, "images": row.images}
        | stored("value", (row.value, row.low, row.high))
        | (stored("gap", row.to_best[:3]) if row.to_best else {})
        | (stored("blind_gap", row.to_blind[:3]) if row.to_blind else {})
        for row in ranking.standings
    ]
    columns = (
        Column("rank", "Rank", "count"),
        Column("run", "Run"),
        Column("value", score_title, "estimate"),
        Column("gap", "Gap to the first", "estimate"),
        Column("baseline", "Image-blind", "number"),
        Column("images", cases, "count"),
        Column("blind_gap", "Gap to image-blind", "estimate"),
    )
    note = f"95% intervals in brackets, paired for the gaps. {ranking.resampling}"
    note = " ".join([note, *ranking.notices])
    return PaperTable("comparison", "Comparison of runs", note, columns, rows)


def comparison_page(
    ranking: Ranking, *, split: str, score: str, score_title: str, cases: str = "Images"
) -> str:
    standings = ranking.standings
    lines = [curve(row.runs[0].history, f"val/{score}", row.title) for row in standings]
    lines = [line for line in lines if line.points][: len(PALETTE)]
    runs = [run for row in standings for run in row.runs]
    marks = [
        mark for row in standings for mark in (row.low, row.value, row.high, row.baseline) if mark is not None
    ]
    marks = [mark for mark in marks if not math.isnan(mark)]
    return render(
        "report/comparison.html",
        title=f"Comparison of {len(runs)} runs",
        patient_data=False,
        ranking=ranking,
        runs=runs,
        split=split,
        cases=cases,
        score=score_title,
        scale=(max(marks), min(marks)) if ranking.lower_is_better else (min(marks), max(marks)),
        not_ranked=NOT_RANKED,
        absent=ABSENT,
        charted=[line.name for line in lines],
        chart=line_chart(lines, x_label="Epoch", y_label=f"Validation {score_title}") if lines else None,
    )


def _pool(runs: Sequence[Mapping[Hashable, float]]) -> dict[Hashable, float]:
    scores = defaultdict(list)
    for run in runs:
        for image, score in run.items():
            scores[image].append(score)
    return {image: statistics.fmean(run_scores) for image, run_scores in scores.items()}


def _difference(
    scores: Mapping[Hashable, float],
    other: Mapping[Hashable, float],
    units: Mapping[Hashable, str],
    bounds: Bounds | None,
) -> Estimate | None:
    shared = [image for image in scores if image in other]
    groups = list(map(units.get, shared))
    if resampling(groups)["groups"] < 2:
        return None
    first, second = (np.array([side[image] for image in shared]) for side in (scores, other))
    return paired_difference(first, second, groups, bounds)


def _title(runs: Sequence[Contender], settings: Mapping[str, str]) -> str:
    if 0 < len(settings) <= MOST_IN_A_TITLE and all(len(value) < 40 for value in settings.values()):
        return " ".join(f"{key}={value}" for key, value in settings.items())
    return runs[0].name + (f" and {len(runs) - 1} more" if len(runs) > 1 else "")
