"""A fact's masters: the history of a zipper, or a dimension whose rows say when they were valid."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from datetime import datetime

from meshmart.builds.fact.narrowing import of_keys
from meshmart.builds.history.certainty import is_in_doubt
from meshmart.builds.history.placeholder import is_version, none_row, placeholder_row
from meshmart.builds.inputs import Inputs
from meshmart.builds.spellings import Spellings
from meshmart.builds.validity import period_of, spellings_in
from meshmart.core.business_time import BEGINNING
from meshmart.core.column_types import DATE, Columns, ColumnType
from meshmart.core.statements import FALSE, TRUE, Sql, Staged, matching, sql
from meshmart.engines.stage import AT
from meshmart.project.key_columns import key_foldings
from meshmart.project.tables import SURE_SPAN, SelectTable, SourceTable
from meshmart.state.tables import BuildState

# Asking for some keys takes a few more statements, and finding a version by its key costs several times reading it.
MIN_ROWS_TO_NARROW = 10_000
VERSIONS_A_ROW = 5


class Master(ABC):
    spellings: Spellings

    def __init__(self, fact: Inputs, table: str) -> None:
        self.fact, self.table, self.stage, self.warehouse = fact, table, fact.stage, fact.warehouse
        self.step, self.state = fact.session.project.steps[table], fact.states[table].as_type(BuildState)
        self.key = {name: self.state.columns[name] for name in self.step.master_key}
        self.used = fact.used(table)

    def _types(self, names: Iterable[str]) -> Columns:
        return self.key | {name: self.state.columns[name] for name in names if name in self.state.columns}

    def _keyed(self, versions: Staged) -> Staged:
        return (
            self.stage.replace(versions, self.spellings.keyed(versions.rows)) if self.spellings.foldings else versions
        )

    @abstractmethod
    def versions(self, taken: Iterable[str], among: Sql | None = None) -> Staged:
        """With the columns of `spellings.key`, `valid_from`, and those taken, which may be of SURE_SPAN.

        `among` is what `rows_for` returns.
        """

    def _pull(self, columns: Columns, among: Sql | None, condition: Sql = TRUE) -> Staged:
        query = "SELECT {columns} FROM {rows} WHERE {condition}"
        rows = among or sql("{master} AS m", master=self.table)
        return self.warehouse.pull(sql(query, columns=columns, rows=rows, condition=condition), columns)

    @property
    def can_narrow(self) -> bool:
        """A cluster has no index to find keys by, and pays for each further statement."""
        is_plain = all(column.kind in ("text", "integer") for column in self.key.values())
        return is_plain and (self.state.rows or 0) >= MIN_ROWS_TO_NARROW and self.stage is self.stage.local

    def rows_for(self, rows: Sql, by: Sequence[str]) -> Sql:
        """A FROM clause for the warehouse, with all the versions that some staged rows can match, as `m`.

        It has the whole master unless the rows are far fewer.
        """
        if not self.can_narrow or self.stage.count(rows) * VERSIONS_A_ROW > (self.state.rows or 0):
            return sql("{master} AS m", master=self.table)
        return of_keys(self.warehouse, self.table, self.key, self.spellings, rows, by)

    def in_versions(self, column: str) -> str:
        return column

    @abstractmethod
    def sure_span(self, event: ColumnType) -> tuple[str, ...]:
        """The columns of SURE_SPAN that tell whether such an event is sure of its version."""

    @abstractmethod
    def is_in_doubt(self, event: str, span: Iterable[str]) -> Sql:
        """Takes those columns, under their names in the joined rows."""

    @abstractmethod
    def changed_since(self) -> datetime | None:
        """The earliest time at which a key that it had before now reads differently."""

    @property
    def has_lost_keys(self) -> bool:
        """Whether it has changed in a way that the numbers of its batches do not show."""
        return False

    def stand_in(self, is_none: bool) -> dict[str, object]:
        """What a fact takes whose key is unknown, or that has none."""
        return {}


class _History(Master):
    def __init__(self, fact: Inputs, table: str) -> None:
        super().__init__(fact, table)
        declared = self.step.declaration
        assert isinstance(declared, SourceTable)
        self.spellings = Spellings(declared.key, key_foldings(declared, fact.states[self.step.upstream[0]]))

    def versions(self, taken: Iterable[str], among: Sql | None = None) -> Staged:
        needed, real = self._types(["valid_from", *taken]), is_version(self.step.surrogate_key)
        return self._keyed(self._pull(needed, among, real))

    def sure_span(self, event: ColumnType) -> tuple[str, ...]:
        """An event that has only a date goes by the day's close, and needs none."""
        return () if event == DATE else SURE_SPAN

    def is_in_doubt(self, event: str, span: Iterable[str]) -> Sql:
        return is_in_doubt(event, *names) if (names := list(span)) else FALSE

    def changed_since(self) -> datetime | None:
        earliest = "SELECT MIN(affects_from) FROM meta_batch WHERE table_name = {master:value} AND batch_id > {used}"
        since: datetime | None = self.warehouse.value(sql(earliest, master=self.table, used=self.used))
        return since

    def stand_in(self, is_none: bool) -> dict[str, object]:
        return (none_row if is_none else placeholder_row)(self.state.columns, list(self.key), self.step.surrogate_key)


class _Dated(Master):
    def __init__(self, fact: Inputs, table: str) -> None:
        super().__init__(fact, table)
        declared = self.step.declaration
        assert isinstance(declared, SelectTable) and declared.valid
        self.valid, self.spellings = declared.valid, spellings_in(fact.session.project, fact.states, self.step)

    def versions(self, taken: Iterable[str], among: Sql | None = None) -> Staged:
        kept, (start, end) = self._types(taken), period_of(self.valid, self.state.columns, self.fact.session.clock)
        needed = kept | self._types(self.valid.columns)
        rows = self._pull(needed, among)
        query = "SELECT {kept}, {start} AS valid_from, {end} AS _sure_to FROM {rows}"
        named = [sql("{c} AS {name}", c=name, name=self.in_versions(name)) for name in kept]
        return self._keyed(self.stage.replace(rows, sql(query, kept=named, start=start, end=end, rows=rows)))

    def in_versions(self, column: str) -> str:
        return "_own_valid_from" if column == "valid_from" else column

    def sure_span(self, event: ColumnType) -> tuple[str, ...]:
        return ("_sure_to",)

    def is_in_doubt(self, event: str, span: Iterable[str]) -> Sql:
        return sql("COALESCE({at} >= {end}, false)", at=AT, end=span)

    def changed_since(self) -> datetime | None:
        """A key's first row also stands in for the time before it."""
        query = sql(
            """SELECT MIN({start:m}), COUNT(CASE WHEN NOT EXISTS (
                   SELECT 1 FROM {master} AS e WHERE {same} AND {start:e} < {start:m}) THEN 1 END)
               FROM {master} AS m WHERE m._batch > {used}""",
            start=self.valid.start,
            master=self.table,
            same=matching(self.key, "e", "m"),
            used=self.used,
        )
        ((start, firsts),) = self.warehouse.rows(query)
        if firsts or not start:
            return BEGINNING if firsts else None
        return max(BEGINNING, start if isinstance(start, datetime) else self.fact.session.clock.start_of(start))

    @property
    def has_lost_keys(self) -> bool:
        losses = self.state.last_loss
        return losses is None or losses.get(self.valid.start, 0) > self.used


def master_of(fact: Inputs, table: str) -> Master:
    is_dated = isinstance(fact.session.project.steps[table].declaration, SelectTable)
    return (_Dated if is_dated else _History)(fact, table)
