"""Versions that another warehouse kept. They become changes with exact times, in a read before the first one."""

from dataclasses import dataclass
from datetime import datetime

from meshmart.builds.inputs import Inputs
from meshmart.builds.spellings import Spellings
from meshmart.builds.validity import period_of
from meshmart.checks.gate import Gate
from meshmart.core.business_time import BEGINNING, END
from meshmart.core.column_types import Columns
from meshmart.core.statements import TRUE, Sql, Staged, any_of, each, matching, padded, sql
from meshmart.project.tables import ZipperTable
from meshmart.state.ledger import Batch

_BATCH = 0
# A version that lasted no time is left out, since the next one starts with it.
_PERIODS = """
    SELECT *, lead(_start) OVER (PARTITION BY {key} ORDER BY _start) AS _next FROM (
        SELECT *, CASE WHEN {begins} IS NULL THEN {beginning} ELSE greatest({start}, {beginning}) END AS _start,
               {end} AS _end
        FROM ({rows}))
    WHERE _start <> _end"""
_CHANGES = """
    SELECT {upserted} FROM (SELECT *, _start AS _stamp, _start AS _changed_at FROM {periods} WHERE _start < {first})
    UNION ALL
    SELECT {deleted} FROM (SELECT *, _end AS _stamp, _end AS _changed_at FROM {periods}
                           WHERE _end < {first} AND _end < COALESCE(_next, {never}))"""
_RESPELLED = """
    SELECT {key:s}, {others:p} FROM {periods} AS p JOIN (
        SELECT * FROM (SELECT {both}, 0 AS _rank, _stamp FROM ({own}) UNION ALL SELECT {both}, 1, _start FROM {periods})
        QUALIFY row_number() OVER (PARTITION BY {folded} ORDER BY _rank, _stamp, {key}) = 1) AS s ON {same}"""
_VANISHED = """
    SELECT {deleted} FROM {periods} AS p ANTI JOIN (FROM ({own}) WHERE _stamp <= {whole}) AS o ON {same}
    WHERE _start < {first} AND _end >= {first} AND COALESCE(_next, {never}) >= {first}"""


@dataclass(frozen=True)
class Handover:
    """The zipper's own reads decide from the first one on, and its first whole read shows which keys are gone."""

    first: datetime
    whole: Batch | None

    @classmethod
    def of(cls, build: Inputs) -> "Handover":
        def earliest(where: Sql) -> Batch | None:
            ledger, ods = build.session.ledger, build.step.upstream[0]
            query = """stamp = (SELECT MIN(stamp) FROM meta_batch
                                WHERE table_name = {ods:value} AND status = 'accepted' AND {where})"""
            return ledger.last_read(ods, sql(query, ods=ods, where=where))

        first = earliest(TRUE)
        return cls(first.stamp if first and first.stamp else END, earliest(sql("is_whole")))

    @property
    def definition(self) -> list[object]:
        return [str(self.first), self.whole and self.whole.batch_id]


class ImportedVersions:
    def __init__(self, build: Inputs, spellings: Spellings, handover: Handover) -> None:
        table = build.step.declaration
        assert isinstance(table, ZipperTable) and table.imported
        self.stage, self.spellings, self.handover, valid = build.stage, spellings, handover, table.imported
        self.name, self.key, stored = valid.table, table.key, build.states[valid.table].columns
        declared, ours = (
            build.session.project.steps[self.name].declaration.columns,
            build.states[build.step.upstream[0]],
        )
        self.shared = [name for name in table.columns if name in declared]
        columns = {name: stored.get(name) for name in (*self.shared, *valid.columns)}
        for name, type in columns.items():
            if not type or (name in self.shared and type.kind != ours.columns[name].kind):
                raise build.step.mistake(f"import: {self.name} has not been loaded with {name} of the same type.")
        typed = {name: stored[name] for name in columns}
        rows = build.warehouse.pull(sql("SELECT {names} FROM {table}", names=typed, table=self.name), typed)
        start, end = period_of(valid, typed, build.session.clock)
        self._has_end = len(valid.columns) > 1
        parts = {"begins": valid.start, "start": start, "end": end, "beginning": BEGINNING}
        self.periods = self.stage.create(sql(_PERIODS, key=spellings.key, rows=spellings.keyed(rows.rows), **parts))

    @property
    def left_out(self) -> int:
        return self.stage.count(sql("FROM {rows} WHERE _start >= {at}", rows=self.periods, at=self.handover.first))

    def changes(self, columns: Columns, own: Staged) -> Sql:
        """Rows like those of ODS, which has these columns. `own` has all of its rows for the keys that are wanted."""
        common = {"periods": self._spelled_as_in(own), "first": self.handover.first, "never": END}
        timed = ["_stamp", "_changed_at"]
        rows = sql(
            _CHANGES,
            upserted=padded(columns, [*self.shared, *timed], _op="upsert", _batch=_BATCH),
            deleted=padded(columns, [*self.key, *timed], _op="delete", _batch=_BATCH),
            **common,
        )
        if not (whole := self.handover.whole):
            return rows
        vanished = sql(
            _VANISHED,
            deleted=padded(columns, self.key, _op="delete", _stamp=whole.stamp, _batch=whole.batch_id),
            own=self.spellings.keyed(own.rows),
            whole=whole.stamp,
            same=matching(self.spellings.key, "p", "o"),
            **common,
        )
        return Sql(f"{rows} UNION ALL {vanished}")

    def _spelled_as_in(self, own: Staged) -> Staged:
        """A key keeps the spelling in which ODS first has it."""
        if not self.spellings.foldings:
            return self.periods
        folded = self.spellings.key
        others = [name for name in dict.fromkeys([*self.shared, *folded]) if name not in self.key]
        rows = sql(
            _RESPELLED,
            key=self.key,
            others=[*others, "_start", "_end", "_next"],
            both=dict.fromkeys([*self.key, *folded]),
            folded=folded,
            same=matching(folded, "p", "s"),
            own=self.spellings.keyed(own.rows),
            periods=self.periods,
        )
        return self.stage.create(rows)

    def as_read(self, columns: Columns) -> Sql:
        """The other warehouse is known to have looked until the last time that it wrote down."""
        times = "SELECT _start AS stamp FROM {rows} UNION ALL SELECT _end FROM {rows}"
        return sql(
            "SELECT {values} FROM (SELECT MAX(stamp) AS stamp FROM ({times}) WHERE stamp < {first}) "
            "WHERE stamp IS NOT NULL",
            values=padded(columns, ["stamp"], batch_id=_BATCH, origin=self.name, is_whole=True),
            times=sql(times, rows=self.periods),
            first=self.handover.first,
        )

    def check(self, gate: Gate) -> None:
        wrong = [*each("{c} IS NULL", self.key), sql("_next = _start OR _end < _start")]
        wrong += [sql("_next < _end")] * self._has_end
        rows = self.stage.count(sql("FROM {periods} WHERE {wrong}", periods=self.periods, wrong=any_of(wrong)))
        problem = (
            f"{rows:,} rows of {self.name} have no key, end before they start, or overlap the next. "
            "If a version no longer holds at its end, declare that column as `before`, and otherwise as `through`"
        )
        gate.verdict("imported versions do not overlap", problem if rows else "")
