"""The data set audit: label statistics, bad images, duplicates and leaks, with no training."""

from medcap.analysis.audit.page import audit_page
from medcap.analysis.audit.result import Audit, audit_corpus
from medcap.analysis.audit.terminal import print_audit

__all__ = ["Audit", "audit_corpus", "audit_page", "print_audit"]
