"""Descriptions, as each engine's own catalogue shows them."""

import pytest
import yaml

from meshmart.core.errors import DeclarationError
from meshmart.core.statements import sql
from meshmart.engines import engine_for
from meshmart.engines.duckdb.warehouse import DuckDbWarehouse
from meshmart.operations.add import Wishes, add_table
from meshmart.operations.backup import back_up, restore
from meshmart.state.ledger import Ledger
from tests.support import postgresql_server
from tests.support.mariadb_server import connection_to, execute
from tests.support.projects import Project
from tests.support.shops import GOODS, GOODS_HEADER, SALES_HEADER, declare_shop

ODD = "It's \"100%\" \\' ${env:HOME} {x};\n-- é 東 😀"
LONG = "東" * 3000


def comments(project, table):
    """By column, and the table's own under the empty name."""
    with engine_for(project.warehouse).reading() as warehouse:
        if project.warehouse.startswith("duckdb"):
            both = """SELECT column_name, comment FROM duckdb_columns() WHERE table_name = {t:value}
                      UNION ALL SELECT '', comment FROM duckdb_tables() WHERE table_name = {t:value}"""
            rows = warehouse.rows(sql(both, t=table))
        elif project.warehouse.startswith("mysql"):
            here = f"table_schema = DATABASE() AND table_name = '{table}'"
            rows = execute(
                project.warehouse,
                f"SELECT column_name, column_comment FROM information_schema.columns WHERE {here} UNION ALL "
                f"SELECT '', table_comment FROM information_schema.tables WHERE {here} AND table_type <> 'VIEW'",
            )
        else:
            cluster = warehouse.stage.cluster
            catalog, name = cluster.spark.catalog, f"{cluster.address.database}.{table}"
            rows = [(one.name, one.description) for one in catalog.listColumns(name)]
            rows += [] if table.endswith("_current") else [("", catalog.getTable(name).description)]
    return {name: text for name, text in rows if text}


def describe(project, table, description=None, **columns):
    file = project.root / f"include/tables/{table}.yaml"
    fields = yaml.safe_load(file.read_text())
    for name, text in columns.items():
        before = fields.setdefault("columns", {}).get(name, {})
        fields["columns"][name] = ({"type": before} if isinstance(before, str) else before) | {"description": text}
    file.write_text(
        yaml.safe_dump(fields | ({} if description is None else {"description": description}), sort_keys=False)
    )


def written(project):
    """What any rebuild or new read would change."""
    with project.context().reading() as warehouse:
        return {table: (state.fingerprint, state.last_batch) for table, state in Ledger(warehouse).states().items()}


def small_shop(project):
    declare_shop(project)
    project.export("goods", GOODS_HEADER, "a,Tea,2")
    project.export("sales", SALES_HEADER, "1,a,2024-03-01,3")


def test_descriptions_reach_the_warehouse_without_a_rebuild_and_outlast_one(project):
    small_shop(project)
    project.run()
    before, is_mysql = written(project), project.warehouse.startswith("mysql")
    odd = ODD.replace("😀", "[grinning face]") if is_mysql else ODD

    describe(project, "ods_goods", "Goods.", id="The label.", price=ODD, goods_key="Of a version.")
    describe(project, "dw_sales", ODD, total="Before refunds.", sale_date="In the shop's zone.")
    describe(project, "dm_revenue", revenue=LONG)
    assert not any(outcome.changed for outcome in project.run().values())

    assert written(project) == before
    assert comments(project, "ods_goods") == {"": "Goods.", "id": "The label.", "price": odd}
    assert comments(project, "ods_goods_current") == {"id": "The label.", "price": odd}
    assert comments(project, "dw_goods").keys() == {"", "id", "price", "goods_key"}
    of_sales = {"total": "Before refunds.", "sale_date": "In the shop's zone.", "goods_key": "Of a version."}
    assert comments(project, "dw_sales") == {"": odd, "price": odd, **of_sales}
    assert (revenue := comments(project, "dm_revenue")).keys() == {"sale_date", "revenue"}
    assert revenue["revenue"] in (LONG, LONG[:1023] + "…", LONG[:255] + "…")

    # New columns swap both tables.
    project.export("goods", GOODS_HEADER + ",size", "a,Tea,2,big")
    project.edit("include/sql/dm/dm_revenue.sql", " FROM", ", COUNT(*) AS sales FROM")
    describe(project, "dw_sales", "", total="")
    project.run()

    assert comments(project, "ods_goods_current") == {"id": "The label.", "price": odd}
    assert comments(project, "dm_revenue") == revenue
    assert comments(project, "dw_sales").keys() == {"price", "sale_date", "goods_key"}


def test_comments_cost_no_query_until_an_edit_or_a_restore(embedded, tmp_path, monkeypatch):
    small_shop(embedded)
    describe(embedded, "ods_goods", price="With tax.")
    embedded.run()
    with monkeypatch.context() as patched:
        patched.setattr(DuckDbWarehouse, "_comment", lambda *_: pytest.fail("The warehouse was asked."))
        embedded.export("sales", SALES_HEADER, "1,a,2024-03-01,3", "2,a,2024-03-02,1")
        embedded.run()

    back_up(embedded.context(), tmp_path / "backup")
    embedded.warehouse = f"duckdb:///{tmp_path}/restored.duckdb"
    restore(embedded.context(), tmp_path / "backup")
    embedded.run()
    assert comments(embedded, "ods_goods") == comments(embedded, "dw_sales") == {"price": "With tax."}

    embedded.declare("dw_days", kind="calendar", covers=["dw_sales"])
    wrong = {"ods_sales": "quantity", "ods_goods": "goods_key", "dw_sales": "total", "dm_revenue": "revenue"}
    for table, column in (wrong | {"dw_days": "weekday"}).items():
        right = (embedded.root / (file := f"include/tables/{table}.yaml")).read_text()
        describe(embedded, table, **{column[1:]: "Misspelt."})
        with pytest.raises(DeclarationError, match=f"{file}: columns: .* {column[1:]}. Did you mean {column}?"):
            embedded.run(tables=[table.replace("ods_goods", "dw_goods")])
        embedded.write(file, right)


@pytest.mark.system
def test_mysql_keeps_its_rows_in_place_and_its_readers_going(tmp_path, mariadb):
    project = Project(tmp_path, mariadb.new_database())
    wide = {f"c{n}": {"type": "integer", "description": LONG} for n in range(60)}
    project.declare("ods_goods", kind="full", key=["id"], columns=GOODS | wide)
    project.export("goods", ",".join([GOODS_HEADER, *wide]), "a,Tea,2" + ",1" * 60)
    project.run()
    assert len(comments(project, "ods_goods")) == 60
    tables = "innodb_sys_tables" if mariadb.is_mariadb else "innodb_tables"
    stored = f"SELECT table_id FROM information_schema.{tables} WHERE name = CONCAT(DATABASE(), '/ods_goods')"
    before = execute(project.warehouse, stored)

    describe(project, "ods_goods", id="The label.", name="As sold.")
    with connection_to(project.warehouse) as reader, reader.cursor() as cursor:
        reader.begin()
        cursor.execute("SELECT * FROM ods_goods")
        project.run()
        assert "id" not in comments(project, "ods_goods")
    project.run()

    assert comments(project, "ods_goods").items() >= {"id": "The label.", "name": "As sold."}.items()
    assert before and execute(project.warehouse, stored) == before


@pytest.mark.parametrize("server", ["mariadb", pytest.param("postgresql", marks=pytest.mark.system)])
def test_add_takes_the_sources_comments(embedded, request, server):
    embedded.source = request.getfixturevalue(server).new_database()
    if server == "mariadb":
        table = "CREATE TABLE goods (id INT PRIMARY KEY, Price INT COMMENT 'It''s: #1') COMMENT 'For sale'"
        execute(embedded.source, table)
    else:
        notes = ("COMMENT ON COLUMN goods.\"Price\" IS 'It''s: #1'", "COMMENT ON TABLE goods IS 'For sale'")
        postgresql_server.execute(embedded.source, 'CREATE TABLE goods (id INT PRIMARY KEY, "Price" INT)', *notes)

    add_table(embedded.context(), Wishes("goods", "full"))

    declared = embedded.context().project.steps["ods_goods"].declaration
    assert (declared.description, declared.descriptions) == ("For sale", {"price": "It's: #1"})
