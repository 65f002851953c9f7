"""What is particular to a Spark warehouse."""

from datetime import date, datetime, timedelta
from functools import partial
from pathlib import Path

import pyarrow as pa
import pytest
import sqlglot

from meshmart.builds.catalog import Catalog
from meshmart.builds.history.versions import surrogate
from meshmart.checks.quarantine import key_text, row_text
from meshmart.core.business_time import Clock
from meshmart.core.column_types import DATE, INTEGER, TEXT, ColumnType
from meshmart.core.errors import MeshmartError, UnreachableError
from meshmart.core.statements import sql
from meshmart.engines import EngineOptions, Shape, engine_for
from meshmart.engines.dialects import to_duckdb
from meshmart.engines.spark import rewrite
from meshmart.engines.spark.emptiness import is_empty
from meshmart.engines.spark.files import Files
from meshmart.engines.spark.metastore import Metastore
from meshmart.loads.drift import plan_columns
from meshmart.loads.landing import declared_layout
from meshmart.loads.values import parsed
from meshmart.local.scaffold import example_files
from meshmart.project.selects import Select
from meshmart.sources.mysql.table import MySqlTable
from meshmart.state.tables import LoadState
from tests.support.mariadb_server import execute
from tests.support.shops import create_shop
from tests.support.spark_servers import free_port, new_warehouse_on

pytestmark = pytest.mark.only_on_spark

SPELLINGS = [
    *(None, "", " ", "x", "7", "007", " 7 ", "+7", "-0", "7.0", "7.50", "7.505", ".5", "1e3", "1.5E-1", "1d", "NaN"),
    *("inf", "9223372036854775807", "9223372036854775808", "123456.78", "true", "F", "yes", "0", "2"),
    *("2017-09", "2017-9-7", "2017-02-30", "0000-00-00", "0001-01-01", "9999-12-31 23:59:59", "2017-09-07 00:00:00"),
    *("2017-09-07T13:05:00.25", "2017-09-07 13:05:00+00:00", "2017-09-07 13:05:00+05:45", "2017-09-07T13:05:00Z"),
    # In Auckland the first of these happened twice, and the second never.
    *("2017-04-02 02:30:00", "2017-09-24 02:30:00", "2017-04-02 01:30:00", "2017-09-24 01:30:00"),
    *("é\U0001f375", 'a"b\\c\t\n', "${user.name}", "'); DROP"),
]
SHAPE = Shape({"n": INTEGER, "day": DATE}, ["n"], date_column="day")


def test_the_steps_own_sql_gives_the_same_values_on_spark_as_in_duckdb(new_warehouse):
    clock, text = Clock("Pacific/Auckland"), sql("given")
    types = map(ColumnType.parse, ("integer", "decimal(6,2)", "double", "boolean", "date", "timestamp"))
    typed = {f"v{at}": type for at, type in enumerate(types)}
    values = [sql("{value} AS {c}", value=parsed(text, type, clock), c=c) for c, type in typed.items()]
    query = partial(
        sql,
        "SELECT *, {local}, {key}, {row}, {surrogate} FROM ("
        "SELECT n, given, {values}, TIMESTAMP '2017-01-01 00:00:00.5' AS valid_from FROM {given}) ORDER BY n",
        local=clock.local(sql("CASE WHEN year(v5) = 2017 THEN v5 END")),
        key=key_text(["n", "given"]),
        row=row_text(["given", "v0", "v1", "v3", "v4", "v5"]),
        surrogate=surrogate(["given", "v0", "v5"], {"given": TEXT} | typed),
        values=values,
    )
    given = pa.table({"n": range(len(SPELLINGS)), "given": SPELLINGS})
    with engine_for(new_warehouse()).writing() as warehouse:
        stages = warehouse.stage, warehouse.stage.local
        on_spark, in_duckdb = (
            stage.rows(query(given=stage.take_batches(given.schema, given.to_batches()))) for stage in stages
        )
    assert on_spark == in_duckdb


@pytest.mark.parametrize("example", ["metro", "complete-journey"])
def test_spark_takes_every_shipped_select(project, example):
    for name, content in (example_files(example) | (example_files("demo") if example == "metro" else {})).items():
        project.write(name, content.decode())
    declared = project.context().project
    with engine_for(project.warehouse).writing() as warehouse:
        stage, catalog = warehouse.stage, Catalog(declared, warehouse.stage.local, {})
        for table, step in declared.steps.items():
            if step.layer == "ods":
                layout = declared_layout(step.declaration)
                catalog.known[table] = plan_columns(step, LoadState(), layout, datetime.min).columns
            else:
                catalog.known[table] = catalog.columns_of(step)
        queries = [(step.select, {}) for step in declared.steps.values() if step.select]
        queries += [(select, {}) for step in declared.steps.values() for _, select in step.audits]
        for report in declared.reports.values():
            samples = {name: parameter.sample for name, parameter in report.fields.parameters.items()}
            queries += [(select, samples) for select in (report.select, *report.defaults.values())]
        for select, samples in queries:
            stage.tables |= {name: stage.nothing(columns) for name, columns in catalog.visible_to(select).items()}
            given = Select(select.file, select.bound(samples).tree)
            query = given.typed(catalog.visible_to(select), declared.settings.timezone, "stored").tree
            expected = catalog.describe(select.file, to_duckdb(catalog.over_no_rows(given)))
            assert len(stage.planned(query).frame.columns) == len(expected), select.file


def rows_of(*pairs):
    rows = [sql("({n}, {day})", n=n, day=date(2024, 3, day)) for n, day in pairs]
    return sql("SELECT * FROM (VALUES {rows}) AS given (n, day)", rows=rows)


def seen_by_others(engine, table):
    """Through the metastore, as another Spark or Hive client reads it."""
    with engine.kept_open():
        spark, name = engine.cluster.spark, f"{engine.address.database}.{table}"
        spark.catalog.refreshTable(name)
        return sorted((row.n, row.day.day) for row in spark.table(name).collect())


def files_of(engine, table):
    return {file.relative_to(engine.files.root) for file in Path(engine.files.root, table).rglob("*.parquet")}


def test_only_touched_partitions_are_written_and_the_metastore_catches_up_after_a_crash(new_warehouse, monkeypatch):
    monkeypatch.setattr(rewrite, "TASK_ROWS", 3)
    engine = engine_for(new_warehouse())
    with engine.writing() as warehouse:
        warehouse.replace_table("dw_t", SHAPE, rows_of((1, 1), (2, 2), (3, 3), (4, 3)))
    first = files_of(engine, "dw_t")

    def change():
        with engine.writing() as warehouse, warehouse.transaction():
            gone = warehouse.stage.create(sql("SELECT 2 AS n UNION ALL SELECT 3"))
            warehouse.remove("dw_t", gone, {"n": INTEGER})
            warehouse.append("dw_t", rows_of((5, 3), (6, 4)), SHAPE.columns)

    for place in ("meshmart.engines.spark.layout.Layouts.save", "meshmart.engines.spark.metastore.Metastore.register"):
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(place, lambda *_: 1 / 0)
            change()
        assert seen_by_others(engine, "dw_t") == [(1, 1), (2, 2), (3, 3), (4, 3)]

    with engine.writing() as warehouse:
        assert sorted(warehouse.rows(sql("SELECT n FROM dw_t"))) == [(1,), (4,), (5,), (6,)]
        assert seen_by_others(engine, "dw_t") == [(1, 1), (4, 3), (5, 3), (6, 4)]
        assert sorted(file.parent.name for file in files_of(engine, "dw_t") - first) == [
            "day=2024-03-03",
            "day=2024-03-04",
        ]
        warehouse.settle("dw_t", timedelta())
    assert [file.parent.name for file in files_of(engine, "dw_t") & first] == ["day=2024-03-01"]


def test_a_join_to_shared_keys_reads_only_their_span_of_a_table(new_warehouse, monkeypatch, capsys):
    monkeypatch.setattr("meshmart.engines.spark.rows.TASK_ROWS", 2)
    with engine_for(new_warehouse()).writing() as warehouse:
        warehouse.replace_table("dw_t", SHAPE, rows_of(*((n, 1) for n in range(9))))
        keys = warehouse.stage.create(sql("SELECT CAST(n AS BIGINT) AS n FROM (VALUES (4), (6)) AS given (n)"))
        warehouse.share(keys, {"n": INTEGER})
        query = sql("SELECT t.n FROM {keys} AS k JOIN dw_t AS t ON t.n = k.n ORDER BY t.n", keys=keys)
        assert warehouse.rows(query) == [(4,), (6,)]
        warehouse.stage.planned(query).frame.explain("formatted")
    assert capsys.readouterr().out.count("GreaterThanOrEqual(n,4), LessThanOrEqual(n,6)") == 2


def test_a_logs_small_batches_share_a_file_until_it_is_large(new_warehouse, monkeypatch):
    monkeypatch.setattr(rewrite, "SEGMENT_ROWS", 3)
    engine = engine_for(new_warehouse())
    with engine.writing() as warehouse:
        warehouse.create_table("ods_t", Shape(SHAPE.columns, is_log=True))
        for n in range(4):
            warehouse.append("ods_t", rows_of((n, 1)), SHAPE.columns)
        warehouse.settle("ods_t", timedelta())
    assert sorted(file.parent.name for file in files_of(engine, "ods_t")) == [
        "meshmart_segment=0",
        "meshmart_segment=1",
    ]
    assert seen_by_others(engine, "ods_t") == [(n, 1) for n in range(4)]


def test_a_read_by_the_executors_that_loses_a_file_lands_nothing(project, mariadb, monkeypatch):
    project.source = create_shop(mariadb.new_database())
    unique = {"expect": "column_values_to_be_unique", "column": "sale_id"}
    project.declare("ods_sales", kind="full", columns={"sale_id": "integer"}, checks=[unique])
    execute(project.source, "INSERT INTO sales (quantity) SELECT 1 FROM seq_1_to_5")
    monkeypatch.setattr("meshmart.sources.mysql.table.PIECE_ROWS", 4)
    count = Files.rows_by_folder

    def count_all_but_one(files, path):
        Path(max(files.parquet_files(path), key=lambda file: file.path).path).unlink()
        return count(files, path)

    with monkeypatch.context() as patch, pytest.raises(UnreachableError, match=r"read 5 rows, and .* has 3 of them"):
        patch.setattr(Files, "rows_by_folder", count_all_but_one)
        project.run(tables=["ods_sales"])
    project.run(tables=["ods_sales"])
    assert project.lines("SELECT SUM(sale_id) FROM ods_sales") == ["15"]
    with project.context().reading() as warehouse:
        assert next(warehouse.query(sqlglot.parse_one("DESCRIBE ods_sales", "mysql"))[1]) == ("sale_id", "bigint")
        with pytest.raises(MeshmartError, match="answers SHOW TABLES, and DESCRIBE"):
            warehouse.query(sqlglot.parse_one("SHOW DATABASES", "mysql"))


def test_a_source_that_the_executors_cannot_reach_is_named_and_worth_a_retry(project, mariadb, monkeypatch):
    project.source = create_shop(mariadb.new_database())
    project.declare("ods_sales", kind="full", columns={"sale_id": "integer"})
    execute(project.source, "INSERT INTO sales (quantity) SELECT 1 FROM seq_1_to_5")
    monkeypatch.setattr("meshmart.sources.mysql.table.PIECE_ROWS", 4)
    pieces, closed = MySqlTable.pieces, f"mysql+pymysql://loader:secret@127.0.0.1:{free_port()}/shop"

    def from_a_closed_port(*arguments):
        return [partial(piece.func, closed, *piece.args[1:]) for piece in pieces(*arguments)]

    monkeypatch.setattr(MySqlTable, "pieces", from_a_closed_port)
    with pytest.raises(UnreachableError, match=r"^The source .*/shop") as raised:
        project.run(tables=["ods_sales"])
    assert "secret" not in str(raised.value)


def test_an_executor_that_lacks_a_package_says_so(new_warehouse):
    schema = pa.schema({"n": pa.int64()})
    engine = engine_for(new_warehouse())
    with pytest.raises(MeshmartError, match=r"executor, .*No module named 'absent'"), engine.writing() as warehouse:
        warehouse.stage.transform(sql("SELECT 1 AS n"), lambda _: __import__("absent"), schema)


def test_a_server_that_is_down_is_named_and_worth_a_retry(pyspark, tmp_path):
    engine = engine_for(new_warehouse_on(f"sc://127.0.0.1:{free_port()}", tmp_path))
    with pytest.raises(UnreachableError, match="Connection refused"), engine.writing() as warehouse:
        warehouse.replace_table("dw_t", SHAPE, rows_of((1, 1)))


def test_a_mistake_in_a_query_is_named_also_where_meshmart_is_the_driver(pyspark, embedded, tmp_path):
    embedded.declare("ods_goods", kind="full", columns={"id": "text"})
    embedded.warehouse = f"spark://local/shop?folder={tmp_path / 'tables'}"
    with embedded.context().writing():
        pass
    message = embedded.command("sql", "SELECT id FROM nothing").stderr.splitlines()[-1]
    assert message.startswith("Error: The warehouse spark://local/shop answered: [TABLE_OR_VIEW_NOT_FOUND")


def test_a_table_of_someone_else_is_left_alone(new_warehouse):
    engine = engine_for(new_warehouse())
    with engine.writing() as warehouse:
        assert not Metastore(engine.cluster, engine.files).has("dw_t")
        engine.cluster.spark.sql(
            f"CREATE TABLE {engine.address.database}.dw_t USING parquet AS SELECT 9 AS n, DATE '2024-03-09' AS day"
        )
        with pytest.raises(MeshmartError, match="that this warehouse did not make"):
            warehouse.replace_table("dw_t", SHAPE, rows_of((1, 1)))
    assert seen_by_others(engine, "dw_t") == [(9, 9)]


def test_a_folder_is_used_only_with_the_state_that_it_was_loaded_with(embedded, mariadb, tmp_path):
    embedded.declare("ods_goods", kind="full", columns={"id": "text"})
    with embedded.context().writing():
        own_warehouse = embedded.warehouse
    url, state = f"spark://local/shop?folder={tmp_path / 'tables'}", mariadb.new_database()
    assert "is empty" in embedded.command("status", MESHMART_WAREHOUSE=url, MESHMART_STATE=state).stderr
    with engine_for(url, EngineOptions(state=state)).writing() as warehouse:
        warehouse.create_table("meta_format", Shape({"version": INTEGER}))
    for other_url, other_state, message in (
        (url, None, "do not belong to the state"),
        (f"{url}-moved", state, "tables which are not in"),
        (f"{url}-new", own_warehouse, "a warehouse of its own"),
    ):
        with (
            pytest.raises(MeshmartError, match=message),
            engine_for(other_url, EngineOptions(state=other_state)).writing(),
        ):
            pass
    assert "do not belong to the state" in embedded.command("check", MESHMART_WAREHOUSE=url).stdout


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("spark://", "is not a warehouse URL.*spark://master:7077"),
        ("spark://ann:hunter2@master/shop", "is not a Spark URL"),
        ("spark://master/shop?token=hunter2", "has no option token"),
        ("spark://master/shop?local_rows=-1", "local_rows must be a number"),
        ("sc://server/shop?folder=/data/[a]", "because of the"),
    ],
)
def test_a_mistake_in_the_url_is_named(url, message):
    with pytest.raises(MeshmartError, match=message) as caught:
        engine_for(url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT a FROM rows JOIN (SELECT a FROM none GROUP BY a) USING (a)", True),
        ("WITH step AS (SELECT a FROM rows WHERE FALSE) SELECT COUNT(*) OVER () FROM step UNION FROM none", True),
        ("SELECT a FROM none LEFT JOIN rows USING (a) EXCEPT FROM rows", True),
        ("SELECT COUNT(*) FROM none", False),
        ("SELECT 1 FROM none ORDER BY COUNT(*)", False),
        ("SELECT a FROM none GROUP BY ROLLUP (a)", False),
        ("SELECT a FROM rows ANTI JOIN none USING (a)", False),
        ("SELECT a FROM rows LEFT JOIN none USING (a)", False),
        ("SELECT a FROM none FULL JOIN rows USING (a)", False),
        ("SELECT a FROM none RIGHT JOIN rows USING (a)", False),
        ("SELECT SUM(COUNT(*)) OVER () FROM none", False),
        ("WITH none AS (SELECT 1) FROM none", False),
        ("FROM none UNION ALL SELECT 1", False),
    ],
)
def test_a_query_is_spared_only_where_it_can_have_no_rows(query, expected):
    assert is_empty(sqlglot.parse_one(query, "duckdb"), {"none"}) == expected
