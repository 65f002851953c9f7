"""A dimension's or a mart's SELECT, and which of its dates a change in its input touches."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from meshmart.builds.cache import BuildCache
from meshmart.builds.inputs import Inputs
from meshmart.core.column_types import DATE
from meshmart.core.statements import sql
from meshmart.engines.dialects import to_duckdb
from meshmart.mysql_dialect.queries import typed_formula
from meshmart.project.selects import Origin
from meshmart.project.tables import SelectTable
from meshmart.project.totals import Total
from meshmart.state.session import Session


@dataclass(frozen=True)
class Dates:
    """Some of a table's dates, and those of its input that make them up."""

    ours: list[date]
    table: str
    column: str
    theirs: list[date]


class MartInputs(Inputs):
    def __init__(self, session: Session, cache: BuildCache | None = None) -> None:
        super().__init__(session, cache)
        assert isinstance(self.step.declaration, SelectTable) and self.step.select
        self.table, self.select, self.date_column = self.step.declaration, self.step.select, self.step.date_column
        self.unit: Sequence[str] = self.table.key or [name for name in [self.date_column] if name]

    @property
    def totals(self) -> dict[str, Total]:
        return self.once("totals", lambda: self.select.totals(self.catalog.visible_to(self.select)))

    @cached_property
    def date_origin(self) -> Origin | None:
        """An input's date column, where the SELECT provably keeps its dates apart."""
        # Without the date in it, a key could repeat outside the slice, where the checkpoint would not see it.
        if not self.date_column or (self.table.key and self.date_column not in self.table.key):
            return None
        origin = self.select.origins(self.catalog.visible_to(self.select)).get(self.date_column)
        source = self.session.project.steps.get(origin.table) if origin else None
        return origin if origin and source and origin.column == source.date_column else None

    def own_dates(self, theirs: Iterable[date]) -> dict[date, date | None]:
        """For each of some dates of `date_origin`, the one that it is part of here."""
        origin = self.date_origin
        assert origin is not None
        mapping = "SELECT {c}, CAST({formula} AS DATE) FROM (SELECT unnest(CAST({days:value} AS DATE[])) AS {c})"
        days = f"[{', '.join(map(str, theirs))}]"
        formula = typed_formula(origin.formula, {origin.column: DATE}, self.session.clock.zone, self.select.file, DATE)
        return dict(self.stage.local.rows(sql(mapping, c=origin.column, formula=to_duckdb(formula), days=days)))

    def changed_dates(self, since: int) -> Dates | None:
        """The dates that the input's batches past a number touch."""
        if not (origin := self.date_origin):
            return None
        batches = {day: batch for day, batch in self.session.ledger.days(origin.table).items() if batch}
        ours = self.own_dates(batches)
        touched = {ours[day] for day, batch in batches.items() if batch > since}
        if None in touched:
            return None
        theirs = [day for day in batches if ours[day] in touched]
        return Dates(sorted(filter(None, touched)), origin.table, origin.column, theirs)
