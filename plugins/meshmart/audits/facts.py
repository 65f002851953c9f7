"""A published fact against its ODS table and its masters."""

from collections.abc import Iterator

from meshmart.checkpoint.gate import Result
from meshmart.checkpoint.quarantine import key_text
from meshmart.column_types import DATE, INTEGER, TEXT
from meshmart.declarations.project import CURRENT
from meshmart.statements import TRUE, Sql, all_of, among, any_of, each, matching, over, sql
from meshmart.steps.enrichment import lookup_instant
from meshmart.steps.fact import FactBuild
from meshmart.steps.ods import last_good_rows
from meshmart.steps.placeholder import PLACEHOLDER_KEY
from meshmart.steps.spellings import spellings_of
from meshmart.steps.unfit import with_unfit


def audit_fact(build: FactBuild, since: int) -> Iterator[Result]:
    days = build.session.ledger.days(build.step.table)
    changed = among(build.table.date_column, [day for day, batch in days.items() if batch and batch > since])
    if driver := build.fact.driver:
        yield _accounted_for(build, driver, since)
    for at in range(len(build.table.enrich)):
        yield _on_right_versions(build, at, changed if since else TRUE)


def _accounted_for(build: FactBuild, driver: str, since: int) -> Result:
    """Batch numbers run through all tables, so that ODS rows past `since` are those that the last audit did not see."""
    table, warehouse, stream = build.table, build.warehouse, build.fact.stream
    landed = last_good_rows(driver, build.states[driver], with_deleted=False, after_batch=since)
    numbers = [
        name
        for name, column in stream.items()
        if column.kind in ("integer", "decimal") and name not in (*table.key, *table.types)
    ]
    needed = build.key | {table.event_time: stream[table.event_time]}
    differing = sql(
        "SELECT {needed:s} FROM stream AS s LEFT JOIN {fact} AS f ON {on} WHERE f._batch IS NULL OR {differs}",
        needed=needed,
        fact=build.step.table,
        on=all_of([matching(table.key, "s", "f"), _span_of_new_keys(build, driver, since)]),
        differs=any_of(each("{c:s} IS DISTINCT FROM {c:f}", numbers)),
    )
    rows = with_unfit(build.stream_over({driver + CURRENT: landed}), list(stream))
    warehouse.pull("stage_unpublished", over(differing, stream=rows), needed)
    held = sql("SELECT row_key FROM meta_quarantine WHERE table_name = {table:value}", table=build.step.table)
    warehouse.pull("stage_held", held, {"row_key": TEXT})
    event = sql("{c}", c=table.event_time)
    unexplained = sql(
        """FROM (SELECT {key} AS row_key, CAST({local} AS DATE) AS day FROM stage_unpublished)
           ANTI JOIN stage_held USING (row_key) WHERE NOT COALESCE({pending}, false)""",
        key=key_text(table.key),
        local=event if stream[table.event_time] == DATE else build.session.clock.local(event),
        pending=among("day", sorted(build.waiting)),
    )
    name = f"each row of {driver} is published with its amounts, quarantined or pending"
    return Result.of(name, build.stage.count(unexplained))


def _span_of_new_keys(build: FactBuild, driver: str, since: int) -> Sql:
    """Follows from the join, and lets an engine without indexes pass over the older facts."""
    ours, theirs = build.table.key[0], build.states[driver].key[0]
    if not since or build.columns[ours] != INTEGER:
        return TRUE
    ends = sql("SELECT MIN({c}), MAX({c}) FROM {ods} WHERE _batch > {since}", c=theirs, ods=driver, since=since)
    ((low, high),) = build.warehouse.rows(ends)
    return sql("{c:f} BETWEEN {low} AND {high}", c=ours, low=low, high=high)


def _on_right_versions(build: FactBuild, at: int, changed: Sql) -> Result:
    """Facts that share a version are judged by their first and last time, which spares a join of every row."""
    table, enrichment, taken = build.table, build.table.enrich[at], build.fact.taken[at]
    master = build.session.run.project.steps[enrichment.master]
    key, theirs, event = master.declaration.key, build.states[master.table].columns, build.columns[table.event_time]
    shared = {name: build.columns[name] for name in (*taken, *enrichment.by)}
    groups = "SELECT {shared}, MIN({event}), MAX({event}), COUNT(*) FROM {fact} WHERE {changed} GROUP BY {shared}"
    query = sql(groups, shared=shared, event=table.event_time, fact=build.step.table, changed=changed)
    build.warehouse.pull("stage_groups", query, shared | {"_first": event, "_last": event, "_facts": INTEGER})
    needed = {name: theirs[name] for name in (*taken.values(), *key, "valid_from")}
    build.warehouse.pull(
        "stage_master", sql("SELECT {needed} FROM {master}", needed=needed, master=master.table), needed
    )

    spellings = spellings_of(build.session, master.table)
    same = [sql("{a:g} IS NOT DISTINCT FROM {b:v}", a=ours, b=other) for ours, other in taken.items()]
    wrong = sql(
        """WITH versions AS (
               SELECT *, lag(valid_from) OVER w IS NULL AS _is_first, lead(valid_from) OVER w AS _next
               FROM ({master}) WHERE {surrogate} <> {placeholder}
               WINDOW w AS (PARTITION BY {key} ORDER BY valid_from))
           SELECT COALESCE(SUM(_facts), 0) FROM stage_groups AS g LEFT JOIN versions AS v ON {ours:g} = {surrogate:v}
           WHERE CASE WHEN {ours:g} = {placeholder} THEN EXISTS (FROM versions AS k WHERE {known})
                      ELSE NOT ({same} AND (v._is_first OR {first} >= v.valid_from)
                                AND (v._next IS NULL OR {last} < v._next)) END""",
        surrogate=master.surrogate_key,
        placeholder=PLACEHOLDER_KEY,
        master=spellings.keyed(sql("FROM stage_master")),
        key=spellings.key,
        ours=next(iter(taken)),
        known=spellings.same("g", "k", enrichment.by),
        same=all_of([sql("COALESCE({same}, false)", same=spellings.same("g", "v", enrichment.by)), *same]),
        first=lookup_instant(build.session.clock, "_first", event),
        last=lookup_instant(build.session.clock, "_last", event),
    )
    return Result.of(f"each fact is on the version of {master.table} of its time", int(build.stage.value(wrong)))
