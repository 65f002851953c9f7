"""Lands a read of a `full` table, which keeps the latest copy, or of a `snapshot`, which keeps one for each day."""

from datetime import date, timedelta

from meshmart.checks.draft import Draft
from meshmart.core.column_types import DATE
from meshmart.core.statements import TRUE, Sql, matching, sql
from meshmart.loads.batch import Admission
from meshmart.loads.ods import ods_shape
from meshmart.loads.reads import Read
from meshmart.loads.replacement import Replacement
from meshmart.project.tables import SnapshotTable
from meshmart.runtime.run import Outcome, Session
from meshmart.state.ledger import LIVE, TableState

_LONGEST_GAP_DAYS = 7


def accept_copy(session: Session, state: TableState, read: Read) -> Outcome:
    table, clock, stage = session.step.declaration, session.clock, session.stage
    is_snapshot, day = isinstance(table, SnapshotTable), clock.day_of(read.stamp)
    reads = [(one, one.stamp) for one in session.ledger.reads(session.table) if one.stamp]
    days = [clock.day_of(stamp) for _, stamp in reads]
    holder = next((one for one, stamp in reversed(reads) if not is_snapshot or clock.day_of(stamp) == day), None)
    if holder and holder.stamp and holder.stamp > read.stamp:
        return Outcome(session.table, read.rows, note="a later read is there already")
    keep_days = table.keep_days if isinstance(table, SnapshotTable) else None
    origins = {clock.day_of(stamp): one.origin for one, stamp in reads} | {day: read.origin}
    expired = _last_expired(origins, keep_days) if keep_days else None
    if expired and day <= expired:
        return Outcome(session.table, read.rows, note=f"days up to {expired} are past keep_days")

    admission = Admission(session, state, read, str(day) if is_snapshot else LIVE)
    if admission.is_empty and not state.last_batch:
        return admission.outcome(0, "the source is empty")
    columns = state.columns | ({"dt": DATE} if is_snapshot else {})
    of_day = sql("dt = {day}", day=day) if is_snapshot else TRUE
    unit = ["dt"] * is_snapshot + list(table.key)
    replacement = Replacement(
        session, columns, unit, sql("{table} AS t WHERE {of_day}", table=session.table, of_day=of_day)
    )
    good = admission.inspection.good
    rows = replacement.compare(sql("SELECT *, {day} AS dt FROM ({good})", day=day, good=good) if is_snapshot else good)
    if session.run.mode == "compare":
        return admission.outcome(rows)

    is_rerun = holder is not None and holder.stamp == read.stamp
    before = sql("FROM stage_old")
    if is_snapshot and (not holder or is_rerun) and (previous := max((d for d in days if d < day), default=None)):
        kept = {name: columns[name] for name in table.key or ["dt"]}
        query = sql(
            "SELECT {kept} FROM {table} WHERE dt = {previous}", kept=kept, table=session.table, previous=previous
        )
        session.warehouse.pull("stage_before", query, kept)
        before = sql("FROM stage_before")

    def draft_of(name: str) -> Draft:
        return replacement.draft(admission.batch.batch_id, sql("dt > {day}", day=expired) if expired else TRUE)

    admission.judge(
        stage.count(before), _vanished(session, before), holder if is_rerun else None, draft_of if rows else None
    )

    with session.warehouse.transaction():
        replacement.write(admission.batch.batch_id, ods_shape(session.step, state.columns).key)
        touched = [day] if is_snapshot and rows else []
        for old, stamp in reads:
            if expired and old is not holder and (old_day := clock.day_of(stamp)) <= expired and old.note != "expired":
                session.warehouse.execute(sql("DELETE FROM {table} WHERE dt = {day}", table=session.table, day=old_day))
                session.ledger.delete("meta_quarantine", session.table, sql("scope = {day:value}", day=str(old_day)))
                old.note = "expired"
                session.ledger.save_batch(old)
                touched.append(old_day)
                state.last_batch = admission.batch.batch_id
        session.ledger.mark_days(session.table, touched, admission.batch.batch_id)
        admission.commit(rows, holder)
    return admission.outcome(rows)


def _last_expired(origins: dict[date, str | None], keep_days: int) -> date:
    """A day that only a clock names, long after the one before, counts once a further day has borne it out."""
    *earlier, newest = sorted(origins)
    gap = (newest - earlier[-1]).days if earlier else 0
    is_leap = origins[newest] == LIVE and gap > min(keep_days, _LONGEST_GAP_DAYS)
    return (earlier[-1] if is_leap else newest) - timedelta(keep_days)


def _vanished(session: Session, before: Sql) -> int:
    stage, key = session.stage, session.step.declaration.key
    if not key:
        return stage.count(before) - stage.count(sql("FROM stage_read"))
    return stage.count(
        sql("FROM ({before}) AS b ANTI JOIN stage_read AS r ON {on}", before=before, on=matching(key, "b", "r"))
    )
