"""Compares a table as it is stored with what a rehearsal has written to it."""

from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal, localcontext

from meshmart.core.column_types import MAX_PRECISION, TEXT, Columns, ColumnType
from meshmart.core.errors import MASK
from meshmart.core.statements import Sql, Staged, any_of, each, matching, no_rows, sql
from meshmart.operations.plan.model import Amount, ChangedRow, ColumnChanges, RowChanges, Values
from meshmart.operations.plan.rehearsal import Rehearsal
from meshmart.state.status import count_rows
from meshmart.state.tables import TableState
from meshmart.state.wrong_rows import LONGEST_VALUE

_EXACT = ("integer", "decimal")
_DIGITS = 100


def column_changes(before: Columns, after: Columns) -> ColumnChanges:
    return ColumnChanges(
        gained={name: str(type) for name, type in after.items() if name not in before},
        lost={name: str(type) for name, type in before.items() if name not in after},
        retyped={
            name: (str(before[name]), str(type)) for name, type in after.items() if before.get(name, type) != type
        },
    )


def shown(values: Mapping[str, object], hidden: Collection[str]) -> Values:
    return {
        name: None if value is None else MASK if name in hidden else str(value)[:LONGEST_VALUE]
        for name, value in values.items()
    }


def _comparable(name: str, before: ColumnType, after: ColumnType) -> Sql:
    """A number is the same with more decimal places. Values of different kinds are compared as text."""
    if before == after or before.kind == after.kind == "text":
        return sql("{c}", c=name)
    is_exact = before.kind in _EXACT and after.kind in _EXACT
    both = ColumnType("decimal", MAX_PRECISION, max(before.scale, after.scale)) if is_exact else TEXT
    return sql("TRY_CAST({c} AS {type}) AS {c}", c=name, type=both)


class Difference:
    """`old` has the stored rows that were written over, and `new` those that took their place."""

    def __init__(self, rehearsal: Rehearsal, table: str, before: TableState, after: TableState) -> None:
        self._snapshot, self._stage, self._table = rehearsal.snapshot, rehearsal.stage, table
        self._before, self._after, self._written = before, after, rehearsal.written.get(table)
        self._common = [name for name in after.columns if name in before.columns]
        self._is_stored = bool(before.columns) and table in self._snapshot.tables()
        written = self._written
        self._new = (written and written.added) or self._stage.create(no_rows(after.columns))
        self._old = self._written_over()

    def _written_over(self) -> Staged:
        columns, written = self._before.columns or self._after.columns, self._written
        if not (self._is_stored and written and (written.is_whole or written.removed)):
            return self._stage.create(no_rows(columns))
        query = sql("SELECT {names:t} FROM {table} AS t", names=columns, table=self._table)
        if written.removed:
            keys, on = self._snapshot.keep(written.removed, written.removed_shape, 1), written.removed_by
            query = sql("{query} JOIN {keys} AS k ON {on}", query=query, keys=keys, on=matching(on, "t", "k"))
        return self._snapshot.pull(query, columns)

    def rows(self, hidden_before: Collection[str], hidden: Collection[str], examples: int) -> RowChanges:
        stage, old, new, before, after = self._stage, self._old, self._new, self._before, self._after
        stored = 0 if not self._is_stored else before.rows or count_rows(self._snapshot, self._table)
        found = RowChanges(before=stored, after=stored - old.count + new.count)
        added, removed, key = new.rows, old.rows, after.key if {*after.key} == {*before.key} else []
        added_names, removed_names = list(after.columns), list(before.columns)
        found.added, found.removed = new.count, old.count
        if old.count and new.count and self._common:
            same = [_comparable(name, before.columns[name], after.columns[name]) for name in self._common]
            ours, theirs = (sql("SELECT {same} FROM {rows}", same=same, rows=rows) for rows in (new, old))
            added_names = removed_names = self._common
            if key:
                pairs = sql(
                    "({theirs}) AS o JOIN ({ours}) AS n ON {on}", ours=ours, theirs=theirs, on=matching(key, "o", "n")
                )
                paired = self._count_changed(found, pairs, key, hidden_before, hidden, examples)
                alone = "SELECT o.* FROM ({a}) AS o ANTI JOIN ({b}) AS n ON {on}"
                found.added, found.removed = new.count - paired, old.count - paired
            else:
                alone = "({a}) EXCEPT ALL ({b})"
            on = matching(key, "o", "n")
            added, removed = sql(alone, a=ours, b=theirs, on=on), sql(alone, a=theirs, b=ours, on=on)
            if not key:
                found.added = stage.count(added)
                found.removed = old.count - new.count + found.added
        if found.added:
            found.added_examples = self._examples(added, added_names, after.key, hidden, examples)
        if found.removed:
            found.removed_examples = self._examples(removed, removed_names, before.key, hidden_before, examples)
        return found

    def _count_changed(
        self,
        found: RowChanges,
        pairs: Sql,
        key: Sequence[str],
        hidden_before: Collection[str],
        hidden: Collection[str],
        examples: int,
    ) -> int:
        """Returns the number of keys that are there both before and after."""
        others = [name for name in self._common if name not in key]
        differs = each("{c:o} IS DISTINCT FROM {c:n}", others)
        counts = [sql("COUNT(CASE WHEN {one} THEN 1 END)", one=one) for one in (any_of(differs), *differs)]
        ((paired, found.changed, *by_column),) = self._stage.rows(
            sql("SELECT COUNT(*), {counts} FROM {pairs}", counts=counts, pairs=pairs)
        )
        found.changed_by_column = {name: rows for name, rows in zip(others, by_column, strict=True) if rows}
        if not (found.changed and examples):
            return int(paired)
        names = list(found.changed_by_column)
        values = [*each("{c:n}", key), *each("{c:o}", names), *each("{c:n}", names)]
        first = "SELECT {values} FROM {pairs} WHERE {differs} ORDER BY {key:n} LIMIT {n}"
        named = [sql("{value} AS {c}", value=value, c=f"_{at}") for at, value in enumerate(values)]
        for row in self._stage.rows(
            sql(first, values=named, pairs=pairs, differs=any_of(differs), key=key, n=examples)
        ):
            parts = zip(names, row[len(key) :], row[len(key) + len(names) :], strict=False)
            changed = [(name, old, new) for name, old, new in parts if old != new]
            found.changed_examples.append(
                ChangedRow(
                    key=shown(dict(zip(key, row, strict=False)), hidden),
                    before=shown({name: old for name, old, _ in changed}, hidden_before),
                    after=shown({name: new for name, _, new in changed}, hidden),
                )
            )
        return int(paired)

    def _examples(
        self, rows: Sql, names: Sequence[str], key: Sequence[str], hidden: Collection[str], limit: int
    ) -> list[Values]:
        order = key if key and {*key} <= {*names} else names
        first = sql(
            "SELECT {names} FROM ({rows}) AS r ORDER BY {order} LIMIT {n}", names=names, rows=rows, order=order, n=limit
        )
        return [shown(dict(zip(names, row, strict=True)), hidden) for row in self._stage.rows(first)]

    def amounts(self, names: Sequence[str]) -> dict[str, Amount]:
        columns = self._before.columns if self._is_stored else {}
        kept = [name for name in names if name in columns and columns[name].kind in _EXACT]
        old, new = self._staged_sums(self._old, kept), self._staged_sums(self._new, names)
        if not kept or (self._written and self._written.is_whole):
            return {name: Amount(before=old.get(name), after=new[name]) for name in names}
        (sums,) = self._snapshot.rows(sql("SELECT {sums} FROM {t}", sums=each("SUM({c})", kept), t=self._table))
        before = {name: Decimal(total or 0) for name, total in zip(kept, sums, strict=True)}
        with localcontext(prec=_DIGITS):
            return {name: Amount(before=before[name], after=before[name] - old[name] + new[name]) for name in names}

    def _staged_sums(self, rows: Staged, names: Sequence[str]) -> dict[str, Decimal]:
        if not (names and rows.count):
            return dict.fromkeys(names, Decimal(0))
        (sums,) = self._stage.rows(sql("SELECT {sums} FROM {rows}", sums=each("SUM({c})", names), rows=rows))
        return {name: Decimal(total or 0) for name, total in zip(names, sums, strict=True)}
