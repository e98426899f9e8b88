"""The data set audit: leaks, bad images, copies and each target's values, with no training."""

from medcap.analysis.audit.findings import list_findings
from medcap.analysis.audit.page import audit_page
from medcap.analysis.audit.result import Audit, audit_corpus
from medcap.analysis.audit.terminal import print_audit

__all__ = ["Audit", "audit_corpus", "audit_page", "list_findings", "print_audit"]
