"""Frees a table from business dates that release 0.2.1 recorded, and that no run can use."""

from datetime import date

from meshmart.core.business_time import FIRST_DAY, LAST_DAY
from meshmart.core.statements import sql
from meshmart.runtime.run import Session


def drop_unusable_days(session: Session) -> None:
    """The table is then built anew, which holds back the rows of those dates."""
    ledger, table = session.ledger, session.table
    first, last = (FIRST_DAY, LAST_DAY) if session.step.kind == "fact" else (date.min, date.max)
    unusable = sql("day NOT BETWEEN {first} AND {last}", first=first, last=last)
    query = "SELECT COUNT(*) FROM meta_day WHERE table_name = {table:value} AND {unusable}"
    if ledger.warehouse.value(sql(query, table=table, unusable=unusable)):
        with session.warehouse.transaction():
            ledger.delete("meta_day", table, unusable)
            ledger.save_state(table, ledger.state(table).model_copy(update={"fingerprint": ""}))
