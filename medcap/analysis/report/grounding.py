"""Which concepts are visual: how much each one's prediction depends on the image.

A model sees nothing but the image, so shuffling the images shuffles the predictions. Over all shuffles, a
concept that is true in s of n images and predicted in p is right in s p / n. Dependence is the share of the
way from that F1 up to 1 that the real F1 has gone, which equals Cohen's kappa.
"""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from medcap.analysis.report.terms import Term, Terms
from medcap.formats.tables import write_table
from medcap.outputs import Outputs

DRAWS = 1000
UNTYPED = "(no type)"


class Grounding(NamedTuple):
    label: str
    name: str
    semantic_type: str
    support: int
    predicted: int
    precision: float | None
    recall: float | None
    f1: float
    f1_shuffled: float
    dependence: float
    dependence_low: float | None
    dependence_high: float | None
    mean_gate: float | None


class TypeGrounding(NamedTuple):
    """A semantic type's concepts, with their counts pooled."""

    semantic_type: str
    concepts: int
    support: int
    predicted: int
    f1: float
    f1_shuffled: float
    dependence: float
    mean_gate: float | None


def by_term(terms: Terms) -> list[Grounding]:
    """A row for each term, the most visual first."""
    rows = []
    for term in terms.rows:
        support, predicted, f1, shuffled, dependence, gate = _pooled([term])
        rates = (term.scores.precision, term.scores.recall)
        low, high = _interval(term)
        figures = (support, predicted, *rates, f1, shuffled, dependence, low, high, gate)
        rows.append(Grounding(term.label, term.name, term.type, *figures))
    return sorted(rows, key=lambda row: -row.dependence)


def by_type(terms: Terms) -> list[TypeGrounding]:
    """A row for each semantic type, the most visual first. Empty if no concept has a type."""
    members = defaultdict(list)
    for term in terms.rows if any(term.type for term in terms.rows) else ():
        members[term.type or UNTYPED].append(term)
    rows = [
        TypeGrounding(name, len(typed_terms), *_pooled(typed_terms)) for name, typed_terms in members.items()
    ]
    return sorted(rows, key=lambda row: -row.dependence)


def write_grounding(outputs: Outputs, page: Path, terms: Terms | None) -> list[Path]:
    """Write the tables that have rows beside the page."""
    written = []
    for suffix, header, rows in (
        ("grounding", Grounding._fields, by_term(terms) if terms else []),
        ("grounding_types", TypeGrounding._fields, by_type(terms) if terms else []),
    ):
        path = page.with_name(f"{page.stem}.{suffix}.csv")
        if rows:
            write_table(
                outputs.staged(path),
                header,
                ([round(c, 6) if isinstance(c, float) else c for c in row] for row in rows),
            )
            written.append(path)
    return written


def _pooled(terms: Sequence[Term]) -> tuple[int, int, float, float, float, float | None]:
    support, predicted = sum(t.scores.support for t in terms), sum(t.scores.predicted for t in terms)
    f1 = 2 * sum(t.scores.correct for t in terms) / (support + predicted)
    shuffled = (
        2 * sum(t.scores.support * t.scores.predicted / t.images for t in terms) / (support + predicted)
    )
    gates = [gate for term in terms for gate in term.gates]
    dependence = float(_beyond(np.array(f1), np.array(shuffled)))
    return support, predicted, f1, shuffled, dependence, statistics.fmean(gates) if gates else None


def _beyond(f1: NDArray[np.float64], shuffled: NDArray[np.float64]) -> NDArray[np.float64]:
    """The dependence. It is 0 for a concept that is always true and always predicted."""
    return (f1 - shuffled) / np.where(shuffled < 1, 1 - shuffled, 1)


def _interval(term: Term) -> tuple[float, float] | tuple[None, None]:
    """A 95% Bayesian bootstrap interval of the dependence. Groups with one tally are alike, so they share a weight.

    A few cases that are all right prove little. So, as for the scores, one more case is imagined: a miss for the
    low end, and a hit for the high end.
    """
    if not term.scores.support or term.scores.predicted in (0, term.images):
        return 0.0, 0.0
    tallies, counts = map(np.array, zip(*sorted(term.tallies.items()), strict=True))
    if counts.sum() == 1:
        return None, None
    weights = np.random.default_rng(0).gamma([*counts, 1], size=(DRAWS, len(counts) + 1))

    def end(imagined: tuple[int, int, int, int], tail: float) -> float:
        images, support, predicted, correct = (weights @ np.vstack([tallies, imagined])).T
        total = support + predicted
        return float(
            np.quantile(_beyond(2 * correct / total, 2 * support * predicted / (images * total)), tail)
        )

    return end((1, 1, 0, 0), 0.025), end((1, 1, 1, 1), 0.975)
