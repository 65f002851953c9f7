"""A fact against its ODS table and its masters."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date

from sqlglot import exp

from meshmart.builds.fact.build import FactBuild
from meshmart.builds.fact.enrichment import lookup_instant
from meshmart.builds.fact.row_errors import UNFIT, with_unfit
from meshmart.builds.fact.stream import pull_stream
from meshmart.builds.history.placeholder import PLACEHOLDER_KEY
from meshmart.builds.history.spellings import spellings_of
from meshmart.checks.gate import Result
from meshmart.checks.quarantine import key_text
from meshmart.core.column_types import DATE, INTEGER, TEXT, Columns
from meshmart.core.statements import TRUE, Sql, all_of, among, any_of, each, matching, over, sql
from meshmart.loads.ods import last_good_rows
from meshmart.project.steps import CURRENT, Step

_GROUPS = """
    SELECT {shared}, MIN({event}) AS _first, MAX({event}) AS _last, COUNT(*) AS _facts FROM {rows} GROUP BY {shared}"""


def audit_fact(build: FactBuild, since: int) -> Iterator[Result]:
    """Of the published fact. Batch numbers run through all tables, so ODS rows past `since` have not been audited."""
    table, warehouse = build.table, build.warehouse
    if driver := build.fact.driver:
        on = all_of([matching(table.key, "s", "f"), _span_of_new_keys(build, driver, since)])
        differing = _differing(build, sql("stream"), sql("{fact}", fact=build.step.table), on)
        stream = with_unfit(_stream(build, driver, since), list(build.fact.stream))
        warehouse.pull("stage_unpublished", over(differing, stream=stream), _identifying(build))
        held = sql("SELECT row_key FROM meta_quarantine WHERE table_name = {table:value}", table=build.step.table)
        warehouse.pull("stage_held", held, {"row_key": TEXT})
        yield _accounted_for(build, sql("stage_held"), build.waiting)
    days = build.session.ledger.days(build.step.table)
    changed = among(table.date_column, [day for day, batch in days.items() if batch and batch > since])
    rows = sql("{fact} WHERE {changed}", fact=build.step.table, changed=changed if since else TRUE)
    for at in range(len(table.enrich)):
        shared, event = _shared(build, at), build.columns[table.event_time]
        query = sql(_GROUPS, shared=shared, event=table.event_time, rows=rows)
        warehouse.pull("stage_groups", query, shared | {"_first": event, "_last": event, "_facts": INTEGER})
        yield _on_right_versions(build, at)


def audit_fact_batch(build: FactBuild, new: Sql) -> Iterator[Result]:
    """Of the staged rows of a slice, which has every key that ODS has changed. The bad ones are in stage_bad."""
    table, stage, rows = build.table, build.stage, sql("({new}) AS n", new=new)
    if driver := build.fact.driver:
        since = 0 if build.is_whole else build.used(driver)
        pull_stream(
            build.warehouse, "stage_landed", _stream(build, driver, since), _identifying(build) | _amounts(build)
        )
        landed = sql("(FROM stage_landed WHERE {unfit} IS NULL)", unfit=UNFIT)
        differing = _differing(build, landed, sql("({new})", new=new), matching(table.key, "s", "f"))
        stage.create("stage_unpublished", differing)
        stage.drop("stage_landed")
        yield _accounted_for(build, sql("stage_bad"), build.postponed)
    for at in range(len(table.enrich)):
        if stage.create("stage_groups", sql(_GROUPS, shared=_shared(build, at), event=table.event_time, rows=rows)):
            yield _on_right_versions(build, at)


def _identifying(build: FactBuild) -> Columns:
    return build.key | {build.table.event_time: build.fact.stream[build.table.event_time]}


def _amounts(build: FactBuild) -> Columns:
    return {
        name: column
        for name, column in build.fact.stream.items()
        if column.kind in ("integer", "decimal") and name not in (*build.table.key, *build.table.types)
    }


def _stream(build: FactBuild, driver: str, since: int) -> exp.Query:
    landed = last_good_rows(driver, build.states[driver], after_batch=since)
    return build.stream_over({driver + CURRENT: landed})


def _differing(build: FactBuild, stream: Sql, facts: Sql, on: Sql) -> Sql:
    return sql(
        "SELECT {needed:s} FROM {stream} AS s LEFT JOIN {facts} AS f ON {on} WHERE {first:f} IS NULL OR {differs}",
        needed=_identifying(build),
        stream=stream,
        facts=facts,
        on=on,
        first=build.table.key[0],
        differs=any_of(each("{c:s} IS DISTINCT FROM {c:f}", _amounts(build))),
    )


def _accounted_for(build: FactBuild, held: Sql, pending: Iterable[date]) -> Result:
    """Judges the rows in stage_unpublished."""
    table = build.table
    event = sql("{c}", c=table.event_time)
    unexplained = sql(
        """FROM (SELECT {key} AS row_key, CAST({local} AS DATE) AS day FROM stage_unpublished)
           ANTI JOIN {held} USING (row_key) WHERE NOT COALESCE({pending}, false)""",
        key=key_text(table.key),
        local=event if build.fact.stream[table.event_time] == DATE else build.session.clock.local(event),
        held=held,
        pending=among("day", sorted(pending)),
    )
    name = f"each row of {build.fact.driver} is published with its amounts, quarantined or pending"
    return Result.of(name, build.stage.count(unexplained))


def _span_of_new_keys(build: FactBuild, driver: str, since: int) -> Sql:
    """Follows from the join, and lets an engine without indexes pass over the older facts."""
    ours, theirs = build.table.key[0], build.states[driver].key[0]
    if not since or build.columns[ours] != INTEGER:
        return TRUE
    ends = sql("SELECT MIN({c}), MAX({c}) FROM {ods} WHERE _batch > {since}", c=theirs, ods=driver, since=since)
    ((low, high),) = build.warehouse.rows(ends)
    return sql("{c:f} BETWEEN {low} AND {high}", c=ours, low=low, high=high)


def _shared(build: FactBuild, at: int) -> Columns:
    return {name: build.columns[name] for name in (*build.fact.taken[at], *build.table.enrich[at].by)}


def _pull_master(build: FactBuild, master: Step, taken: Mapping[str, str]) -> None:
    """A live loop's brief round takes only the keys that its facts are on, so that its cost follows the batch."""
    key, theirs, rows = master.declaration.key, build.states[master.table].columns, sql("{t} AS m", t=master.table)
    if build.session.run.is_brief:
        build.stage.create("stage_taken", sql("SELECT DISTINCT {c} AS taken FROM stage_groups", c=next(iter(taken))))
        build.warehouse.share("stage_taken", {"taken": INTEGER})
        rows = sql(
            """(SELECT DISTINCT {key:v} FROM stage_taken AS t JOIN {master} AS v ON {surrogate:v} = t.taken) AS k
               JOIN {master} AS m ON {on}""",
            key=key,
            master=master.table,
            surrogate=master.surrogate_key,
            on=matching(key, "m", "k"),
        )
    needed = {name: theirs[name] for name in (*taken.values(), *key, "valid_from")}
    build.warehouse.pull("stage_master", sql("SELECT {needed:m} FROM {rows}", needed=needed, rows=rows), needed)


def _on_right_versions(build: FactBuild, at: int) -> Result:
    """Judges stage_groups: facts that share a version, by their first and last time, and not row by row."""
    enrichment, taken, event = build.table.enrich[at], build.fact.taken[at], build.columns[build.table.event_time]
    master = build.session.run.project.steps[enrichment.master]
    _pull_master(build, master, taken)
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
