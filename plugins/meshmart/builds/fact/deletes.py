"""Stops a fact's batch where deletions can be read in two ways that give different numbers."""

from collections import Counter
from collections.abc import Iterable
from datetime import date

from meshmart.builds.fact.archive import FEW_FACTS, Archive
from meshmart.builds.fact.inputs import FactInputs
from meshmart.checks.gate import Gate
from meshmart.checks.verdict import guard
from meshmart.core.business_time import now
from meshmart.core.statements import Sql, Staged, among, matching, sql

FORMER_VOID_DAYS = 7
"""What a fact without `void_days` had in stored formats 1 and 2."""


def ask_about_deletes(
    inputs: FactInputs, archive: Archive | None, gate: Gate, old: Staged, is_whole: bool, is_redefined: bool
) -> None:
    """`old` has the published rows of the batch's slice, unless the table has other columns now."""
    session = inputs.session
    if not archive:
        problem = _dropped_archive(inputs) if is_redefined else ""
        if problem:
            guard(session, gate, "archived facts stay", problem, "If they should go")
            return
    else:
        gate.verdict("each deletion is a void or a purge", _outages(inputs, archive))
        guard(session, gate, "joined rows are purged with their facts", _split(inputs, archive), "If those were edits")
        reused = _reused_keys(inputs, archive, old, gate.staged)
        guard(session, gate, "no new row takes an archived fact's key", reused, "If they are to replace them")
    # An edited SELECT is meant to give other rows.
    if inputs.changed_upstream() or not is_redefined:
        accepted_with = session.project.landings_above(session.table)
        lost = _lost_facts(inputs, old, gate.staged, is_whole)
        guard(session, gate, "finished dates keep their facts", lost, "If they were truly deleted", accepted_with)


def _dropped_archive(inputs: FactInputs) -> str:
    if not (facts := _archived_before(inputs)):
        return ""
    return (
        f"{facts:,} facts are kept as archived although the source has deleted them, and {inputs.step.file} has no "
        f"`void_days`. If the shop purges old rows, declare it there: `void_days: {FORMER_VOID_DAYS}` was the default "
        "up to meshmart 0.2"
    )


def _archived_before(inputs: FactInputs) -> int:
    table, driver = inputs.step.table, inputs.fact.driver
    if "is_archived" in inputs.state.columns and table in inputs.warehouse.tables():
        return int(inputs.warehouse.value(sql("SELECT COUNT(*) FROM {table} WHERE is_archived", table=table)))
    # A backup has the fact's batches, and not its rows.
    latest = sql("{ours} AND status = 'accepted' ORDER BY batch_id DESC LIMIT 1", ours=among("table_name", [table]))
    last = next(iter(inputs.session.ledger.batches(latest)), None)
    if not (driver and last) or last.load_id:
        return 0
    former = Archive(inputs, driver, FORMER_VOID_DAYS)
    if not former.collect(None):
        return 0
    kept = "FROM {purged} WHERE _deleted_on <= {last} AND NOT _is_in_source AND {day} IS NOT NULL"
    last_day = inputs.session.clock.day_of(last.written_at)
    return inputs.stage.count(sql(kept, purged=former.purged, last=last_day, day=inputs.table.date_column))


def _outages(inputs: FactInputs, archive: Archive) -> str:
    if not archive.outages:
        return ""
    found_on, (since, rows) = min(archive.outages.items())
    others = f" So it is for {len(archive.outages) - 1} later reads." if len(archive.outages) > 1 else ""
    return (
        f"{rows:,} rows of {archive.driver} were deleted some time from {since} to {found_on}, which may have been "
        f"within {archive.void_days} days of their date or later.{others} Say which in {inputs.step.file}: "
        f"`outages: {{{found_on}: voided}}` removes their facts, and `outages: {{{found_on}: purged}}` archives them"
    )


def _split(inputs: FactInputs, archive: Archive) -> str:
    if not archive.split:
        return ""
    facts, hours = archive.split
    return (
        f"{facts:,} facts lost rows of {' or '.join(archive.joined)} shortly before they were purged. If that was the "
        f"beginning of the purge, declare `purge_hours: {hours}` in {inputs.step.file}"
    )


def _reused_keys(inputs: FactInputs, archive: Archive, old: Staged, new: Staged) -> str:
    if not archive.reused:
        return ""
    replaced = archive.reused.rows
    if old.count:
        # A key that is purged and used again between two reads shows as a row that moved to a much later date.
        replaced = sql(
            """{replaced} UNION SELECT {key:o} FROM {old} AS o JOIN {new} AS n ON {on}
               CROSS JOIN (SELECT MAX(_deleted_on) AS _purged_on FROM {purged} WHERE _found_in > {used})
               WHERE {day:o} < least({day:n}, _purged_on) - {days}
                 AND _purged_on IS NOT NULL AND {day:n} IS NOT NULL""",
            replaced=replaced,
            old=old,
            new=new,
            purged=archive.purged,
            on=matching(inputs.key, "o", "n"),
            day=inputs.table.date_column,
            days=archive.void_days,
            key=inputs.key,
            used=inputs.used(archive.driver),
        )
    if not (keys := inputs.stage.count(sql("SELECT DISTINCT * FROM ({replaced})", replaced=replaced))):
        return ""
    return (
        f"{keys:,} new rows of {archive.driver} have the keys of facts that the shop has purged, and a key holds one "
        "fact. If they are other events, give them unused keys in the source, and discard the reads that brought "
        f"them (`meshmart batches {archive.driver}`)"
    )


def _lost_facts(inputs: FactInputs, old: Staged, new: Staged, is_whole: bool) -> str:
    day, table, today = inputs.table.date_column, inputs.step.table, inputs.session.clock.day_of(now())

    def by_day(rows: Sql | Staged, where: Sql) -> Sql:
        return sql("SELECT {day}, COUNT(*) FROM {rows} WHERE {where} GROUP BY {day}", day=day, rows=rows, where=where)

    finished, published = sql("{day} < {today}", day=day, today=today), sql("{table}", table=table)
    if old.count:
        before = inputs.stage.rows(by_day(old, finished))
    elif is_whole and day in inputs.state.columns and table in inputs.warehouse.tables():
        before = inputs.warehouse.rows(by_day(published, finished))
    else:
        return ""
    if sum(rows for _, rows in before) <= FEW_FACTS:
        return ""
    lost = Counter(dict(before)) - Counter(dict(inputs.stage.rows(by_day(new, finished))))
    if lost.total() <= FEW_FACTS:
        return ""
    held = dict(before if is_whole else inputs.warehouse.rows(by_day(published, among(day, lost))))
    emptied = [one for one, rows in lost.items() if 2 * rows > held[one]]
    if (facts := sum(lost[one] for one in emptied)) <= FEW_FACTS:
        return ""
    return (
        f"{_dates(emptied)} would lose {facts:,} of {sum(held[one] for one in emptied):,} facts. If the source was "
        f"restored from a backup or is a partial export, put the rows back. {_if_purged(inputs)}"
    )


def _dates(days: Iterable[date]) -> str:
    first, *others = sorted(days)
    return f"{len(others) + 1:,} dates from {first} to {others[-1]}" if others else str(first)


def _if_purged(inputs: FactInputs) -> str:
    if not inputs.fact.driver:
        return "If the shop purges old rows, load them as `incremental`, and declare `void_days` on the fact"
    if inputs.table.void_days is None:
        return f"If the shop purges old rows, declare `void_days` in {inputs.step.file}, and they stay as archived"
    return "If the shop is purging them, run again when it has finished, or lower `void_days`"
