"""Runs declared checks in Great Expectations, which is imported only when there are some."""

import gc
import logging
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from meshmart.column_types import Columns
from meshmart.declarations.documents import suggestion
from meshmart.declarations.project import Step
from meshmart.declarations.tables import Check, check_columns

# These name single rows, but judge each by the others.
_ACROSS_ROWS = {
    "column_values_to_be_unique",
    "compound_columns_to_be_unique",
    "column_values_to_be_increasing",
    "column_values_to_be_decreasing",
    "column_value_z_scores_to_be_less_than",
    "column_values_to_not_be_outliers",
}
_ABOUT_TYPES = {"column_values_to_be_of_type", "column_values_to_be_in_type_list"}
_ABOUT_ROWS = ("column_value", "column_pair_values", "multicolumn", "select_column_values", "compound_columns")
_NEEDS_SQL = ("like_pattern", "unexpected_rows", "query_results", "other_table")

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


def names_rows(check: Check) -> bool:
    return check.expect.startswith(_ABOUT_ROWS) and check.expect not in _ABOUT_TYPES


def is_row_wise(check: Check) -> bool:
    return names_rows(check) and check.expect not in _ACROSS_ROWS


def columns_needed(check: Check, columns: Columns) -> list[str]:
    if "row_condition" in check.arguments or check.expect.startswith(("table_column", "column_to_exist")):
        return list(columns)
    return check.columns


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


def _expectation(check: Check, columns: Columns, position: int = 0) -> Any:
    library = _library()
    known = library.expectations.registry.list_registered_expectation_implementations()
    if (name := f"expect_{check.expect}") not in known:
        raise ValueError(f"no such expectation. {suggestion(check.expect, (n.removeprefix('expect_') for n in known))}")
    arguments = check.arguments
    column = columns.get(arguments.get("column", ""))
    for bound in {"min_value", "max_value"} & arguments.keys():
        if column and column.is_time and isinstance(arguments[bound], str | date) and "count" not in name:
            arguments[bound] = datetime.fromisoformat(str(arguments[bound]))
    if "row_condition" in arguments:
        arguments.setdefault("condition_parser", "pandas")
    with warnings.catch_warnings(action="ignore"):
        return library.expectations.registry.get_expectation_impl(name)(**arguments, meta={"position": position})


def verify_checks(step: Step, columns: Columns) -> None:
    """Refuses a check that could never run."""
    for position, check in enumerate(step.declaration.checks):
        try:
            _verify(check, columns, step.kind == "zipper")
        except ValueError as error:
            raise step.mistake(f"checks.{position} ({check.expect}): {' '.join(str(error).split())}") from None


def _verify(check: Check, columns: Columns, is_zipper: bool) -> None:
    if check.expect != "column_to_exist":
        check_columns("column", check.columns, columns)
    if any(part in check.expect for part in _NEEDS_SQL):
        raise ValueError("this expectation needs a SQL batch. Use a regex expectation, or an audit.")
    can_quarantine = is_row_wise(check) if is_zipper else names_rows(check)
    if check.severity == "quarantine" and (not can_quarantine or "mostly" in check.arguments):
        raise ValueError("else: only a check that judges every single row can quarantine. Use warn or block.")
    _expectation(check, columns)


def _frame(rows: pa.Table) -> Any:
    """Decimals become floats for the comparison only. Dates become timestamps, which pandas compares in bulk."""
    for index, field in enumerate(rows.schema):
        if pa.types.is_decimal(field.type):
            rows = rows.set_column(index, field.name, pc.cast(pc.cast(rows[index], pa.string()), pa.float64()))
    return rows.to_pandas(date_as_object=False)


def _crash_of(info: dict[str, Any]) -> str:
    reports = [info] if "raised_exception" in info else [dict(report) for report in info.values()]
    return next((str(one["exception_message"]) or "no message" for one in reports if one["raised_exception"]), "")


class Suite:
    """A Great Expectations checkpoint, in a context that stores nothing."""

    def __init__(self, checks: Sequence[Check], columns: Columns) -> None:
        library = _library()
        settings = library.data_context.types.base
        configuration = settings.DataContextConfig(
            store_backend_defaults=settings.InMemoryStoreBackendDefaults(),
            analytics_enabled=False,
            progress_bars=settings.ProgressBarsConfig(globally=False),
        )
        context = library.get_context(project_config=configuration, mode="ephemeral")
        batch = (
            context.data_sources.add_pandas("stage")
            .add_dataframe_asset("rows")
            .add_batch_definition_whole_dataframe("chunk")
        )
        # A suite drops an expectation that equals an earlier one, so that equal checks share a result.
        names = [check.name for check in checks]
        self._positions = [names.index(name) for name in names]
        expectations = [_expectation(checks[at], columns, at) for at in dict.fromkeys(self._positions)]
        suite = context.suites.add(library.ExpectationSuite(name="checks", expectations=expectations))
        validation = context.validation_definitions.add(
            library.ValidationDefinition(name="batch", data=batch, suite=suite)
        )
        wanted = {"result_format": "COMPLETE", "partial_unexpected_count": 0, "return_unexpected_index_query": False}
        self._checkpoint = context.checkpoints.add(
            library.Checkpoint(name="gate", validation_definitions=[validation], result_format=wanted)
        )

    def run(self, rows: pa.Table) -> list[Finding]:
        """One finding for each check, in their order."""
        with warnings.catch_warnings(action="ignore"):
            (validated,) = self._checkpoint.run(batch_parameters={"dataframe": _frame(rows)}).run_results.values()
        findings = {
            result.expectation_config.meta["position"]: Finding(
                passed=bool(result.success),
                rows=result.result.get("unexpected_index_list") or (),
                passed_over=result.result.get("missing_count") or 0,
                observed=str(result.result.get("observed_value", ""))[:200],
                crash=_crash_of(result.exception_info or {}),
            )
            for result in validated.results
        }
        return [findings[position] for position in self._positions]


def findings_of(
    checks: Sequence[Check], columns: Columns, chunks: Iterable[pa.RecordBatch | pa.Table]
) -> Iterator[pa.RecordBatch]:
    """Takes rows with `_row`, and gives FINDINGS."""
    suite = Suite(checks, columns)
    for chunk in map(pa.table, chunks):
        for position, finding in enumerate(suite.run(chunk.drop_columns("_row"))):
            yield pa.RecordBatch.from_pylist([vars(finding) | {"position": position}], FINDINGS)
            numbers = chunk["_row"].take(pa.array(finding.rows, pa.int64())).combine_chunks()
            nothing = (pa.nulls(len(numbers), field.type) for field in list(FINDINGS)[2:])
            yield pa.record_batch([numbers, pa.repeat(position, len(numbers)), *nothing], FINDINGS)


def findings_of_whole(
    check: Check, columns: Columns, needed: Sequence[str], chunks: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    if whole := [chunk.select(["_row", *needed]) for chunk in chunks]:
        yield from findings_of([check], columns, [pa.Table.from_batches(whole)])
