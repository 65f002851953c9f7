"""The bars or points of a declared chart, ready to draw."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from meshmart.core.errors import DeclarationError
from meshmart.reports.columns import Column, is_number
from meshmart.reports.edition import Edition
from meshmart.reports.groups import Group, Level, caption, in_order, level_label, total


def can_chart(edition: Edition) -> bool:
    """Masked values have no height, and masked ids would fall into one bar."""
    report = edition.answer.report
    chart = report.fields.chart
    if chart is None or not edition.answer.rows or edition.is_masked(edition.named(chart.by + chart.measures)):
        return False
    for column in edition.named(chart.measures):
        if not column.is_amount and any(row[column.place] is not None for row in edition.answer.rows):
            raise DeclarationError(f"{report.fields_file}: chart: {column.name} is not an amount. Name one that is.")
    return True


def chart_of(edition: Edition, group: Group, level: Level) -> dict[str, Any]:
    """Each point has the place of its part in the group, by which a click finds the view below."""
    chart = edition.answer.report.fields.chart
    assert chart
    values, parts = edition.named(chart.values), in_order(group, level)
    is_ranked = chart.kind == "bar" and not all(column.is_time for column in level)
    places: Sequence[int] = range(len(parts))
    if is_ranked:
        places = sorted(places, key=lambda i: -(total([parts[i].value(c) for c in values]) or 0))[: chart.limit]

    def series(column: Column) -> dict[str, Any]:
        found = [parts[place].value(column) for place in places]
        return {
            "label": column.label,
            "numbers": [float(value) if is_number(value) else None for value in found],
            "texts": [column.text(value) for value in found],
        }

    captions = [caption(part.sample, level, edition.columns) for part in parts]
    uses = Counter(name for name, _ in captions)
    labels = [f"{name} ({ids})" if ids and uses[name] > 1 else name for name, ids in captions]
    remarks = [edition.currency] if values[0].format == "money" and edition.currency else []
    remarks += [f"the largest {len(places)} of {len(parts):,}"] if len(places) < len(parts) else []
    remarks += ["the line on a bar shows its range"] if chart.interval else []
    return {
        "title": chart.title or f"{' and '.join(c.label for c in values)} by {level_label(level).lower()}",
        "remark": " · ".join(remarks),
        "kind": chart.kind,
        "isRanked": is_ranked,
        "isStacked": chart.stacked,
        "isPercent": values[0].format == "percent",
        "places": list(places),
        "labels": [labels[place] for place in places],
        "series": [series(column) for column in values],
        "interval": [series(column) for column in edition.named(chart.interval or ())],
    }
