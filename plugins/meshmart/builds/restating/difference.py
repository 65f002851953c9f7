"""The rows that a batch changes, each as it was beside what it becomes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from meshmart.builds.inputs import Inputs
from meshmart.core.column_types import DATE, Columns, ColumnType
from meshmart.core.statements import FALSE, TRUE, Sql, Staged, all_of, any_of, each, sql
from meshmart.loads.replacement import Replacement
from meshmart.state.restatements.model import Values, text_of
from meshmart.state.restatements.records import staged_from_text

IS_OLD, IS_MARKED = Sql("_is_old"), Sql("_is_marked")
Pair = tuple[Values | None, Values | None]


def was(name: str) -> Sql:
    return sql("{c}", c=f"_old_{name}")


def becomes(name: str) -> Sql:
    return sql("{c}", c=f"_new_{name}")


def _are_comparable(one: ColumnType, other: ColumnType) -> bool:
    return one.kind == other.kind or {one.kind, other.kind} == {"integer", "decimal"}


@dataclass(frozen=True)
class Group:
    """Changed rows of one class, that were on one date and are on another."""

    rank: int
    old_day: date | None
    new_day: date | None
    rows: int
    before: dict[str, Decimal]
    after: dict[str, Decimal]


class Difference:
    """Conditions on it are written with `was`, `becomes`, IS_OLD and IS_MARKED."""

    def __init__(self, build: Inputs, replacement: Replacement, fits: bool, key: Sequence[str]) -> None:
        self.stage, self.columns, stored = build.stage, build.columns, build.state.columns
        self.shared: Columns = {
            name: stored[name]
            for name, type in self.columns.items()
            if name in stored and _are_comparable(stored[name], type)
        }
        """The columns that the table had before too, with their types then."""
        self._old, self._new = replacement.removed, replacement.added
        if not fits and self.shared:
            query = sql("SELECT {names} FROM {table}", names=self.shared, table=build.step.table)
            self._old = build.warehouse.pull(query, self.shared).rows
        self.day = day if self.shared.get(day := build.step.date_column or "") == DATE else None
        self._marked: Staged | None = None
        is_known = fits or (list(key) == build.state.key and bool(key))
        self.key = list(key) if self.shared.keys() >= {*key} else []
        """Empty if no columns tell which new row takes the place of an old one."""
        if self.key and not (is_known and build.state.key) and self._repeats():
            self.key = []
        self._equals = "=" if is_known and build.state.key else "IS NOT DISTINCT FROM"

    def mark(self, keys: Sequence[Values]) -> None:
        """Takes distinct keys."""
        self._marked = staged_from_text(self.stage, {name: self.columns[name] for name in self.key}, keys)

    def _repeats(self) -> bool:
        repeated = "SELECT 1 AS one FROM ({rows}) GROUP BY {key} HAVING COUNT(*) > 1"
        return any(self.stage.count(sql(repeated, rows=rows, key=self.key)) for rows in (self._old, self._new))

    def differs_in(self, names: Iterable[str]) -> Sql:
        compared = (name for name in names if name in self.shared)
        changes = (sql("{old} IS DISTINCT FROM {new}", old=was(name), new=becomes(name)) for name in compared)
        return any_of([sql("NOT (_is_old AND _is_new)"), *changes])

    def _pairs(self, where: Sql) -> Sql:
        old = [sql("{c:o} AS {name}", c=name, name=was(name)) for name in self.shared]
        new = [sql("{c:n} AS {name}", c=name, name=becomes(name)) for name in self.columns]
        if self.key:
            rows, on = (self._old, self._new), all_of(each(f"{{c:o}} {self._equals} {{c:n}}", self.key))
        else:
            unpaired = "SELECT {names} FROM ({one}) EXCEPT ALL SELECT {names} FROM ({other})"
            rows, on = (
                (
                    sql(unpaired, names=self.shared, one=self._old, other=self._new),
                    sql(unpaired, names=self.shared, one=self._new, other=self._old),
                ),
                Sql("o._side = n._side"),
            )
            new = [one for one, name in zip(new, self.columns, strict=True) if name in self.shared]
        is_marked, marks = FALSE, Sql("")
        if self._marked:
            same = all_of(each(f"{{c:m}} {self._equals} COALESCE({{c:n}}, {{c:o}})", self.key))
            marks = sql("LEFT JOIN (SELECT *, 1 AS _mark FROM {keys}) AS m ON {same}", keys=self._marked, same=same)
            is_marked = sql("m._mark IS NOT NULL")
        return sql(
            """FROM (SELECT {values}, {is_marked} AS _is_marked,
                            o._side IS NOT NULL AS _is_old, n._side IS NOT NULL AS _is_new
                     FROM (SELECT *, 0 AS _side FROM ({old})) AS o
                     FULL JOIN (SELECT *, 1 AS _side FROM ({new})) AS n ON {on} {marks})
               WHERE {differs} AND COALESCE({where}, false)""",
            values=[*old, *new],
            old=rows[0],
            new=rows[1],
            on=on,
            is_marked=is_marked,
            marks=marks,
            differs=self.differs_in(self.shared),
            where=where,
        )

    def groups(self, amounts: Sequence[str], rank: Sql) -> list[Group]:
        """Of all changed rows. `rank` gives a row's class."""
        days = [was(self.day), becomes(self.day)] if self.day else [sql("CAST(NULL AS DATE)")] * 2
        sums = [sql("COALESCE(SUM({value}), 0)", value=side(name)) for side in (was, becomes) for name in amounts]
        query = sql(
            """SELECT _rank, _from, _to, {sums}
               FROM (SELECT *, {rank} AS _rank, {old} AS _from, {new} AS _to FROM ({pairs}))
               GROUP BY _rank, _from, _to""",
            sums=[sql("COUNT(*)"), *sums],
            rank=rank,
            old=days[0],
            new=days[1],
            pairs=self._pairs(TRUE),
        )
        groups = []
        for own_rank, old_day, new_day, rows, *totals in self.stage.rows(query):
            sides = totals[: len(amounts)], totals[len(amounts) :]
            before, after = (dict(zip(amounts, map(Decimal, side), strict=True)) for side in sides)
            groups.append(Group(own_rank, old_day, new_day, rows, before, after))
        return groups

    def first(self, rank: Sql, ranks: Sequence[int], limit: int) -> list[Pair]:
        """Rows of these classes, the lower ones first. A column that the table has gained counts as unchanged."""
        if not (self.key and ranks):
            return []
        query = sql(
            "SELECT * FROM ({pairs}) ORDER BY {rank}, {key} LIMIT {limit}",
            pairs=self._pairs(sql("({rank}) IN ({ranks})", rank=rank, ranks=ranks)),
            rank=rank,
            key=[sql("COALESCE({new}, {old}) DESC", new=becomes(name), old=was(name)) for name in self.key],
            limit=limit,
        )
        pairs: list[Pair] = []
        for *values, _, is_old, is_new in self.stage.rows(query):
            texts = list(map(text_of, values))
            new = dict(zip(self.columns, texts[len(self.shared) :], strict=True))
            pairs.append(
                (new | dict(zip(self.shared, texts, strict=False)) if is_old else None, new if is_new else None)
            )
        return pairs
