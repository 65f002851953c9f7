"""Lands a read of a zipper or an incremental table."""

from functools import partial
from typing import TYPE_CHECKING

from meshmart.checks.gate import Result
from meshmart.checks.quarantine import key_text
from meshmart.core.statements import FALSE, TRUE, Sql, any_of, matching, padded, sql
from meshmart.loads.batch import Admission
from meshmart.loads.drafts import draft_of_changes
from meshmart.loads.inspection import named_in_broken_lines
from meshmart.loads.kinds.merge import Splice
from meshmart.loads.reads import Read
from meshmart.runtime.run import Outcome, Session
from meshmart.state.ledger import LIVE, TableState

if TYPE_CHECKING:
    from meshmart.loads.database.ranged import RangedLanding


def accept_changes(session: Session, state: TableState, read: Read) -> Outcome:
    stage, key, ranged = session.stage, state.key, _by_ranges(session, state, read)
    admission = Admission(session, state, read, read.origin)
    if admission.is_empty and not state.last_batch:
        if read.origin == LIVE and session.run.mode != "compare":
            state.watch = state.watch.after_complete_read(read.stamp)
            with session.warehouse.transaction():
                session.ledger.save_state(session.table, state)
        return admission.outcome(0, "the source is empty")
    splice = Splice(session, state.columns, read.stamp)
    is_everything = read.is_everything
    covered = TRUE if is_everything else ranged.covered if ranged else FALSE
    stage.create(
        "stage_unknown", sql("SELECT DISTINCT {key} FROM ({rows})", key=key, rows=admission.inspection.unknown_rows)
    )
    present = sql(
        "SELECT {names}, 'upsert' AS _op FROM ({good}) UNION ALL SELECT {keys}, 'unknown' FROM stage_unknown",
        names=state.columns,
        keys=padded(state.columns, key),
        good=admission.inspection.good,
    )
    if is_everything or (splice.following and not ranged):
        splice.pull_history(sql("{table} AS t", table=session.table))
    else:
        _share_keys(session, state, present, covered, splice)
        splice.pull_history(
            sql("stage_keys AS k JOIN {table} AS t ON {on}", table=session.table, on=matching(key, "t", "k"))
        )

    before = stage.count(sql("FROM stage_before WHERE {covered}", covered=covered))
    if stage.create("stage_gone", splice.missing_from(present, covered)):
        if stage.insert("stage_unknown", named_in_broken_lines(sql("FROM stage_gone"), key)):
            stage.create("stage_gone", sql("FROM stage_gone ANTI JOIN stage_unknown USING ({key})", key=key))
        if ranged and not is_everything:
            ranged.spare_moved_rows()
    # A day's file of changes has to hold all that it said, whichever days are loaded before it later.
    splice.add(
        admission.batch.batch_id, present, sql("FROM stage_gone"), verbatim=not read.is_whole and read.origin != LIVE
    )
    rows = splice.finish()
    if session.run.mode == "compare":
        return admission.outcome(rows)

    new_rows = sql("FROM ({rows}) WHERE _op = 'upsert' AND _stamp = {stamp}", rows=splice.rows, stamp=read.stamp)
    if (good := admission.batch.rows_good) is not None:
        admission.gate.results.append(Result.equal("holds each good row of the read", splice.live_keys(), good))
    draft_of = partial(draft_of_changes, session, state, added=splice.rows, removed=splice.is_rewritten)
    admission.judge(
        before + (ranged.coverage.unchanged_rows if ranged else 0),
        splice.deleted,
        splice.replaced,
        draft_of if rows else None,
        stage.count(new_rows) if state.kind == "incremental" else None,
    )
    if rows and not state.last_batch:
        splice.write_as_whole_table()
    with session.warehouse.transaction():
        splice.write(state)
        if splice.is_rewrite(rows):
            state.last_rewrite = state.last_batch = admission.batch.batch_id
        if ranged:
            ranged.save(splice.rows, admission.inspection.logged, read.stamp)
        elif rows:
            # The ranges' checksums stand for rows that this read may have changed.
            session.ledger.delete("meta_range", session.table)
        admission.commit(
            rows, splice.replaced, None if is_everything or read.origin != LIVE else _rows_seen(session, state)
        )
    return admission.outcome(rows)


def _by_ranges(session: Session, state: TableState, read: Read) -> "RangedLanding | None":
    if not read.ranged:
        return None
    # It brings in SQLAlchemy, which a folder source does without.
    from meshmart.loads.database.ranged import RangedLanding

    return RangedLanding(session, state, read.plan, read.ranged)


def _share_keys(session: Session, state: TableState, present: Sql, covered: Sql, splice: Splice) -> None:
    """The keys that a partial read says anything about: those it has, and those it would have had."""
    key = {name: state.columns[name] for name in state.key}
    was_replaced = sql("_stamp = {stamp}", stamp=splice.stamp) if splice.replaced else FALSE
    stored = sql(
        "SELECT {key} FROM {table} WHERE {where}", key=key, table=session.table, where=any_of([covered, was_replaced])
    )
    session.warehouse.pull("stage_covered", stored, key)
    session.stage.create(
        "stage_keys", sql("FROM stage_covered UNION SELECT {key} FROM ({present})", key=key, present=present)
    )
    session.warehouse.share("stage_keys", key)


def _rows_seen(session: Session, state: TableState) -> Sql:
    """The quarantined rows that a partial read has seen again, or seen to be gone."""
    seen = "SELECT {text} AS seen FROM stage_read UNION SELECT {text} FROM stage_gone"
    session.stage.create("stage_seen", sql(seen, text=key_text(state.key)))
    return sql(
        "scope = {live:value} AND (row_key IS NULL OR row_key IN (SELECT seen FROM stage_seen WHERE seen IS NOT NULL))",
        live=LIVE,
    )
