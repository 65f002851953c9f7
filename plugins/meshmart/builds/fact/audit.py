"""A fact against its ODS table and its masters."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date

from sqlglot import exp

from meshmart.builds.fact.enrichment import lookup_instant
from meshmart.builds.fact.inputs import FactInputs
from meshmart.builds.fact.row_errors import UNFIT, with_unfit
from meshmart.builds.fact.stream import pull_stream
from meshmart.builds.history.placeholder import PLACEHOLDER_KEY, is_version
from meshmart.checks.gate import Result
from meshmart.checks.quarantine import key_text
from meshmart.core.column_types import DATE, INTEGER, TEXT, Columns
from meshmart.core.statements import TRUE, Sql, Staged, all_of, among, any_of, each, matching, over, sql
from meshmart.loads.ods import last_good_rows
from meshmart.project.steps import CURRENT, Step

_GROUPS = """
    SELECT {shared}, MIN({event}) AS _first, MAX({event}) AS _last, COUNT(*) AS _facts FROM {rows} GROUP BY {shared}"""


def audit_fact(inputs: FactInputs, since: int) -> Iterator[Result]:
    """Of the published fact. Batch numbers run through all tables, so ODS rows past `since` have not been audited."""
    table, warehouse = inputs.table, inputs.warehouse
    if driver := inputs.fact.driver:
        span = _span_of_new_keys(inputs, driver, since)
        new, facts = (
            sql("(SELECT * FROM {t} WHERE {span})", t=one, span=span) for one in ("stream", inputs.step.table)
        )
        differing = _differing(inputs, new, facts, matching(table.key, "s", "f"))
        stream = with_unfit(_stream(inputs, driver, since), list(inputs.fact.stream))
        unpublished = warehouse.pull(over(differing, stream=stream), _identifying(inputs))
        held = sql("SELECT row_key FROM meta_quarantine WHERE table_name = {table:value}", table=inputs.step.table)
        yield _accounted_for(inputs, unpublished, warehouse.pull(held, {"row_key": TEXT}), inputs.waiting)
    days = inputs.session.ledger.days(inputs.step.table)
    changed = among(table.date_column, [day for day, batch in days.items() if batch and batch > since])
    rows = sql("{fact} WHERE {changed}", fact=inputs.step.table, changed=changed if since else TRUE)
    for at in range(len(table.enrich)):
        shared, event = _shared(inputs, at), inputs.columns[table.event_time]
        query = sql(_GROUPS, shared=shared, event=table.event_time, rows=rows)
        groups = warehouse.pull(query, shared | {"_first": event, "_last": event, "_facts": INTEGER})
        yield _on_right_versions(inputs, at, groups)


def audit_fact_batch(
    inputs: FactInputs, new: Sql, bad: Staged, postponed: Iterable[date], narrowed: Mapping[str, Sql] | None
) -> Iterator[Result]:
    """Of the staged rows of the whole fact, or of a slice that has every changed key, with its narrowed inputs."""
    table, stage, rows = inputs.table, inputs.stage, sql("({new}) AS n", new=new)
    if driver := inputs.fact.driver:
        stream = _stream(inputs, driver, 0 if narrowed is None else inputs.used(driver), narrowed)
        landed = pull_stream(inputs.warehouse, stream, _identifying(inputs) | _amounts(inputs))
        fit = sql("(FROM {landed} WHERE {unfit} IS NULL)", landed=landed, unfit=UNFIT)
        unpublished = stage.create(_differing(inputs, fit, sql("({new})", new=new), matching(table.key, "s", "f")))
        stage.drop(landed)
        yield _accounted_for(inputs, unpublished, bad, postponed)
    for at in range(len(table.enrich)):
        groups = stage.create(sql(_GROUPS, shared=_shared(inputs, at), event=table.event_time, rows=rows))
        if groups.count:
            yield _on_right_versions(inputs, at, groups)


def _identifying(inputs: FactInputs) -> Columns:
    return inputs.key | {inputs.table.event_time: inputs.fact.stream[inputs.table.event_time]}


def _amounts(inputs: FactInputs) -> Columns:
    return {
        name: column
        for name, column in inputs.fact.stream.items()
        if column.kind in ("integer", "decimal") and name not in (*inputs.table.key, *inputs.table.types)
    }


def _stream(inputs: FactInputs, driver: str, since: int, joined: Mapping[str, Sql] | None = None) -> exp.Query:
    landed = last_good_rows(driver, inputs.states[driver], after_batch=since)
    return inputs.stream_over({**(joined or {}), driver + CURRENT: landed})


def _differing(inputs: FactInputs, stream: Sql, facts: Sql, on: Sql) -> Sql:
    return sql(
        "SELECT {needed:s} FROM {stream} AS s LEFT JOIN {facts} AS f ON {on} WHERE {first:f} IS NULL OR {differs}",
        needed=_identifying(inputs),
        stream=stream,
        facts=facts,
        on=on,
        first=inputs.table.key[0],
        differs=any_of(each("{c:s} IS DISTINCT FROM {c:f}", _amounts(inputs))),
    )


def _accounted_for(inputs: FactInputs, unpublished: Staged, held: Staged, pending: Iterable[date]) -> Result:
    table = inputs.table
    event = sql("{c}", c=table.event_time)
    unexplained = sql(
        """SELECT u.* FROM (SELECT *, {key} AS _key, CAST({local} AS DATE) AS _day FROM {unpublished}) AS u
           ANTI JOIN {held} AS h ON h.row_key = u._key WHERE NOT COALESCE({pending}, false)""",
        key=key_text(table.key),
        local=event if inputs.fact.stream[table.event_time] == DATE else inputs.session.clock.local(event),
        unpublished=unpublished,
        held=held,
        pending=among("_day", sorted(pending)),
    )
    name = f"each row of {inputs.fact.driver} is published with its amounts, quarantined or pending"
    return Result.found(inputs.session, name, unexplained, list(_identifying(inputs)))


def _span_of_new_keys(inputs: FactInputs, driver: str, since: int) -> Sql:
    """Follows from the join, and lets an engine pass over the older facts, and the older rows that the stream joins."""
    ours, theirs = inputs.table.key[0], inputs.states[driver].key[0]
    if not since or inputs.columns[ours] != INTEGER:
        return TRUE
    ends = sql("SELECT MIN({c}), MAX({c}) FROM {ods} WHERE _batch > {since}", c=theirs, ods=driver, since=since)
    ((low, high),) = inputs.warehouse.rows(ends)
    return sql("{c} BETWEEN {low} AND {high}", c=ours, low=low, high=high)


def _shared(inputs: FactInputs, at: int) -> Columns:
    return {name: inputs.columns[name] for name in (*inputs.fact.taken[at], *inputs.table.enrich[at].by)}


def _pull_master(inputs: FactInputs, at: int, master: Step, groups: Staged) -> Staged:
    """For a few facts it takes only the keys that they are on, so that its cost follows the batch."""
    key, theirs, rows = master.declaration.key, inputs.states[master.table].columns, sql("{t} AS m", t=master.table)
    taken = inputs.fact.taken[at]
    if inputs.cache and groups.count <= inputs.cache.most_rows:
        versions = inputs.stage.create(
            sql("SELECT DISTINCT {c} AS taken FROM {groups}", c=next(iter(taken)), groups=groups)
        )
        rows = sql(
            """(SELECT DISTINCT {key:v} FROM {versions} AS t JOIN {master} AS v ON {surrogate:v} = t.taken) AS k
               JOIN {master} AS m ON {on}""",
            key=key,
            versions=inputs.warehouse.share(versions, {"taken": INTEGER}),
            master=master.table,
            surrogate=master.surrogate_key,
            on=matching(key, "m", "k"),
        )
    elif inputs.masters[at].can_narrow:
        # The join chose its keys in the same way, so only the whole master can confirm that one is unknown.
        unknown = sql("FROM {groups} WHERE {c} = {key}", groups=groups, c=next(iter(taken)), key=PLACEHOLDER_KEY)
        if not inputs.stage.count(unknown):
            rows = inputs.masters[at].rows_for(groups.rows, inputs.table.enrich[at].by)
    needed = {name: theirs[name] for name in (*taken.values(), *key, "valid_from")}
    return inputs.warehouse.pull(sql("SELECT {needed:m} FROM {rows}", needed=needed, rows=rows), needed)


def _on_right_versions(inputs: FactInputs, at: int, groups: Staged) -> Result:
    """Judges groups of facts that share a version by their first and last time, and not row by row."""
    enrichment, taken, event = inputs.table.enrich[at], inputs.fact.taken[at], inputs.columns[inputs.table.event_time]
    master = inputs.session.project.steps[enrichment.master]
    if master.validity:
        return _with_values_of_their_time(inputs, at, groups)
    versions = _pull_master(inputs, at, master, groups)
    spellings = inputs.masters[at].spellings
    same = [sql("{a:g} IS NOT DISTINCT FROM {b:v}", a=ours, b=other) for ours, other in taken.items()]
    wrong = sql(
        """WITH versions AS (
               SELECT *, lag(valid_from) OVER w IS NULL AS _is_first, lead(valid_from) OVER w AS _next
               FROM ({master}) WHERE {is_version}
               WINDOW w AS (PARTITION BY {key} ORDER BY valid_from))
           SELECT COALESCE(SUM(_facts), 0) FROM {groups} AS g LEFT JOIN versions AS v ON {ours:g} = {surrogate:v}
           WHERE CASE WHEN {ours:g} < 0 THEN EXISTS (FROM versions AS k WHERE {known})
                      ELSE NOT ({same} AND (v._is_first OR {first} >= v.valid_from)
                                AND (v._next IS NULL OR {last} < v._next)) END""",
        surrogate=master.surrogate_key,
        is_version=is_version(master.surrogate_key),
        master=spellings.keyed(versions.rows),
        groups=groups,
        key=spellings.key,
        ours=next(iter(taken)),
        known=spellings.same("g", "k", enrichment.by),
        same=all_of([sql("COALESCE({same}, false)", same=spellings.same("g", "v", enrichment.by)), *same]),
        first=lookup_instant(inputs.session.clock, "_first", event),
        last=lookup_instant(inputs.session.clock, "_last", event),
    )
    facts = int(inputs.stage.value(wrong))
    inputs.stage.drop(versions)
    inputs.stage.drop(groups)
    return Result.of(f"each fact is on the version of {master.table} of its time", facts)


def _with_values_of_their_time(inputs: FactInputs, at: int, groups: Staged) -> Result:
    """Without a surrogate key, each group's first and last fact must have the values that held then."""
    master, by, taken = inputs.masters[at], inputs.table.enrich[at].by, inputs.fact.taken[at]
    wrong = sql(
        """WITH versions AS (
               SELECT *, lag(valid_from) OVER w IS NULL AS _is_first, lead(valid_from) OVER w AS _next
               FROM {master} WINDOW w AS (PARTITION BY {key} ORDER BY valid_from)
           ), ends AS (SELECT *, {first} AS _at FROM {groups} UNION SELECT *, {last} FROM {groups})
           FROM ends AS g LEFT JOIN versions AS v
           ON {known} AND (v._is_first OR g._at >= v.valid_from) AND (v._next IS NULL OR g._at < v._next)
           WHERE {differs}""",
        master=master.versions(taken.values()),
        key=master.spellings.key,
        groups=groups,
        first=lookup_instant(inputs.session.clock, "_first", inputs.columns[inputs.table.event_time]),
        last=lookup_instant(inputs.session.clock, "_last", inputs.columns[inputs.table.event_time]),
        known=master.spellings.same("g", "v", by),
        differs=any_of(
            sql("{a:g} IS DISTINCT FROM {b:v}", a=ours, b=master.in_versions(theirs)) for ours, theirs in taken.items()
        ),
    )
    return Result.of(f"each fact has the values of {master.table} of its time", inputs.stage.count(wrong))
