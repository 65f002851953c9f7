"""Projects to test on, and ways to read their warehouses."""

import csv
import io
import math
import os
import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path
from unittest.mock import patch

import sqlglot
import yaml

from meshmart.connections.locations import Connections
from meshmart.core.business_time import Window
from meshmart.core.statements import sql
from meshmart.engines import engine_for
from meshmart.operations.discard import discard
from meshmart.operations.query import ask
from meshmart.project import graph as declarations
from meshmart.project.selects import parse_mysql
from meshmart.reports import answer
from meshmart.reports.csv_text import write_csv
from meshmart.runtime.live import LiveLoop
from meshmart.runtime.run import Run
from meshmart.runtime.runner import compare_step, run_all
from meshmart.state.ledger import Ledger

REPOSITORY = Path(__file__).resolve().parents[2]
METRO_DATA = REPOSITORY.parent / "shared/data/metro"
METRO_PARAMETERS = {"top_stores": {"year": "2017", "month": "9"}, "half_year_sales": {"year": "2017"}}


def query(warehouse_url, text):
    with engine_for(warehouse_url).reading() as warehouse:
        return list(ask(warehouse, parse_mysql(text, "query"), "UTC")[1])


def published_rows(warehouse_url, layers=("ods_", "dw_", "dm_"), audit=("_batch",)):
    """Every table's rows, sorted and without audit columns, comparable between engines."""
    found = {}
    with engine_for(warehouse_url).reading() as warehouse:
        for table in sorted(name for name in warehouse.tables() if name.startswith(layers)):
            names = sorted(set(warehouse.column_names(table)) - set(audit))
            rows = warehouse.rows(sql("SELECT {names} FROM {table}", names=names, table=table))
            found[table] = sorted(rows, key=lambda row: [(value is not None, value) for value in row])
    return found


def assert_metro_answers(project_root, warehouse_url):
    """10,000 facts, the total, and the nine reports, row for row in the answers' order."""
    totals = query(warehouse_url, "SELECT COUNT(*), SUM(total_sale) FROM dw_fact_sales")
    assert [(count, str(total)) for count, total in totals] == [(10_000, "715716.76")]
    reports = declarations.Project.load(project_root).reports
    files = sorted((METRO_DATA.parent / "metro-answers").glob("*.csv"))
    assert len(files) == 9
    with engine_for(warehouse_url).reading() as warehouse:
        for file in files:
            result, text = answer(warehouse, reports[file.stem], METRO_PARAMETERS.get(file.stem, {})), io.StringIO()
            write_csv(text, result.columns, result.rows, for_spreadsheets=True)
            expected = list(csv.DictReader(file.read_text().splitlines()))
            given = [{name: row[name] for name in expected[0]} for row in csv.DictReader(text.getvalue().splitlines())]
            assert given == expected, file.stem


def update_by_replacing(warehouse, update):
    """For Spark, whose tables only gain and lose rows."""
    table, where = update.this.name, update.args["where"].sql("duckdb") if update.args.get("where") else ""
    changed, names = (
        {one.this.name: one.expression.sql("duckdb") for one in update.expressions},
        warehouse.column_names(table),
    )
    values = ", ".join(f"{changed.get(name, name)} AS {name}" for name in names)
    with warehouse.transaction():
        warehouse.execute(sql(f"DELETE FROM {table} {where}"))
        warehouse.append(table, sql(f"SELECT {values} FROM {table} {where}"), dict.fromkeys(names))


def day(text):
    return date.fromisoformat(text) if isinstance(text, str) else text


class Project:
    """A project folder with its source and its warehouse."""

    def __init__(self, root, warehouse, source=None):
        self.root, self.warehouse, self.exports = root, warehouse, root / "exports"
        self.source = source or str(self.exports)
        self.other_sources = {}
        self.exports.mkdir(parents=True, exist_ok=True)
        (root / "include/tables").mkdir(parents=True, exist_ok=True)

    def write(self, file, text):
        (self.root / file).parent.mkdir(parents=True, exist_ok=True)
        (self.root / file).write_text(text, encoding="utf-8")

    def edit(self, file, old, new):
        text = (self.root / file).read_text(encoding="utf-8")
        assert old in text
        self.write(file, text.replace(old, new))

    def as_metro(self):
        shutil.copytree(REPOSITORY / "include", self.root / "include", dirs_exist_ok=True)
        (self.root / "include/meshmart.yaml").rename(self.root / "meshmart.yaml")
        return self

    def settings(self, **fields):
        self.write("meshmart.yaml", yaml.safe_dump(fields))

    def declare(self, table, sql=None, **fields):
        if sql:
            file = f"{table.partition('_')[0]}/{table}.sql"
            self.write(f"include/sql/{file}", sql)
            fields |= {"stream": file} if fields["kind"] == "fact" else {}
        self.write(f"include/tables/{table}.yaml", yaml.safe_dump(fields, sort_keys=False))

    def export(self, name, *lines):
        """`name` is `goods` or `goods/2024-12-20`."""
        self.write(f"exports/{name}.csv", "".join(f"{line}\n" for line in lines))

    def context(self, first=None, last=None, as_of=None, accept=(), confined=False, **options):
        """`confined` reads the project as the commands do, with its mistakes set aside."""
        window = Window(day(first), day(last or first))
        project = (declarations.Project.read if confined else declarations.Project.load)(self.root)
        connections = Connections(self.source, self.warehouse, self.other_sources)
        return Run(project, connections, window=window, as_of=day(as_of), accept=frozenset(accept), **options)

    def run(self, first=None, last=None, tables=None, **options):
        return {outcome.table: outcome for outcome in run_all(self.context(first, last, **options), tables)}

    def live(self, script):
        """Runs a generator beside one live loop. Each of its yields lets the loop make a round."""

        def between_rounds(*_):
            if next(script, StopIteration) is StopIteration:
                loop.stop.set()

        loop = LiveLoop(self.context(), on_round=between_rounds)
        between_rounds()
        # On a slow server the loop would rest after an idle poll, and so pass over a round.
        with patch("meshmart.runtime.live._SLOW_POLL", math.inf):
            loop.work(seconds=1200)
        assert loop.stop.is_set(), loop.failures
        return loop

    def discard(self, origin, table="ods_goods"):
        """Discards the latest read of a day's export, or of the `live` source."""
        with self.context().reading() as warehouse:
            read = [read for read in Ledger(warehouse).reads(table) if read.origin == origin][-1]
        discard(self.context(), read.batch_id)

    def differences(self):
        return {one.table: one.rows_out for one in run_all(self.context(), do=compare_step) if one.changed}

    def query(self, text):
        return query(self.warehouse, text)

    def lines(self, text):
        """A query's rows as CSV lines."""
        out = io.StringIO()
        write_csv(out, [], self.query(text), for_spreadsheets=False)
        return out.getvalue().splitlines()[1:]

    def count(self, table):
        return self.query(f"SELECT COUNT(*) FROM {table}")[0][0]

    def rows(self, **options):
        return published_rows(self.warehouse, **options)

    def tamper(self, *statements):
        with engine_for(self.warehouse).writing() as warehouse:
            for statement in statements:
                is_update = statement.startswith("UPDATE") and not statement.startswith("UPDATE meta_")
                if is_update and warehouse.state is not warehouse:
                    update_by_replacing(warehouse, sqlglot.parse_one(statement, "duckdb"))
                else:
                    warehouse.execute(sql(statement))

    @property
    def environment(self):
        return os.environ | {"MESHMART_SOURCE": self.source, "MESHMART_WAREHOUSE": self.warehouse}

    def command(self, *arguments, **variables):
        program = [sys.executable, "-m", "meshmart", *map(str, arguments)]
        return subprocess.run(
            program, cwd=self.root, env=self.environment | variables, capture_output=True, text=True, timeout=300
        )
