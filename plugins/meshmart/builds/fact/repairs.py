"""Which facts a change in a master touches."""

from typing import TYPE_CHECKING

from meshmart.builds.history.spellings import spellings_of
from meshmart.core.business_time import BEGINNING
from meshmart.core.column_types import DATE
from meshmart.core.statements import FALSE, TRUE, sql
from meshmart.project.tables import Enrichment

if TYPE_CHECKING:
    from meshmart.builds.fact.build import FactBuild


def want_touched_by(build: "FactBuild", enrichment: Enrichment) -> None:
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
    on = spellings_of(build.session, master).same("f", "m", enrichment.by)
    touched = "SELECT {key:f} FROM stage_more AS f SEMI JOIN stage_changed AS m ON {on}"
    build.stage.insert("stage_wanted", sql(touched, key=build.key, on=on))
