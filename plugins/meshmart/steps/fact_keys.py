"""Which facts a run has to compute again."""

from typing import TYPE_CHECKING

from meshmart.checkpoint.quarantine import key_values
from meshmart.column_types import DATE, TEXT
from meshmart.statements import all_of, each, over, sql
from meshmart.steps.repairs import want_touched_by

if TYPE_CHECKING:
    from meshmart.steps.fact import FactBuild


def choose_keys(build: "FactBuild", driver: str) -> None:
    """Makes stage_keys: changed source rows, the rows of pending dates that are due, and what a master touches."""
    warehouse, stage, key = build.warehouse, build.stage, build.key
    landed = "SELECT {key} FROM {ods} WHERE _batch > {used}"
    warehouse.pull("stage_wanted", sql(landed, key=build.states[driver].key, ods=driver, used=build.used(driver)), key)
    if build.due:
        _want_due_days(build)
    changed = [enrichment for enrichment in build.table.enrich if enrichment.master in build.changed_upstream()]
    for enrichment in changed:
        want_touched_by(build, enrichment)
    if changed and build.judges_master_values:
        held = sql("SELECT row_key FROM meta_quarantine WHERE table_name = {table:value}", table=build.step.table)
        warehouse.pull("stage_more", held, {"row_key": TEXT})
        stage.insert("stage_wanted", sql("SELECT {key} FROM stage_more", key=key_values(key)))
    complete = all_of(each("{c} IS NOT NULL", key))
    stage.create("stage_keys", sql("SELECT DISTINCT * FROM stage_wanted WHERE {complete}", complete=complete))


def _want_due_days(build: "FactBuild") -> None:
    first, last, clock, event = build.due[0], build.due[-1], build.session.clock, build.table.event_time
    if build.columns[event] != DATE:
        first, last = clock.start_of(first), clock.close_of(last)
    due = "SELECT {key} FROM stream WHERE {event} BETWEEN {first} AND {last}"
    query = sql(due, key=build.key, event=event, first=first, last=last)
    build.warehouse.pull("stage_more", over(query, stream=build.stream_over({})), build.key)
    build.stage.insert("stage_wanted", sql("FROM stage_more"))
