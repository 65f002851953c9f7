"""Takes a fact's stream into the stage, and gives each row its business date."""

from sqlglot import exp, parse_one

from meshmart.builds.fact.measures import joined
from meshmart.builds.fact.row_errors import UNFIT, with_unfit
from meshmart.builds.pulling import pull_if_fitting
from meshmart.core.business_time import FIRST_DAY, LAST_DAY, Clock
from meshmart.core.column_types import DATE, TEXT, Columns, ColumnType
from meshmart.core.statements import Sql, Staged, sql
from meshmart.engines import Warehouse
from meshmart.engines.base import Query
from meshmart.engines.stage import Stage
from meshmart.project.tables import FactTable


def pull_stream(warehouse: Warehouse, stream: Query, columns: Columns) -> Staged:
    """The stage table has the stream's columns and one more, which `dated` uses."""
    marked = with_unfit(_tree(stream), list(columns))
    if rows := pull_if_fitting(warehouse, marked, columns | {UNFIT: TEXT}):
        return rows
    texts = warehouse.pull(marked, {f"_text_{at}": TEXT for at in range(len(columns))} | {UNFIT: TEXT})
    return warehouse.stage.replace(texts, _typed(warehouse.stage, texts.rows, columns))


def _tree(query: Query) -> exp.Query:
    tree = parse_one(query, "duckdb") if isinstance(query, str) else query
    assert isinstance(tree, exp.Query)
    return tree


def _typed(stage: Stage, rows: Sql, columns: Columns) -> Sql:
    reasons = [sql("{c}", c=UNFIT)]
    for at, (name, type) in enumerate(columns.items()):
        rows = stage.with_column(rows, name, _from_text(f"_text_{at}", type), type, failed := f"_failed_{at}")
        reason = f"the stream's column {name} does not fit {type}"
        reasons.append(sql("CASE WHEN {failed} THEN {reason:value} END", failed=failed, reason=reason))
    query = "SELECT {names}, {reasons} AS {unfit} FROM ({rows})"
    return sql(query, names=columns, reasons=joined(reasons), unfit=UNFIT, rows=rows)


def _from_text(text: str, type: ColumnType) -> exp.Expr:
    """Truths and fractions convert as they do without the detour through text."""
    number = sql("CASE {c} WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {c} END", c=text)
    forms = {"integer": "CAST({number} AS DECIMAL(38,0))", "boolean": "CAST({number} AS DOUBLE) <> 0"}
    form = forms.get(type.kind, "{number}" if type.is_number else "{c}")
    return parse_one(sql(form, number=number, c=text), "duckdb")


def dated(table: FactTable, columns: Columns, clock: Clock, rows: Sql, others: list[str]) -> Sql:
    """The stream's columns, the date, its keys, the `others`, and `_unfit`: why the row cannot be a fact, or NULL."""
    is_date, event = columns[table.event_time] == DATE, sql("{c}", c=table.event_time)
    undated = sql(
        "CASE WHEN _day IS NULL AND {event} IS NOT NULL THEN {reason:value} END",
        event=event,
        reason=f"{table.event_time} is not in the years {FIRST_DAY.year} to {LAST_DAY.year}",
    )
    return sql(
        """SELECT {kept}, _day AS {date_column}, year(_day) * 10000 + month(_day) * 100 + day(_day) AS date_key,
                  CAST({time_key} AS BIGINT) AS time_key, {unfit} AS _unfit
           FROM (SELECT *, CASE WHEN CAST(_local AS DATE) BETWEEN {first} AND {last} THEN CAST(_local AS DATE) END
                           AS _day
                 FROM (SELECT *, {local} AS _local FROM ({rows})))""",
        local=event if is_date else clock.local(event),
        rows=rows,
        kept=[name for name in (*columns, *others) if name != table.date_column],
        date_column=table.date_column,
        first=FIRST_DAY,
        last=LAST_DAY,
        time_key=None if is_date else sql("hour(_local) * 10000 + minute(_local) * 100 + second(_local)"),
        unfit=joined([sql("{c}", c=UNFIT), undated]),
    )
