"""Where a model fails: its weakest labels, values, words and subgroups, each with its records."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from medcap.analysis.paper_tables import label_title
from medcap.analysis.report.links import Links
from medcap.analysis.report.study import Study
from medcap.analysis.report.terms import Terms
from medcap.formats.typesetting import decimal, estimate_text
from medcap.scoring.clinical import scored_subgroups

MOST_MISSED, MOST_WRONG = 3, 2
Subgroups = dict[tuple[str, str], set[int]]


class Weakness(NamedTuple):
    """One line of the page's opening, such as "Misses" "Effusion" "in 12 of 40"."""

    lead: str
    name: str
    figure: str
    places: set[int]
    label: str = ""
    """The key of the label that it is about, if it is about one."""
    score: str = ""
    """The score that it is about, if that is not the main one."""


def weaknesses(study: Study, links: Links, terms: Terms | None, groups: Subgroups) -> list[Weakness]:
    """Without `terms`, no word or claim of a caption is named."""
    found = [*_of_classes(study, links)]
    if terms and not study.targets.main.has_classes:
        found += [*_of_claims(study), *_of_words(terms, links)]
    return [*found, *_worst_tenths(study), *_of_subgroups(study, groups)]


def subgroup_places(study: Study) -> Subgroups:
    """The records of each row of the subgroups' table, by its column and value."""
    columns = dict.fromkeys(row["by"] for row in study.statistics.get("subgroups", ()))
    scores = study.targets.scores(study.about.scores) if columns else []
    values = [score.values(study.records, study.predictions) for score in scores]
    return {
        key: set(places.tolist()) for key, places in scored_subgroups(study.records, values, columns).items()
    }


def _of_classes(study: Study, links: Links) -> Iterator[Weakness]:
    """Classes are ranked by the high end of a rate's interval, so that one error in one case does not lead."""
    rows = study.statistics.get("labels", ())

    def weakest(rate: str, most: int) -> Iterator[tuple[str, str]]:
        failing = [row for row in rows if row[rate] is not None and row[rate] < 1]
        failing.sort(key=lambda row: row[f"{rate}_high"] or row[rate])
        # Each column has its turn before any has a second.
        turns, ranked = Counter[str](), []
        for row in failing:
            ranked.append((turns[row["column"]], row))
            turns[row["column"]] += 1
        for _, row in sorted(ranked, key=lambda pair: pair[0])[:most]:
            yield label_title(row, study.about.concept_names), label_title(row, {})

    seen = []
    for name, key in weakest("sensitivity", MOST_MISSED):
        seen.append(missed := links.true(key) - links.said(key))
        yield Weakness("Misses", name, f"in {len(missed):,} of {len(links.true(key)):,}", missed, key.upper())
    for name, key in weakest("ppv", MOST_WRONG):
        # In a column of two values, wrongly saying one is missing the other.
        if (wrong := links.said(key) - links.true(key)) not in seen:
            figure = f"in {len(wrong):,}, and rightly in {len(links.said(key) - wrong):,}"
            yield Weakness("Wrongly says", name, figure, wrong, key.upper())


def _of_claims(study: Study) -> Iterator[Weakness]:
    for verdict, lead in (("contradicted", "Wrongly claims"), ("unsupported", "Claims")):
        places = defaultdict(set)
        for place, claims in enumerate(study.claims):
            for label in claims.get(verdict, ()):
                places[label].add(place)
        for label in sorted(places, key=lambda label: -len(places[label]))[:MOST_WRONG]:
            how = "contradicts it" if verdict == "contradicted" else "does not"
            yield Weakness(lead, label, f"in {len(places[label]):,} whose reference {how}", places[label])


def _of_words(terms: Terms, links: Links) -> Iterator[Weakness]:
    for term in sorted(terms.rows, key=lambda term: term.scores.correct - term.scores.support)[:1]:
        if missed := links.true(term.scores.label) - links.said(term.scores.label):
            yield Weakness(
                "Misses the word", term.label, f"in {len(missed):,} of {term.scores.support:,}", missed
            )


def _worst_tenths(study: Study) -> Iterator[Weakness]:
    """A target with no classes has no weakest one, so its worst records stand in."""
    targets = study.targets
    scores = [column.score for column in targets.columns if not column.has_classes]
    for score in scores if targets.main.has_classes else [study.score]:
        values = study.record_scores[score.name]
        known = np.flatnonzero(~np.isnan(values))
        if len(known) and np.ptp(values[known]):
            order = np.argsort(score.merit(1) * values[known], kind="stable")
            worst = known[order[: math.ceil(len(known) / 10)]]
            figure = f"averages {decimal(values[worst].mean())}"
            yield Weakness(
                f"{score.title}:", "the worst tenth", figure, set(worst.tolist()), score=score.name
            )


def _of_subgroups(study: Study, places: Subgroups) -> Iterator[Weakness]:
    """The subgroup of each column with the worst main score. Small ones count only if all are small."""
    score = study.score
    columns: dict[str, list[Mapping[str, Any]]] = defaultdict(list)
    for row in study.statistics.get("subgroups", ()):
        if row.get(score.name) is not None:
            columns[row["by"]].append(row)
    for column, rows in columns.items():
        large = [row for row in rows if not row["small"]]
        rows = large if len(large) > 1 else rows
        if len({row[score.name] for row in rows}) > 1:
            row = min(rows, key=lambda row: score.merit(row[score.name]))
            low, high, overall = (
                row[f"{score.name}_low"],
                row[f"{score.name}_high"],
                study.metrics[score.name],
            )
            is_clear = low is not None and max(map(score.merit, (low, high))) < score.merit(overall)
            scored = {
                at for at in places[column, row["value"]] if not np.isnan(study.record_scores[score.name][at])
            }
            figure = f"{estimate_text(row[score.name], low, high)} in {len(scored):,}, "
            figure += f"{'clearly' if is_clear else 'not clearly'} worse than overall"
            name = f"{column}: {row['value']}"
            yield Weakness("Weakest subgroup", name, figure, scored)
