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

_COLUMNS = ["kind", "subject", "explanation", "check_next", "finding"]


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
    named = search.quoted
    if not (daily := search.daily):
        return reader.records([*named, str(search.score)], search.step)
    given = [daily.id, daily.name, daily.day, daily.count]
    for name in sorted(named - {*given, *FOUND_COLUMNS}):
        raise reader.mistake(f"a daily search gives no {name}. Choose from: {', '.join([*given, *FOUND_COLUMNS])}.")
    return unusual_days(reader.records(given, search.step), daily)


class _Tally:
    """Counts the findings of each kind, and those of them that the project has acknowledged."""

    def __init__(self, fields: Anomalies) -> None:
        self.found = Counter(dict.fromkeys((search.kind for search in fields.searches), 0))
        self.acknowledged = Counter[str]()
        self._names = {name.strip().casefold() for name in fields.acknowledged}

    def is_new(self, search: Search, name: str) -> bool:
        name = name.strip().casefold()
        is_known = any(_overlap(name, known) for known in self._names) if search.daily else name in self._names
        self.found[search.kind] += 1
        self.acknowledged[search.kind] += is_known
        return not is_known


def _overlap(one: str, other: str) -> bool:
    """A run of days is the same finding while it grows, or when later data moves its ends."""
    (series, _, days), (other_series, _, other_days) = one.rpartition("/"), other.rpartition("/")
    own, others = days.split(".."), other_days.split("..")
    return series == other_series and own[0] <= others[-1] and others[0] <= own[-1]


def _name(reader: Reader, search: Search, record: Record) -> str:
    if daily := search.daily:
        return f"{search.kind}/{record[daily.id]}/{record['days'].replace(' to ', '..')}"
    return f"{search.kind}/{_worded(reader, search.key or search.subject, record)}"


def _strongest(reader: Reader, search: Search, limit: int, tally: _Tally) -> list[Row]:
    """Holds only `limit` findings at a time."""

    def ranked() -> Iterator[Row]:
        for record in _findings(reader, search):
            if tally.is_new(search, name := _name(reader, search, record)):
                score = round(float(record[search.score or "score"] or 0), 6)
                texts = (search.subject, search.explanation, search.check_next)
                yield -score, *(_worded(reader, text, record) for text in texts), name

    return [(search.kind, *texts) for _, *texts in heapq.nsmallest(limit, ranked())]


def find_anomalies(reader: Reader, fields: Anomalies) -> Result:
    notes = []
    if fields.scope:
        scope = list(reader.records(template_columns(fields.scope)))
        notes.append(_worded(reader, fields.scope, scope[0]) if scope else "The period has no data.")
    tally = _Tally(fields)
    rows = [row for search in fields.searches for row in _strongest(reader, search, fields.rows_per_search, tally)]
    shown, known = Counter(row[0] for row in rows), tally.acknowledged
    notes += [
        f"{kind}: only the {shown[kind]:,} strongest of {count:,} findings are shown."
        for kind, count in (tally.found - known).items()
        if count > shown[kind]
    ]
    if rows:
        notes.append(
            "If a finding is in order, have the name beside 'Finding' listed under acknowledged in "
            f"include/reports/{reader.report}.yaml, and it stays quiet."
        )
    else:
        notes.append(f"Nothing {'new' if known.total() else 'unusual'} was found.")
    counts = [(kind, count, shown[kind], known[kind]) for kind, count in tally.found.items()]
    extras = {"Findings by kind": Table(["kind", "found", "shown", "acknowledged"], counts)}
    return Result(Table(_COLUMNS, rows), notes, extras)
