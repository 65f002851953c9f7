"""Joins a fact's staged stream to its masters, and computes its measures."""

from functools import partial

from meshmart.builds.fact.inputs import FactInputs
from meshmart.builds.fact.measures import measured
from meshmart.core.business_time import Clock
from meshmart.core.column_types import DATE, ColumnType
from meshmart.core.statements import FALSE, Sql, Staged, any_of, each, sql
from meshmart.engines.stage import AT, Lookup


def lookup_instant(clock: Clock, event: str, column: ColumnType) -> Sql:
    """An event that has only a date takes the version at that day's close."""
    if column != DATE:
        return sql("{c}", c=event)
    midnight = sql("CAST(least({c}, DATE '9999-12-30') + 1 AS TIMESTAMP)", c=event)
    return sql("{midnight} - INTERVAL 1 MICROSECOND", midnight=clock.instant(midnight))


def enrich(inputs: FactInputs, stream: Sql) -> Staged:
    """Takes rows with the fact's dated columns, `_unfit` and `is_archived`, and gives the facts, numbered."""
    session, table, fact, stage = inputs.session, inputs.table, inputs.fact, inputs.stage
    instant = lookup_instant(session.clock, table.event_time, fact.dated[table.event_time])
    rows = sql("SELECT *, {instant} AS {at} FROM ({stream})", instant=instant, at=AT, stream=stream)
    # A master that is looked up by a column taken from another one needs a further pass.
    passes: list[list[int]] = []
    for at, enrichment in enumerate(table.enrich):
        if not passes or any(name in fact.taken[earlier] for earlier in passes[-1] for name in enrichment.by):
            passes.append([])
        passes[-1].append(at)
    budget = session.request.meshjoin_budget or session.project.settings.meshjoin_budget
    kept = inputs.cache.joins.setdefault(session.table, {}) if inputs.cache else None
    for positions in passes:
        lookups = []
        for at in positions:
            master, taken = inputs.masters[at], fact.taken[at] | _sure_span(inputs, at)
            # A join that is kept must also serve the keys of later rounds.
            among = master.rows_for(rows, table.enrich[at].by) if kept is None else None
            rows, by = master.spellings.looked_up_by(rows, table.enrich[at].by, f"_m{at}")
            versions = partial(master.versions, taken.values(), among)
            take = {ours: master.in_versions(theirs) for ours, theirs in taken.items()}
            lookups.append(Lookup(f"m{at}", versions, master.state.last_batch, master.spellings.key, by, take))
        rows = stage.look_up(rows, lookups, budget, kept)
    rows = measured(stage, fact, rows)
    values = [*_finished(inputs), sql("_unfit")]
    return stage.create(sql("SELECT row_number() OVER () AS _row, {values} FROM ({rows})", values=values, rows=rows))


def _sure_span(inputs: FactInputs, at: int) -> dict[str, str]:
    return {f"_m{at}{name}": name for name in inputs.masters[at].sure_span(inputs.fact.dated[inputs.table.event_time])}


def _finished(inputs: FactInputs) -> list[Sql]:
    """The stand-ins' values go in after the measures, which must stay NULL without a master."""
    fact, unknown, assumed = inputs.fact, list[Sql](), list[Sql]()
    values = {name: sql("{c}", c=name) for name in fact.all}
    for at, (enrichment, master) in enumerate(zip(inputs.table.enrich, inputs.masters, strict=True)):
        matched = sql("{c}", c=f"_m{at}_matched")
        # A key that was to come from an unknown master is itself unknown.
        earlier = (one for one, taken in zip(unknown, fact.taken, strict=False) if taken.keys() & set(enrichment.by))
        has_no_key = sql("{any} AND NOT {lost}", any=any_of(each("{c} IS NULL", enrichment.by)), lost=any_of(earlier))
        is_none = has_no_key if enrichment.optional else FALSE
        none, placeholder = master.stand_in(is_none=True), master.stand_in(is_none=False)
        for name, source in fact.taken[at].items():
            values[name] = sql(
                """CASE WHEN {matched} THEN {c} WHEN {is_none} THEN TRY_CAST({none:value} AS {type})
                        ELSE TRY_CAST({placeholder:value} AS {type}) END""",
                matched=matched,
                c=name,
                is_none=is_none,
                none=none.get(source),
                placeholder=placeholder.get(source),
                type=fact.all[name],
            )
        unknown.append(sql("NOT ({matched} OR {is_none})", matched=matched, is_none=is_none))
        assumed += [
            sql("{c}", c=f"_m{at}_assumed"),
            master.is_in_doubt(inputs.table.event_time, _sure_span(inputs, at)),
        ]
    values |= {"is_placeholder": any_of(unknown), "is_assumed": any_of(assumed)}
    return [sql("{value} AS {c}", value=value, c=name) for name, value in values.items()]
