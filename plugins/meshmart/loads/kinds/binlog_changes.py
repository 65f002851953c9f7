"""Lands changes from a binlog. Each is kept, in order, with the time at which it was made."""

from functools import partial

from meshmart.checks.quarantine import key_text
from meshmart.core.statements import padded, sql
from meshmart.loads.batch import Admission
from meshmart.loads.drafts import draft_of_changes
from meshmart.loads.inspection import source_clock
from meshmart.loads.ods import last_good_rows, ods_shape
from meshmart.loads.reads import Read
from meshmart.loads.values import parsed
from meshmart.runtime.run import Outcome, Session
from meshmart.state.ledger import LIVE, TableState

# A key's last change has the read's stamp, and each earlier one a microsecond less.
_CHANGES = """
    WITH changes AS (
        SELECT _row, {names}, 'upsert' AS _op FROM ({good})
        UNION ALL SELECT _row, {keys}, 'unknown' FROM ({unknown})
        UNION ALL SELECT _row, {keys}, 'delete'
        FROM (SELECT _row, {typed_key} FROM ({raw}) AS r WHERE _op = 'delete') WHERE {usable}
    )
    SELECT {names:c}, c._op, r._changed_at, {batch} AS _batch,
           make_timestamp(epoch_us({stamp}) + 1 - row_number() OVER (PARTITION BY {key:c} ORDER BY c._row DESC))
               AS _stamp
    FROM changes AS c JOIN ({raw}) AS r ON r._row = c._row"""


def accept_log(session: Session, state: TableState, read: Read) -> Outcome:
    stage, key, shape = session.stage, state.key, ods_shape(session.step, state.columns)
    admission = Admission(session, state, read, LIVE)
    typed_key = [
        sql("{value} AS {c}", value=parsed(sql("{c:r}", c=c), state.columns[c], source_clock(session)), c=c)
        for c in key
    ]
    changes = sql(
        _CHANGES,
        names=state.columns,
        good=admission.inspection.good,
        unknown=admission.inspection.unknown_rows,
        key=key,
        keys=padded(state.columns, key),
        typed_key=typed_key,
        usable=admission.inspection.has_usable_key,
        raw=admission.inspection.logged,
        batch=admission.batch.batch_id,
        stamp=read.stamp,
    )
    rows = stage.create("stage_logged", changes)
    good = stage.count(sql("FROM stage_logged WHERE _op = 'upsert'"))
    draft_of = partial(draft_of_changes, session, state, added=sql("FROM stage_logged"))
    admission.judge(*_shrinkage(session, state, read), None, draft_of, good)
    stage.create("stage_seen", sql("SELECT DISTINCT {text} AS seen FROM stage_logged", text=key_text(key)))
    with session.warehouse.transaction():
        session.warehouse.append(session.table, sql("FROM stage_logged"), shape.columns, shape.key)
        state.last_stamp = max(read.stamp, state.last_stamp or read.stamp)
        admission.commit(
            rows, None, sql("scope = {live:value} AND row_key IN (SELECT seen FROM stage_seen)", live=LIVE)
        )
    return admission.outcome(rows)


def _shrinkage(session: Session, state: TableState, read: Read) -> tuple[int, int]:
    """The rows before the batch and those that it deletes. A table that is far larger than that is not counted."""
    gone = "SELECT {key} FROM stage_logged WHERE _op = 'delete' AND _stamp = {stamp}"
    deleted = session.stage.create("stage_gone", sql(gone, key=state.key, stamp=read.stamp))
    counted = "SELECT COUNT(*) FROM ({rows} LIMIT {enough}) AS counted"
    enough, any_rows = 100 * deleted, sql("SELECT 1 AS one FROM {table}", table=session.table)
    if not deleted or session.warehouse.value(sql(counted, rows=any_rows, enough=enough)) == enough:
        return enough, deleted
    session.warehouse.share("stage_gone", {name: state.columns[name] for name in state.key})
    live, lost = (last_good_rows(session.table, state, keys=keys) for keys in (None, "stage_gone"))
    before, vanished = (session.warehouse.value(sql(counted, rows=rows, enough=enough)) for rows in (live, lost))
    return before, vanished
