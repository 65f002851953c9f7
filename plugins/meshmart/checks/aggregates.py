"""Statistics of exact numbers and of times, which Great Expectations would compute in floats."""

from collections.abc import Callable
from fractions import Fraction
from math import ceil, floor, isqrt
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from meshmart.checks.values import in_last_places, widened

_ROOT_PLACES = 10**80
"""A root that has not ended by this place differs from any bound before it."""


def _sum(values: pa.Array) -> Fraction:
    return Fraction(pc.sum(widened([values])[0], min_count=0).as_py())


def _deviation(values: pa.Array) -> Fraction | None:
    """Of a sample, as in pandas."""
    if (count := len(values)) < 2:
        return None
    tallies = in_last_places(values).value_counts()
    pairs = zip(tallies.field("values").to_pylist(), tallies.field("counts").to_pylist(), strict=True)
    squares = Fraction(sum(int(units) ** 2 * times for units, times in pairs), 100 ** getattr(values.type, "scale", 0))
    variance = (squares - _sum(values) ** 2 / count) / (count - 1)
    return Fraction(isqrt(floor(variance * _ROOT_PLACES**2)), _ROOT_PLACES)


def quantile(ordered: pa.Array, share: float, interpolation: str) -> Fraction | None:
    """With pandas' ways to choose between two neighbours."""
    if not len(ordered):
        return None
    at = Fraction(str(share)) * (len(ordered) - 1)
    low, high, nearest = (Fraction(ordered[choose(at)].as_py()) for choose in (floor, ceil, round))
    linear = low + (high - low) * (at % 1)
    ways = {"lower": low, "higher": high, "nearest": nearest, "midpoint": (low + high) / 2, "linear": linear}
    return ways[interpolation]


STATISTICS: dict[str, Callable[[pa.Array], Any]] = {
    "column_min_to_be_between": lambda values: pc.min(values).as_py(),
    "column_max_to_be_between": lambda values: pc.max(values).as_py(),
    "column_sum_to_be_between": _sum,
    "column_mean_to_be_between": lambda values: _sum(values) / len(values) if len(values) else None,
    "column_median_to_be_between": lambda values: quantile(values.sort(), 0.5, "linear"),
    "column_stdev_to_be_between": _deviation,
}
"""Each takes a column without its NULLs."""
