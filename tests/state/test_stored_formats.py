"""What a released meshmart stored opens whole. The files in stored/ were written by it, from the shop below."""

import gzip

import pytest

from meshmart.core.errors import BlockedError
from meshmart.engines import engine_for
from meshmart.operations.backup import back_up, restore
from meshmart.operations.forget import forget
from meshmart.state.schema import FORMAT_VERSION
from tests.support.mariadb_server import execute
from tests.support.projects import REPOSITORY
from tests.support.shops import FACTS, GOODS, GOODS_HEADER, SALES_HEADER, declare_shop

FORMAT_1 = REPOSITORY / "tests/stored/format-1"
FORMAT_2 = REPOSITORY / "tests/stored/format-2"


def declare(project, has_deletes=False):
    declare_shop(project, goods={"columns": GOODS | {"name": {"type": "text", "personal": True}}})
    project.export("goods/2024-03-01", GOODS_HEADER, "g,tea,2.00", "h,jam,x")
    project.export("goods/2024-03-02", GOODS_HEADER, "g,tea,3.00", "h,jam,x")
    sales = ["1,g,2024-03-01,1", "2,g,2024-03-02,1"]
    if has_deletes:
        project.export("sales/2024-03-02", SALES_HEADER, *sales, "3,g,2024-01-05,5", "4,g,2024-03-02,7")
    project.export("sales/2024-03-03" if has_deletes else "sales", SALES_HEADER, *sales)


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


def assert_asks_once(project, keeps_them, facts_meanwhile):
    """Sale 3 was archived under the former default of 7 days, and sale 4 voided."""
    for full_refresh in (False, True):
        with pytest.raises(BlockedError, match=r"1 facts are kept as archived .* `void_days: 7` .* --accept dw_sales"):
            project.run(full_refresh=full_refresh)
    assert project.rows(layers="dw_sales").keys() == ({"dw_sales"} if facts_meanwhile else set())
    assert not facts_meanwhile or project.lines(FACTS) == facts_meanwhile
    if keeps_them:
        project.edit("include/tables/dw_sales.yaml", "kind:", "void_days: 7\nkind:")
    project.run(accept=[] if keeps_them else ["dw_sales"])
    with engine_for(project.warehouse).writing() as warehouse:
        warehouse.drop_table("dw_sales")
    project.run(full_refresh=True)
    assert project.lines(FACTS) == ["1,2.00", "2,3.00", *["3,10.00"] * keeps_them]
    assert (project.count("ods_sales"), project.count("meta_quarantine"), project.differences()) == (6, 2, {})


@pytest.mark.system
@pytest.mark.parametrize(("engine", "keeps_them"), [("duckdb", True), ("duckdb", False), ("mariadb", True)])
def test_a_warehouse_in_format_2_drops_no_archived_fact_before_the_answer(
    embedded, tmp_path, request, engine, keeps_them
):
    declare(embedded, has_deletes=True)
    if engine == "duckdb":
        (tmp_path / "warehouse.duckdb").write_bytes(gzip.decompress((FORMAT_2 / "warehouse.duckdb.gz").read_bytes()))
    else:
        embedded.warehouse = request.getfixturevalue("mariadb").new_database()
        dump = gzip.decompress((FORMAT_2 / "mariadb.sql.gz").read_bytes()).decode()
        execute(embedded.warehouse, *dump.split(";\n")[:-1])
    assert "dw_sales" in embedded.command("status").stdout
    assert back_up(embedded.context(), tmp_path / "backup").tables["ods_sales"].rows == 6
    assert_asks_once(embedded, keeps_them, ["1,2.00", "2,3.00", "3,10.00"])


@pytest.mark.system
@pytest.mark.parametrize("keeps_them", [True, False])
def test_so_does_a_backup_in_format_2_although_it_holds_no_facts(project, keeps_them):
    declare(project, has_deletes=True)
    restore(project.context(), FORMAT_2 / "backup")
    assert_asks_once(project, keeps_them, [])
