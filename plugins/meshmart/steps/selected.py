"""A dimension or a mart: the result of one SELECT."""

from datetime import date

from sqlglot import exp

from meshmart.checkpoint.gate import Gate
from meshmart.checkpoint.quarantine import Quarantine, key_text, row_text
from meshmart.declarations.tables import SelectTable
from meshmart.engines import Shape
from meshmart.engines.dialects import to_duckdb
from meshmart.run import Session
from meshmart.statements import Sql, among, sql
from meshmart.steps.derived import Build
from meshmart.steps.replacement import Replacement


class SelectedBuild(Build):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        assert isinstance(self.step.declaration, SelectTable) and self.step.select
        self.table, self.select, self.date_column = self.step.declaration, self.step.select, self.step.date_column
        self.unit = self.table.key or [name for name in [self.date_column] if name]

    def shape(self) -> Shape:
        by_date = [[self.date_column]] if self.date_column and self.table.key[:1] != (self.date_column,) else []
        return Shape(self.columns, self.table.key, [*by_date, *self.table.indexes])

    def compute(self, is_whole: bool) -> Sql | None:
        query: exp.Query = self.select.tree
        published = None
        if not is_whole and self.date_column and (narrowed := self._narrowed(self.date_column)):
            query, days = narrowed
            published = sql("{table} AS t WHERE {days}", table=self.step.table, days=among(self.date_column, days))
            self.covered = among("scope", map(str, days))
        self.rows_in = self.warehouse.pull("stage_selected", query, self.columns)
        self.stage.create("stage_new", sql("SELECT row_number() OVER () AS _row, * FROM stage_selected"))
        self.stage.drop("stage_selected")
        return published

    def _narrowed(self, column: str) -> tuple[exp.Query, list[date]] | None:
        """The SELECT over only the dates that changed, where it provably keeps dates apart."""
        origin = self.select.origins(self.catalog.visible_to(self.select)).get(column)
        if not origin or self.changed_upstream() != [origin.table]:
            return None
        if origin.column != self.session.run.project.steps[origin.table].date_column:
            return None
        # Otherwise a key could repeat on a date outside the slice, where the checkpoint would not see it.
        if self.table.key and column not in self.table.key:
            return None
        batches = {day: batch for day, batch in self.session.ledger.days(origin.table).items() if batch}
        mapping = "SELECT {c}, CAST({formula} AS DATE) FROM (SELECT unnest(CAST([{days}] AS DATE[])) AS {c})"
        ours = dict(self.stage.rows(sql(mapping, c=origin.column, formula=to_duckdb(origin.formula), days=batches)))
        touched = {ours[day] for day, batch in batches.items() if batch > self.used(origin.table)}
        if None in touched:
            return None
        theirs = among(origin.column, [day for day in batches if ours[day] in touched])
        rows = sql(
            "SELECT {names} FROM {table} WHERE {theirs}",
            names=self.catalog.visible(origin.table),
            table=origin.table,
            theirs=theirs,
        )
        return self.select.reading({origin.table: rows}), sorted(touched)

    def check(self, gate: Gate, replacement: Replacement) -> Sql:
        gate.not_null(
            list(dict.fromkeys([*self.unit, *filter(None, [self.date_column]), *self.table.required])), "block"
        )
        gate.lengths("block")
        if self.table.key:
            gate.unique_key("block")
        return super().check(gate, replacement)

    def collect(self, quarantine: Quarantine, gate: Gate) -> None:
        scope = sql("CAST({c} AS VARCHAR)", c=self.date_column) if self.date_column else None
        quarantine.collect(
            gate.failures(), sql("FROM stage_new"), key_text(self.table.key), row_text(self.columns), scope
        )
