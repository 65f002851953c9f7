"""Checks that follow from a declaration and look across rows or tables. Each query selects what is wrong."""

from collections.abc import Sequence

from meshmart.statements import Sql, sql


def overlapping_versions(table: str, key: Sequence[str]) -> Sql:
    """Also finds a key with two open versions, since the first of them overlaps the second."""
    return sql(
        """SELECT {key} FROM (
               SELECT {key}, valid_from, valid_to,
                      LEAD(valid_from) OVER (PARTITION BY {key} ORDER BY valid_from) AS next_from
               FROM {table}) AS versions
           WHERE valid_to < valid_from OR next_from < valid_to""",
        key=key,
        table=table,
    )
