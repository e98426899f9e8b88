"""Self-contained pages on one run, or on several side by side."""

from medcap.analysis.report.comparison import Contender, comparison_page, comparison_table, rank_contenders
from medcap.analysis.report.grounding import write_grounding
from medcap.analysis.report.run_page import run_page
from medcap.analysis.report.study import Study
from medcap.analysis.report.terms import study_terms

__all__ = [
    "Contender",
    "Study",
    "comparison_page",
    "comparison_table",
    "rank_contenders",
    "run_page",
    "study_terms",
    "write_grounding",
]
