"""What every engine does with whole tables."""

import pytest

from meshmart.core.column_types import DATE, INTEGER
from meshmart.core.statements import Sql, sql
from meshmart.engines import EngineOptions, Shape, engine_for
from meshmart.engines.spark.files import Files
from meshmart.engines.spark.layout import Layouts
from meshmart.engines.spark.metastore import Metastore


def test_a_table_is_renamed_with_its_rows_and_a_table_or_a_view_is_dropped(new_warehouse):
    shape = Shape({"id": INTEGER, "day": DATE}, ["id"], date_column="day")
    with engine_for(new_warehouse(), EngineOptions()).writing() as warehouse:
        warehouse.replace_table("dw_a", shape, Sql("SELECT 7 AS id, CAST('2024-03-01' AS DATE) AS day"))
        warehouse.rename_table("dw_a", "dw_b")
        warehouse.execute(sql("CREATE OR REPLACE VIEW dw_c AS SELECT id FROM dw_b"))
        assert warehouse.tables() == {"dw_b", "dw_c"}
        assert warehouse.rows(sql("SELECT id FROM dw_c")) == [(7,)]
        for table in ("dw_c", "dw_b", "dw_never_made"):
            warehouse.drop_table(table)
        assert warehouse.tables() == set()
        warehouse.create_table("dw_a", shape)
        assert warehouse.rows(sql("SELECT id FROM dw_a")) == []


@pytest.mark.only_on_spark
@pytest.mark.long_on_spark
def test_on_spark_a_rename_that_fails_at_any_write_leaves_one_whole_table(new_warehouse, monkeypatch):
    engine, names = engine_for(new_warehouse(), EngineOptions()), ["dw_a", "dw_b"]
    with engine.writing() as warehouse:
        shape = Shape({"id": INTEGER, "day": DATE}, ["id"], date_column="day")
        warehouse.replace_table("dw_a", shape, Sql("SELECT 7 AS id, CAST('2024-03-01' AS DATE) AS day"))
    for owner, write in [(Layouts, "mark_dropped"), (Metastore, "remove"), (Files, "delete"), (Metastore, "register")]:
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError), engine.writing() as warehouse:
            patch.setattr(owner, write, lambda *_: 1 / 0)
            warehouse.rename_table(*names)
        with engine.writing() as warehouse:
            if write == "mark_dropped":
                assert warehouse.tables() == {names[0]}
                warehouse.rename_table(*names)
            names.reverse()
            spark, database = warehouse.stage.cluster.spark, engine.address.database
            assert [tuple(row) for row in spark.sql(f"SELECT id FROM {database}.{names[0]}").collect()] == [(7,)]
            assert warehouse.tables() == engine.files.folders("") & {*names} == {names[0]}
            assert not spark.catalog.tableExists(f"{database}.{names[1]}")
