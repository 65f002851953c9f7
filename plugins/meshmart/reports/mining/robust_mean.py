"""Forecasts many series by their winsorised means, which one huge sale or refund hardly moves.

`history` has a row for each period and a column for each series. Whatever is said of period t uses only the rows
before t, so the backtest is the very forecast that would have been made at the time.
"""

from dataclasses import dataclass

import numpy as np

LEAST_PERIODS = 4
PERIODS = 52
"""How many of the latest a forecast rests on."""

_PERIODS_PER_EXTREME = 20


@dataclass(frozen=True)
class Forecasts:
    """Each array has one row more than the history: the period to come."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    last: np.ndarray
    is_known: np.ndarray
    """Whether the series had shown any amount by then."""


def _winsorised(past: np.ndarray) -> np.ndarray:
    """The highest and the lowest twentieth, and at least one of each, count as the next in rank."""
    ranked, extremes = np.sort(past, axis=0), max(1, len(past) // _PERIODS_PER_EXTREME)
    return past.clip(ranked[extremes], ranked[-1 - extremes])


def forecast(history: np.ndarray, coverage: float) -> Forecasts:
    value, low, high, mean, last, is_known = np.zeros((6, len(history) + 1, history.shape[1]))
    tails = [(1 - coverage) / 2, (1 + coverage) / 2]
    for period in range(LEAST_PERIODS, len(history) + 1):
        past = history[:period]
        usual = _winsorised(past[-PERIODS:])
        value[period], mean[period], last[period] = usual.mean(axis=0), past.mean(axis=0), past[-1]
        # The extremes belong in an interval, but no further out than the others' range.
        reach = np.ptp(usual, axis=0)
        fenced = past[-PERIODS:].clip(usual.min(axis=0) - reach, usual.max(axis=0) + reach)
        # Weibull's positions are those at which a further period falls outside as often as promised.
        low[period], high[period] = np.quantile(fenced, tails, axis=0, method="weibull")
        is_known[period] = past.any(axis=0)
    low, high = np.minimum(low, value), np.maximum(high, value)
    return Forecasts(value.round(2), low.round(2), high.round(2), mean.round(2), last, is_known > 0)
