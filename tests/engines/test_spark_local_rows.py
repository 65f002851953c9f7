"""On a Spark warehouse the loader computes small queries itself, and rows pass between the two unchanged."""

from datetime import date, datetime
from decimal import Decimal
from functools import partial
from pathlib import Path

import pyarrow as pa
import pytest
import sqlglot

from meshmart.core.column_types import DATE, INTEGER, TEXT, TIMESTAMP, ColumnType
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import sql
from meshmart.engines import Shape, engine_for
from meshmart.engines.spark.cluster import Cluster
from meshmart.engines.spark.pruning import dates_read
from meshmart.project.collations import Folding
from tests.support.mariadb_server import execute
from tests.support.shops import GOODS_HEADER, create_shop, declare_goods

pytestmark = pytest.mark.only_on_spark

COLUMNS = {"n": INTEGER, "day": DATE, "at": TIMESTAMP, "amount": ColumnType.parse("decimal(38,10)"), "note": TEXT}
ROWS = [
    (2**63 - 1, date(1, 1, 1), datetime(1, 1, 1), Decimal("9999999999999999999999999999.9999999999"), "é\U0001f375 "),
    (2**53 + 1, date(1582, 10, 10), datetime(1582, 10, 10, 1, 2, 3, 4), Decimal("-0.0000000001"), ""),
    (3, date(9999, 12, 31), datetime.max, Decimal("1.005"), "'\\\n"),
    (2, date(9999, 12, 31), datetime(1969, 12, 31, 23, 59, 59, 999999), Decimal(0), "${x}"),
    (1, None, None, None, None),
]
ALL = sql("FROM dw_t ORDER BY n DESC")


def with_limit(url, rows):
    return engine_for(f"{url}&local_rows={rows}")


@pytest.fixture
def filled(new_warehouse):
    """Gives the URL."""
    texts = [sql("({row:value})", row=[None if one is None else str(one) for one in row]) for row in ROWS]
    with with_limit(url := new_warehouse(), len(ROWS)).writing() as warehouse:
        rows = warehouse.pull(sql("FROM (VALUES {texts})", texts=texts), COLUMNS)
        warehouse.replace_table("dw_t", Shape(COLUMNS, ["n"], date_column="day"), rows.rows)
    return url


def test_stored_values_are_the_same_for_spark_and_the_loader_which_needs_no_spark_for_them(filled, monkeypatch):
    with with_limit(filled, 0).reading() as warehouse:
        assert warehouse.rows(ALL) == ROWS
    monkeypatch.setattr(Cluster, "spark", property(lambda _: 1 / 0))
    with with_limit(filled, len(ROWS)).reading() as warehouse:
        assert warehouse.rows(ALL) == ROWS
    with with_limit(filled, 2).reading() as warehouse:
        assert warehouse.rows(sql("FROM dw_t WHERE day IN ({day}) ORDER BY n DESC", day=date.max)) == ROWS[2:4]
        with pytest.raises(ZeroDivisionError):
            warehouse.rows(ALL)


def test_staged_values_go_from_spark_to_the_loader_and_back(filled):
    with with_limit(filled, len(ROWS) - 1).reading() as warehouse:
        stage = warehouse.stage
        few = warehouse.pull(sql("FROM dw_t WHERE n > 1"), COLUMNS)
        assert stage.planned(few.rows).local
        assert stage.rows(sql("FROM {few} ORDER BY n DESC", few=few)) == ROWS[:-1]
        summed = stage.create(sql("SELECT *, SUM(n) OVER () AS total FROM {few}", few=few))
        again = sql("SELECT s.* FROM {summed} AS s JOIN dw_t AS t ON t.n = s.n ORDER BY s.n DESC", summed=summed)
        assert not stage.planned(again).local
        assert warehouse.rows(again) == [(*row, 2**63 + 2**53 + 5) for row in ROWS[:-1]]


def test_a_table_that_has_lost_a_file_gives_no_answer(filled):
    engine = with_limit(filled, len(ROWS))
    next(Path(engine.files.root).glob("dw_t/*/day=9999-12-31/*.parquet")).unlink()
    with pytest.raises(MeshmartError, match="should have 5 rows, and its files have 3"), engine.reading() as warehouse:
        warehouse.rows(sql("SELECT SUM(amount) FROM dw_t"))


def test_a_table_that_the_executors_have_read_is_not_read_again_for_its_checksums(project, mariadb, monkeypatch):
    monkeypatch.setattr("meshmart.sources.mysql.table.PIECE_ROWS", 40)
    project.warehouse += "&local_rows=1000"
    project.source = create_shop(mariadb.new_database())
    project.write("meshmart.yaml", "reconcile: {range_rows: 2}\n")
    project.declare(
        "ods_sales", kind="incremental", key=["sale_id"], columns={"sale_id": "integer", "quantity": "integer"}
    )
    execute(project.source, "INSERT INTO sales (sale_id) SELECT seq FROM seq_1_to_60")
    project.run()
    execute(project.source, "UPDATE sales SET quantity = 5 WHERE sale_id = 7")
    monkeypatch.setattr("meshmart.engines.spark.stage.SparkStage.written", lambda *_: 1 / 0)
    project.run()
    assert project.lines("SELECT COUNT(*), SUM(quantity) FROM ods_sales_current") == ["60,64"]


def test_a_key_is_folded_alike_by_spark_and_the_loader(new_warehouse):
    letters = [chr(code) for code in range(0x20, 0x2000) if chr(code).isprintable() and chr(code).lower() != chr(code)]
    given = pa.table({"id": [f"{one}A{one}" for one in letters]})
    folded = partial(sql, "SELECT id, {key} FROM {given}", key=Folding.of("utf8mb4_general_ci").in_stage(sql("id")))
    with engine_for(new_warehouse()).writing() as warehouse:
        on_spark, in_loader = (
            dict(stage.rows(folded(given=stage.take_batches(given.schema, given.to_batches()))))
            for stage in (warehouse.stage, warehouse.stage.local)
        )
    assert on_spark == in_loader


def test_the_stored_rows_do_not_depend_on_which_of_the_two_has_computed_them(project):
    columns = {"item": "text", "sold_on": "date", "weight": "double", "rate": "decimal(2,2)", "quantity": "integer"}
    project.declare("ods_till", kind="incremental", keyless=True, columns=columns)
    declare_goods(project)
    lines = ("tea,2024-03-01,1e7,0.50,1", "tea,2024-03-01,0.0001,0.50,2", "jam,2024-03-01,2e23,0.25,")
    project.export("till/2024-03-01", ",".join(columns), *lines)
    project.export("goods/2024-03-01", GOODS_HEADER, "tea,tea,2", *(f"{n},jam,3" for n in range(6)))
    fact = {"kind": "fact", "key": ["row_key"], "event_time": "sold_on", "columns": {"quantity": {"required": True}}}
    stream = "SELECT row_key, sold_on, item, weight, rate, quantity FROM ods_till_current"
    project.declare("dw_till", stream, enrich=[{"master": "dw_goods", "by": "item", "take": ["price"]}], **fact)
    url, layers = project.warehouse, ("ods_", "dw_", "meta_quarantine")
    # The stream is small, and its join to the master is not.
    project.warehouse = f"{url}&local_rows=8"
    project.run()
    project.warehouse = f"{url}&local_rows=1000"
    stored = project.rows(layers=layers)
    assert project.lines("SELECT quantity * price FROM dw_till ORDER BY 1") == ["2.00", "4.00"]
    for limit, tables in ((0, ["ods_till"]), (1000, None)):
        project.warehouse = f"{url}&local_rows={limit}"
        project.run(tables=tables, full_refresh=True)
        assert project.rows(layers=layers) == stored


FIRST, SECOND, THIRD = (f"CAST('2024-03-0{day}' AS DATE)" for day in (1, 2, 3))


@pytest.mark.parametrize(
    ("query", "days"),
    [
        (f"FROM t WHERE day IN ({FIRST}, {THIRD})", "13"),
        (f"FROM t AS a WHERE (n > 1 AND (a.day BETWEEN {SECOND} AND {THIRD})) AND day IN ({FIRST}, {SECOND})", "2"),
        (f"FROM u WHERE EXISTS (FROM t WHERE day IN ({FIRST}))", "1"),
        (f"FROM u WHERE EXISTS (FROM t WHERE u.day IN ({FIRST}))", None),
        (f"FROM t WHERE day IN ({FIRST}) OR n = 1", None),
        (f"FROM t WHERE day NOT IN ({FIRST})", None),
        (f"FROM t WHERE day NOT BETWEEN {FIRST} AND {SECOND}", None),
        (f"FROM t WHERE day BETWEEN SYMMETRIC {SECOND} AND {FIRST}", None),
        (f"FROM t WHERE day IN ({FIRST}, other)", None),
        (f"FROM t WHERE other IN ({FIRST})", None),
        ("FROM t WHERE day IN (CAST('2024-3-1' AS DATE))", None),
        ("FROM t WHERE day IN (SELECT day FROM u)", None),
        (f"FROM t AS a (day, other) WHERE day IN ({FIRST})", None),
        (f"FROM t FULL JOIN u USING (day) WHERE day IN ({FIRST})", None),
        (f"FROM u ANTI JOIN t USING (n) WHERE day IN ({FIRST})", None),
        (f"FROM (SELECT lag(day) OVER () AS day FROM t) WHERE day IN ({FIRST})", None),
    ],
)
def test_a_partition_is_left_out_only_where_no_row_of_it_can_count(query, days):
    (mention,) = (one for one in sqlglot.parse_one(query, "duckdb").find_all(sqlglot.exp.Table) if one.name == "t")
    found = dates_read(mention, "day", {"2024-03-01", "2024-03-02", "2024-03-03", "__HIVE_DEFAULT_PARTITION__"})
    assert found == (days and {f"2024-03-0{day}" for day in days})
