"""Hive reads the Spark tables, also those that an earlier release stored."""

import json
from contextlib import contextmanager, nullcontext
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from urllib.parse import quote

import pyarrow.parquet as pq
import pytest

from meshmart.core.column_types import ColumnType
from meshmart.core.statements import sql
from meshmart.engines import Shape, engine_for
from meshmart.engines.spark.cluster import Cluster
from meshmart.engines.spark.layout import Layout, Layouts
from tests.support.spark_servers import QUICK_JAVA

TYPES = {"n": "integer", "name": "text", "price": "decimal(6,2)", "total": "decimal(18,2)", "wide": "decimal(38,9)"}
TYPES |= {"ratio": "double", "is_new": "boolean", "_stamp": "timestamp", "day": "date"}
COLUMNS = {name: ColumnType.parse(type) for name, type in TYPES.items()}
NUMBERS = (Decimal("-19.45"), Decimal("1234567890123456.78"), Decimal("12345678901234567890.123456789"), 0.25)
ROWS = [
    (1, "é😀", *NUMBERS, True, datetime(2024, 3, 1, 23, 59, 59, 123456), date(2024, 3, 1)),
    (2, None, None, None, None, None, None, datetime(9999, 12, 31, 0, 0, 0, 1), date(2024, 3, 2)),
    (3, "", *NUMBERS, False, datetime(1969, 7, 20, 20, 17, 40, 1), date(2024, 3, 2)),
]
FIRST_VERSION = (0, "", *NUMBERS, False, datetime(1000, 1, 1), date(1000, 1, 1))


def rows_of(rows):
    values = [sql("({row:value})", row=list(row)) for row in rows]
    return sql("SELECT * FROM (VALUES {values}) AS given ({names})", values=values, names=COLUMNS)


def as_text(rows, *partition):
    def text(value):
        return str(value).lower() if isinstance(value, bool) else None if value is None else str(value)

    return [(*map(text, row), *partition) for row in rows]


@contextmanager
def as_released(monkeypatch):
    """Stores tables as release 0.2.1 did."""
    with monkeypatch.context() as patch:
        patch.setattr("meshmart.engines.spark.warehouse.Layout", lambda suits_hive=False, **given: Layout(**given))
        patch.setattr("meshmart.engines.spark.metastore.NO_ROWS", "_empty")
        patch.setattr(Cluster, "writing_for_hive", lambda _: nullcontext())
        patch.setattr(
            Layout, "model_dump_json", lambda one: json.dumps(one.model_dump(mode="json", exclude={"suits_hive"}))
        )
        yield


def test_hive_reads_new_tables_and_migrated_ones_also_after_a_crash(pyspark, tmp_path, monkeypatch):
    from tests.support.hive import hive_on

    monkeypatch.setattr("meshmart.engines.spark.rewrite.SEGMENT_ROWS", 2)
    quick = f"spark.driver.extraJavaOptions={quote(QUICK_JAVA)}&spark.sql.codegen.factoryMode=NO_CODEGEN"
    engine = engine_for(f"spark://local/shop?folder={tmp_path / 'tables'}&{quick}&spark.sql.codegen.wholeStage=false")
    with engine.kept_open():
        with as_released(monkeypatch), engine.writing() as warehouse:
            warehouse.replace_table("dw_dated", Shape(COLUMNS, date_column="day"), rows_of(ROWS))
            warehouse.create_table("dm_empty", Shape(COLUMNS))
            warehouse.replace_table("ods_log", Shape(COLUMNS, is_log=True), rows_of(ROWS[:2]))
            warehouse.replace_table("dw_first", Shape(COLUMNS), rows_of([FIRST_VERSION]))
        (old,) = tmp_path.glob("tables/ods_log/_write=*/_segment=0/*.parquet")
        assert pq.read_metadata(old).schema.column(7).physical_type == "INT64"
        with engine.reading() as warehouse:
            assert sorted(warehouse.rows(sql("FROM ods_log"))) == ROWS[:2]

        save, engine._is_migrated = Layouts.save, False
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(Layouts, "save", lambda *given: 1 / 0 if given[1] == "ods_log" else save(*given))
            engine.writing().__enter__()
        with engine.writing() as warehouse:
            warehouse.append("ods_log", rows_of(ROWS[2:]), COLUMNS)
            warehouse.replace_table("dm_new", Shape(COLUMNS), rows_of(ROWS))
            for table in ("dw_dated", "ods_log"):
                warehouse.settle(table, timedelta())
                assert sorted(warehouse.rows(sql("FROM {table}", table=table))) == ROWS
                assert all(
                    folder.name.startswith("meshmart_write=") for folder in Path(tmp_path, "tables", table).iterdir()
                )
            assert warehouse.rows(sql("FROM dw_first")) == [FIRST_VERSION]
        assert len(list(tmp_path.glob("tables/ods_log/*"))) == 2

    with hive_on(tmp_path / "tables.metastore/metastore_db") as hive:
        assert sorted(hive.rows("shop", "dm_new")) == sorted(hive.rows("shop", "dw_dated")) == as_text(ROWS)
        assert sorted(hive.rows("shop", "ods_log")) == as_text(ROWS[:2], "0") + as_text(ROWS[2:], "1")
        assert hive.rows("shop", "dm_empty") == []
        # Hive 2 goes by the Julian calendar there, as the manual says.
        assert [row[-2:] for row in hive.rows("shop", "dw_first")] == [("0999-12-27 00:00:00", "0999-12-27")]
