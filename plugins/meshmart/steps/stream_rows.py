"""Takes a fact's stream into the stage, and gives each row its business date."""

from meshmart.business_time import Clock
from meshmart.column_types import DATE, Columns
from meshmart.declarations.tables import FactTable
from meshmart.engines import Warehouse
from meshmart.engines.base import Query
from meshmart.statements import Sql, sql


def pull_stream(warehouse: Warehouse, name: str, stream: Query, columns: Columns) -> int:
    """The stage table has the stream's columns, and may have more that `dated` uses."""
    return warehouse.pull(name, stream, columns)


def dated(table: FactTable, columns: Columns, clock: Clock, rows: Sql, others: list[str]) -> Sql:
    """The stream's columns, the date, its keys, the `others`, and `_unfit`: why the row cannot be a fact, or NULL."""
    is_date, event = columns[table.event_time] == DATE, sql("{c}", c=table.event_time)
    return sql(
        """SELECT {kept}, _day AS {date_column}, year(_day) * 10000 + month(_day) * 100 + day(_day) AS date_key,
                  CAST({time_key} AS BIGINT) AS time_key, CAST(NULL AS VARCHAR) AS _unfit
           FROM (SELECT *, CAST(_local AS DATE) AS _day FROM (SELECT *, {local} AS _local FROM ({rows})))""",
        local=event if is_date else clock.local(event),
        rows=rows,
        kept=[name for name in (*columns, *others) if name != table.date_column],
        date_column=table.date_column,
        time_key=None if is_date else sql("hour(_local) * 10000 + minute(_local) * 100 + second(_local)"),
    )
