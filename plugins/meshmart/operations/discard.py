"""Retracts a read, as if it had never landed."""

from meshmart.core.errors import MeshmartError
from meshmart.core.statements import among
from meshmart.loads.kind import load_kind
from meshmart.loads.load import landing_lock
from meshmart.loads.stamps import future_reads
from meshmart.runtime.run import Run
from meshmart.state.ledger import Batch, Ledger
from meshmart.state.session import Session
from meshmart.state.tables import LoadState
from meshmart.state.watermark import Watermark


def _discardable(ledger: Ledger, run: Run, batch_id: int) -> Batch:
    found = ledger.batches(among("batch_id", [batch_id]))
    if not found:
        raise MeshmartError(f"There is no batch {batch_id}. `meshmart batches` lists them.")
    batch, step = found[0], run.project.steps.get(found[0].table_name)
    if not batch.stamp or not step:
        raise MeshmartError(
            f"Batch {batch_id} ({batch.table_name}) is not a read of a declared source table. DW and DM follow from "
            "ODS, so discard the ODS batch that brought the rows. `meshmart batches` lists them."
        )
    if batch.status in ("discarded", "replaced"):
        raise MeshmartError(f"Batch {batch_id} has been {batch.status} already.")
    return batch


def _ahead_from(ledger: Ledger, run: Run, read: Batch) -> list[Batch]:
    """For a read that is stamped in the future: it, and those after it."""
    ahead = future_reads(ledger, read.table_name, run.project.clock)
    return ahead[ahead.index(read) :] if read in ahead else []


def discard(run: Run, batch_id: int) -> str:
    """Returns the read's table. The tables below it catch up on their next run."""
    with run.writing() as warehouse:
        table = _discardable(Ledger(warehouse), run, batch_id).table_name
    with run.engine.lock(landing_lock(table)), run.session(run.project.steps[table], run) as session:
        ledger = session.ledger
        read = _discardable(ledger, run, batch_id)
        if ahead := _ahead_from(ledger, run, read):
            _retract_future(session, ahead)
            return table
        with session.warehouse.transaction():
            if read.status == "accepted":
                _remove_rows(session, read)
            ledger.delete("meta_quarantine", table, among("batch_id", [batch_id]))
            state = ledger.state(table, LoadState)
            state.blocked = {origin: one for origin, one in state.blocked.items() if one != batch_id}
            ledger.save_state(table, state)
            read.status = "discarded"
            ledger.save_batch(read)
    return table


def _retract_future(session: Session, reads: list[Batch]) -> None:
    """They count as replaced and not as discarded: the source was not at fault, and its files are read again."""
    ledger, table = session.ledger, session.table
    state, batch = ledger.state(table, LoadState), session.new_batch()
    batch.note = f"discards batch {reads[0].batch_id} and all after it"
    with session.warehouse.transaction():
        load_kind(state.kind).remove_last_reads(session, state, reads, batch)
        for read in reads:
            read.status = "replaced"
            ledger.save_batch(read)
        ledger.delete("meta_range", table)
        state.watermark = Watermark()
        state.restart()
        state.last_rewrite = state.last_batch = batch.batch_id
        ledger.save_batch(batch)
        ledger.save_state(table, state)


def _remove_rows(session: Session, read: Batch) -> None:
    ledger, table = session.ledger, session.table
    state, batch = ledger.state(table, LoadState), session.new_batch()
    batch.note = f"discards batch {read.batch_id}"
    load_kind(state.kind).remove_read(session, state, read, batch)
    state.last_batch = batch.batch_id
    ledger.save_batch(batch)
    ledger.save_state(table, state)
