"""Joins a local stage's rows to their masters with MESHJOIN."""

import logging
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from meshmart.core.scratch import spool
from meshmart.core.statements import Sql, Staged
from meshmart.engines.stage import AT, Lookup
from meshmart.meshjoin import ArrowFile, Master, MeshJoin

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


def _master(stage: Streaming, lookup: Lookup, cleanup: ExitStack) -> Master:
    """The stage gives one result at a time, so the versions go into a file. MESHJOIN scans a large one in place."""
    versions = lookup.versions()
    rows, path = stage.batches(versions.rows), stage.folder / f"master-{uuid.uuid4().hex}.arrows"
    cleanup.callback(path.unlink, missing_ok=True)
    file = ArrowFile.written(path, rows)
    stage.drop(versions)
    return Master(lookup.name, file, lookup.key, lookup.by, lookup.take, "valid_from")


@contextmanager
def _prepared(
    stage: Streaming, lookups: Sequence[Lookup], budget: int, kept: dict[str, Any] | None
) -> Iterator[MeshJoin]:
    """A live loop keeps the join, with its copies of the masters, until one of them changes."""

    def prepare() -> tuple[MeshJoin, ExitStack]:
        with ExitStack() as cleanup:
            masters = [_master(stage, lookup, cleanup) for lookup in lookups]
            join = cleanup.enter_context(MeshJoin(masters, budget=budget, folder=stage.folder, at=AT))
            return join, cleanup.pop_all()

    place, editions = lookups[0].name, [lookup.edition for lookup in lookups]
    known, join, cleanup = (kept or {}).pop(place, (None, None, ExitStack()))
    if known != editions:
        cleanup.close()
        join, cleanup = prepare()
    with cleanup:
        yield join
        if kept is not None:
            kept[place] = editions, join, cleanup.pop_all()
