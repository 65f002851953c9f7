"""A mart's counts and sums against those of the table that it sums up."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal, localcontext

import pyarrow as pa
import pyarrow.compute as pc

from meshmart.builds.mart.inputs import MartInputs
from meshmart.checks.gate import Result
from meshmart.core.column_types import BOOLEAN, INTEGER, Columns
from meshmart.core.statements import TRUE, Sql, Staged, among, each, sql
from meshmart.project.privacy import MASK, personal_columns
from meshmart.project.tables import Severity
from meshmart.project.totals import Total

Number = int | Decimal
_DIGITS = 100


def _sum_of(column: str | None, columns: Columns) -> Sql:
    if not column:
        return sql("COUNT(*)")
    return sql("SUM(CAST({c} AS BIGINT))" if columns[column] == BOOLEAN else "SUM({c})", c=column)


def _totals(mart: MartInputs, severity: Severity) -> dict[str, dict[str, Total]]:
    """By the table that they sum up. Past a join a difference only warns."""
    if any(check.severity == "quarantine" for check in mart.table.checks):
        return {}
    if severity == "warn" and mart.table.joins_change_rows:
        return {}
    known, totals = mart.catalog.visible_to(mart.select), dict[str, dict[str, Total]]()
    for name, total in mart.totals.items():
        ours, theirs = mart.columns[name], known[total.table][total.column] if total.column else INTEGER
        # A sum that is rounded, or of floats, need not agree.
        if (
            total.is_certain == (severity == "block")
            and ours.kind in ("integer", "decimal")
            and theirs.kind in ("integer", "decimal", "boolean")
            and ours.scale >= theirs.scale
        ):
            totals.setdefault(total.table, {})[name] = total
    return totals


def _spans(mart: MartInputs, table: str, since: int) -> tuple[Sql, Sql]:
    """Conditions for the mart's rows and its input's, on the dates that the input's later batches changed."""
    if since and (dates := mart.changed_dates(since)) and dates.table == table:
        return among(str(mart.date_column), dates.ours), among(dates.column, dates.theirs)
    return TRUE, TRUE


def _stored_sums(mart: MartInputs, table: str, sums: Sequence[Sql], rows: Sql) -> list[Number]:
    (found,) = mart.warehouse.rows(sql("SELECT {sums} FROM {table} WHERE {rows}", sums=sums, table=table, rows=rows))
    return [one or 0 for one in found]


def _staged_sums(mart: MartInputs, sums: Sequence[Sql], rows: Sql) -> list[Number]:
    (found,) = mart.stage.rows(sql("SELECT {sums} FROM ({rows})", sums=sums, rows=rows))
    return [one or 0 for one in found]


def _sums_of_delta(rows: pa.Table, totals: Mapping[str, Total]) -> list[Number]:
    return [(pc.sum(rows[one.column]).as_py() or 0) if one.column else rows.num_rows for one in totals.values()]


def _minus(left: Sequence[Number], right: Sequence[Number]) -> list[Number]:
    with localcontext(prec=_DIGITS):
        return [a - b for a, b in zip(left, right, strict=True)]


def _name(column: str, total: Total) -> str:
    return f"{column} adds up to " + (f"{total.table}.{total.column}" if total.column else f"the rows of {total.table}")


def _against_input(
    mart: MartInputs, table: str, totals: Mapping[str, Total], summed: Sequence[Number], rows: Sql
) -> Iterator[Result]:
    columns = mart.catalog.visible(table)
    expected = _stored_sums(mart, table, [_sum_of(total.column, columns) for total in totals.values()], rows)
    for (name, total), found, wanted in zip(totals.items(), summed, expected, strict=True):
        result = Result.equal(_name(name, total), found, wanted, "block" if total.is_certain else "warn")
        if name in personal_columns(mart.session.project)[mart.step.table]:
            result = replace(result, detail=MASK)
        if found != wanted and not total.is_certain:
            meant = f"If a join is meant to multiply or drop rows, add `joins_change_rows: true` to {mart.step.file}"
            result = replace(result, detail=f"{result.detail}. {meant}")
        yield result


def audit_totals(mart: MartInputs, since: int, severity: Severity) -> Iterator[Result]:
    """Of the published mart."""
    for table, totals in _totals(mart, severity).items():
        ours, theirs = _spans(mart, table, since)
        summed = _stored_sums(mart, mart.step.table, each("SUM({c})", totals), ours)
        yield from _against_input(mart, table, totals, summed, theirs)


def audit_totals_of_batch(mart: MartInputs, new: Sql, old: Staged | None) -> Iterator[Result]:
    """Of the mart as it would be with `new` in place of some `old` rows, or of all."""
    for table, totals in _totals(mart, "block").items():
        sums = each("SUM({c})", totals)
        summed, theirs = _staged_sums(mart, sums, new), TRUE
        if old:
            lost = _minus(_staged_sums(mart, sums, old.rows), summed)
            if lost == _lost_by_input(mart, table, totals):
                yield from (Result.of(_name(name, total), 0) for name, total in totals.items())
                continue
            ours, theirs = _spans(mart, table, mart.used(table))
            summed = _minus(_stored_sums(mart, mart.step.table, sums, ours), lost)
        yield from _against_input(mart, table, totals, summed, theirs)


def _lost_by_input(mart: MartInputs, table: str, totals: Mapping[str, Total]) -> list[Number] | None:
    """A change that is at hand spares a sum over whole days."""
    if not (delta := mart.delta_of(table)):
        return None
    return _minus(_sums_of_delta(delta.removed, totals), _sums_of_delta(delta.added, totals))
