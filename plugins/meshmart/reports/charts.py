"""The bars or points of a declared chart, ready to draw."""

from collections import Counter
from typing import Any

from meshmart.core.errors import DeclarationError
from meshmart.reports.columns import Column, is_number
from meshmart.reports.edition import Edition
from meshmart.reports.groups import Group, Level, caption, in_order, is_time, level_label, total, with_empty_periods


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
    """What a view holds of its chart: the chart, or why there is none.

    Each point has the place of its part in the group, by which a click finds the view below.
    """
    chart = edition.answer.report.fields.chart
    assert chart
    values, parts, by = edition.named(chart.values), in_order(group, level), level_label(level).lower()
    for column in edition.named(chart.measures):
        if not all(part.has_value(column) for part in parts):
            return {"noChart": f"There is no chart by {by}, since {column.label} cannot be added up."}
    is_ranked = chart.kind == "bar" and not is_time(level)
    drawn = with_empty_periods(parts, level) if is_time(level) else parts
    if is_ranked:
        drawn = sorted(parts, key=lambda part: -(total([part.value(c) for c in values]) or 0))[: chart.limit]

    def series(column: Column) -> dict[str, Any]:
        found = [part.value(column) for part in drawn]
        return {
            "label": column.label,
            "numbers": [float(value) if is_number(value) else None for value in found],
            "texts": [column.text(value) for value in found],
        }

    places = {id(part): place for place, part in enumerate(parts)}
    uses = Counter(caption(part.sample, level, edition.columns)[0] for part in parts)
    captions = (caption(part.sample, level, edition.columns) for part in drawn)
    remarks = [edition.currency] if values[0].format == "money" and edition.currency else []
    remarks += [f"the largest {len(drawn)} of {len(parts):,}"] if len(drawn) < len(parts) else []
    remarks += ["the line on a bar shows its range"] if chart.interval else []
    return {
        "chart": {
            "title": chart.title or f"{' and '.join(column.label for column in values)} by {by}",
            "remark": " · ".join(remarks),
            "kind": chart.kind,
            "isRanked": is_ranked,
            "isStacked": chart.stacked,
            "isPercent": values[0].format == "percent",
            "places": [places.get(id(part)) for part in drawn],
            "labels": [f"{name} ({ids})" if ids and uses[name] > 1 else name for name, ids in captions],
            "series": [series(column) for column in values],
            "interval": [series(column) for column in edition.named(chart.interval or ())],
        }
    }
