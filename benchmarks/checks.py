"""Ten expectations on rows in MariaDB: meshmart's gate against the same suite as plain Great Expectations SQL."""

import argparse
import logging
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import Project, execute, machine, measure, server
from meshmart.checks.expectations import is_row_wise
from meshmart.checks.gate import Gate
from meshmart.core.column_types import INTEGER
from meshmart.core.statements import sql
from meshmart.project.tables import Check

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
        session.warehouse.pull("stage_new", query, {"_row": INTEGER} | columns)
        started = time.perf_counter()
        judge = Gate(session, "stage_new", columns)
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--row-wise-only", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.row_wise_only:
        gate(Project(Path.cwd(), os.environ["MESHMART_WAREHOUSE"]), [check for check in SUITE if is_row_wise(check)])
        return
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    logging.disable(logging.WARNING)
    import great_expectations

    print(machine())
    with server() as mariadb, tempfile.TemporaryDirectory() as folder:
        small, large = (Project(Path(folder) / name, mariadb.new_database()) for name in ("small", "large"))
        fill(small, options.rows)
        times = []
        for _ in range(3):
            started = time.perf_counter()
            ours, alone = gate(small, SUITE)
            between = time.perf_counter()
            if ours != (theirs := plain(great_expectations, small.warehouse)):
                sys.exit(f"the two disagree: {ours} and {theirs}")
            times.append((alone, between - started, time.perf_counter() - between))
        alone, fetched, in_sql = map(statistics.median, zip(*times, strict=True))
        print(f"{options.rows:,} rows, median of 3: {in_sql:.2f} s in SQL")
        print(f"  the gate: {alone:.2f} s, ratio {alone / in_sql:.2f}")
        print(f"  with fetching the rows: {fetched:.2f} s, ratio {fetched / in_sql:.2f}")
        fill(large, 10 * options.rows)
        for stage_memory in ("384MiB", "128MiB"):
            for project in (small, large):
                project.settings(stage_memory=stage_memory)
            one, ten = (measure(project, __file__, "--row-wise-only").peak_mib for project in (small, large))
            print(f"Row-wise, stage of {stage_memory}: peak {one:,.0f} MiB, {ten:,.0f} MiB at ten times the rows")


if __name__ == "__main__":
    main()
