"""When people shop: by season, weekday and hour."""

import numpy as np

_WEEKDAYS = np.array([0.80, 0.78, 0.85, 0.95, 1.20, 1.55, 1.25])
_OPENS_AT = 7
_HOURS = np.array([2, 4, 6, 8, 10, 12, 10, 8, 8, 10, 13, 12, 8, 5, 2])
_DAILY_NOISE = 0.06


def sales_per_day(days: np.ndarray, sales: int, random: np.random.Generator) -> np.ndarray:
    """Share out the sales: more at weekends, in midsummer and before Christmas."""
    day_of_year = (days - days.astype("datetime64[Y]")).astype(int)
    summer = 0.12 * np.cos(2 * np.pi * (day_of_year - 195) / 365)
    christmas = 0.60 * np.exp(-(((day_of_year - 352) / 9) ** 2))
    weekday = (days - np.datetime64("1970-01-05")).astype(int) % 7  # That day was a Monday.
    weights = (1 + summer + christmas) * _WEEKDAYS[weekday] * random.lognormal(0, _DAILY_NOISE, len(days))
    return random.multinomial(sales, weights / weights.sum())


def second_of_day(share_of_trade: np.ndarray) -> np.ndarray:
    """When that share of a day's sales has been rung up. Trade peaks at noon and after work."""
    shares = np.concatenate([[0], np.cumsum(_HOURS) / _HOURS.sum()])
    seconds = (_OPENS_AT + np.arange(len(shares))) * 3600
    return np.interp(share_of_trade, shares, seconds).astype("timedelta64[s]")


def favourites(choices: int, count: int, random: np.random.Generator, skew: float) -> np.ndarray:
    """Draw from range(choices), low numbers more often. A skew of 1 is even."""
    return (choices * random.random(count) ** skew).astype(np.int64)
