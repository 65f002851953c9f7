"""The OLAP reports."""

from meshmart.reports.answers import Answer, answer, bound
from meshmart.reports.folder import write_reports
from meshmart.reports.masking import masked

__all__ = ["Answer", "answer", "bound", "masked", "write_reports"]
