"""Reads a database table whole or, if it is incremental, the ranges that differ and the cursor's rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from meshmart.declarations.tables import ChangingTable, FactTable
from meshmart.scratch import spool, text_schema
from meshmart.sources.database import Condition, DatabaseSource, DatabaseTable
from meshmart.state.ledger import LIVE, Ledger
from meshmart.statements import sql
from meshmart.steps.landing.drift import Plan
from meshmart.steps.landing.ranges import Coverage, reconcile, stored_ranges, within
from meshmart.steps.landing.reads import Landing, Read, declaration_print


@dataclass(frozen=True)
class Ranged:
    """How a read of an incremental table was cut down."""

    column: str
    coverage: Coverage
    cursor: str | None
    is_instant: bool
    """Whether the source gives the column's times in UTC."""
    source: DatabaseSource
    source_table: str

    @property
    def is_everything(self) -> bool:
        return len(self.coverage.changed) == len(self.coverage.ranges)

    def still_there(self, key: Sequence[str], candidates: Sequence[tuple[Any, ...]]) -> Iterator[pa.RecordBatch]:
        """Of rows that left a range, those that only moved to another."""
        with self.source.open(self.source_table) as table:
            columns = sa.tuple_(*(table.columns[name] for name in key))
            for start in range(0, len(candidates), 2000):
                yield from table.read(key, columns.in_(candidates[start : start + 2000]))


def _range_column(declared: ChangingTable, plan: Plan, table: DatabaseTable) -> str | None:
    """A column that the source and the warehouse put in the same order."""

    def kinds(name: str) -> set[str]:
        return {plan.columns[name].kind, table.type_of(table.native[plan.landed[name].source]).kind}

    def is_ordered(name: str) -> bool:
        return kinds(name) <= {"integer", "decimal"} or kinds(name) == {"date"}

    if is_ordered(declared.key[0]):
        return declared.key[0]
    can_look_up = all(kinds(name) in ({"text"}, {"integer"}) for name in declared.key) and not any(
        isinstance(table.native[plan.landed[name].source], sa.types._Binary) for name in declared.key
    )
    if declared.cursor and can_look_up and (is_ordered(declared.cursor) or kinds(declared.cursor) == {"timestamp"}):
        return declared.cursor
    return None


def query_read(landing: Landing, source: DatabaseSource) -> Read:
    run, step, declared = landing.run, landing.step, landing.table
    state = landing.state()
    with run.writing() as warehouse:
        stored = stored_ranges(Ledger(warehouse), step.table)
        keyless = "SELECT 1 FROM meta_quarantine WHERE table_name = {table:value} AND row_key IS NULL LIMIT 1"
        holds_keyless_rows = bool(warehouse.rows(sql(keyless, table=step.table)))
    stamp, origin = landing.present()
    with source.open(step.source_table) as table:
        plan = landing.plan(table.layout, stamp)
        names = list(plan.sources)
        where: Condition = sa.true()
        ranged = None
        is_incremental = isinstance(declared, ChangingTable) and step.kind == "incremental" and origin == LIVE
        if isinstance(declared, ChangingTable) and is_incremental and (column := _range_column(declared, plan, table)):
            is_as_before = state.fingerprint == declaration_print(run, step) and state.columns == plan.columns
            if not is_as_before or run.mode != "changes" or step.table in run.accept:
                stored = []
            by = plan.landed[column].source
            facts = (one.declaration for one in run.project.steps.values() if isinstance(one.declaration, FactTable))
            void_days = max((fact.void_days for fact in facts), default=0)
            coverage = reconcile(table, by, names, stored, run.project.settings.reconcile, stamp, void_days)
            conditions = [within(table, by, span) for span in coverage.spans]
            cursor = None
            if declared.cursor not in (None, column):
                cursor_source = plan.landed[str(declared.cursor)].source
                cursor = table.scalar(sa.select(sa.func.max(table.columns[cursor_source])))
                if state.cursor and len(coverage.due) < len(coverage.ranges):
                    conditions.append(within(table, cursor_source, (state.cursor, None)))
            if holds_keyless_rows:
                conditions += [table.columns[plan.landed[name].source].is_(None) for name in declared.key]
            where = sa.or_(sa.false(), *conditions)
            is_instant = plan.landed[column].native.startswith("timestamp") and source.url.get_backend_name() == "mysql"
            ranged = Ranged(column, coverage, cursor, is_instant, source, step.source_table)
        rows = spool(landing.path, text_schema(names), table.read(names, where))
    is_whole = ranged is None or len(ranged.coverage.due) == len(ranged.coverage.ranges)
    return Read(landing.path, rows, plan, stamp, origin, is_whole, ranged=ranged)
