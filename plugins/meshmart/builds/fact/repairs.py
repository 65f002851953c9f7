"""Which facts a change in a master touches."""

from meshmart.builds.fact.inputs import FactInputs
from meshmart.builds.fact.masters import Master
from meshmart.core.business_time import BEGINNING
from meshmart.core.column_types import DATE
from meshmart.core.statements import FALSE, TRUE, Sql, sql
from meshmart.project.tables import Enrichment


def keys_touched_by(inputs: FactInputs, enrichment: Enrichment, master: Master) -> Sql:
    """Of the changed keys' facts, those on the placeholder and those from the earliest change on."""
    warehouse, key = inputs.warehouse, master.key
    newer = sql("SELECT {key} FROM {master} WHERE _batch > {used}", key=key, master=master.table, used=master.used)
    changed, since = warehouse.pull(newer, key), master.changed_since()
    late = TRUE if since else FALSE
    if since and since > BEGINNING:
        late = sql("{day} >= {first}", day=inputs.table.date_column, first=inputs.session.clock.day_of(since))
        if inputs.columns[inputs.table.event_time] != DATE:
            late = sql("{late} AND {event} >= {since}", late=late, event=inputs.table.event_time, since=since)
    needed = inputs.key | {name: inputs.columns[name] for name in enrichment.by}
    candidates = """SELECT {needed} FROM {table} WHERE is_placeholder = TRUE
                    UNION ALL SELECT {needed} FROM {table} WHERE {late}"""
    facts = warehouse.pull(sql(candidates, needed=needed, table=inputs.step.table, late=late), needed)
    on = master.spellings.same("f", "m", enrichment.by)
    touched = "SELECT {key:f} FROM {facts} AS f SEMI JOIN {changed} AS m ON {on}"
    return sql(touched, key=inputs.key, facts=facts, changed=changed, on=on)
