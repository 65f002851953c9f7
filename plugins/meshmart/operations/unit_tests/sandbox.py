"""Runs a test's loads and builds, the real ones, in a warehouse in memory."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

import pyarrow as pa

from meshmart.builds.history.placeholder import is_version
from meshmart.connections.locations import Connections
from meshmart.connections.storage import VARIABLE
from meshmart.core.business_time import Clock
from meshmart.core.errors import BlockedError
from meshmart.core.scratch import scratch_folder, text_schema
from meshmart.core.statements import TRUE, among, sql
from meshmart.engines import Engine, EngineOptions, Shape
from meshmart.engines.duckdb.memory import MemoryEngine
from meshmart.loads.given import GivenSource
from meshmart.loads.replacement import BATCH_COLUMN
from meshmart.operations.unit_tests.scenario import REASON, Turn
from meshmart.operations.unit_tests.scope import Scope
from meshmart.operations.unit_tests.values import Row, as_text, typed
from meshmart.project.steps import CURRENT, Step
from meshmart.project.tables import keeps_changes
from meshmart.runtime.runner import perform
from meshmart.sources import Source
from meshmart.state.ledger import Ledger
from meshmart.state.request import Request
from meshmart.state.tables import state_type
from meshmart.state.target import Target

_URL = "duckdb:///:memory:"
_STAGE_MEMORY = 255 << 20
"""The most that gives the stage one thread. For a few rows, more threads only cost time."""
_UTC = Clock("UTC")


@dataclass(frozen=True)
class _MemoryTarget(Target):
    rows: dict[str, list[Row]] = field(default_factory=dict)
    """What each table was last given."""

    def source_of(self, step: Step) -> Source:
        rows = self.rows[step.table]
        return GivenSource([{name: as_text(value) for name, value in row.items()} for row in rows])

    @cached_property
    def engine(self) -> Engine:
        return MemoryEngine(_URL, EngineOptions(_STAGE_MEMORY))


class Sandbox:
    def __init__(self, scope: Scope, target: _MemoryTarget) -> None:
        self.scope, self.target, self.steps = scope, target, scope.project.steps

    @classmethod
    @contextmanager
    def open(cls, scope: Scope) -> Iterator["Sandbox"]:
        """Its project knows no place of the real one's."""
        with ExitStack() as stack:
            if (storage := os.environ.pop(VARIABLE, None)) is not None:
                stack.callback(os.environ.__setitem__, VARIABLE, storage)
            settings = scope.project.settings.model_copy(update={"storage": None, "sources": {}, "parquet": None})
            project = replace(scope.project, root=stack.enter_context(scratch_folder()), settings=settings)
            target = _MemoryTarget(project, Connections(None, _URL))
            stack.enter_context(target.engine.kept_open())
            yield cls(scope, target)

    def run(self, turn: Turn) -> dict[str, str]:
        """Returns why each table that was blocked was. It holds back those below it, as in any run."""
        request, before = Request(as_of=turn.day, accept=turn.accept, keeps_details=False), dict(self.target.rows)
        self.target.rows.update(turn.rows)
        blocked, held_back = dict[str, str](), set[str]()
        for table in self.scope.tables:
            if table in self.scope.stand_ins:
                if turn.rows[table] != before.get(table):
                    self._stand_in(self.steps[table], turn.rows[table], request)
            elif held_back.intersection(self.steps[table].upstream):
                held_back.add(table)
            else:
                try:
                    perform(self.target, request, table)
                except BlockedError:
                    blocked[table] = self._last_note(table)
                    held_back.add(table)
        return blocked

    def _last_note(self, table: str) -> str:
        with self.target.writing() as warehouse:
            return Ledger(warehouse).batches(among("table_name", [table]))[-1].note

    def _stand_in(self, step: Step, rows: Sequence[Row], request: Request) -> None:
        columns = self.scope.columns[step.table]
        with self.target.session(step, request) as session:
            ledger, batch = session.ledger, session.new_batch()
            numbered, schema = {"_batch": str(batch.batch_id)}, text_schema(columns | BATCH_COLUMN)
            texts = [{name: as_text(row.get(name)) for name in columns} | numbered for row in rows]
            staged = session.stage.take_batches(schema, [pa.RecordBatch.from_pylist(texts, schema)])
            session.warehouse.replace_table(step.table, Shape(columns | BATCH_COLUMN), staged.rows)
            state = state_type(step.kind)(kind=step.kind, key=list(step.declaration.key), fingerprint="given")
            state.columns, state.last_batch, state.last_rewrite = columns, batch.batch_id, batch.batch_id
            ledger.save_state(step.table, state)
            ledger.save_batch(batch)
            if step.date_column:
                query = "SELECT DISTINCT {c} FROM {table} WHERE {c} IS NOT NULL"
                days = session.warehouse.rows(sql(query, c=step.date_column, table=step.table))
                ledger.mark_days(step.table, [day for (day,) in days], batch.batch_id)

    def rows(self, table: str) -> list[Row]:
        """The current ones of an ODS table, and a history's without its placeholders."""
        step, columns = self.steps[table], self.scope.stored_columns(table)
        name = table + CURRENT if keeps_changes(step.kind) else table
        real = is_version(step.surrogate_key) if step.kind == "history" else TRUE
        query = sql("SELECT {names} FROM {table} WHERE {real} ORDER BY ALL", names=columns, table=name, real=real)
        with self.target.writing() as warehouse:
            found = warehouse.rows(query) if name in warehouse.tables() else []
        return [dict(zip(columns, row, strict=True)) for row in found]

    def quarantined(self) -> dict[str, list[Row]]:
        """By the file that declares their table, since a zipper's bad rows are held by either of its two steps."""
        with self.target.writing() as warehouse:
            held = Ledger(warehouse).select("meta_quarantine", sql("NOT is_blocked"))
        found: dict[str, list[Row]] = {}
        seen: dict[tuple[str, str], set[str]] = {}
        for one in sorted(held, key=lambda one: (one["row_key"] or "", one["row_data"])):
            table, texts = one["table_name"], json.loads(one["row_data"])
            # ODS holds a bad row once for each day that brought it.
            scopes = seen.setdefault((table, one["row_data"]), {one["scope"]})
            if one["scope"] in scopes:
                row = self._read(table, texts) | {REASON: one["reasons"]}
                found.setdefault(self.steps[table].file, []).append(row)
        return found

    def _read(self, table: str, texts: Mapping[str, str | None]) -> Row:
        row = Row()
        for name, column in self.scope.columns[table].items():
            try:
                row[name] = typed(texts.get(name), column, _UTC)
            except ValueError:
                row[name] = texts[name]
        return row
