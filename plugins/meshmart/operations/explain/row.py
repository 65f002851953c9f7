"""The row that was asked about, and how its values are shown."""

from collections.abc import Iterable, Mapping, Sequence

from meshmart.core.business_time import Clock
from meshmart.core.column_types import Columns
from meshmart.core.errors import MASK, MeshmartError
from meshmart.core.statements import all_of, literal, sql
from meshmart.engines import Warehouse
from meshmart.loads.values import parsed
from meshmart.project.amounts import row_key_of
from meshmart.project.graph import Project
from meshmart.project.privacy import hiding
from meshmart.project.steps import Step
from meshmart.state.ledger import Ledger
from meshmart.state.restatements.model import Values, text_of
from meshmart.state.restatements.wording import change_of, shown
from meshmart.state.tables import stored_columns


class AskedRow:
    def __init__(self, project: Project, warehouse: Warehouse, step: Step, given: Sequence[str]) -> None:
        self.project, self.warehouse, self.step, self.table = project, warehouse, step, step.table
        self.ledger, self.hides, self.clock = Ledger(warehouse), hiding(project), project.clock
        self.states = self.ledger.states()
        if self.table not in (known := stored_columns(self.states)):
            raise MeshmartError(f"{self.table} has not been loaded yet. First: meshmart run")
        self.columns = known[self.table]
        self.key = row_key_of(project, self.table, known) or self.states[self.table].key
        if not self.key:
            raise MeshmartError(f"{self.table} has no key to name a row by. Declare `key` in {step.file}.")
        if not self.columns.keys() >= {*self.key}:
            raise MeshmartError(f"{self.table} has been edited, and lacks its new key. First: meshmart run")
        if len(given) != len(self.key):
            raise MeshmartError(f"Give one value for each of the key's columns, in this order: {', '.join(self.key)}.")
        self._typed = {name: self._parsed(name, text) for name, text in zip(self.key, given, strict=True)}
        self.key_values: Values = {name: text_of(value) for name, value in self._typed.items()}

    def _parsed(self, name: str, text: str) -> object:
        if text == "NULL" and not self.step.declaration.key:
            return None
        type = self.columns[name]
        value = self.warehouse.stage.local.value(sql("SELECT {value}", value=parsed(literal(text), type, Clock("UTC"))))
        if value is None:
            example = " Write it as 2024-03-01." if type.kind == "date" else ""
            raise MeshmartError(f"The value for {name} is not a valid {type}.{example}")
        return value

    def stored(self, table: str, columns: Columns, key: Sequence[str] = ()) -> list[Values]:
        """The rows of this table or another, where the key may have other names."""
        conditions = (
            sql("{c} IS NULL" if value is None else "{c} = {value:value}", c=name, value=value)
            for name, value in zip(key or self.key, self._typed.values(), strict=True)
        )
        query = sql("SELECT {names} FROM {table} WHERE {where}", names=columns, table=table, where=all_of(conditions))
        rows = self.warehouse.stage.rows(self.warehouse.pull(query, columns).rows)
        return [dict(zip(columns, map(text_of, row), strict=True)) for row in rows]

    def _visible(self, name: str, value: str | None, table: str | None) -> str | None:
        return MASK if self.hides(table or self.table, name) else value

    def listed(self, values: Mapping[str, str | None], table: str | None = None) -> str:
        return ", ".join(f"{name} {shown(self._visible(name, value, table))}" for name, value in values.items())

    def changes(self, old: Values, new: Values, names: Iterable[str], table: str | None = None) -> str:
        changed = (name for name in names if old.get(name) != new.get(name))
        return ", ".join(
            change_of(name, self._visible(name, old.get(name), table), self._visible(name, new.get(name), table))
            for name in changed
        )
