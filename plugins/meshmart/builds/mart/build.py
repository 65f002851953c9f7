"""A dimension or a mart: the result of one SELECT."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

from sqlglot import exp

from meshmart.builds.base import Build
from meshmart.builds.fact.stream import pull_selected
from meshmart.builds.history.spellings import knowing_collations
from meshmart.builds.mart.increments import apply_delta
from meshmart.checks.gate import Gate
from meshmart.checks.quarantine import Quarantine, key_text, row_text
from meshmart.core.column_types import DATE
from meshmart.core.statements import TRUE, Sql, among, no_rows, sql
from meshmart.engines import Shape
from meshmart.engines.dialects import to_duckdb
from meshmart.loads.replacement import Replacement
from meshmart.mysql_dialect.queries import typed_formula
from meshmart.project.tables import SelectTable
from meshmart.runtime.run import Session


@dataclass(frozen=True)
class Dates:
    """Some of a table's dates, and those of its input that make them up."""

    ours: list[date]
    table: str
    column: str
    theirs: list[date]


class SelectedBuild(Build):
    def __init__(self, session: Session) -> None:
        super().__init__(knowing_collations(session))
        assert isinstance(self.step.declaration, SelectTable) and self.step.select
        self.table, self.select, self.date_column = self.step.declaration, self.step.select, self.step.date_column
        self.unit = self.table.key or [name for name in [self.date_column] if name]

    def shape(self) -> Shape:
        by_date = [[self.date_column]] if self.date_column and self.table.key[:1] != (self.date_column,) else []
        return Shape(self.columns, self.table.key, [*by_date, *self.table.indexes])

    def compute(self, is_whole: bool) -> Sql | None:
        published = (None if is_whole else self._by_delta()) or self._by_select(is_whole)
        self.rows_in = self.stage.create("stage_new", sql("SELECT row_number() OVER () AS _row, * FROM stage_selected"))
        self.stage.drop("stage_selected")
        return published

    def _by_delta(self) -> Sql | None:
        warmth, (table, *others) = self.session.run.warmth, self.changed_upstream()
        delta = warmth.deltas.get(table) if warmth else None
        if others or not delta or (delta.before, delta.after) != (self.used(table), self.states[table].last_batch):
            return None
        return apply_delta(self, table, delta)

    def _by_select(self, is_whole: bool) -> Sql | None:
        changed = self.changed_upstream()
        dates = None if is_whole else self.changed_dates(self.used(changed[0]))
        if not dates or changed != [dates.table]:
            self._select_all()
            return None
        self._select("stage_selected", dates.table, among(dates.column, dates.theirs))
        self.covered = among("scope", map(str, dates.ours))
        return sql("{table} AS t WHERE {days}", table=self.step.table, days=among(str(self.date_column), dates.ours))

    def _select(self, name: str, table: str, chosen: Sql) -> None:
        pull_selected(self.warehouse, name, self._reading({table: chosen}), self.columns, self.step.table)

    def _reading(self, chosen: Mapping[str, Sql]) -> exp.Query:
        """The SELECT over some rows of its inputs. A star does not stand for meshmart's own columns."""
        has_star = any(output.is_star for one in self.select.tree.find_all(exp.Select) for output in one.expressions)
        inputs = dict.fromkeys(self.select.inputs if has_star else (), TRUE) | dict(chosen)
        rows = "SELECT {names} FROM {table} WHERE {where}"
        return self.select.reading(
            {name: sql(rows, names=self.catalog.visible(name), table=name, where=one) for name, one in inputs.items()}
        )

    def _select_all(self) -> None:
        """A table by day has ever more groups, and is computed a span of days at a time if the engine wants that."""
        dates = self.changed_dates(0)
        slices = self.warehouse.slices_for(dates.table) if dates and dates.ours == sorted(dates.theirs) else 1
        if not dates or (slices := min(slices, len(dates.ours))) < 2:
            pull_selected(self.warehouse, "stage_selected", self._reading({}), self.columns, self.step.table)
            return
        cuts = [dates.ours[len(dates.ours) * number // slices] for number in range(1, slices)]
        self.stage.create("stage_selected", no_rows(self.columns))
        for first, end in pairwise([date.min, *cuts, None]):
            span = "{c} >= {first} AND {c} < {end}" if end else "{c} >= {first}"
            self._select("stage_slice", dates.table, sql(span, c=dates.column, first=first, end=end))
            self.stage.insert("stage_selected", sql("FROM stage_slice"))

    def changed_dates(self, since: int) -> Dates | None:
        """The dates that the input's batches past a number touch, where the SELECT provably keeps dates apart."""
        # Without the date in it, a key could repeat outside the slice, where the checkpoint would not see it.
        if not self.date_column or (self.table.key and self.date_column not in self.table.key):
            return None
        origin = self.select.origins(self.catalog.visible_to(self.select)).get(self.date_column)
        source = self.session.run.project.steps.get(origin.table) if origin else None
        if not origin or not source or origin.column != source.date_column:
            return None
        batches = {day: batch for day, batch in self.session.ledger.days(origin.table).items() if batch}
        mapping = "SELECT {c}, CAST({formula} AS DATE) FROM (SELECT unnest(CAST({days:value} AS DATE[])) AS {c})"
        days = f"[{', '.join(map(str, batches))}]"
        formula = typed_formula(origin.formula, {origin.column: DATE}, self.session.clock.zone, self.select.file, DATE)
        ours = dict(self.stage.local.rows(sql(mapping, c=origin.column, formula=to_duckdb(formula), days=days)))
        touched = {ours[day] for day, batch in batches.items() if batch > since}
        if None in touched:
            return None
        return Dates(sorted(touched), origin.table, origin.column, [day for day in batches if ours[day] in touched])

    def check(self, gate: Gate, replacement: Replacement) -> Sql:
        gate.complete([*self.unit, *filter(None, [self.date_column]), *self.table.required], "block")
        if self.table.key:
            gate.unique_key("block")
        return super().check(gate, replacement)

    def collect(self, quarantine: Quarantine, gate: Gate) -> None:
        scope = sql("CAST({c} AS VARCHAR)", c=self.date_column) if self.date_column else None
        quarantine.collect(
            gate.failures(), sql("FROM stage_new"), key_text(self.table.key), row_text(self.columns), scope
        )
