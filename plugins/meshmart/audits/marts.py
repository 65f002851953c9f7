"""A mart's counts and sums against those of the table that it sums up."""

from collections.abc import Iterator

from meshmart.checkpoint.gate import Result
from meshmart.column_types import BOOLEAN, INTEGER, Columns
from meshmart.statements import TRUE, Sql, among, sql
from meshmart.steps.selected import SelectedBuild


def _sum_of(column: str | None, columns: Columns) -> Sql:
    if not column:
        return sql("COUNT(*)")
    return sql("SUM(CAST({c} AS BIGINT))" if columns[column] == BOOLEAN else "SUM({c})", c=column)


def audit_totals(build: SelectedBuild, since: int) -> Iterator[Result]:
    if any(check.severity == "quarantine" for check in build.table.checks):
        return
    known, totals = build.catalog.visible_to(build.select), {}
    for name, total in build.select.totals(known).items():
        ours, theirs = build.columns[name], known[total.table][total.column] if total.column else INTEGER
        # A sum that is rounded, or of floats, need not agree.
        if (
            ours.kind in ("integer", "decimal")
            and theirs.kind in ("integer", "decimal", "boolean")
            and ours.scale >= theirs.scale
        ):
            totals[name] = total
    for table in {total.table for total in totals.values()}:
        of_table = {name: total for name, total in totals.items() if total.table == table}
        our_rows: Sql = TRUE
        their_rows: Sql = TRUE
        if since and (dates := build.changed_dates(since)) and dates.table == table:
            our_rows, their_rows = among(str(build.date_column), dates.ours), among(dates.column, dates.theirs)
        query = "SELECT {sums} FROM {table} WHERE {rows}"
        sums = [sql("SUM({c})", c=name) for name in of_table]
        (summed,) = build.warehouse.rows(sql(query, sums=sums, table=build.step.table, rows=our_rows))
        sums = [_sum_of(total.column, known[table]) for total in of_table.values()]
        (expected,) = build.warehouse.rows(sql(query, sums=sums, table=table, rows=their_rows))
        for (name, total), found, wanted in zip(of_table.items(), summed, expected, strict=True):
            what = f"{table}.{total.column}" if total.column else f"the rows of {table}"
            yield Result.equal(
                f"{name} adds up to {what}", found or 0, wanted or 0, "block" if total.is_certain else "warn"
            )
