"""Analyses that turn a report's SELECT into a forecast or a list of anomalies."""

from sqlglot import exp

from meshmart.engines.base import Warehouse
from meshmart.project.mining import Analysis
from meshmart.reports.mining.anomalies import find_anomalies
from meshmart.reports.mining.forecast import forecast_weekend
from meshmart.reports.mining.tables import Reader, Result

__all__ = ["Result", "analyse"]


def analyse(warehouse: Warehouse, report: str, analysis: Analysis, select: exp.Expr) -> Result:
    """`select` has its parameters bound."""
    reader = Reader(warehouse, report, select)
    if analysis.forecast:
        return forecast_weekend(reader, analysis.forecast)
    assert analysis.anomalies is not None
    return find_anomalies(reader, analysis.anomalies)
