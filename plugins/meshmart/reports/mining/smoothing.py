"""Exponential smoothing of many series, with intervals from its own past errors.

`history` has a row for each period and a column for each series. Whatever is said of period t uses only the rows
before t, so the backtest is the very forecast that would have been made at the time.
"""

from dataclasses import dataclass

import numpy as np

LEAST_PERIODS = 4

# The weight of a period against the next one: from the plain mean to the last period alone.
_DECAYS = np.array([1, 0.95, 0.9, 0.8, 0.6, 0.3, 0])
_ERROR_PERIODS = 26
_PRIOR_PERIODS = 4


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


def _spread(past: np.ndarray) -> np.ndarray:
    """Each series' standard deviation, which lets large and small ones share their errors.

    While the history is short it leans on the rule that a sum of many sales varies by about its square root.
    """
    size, variance = np.abs(past).mean(axis=0), past.var(axis=0)
    by_size = size * (variance.sum() / size.sum() if variance.any() else 1)
    return np.sqrt((len(past) * variance + _PRIOR_PERIODS * by_size) / (len(past) + _PRIOR_PERIODS))


def smooth(history: np.ndarray, coverage: float) -> Forecasts:
    periods, series = history.shape
    value, low, high, mean, last, spread = np.zeros((6, periods + 1, series))
    sums, weights, losses = np.zeros((len(_DECAYS), series)), np.zeros(len(_DECAYS)), np.zeros(len(_DECAYS))
    levels = np.zeros_like(sums)
    for period, seen in enumerate(history, 1):
        losses += ((levels - seen) ** 2).sum(axis=1)
        sums, weights = sums * _DECAYS[:, None] + seen, weights * _DECAYS + 1
        levels = sums / weights[:, None]
        value[period], mean[period], last[period] = levels[losses.argmin()], levels[0], seen
        spread[period] = _spread(history[:period])
        # One period shows no spread, so errors count from the forecast that rests on two.
        recent = slice(max(2, period - _ERROR_PERIODS), period)
        had_forecast = spread[recent] > 0
        errors = (history[recent] - value[recent])[had_forecast] / spread[recent][had_forecast]
        tails = [(1 - coverage) / 2, (1 + coverage) / 2]
        # Weibull's positions are those at which a further error falls outside as often as promised.
        below, above = np.quantile(errors, tails, method="weibull") if errors.size else (0, 0)
        floor = np.where((history[:period] < 0).any(axis=0), -np.inf, 0)
        low[period] = np.maximum(value[period] + min(below, 0) * spread[period], floor)
        high[period] = value[period] + max(above, 0) * spread[period]
    return Forecasts(value.round(2), low.round(2), high.round(2), mean.round(2), last, spread > 0)
