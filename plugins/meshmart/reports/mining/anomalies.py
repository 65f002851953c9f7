"""Runs a report's searches, keeps the strongest findings of each, and words them."""

import heapq
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from string import Formatter

from meshmart.engines.base import Row
from meshmart.project.mining import Anomalies, Search, template_columns
from meshmart.reports.mining.daily_counts import FOUND_COLUMNS, unusual_days
from meshmart.reports.mining.tables import Reader, Record, Result, Table


class _Wording(Formatter):
    def format_field(self, value: object, format_spec: str) -> str:
        if value is None:
            return "(none)"
        # A quotient is a float on one engine and a decimal on the other, and must be rounded alike.
        if format_spec.endswith("f") and isinstance(value, float | Decimal):
            value = round(Decimal(value), 6)
        return format(value, format_spec)


def _worded(reader: Reader, template: str, record: Record) -> str:
    try:
        return _Wording().vformat(template, (), record)
    except (ValueError, TypeError) as error:
        raise reader.mistake(f"'{template}' cannot be filled in: {error}.") from None


def _findings(reader: Reader, search: Search) -> Iterator[Record]:
    named = {*template_columns(search.subject), *template_columns(search.explanation)}
    if not (daily := search.daily):
        return reader.records([*named, str(search.score)], search.step)
    given = [daily.id, daily.name, daily.day, daily.count]
    for name in sorted(named - {*given, *FOUND_COLUMNS}):
        raise reader.mistake(f"a daily search gives no {name}. Choose from: {', '.join([*given, *FOUND_COLUMNS])}.")
    return unusual_days(reader.records(given, search.step), daily)


def _strongest(reader: Reader, search: Search, limit: int, found: Counter[str]) -> list[Row]:
    """Holds only `limit` findings at a time, and counts them all in `found`."""

    def ranked() -> Iterator[tuple[float, str, str]]:
        for record in _findings(reader, search):
            found[search.kind] += 1
            score = round(float(record[search.score or "score"] or 0), 6)
            yield -score, _worded(reader, search.subject, record), _worded(reader, search.explanation, record)

    return [(search.kind, subject, explanation) for _, subject, explanation in heapq.nsmallest(limit, ranked())]


def find_anomalies(reader: Reader, fields: Anomalies) -> Result:
    notes = []
    if fields.scope:
        scope = list(reader.records(template_columns(fields.scope)))
        notes.append(_worded(reader, fields.scope, scope[0]) if scope else "The period has no data.")
    found = Counter(dict.fromkeys((search.kind for search in fields.searches), 0))
    rows = [row for search in fields.searches for row in _strongest(reader, search, fields.rows_per_search, found)]
    shown = Counter(kind for kind, _, _ in rows)
    notes += [
        f"{kind}: only the {shown[kind]:,} strongest of {count:,} findings are shown."
        for kind, count in found.items()
        if count > shown[kind]
    ]
    if not rows:
        notes.append("Nothing unusual was found.")
    counts = Table(["kind", "found", "shown"], [(kind, count, shown[kind]) for kind, count in found.items()])
    return Result(Table(["kind", "subject", "explanation"], rows), notes, {"Findings by kind": counts})
