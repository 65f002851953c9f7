"""Erases a person in the record of restatements, which may be older than the marks on their columns."""

from collections.abc import Collection
from dataclasses import replace

from meshmart.core.statements import among, sql
from meshmart.engines import Warehouse
from meshmart.project.graph import Project
from meshmart.project.privacy import hiding
from meshmart.state.ledger import Ledger
from meshmart.state.restatements.model import row_id, text_of
from meshmart.state.restatements.records import Records


def erase_restatements(project: Project, warehouse: Warehouse, followed: Collection[str]) -> None:
    """Once the tables below have followed. A personal key stays only as the digest of one that is still stored."""
    records, hides = Records(warehouse), hiding(project)
    for (table,) in warehouse.state.rows(sql("SELECT DISTINCT table_name FROM meta_cause")):
        if table not in project.steps:
            with warehouse.transaction():
                records.remove(table)
        elif table in followed:
            stored: dict[tuple[str, ...], set[str]] = {}
            for record in records.since(table, 0):
                rows, key = [row.masked(table, hides) for _, row in records.rows([record])], tuple(record.summary.key)
                if any(hides(table, name) for name in key):
                    if key not in stored:
                        stored[key] = _stored_ids(warehouse, table, key)
                    rows = [row if row.row_id in stored[key] else replace(row, row_id=None) for row in rows]
                masked = record.masked(hides)
                masked.summary = masked.summary.without(
                    {name for row in rows for name in row.old or row.new or () if hides(table, name)}
                )
                with warehouse.transaction():
                    records.remove(table, among("batch_id", [record.batch_id]))
                    records.add(masked, rows)


def _stored_ids(warehouse: Warehouse, table: str, key: tuple[str, ...]) -> set[str]:
    """Of the recorded rows."""
    state = Ledger(warehouse).stored_state(table)
    if not state or not state.columns.keys() >= {*key}:
        return set()
    query = sql("SELECT DISTINCT row_id FROM meta_restated_row WHERE table_name = {table:value}", table=table)
    recorded = {one for (one,) in warehouse.state.rows(query)}
    _, rows = warehouse.query(sql("SELECT {key} FROM {table}", key=key, table=table))
    # MySQL gives a truth as a number.
    truths = [state.columns[name].kind == "boolean" for name in key]
    typed = (
        (bool(one) if is_truth and one is not None else one for one, is_truth in zip(row, truths, strict=True))
        for row in rows
    )
    return recorded.intersection(row_id(map(text_of, row)) for row in typed)
