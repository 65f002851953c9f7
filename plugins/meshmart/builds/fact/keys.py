"""Which facts a run has to compute again."""

from collections.abc import Collection
from datetime import datetime

from meshmart.builds.fact.inputs import FactInputs
from meshmart.builds.fact.measures import MEASURE_FAILS
from meshmart.builds.fact.purges import MINUTE
from meshmart.builds.fact.repairs import keys_touched_by
from meshmart.builds.fact.row_errors import with_unfit
from meshmart.builds.following import Following
from meshmart.checks.quarantine import key_values
from meshmart.core.business_time import BEGINNING
from meshmart.core.column_types import DATE, TEXT
from meshmart.core.statements import TRUE, Sql, Staged, all_of, each, no_rows, over, sql


def choose_keys(inputs: FactInputs, following: Following) -> Staged:
    """What changed rows reach, the rows of pending dates that are due, and what a master touches."""
    changed, driver = inputs.changed_inputs(), inputs.fact.driver
    joined, keys = [table for table in changed if table != driver], []
    if inputs.due:
        keys.append(_of_due_days(inputs))
    if driver and inputs.table.void_days is not None:
        logged = [table for table in joined if table in inputs.current_tables]
        if inputs.due or logged:
            keys.append(_deleted(inputs, driver, BEGINNING if inputs.due else _earliest_change(inputs, logged)))
    if masters := [at for at, one in enumerate(inputs.masters) if one.table in inputs.changed_upstream()]:
        keys += [keys_touched_by(inputs, inputs.table.enrich[at], inputs.masters[at]) for at in masters]
        on_a_measure = sql("reasons LIKE {pattern:value}", pattern=f"%{MEASURE_FAILS} %")
        keys.append(_quarantined(inputs, TRUE if inputs.judges_master_values else on_a_measure))
    complete = "SELECT {names} FROM ({keys}) WHERE {complete}"
    names, is_complete = following.partition, all_of(each("{c} IS NOT NULL", following.partition))
    partitions = [sql(complete, names=names, keys=one, complete=is_complete) for one in keys]
    return following.distinct([no_rows(names), *following.touched_by(changed), *partitions])


def _quarantined(inputs: FactInputs, where: Sql) -> Sql:
    query = "SELECT row_key FROM meta_quarantine WHERE table_name = {table:value} AND {where}"
    held = inputs.warehouse.pull(sql(query, table=inputs.step.table, where=where), {"row_key": TEXT})
    return sql("SELECT {key} FROM {held}", key=key_values(inputs.key), held=held)


def _earliest_change(inputs: FactInputs, tables: Collection[str]) -> datetime:
    """A joined table that is read late may tell of the time before a purge that is published."""
    earliest = "SELECT MIN(COALESCE(_changed_at, _stamp)) FROM {table} WHERE _batch > {used}"
    found = (
        inputs.used(one) and inputs.warehouse.value(sql(earliest, table=one, used=inputs.used(one))) for one in tables
    )
    return min(time - MINUTE if time else BEGINNING for time in found)


def _deleted(inputs: FactInputs, driver: str, since: datetime) -> Sql:
    deleted = "SELECT {key} FROM {ods} WHERE _op = 'delete' AND _stamp >= {since}"
    return inputs.warehouse.pull(sql(deleted, key=inputs.states[driver].key, ods=driver, since=since), inputs.key).rows


def _of_due_days(inputs: FactInputs) -> Sql:
    first, last, clock, event = inputs.due[0], inputs.due[-1], inputs.session.clock, inputs.table.event_time
    if inputs.columns[event] != DATE:
        first, last = clock.start_of(first), clock.close_of(last)
    due = "SELECT {key} FROM stream WHERE {event} BETWEEN {first} AND {last}"
    query = sql(due, key=inputs.key, event=event, first=first, last=last)
    stream = with_unfit(inputs.stream_over({}), list(inputs.fact.stream))
    return inputs.warehouse.pull(over(query, stream=stream), inputs.key).rows
