"""The page on one run."""

from markupsafe import Markup

from medcap.analysis.pages import render
from medcap.analysis.paper_tables import paper_tables
from medcap.analysis.report.curves import health_charts, label_charts, training_charts
from medcap.analysis.report.doubts import doubt_cards
from medcap.analysis.report.gallery import Entry, gallery_data, packed
from medcap.analysis.report.grounding import by_term, by_type
from medcap.analysis.report.study import Study
from medcap.analysis.report.terms import Terms
from medcap.targets.notes import case_title, direction_note, resampling_note

ROWS_SHOWN = 1000
LEAST_SUPPORT = 5
_COUNTED = ("picture", "maps", "neighbours")
_SPARE_BYTES = 500  # The gallery's introduction grows with what it holds.


def run_page(study: Study, terms: Terms | None, *, patient_data: bool, most_bytes: int) -> str:
    """Render the report. Pictures use whatever is left of `most_bytes` after the tables and text."""
    common = {term.label for term in (terms.rows if terms else [])[:ROWS_SHOWN]}
    grounding = by_term(terms) if terms else []
    tables = {t.name: t for t in paper_tables(study.metrics, study.statistics, study.about.concept_names)}
    values = {
        "tables": tables,
        "confusions": [table for name, table in tables.items() if name.startswith("confusion")],
        "label_charts": label_charts(study.statistics, study.about.concept_names),
        "resampling": resampling_note(study.metrics),
        "direction": direction_note(study.metrics),
        "title": f"Report on {study.name}",
        "study": study,
        "patient_data": patient_data,
        "noun": study.targets.main.unit,
        "charts": training_charts(study.history, study.titles),
        "health": health_charts(study.history),
        "terms": terms,
        "cases": case_title(study.metrics).lower(),
        "doubts": doubt_cards(study, most_bytes // 4) if patient_data else [],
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

    return page(gallery_data(study, most_bytes - len(page({"entries": []}).encode()) - _SPARE_BYTES))
