"""A mart over a large table is computed in spans of dates, on MySQL side by side."""

from datetime import date

import pytest

from meshmart.core.column_types import INTEGER
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import sql
from meshmart.engines import Shape, engine_for
from meshmart.engines.mysql.warehouse import MySqlWarehouse
from tests.support.mariadb_server import execute
from tests.support.projects import Project
from tests.support.shops import create_shop, declare_shop

DATES = {
    "dm_days": "sale_date",
    "dm_months": "CAST(sale_date - INTERVAL (DAYOFMONTH(sale_date) - 1) DAY AS DATE)",
    "dm_days_of_any_month": "CAST(MAKEDATE(2024, DAYOFMONTH(sale_date)) AS DATE)",
}
MART = """SELECT {day} AS day, COUNT(DISTINCT quantity) AS sizes, SUM(quantity) AS units,
                 COUNT(DISTINCT IF(quantity > 2, 'a', 'A')) AS letters
          FROM {sales} GROUP BY 1"""


@pytest.fixture(autouse=True)
def three_connections(monkeypatch):
    monkeypatch.setattr("meshmart.engines.mysql.warehouse.CONNECTIONS", 3)


@pytest.mark.system
def test_marts_that_are_computed_side_by_side_have_the_rows_of_one_query(tmp_path, mariadb, monkeypatch):
    pieces, pull_all = [], MySqlWarehouse.pull_all

    def counting(warehouse, queries, columns):
        pieces.append(len(queries))
        return pull_all(warehouse, queries, columns)

    monkeypatch.setattr(MySqlWarehouse, "slices_for", lambda *_: 4)
    monkeypatch.setattr(MySqlWarehouse, "pull_all", counting)
    project = Project(tmp_path, mariadb.new_database(), create_shop(mariadb.new_database()))
    sales = "SELECT TIMESTAMP '2024-01-20 12:00:00' + INTERVAL seq % 110 DAY, seq % 7 FROM seq_1_to_600"
    execute(project.source, f"INSERT INTO sales (sold_at, quantity) {sales}")
    declare_shop(project)
    project.run()
    by_the_source = MART.replace("'A'))", "'A') COLLATE utf8mb4_bin)")
    for (table, day), spans in zip(DATES.items(), ([6], [3], []), strict=True):
        pieces.clear()
        project.declare(table, MART.format(day=day, sales="dw_sales"), kind="mart", key=["day"], date_column="day")
        project.run(tables=[table])
        dated = "(SELECT DATE(sold_at) AS sale_date, quantity FROM sales) AS s"
        expected = execute(project.source, by_the_source.format(day=day, sales=dated))
        assert sorted(project.query(f"SELECT day, sizes, units, letters FROM {table}")) == sorted(expected)
        assert pieces == spans
    project.edit("include/tables/dm_months.yaml", "kind:", "columns: {units: 'decimal(2,0)'}\nkind:")
    with pytest.raises(MeshmartError, match=r"a value of units cannot be computed as decimal\(2,0\)"):
        project.run(tables=["dm_months"])
    assert project.query("SELECT MIN(day), COUNT(*) FROM dm_months") == [(date(2024, 1, 1), 5)]


def test_the_pieces_of_a_snapshot_do_not_see_later_rows(mariadb):
    engine, columns, query = engine_for(url := mariadb.new_database()), {"n": INTEGER}, sql("SELECT n FROM dw_t")
    with engine.writing() as warehouse:
        warehouse.replace_table("dw_t", Shape(columns), sql("SELECT 1 AS n"))
    with engine.reading() as warehouse:
        execute(url, "INSERT INTO dw_t VALUES (2)")
        assert warehouse.stage.rows(warehouse.pull_all([query] * 2, columns).rows) == [(1,), (1,)]
