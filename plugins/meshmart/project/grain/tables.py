"""The grain of a project's tables, from their declarations and their SELECTs."""

from collections.abc import Mapping
from dataclasses import replace

from sqlglot import exp

from meshmart.core.column_types import Columns
from meshmart.project.grain.model import Adds, Grain, Trait
from meshmart.project.grain.queries import grain_of, unread
from meshmart.project.readable import readable
from meshmart.project.selects import Select
from meshmart.project.steps import Step, table_behind
from meshmart.project.tables import FactTable, keeps_changes


class Grains:
    def __init__(self, steps: Mapping[str, Step], known: Mapping[str, Columns]) -> None:
        self._steps, self._known = steps, known
        self._found: dict[str, Grain] = {}

    def of(self, select: Select) -> Grain:
        columns = readable(select.inputs, self._steps, self._known)
        scope = select.scope(columns) if columns.keys() >= set(select.inputs) else None
        return grain_of(scope, self._of_table) if scope else unread(select.written)

    def _of_table(self, name: str) -> Grain:
        if table_behind(name) not in self._steps:
            return Grain()
        if name not in self._found:
            step = self._steps[table_behind(name)]
            grain = self.of(step.select) if step.select and step.kind != "fact" else self._ungrouped(step, name)
            self._found[name] = replace(grain, keys=(*grain.keys, *_keys(step, name)))
        return self._found[name]

    def _ungrouped(self, step: Step, name: str) -> Grain:
        """Of a table whose rows no SELECT has grouped."""
        summed = self._summed(step)
        traits = {
            column: Trait(
                Adds.ALWAYS if column in summed else Adds.UNKNOWN,
                is_snapshot_date=step.kind == "snapshot" and column == "dt",
            )
            for column in readable([name], self._steps, self._known).get(name, ())
        }
        return Grain(tuple(traits.items()))

    def _summed(self, step: Step) -> set[str]:
        """The columns of a fact that a table below it sums, except those taken from a master, such as a price."""
        if not isinstance(fact := step.declaration, FactTable):
            return set()
        readers = (one.select for one in self._steps.values() if one.select and one.upstream == (step.table,))
        outputs = (output.unalias() for select in readers for output in select.written.selects)
        names = {one.this.name for one in outputs if isinstance(one, exp.Sum) and isinstance(one.this, exp.Column)}
        return names - {name for enrichment in fact.enrich for name in enrichment.take}


def _keys(step: Step, name: str) -> list[frozenset[str]]:
    key = frozenset(step.declaration.key)
    if step.kind == "calendar":
        return [frozenset(["calendar_date"]), frozenset(["date_key"])]
    if step.kind == "history":
        return [frozenset([step.surrogate_key]), key | {"valid_to"}]
    if not key or (keeps_changes(step.kind) and name == step.table):
        return []
    return [key | {"dt"} if step.kind == "snapshot" else key]
