"""Cuts the large input of a whole mart into spans of dates, which are computed apart."""

from datetime import date
from itertools import pairwise

from meshmart.builds.mart.inputs import MartInputs
from meshmart.core.statements import Sql, sql


def spans_of(mart: MartInputs) -> list[dict[str, Sql]]:
    """For each span, the input and a condition on its rows. There are none if one query does better."""
    warehouse = mart.warehouse
    wanted = {table: warehouse.slices_for(table) for table in mart.step.upstream if mart.date_column}
    dates = mart.changed_dates(0) if max(wanted.values(), default=1) > 1 else None
    if not dates or wanted[dates.table] < 2:
        return []
    theirs, at_once = sorted(dates.theirs), warehouse.queries_at_once
    own = mart.own_dates(theirs)
    starts = [day for before, day in pairwise(theirs) if own[before] != own[day]]
    if len(starts) + 1 != len(dates.ours):
        # One of its dates is made up of days that are not next to each other.
        return []
    # A mart by day has ever more groups. One by month is cut only so that the server uses its cores.
    rounds = -(-wanted[dates.table] // at_once) if len(theirs) == len(dates.ours) else 1
    if (spans := min(rounds * at_once, len(dates.ours))) < 2:
        return []
    cuts = [starts[len(dates.ours) * number // spans - 1] for number in range(1, spans)]
    return [
        {dates.table: sql("{c} >= {a} AND {c} < {b}" if end else "{c} >= {a}", c=dates.column, a=first, b=end)}
        for first, end in pairwise([date.min, *cuts, None])
    ]
