"""Lands a read of a zipper or an incremental table."""

from typing import TYPE_CHECKING

from meshmart.business_time import Clock
from meshmart.checkpoint.quarantine import key_text
from meshmart.run import Outcome, Session
from meshmart.scratch import text_schema
from meshmart.state.ledger import LIVE, TableState
from meshmart.statements import FALSE, TRUE, Sql, all_of, among, any_of, literal, matching, padded, sql
from meshmart.steps.landing.admission import Admission
from meshmart.steps.landing.changes import Splice
from meshmart.steps.landing.inspection import named_in_broken_lines, source_clock
from meshmart.steps.landing.reads import Read
from meshmart.steps.landing.values import parsed

if TYPE_CHECKING:
    from meshmart.steps.landing.queries import Ranged

_STILL_GONE = "SELECT g.* FROM stage_gone AS g ANTI JOIN {there} AS s ON {on}"


def accept_changes(session: Session, state: TableState, read: Read) -> Outcome:
    stage, key, ranged = session.stage, state.key, read.ranged
    admission = Admission(session, state, read, read.origin)
    if admission.is_empty and not state.last_batch:
        return admission.outcome(0, "the source is empty")
    splice = Splice(session, state.columns, read.stamp)
    is_everything = read.is_everything
    covered = TRUE if is_everything else _within(session, state, ranged) if ranged else FALSE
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
            stage.create("stage_gone", sql(_STILL_GONE, there="stage_unknown", on=matching(key, "g", "s")))
        if ranged and not is_everything and ranged.column not in key:
            _spare_moved_rows(session, state, read, ranged)
    # A day's file of changes has to hold all that it said, whichever days are loaded before it later.
    splice.add(
        admission.batch.batch_id, present, sql("FROM stage_gone"), verbatim=not read.is_whole and read.origin != LIVE
    )
    rows = splice.finish()
    if session.run.mode == "compare":
        return admission.outcome(rows)

    new_rows = sql("FROM ({rows}) WHERE _op = 'upsert' AND _stamp = {stamp}", rows=splice.rows, stamp=read.stamp)
    admission.judge(
        before + (ranged.coverage.unchanged_rows if ranged else 0),
        splice.deleted,
        splice.replaced,
        stage.count(new_rows) if state.kind == "incremental" else None,
    )
    if rows and not state.last_batch:
        splice.write_as_whole_table()
    with session.warehouse.transaction():
        splice.write(state)
        if splice.is_rewrite(rows):
            state.last_rewrite = state.last_batch = admission.batch.batch_id
        if ranged:
            _save_progress(session, state, ranged, splice.rows, admission.inspection.logged)
        elif rows:
            # The ranges' checksums stand for rows that this read may have changed.
            session.ledger.delete("meta_range", session.table)
        admission.commit(
            rows, splice.replaced, None if is_everything or read.origin != LIVE else _rows_seen(session, state)
        )
    return admission.outcome(rows)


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


def _bound(session: Session, state: TableState, ranged: "Ranged", text: Sql) -> Sql:
    return parsed(text, state.columns[ranged.column], Clock("UTC") if ranged.is_instant else source_clock(session))


def _within(session: Session, state: TableState, ranged: "Ranged") -> Sql:
    """The ranges that were read, as a condition on ODS rows."""

    def end(text: str) -> object:
        return session.stage.local.value(sql("SELECT {bound}", bound=_bound(session, state, ranged, literal(text))))

    conditions = []
    for low, high in ranged.coverage.spans:
        above = sql("{c} >= {low}", c=ranged.column, low=end(low)) if low else TRUE
        below = sql("{c} < {high}", c=ranged.column, high=end(high)) if high else TRUE
        conditions += [all_of([above, below]), *([] if low else [sql("{c} IS NULL", c=ranged.column)])]
    return any_of(conditions)


def _spare_moved_rows(session: Session, state: TableState, read: Read, ranged: "Ranged") -> None:
    stage, sources = session.stage, [read.plan.landed[name].source for name in state.key]
    found = ranged.still_there(sources, stage.rows(sql("FROM stage_gone")))
    same = all_of(
        sql("CAST({c:g} AS VARCHAR) = {source:s}", c=c, source=source)
        for c, source in zip(state.key, sources, strict=True)
    )
    with stage.local.spooled(text_schema(sources), found) as there:
        stage.take("stage_there", there)
    stage.create("stage_gone", sql(_STILL_GONE, there="stage_there", on=same))


def _save_progress(session: Session, state: TableState, ranged: "Ranged", landed: Sql, raw: Sql) -> None:
    """A range that took in a row by cursor no longer holds what its checksum stands for."""
    from meshmart.steps.landing.ranges import Range, save_ranges, without_checksums

    stage, coverage, column = session.stage, ranged.coverage, ranged.column
    ranges = coverage.ranges
    if coverage.is_uncut:
        every, text = session.run.project.settings.reconcile.range_rows, sql("{c}", c=column)
        lows = """SELECT MIN(replace({text}, '+00:00', '')), COUNT(*) FROM stage_cuts
                  WHERE {value} IS NOT NULL GROUP BY {value} ORDER BY {value}"""
        some = "SELECT {text} FROM ({raw}) WHERE (_row + 1) % {every} = 0"
        stage.create("stage_cuts", sql(some, text=text, raw=raw, every=every))
        cuts = stage.rows(sql(lows, text=text, value=_bound(session, state, ranged, text)))
        ranges = [Range(low, every * times, checked_at=ranges[0].checked_at) for low, times in [(None, 1), *cuts]]
    elif len(coverage.due) < len(ranges):
        ends = """SELECT position, {bound} AS low, lead({bound}) OVER (ORDER BY position) AS high
                  FROM (SELECT unnest([{lows:value}]) AS given, unnest(range({count})) AS position)
                  QUALIFY NOT {is_due}"""
        bound, is_due = _bound(session, state, ranged, sql("given")), among("position", sorted(coverage.due))
        lows_given = [one.low for one in ranges]
        stage.take("stage_ends", sql(ends, bound=bound, lows=lows_given, count=len(ranges), is_due=is_due))
        hit = """SELECT DISTINCT e.position FROM (FROM ({landed}) WHERE NOT COALESCE({is_covered}, false)) AS s
                 JOIN stage_ends AS e ON (e.low IS NULL OR {c:s} >= e.low)
                                         AND (e.high IS NULL OR {c:s} < e.high OR {c:s} IS NULL)"""
        found = stage.rows(sql(hit, landed=landed, is_covered=_within(session, state, ranged), c=column))
        ranges = without_checksums(ranges, {position for (position,) in found})
    save_ranges(session.ledger, session.table, ranges)


def _rows_seen(session: Session, state: TableState) -> Sql:
    """The quarantined rows that a partial read has seen again, or seen to be gone."""
    seen = "SELECT {text} AS seen FROM stage_read UNION SELECT {text} FROM stage_gone"
    session.stage.create("stage_seen", sql(seen, text=key_text(state.key)))
    return sql(
        "scope = {live:value} AND (row_key IS NULL OR row_key IN (SELECT seen FROM stage_seen WHERE seen IS NOT NULL))",
        live=LIVE,
    )
