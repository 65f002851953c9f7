"""A table of awkward values, and for each expectation what plain Python says of it."""

import json
import math
import re
import statistics
from collections import Counter, namedtuple
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal as D
from fractions import Fraction
from itertools import cycle, islice

ZONE = "America/New_York"
BIG = 9_000_000_000_000_000_001
HUGE = D("12345678901234567890.01")
NEVER, EVE, DAY = date(9999, 12, 31), date(2024, 11, 30), date(2024, 12, 1)
EVENING, MIDNIGHT = datetime(2024, 11, 30, 21, 5), datetime(2024, 12, 1)

# Times are the shop's. The lists differ in length, so that their values meet in many ways.
COLUMNS = {
    "id": ("integer", range(22)),
    "big": ("integer", [*range(BIG, BIG + 8), None, *range(BIG + 8, BIG + 19), BIG, BIG + 500]),
    "other": ("integer", [BIG, BIG, None, BIG + 4]),
    "code": ("integer", [4006381333931, None, 4006381333932, 4006381333931, 17]),
    "price": ("decimal(10,2)", [D("0.10"), D("19.99"), None, D("0.20"), D("0.10"), D("20.00"), D("-0.10")]),
    "tax": ("decimal(12,8)", [D("0.2"), D("0"), None, D("0.1"), None]),
    "huge": ("decimal(38,2)", [HUGE, D("12345678901234567890.02"), None]),
    "weight": ("double", [0.1, 19.99, None, 0.25, -0.0, 0.0]),
    "paid": ("boolean", [True, False, None, True]),
    "day": ("date", [EVE, DAY, None, NEVER, DAY]),
    "sold": ("timestamp", [EVENING, MIDNIGHT, None, datetime(9999, 12, 31, 23, 59, 59), EVENING, datetime(2024, 7, 1)]),
    "name": ("text", ["tea", "Tea", None, "thé", "2024-12-01", "tea", "a & b"]),
    "doc": ("text", ['{"a": 1}', None, "[]"]),
    "blank": ("integer", [None]),
}
Row = namedtuple("Row", COLUMNS)
ROWS = [Row(*values) for values in islice(zip(*(cycle(values) for _, values in COLUMNS.values()), strict=False), 22)]


@dataclass
class Case:
    """`model` takes rows, and gives a verdict, or the rows judged and those of them that are unexpected."""

    declared: dict
    model: object


def known(rows, column):
    return [value for row in rows if (value := getattr(row, column)) is not None]


def each_row(expect, is_good, is_judged, **arguments):
    def model(rows):
        judged = [row for row in rows if is_judged(row)]
        return judged, [row for row in judged if not is_good(row)]

    return Case({"expect": expect, **arguments}, model)


def each(expect, column, is_good, **arguments):
    def value(row):
        return getattr(row, column)

    expect = f"column_{expect}"
    return each_row(expect, lambda r: is_good(value(r)), lambda r: value(r) is not None, column=column, **arguments)


def several(expect, names, is_good, skipped=lambda values: all(one is None for one in values), **arguments):
    def values(row):
        return [getattr(row, name) for name in names]

    named = {"column_A": names[0], "column_B": names[1]} if "pair" in expect else {"column_list": names}
    return each_row(expect, lambda r: is_good(*values(r)), lambda r: not skipped(values(r)), **named, **arguments)


def among(expect, column, is_good, **arguments):
    """`is_good` takes a value's place, and all the values."""

    def model(rows):
        judged, values = [row for row in rows if getattr(row, column) is not None], known(rows, column)
        return judged, [row for at, row in enumerate(judged) if not is_good(at, values)]

    return Case({"expect": f"column_{expect}", "column": column, **arguments}, model)


def whole(expect, column, holds, **arguments):
    return Case({"expect": f"column_{expect}", "column": column, **arguments}, lambda rows: holds(known(rows, column)))


def table(expect, holds, **arguments):
    return Case({"expect": expect, **arguments}, holds)


def met_exactly(name, column, statistic, bound):
    """Of the whole table, the first passes and the second fails."""
    expect = f"{name}_to_be_between"
    return [
        whole(expect, column, lambda v: bool(v) and statistic(v) == bound, min_value=bound, max_value=bound),
        whole(expect, column, lambda v: bool(v) and statistic(v) > bound, min_value=bound, strict_min=True),
    ]


def parses(read):
    def is_good(value):
        try:
            read(value)
        except ValueError:
            return False
        return True

    return is_good


def midnight(day):
    return datetime(day.year, day.month, day.day)


def both(compare):
    return lambda a, b: a is not None and b is not None and compare(a, b)


def has_null(values):
    return None in values


def fractions(values):
    return [Fraction(value) for value in values]


def is_within_deviations(at, values, times):
    values = fractions(values)
    return (values[at] - statistics.mean(values)) ** 2 < times**2 * statistics.variance(values)


def is_within_fences(at, values):
    low, _, high = statistics.quantiles(fractions(values), method="inclusive")
    return low - (high - low) * 3 / 2 <= values[at] <= high + (high - low) * 3 / 2


def divergence(values, weights):
    shares = {value: count / len(values) for value, count in Counter(values).items()}
    return sum(share * math.log(share / weights[value]) for value, share in shares.items())


def unique_together(rows):
    judged = [row for row in rows if (row.big, row.day) != (None, None)]
    counts = Counter((row.big, row.day) for row in judged)
    return judged, [row for row in judged if counts[row.big, row.day] > 1]


def unique_by_price(rows):
    judged = [row for row in rows if (row.price, row.huge) != (None, None)]
    counts = Counter((row.price, row.huge) for row in judged)
    return judged, [row for row in judged if counts[row.price, row.huge] > 1]


GREATER, EQUAL = "column_pair_values_a_to_be_greater_than_b", "column_pair_values_to_be_equal"
EVEN = {EVE: 0.25, DAY: 0.5, NEVER: 0.25}

ROW_WISE = [
    each_row("column_values_to_not_be_null", lambda r: r.big is not None, bool, column="big", mostly=0.95),
    each_row("column_values_to_not_be_null", lambda r: r.day is not None, bool, column="day", mostly=0.82),
    each_row("column_values_to_be_null", lambda r: r.paid is None, bool, column="paid", mostly=0.2),
    each("values_to_be_between", "big", lambda v: BIG < v <= BIG + 3, min_value=BIG + 1, max_value=BIG + 3),
    each("values_to_be_between", "price", lambda v: D("0.1") <= v <= D("19.99"), min_value=0.1, max_value=19.99),
    each("values_to_be_between", "price", lambda v: v > D("0.1"), min_value=0.1, strict_min=True, mostly=0.5),
    each("values_to_be_between", "price", lambda v: False, min_value=0.101, max_value=0.102),
    each("values_to_be_between", "huge", lambda v: v <= HUGE, max_value=HUGE),
    each("values_to_be_between", "weight", lambda v: 0.1 <= v <= 19.99, min_value=0.1, max_value=19.99),
    each("values_to_be_between", "day", lambda v: v >= DAY, min_value=DAY, max_value="9999-12-31"),
    each("values_to_be_between", "sold", lambda v: v <= EVENING, max_value="2024-11-30 21:05:00"),
    each("values_to_be_between", "sold", lambda v: v <= EVENING, max_value="2024-12-01T02:05:00Z"),
    each("values_to_be_between", "sold", lambda v: v >= MIDNIGHT, min_value=DAY),
    each("values_to_be_between", "blank", lambda v: v > 0, min_value=1),
    each("values_to_be_in_set", "day", lambda v: True, value_set=[EVE, "2024-12-01", NEVER]),
    each("values_to_be_in_set", "big", lambda v: v == BIG + 1, value_set=[BIG + 1, 0.5]),
    each("values_to_be_in_set", "price", lambda v: v in (D("0.1"), 20), value_set=[0.1, 20]),
    each("values_to_be_in_set", "paid", lambda v: v, value_set=[True], mostly=0.6),
    each("values_to_be_in_set", "name", lambda v: v in ("tea", "2024-12-01"), value_set=["tea", DAY]),
    each("values_to_not_be_in_set", "sold", lambda v: v != EVENING, value_set=[EVENING]),
    each("values_to_not_be_in_set", "day", lambda v: v != NEVER, value_set=["9999-12-31"]),
    each("value_lengths_to_equal", "code", lambda v: len(str(v)) == 13, value=13),
    each("value_lengths_to_be_between", "name", lambda v: len(v) <= 3, min_value=1, max_value=3),
    each("values_to_match_regex", "code", lambda v: v != 17, regex=r"^\d{13}$"),
    each("values_to_match_regex", "tax", lambda v: True, regex=r"^0\.\d{8}$"),
    each("values_to_match_regex", "blank", lambda v: False, regex="x"),
    each("values_to_not_match_regex", "sold", lambda v: v.hour != 21, regex=" 21:"),
    each("values_to_match_regex_list", "price", lambda v: v == D("0.1"), regex_list=["^0", "10$"], match_on="all"),
    each("values_to_not_match_regex_list", "name", lambda v: not re.search("^T|é", v), regex_list=["^T", "é"]),
    each("values_to_match_strftime_format", "day", lambda v: v.month == 12, strftime_format="%Y-12-%d"),
    each("values_to_be_dateutil_parseable", "name", parses(date.fromisoformat)),
    each("values_to_be_json_parseable", "name", parses(json.loads)),
    each("values_to_match_json_schema", "name", parses(json.loads), json_schema={"type": "string"}),
    each("values_to_match_json_schema", "doc", lambda v: v != "[]", json_schema={"type": "object"}),
    several(GREATER, ["big", "other"], both(lambda a, b: a > b)),
    several(
        GREATER,
        ["price", "tax"],
        lambda a, b: a >= b,
        has_null,
        or_equal=True,
        mostly=0.5,
        ignore_row_if="either_value_is_missing",
    ),
    several(GREATER, ["sold", "day"], both(lambda a, b: a > midnight(b))),
    several(GREATER, ["huge", "big"], both(lambda a, b: a > b)),
    several(EQUAL, ["big", "other"], both(lambda a, b: a == b), lambda _: False, ignore_row_if="neither"),
    several(EQUAL, ["price", "weight"], both(lambda a, b: float(a) == b), mostly=0.15),
    several(EQUAL, ["name", "doc"], both(lambda a, b: a == b)),
    several(
        "column_pair_values_to_be_in_set",
        ["day", "other"],
        lambda *pair: pair in ((EVE, BIG), (DAY, None), (NEVER, BIG + 3)),
        value_pairs_set=[[EVE, BIG], ["2024-12-01", None], [NEVER, BIG + 3]],
    ),
    several(
        "column_pair_values_to_be_in_set",
        ["name", "paid"],
        lambda *pair: pair == ("tea", True),
        value_pairs_set=[["tea", True]],
    ),
    several("multicolumn_sum_to_equal", ["price", "tax"], both(lambda a, b: a + b == D("0.3")), sum_total=0.3),
    several(
        "multicolumn_sum_to_equal",
        ["big", "other"],
        lambda a, b: a + b == 2 * BIG,
        has_null,
        sum_total=2 * BIG,
        ignore_row_if="any_value_is_missing",
    ),
    several("multicolumn_values_to_be_equal", ["big", "other"], lambda a, b: a == b),
    several("select_column_values_to_be_unique_within_record", ["big", "other", "id"], lambda *v: len(set(v)) == 3),
]

OTHERS = [
    *(among("values_to_be_unique", name, lambda at, v: v.count(v[at]) == 1) for name in ("big", "name", "weight")),
    among("values_to_be_unique", "big", lambda at, v: v.count(v[at]) == 1, mostly=0.9),
    among("values_to_be_increasing", "big", lambda at, v: not at or v[at] > v[at - 1], strictly=True),
    among("values_to_be_decreasing", "day", lambda at, v: not at or v[at] <= v[at - 1]),
    among(
        "value_z_scores_to_be_less_than",
        "big",
        lambda at, v: is_within_deviations(at, v, 2),
        threshold=2,
        double_sided=True,
    ),
    among("values_to_not_be_outliers", "big", is_within_fences),
    table("compound_columns_to_be_unique", unique_together, column_list=["big", "day"]),
    table("compound_columns_to_be_unique", unique_by_price, column_list=["price", "huge"]),
    *met_exactly("sum", "price", sum, sum(known(ROWS, "price"))),
    *met_exactly("sum", "big", sum, sum(known(ROWS, "big"))),
    *met_exactly("min", "huge", min, HUGE),
    *met_exactly("min", "weight", min, 0.0),
    *met_exactly("max", "day", max, NEVER),
    *met_exactly("min", "sold", min, datetime(2024, 7, 1)),
    *met_exactly("median", "big", lambda v: statistics.median(fractions(v)), BIG + 9),
    *met_exactly("mean", "tax", lambda v: statistics.mean(fractions(v)), D("0.1")),
    whole("mean_to_be_between", "other", lambda v: statistics.mean(fractions(v)) > BIG + 1, min_value=BIG + 1),
    whole("mean_to_be_between", "blank", bool, min_value=0),
    *(
        whole(
            "stdev_to_be_between", "huge", lambda v, top=top: statistics.variance(fractions(v)) <= top**2, max_value=top
        )
        for top in (D("0.005"), D("0.006"))
    ),
    *(
        whole(
            "quantile_values_to_be_between",
            "big",
            lambda v, low=low: sorted(v)[round((len(v) - 1) / 4)] >= low,
            quantile_ranges={"quantiles": [0.25], "value_ranges": [[low, None]]},
        )
        for low in (BIG + 4, BIG + 5)
    ),
    *(
        whole(
            "kl_divergence_to_be_less_than",
            "day",
            lambda v, top=top: divergence(v, EVEN) <= top,
            partition_object={"values": list(EVEN), "weights": list(EVEN.values())},
            threshold=top,
        )
        for top in (0.001, 0.2)
    ),
    *(
        whole(
            "kl_divergence_to_be_less_than",
            "price",
            lambda v, top=top: divergence([one < D("0.2") for one in v], {True: 0.4, False: 0.6}) <= top,
            partition_object={"bins": [-1, 0.2, 20], "weights": [0.4, 0.6]},
            threshold=top,
        )
        for top in (0.001, 0.2)
    ),
    *(
        whole(
            f"distinct_values_to_{expect}_set",
            "other",
            lambda v, s=members, f=holds: f(set(v), s),
            value_set=sorted(members),
        )
        for expect, holds in (("be_in", set.issubset), ("contain", set.issuperset), ("equal", set.__eq__))
        for members in ({BIG, BIG + 4}, {BIG, BIG + 3})
    ),
    whole("distinct_values_to_equal_set", "day", lambda v: set(v) == set(EVEN), value_set=[EVE, "2024-12-01", NEVER]),
    *(
        whole("most_common_value_to_be_in_set", "day", lambda v, d=day: statistics.multimode(v) == [d], value_set=[day])
        for day in (DAY, EVE)
    ),
    *met_exactly("unique_value_count", "big", lambda v: len(set(v)), 20),
    *(
        whole(
            "proportion_of_unique_values_to_be_between",
            "big",
            lambda v, low=low: len(set(v)) / len(v) >= low,
            min_value=low,
        )
        for low in (0.95, 0.96)
    ),
    *(
        table(
            "column_proportion_of_non_null_values_to_be_between",
            lambda r, low=low: len(known(r, "day")) / len(r) >= low,
            column="day",
            min_value=low,
        )
        for low in (0.81, 0.82)
    ),
    *(table("table_row_count_to_equal", lambda rows, n=n: len(rows) == n, value=n) for n in (22, 11)),
    *(table("table_row_count_to_be_between", lambda rows, n=n: len(rows) <= n, max_value=n) for n in (22, 21)),
]

OF_COLUMNS = [
    table("column_values_to_be_of_type", lambda _: True, column="big", type_="int64"),
    table("column_values_to_be_of_type", lambda _: False, column="big", type_="float64"),
    table("column_values_to_be_in_type_list", lambda _: True, column="price", type_list=["str", "Decimal"]),
    table("column_values_to_be_in_type_list", lambda _: False, column="day", type_list=["str", "timestamp"]),
    table("column_type_to_be", lambda _: True, column="paid", type_="bool"),
    table("column_type_to_be", lambda _: False, column="paid", type_="object"),
    table("column_to_exist", lambda _: True, column="big", column_index=1),
    table("column_to_exist", lambda _: False, column="small"),
    *(table("table_column_count_to_equal", lambda _, n=n: len(COLUMNS) == n, value=n) for n in (14, 15)),
    *(table("table_column_count_to_be_between", lambda _, n=n: len(COLUMNS) >= n, min_value=n) for n in (14, 15)),
    table("table_columns_to_match_ordered_list", lambda _: True, column_list=list(COLUMNS)),
    table("table_columns_to_match_ordered_list", lambda _: False, column_list=sorted(COLUMNS)),
    table("table_columns_to_match_set", lambda _: True, column_set=[name.upper() for name in COLUMNS]),
    table("table_columns_to_match_set", lambda _: False, column_set=["id"]),
]


def compare(name, sign, value):
    return {"type": "comparison", "column": {"name": name}, "operator": sign, "parameter": value}


CONDITIONS = [
    (f"big == {BIG + 1}", lambda r: r.big == BIG + 1),
    (f"huge > {HUGE}", lambda r: r.huge and r.huge > HUGE),
    ("price == 19.99 | price == -0.1", lambda r: r.price in (D("19.99"), D("-0.1"))),
    ("price + tax == 0.3", lambda r: None not in (r.price, r.tax) and r.price + r.tax == D("0.3")),
    ("0.1 < price <= 19.99 and id % 2 == 1", lambda r: r.price in (D("0.2"), D("19.99")) and r.id % 2),
    ("weight == price", lambda r: r.price is not None and r.weight == float(r.price)),
    ("code != 17", lambda r: r.code != 17),
    ("~(code > 17)", lambda r: r.code in (None, 17)),
    ("paid", lambda r: r.paid),
    ("paid == False", lambda r: r.paid is False),
    ('day in ["2024-11-30", "9999-12-31"]', lambda r: r.day in (EVE, NEVER)),
    ('sold < "2024-12-01"', lambda r: r.sold and r.sold < MIDNIGHT),
    ("sold.dt.hour == 21 & day.dt.day == 30", lambda r: (r.sold, r.day) == (EVENING, EVE)),
    ("`name` not in ['a & b', 'tea']", lambda r: r.name not in ("a & b", "tea")),
    ("name.str.contains('^t', case=False, na=False)", lambda r: r.name in ("tea", "Tea", "thé")),
    ("name.str.lower().isin(['tea']) or tax.isnull()", lambda r: r.name in ("tea", "Tea") or r.tax is None),
    ("price.abs().between(0.1, 0.1)", lambda r: r.price in (D("0.1"), D("-0.1"))),
    ('col("day") >= date("2024-12-01")', lambda r: r.day in (DAY, NEVER)),
    ('col("Code").notnull()', lambda r: r.code),
    ("id < 0", lambda r: False),
    (
        {"type": "and", "conditions": [compare("day", "NOT_IN", [DAY]), compare("price", "<=", 0.1)]},
        lambda r: r.day != DAY and r.price in (D("0.1"), D("-0.1")),
    ),
    ({"type": "nullity", "column": {"name": "sold"}, "is_null": True}, lambda r: r.sold is None),
    (
        {"type": "column_comparison", "column": {"name": "big"}, "operator": "!=", "other_column": {"name": "other"}},
        lambda r: r.big and r.other and r.big != r.other,
    ),
]
