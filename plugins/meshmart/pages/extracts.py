"""Reads from the meta_* tables what the pages need, and never more than a bounded amount."""

import json
from collections.abc import Collection, Sequence
from datetime import datetime

from meshmart.core.statements import TRUE, Sql, among, sql
from meshmart.engines import Warehouse
from meshmart.pages.records import BadRow, BatchRecord, CheckResult, ColumnProfile
from meshmart.state.ledger import Ledger

SAMPLE_ROWS = 20
QUARANTINE_ROWS = 10_000
LONGEST_TEXT = 2_000
_MOST_CHARACTERS = 8_000_000
_SEARCHED_BATCHES = 2_000
_BATCH_COLUMNS = ("batch_id", "status", "written_at", "origin", "rows_in", "rows_out", "rows_bad")


def shortened(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else text[: LONGEST_TEXT - 1] + "…"


def batches_since(warehouse: Warehouse, table: str, run_id: str, moment: datetime) -> list[BatchRecord]:
    """Newest first, without their checks. The inner limit keeps the cost flat as a live loop adds batches."""
    query = sql(
        "SELECT {names} FROM (SELECT {names}, run_id FROM meta_batch WHERE table_name = {table:value} "
        "ORDER BY batch_id DESC LIMIT {limit}) AS latest "
        "WHERE run_id = {run_id:value} AND written_at >= {moment} ORDER BY batch_id DESC",
        names=_BATCH_COLUMNS,
        table=table,
        limit=_SEARCHED_BATCHES,
        run_id=run_id,
        moment=moment,
    )
    return [BatchRecord.model_validate(dict(zip(_BATCH_COLUMNS, row, strict=True))) for row in warehouse.rows(query)]


def with_failed_checks(warehouse: Warehouse, batches: Sequence[BatchRecord]) -> set[int]:
    query = "SELECT DISTINCT batch_id FROM meta_check WHERE {chosen} AND status <> 'passed'"
    chosen = among("batch_id", [batch.batch_id for batch in batches])
    return {batch_id for (batch_id,) in warehouse.rows(sql(query, chosen=chosen))}


def add_details(warehouse: Warehouse, table: str, batches: Sequence[BatchRecord]) -> None:
    by_id, ledger = {batch.batch_id: batch for batch in batches}, Ledger(warehouse)
    for row in ledger.select("meta_check", among("batch_id", by_id)):
        by_id[row["batch_id"]].checks.append(CheckResult.model_validate(row | {"detail": shortened(row["detail"])}))
    for row in ledger.select("meta_profile", among("batch_id", by_id)):
        column = ColumnProfile.model_validate(row | {"commonest": json.loads(row["commonest"])})
        by_id[row["batch_id"]].profile.append(column)
    for batch in batches:
        if batch.failed_checks:
            batch.bad_rows = bad_rows(warehouse, table, SAMPLE_ROWS, among("batch_id", [batch.batch_id]))


def bad_rows(warehouse: Warehouse, table: str, limit: int, where: Sql = TRUE) -> list[BadRow]:
    """Those of blocked batches first, then the newest."""
    query = sql(
        "SELECT row_key, reasons, row_data, is_blocked, batch_id FROM meta_quarantine "
        "WHERE table_name = {table:value} AND {where} "
        "ORDER BY is_blocked DESC, batch_id DESC, length(row_key), row_key, row_id LIMIT {limit}",
        table=table,
        where=where,
        limit=limit,
    )
    rows, room = [], _MOST_CHARACTERS
    for key, reasons, data, is_blocked, batch_id in warehouse.rows(query):
        values = {name: text and shortened(text) for name, text in json.loads(data).items()}
        row = BadRow(
            key=key and shortened(key),
            reasons=shortened(reasons),
            values=values,
            is_blocked=is_blocked,
            batch_id=batch_id,
        )
        if (room := room - len(row.model_dump_json())) < 0:
            break
        rows.append(row)
    return rows


def quarantine_marks(warehouse: Warehouse, tables: Collection[str]) -> dict[str, tuple[int, str]]:
    """Each table's count, and a text that changes with its rows, as a new row has the highest batch so far."""
    query = (
        "SELECT table_name, COUNT(*), MAX(batch_id), MIN(row_id), MAX(row_id) FROM meta_quarantine "
        "WHERE {chosen} GROUP BY table_name"
    )
    found = warehouse.rows(sql(query, chosen=among("table_name", tables)))
    return dict.fromkeys(tables, (0, "")) | {table: (count, repr(rest)) for table, count, *rest in found}
