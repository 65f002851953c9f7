"""The OLAP reports."""

from meshmart.reports.answers import Answer, answer
from meshmart.reports.folder import ReportsFailedError, write_reports
from meshmart.reports.masking import masked

__all__ = ["Answer", "ReportsFailedError", "answer", "masked", "write_reports"]
