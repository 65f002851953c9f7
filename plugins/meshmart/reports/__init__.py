"""The OLAP reports."""

from meshmart.reports.answers import Answer, answer, bound
from meshmart.reports.folder import write_reports

__all__ = ["Answer", "answer", "bound", "write_reports"]
