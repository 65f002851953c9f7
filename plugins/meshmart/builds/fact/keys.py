"""Which facts a run has to compute again."""

from collections.abc import Collection
from datetime import datetime
from typing import TYPE_CHECKING

from meshmart.builds.fact.purges import MINUTE
from meshmart.builds.fact.repairs import want_touched_by
from meshmart.builds.fact.row_errors import with_unfit
from meshmart.checks.quarantine import key_values
from meshmart.core.business_time import BEGINNING
from meshmart.core.column_types import DATE, TEXT
from meshmart.core.statements import TRUE, Sql, all_of, each, over, sql

if TYPE_CHECKING:
    from meshmart.builds.fact.build import FactBuild


def choose_keys(build: "FactBuild", driver: str, joined: Collection[str]) -> None:
    """Makes stage_keys: changed source rows, the rows of pending dates that are due, and what a master touches.

    After a change in `joined` tables all facts that are not archived are computed too.
    """
    stage, key = build.stage, build.key
    landed = "SELECT {key} FROM {ods} WHERE _batch > {used}"
    build.warehouse.pull(
        "stage_wanted", sql(landed, key=build.states[driver].key, ods=driver, used=build.used(driver)), key
    )
    if build.due:
        _want_due_days(build)
    if build.archive and (build.due or joined):
        _want_deleted(build, driver, BEGINNING if build.due else _earliest_change(build, joined))
    changed = [enrichment for enrichment in build.table.enrich if enrichment.master in build.changed_upstream()]
    for enrichment in changed:
        want_touched_by(build, enrichment)
    if changed or joined:
        _want_quarantined(build, TRUE if joined or build.judges_master_values else sql("reasons LIKE '%the measure %'"))
    complete = all_of(each("{c} IS NOT NULL", key))
    stage.create("stage_keys", sql("SELECT DISTINCT * FROM stage_wanted WHERE {complete}", complete=complete))


def _want_quarantined(build: "FactBuild", where: Sql) -> None:
    held = "SELECT row_key FROM meta_quarantine WHERE table_name = {table:value} AND {where}"
    if build.warehouse.pull("stage_more", sql(held, table=build.step.table, where=where), {"row_key": TEXT}):
        build.stage.insert("stage_wanted", sql("SELECT {key} FROM stage_more", key=key_values(build.key)))


def _earliest_change(build: "FactBuild", tables: Collection[str]) -> datetime:
    """A joined table that is read late may tell of the time before a purge that is published."""
    earliest = "SELECT MIN(COALESCE(_changed_at, _stamp)) FROM {table} WHERE _batch > {used}"
    found = (
        build.used(one) and build.warehouse.value(sql(earliest, table=one, used=build.used(one))) for one in tables
    )
    return min(time - MINUTE if time else BEGINNING for time in found)


def _want_deleted(build: "FactBuild", driver: str, since: datetime) -> None:
    deleted = "SELECT {key} FROM {ods} WHERE _op = 'delete' AND _stamp >= {since}"
    build.warehouse.pull("stage_more", sql(deleted, key=build.states[driver].key, ods=driver, since=since), build.key)
    build.stage.insert("stage_wanted", sql("FROM stage_more"))


def _want_due_days(build: "FactBuild") -> None:
    first, last, clock, event = build.due[0], build.due[-1], build.session.clock, build.table.event_time
    if build.columns[event] != DATE:
        first, last = clock.start_of(first), clock.close_of(last)
    due = "SELECT {key} FROM stream WHERE {event} BETWEEN {first} AND {last}"
    query = sql(due, key=build.key, event=event, first=first, last=last)
    build.warehouse.pull(
        "stage_more", over(query, stream=with_unfit(build.stream_over({}), list(build.fact.stream))), build.key
    )
    build.stage.insert("stage_wanted", sql("FROM stage_more"))
