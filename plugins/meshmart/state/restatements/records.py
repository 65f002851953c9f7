"""Reads and writes restatements in meta_restatement, meta_restated_row and meta_cause."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa

from meshmart.core.column_types import Columns
from meshmart.core.scratch import text_schema
from meshmart.core.statements import TRUE, Sql, Staged, among, any_of, no_rows, sql
from meshmart.engines import Warehouse
from meshmart.engines.stage import Stage
from meshmart.state.ledger import Ledger
from meshmart.state.restatements.model import Cause, Move, RestatedRow, Restatement, Summary, differing, text_of
from meshmart.state.schema import META

TABLES = ("meta_restatement", "meta_restated_row", "meta_cause")
_HEAD = ("table_name", "batch_id", "written_at", "row_count", "unlisted", "magnitude")


def _texts(values: Sequence[str | None]) -> pa.Array:
    """`pa.array` would import pandas, which takes longer than recording a day's restatements."""
    encoded = [(value or "").encode() for value in values]
    is_known = np.packbits([value is not None for value in values], bitorder="little") if values else b""
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.Array.from_buffers(pa.string(), len(values), [*map(pa.py_buffer, (is_known, offsets, b"".join(encoded)))])


def _typed(stage: Stage, columns: Columns, rows: Sequence[Mapping[str, str | None]]) -> Sql:
    """A query of the local stage."""
    schema = text_schema(columns)
    batch = pa.RecordBatch.from_arrays([_texts([row.get(name) for row in rows]) for name in columns], schema=schema)
    texts = stage.local.take_batches(schema, [batch])
    typed = [sql("TRY_CAST({c} AS {type}) AS {c}", c=name, type=type) for name, type in columns.items()]
    return sql("SELECT {typed} FROM {texts}", typed=typed, texts=texts)


def staged_from_text(stage: Stage, columns: Columns, rows: Sequence[Mapping[str, str | None]]) -> Staged:
    """A missing value is NULL."""
    return stage.take(_typed(stage, columns, rows)) if rows else stage.create(no_rows(columns))


def _of_batches(records: Iterable[Restatement]) -> Sql:
    # A batch writes one table, and naming it lets the primary key find the rows.
    by_table: dict[str, list[int]] = {}
    for one in records:
        by_table.setdefault(one.table_name, []).append(one.batch_id)
    each = "(table_name = {table:value} AND {batches})"
    return any_of(sql(each, table=table, batches=among("batch_id", ids)) for table, ids in by_table.items())


class Records:
    """Writing is part of a transaction."""

    def __init__(self, warehouse: Warehouse) -> None:
        self.ledger, self.state = Ledger(warehouse), warehouse.state

    @property
    def exist(self) -> bool:
        """They do not for a reader of a warehouse in an older format."""
        return self.state.tables() >= {*TABLES}

    def summaries(self, where: Sql) -> list[Restatement]:
        """Without their causes, the oldest first."""
        found = [
            Restatement(**{name: row[name] for name in _HEAD}, summary=Summary.model_validate_json(row["summary"]))
            for row in self.ledger.select("meta_restatement", where)
        ]
        return sorted(found, key=lambda one: one.batch_id)

    def with_causes(self, records: list[Restatement]) -> list[Restatement]:
        by_batch = {(one.table_name, one.batch_id): one for one in records}
        for row in self.ledger.select("meta_cause", _of_batches(records)) if records else ():
            by_batch[row["table_name"], row["batch_id"]].causes.append(self._cause(row))
        return records

    def since(self, table: str, batch_id: int) -> list[Restatement]:
        newer = sql("table_name = {table:value} AND batch_id > {batch_id}", table=table, batch_id=batch_id)
        return self.with_causes(self.summaries(newer))

    @staticmethod
    def listing(table: str, rows: Sql) -> Sql:
        """A condition for the table's restatements that list one of some rows, or do not list all of theirs."""
        return sql(
            """table_name = {table:value} AND (unlisted > 0 OR batch_id IN (
                   SELECT batch_id FROM meta_restated_row WHERE table_name = {table:value} AND {rows}))""",
            table=table,
            rows=rows,
        )

    def edits(self, table: str, after: int, until: int) -> list[Cause]:
        """Of the table's own definition."""
        own = """table_name = {table:value} AND source_table = {table:value} AND kind = 'edit'
                 AND batch_id > {after} AND batch_id <= {until}"""
        return list(map(self._cause, self.ledger.select("meta_cause", sql(own, table=table, after=after, until=until))))

    @staticmethod
    def _cause(row: Mapping[str, object]) -> Cause:
        fields = {name: row[name] for name in ("kind", "source_table", "read_id", "stamp", "file")}
        key, changes = (json.loads(str(row[name])).items() for name in ("row_key", "changes"))
        return Cause(**fields, key=tuple(key), changes=tuple((name, *pair) for name, pair in changes))  # type: ignore[arg-type]

    def rows(self, records: Sequence[Restatement], where: Sql = TRUE) -> list[tuple[Restatement, RestatedRow]]:
        """Takes restatements with their causes."""
        by_batch, found = {(one.table_name, one.batch_id): one for one in records}, []
        chosen = sql("{batches} AND {where}", batches=_of_batches(records), where=where)
        for stored in self.ledger.select("meta_restated_row", chosen) if records else ():
            record, moves = by_batch[stored["table_name"], stored["batch_id"]], []
            row = old = json.loads(stored["old_row"])
            for causes, updates in json.loads(stored["moves"]):
                row = None if updates is None else (row or {}) | updates
                moves.append(Move(record.named(causes), row))
            found.append((record, RestatedRow(stored["row_id"], old, moves)))
        return found

    def add(self, record: Restatement, rows: Sequence[RestatedRow]) -> None:
        """`record.causes` has all that the rows name."""
        table, batch_id = record.table_name, record.batch_id
        if record.row_count:
            head = {name: getattr(record, name) for name in _HEAD}
            self._append(
                "meta_restatement", [head | {"summary": record.summary.model_dump_json(exclude_defaults=True)}]
            )
        positions = {cause: at for at, cause in reversed(list(enumerate(record.causes)))}

        def stored(row: RestatedRow) -> dict[str, object]:
            moves = [
                (
                    [positions[cause] for cause in move.causes],
                    {name: move.row[name] for name in differing(before, move.row)} if before and move.row else move.row,
                )
                for before, move in row.steps()
            ]
            return {"row_id": row.row_id, "old_row": json.dumps(row.old), "moves": json.dumps(moves)}

        causes = (
            vars(one)
            | {
                "written_at": record.written_at,
                "row_key": json.dumps(dict(one.key)),
                "changes": json.dumps({name: pair for name, *pair in one.changes}),
            }
            for one in record.causes
        )
        for name, parts in (("meta_restated_row", map(stored, rows)), ("meta_cause", causes)):
            own = {"table_name": table, "batch_id": batch_id}
            self._append(name, [one | own | {"position": at} for at, one in enumerate(parts)])

    def _append(self, table: str, rows: Sequence[Mapping[str, object]]) -> None:
        if rows:
            columns = META[table].columns
            texts = [{name: text_of(row[name]) for name in columns} for row in rows]
            self.state.append(table, _typed(self.state.stage, columns, texts), columns, META[table].key)

    def remove(self, table: str, where: Sql = TRUE) -> None:
        for name in TABLES:
            self.ledger.delete(name, table, where)

    def renumber(self, table: str, old: int, new: int) -> None:
        for name in TABLES if old != new else ():
            update = "UPDATE {name} SET batch_id = {new} WHERE table_name = {table:value} AND batch_id = {old}"
            self.state.execute(sql(update, name=name, table=table, old=old, new=new))

    def remove_before(self, cutoff: datetime) -> int:
        """Returns how many restatements went."""
        old = sql("written_at < {cutoff}", cutoff=cutoff)
        count = self.state.value(sql("SELECT COUNT(*) FROM meta_restatement WHERE {old}", old=old))
        query = sql("SELECT table_name, MAX(batch_id) FROM meta_cause WHERE {old} GROUP BY table_name", old=old)
        for table, last in self.state.rows(query):
            self.remove(table, sql("batch_id <= {last}", last=last))
        return int(count)
