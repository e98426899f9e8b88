"""The page on one run."""

import textwrap
from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from medcap.analysis.pages import render
from medcap.analysis.paper_tables import label_title, paper_tables
from medcap.analysis.report.cards import Entry
from medcap.analysis.report.confusion import matrices
from medcap.analysis.report.curves import health_charts, label_charts, training_charts
from medcap.analysis.report.doubts import doubt_cards
from medcap.analysis.report.extra_maps import with_extra_maps
from medcap.analysis.report.gallery import gallery_data, packed
from medcap.analysis.report.grounding import by_term, by_type
from medcap.analysis.report.links import Links
from medcap.analysis.report.study import Study
from medcap.analysis.report.terms import Terms
from medcap.analysis.report.weaknesses import Weakness, subgroup_places, weaknesses
from medcap.contracts import Prediction
from medcap.errors import listing
from medcap.targets.notes import case_title, resampling_note

ROWS_SHOWN = 1000
LEAST_SUPPORT = 5
FIRST_CARDS = 8
"""How many cards `gallery.js` shows at first."""
_COUNTED = ("picture", "maps", "neighbours")
_SPARE_BYTES = 1000  # The gallery's introduction grows with what it holds.


def run_page(
    study: Study, terms: Terms | None, *, patient_data: bool, most_bytes: int, extra_maps: int = 0
) -> str:
    """Render the report.

    Pictures use whatever is left of `most_bytes` after the tables and text. `extra_maps` is the budget of
    `with_extra_maps`.
    """
    common = {term.label for term in (terms.rows if terms else [])[:ROWS_SHOWN]}
    grounding = by_term(terms) if terms else []
    tables = paper_tables(study.metrics, study.statistics, study.about.concept_names)
    links = Links(study, has_gallery=patient_data)
    subgroups = subgroup_places(study)
    weak = weaknesses(study, links, terms, subgroups)
    values = {
        "tables": {table.name: table for table in tables},
        "confusions": list(matrices(study, tables, links)),
        "label_charts": label_charts(study.statistics, study.about.concept_names),
        "resampling": resampling_note(study.metrics),
        "title": f"Report on {study.name}",
        "study": study,
        "scores": {name: study.targets.score(name) for name in study.titles},
        "predicted": listing([study.targets.main.task] * study.targets.has_labels + study.targets.names, 5),
        "cards_average": _cards_average(study),
        "warnings": [notice for notice in study.notices if notice not in study.method],
        "blind_answer": _blind_answer(study) if patient_data or study.targets.main.is_labels else "",
        "weaknesses": weak,
        "links": links,
        "label_key": lambda row: label_title(row, {}),
        "subgroups": subgroups,
        "patient_data": patient_data,
        "noun": study.targets.main.unit,
        "charts": training_charts(study.history, study.titles),
        "health": health_charts(study.history),
        "terms": terms,
        "term_keys": {term.label: term.scores.label for term in (terms.rows if terms else ())},
        "cases": case_title(study.metrics).lower(),
        "doubts": (doubts := doubt_cards(study, most_bytes // 4) if patient_data else []),
        "rows_shown": ROWS_SHOWN,
        "least_support": LEAST_SUPPORT,
        "grounding": [row for row in grounding if row.support >= LEAST_SUPPORT and row.label in common],
        "types": by_type(terms) if terms else [],
        "gated": any(row.mean_gate is not None for row in grounding),
    }
    if not patient_data:
        return render("report/run.html", **values, gallery=None)

    def page(data: Entry) -> str:
        counts = {key: sum(key in entry for entry in data["entries"]) for key in _COUNTED}
        return render("report/run.html", **values, gallery={"json": Markup(packed(data)), **counts})

    room = most_bytes - len(page({"entries": []}).encode()) - _SPARE_BYTES  # This also makes every link.
    featured = _featured(study, weak)
    if room > 0:
        study = with_extra_maps(
            study, [*featured, *((place, "") for place in _worst_first(study))], extra_maps
        )
    first = [*(place for place, _ in featured), *(place for card in doubts for place in card.places)]
    return page(gallery_data(study, room, links.selections(), first))


def _blind_answer(study: Study) -> str:
    """The main score's image-blind answer in words."""
    if (blind := study.score.blind_prediction(study.blind)) is None:
        return ""
    silent = Prediction(concepts=())
    parts = (target.describe(blind, 4) for target in study.targets)
    said = [
        part for part, target in zip(parts, study.targets, strict=True) if part != target.describe(silent)
    ]
    return f"“{textwrap.shorten('; '.join(said), 110, placeholder=' …')}”" if said else "nothing"


def _cards_average(study: Study) -> bool:
    """Whether the mean of the cards' scores is the headline. A mean over columns or labels need not be."""
    values, headline = study.record_scores[study.score.name], study.metrics.get(study.score.name)
    return headline is None or bool(abs(np.nanmean(values) - headline) < 0.0005)


def _worst_first(study: Study, score: str = "") -> list[int]:
    """The records' places in the order of the gallery's "worst first"."""
    judge = study.targets.score(score or study.score.name)
    merits = judge.merit(1) * study.record_scores[judge.name]
    return [study.ranking[rank] for rank in merits[study.ranking].argsort(kind="stable").tolist()]


def _featured(study: Study, weak: Sequence[Weakness]) -> list[tuple[int, str]]:
    """The cards that a reader meets first, each with the label that led there, if one did."""
    featured = []
    for weakness in weak:
        shown = [place for place in _worst_first(study, weakness.score) if place in weakness.places]
        featured += [(place, weakness.label) for place in shown[:FIRST_CARDS]]
    ends = [*_worst_first(study)[:FIRST_CARDS], *study.ranking[:FIRST_CARDS]]
    return [*featured, *((place, "") for place in ends)]
