"""What tells a quarantined row from all others, and is the same whenever the row is read again."""

from meshmart.core.statements import Sql, sql


def quarantine_id(table: str) -> Sql:
    """Over rows with `scope`, `reasons`, `row_data` and `_row`."""
    digest = """md5(concat_ws('|', {table:value}, scope, reasons, row_data,
                    row_number() OVER (PARTITION BY scope, reasons, row_data ORDER BY _row)))"""
    return sql(digest, table=table)
