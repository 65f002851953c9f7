"""Keeps track of the reads that are blocked. One stays so until a run that owes it finds nothing to refuse."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

from meshmart.core.errors import BlockedError
from meshmart.core.statements import among, sql
from meshmart.loads.landing import Landing
from meshmart.state.ledger import LIVE
from meshmart.state.session import Session
from meshmart.state.tables import LoadState


@contextmanager
def settling_blocks(landing: Landing, is_quick: bool) -> Iterator[None]:
    """Around a landing. A bad file that is removed, or replaced by the one that has landed, gives no further read."""
    with landing.session() as session:
        first = session.new_batch().batch_id
        may_have_blocks = not is_quick or bool(session.ledger.state(session.table, LoadState).blocked)
    try:
        yield
    except BlockedError:
        with landing.session() as session:
            _settle(session, first)
        raise
    if may_have_blocks:
        with landing.session() as session:
            _settle(session, first)


def _settle(session: Session, first: int) -> None:
    """`first` is the lowest number that a batch of this landing can have."""
    ledger, table, request = session.ledger, session.table, session.request
    state = ledger.state(table, LoadState)

    def was_owed(origin: str) -> bool:
        return not request.as_of if origin == LIVE else date.fromisoformat(origin) in request.window

    blocked = {origin: batch for origin, batch in state.blocked.items() if not was_owed(origin)}
    refused = ledger.reads(table, "blocked", sql("batch_id >= {first}", first=first))
    blocked |= {read.origin or LIVE: read.batch_id for read in refused}
    stale = sql("is_blocked AND NOT {standing}", standing=among("batch_id", list(blocked.values())))
    count = "SELECT COUNT(*) FROM meta_quarantine WHERE table_name = {table:value} AND {stale}"
    if blocked != state.blocked or session.warehouse.value(sql(count, table=table, stale=stale)):
        state.blocked = blocked
        with session.warehouse.transaction():
            ledger.delete("meta_quarantine", table, stale)
            ledger.save_state(table, state)
