"""Ten expectations on rows in MariaDB: meshmart's gate against the same suite as plain Great Expectations SQL."""

import logging
import os
import statistics
import sys
import time
from pathlib import Path

from benchmarks.harness.measuring import measure_command
from benchmarks.harness.results import mebibytes, print_table, seconds, times
from benchmarks.harness.workbench import MARIADB, Workbench
from meshmart.checks.expectations import is_row_wise
from meshmart.checks.gate import Gate
from meshmart.core.column_types import INTEGER
from meshmart.core.statements import sql
from meshmart.project.tables import Check
from tests.support.mariadb_server import execute
from tests.support.projects import REPOSITORY, Project

COLUMNS = {
    "id": "integer",
    "product": "varchar(64)",
    "store": "varchar(64)",
    "quantity": "integer",
    "price": "decimal(12,2)",
}
SUITE = [
    Check.model_validate({"expect": f"column_{expect}", "column": column, "else": "warn", **arguments})
    for expect, column, arguments in (
        ("values_to_be_unique", "id", {}),
        ("mean_to_be_between", "price", {"min_value": 1, "max_value": 100}),
        ("values_to_not_be_null", "id", {}),
        ("values_to_not_be_null", "product", {}),
        ("values_to_not_be_null", "quantity", {}),
        ("values_to_be_between", "quantity", {"min_value": 1, "max_value": 20}),
        ("values_to_be_between", "price", {"min_value": 0.05}),
        ("values_to_be_in_set", "store", {"value_set": [f"S-{n}" for n in range(10)]}),
        ("values_to_match_regex", "product", {"regex": "^P-[0-9]+$"}),
        ("value_lengths_to_be_between", "store", {"min_value": 3, "max_value": 4}),
    )
]


def fill(project: Project, rows: int) -> None:
    project.declare("ods_sales", kind="full", key=["id"], columns=COLUMNS)
    execute(
        project.warehouse,
        """CREATE TABLE sales (id BIGINT PRIMARY KEY, product VARCHAR(64), store VARCHAR(64), quantity BIGINT,
               price DECIMAL(12,2))""",
        f"""INSERT INTO sales SELECT seq, CONCAT('P-', seq % 5000), CONCAT('S-', seq % 10),
                IF(seq % 1000, 1 + seq % 10, 99), (seq % 4000) / 100 FROM seq_1_to_{rows}""",
    )


def gate(project: Project, checks: list[Check]) -> tuple[list[int], float]:
    """Also returns the time of the checks alone: a real step has its rows in the stage already."""
    run = project.context()
    step = run.project.steps["ods_sales"]
    columns = step.declaration.types
    with run.session(step) as session:
        query = sql("SELECT id AS _row, {names} FROM sales", names=columns)
        staged = session.warehouse.pull(query, {"_row": INTEGER} | columns)
        started = time.perf_counter()
        judge = Gate(session, staged, columns)
        judge.expect_of_all_rows(checks, judge.passing())
        judge.expect_of_each_row(checks, judge.passing())
        return [result.rows_bad for result in judge.results], time.perf_counter() - started


def plain(library, url: str) -> list[int]:
    context = library.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    table = context.data_sources.add_sql("warehouse", connection_string=url).add_table_asset(
        "sales", table_name="sales"
    )
    implementation = library.expectations.registry.get_expectation_impl
    expectations = [
        implementation(f"expect_{check.expect}")(**check.arguments, meta={"at": at}) for at, check in enumerate(SUITE)
    ]
    batch = table.add_batch_definition_whole_table("all").get_batch()
    results = batch.validate(library.ExpectationSuite(name="suite", expectations=expectations)).results
    if not all(one.result for one in results):
        sys.exit("an expectation crashed in SQL")
    return [
        one.result.get("unexpected_count", 0)
        for one in sorted(results, key=lambda one: one.expectation_config.meta["at"])
    ]


def _against_plain_sql(project: Project, rows: int, repeats: int) -> None:
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    logging.disable(logging.WARNING)
    import great_expectations

    turns = []
    for _ in range(repeats):
        started = time.perf_counter()
        ours, alone = gate(project, SUITE)
        between = time.perf_counter()
        if ours != (theirs := plain(great_expectations, project.warehouse)):
            sys.exit(f"the two disagree: {ours} and {theirs}")
        turns.append((alone, between - started, time.perf_counter() - between))
    alone, fetched, in_sql = map(statistics.median, zip(*turns, strict=True))
    print_table(
        f"Ten expectations on {rows:,} rows in MariaDB",
        ["Way", "Time", "Against SQL"],
        [
            ["Great Expectations, in SQL", seconds(in_sql)],
            ["the gate", seconds(alone), times(alone / in_sql)],
            ["the gate, with fetching the rows", seconds(fetched), times(fetched / in_sql)],
        ],
        f"Medians of {repeats}. Both count the same bad rows.",
    )


def _row_wise_peak(project: Project, stage_memory: str) -> str:
    project.settings(stage_memory=stage_memory)
    command = [sys.executable, "-m", __name__, project.root]
    return mebibytes(measure_command(command, REPOSITORY, project.environment).peak_mib)


def checks(bench: Workbench) -> None:
    rows = bench.scaled(1_000_000)
    small, large = (bench.new_project("checks", MARIADB) for _ in range(2))
    fill(small, rows)
    _against_plain_sql(small, rows, bench.repeats)
    fill(large, 10 * rows)
    print_table(
        "Peak memory of the expectations that judge each row alone",
        ["`stage_memory`", f"{rows:,} rows", f"{10 * rows:,} rows"],
        [[memory, _row_wise_peak(small, memory), _row_wise_peak(large, memory)] for memory in ("384MiB", "128MiB")],
    )


if __name__ == "__main__":
    gate(Project(Path(sys.argv[1]), os.environ["MESHMART_WAREHOUSE"]), [check for check in SUITE if is_row_wise(check)])
