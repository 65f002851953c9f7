"""Erases forgotten people from a read, before anything of it is checked or kept."""

from collections.abc import Sequence

from meshmart.core.business_time import Clock
from meshmart.core.erasure import erased, person_digest
from meshmart.core.statements import Sql, any_of, sql
from meshmart.loads.drift import Plan
from meshmart.loads.values import parsed
from meshmart.project.steps import Step
from meshmart.state.schema import META
from meshmart.state.session import Session
from meshmart.state.tables import TableState


def marked_columns(step: Step, state: TableState) -> list[str]:
    """With those that were personal when they left the declaration, as they keep their values."""
    declared = step.declaration.columns
    left = (name for name in state.personal or () if name not in declared and name in state.columns)
    return [*(name for name, column in declared.items() if column.personal), *left]


def fields_of(line: Sql) -> Sql:
    """One row for each piece of a line that could not be split into columns."""
    return sql("unnest(regexp_split_to_array({line}, {separators:value}))", line=line, separators='[,;|\t"\n{}:]')


class Forgotten:
    """`named_by` lists the sets of source columns by which people were forgotten in this table."""

    def __init__(self, session: Session, plan: Plan, named_by: Sequence[Sequence[str]], clock: Clock) -> None:
        self.step, self.plan, self.named_by, self.clock = session.step, plan, named_by, clock
        self.marked = marked_columns(session.step, session.ledger.state(session.table, TableState))
        self.names = {plan.landed[name].source: name for name in plan.present}
        for source in {source for sources in named_by for source in sources} - self.names.keys():
            raise self.step.mistake(f"people were forgotten by the column {source}, so it has to be read.")
        digests = sql("SELECT digest FROM meta_forgotten WHERE table_name = {table:value}", table=session.table)
        self.digests = session.warehouse.pull(digests, {"digest": META["meta_forgotten"].columns["digest"]})

    def _is_known(self, sources: Sequence[str], texts: Sequence[Sql]) -> Sql:
        types = (self.plan.columns[self.names[source]] for source in sources)
        values = [parsed(text, type, self.clock) for text, type in zip(texts, types, strict=True)]
        return sql(
            "{digest} IN (SELECT digest FROM {known})", digest=person_digest(sources, values), known=self.digests
        )

    def erased_from(self, raw: Sql, others: Sequence[str]) -> Sql:
        """`raw` has the plan's columns as text, and the `others`."""
        is_forgotten = any_of(
            self._is_known(sources, [sql("{c:r}", c=self.names[source]) for source in sources])
            for sources in self.named_by
        )
        ids = {*self.step.declaration.key, *(self.names[source] for sources in self.named_by for source in sources)}
        values = {name: sql("{c}", c=name) for name in (*others, *self.plan.columns)}
        for name in filter(values.__contains__, self.marked):
            value = erased(values[name], self.plan.columns[name], name in ids)
            values[name] = sql("CASE WHEN _is_forgotten THEN {value} ELSE {c} END AS {c}", value=value, c=name)
        rows = "SELECT {values} FROM (SELECT r.*, {is_forgotten} AS _is_forgotten FROM ({raw}) AS r)"
        return sql(rows, values=values.values(), is_forgotten=is_forgotten, raw=raw)

    def lines_naming_one(self, lines: Sql) -> Sql:
        """The `_row` of each `line` that may be a forgotten person's. An id of several columns may be in any."""
        may_be = any_of(
            self._is_known(sources, [sql("trim(field)")]) if len(sources) == 1 else sql("TRUE")
            for sources in self.named_by
        )
        pieces = sql("SELECT _row, {fields} AS field FROM ({lines})", fields=fields_of(sql("line")), lines=lines)
        return sql("SELECT DISTINCT _row FROM ({pieces}) WHERE {may_be}", pieces=pieces, may_be=may_be)
