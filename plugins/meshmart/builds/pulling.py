"""Takes the result of a user's SELECT into the stage, where a value may not fit its column."""

from collections.abc import Sequence

from sqlglot import exp

from meshmart.core.column_types import Columns
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import Staged, over, sql
from meshmart.engines import Warehouse
from meshmart.engines.base import Query


def pull_if_fitting(warehouse: Warehouse, query: Query, columns: Columns) -> Staged | None:
    try:
        return warehouse.pull(query, columns)
    except Exception as error:
        if warehouse.stage.is_about_a_value(error):
            return None
        raise


def pull_selected(warehouse: Warehouse, query: exp.Query, columns: Columns, table: str) -> Staged:
    """For a dimension or a mart, where a value may come from many rows, so that none can be quarantined."""
    if rows := pull_if_fitting(warehouse, query, columns):
        return rows
    for column, type in columns.items():
        alone = over(sql("SELECT {c} FROM selected", c=column), selected=query)
        if not pull_if_fitting(warehouse, alone, {column: type}):
            raise MeshmartError(
                f"{table}: a value of {column} cannot be computed as {type}. Declare a wider type under "
                f"columns.{column}, correct the source, or hold back the rows behind it with a check on their table."
            )
    return warehouse.pull(query, columns)


def pull_pieces(warehouse: Warehouse, queries: Sequence[exp.Query], columns: Columns, table: str) -> Staged:
    try:
        return warehouse.pull_all(queries, columns)
    except Exception as error:
        for query in queries if warehouse.stage.is_about_a_value(error) else ():
            # It names the column.
            warehouse.stage.drop(pull_selected(warehouse, query, columns, table))
        raise
