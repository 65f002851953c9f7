"""The leaders of the weekend after the latest data."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from decimal import Decimal

import numpy as np

from meshmart.engines.base import Row
from meshmart.project.mining import Forecast
from meshmart.reports.mining.backtest import backtest, cents, usual_misses
from meshmart.reports.mining.robust_mean import LEAST_PERIODS, PERIODS, forecast
from meshmart.reports.mining.tables import Reader, Record, Result, Table
from meshmart.reports.mining.weekends import WEEK, Weekend


def _history(records: Sequence[Record], fields: Forecast, weekend: Weekend, starts: list[date]) -> dict:
    """Each id's amount on each weekend, in the order of the ids."""
    amounts: dict[object, list[Decimal]] = defaultdict(lambda: [Decimal(0)] * len(starts))
    for record in records:
        if record[fields.id] is not None and record[fields.amount] is not None:
            week = (weekend.start_by(record[fields.day]) - starts[0]) // WEEK
            amounts[record[fields.id]][week] += Decimal(record[fields.amount])
    return {id: amounts[id] for id in sorted(amounts, key=str) if any(amounts[id])}


def _totals(records: Sequence[Record], fields: Forecast) -> list[int]:
    return [sum(int(record[name] or 0) for record in records) for name in fields.totals]


def forecast_weekend(reader: Reader, fields: Forecast) -> Result:
    columns = [fields.id, fields.name, "weekend_start", "forecast", "low", "high", *fields.totals, "usually_off_by"]
    needed = [fields.day, fields.is_weekend, fields.id, fields.name, fields.amount, *fields.totals]
    records = list(reader.records(needed))
    days = {record[fields.day] for record in records}
    if any(type(day) is not date for day in days):
        raise reader.mistake(f"{fields.day} must be a date in every row. Use CAST(… AS DATE).")

    def without_forecast(reason: str) -> Result:
        return Result(Table(columns, []), [f"There is no forecast: {reason}."])

    if not days:
        return without_forecast("the period has no data")
    first, last = min(days), max(days)
    records = [record for record in records if record[fields.is_weekend]]
    if not records:
        return without_forecast(f"the calendar has no weekend from {first} to {last}")
    weekend = Weekend.of({record[fields.day].weekday() for record in records})
    starts = weekend.whole_between(first, last)
    if len(starts) < LEAST_PERIODS:
        return without_forecast(
            f"it needs {LEAST_PERIODS} whole weekends, and the data from {first} to {last} has {len(starts)}"
        )
    records = [record for record in records if starts[0] <= record[fields.day] < starts[-1] + WEEK]
    amounts = _history(records, fields, weekend, starts)
    if not amounts:
        return without_forecast(f"no {fields.id} has any {fields.amount} on a weekend from {first} to {last}")

    names, used = {record[fields.id]: record[fields.name] for record in records}, starts[-PERIODS:]
    records = [record for record in records if record[fields.day] >= used[0]]
    ids, history = list(amounts), np.array(list(amounts.values()), dtype=float).T
    forecasts, target = forecast(history, fields.interval / 100), weekend.start_by(last) + WEEK
    misses, rows = usual_misses(history, forecasts), []
    for place in np.argsort(-forecasts.value[-1], kind="stable")[: fields.top]:
        own = [record for record in records if record[fields.id] == ids[place]]
        figures = [cents(values[-1, place]) for values in (forecasts.value, forecasts.low, forecasts.high)]
        rows.append((ids[place], names[ids[place]], target, *figures, *_totals(own, fields), misses[place]))

    notes = [
        f"The forecast is for {weekend.spelled(target)}, from the {len(used)} whole weekends between {used[0]} and "
        f"{used[-1] + weekend.length}. It is their mean, with the highest and the lowest evened out, and knows no "
        f"seasons or holidays. About {fields.interval}% of weekends should fall between low and high."
    ]
    if (latest := weekend.start_by(last)) > starts[-1]:
        notes.append(f"{weekend.spelled(latest)} is left out: the data ends on {last}, so it may be incomplete.")
    if fields.totals:
        totals = zip(fields.totals, _totals(records, fields), strict=True)
        notes.append(f"On the weekends used: {', '.join(f'{n:,} ' + name.replace('_', ' ') for name, n in totals)}.")
    if not (tested := backtest(history, forecasts, fields.top)):
        return Result(Table(columns, rows), [*notes, "The history is too short for a backtest."])
    notes.insert(1, _how_far_off(rows))
    return Result(Table(columns, rows), notes, {"Backtest": tested})


def _how_far_off(rows: Sequence[Row]) -> str:
    tested = [(row[3], row[-1]) for row in rows if row[-1] is not None]
    expected, missed = (sum(abs(row[at]) for row in tested) for at in (0, 1))
    share = f"by about {missed / expected:.0%} of these amounts" if expected else "by the amounts in the last column"
    return (
        f"On past weekends this forecast was usually off {share}, up or down. Before you order on it, check for a "
        "promotion or a holiday, and take those whose ranges overlap as about equal."
    )
