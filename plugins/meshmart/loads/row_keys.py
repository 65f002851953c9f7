"""A key for rows that have none: a hash of their values, and a number that tells equal rows apart."""

from meshmart.core.errors import SourceError
from meshmart.core.statements import Sql, hashable_text, sql
from meshmart.loads.reads import Read
from meshmart.project.steps import Step
from meshmart.project.tables import ROW_KEY, ChangingTable
from meshmart.state.ledger import LIVE


def with_row_keys(step: Step, read: Read, typed: Sql) -> Sql:
    """Personal values stay out of the hash, from which they could be guessed, and so do undeclared columns.

    So do doubles, whose text depends on the engine. All of these only order the rows that have the same hash.
    """
    table, columns = step.declaration, read.plan.columns
    assert isinstance(table, ChangingTable)
    shown = (name for name, column in table.columns.items() if name != ROW_KEY and not column.personal)
    hashed = sorted(name for name in shown if columns[name].kind != "double")
    others = [name for name in columns if name not in (ROW_KEY, *hashed)]
    parts = [sql("{day:value}", day=_own_day(step, read) if table.exports == "changes" else "")]
    for name in hashed:
        part = "COALESCE({name:value} || CAST(length({text}) AS VARCHAR) || ':' || {text}, '')"
        text, type = hashable_text(name, columns), columns[name]
        if type.kind == "decimal" and type.scale == type.size:
            # DuckDB leaves out the zero before the point.
            text = sql("replace({text}, '0.', '.')", text=text)
        parts.append(sql(part, name=f"|{name}=", text=text))
    return sql(
        """SELECT _row,
                  _hash || '-' || CAST(row_number() OVER (PARTITION BY _hash ORDER BY {order}) AS VARCHAR) AS {key},
                  {names}, _given, _problem
           FROM (SELECT *, md5(concat({parts})) AS _hash FROM ({typed}))""",
        order=[*others, "_row"],
        key=ROW_KEY,
        names=[name for name in columns if name != ROW_KEY],
        parts=parts,
        typed=typed,
    )


def _own_day(step: Step, read: Read) -> str:
    """Equal rows in the files of two days are two rows."""
    if read.origin == LIVE and not read.is_whole:
        raise SourceError(
            f"{step.file} has `keyless` and `exports: changes`, so only an export's date tells new rows from those "
            f"that are sent again. Nothing was landed. Name each file {step.source_table}/YYYY-MM-DD.csv."
        )
    return "" if read.is_whole else read.origin
