"""The page on one run."""

from markupsafe import Markup

from medcap.analysis.pages import render
from medcap.analysis.report.curves import health_charts, training_charts
from medcap.analysis.report.gallery import gallery_data, packed
from medcap.analysis.report.grounding import by_term, by_type
from medcap.analysis.report.study import Study
from medcap.analysis.report.terms import Terms

ROWS_SHOWN = 1000
LEAST_SUPPORT = 5
_GALLERY_MARKUP = 20_000  # Bytes, with some to spare, for the gallery's own HTML and script.


def run_page(study: Study, terms: Terms | None, *, patient_data: bool, most_bytes: int) -> str:
    """Pictures fill what the tables and every record's text leave of `most_bytes`."""
    common = {term.label for term in (terms.rows if terms else [])[:ROWS_SHOWN]}
    grounding = by_term(terms) if terms else []
    values = {
        "title": f"Report on {study.name}",
        "study": study,
        "patient_data": patient_data,
        "noun": "concept" if study.task == "concepts" else "word",
        "charts": training_charts(study.history, study.titles),
        "health": health_charts(study.history),
        "terms": terms,
        "rows_shown": ROWS_SHOWN,
        "least_support": LEAST_SUPPORT,
        "grounding": [row for row in grounding if row.support >= LEAST_SUPPORT and row.label in common],
        "types": by_type(terms) if terms else [],
        "gated": any(row.mean_gate is not None for row in grounding),
    }
    page = render("report/run.html", **values, gallery=None)
    if not patient_data:
        return page
    data = gallery_data(study, most_bytes - len(page.encode()) - _GALLERY_MARKUP)
    gallery = {
        "json": Markup(packed(data)),
        **{key: sum(key in entry for entry in data["entries"]) for key in ("picture", "maps", "neighbours")},
    }
    return render("report/run.html", **values, gallery=gallery)
