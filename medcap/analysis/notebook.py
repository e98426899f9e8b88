"""Results as HTML for a notebook's cell, with users' text escaped."""

from collections.abc import Sequence

from medcap.analysis.pages import render
from medcap.analysis.paper_tables import PaperTable

MOST_ROWS = 30


def cell_html(
    title: str, tables: Sequence[PaperTable] = (), notes: Sequence[str] = (), page: str = ""
) -> str:
    """Render one result.

    Args:
        title: What it is.
        tables: Its tables. Their notes follow the last, each sentence once.
        notes: Further sentences.
        page: A whole HTML page, shown in a frame that cannot reach the notebook.
    """
    sentences = (f"{part.rstrip('.')}." for table in tables for part in table.note.split(". ") if part)
    said = [" ".join(dict.fromkeys(sentences)), *notes]
    return render(
        "pages/notebook.html", title=title, tables=tables, notes=filter(None, said), page=page, most=MOST_ROWS
    )
