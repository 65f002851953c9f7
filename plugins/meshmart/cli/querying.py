"""The commands that only read the warehouse."""

import shutil
import sys
import tempfile
from typing import Annotated

import typer

from meshmart.cli.context import run_here, say
from meshmart.cli.parameters import Env, Param, parameters_in
from meshmart.core.errors import DeclarationError, MeshmartError


def sql(query: Annotated[str, typer.Argument(help="One query in MySQL's dialect.")], env: Env = None) -> None:
    """Run a read-only query and print CSV."""
    from sqlglot import exp

    from meshmart.operations.query import ask, with_views
    from meshmart.project.selects import parse_mysql
    from meshmart.reports.csv_text import write_csv

    run = run_here(environment=env)
    tree = parse_mysql(query, "The query")
    if not isinstance(tree, exp.Query | exp.Show | exp.Describe) or tree.find(exp.Into):
        raise MeshmartError("meshmart sql only reads: give it a SELECT, SHOW or DESCRIBE.")
    # Whether a table's name is case-sensitive in MySQL depends on the server's file system.
    for node in tree.find_all(exp.Table, exp.TableAlias, exp.Column):
        if isinstance(name := node.args.get("table" if isinstance(node, exp.Column) else "this"), exp.Identifier):
            name.set("this", name.name.lower())
    for output in tree.selects if isinstance(tree, exp.Query) else ():
        if not output.is_star and not isinstance(output, exp.Alias | exp.Column):
            output.replace(exp.alias_(output, output.sql("mysql"), quoted=True))
    # A pager takes its rows when it likes, and the warehouse would stay locked until then.
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as result:
        with run.reading() as warehouse:
            tree = with_views(run.project, warehouse, tree)
            write_csv(result, *ask(warehouse, tree, run.project.settings.timezone), for_spreadsheets=False)
        result.seek(0)
        shutil.copyfileobj(result, sys.stdout)


def report(
    name: Annotated[str, typer.Argument(help="The name of a file in include/sql/reports, without .sql.")],
    param: Param = None,
    env: Env = None,
) -> None:
    """Print a report as CSV. Parameters default to the latest period with data."""
    from tabulate import tabulate

    from meshmart.core.suggestions import suggestion
    from meshmart.reports import answer, masked
    from meshmart.reports.csv_text import write_csv
    from meshmart.reports.masking import quoting_for
    from meshmart.reports.provenance import Origins
    from meshmart.reports.restated import Restatements

    run = run_here(environment=env)
    if broken := run.project.broken_reports.get(name):
        raise DeclarationError(broken.problem)
    if name not in run.project.reports:
        raise MeshmartError(f"There is no report {name}. {suggestion(name, run.project.reports)}")
    given = parameters_in(param)
    chosen = run.project.reports[name]
    with quoting_for(run.project, [chosen]), run.reading() as warehouse:
        result = masked(run.project, answer(warehouse, chosen, given))
        warning = Origins(run.project, warehouse).of(chosen).warning
        restated = Restatements(run.project, warehouse).note_on(chosen, result.parameters)
    if result.parameters:
        say("Parameters: " + ", ".join(f"{parameter}={value}" for parameter, value in result.parameters.items()))
    write_csv(sys.stdout, result.columns, result.rows, for_spreadsheets=True)
    for note in filter(None, [warning, restated, *result.notes]):
        say(note)
    for extra in result.extras:
        say(f"\n{extra.title}\n{tabulate(extra.rows, extra.columns, disable_numparse=True)}")


def batches(table: Annotated[str | None, typer.Argument(help="Only this ODS table's.")] = None) -> None:
    """List the reads of the source as CSV, with the numbers that `discard` takes."""
    from meshmart.core.statements import TRUE, among, sql
    from meshmart.reports.csv_text import write_csv
    from meshmart.state.ledger import Ledger

    run = run_here()
    with run.reading() as warehouse:
        reads = Ledger(warehouse).batches(
            sql("stamp IS NOT NULL AND {chosen}", chosen=among("table_name", [table]) if table else TRUE)
        )
    columns = ("batch_id", "table_name", "origin", "stamp", "status", "rows_in", "rows_out", "rows_bad", "note")
    write_csv(
        sys.stdout, columns, ([getattr(read, name) for name in columns] for read in reads), for_spreadsheets=False
    )
