"""ODS against what was read from the source."""

from collections.abc import Iterator

from meshmart.checks.gate import Result
from meshmart.core.statements import among, sql
from meshmart.loads.kind import load_kind
from meshmart.state.ledger import LIVE
from meshmart.state.session import Session
from meshmart.state.tables import LoadState


def audit_landing(session: Session, state: LoadState, since: int) -> Iterator[Result]:
    table, warehouse = session.table, session.warehouse
    last = session.ledger.last_read(table)
    if last and last.stamp and last.rows_good is not None:
        query = load_kind(state.kind).count_of(session, state, last.stamp)
        yield Result.equal("holds each good row of the last read", warehouse.value(query), last.rows_good)
        return
    # Counting a table that is read by ranges would cost more than reading it did.
    newer = sql("batch_id > {since} AND rows_out > 0", since=max(since, state.last_rewrite))
    reads = [read for read in session.ledger.reads(table, where=newer) if read.origin == LIVE][-1000:]
    if reads:
        landed = among("_batch", [read.batch_id for read in reads])
        stored = warehouse.value(sql("SELECT COUNT(*) FROM {table} WHERE {landed}", table=table, landed=landed))
        yield Result.equal("holds each change that its reads found", stored, sum(read.rows_out for read in reads))
