"""Runs declared checks in Great Expectations, which is imported only for those that screening leaves open."""

import gc
import logging
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import pyarrow as pa

from meshmart.checks.frames import ACROSS_ROWS, FRAMINGS, IN_ORDER, ROW_WISE, Frame, Subject
from meshmart.checks.row_conditions import RowCondition
from meshmart.checks.screening import screen_of
from meshmart.core.business_time import Clock
from meshmart.core.column_types import Columns, ColumnType
from meshmart.core.suggestions import suggestion
from meshmart.project.steps import Step
from meshmart.project.tables import Check, SourceTable, check_columns

_NEEDS_SQL = ("like_pattern", "unexpected_rows", "query_results", "other_table")
# A condition is applied before Great Expectations sees the rows. The others would change what it reports.
_WITHHELD = {"row_condition", "condition_parser", "result_format", "catch_exceptions", "batch_id"}
_REPORT = {"result_format": "COMPLETE", "partial_unexpected_count": 0, "return_unexpected_index_query": False}
_ANY_CLOCK = Clock("UTC")
"""For what no time zone changes: whether a check is sound, and which columns it reads."""

FINDINGS = pa.schema(
    {
        "_row": pa.int64(),
        "position": pa.int64(),
        "passed": pa.bool_(),
        "passed_over": pa.int64(),
        "observed": pa.string(),
        "crash": pa.string(),
    }
)
"""For each chunk and check, one row without `_row` that sums up, and one with it for each unexpected row."""


def is_row_wise(check: Check) -> bool:
    return check.expect in ROW_WISE


def follows_order(check: Check) -> bool:
    return check.expect in IN_ORDER


def has_condition(check: Check) -> bool:
    return check.arguments.get("row_condition") not in (None, "")


def _condition(check: Check, columns: Columns, clock: Clock) -> RowCondition | None:
    return RowCondition(check.arguments["row_condition"], columns, clock) if has_condition(check) else None


def _columns_judged(check: Check, columns: Columns) -> list[str]:
    if check.expect.startswith(("table_column", "column_to_exist")):
        return list(columns)
    return list(dict.fromkeys(check.columns))


def columns_needed(check: Check, columns: Columns) -> list[str]:
    condition = _condition(check, columns, _ANY_CLOCK)
    return list(dict.fromkeys(_columns_judged(check, columns) + (condition.columns if condition else [])))


@dataclass(frozen=True)
class Finding:
    passed: bool
    rows: Sequence[int] = ()
    """Positions of the unexpected rows."""
    passed_over: int = 0
    observed: str = ""
    crash: str = ""


@cache
def _library() -> Any:
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    logging.getLogger("great_expectations").setLevel(logging.CRITICAL)
    # The import makes many objects that all stay, and the collector would look at them again and again.
    gc.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            import great_expectations
    finally:
        gc.freeze()
        gc.enable()
    return great_expectations


def _frame(check: Check, rows: pa.Table, columns: Columns, clock: Clock) -> Frame:
    judged = rows.select(_columns_judged(check, columns) or rows.column_names[:1])
    return FRAMINGS[check.expect](Subject(check.expect, check.arguments, check.columns, judged, columns, clock))


def _implementation(check: Check) -> Any:
    return _library().expectations.registry.get_expectation_impl(f"expect_{check.expect}")


def _expectation(check: Check, frame: Frame) -> Any:
    arguments = {name: value for name, value in check.arguments.items() if name not in _WITHHELD}
    with warnings.catch_warnings(action="ignore"):
        return _implementation(check)(**arguments | frame.arguments)


def verify_checks(step: Step, columns: Columns) -> None:
    """Refuses a check that could never run, or never judge rightly."""
    for position, check in enumerate(step.declaration.checks):
        try:
            _verify_name(check)
            _verify_use(check, step)
            if not screen_of(check, columns, _ANY_CLOCK):
                _verify_arguments(check, columns)
        except ValueError as error:
            raise step.mistake(f"checks.{position} ({check.expect}): {' '.join(str(error).split())}") from None


def _verify_name(check: Check) -> None:
    if any(part in check.expect for part in _NEEDS_SQL):
        raise ValueError("this expectation needs a SQL batch. Use a regex expectation, or an audit.")
    if check.expect not in FRAMINGS:
        raise ValueError(f"no such expectation. {suggestion(check.expect, FRAMINGS)}")


def _verify_use(check: Check, step: Step) -> None:
    can_quarantine = is_row_wise(check) or (check.expect in ACROSS_ROWS and step.kind != "zipper")
    if check.severity == "quarantine" and (not can_quarantine or "mostly" in check.arguments):
        raise ValueError("else: only a check that judges every single row can quarantine. Use warn or block.")
    if follows_order(check) and not step.declaration.key and not isinstance(step.declaration, SourceTable):
        raise ValueError("the rows of this table have no order. Declare its key.")


def _verify_arguments(check: Check, columns: Columns) -> None:
    if check.expect != "column_to_exist":
        check_columns("column", check.columns, columns)
    fields = _implementation(check).__fields__
    if missing := [name for name, field in fields.items() if field.required and check.arguments.get(name) is None]:
        raise ValueError(f"{missing[0]}: missing. Add this field.")
    if "column_list" in fields and not check.columns and check.expect in ROW_WISE | ACROSS_ROWS:
        raise ValueError("column_list: expected a list of columns.")
    if _condition(check, columns, _ANY_CLOCK) and "row_condition" not in fields:
        raise ValueError("row_condition: this expectation takes none. Remove it.")
    nothing = pa.table({name: pa.array([], _arrow_type(column)) for name, column in columns.items()})
    _expectation(check, _frame(check, nothing, columns, _ANY_CLOCK))


def _arrow_type(column: ColumnType) -> pa.DataType:
    """One that stands for the column's domain."""
    return pa.string() if column.kind == "text" else pa.float64() if column.kind == "double" else pa.int64()


def _crash_of(info: dict[str, Any]) -> str:
    reports = [info] if "raised_exception" in info else [dict(report) for report in info.values()]
    return next((str(one["exception_message"]) or "no message" for one in reports if one["raised_exception"]), "")


class Suite:
    """Checks in a Great Expectations context that stores nothing."""

    def __init__(self, checks: Sequence[Check], columns: Columns, clock: Clock) -> None:
        self._columns, self._clock = columns, clock
        self._checks = [(check, _condition(check, columns, clock)) for check in checks]
        library = _library()
        settings = library.data_context.types.base
        configuration = settings.DataContextConfig(
            store_backend_defaults=settings.InMemoryStoreBackendDefaults(),
            analytics_enabled=False,
            progress_bars=settings.ProgressBarsConfig(globally=False),
        )
        context = library.get_context(project_config=configuration, mode="ephemeral")
        self._batches = (
            context.data_sources.add_pandas("stage")
            .add_dataframe_asset("rows")
            .add_batch_definition_whole_dataframe("chunk")
        )

    def run(self, rows: pa.Table) -> list[Finding]:
        """One finding for each check, in their order."""
        return [
            self._judge_where(check, condition, rows) if condition else self._judge(check, rows)
            for check, condition in self._checks
        ]

    def _judge_where(self, check: Check, condition: RowCondition, rows: pa.Table) -> Finding:
        chosen = condition.positions(rows)
        finding = self._judge(check, rows.select(columns_needed(check, self._columns)).take(chosen))
        unexpected = chosen.take(pa.array(finding.rows, pa.int64())).to_pylist()
        return replace(finding, rows=unexpected, passed_over=finding.passed_over + len(rows) - len(chosen))

    def _judge(self, check: Check, rows: pa.Table) -> Finding:
        if not len(rows) and check.expect in ROW_WISE | ACROSS_ROWS:
            return Finding(passed=True)
        frame = _frame(check, rows, self._columns, self._clock)
        if frame.verdict:
            return Finding(frame.verdict[0], observed=frame.verdict[1][:200])
        with warnings.catch_warnings(action="ignore"):
            batch = self._batches.get_batch({"dataframe": pa.table(frame.columns).to_pandas()})
            result = batch.validate(_expectation(check, frame), result_format=_REPORT)
        observed = result.result.get("observed_value")
        return Finding(
            passed=bool(result.success),
            rows=result.result.get("unexpected_index_list") or (),
            passed_over=result.result.get("missing_count") or 0,
            observed="" if observed is None else frame.show(observed)[:200],
            crash=_crash_of(result.exception_info or {}),
        )


def findings_of(
    checks: Sequence[Check], columns: Columns, clock: Clock, chunks: Iterable[pa.RecordBatch | pa.Table]
) -> Iterator[pa.RecordBatch]:
    """Takes rows with `_row`, and gives FINDINGS."""
    suite = Suite(checks, columns, clock)
    for chunk in map(pa.table, chunks):
        for position, finding in enumerate(suite.run(chunk.drop_columns("_row"))):
            yield pa.RecordBatch.from_pylist([vars(finding) | {"position": position}], FINDINGS)
            numbers = chunk["_row"].take(pa.array(finding.rows, pa.int64())).combine_chunks()
            nothing = (pa.nulls(len(numbers), field.type) for field in list(FINDINGS)[2:])
            yield pa.record_batch([numbers, pa.repeat(position, len(numbers)), *nothing], FINDINGS)


def findings_of_whole(
    check: Check, columns: Columns, clock: Clock, needed: Sequence[str], chunks: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    if whole := [chunk.select(["_row", *needed]) for chunk in chunks]:
        yield from findings_of([check], columns, clock, [pa.Table.from_batches(whole)])
