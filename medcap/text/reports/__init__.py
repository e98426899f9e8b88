"""Labels for whole reports, from the claims that they make."""

from medcap.text.reports.findings import CHEXPERT, is_no_finding
from medcap.text.reports.labeller import ABSENT, PRESENT, UNCERTAIN, Label, Labeller, Report
from medcap.text.reports.language import LanguageCheck

__all__ = [
    "ABSENT",
    "CHEXPERT",
    "PRESENT",
    "UNCERTAIN",
    "Label",
    "Labeller",
    "LanguageCheck",
    "Report",
    "is_no_finding",
]
