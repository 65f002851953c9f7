"""History stays with its project, its source and its tables, and what meshmart did not make is left alone."""

import shutil

import pytest
import sqlalchemy as sa

from meshmart.core.errors import IdentityError, MeshmartError
from meshmart.engines.spark.warehouse import SparkWarehouse
from meshmart.operations.backup import back_up, restore
from meshmart.runtime.preflight import preflight
from meshmart.state.inventory import made_tables, undeclared_tables
from tests.support.mariadb_server import execute
from tests.support.projects import Project
from tests.support.shops import (
    FACTS,
    GOODS,
    GOODS_HEADER,
    SALES,
    SALES_HEADER,
    create_shop,
    declare_goods,
    declare_shop,
)


def shop_selling(server, *quantities):
    url = create_shop(server.new_database())
    execute(url, "INSERT INTO sales (quantity) VALUES (%s)", rows=[(one,) for one in quantities])
    return url


def exported_shop(project, **options):
    declare_shop(project, **options)
    project.export("goods", GOODS_HEADER, "g,tea,2")
    project.export("sales", SALES_HEADER, "1,g,2024-03-01,1")
    return project


def rename(project, old, new):
    (project.root / f"include/tables/{old}.yaml").rename(project.root / f"include/tables/{new}.yaml")


@pytest.mark.system
def test_a_run_against_a_staging_copy_stops_unless_the_move_is_accepted(embedded, mariadb):
    production, staging = shop_selling(mariadb, 1), shop_selling(mariadb, 1, 50)
    declare_shop(embedded)
    embedded.source = production
    embedded.run()
    before = embedded.rows()
    embedded.source = staging
    embedded.declare("ods_new", kind="full", source="goods", columns=GOODS)
    for attempt in (embedded.run, lambda: preflight(embedded.context())):
        with pytest.raises(IdentityError, match=f"loaded from .*{sa.make_url(production).database}.*--accept"):
            attempt()
    assert embedded.rows() == before
    embedded.run(as_of="2024-01-01", tables=["ods_goods"])

    embedded.run(accept=["ods_sales"])
    embedded.run()
    assert embedded.lines(FACTS) == ["1,2.00", "2,100.00"]
    state = str(embedded.query("SELECT state FROM meta_table"))
    assert f'"{sa.make_url(staging).username}' not in state and f":{sa.make_url(staging).password}@" not in state


def test_another_source_table_connection_or_kind_of_source_is_a_question(embedded, mariadb):
    embedded.source = database = shop_selling(mariadb, 1)
    declare_goods(embedded)
    embedded.run()
    execute(database, "CREATE TABLE wares AS SELECT id, name, price + 1 AS price FROM goods")
    declare_goods(embedded, source="wares")
    with pytest.raises(IdentityError, match=r"source table goods.*now names wares"):
        embedded.run()

    declare_goods(embedded)
    embedded.export("goods", GOODS_HEADER, "g,tea,7")
    embedded.source = str(embedded.exports)
    with pytest.raises(IdentityError, match="is a folder of exports"):
        embedded.run()

    declare_goods(embedded, connection="till")
    embedded.other_sources = {"till": shop_selling(mariadb, 1)}
    with pytest.raises(IdentityError, match="the source till is"):
        embedded.run()
    embedded.other_sources = {"till": f"{database}?connect_timeout=9"}
    embedded.run()
    assert embedded.lines("SELECT price FROM dw_goods") == ["2.00"]


@pytest.mark.system
def test_a_second_project_is_stopped_and_a_moved_one_is_not(embedded, tmp_path):
    exported_shop(embedded).run()
    before = embedded.rows()
    second = Project(tmp_path / "second", embedded.warehouse)
    declare_goods(second)
    second.export("goods", GOODS_HEADER, "g,gin,9")
    for tables in (None, ["dw_goods"]):
        with pytest.raises(IdentityError, match=r"holds ods_sales.*warehouse of its own"):
            second.run(tables=tables)
    assert embedded.rows() == before

    clone = Project(shutil.copytree(embedded.root, tmp_path / "clone"), embedded.warehouse)
    clone.export("sales", SALES_HEADER, "1,g,2024-03-01,1", "2,g,2024-03-01,2")
    clone.run()
    assert clone.lines(FACTS) == ["1,2.00", "2,4.00"]


@pytest.mark.system
def test_a_project_that_was_moved_and_has_run_there_may_drop_a_table(embedded, tmp_path):
    for table in ("ods_goods", "ods_wares"):
        embedded.declare(table, kind="full", source="goods", columns=GOODS)
    embedded.export("goods", GOODS_HEADER, "g,tea,2")
    embedded.run()
    moved = Project(embedded.root.rename(tmp_path / "moved"), embedded.warehouse)
    moved.run()
    (moved.root / "include/tables/ods_wares.yaml").unlink()
    moved.export("goods", GOODS_HEADER, "g,tea,3")
    moved.run()
    assert moved.lines("SELECT price FROM ods_goods") == ["3.00"]


@pytest.mark.system
def test_a_renamed_file_does_not_take_over_the_history_of_the_old_name(embedded):
    personal = GOODS | {"name": {"type": "text", "personal": True}}
    declare_goods(embedded, source="goods", history="dw_goods", columns=personal)
    for price in (1, 2):
        embedded.export("goods", GOODS_HEADER, f"g,tea,{price}")
        embedded.run()
    rename(embedded, "ods_goods", "ods_wares")
    with pytest.raises(IdentityError, match=r"dw_goods was built from ods_goods.*--accept dw_goods"):
        embedded.run()
    assert embedded.count("dw_goods") == 2
    run = embedded.context()
    with run.reading() as warehouse:
        (gone,) = undeclared_tables(run.project, warehouse)
        made = {table.name: table.personal for table in made_tables(warehouse)}
    assert (gone.name, gone.view, gone.columns[:3]) == ("ods_goods", "ods_goods_current", list(GOODS))
    assert made == {"dw_goods": ["name"], "ods_goods": ["name"], "ods_wares": ["name"]}
    embedded.run(accept=["dw_goods"])
    assert embedded.lines("SELECT price FROM dw_goods") == ["2.00"]


@pytest.mark.system
def test_a_fact_whose_stream_moves_to_another_table_is_a_question(embedded):
    exported_shop(embedded).run()
    embedded.declare("ods_lines", kind="incremental", key=["sale_id"], columns=SALES)
    embedded.export("lines", SALES_HEADER, "1,g,2024-03-01,5")
    embedded.edit("include/sql/dw/dw_sales.sql", "ods_sales", "ods_lines")
    with pytest.raises(IdentityError, match="dw_sales was built from ods_sales"):
        embedded.run()
    assert embedded.lines(FACTS) == ["1,2.00"]


@pytest.fixture
def own_sql(project):
    """A project whose user makes tables in its database. test_spark.py has the metastore's counterpart."""
    with project.context().engine.writing() as warehouse:
        if isinstance(warehouse, SparkWarehouse):
            pytest.skip("a Spark warehouse takes no DDL")
    return project


@pytest.mark.system
def test_the_users_own_tables_and_views_are_untouched_by_run_and_restore(own_sql, new_warehouse, tmp_path):
    project = exported_shop(own_sql)
    bystanders = ("meta_swap_rates", "meta_swap_old", "stage_1", "stage_3", "dm_mine")
    project.tamper(*(f"CREATE TABLE {name} AS SELECT 7 AS mine" for name in bystanders))
    in_the_way = {"ods_sales_current": "VIEW", "ods_goods": "TABLE", "dw_goods": "VIEW", "dm_revenue": "TABLE"}

    def assert_refused(attempt, name):
        project.tamper(f"CREATE {in_the_way[name]} {name} AS SELECT 7 AS mine LIMIT 0")
        with pytest.raises(MeshmartError, match=f"{name} that meshmart did not make"):
            attempt()
        assert project.query(f"SELECT mine FROM {name}") == []
        project.tamper(f"DROP {in_the_way[name]} {name}")

    assert_refused(lambda: project.run(tables=["ods_sales"]), "ods_sales_current")
    for name in ("ods_goods", "dw_goods", "dm_revenue"):
        assert_refused(project.run, name)
    project.export("goods", GOODS_HEADER, "g,tea,2", "h,jam,3")
    project.run()
    assert [project.query(f"SELECT * FROM {name}") for name in bystanders] == [[(7,)]] * len(bystanders)

    back_up(project.context(), tmp_path / "backup")
    project.warehouse = new_warehouse()
    for name in ("ods_sales_current", "ods_goods"):
        assert_refused(lambda: restore(project.context(), tmp_path / "backup"), name)


@pytest.mark.parametrize("name", ["meta_batch", "meta_format"])
def test_a_users_table_with_the_name_of_one_of_the_state_is_untouched(own_sql, name):
    exported_shop(own_sql).tamper(f"CREATE TABLE {name} AS SELECT 7 AS mine")
    with pytest.raises(MeshmartError, match=f"{name} that meshmart did not make"):
        own_sql.run(tables=["ods_goods"])
    assert own_sql.query(f"SELECT * FROM {name}") == [(7,)]
