"""ODS against what was read from the source."""

from collections.abc import Iterator

from meshmart.checks.gate import Result
from meshmart.core.statements import among, sql
from meshmart.runtime.run import Session
from meshmart.state.ledger import LIVE, TableState

_LIVE_KEYS = """
    SELECT COUNT(*) FROM (
        SELECT 1 AS one FROM {table} GROUP BY {key} HAVING MAX(CASE WHEN _op = 'upsert' THEN _stamp END) = MAX(_stamp)
    ) AS live"""


def audit_landing(session: Session, state: TableState, since: int) -> Iterator[Result]:
    table, warehouse = session.table, session.warehouse
    last = session.ledger.last_read(table)
    if last and last.stamp and last.rows_good is not None:
        counts = {"full": "SELECT COUNT(*) FROM {table}", "snapshot": "SELECT COUNT(*) FROM {table} WHERE dt = {day}"}
        if not session.ledger.last_read(table, sql("batch_id <> {last}", last=last.batch_id)):
            # With one read there is nothing that could supersede a row.
            counts.setdefault(state.kind, "SELECT COUNT(*) FROM {table} WHERE _op = 'upsert'")
        query = sql(
            counts.get(state.kind, _LIVE_KEYS), table=table, key=state.key, day=session.clock.day_of(last.stamp)
        )
        yield Result.equal("holds each good row of the last read", warehouse.value(query), last.rows_good)
        return
    # Counting a table that is read by ranges would cost more than reading it did.
    newer = sql("batch_id > {since} AND rows_out > 0", since=max(since, state.last_rewrite))
    reads = [read for read in session.ledger.reads(table, where=newer) if read.origin == LIVE][-1000:]
    if reads:
        landed = among("_batch", [read.batch_id for read in reads])
        stored = warehouse.value(sql("SELECT COUNT(*) FROM {table} WHERE {landed}", table=table, landed=landed))
        yield Result.equal("holds each change that its reads found", stored, sum(read.rows_out for read in reads))
