"""Retracts a read, as if it had never landed."""

from meshmart.core.errors import MeshmartError
from meshmart.core.statements import among, sql
from meshmart.loads import landing_lock
from meshmart.loads.kinds.merge import Splice
from meshmart.loads.stamps import future_reads
from meshmart.runtime.run import Run, Session
from meshmart.state.ledger import Batch, Ledger
from meshmart.state.watch import Watch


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
    if step.kind == "full" and batch.status == "accepted" and not _ahead_from(ledger, run, batch):
        raise MeshmartError(
            f"{step.table} is a full table and keeps no earlier copy. Correct the source and run again."
        )
    return batch


def _ahead_from(ledger: Ledger, run: Run, read: Batch) -> list[Batch]:
    """For a read that is stamped in the future: it, and those after it."""
    ahead = future_reads(ledger, read.table_name, run.project.clock)
    return ahead[ahead.index(read) :] if read in ahead else []


def discard(run: Run, batch_id: int) -> str:
    """Returns the read's table. The tables below it catch up on their next run."""
    with run.writing() as warehouse:
        table = _discardable(Ledger(warehouse), run, batch_id).table_name
    with run.engine.lock(landing_lock(table)), run.session(run.project.steps[table]) as session:
        ledger = session.ledger
        read = _discardable(ledger, run, batch_id)
        if ahead := _ahead_from(ledger, run, read):
            _retract_future(session, ahead)
            return table
        with session.warehouse.transaction():
            if read.status == "accepted":
                _remove_rows(session, read)
            ledger.delete("meta_quarantine", table, among("batch_id", [batch_id]))
            read.status = "discarded"
            ledger.save_batch(read)
    return table


def _retract_future(session: Session, reads: list[Batch]) -> None:
    """They count as replaced and not as discarded: the source was not at fault, and its files are read again."""
    ledger, table = session.ledger, session.table
    state, batch = ledger.state(table), session.new_batch()
    batch.note = f"discards batch {reads[0].batch_id} and all after it"
    stamps = [read.stamp for read in reads if read.stamp]
    with session.warehouse.transaction():
        if state.kind == "snapshot":
            days = sorted(set(map(session.clock.day_of, stamps)))
            session.warehouse.execute(sql("DELETE FROM {table} WHERE {of}", table=table, of=among("dt", days)))
            ledger.mark_days(table, days, batch.batch_id)
        elif state.kind != "full":
            theirs = among("_batch", [read.batch_id for read in reads])
            session.warehouse.execute(sql("DELETE FROM {table} WHERE {theirs}", table=table, theirs=theirs))
        for read in reads:
            read.status = "replaced"
            ledger.save_batch(read)
        if state.kind != "full":
            ledger.delete("meta_quarantine", table, among("batch_id", [read.batch_id for read in reads]))
        ledger.delete("meta_range", table)
        last = ledger.last_read(table)
        state.last_stamp, state.watch = last.stamp if last else None, Watch()
        state.cursor = state.checksum = state.position = None
        state.last_rewrite = state.last_batch = batch.batch_id
        ledger.save_batch(batch)
        ledger.save_state(table, state)


def _remove_rows(session: Session, read: Batch) -> None:
    assert read.stamp is not None
    ledger, table = session.ledger, session.table
    state, batch = ledger.state(table), session.new_batch()
    batch.note = f"discards batch {read.batch_id}"
    if state.kind == "snapshot":
        day = session.clock.day_of(read.stamp)
        session.warehouse.execute(sql("DELETE FROM {table} WHERE dt = {day}", table=table, day=day))
        ledger.delete("meta_quarantine", table, among("scope", [str(day)]))
        ledger.mark_days(table, [day], batch.batch_id)
    else:
        splice = Splice(session, state.columns, read.stamp)
        splice.pull_history(sql("{table} AS t", table=table))
        batch.rows_out = splice.finish()
        splice.write(state)
        # Without its ranges, cursor and position, the table's next read is whole.
        ledger.delete("meta_range", table)
        state.cursor = state.checksum = state.position = None
        state.last_rewrite = batch.batch_id
    state.last_batch = batch.batch_id
    ledger.save_batch(batch)
    ledger.save_state(table, state)
