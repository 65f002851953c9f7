"""Time runs from left to right, and a period without rows keeps its place."""

from datetime import date

import pytest

from meshmart.project.grain import Grain
from meshmart.project.report_display import Display
from meshmart.reports.columns import columns_of
from meshmart.reports.groups import caption, grouped, in_order, with_empty_periods
from meshmart.reports.subtotals import hierarchy_of


@pytest.mark.parametrize(
    ("names", "rows", "axis"),
    [
        ("month year", [(2, 2025), (11, 2024)], "Nov 2024, Dec 2024, Jan 2025, Feb 2025"),
        ("year quarter month", [(2024, 2, 4), (2024, 1, 2)], "2024 Q1 Feb, 2024 Q1 Mar, 2024 Q2 Apr"),
        ("sold", [(date(2024, 3, 1),), (date(2024, 2, 28),)], "2024-02-28, 2024-02-29, 2024-03-01"),
        ("start", [(date(2024, 3, 1),), (date(2024, 1, 1),)], "2024-01-01, 2024-02-01, 2024-03-01"),
        ("start", [(date(2024, 1, 22),), (date(2024, 1, 8),)], "2024-01-08, 2024-01-15, 2024-01-22"),
        ("period", [("2025-01",), (None,), ("2024-11",)], "2024-11, 2024-12, 2025-01, (none)"),
        ("weekday_name", [("Friday",), ("Sunday",), ("Monday",)], "Monday, Friday, Sunday"),
        ("month_name", [("April",), ("January",)], "January, April"),
        ("hour", [(11,), (9,)], "9, 10, 11"),
        ("end_date", [(date(9999, 12, 31),), (date(2024, 1, 2),)], "2024-01-02, 9999-12-31"),
    ],
)
def test_an_axis(names, rows, axis):
    level = columns_of(names.split(), rows, Display())
    parts = in_order(grouped(hierarchy_of(rows, level, Grain(), []), [level]), level)
    assert ", ".join(caption(part.sample, level, level)[0] for part in with_empty_periods(parts, level)) == axis
