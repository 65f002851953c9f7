"""How the forecast would have done on each past weekend, beside two rules that need no model."""

from decimal import Decimal

import numpy as np

from meshmart.engines.base import Row
from meshmart.reports.mining.robust_mean import LEAST_PERIODS, PERIODS, Forecasts
from meshmart.reports.mining.tables import Table

_COLUMNS = [
    "method",
    "weekends",
    "mean_error",
    "error_percent",
    "top_found_percent",
    "coverage_percent",
    "top_coverage_percent",
]


def cents(amount: float) -> Decimal:
    # Adding zero turns -0.00 into 0.00.
    return Decimal(f"{amount:.2f}") + 0


def _percent(part: float, whole: float) -> Decimal | None:
    return Decimal(f"{100 * part / whole:.1f}") if whole else None


def _among_top(amounts: np.ndarray, top: int) -> np.ndarray:
    return np.argsort(-amounts, axis=1, kind="stable").argsort(axis=1) < top


def usual_misses(history: np.ndarray, forecasts: Forecasts) -> list[Decimal | None]:
    """For each series, the error that half of its recent forecasts stayed within."""
    tested = slice(max(LEAST_PERIODS, len(history) - PERIODS), len(history))
    errors, known = np.abs(history[tested] - forecasts.value[tested]).T, forecasts.is_known[tested].T
    return [cents(np.median(own[had])) if had.any() else None for own, had in zip(errors, known, strict=True)]


def backtest(history: np.ndarray, forecasts: Forecasts, top: int) -> Table | None:
    tested = slice(LEAST_PERIODS, len(history))
    actual, known = history[tested], forecasts.is_known[tested]
    if not known.any():
        return None
    leaders = _among_top(actual, top) & (actual > 0)
    held = (forecasts.low[tested] <= actual) & (actual <= forecasts.high[tested])

    def row(method: str, values: np.ndarray, has_interval: bool = False) -> Row:
        errors = np.abs(actual - values[tested])[known]
        listed = _among_top(np.where(known, values[tested], -np.inf), top) & known
        return (
            method,
            int(known.any(axis=1).sum()),
            cents(errors.mean()),
            _percent(errors.sum(), np.abs(actual[known]).sum()),
            _percent((listed & leaders).sum(), leaders.sum()),
            *(_percent(held[among].sum(), among.sum()) if has_interval else None for among in (known, listed)),
        )

    rows = [
        row("this forecast", forecasts.value, has_interval=True),
        row("same as last weekend", forecasts.last),
        row("plain mean", forecasts.mean),
    ]
    return Table(_COLUMNS, rows)
