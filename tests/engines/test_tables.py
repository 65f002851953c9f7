"""What every engine does with whole tables."""

from meshmart.core.column_types import DATE, INTEGER
from meshmart.core.statements import Sql, sql
from meshmart.engines import EngineOptions, Shape, engine_for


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
