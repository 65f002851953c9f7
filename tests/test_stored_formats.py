"""What a released meshmart stored opens whole. The files in stored/ were written by it, from the shop below."""

import gzip

from meshmart.state.schema import FORMAT_VERSION
from meshmart.upkeep.backup import back_up, restore
from meshmart.upkeep.forget import forget
from shops import FACTS, GOODS, GOODS_HEADER, SALES_HEADER, declare_shop
from support import REPOSITORY

FORMAT_1 = REPOSITORY / "tests/stored/format-1"


def declare(project):
    declare_shop(project, goods={"columns": GOODS | {"name": {"type": "text", "personal": True}}})
    project.export("goods/2024-03-01", GOODS_HEADER, "g,tea,2.00", "h,jam,x")
    project.export("goods/2024-03-02", GOODS_HEADER, "g,tea,3.00", "h,jam,x")
    project.export("sales", SALES_HEADER, "1,g,2024-03-01,1", "2,g,2024-03-02,1")


def assert_goes_on(project):
    assert project.lines(FACTS) == ["1,2.00", "2,3.00"]
    assert project.count("meta_quarantine") == 2
    project.run()
    assert not any(outcome.changed for outcome in project.run().values())
    assert project.lines("SELECT MAX(version) FROM meta_format") == [str(FORMAT_VERSION)]
    forget(project.context(), "goods", ["g"], [])
    project.export("goods/2024-03-02", GOODS_HEADER, "g,tea,4.00")
    project.run()
    assert project.lines(FACTS) == ["1,2.00", "2,4.00"]
    assert project.differences() == {}


def test_a_duckdb_file_in_format_1_is_read_saved_and_loaded_further(embedded, tmp_path):
    declare(embedded)
    (tmp_path / "warehouse.duckdb").write_bytes(gzip.decompress((FORMAT_1 / "warehouse.duckdb.gz").read_bytes()))
    assert back_up(embedded.context(), tmp_path / "backup").tables["ods_sales"].rows == 2
    assert_goes_on(embedded)


def test_a_backup_in_format_1_is_restored_and_its_warehouse_brought_up_to_date(project):
    declare(project)
    restore(project.context(), FORMAT_1 / "backup")
    project.run(tables=["dw_goods", "dw_sales", "dm_revenue"])
    project.tamper("DROP TABLE meta_forgotten", "UPDATE meta_format SET version = 1")
    assert_goes_on(project)
