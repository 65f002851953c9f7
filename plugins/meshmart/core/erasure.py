"""What stands in the place of a forgotten person's values, and how such a person is recognised in later reads."""

from collections.abc import Sequence

from meshmart.core.column_types import ColumnType
from meshmart.core.statements import Sql, sql

FORGOTTEN = "(forgotten)"
PSEUDONYM_LENGTH = 16


def is_erased(text: Sql) -> Sql:
    return sql("regexp_matches(lower({text}), {form:value})", text=text, form=r"^(\(forgotten\)|~[0-9a-f]*)$")


def erased(value: Sql, column: ColumnType, identifies: bool) -> Sql:
    """Text stays present, so that it can be required or part of a key. An id stays distinct, as a pseudonym."""
    if column.kind != "text":
        return sql("NULL")
    if identifies:
        pseudonym = "CASE WHEN {is_erased} THEN {value} ELSE '~' || left(md5({value}), {digits}) END"
        return sql(pseudonym, is_erased=is_erased(value), value=value, digits=PSEUDONYM_LENGTH - 1)
    mark = FORGOTTEN if (column.size or len(FORGOTTEN)) >= len(FORGOTTEN) else "~"
    return sql("CASE WHEN {value} IS NOT NULL THEN {mark:value} END", value=value, mark=mark)


def person_digest(sources: Sequence[str], values: Sequence[Sql]) -> Sql:
    """Of the typed values in the source's columns that name a person. meta_forgotten keeps only this."""
    parts = [
        sql("{name:value} || md5(CAST({value} AS VARCHAR))", name=name, value=value)
        for name, value in zip(sources, values, strict=True)
    ]
    return sql("md5({parts})", parts=Sql(" || ".join(parts)))
