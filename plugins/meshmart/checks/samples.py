"""Takes the first few of the staged rows that a check found."""

from collections.abc import Sequence

from meshmart.core.statements import Sql, each, sql
from meshmart.project.privacy import MASK, personal_columns, relations
from meshmart.state.session import Session
from meshmart.state.wrong_rows import KEPT_ROWS, LONGEST_VALUE, WrongRows, marks_of


def sample_of(session: Session, rows: Sql, columns: Sequence[str], order: Sequence[str] = ()) -> WrongRows:
    """The columns are named as in the session's table."""
    project, table = session.project, session.table
    query = "SELECT {texts} FROM ({rows}) AS r ORDER BY {order:r} LIMIT {n}"
    texts = each("CAST({c:r} AS VARCHAR)", columns)
    found = session.stage.rows(sql(query, texts=texts, rows=rows, order=order or columns, n=KEPT_ROWS))
    hidden = list(map(relations(project)[table].hides, columns))
    shown = [
        [text and (MASK if hides else text[:LONGEST_VALUE]) for text, hides in zip(row, hidden, strict=True)]
        for row in found
    ]
    tables = [table, *session.step.upstream]
    return WrongRows(
        columns=list(columns), rows=shown, tables=tables, marks=marks_of(tables, personal_columns(project))
    )
