"""What a batch looks like, column by column, and how that differs from the batches before it."""

import json
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import median

from meshmart.core.column_types import Columns
from meshmart.core.statements import Sql, sql
from meshmart.engines.stage import Stage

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
    """Of rows with `_row`, of which there is at least one."""
    measures = [
        sql(
            "COUNT({c}), left(CAST(MIN({c}) AS VARCHAR), {n}), left(CAST(MAX({c}) AS VARCHAR), {n}), "
            "AVG({number}), sqrt(greatest(0, AVG({number} * {number}) - pow(AVG({number}), 2)))",
            c=name,
            n=_LONGEST_VALUE,
            number=sql("CAST({c} AS DOUBLE)", c=name if column.is_number else None),
        )
        for name, column in columns.items()
    ]
    total = stage.count(rows)
    is_sampled = sql("hash(_row) % {one_in} = 0", one_in=-(-total // SAMPLE_ROWS))
    query = "SELECT COUNT(CASE WHEN {is_sampled} THEN 1 END), {measures} FROM ({rows})"
    ((sampled, *found),) = stage.rows(sql(query, is_sampled=is_sampled, measures=measures, rows=rows))
    counted = """
        WITH sampled AS (SELECT {texts} FROM ({rows}) WHERE {is_sampled}),
             counts AS (SELECT place, cell, COUNT(*) AS n FROM sampled UNPIVOT (cell FOR place IN ({places}))
                        GROUP BY place, cell)
        SELECT place, COUNT(*), arg_max([left(cell, {n}), CAST(n AS VARCHAR)], n, 5) FROM counts GROUP BY place"""
    places = [f"c{at}" for at in range(len(columns))]
    texts = [sql("CAST({c} AS VARCHAR) AS {place}", c=c, place=place) for c, place in zip(columns, places, strict=True)]
    query = sql(counted, texts=texts, rows=rows, is_sampled=is_sampled, places=places, n=_LONGEST_VALUE)
    values = {place: rest for place, *rest in stage.rows(query)}
    profiles = []
    for at, name in enumerate(columns):
        given, low, high, mean, deviation = found[5 * at : 5 * at + 5]
        distinct, commonest = values.get(places[at], (0, []))
        one = Profile(name, total, total - given, distinct)
        if name not in personal:
            one.minimum, one.maximum = low, high
            if mean is not None and math.isfinite(mean + deviation):
                one.mean, one.deviation = mean, deviation
            shares = [(value, round(int(rows) / sampled, 4)) for value, rows in commonest]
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
