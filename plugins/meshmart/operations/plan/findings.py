"""Reads from a rehearsal's state what its checks found, and what it did to the quarantine."""

import json
from collections.abc import Callable, Iterator

from meshmart.core.statements import Staged, sql
from meshmart.operations.plan.differences import shown
from meshmart.operations.plan.model import FailingCheck, QuarantineChanges
from meshmart.operations.plan.rehearsal import Rehearsal
from meshmart.state.ledger import Ledger
from meshmart.state.wrong_rows import WrongRows

_HELD = """SELECT COALESCE(row_key, row_id) AS held, reasons, row_data, is_blocked FROM meta_quarantine
           WHERE table_name = {table:value}"""


def failing_checks(rehearsal: Rehearsal, task: str, examples: int) -> Iterator[FailingCheck]:
    """Their details and rows were masked as they were recorded."""
    last = "status <> 'passed' AND batch_id = (SELECT MAX(batch_id) FROM meta_check WHERE table_name = {task:value})"
    for row in Ledger(rehearsal).select("meta_check", sql(last, task=task)):
        sample = WrongRows.model_validate_json(row["wrong_rows"]) if row["wrong_rows"] else None
        yield FailingCheck(
            name=row["check_name"],
            effect="block" if row["status"] == "crashed" else row["severity"],
            rows=row["rows_bad"],
            detail=row["detail"],
            examples=[dict(zip(sample.columns, one, strict=True)) for one in sample.rows[:examples]] if sample else [],
        )


def held_rows(rehearsal: Rehearsal, table: str) -> Staged:
    return rehearsal.stage.local.create(sql(f"{_HELD} AND NOT is_blocked", table=table))


def quarantine_changes(
    rehearsal: Rehearsal, table: str, before: Staged, hides: Callable[[str], bool], examples: int
) -> QuarantineChanges:
    """A row that stays under its key, with other values or for another reason, neither enters nor leaves."""
    stage, after = rehearsal.stage.local, sql(_HELD, table=table)
    entering = sql("FROM ({after}) ANTI JOIN {before} USING (held)", after=after, before=before)
    found = QuarantineChanges(
        entering=stage.count(entering),
        leaving=stage.count(sql("FROM {before} ANTI JOIN ({after}) USING (held)", after=after, before=before)),
    )
    first = "SELECT reasons, row_data FROM ({entering}) ORDER BY length(held), held LIMIT {n}"
    for reasons, text in stage.rows(sql(first, entering=entering, n=examples)) if found.entering else ():
        row = json.loads(text)
        found.examples.append(shown(row, list(filter(hides, row))) | {"_reasons": reasons})
    return found
