"""What a batch looks like, column by column, and how that differs from the batches before it."""

import json
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import median

from meshmart.column_types import Columns
from meshmart.engines.stage import Stage
from meshmart.statements import Sql, each, sql

SAMPLE_ROWS = 100_000
EARLIER_BATCHES = 7
_FEWEST_ROWS = 30
_NULL_SHARE_JUMP = 0.1
_DEVIATIONS = 1.0
_LONGEST_VALUE = 80


@dataclass
class Profile:
    """Of a personal column, only the counts are kept."""

    column_name: str
    row_count: int
    nulls: int
    distinct_values: int
    """Among at most SAMPLE_ROWS rows, like `commonest`."""
    minimum: str | None = None
    maximum: str | None = None
    mean: float | None = None
    deviation: float | None = None
    commonest: str = "[]"
    """JSON: up to five pairs of a value and its share of the rows."""
    drift: str = ""


def profile(stage: Stage, rows: Sql, columns: Columns, personal: Collection[str]) -> list[Profile]:
    measures = [
        sql(
            "COUNT({c}), left(CAST(MIN({c}) AS VARCHAR), {n}), left(CAST(MAX({c}) AS VARCHAR), {n}), "
            "AVG({number}), sqrt(greatest(0, AVG({number} * {number}) - AVG({number}) ** 2))",
            c=name,
            n=_LONGEST_VALUE,
            number=sql("CAST({c} AS DOUBLE)", c=name if column.is_number else None),
        )
        for name, column in columns.items()
    ]
    ((total, *found),) = stage.rows(sql("SELECT COUNT(*), {measures} FROM ({rows})", measures=measures, rows=rows))
    if not total:
        return []
    counted = """
        WITH sample AS (SELECT {texts} FROM ({rows}) WHERE hash(_row) % {one_in} = 0),
             counts AS (SELECT name, value, COUNT(*) AS n FROM (UNPIVOT sample ON COLUMNS(*) INTO NAME name VALUE value)
                        GROUP BY ALL)
        SELECT name, COUNT(*),
               arg_max([left(value, {n}), CAST(n / (SELECT COUNT(*) FROM sample) AS VARCHAR)], n, 5)
        FROM counts GROUP BY name"""
    texts = each("CAST({c} AS VARCHAR) AS {c}", columns)
    query = sql(counted, texts=texts, rows=rows, one_in=-(-total // SAMPLE_ROWS), n=_LONGEST_VALUE)
    values = {name: rest for name, *rest in stage.rows(query)}
    profiles = []
    for at, name in enumerate(columns):
        given, low, high, mean, deviation = found[5 * at : 5 * at + 5]
        distinct, commonest = values.get(name, (0, []))
        one = Profile(name, total, total - given, distinct)
        if name not in personal:
            one.minimum, one.maximum = low, high
            if mean is not None and math.isfinite(mean + deviation):
                one.mean, one.deviation = mean, deviation
            shares = [(value, round(float(share), 4)) for value, share in commonest]
            one.commonest = json.dumps(shares, ensure_ascii=False)
        profiles.append(one)
    return profiles


def drift(now: Profile, earlier: Sequence[Profile], is_id: bool) -> str:
    """Small batches say too little, and ids are expected to move."""
    earlier = [one for one in earlier if one.row_count >= _FEWEST_ROWS]
    if not earlier or now.row_count < _FEWEST_ROWS:
        return ""
    found = []
    usual, share = median(one.nulls / one.row_count for one in earlier), now.nulls / now.row_count
    if abs(share - usual) > _NULL_SHARE_JUMP:
        found.append(f"{share:.0%} are NULL, against {usual:.0%} before")
    spreads = [(one.mean, one.deviation) for one in earlier if one.mean is not None and one.deviation is not None]
    if spreads and now.mean is not None and not is_id:
        mean, deviation = median(one for one, _ in spreads), median(one for _, one in spreads)
        if abs(now.mean - mean) > max(_DEVIATIONS * deviation, 0.01 * abs(mean)):
            found.append(f"the mean is {now.mean:,.2f}, against {mean:,.2f} before")
    if now.distinct_values == 1 and min(one.distinct_values for one in earlier) > 2:
        found.append("it has a single value, and had several before")
    return "; ".join(found)
