"""Which facts a run has to compute again."""

from typing import TYPE_CHECKING

from meshmart.business_time import BEGINNING
from meshmart.checkpoint.quarantine import key_values
from meshmart.column_types import DATE, TEXT
from meshmart.declarations.tables import Enrichment
from meshmart.statements import FALSE, TRUE, all_of, each, over, sql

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
        _want_touched_by(build, enrichment)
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


def _want_touched_by(build: "FactBuild", enrichment: Enrichment) -> None:
    """Of the changed keys' facts, those on the placeholder and those from the earliest change on."""
    warehouse, master, used = build.warehouse, enrichment.master, build.used(enrichment.master)
    columns = build.states[master].columns
    key = {name: columns[name] for name in build.session.run.project.steps[master].declaration.key}
    changed = sql("SELECT {key} FROM {master} WHERE _batch > {used}", key=key, master=master, used=used)
    warehouse.pull("stage_changed", changed, key)
    earliest = "SELECT MIN(affects_from) FROM meta_batch WHERE table_name = {master:value} AND batch_id > {used}"
    since = warehouse.value(sql(earliest, master=master, used=used))
    late = TRUE if since else FALSE
    if since and since > BEGINNING:
        late = sql("{day} >= {first}", day=build.table.date_column, first=build.session.clock.day_of(since))
        if build.columns[build.table.event_time] != DATE:
            late = sql("{late} AND {event} >= {since}", late=late, event=build.table.event_time, since=since)
    needed = build.key | {name: build.columns[name] for name in enrichment.by}
    candidates = """SELECT {needed} FROM {table} WHERE is_placeholder = TRUE
                    UNION ALL SELECT {needed} FROM {table} WHERE {late}"""
    warehouse.pull("stage_more", sql(candidates, needed=needed, table=build.step.table, late=late), needed)
    on = all_of(sql("{a:f} = {b:m}", a=ours, b=theirs) for ours, theirs in zip(enrichment.by, key, strict=True))
    touched = "SELECT {key:f} FROM stage_more AS f SEMI JOIN stage_changed AS m ON {on}"
    build.stage.insert("stage_wanted", sql(touched, key=build.key, on=on))
