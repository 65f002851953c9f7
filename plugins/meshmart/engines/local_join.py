"""Joins a local stage's rows to their masters with MESHJOIN."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from meshmart.core.scratch import spool
from meshmart.core.statements import Sql, Staged
from meshmart.engines.stage import AT, Lookup
from meshmart.meshjoin import Master, MeshJoin
from meshmart.sources.base import BATCH_ROWS

log = logging.getLogger(__name__)


class Streaming(Protocol):
    """What the join needs of its stage."""

    folder: Path

    def batches(self, query: Sql) -> pa.RecordBatchReader: ...

    def drop(self, table: Staged) -> None: ...


def join_into(
    output: Path, stage: Streaming, rows: Sql, lookups: Sequence[Lookup], budget: int, kept: dict[str, Any] | None
) -> None:
    with _prepared(stage, lookups, budget, kept) as join:
        stream = stage.batches(rows)
        spool(output, join.output_schema(stream.schema), join.join(stream))
    if kept is None:
        log.info(
            "MESHJOIN joined %d rows within %d bytes: %d masters held whole, %d partitions read, %d unmatched",
            *(join.stats.rows_in, budget, len(join.stats.held_whole), join.stats.partitions_read, join.stats.unmatched),
        )


def _master(stage: Streaming, lookup: Lookup) -> Master:
    versions = lookup.versions()
    rows = stage.batches(versions.rows)
    spool(path := stage.folder / f"master-{lookup.name}.parquet", rows.schema, rows)
    stage.drop(versions)
    copy = pq.ParquetFile(path)
    reader = pa.RecordBatchReader.from_batches(copy.schema_arrow, copy.iter_batches(BATCH_ROWS))
    return Master(lookup.name, reader, lookup.key, lookup.by, lookup.take, "valid_from")


@contextmanager
def _prepared(
    stage: Streaming, lookups: Sequence[Lookup], budget: int, kept: dict[str, Any] | None
) -> Iterator[MeshJoin]:
    """A live loop keeps the join, with its copies of the masters, until one of them changes."""

    def prepare() -> MeshJoin:
        return MeshJoin([_master(stage, lookup) for lookup in lookups], budget=budget, folder=stage.folder, at=AT)

    if kept is None:
        with prepare() as join:
            yield join
        return
    place, editions = lookups[0].name, [lookup.edition for lookup in lookups]
    known, earlier = kept.pop(place, (None, None))
    if earlier and known != editions:
        earlier.__exit__(None, None, None)
    join = earlier if earlier and known == editions else prepare()
    yield join
    kept[place] = editions, join
