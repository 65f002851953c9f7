"""Lands rows that a unit test gives, as a read of a database at the close of a day."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from meshmart.core.scratch import spool, text_schema
from meshmart.loads.drift import declared_sources
from meshmart.loads.landing import Landing, declared_layout
from meshmart.loads.reader import Accept, Reader
from meshmart.loads.reads import Read
from meshmart.project.steps import Step
from meshmart.project.tables import ChangingTable, SourceTable
from meshmart.sources.base import Layout, Probe, SourceExamination
from meshmart.state.session import Outcome


@dataclass(frozen=True)
class GivenSource:
    """Of one table, with its text under the warehouse's column names."""

    reader: ClassVar[str] = "given"
    rows: Sequence[Mapping[str, str | None]]

    def place(self, root: Path) -> str:
        return "a unit test"

    def examine(self, subject: str, with_binlog: bool) -> SourceExamination:
        return SourceExamination()

    def probe(self, name: str, table: SourceTable, with_position: bool) -> Probe:
        return Probe(name, declared_layout(table))


class GivenReader(Reader):
    source: GivenSource

    def layout(self, step: Step, table: SourceTable) -> Layout:
        return declared_layout(table)

    def land(self, landing: Landing, accept: Accept) -> list[Outcome]:
        table, day = landing.table, landing.request.as_of
        assert day is not None
        stamp, names = landing.project.clock.close_of(day), declared_sources(table)
        plan = landing.plan(declared_layout(table), stamp)
        texts = [{source: row.get(name) for name, source in names.items()} for row in self.source.rows]
        schema = text_schema(plan.sources)
        rows = spool(landing.path, schema, [pa.RecordBatch.from_pylist(texts, schema)])
        is_whole = not isinstance(table, ChangingTable) or table.exports == "whole"
        return [accept(Read(landing.path, rows, plan, stamp, str(day), is_whole))]
