"""What a page shows at one time: a table and its chart. In a drill-down each row leads to a further view.

A cell is its text and, where it has them, the number that it sorts by and the id that goes beside it.
"""

from collections.abc import Sequence
from typing import Any

from meshmart.engines.base import Row
from meshmart.reports.charts import can_chart, chart_of
from meshmart.reports.columns import ALL, NO_VALUE, Column, is_number, name_beside
from meshmart.reports.edition import Edition
from meshmart.reports.groups import Group, caption, grouped, in_order, is_time, level_label
from meshmart.reports.periods import place_in_time
from meshmart.reports.subtotals import Hierarchy

HTML_ROWS = 5_000
_PROSE_LENGTH = 40
Json = dict[str, Any]
_NO_TOTAL = {"text": NO_VALUE, "isEmpty": True}


def _cell(column: Column, value: object) -> Json:
    cell: Json = {"text": column.text(value)}
    if is_number(number := place_in_time(column.unit, value)):
        cell["number"] = float(number)
    elif value is None and not column.is_name:
        cell["isEmpty"] = True
    return cell


def _heading(column: Column, currency: str, rows: Sequence[Row]) -> Json:
    is_prose = column.format == "text" and any(len(str(row[column.place])) > _PROSE_LENGTH for row in rows)
    style = "amount" if column.is_amount else "date" if column.unit else "prose" if is_prose else ""
    return {"text": column.heading(currency), "style": style}


def table_of(columns: Sequence[Column], rows: Sequence[Row], currency: str, hierarchy: Hierarchy | None = None) -> Json:
    """An id shares a cell with its name, which leaves room for the amounts on a phone."""
    names = {column: name for column in columns if (name := name_beside(column, columns))}
    shown = [column for column in columns if column not in names.values()]

    def cell(column: Column, row: Row) -> Json:
        if column not in names or row[column.place] is row[names[column].place] is None:
            return _cell(column, row[column.place])
        name, ids = caption(row, [column], columns)
        return {"text": name, "id": ids}

    def line(at: int, row: Row) -> Json:
        over = hierarchy.totalled_over(at) if hierarchy else set()
        cells = [{"text": ALL} if c.place in over and row[c.place] is None else cell(c, row) for c in shown]
        return {"cells": cells} | ({"isSubtotal": True} if over else {})

    cut = (
        f"This page holds, searches and sorts only the first {HTML_ROWS:,} of {len(rows):,} rows. "
        "The CSV and Excel files hold them all."
    )
    return {
        "headings": [
            {"text": level_label([c]), "style": ""} if c in names else _heading(c, currency, rows) for c in shown
        ],
        "rows": [line(at, row) for at, row in enumerate(rows[:HTML_ROWS])],
        "cut": cut if len(rows) > HTML_ROWS else "",
    }


def _depth_that_fits(whole: Group) -> int:
    """Leaving out whole levels keeps every total that is shown complete."""
    depth, rows, groups = 0, 0, [whole]
    while (groups := [part for group in groups for part in group.parts.values()]) and rows + len(groups) <= HTML_ROWS:
        depth, rows = depth + 1, rows + len(groups)
    return max(depth, 1) if groups else HTML_ROWS


def _drill_down(edition: Edition, whole: Group) -> Json:
    levels, has_chart = edition.levels, can_chart(edition)
    deepest = min(len(levels), _depth_that_fits(whole))
    keys = [column for level in levels for column in level]
    keys += filter(None, [name_beside(column, edition.columns) for column in keys])
    others = [column for column in edition.columns if column not in keys]

    def cells(group: Group, columns: Sequence[Column]) -> list[Json]:
        return [_cell(c, group.value(c)) if group.has_value(c) else _NO_TOTAL for c in columns]

    def view(group: Group, depth: int) -> Json:
        level, rows = levels[depth], []
        columns = [column for column in others if column.is_amount or depth == len(levels) - 1]
        for place, part in enumerate(in_order(group, level)[:HTML_ROWS]):
            name, ids = caption(part.sample, level, edition.columns)
            first: Json = {"text": name, "id": ids} | ({"number": place} if is_time(level) else {})
            below = {"below": view(part, depth + 1)} if part.parts and depth + 1 < deepest else {}
            rows.append({"cells": [first, *cells(part, columns)]} | below)
        groups = [group, *group.parts.values()]
        lacking = [c.label for c in columns if c.is_amount and not all(one.has_value(c) for one in groups)]
        has_total = rows and any(column.is_amount and group.has_value(column) for column in columns)
        totals = [_cell(c, group.value(c)) if c.is_amount and group.has_value(c) else _NO_TOTAL for c in columns]
        is_cut = deepest < len(levels) or len(group.parts) > HTML_ROWS
        return {
            "headings": [{"text": level_label(level), "style": ""}]
            + [_heading(column, edition.currency, [p.sample for p in group.parts.values()]) for column in columns],
            "rows": rows,
            "total": [{"text": "Total"}, *totals] if has_total else None,
            "noTotal": f"Not totalled, as a sum would be wrong: {', '.join(lacking)}." if lacking else "",
            **(chart_of(edition, group, level) if has_chart else {}),
            "next": level_label(levels[depth + 1]).lower() if depth + 1 < deepest else "",
            "cut": f"This page holds up to {HTML_ROWS:,} rows. The finer detail is in the CSV and Excel files."
            if is_cut
            else "",
        }

    return view(whole, 0)


def _findings(edition: Edition) -> Json:
    """A paragraph for each, under its subject. Its kind is the start of its name."""
    view = table_of([column for column in edition.columns if column.name != "kind"], edition.answer.rows, "")
    for place, heading in enumerate(view["headings"]):
        heading["style"] = "prose" if place else "subject"
    return view


def first_view(edition: Edition) -> Json:
    hierarchy, chart = edition.hierarchy, edition.answer.report.fields.chart
    if edition.whole and edition.levels and not any(map(edition.is_masked, edition.levels)):
        return _drill_down(edition, edition.whole)
    if (analysis := edition.answer.report.fields.analysis) and analysis.anomalies:
        return _findings(edition)
    view = table_of(edition.columns, edition.answer.rows, edition.currency, hierarchy)
    if hierarchy and chart and chart.by and can_chart(edition):
        level = edition.named(chart.by)
        view |= chart_of(edition, grouped(hierarchy, [level]), level)
    return view
