"""DW and DM as Parquet files, read as a notebook reads them."""

import io
import json
import shutil
from datetime import timedelta
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from meshmart.core.business_time import now
from meshmart.core.errors import BlockedError, MeshmartError
from meshmart.runtime.parquet import folder as published
from tests.support.projects import Project
from tests.support.shops import GOODS, GOODS_HEADER, SALES_HEADER, declare_shop

MARCH, APRIL = "1,g,2024-03-31,1", "2,g,2024-04-01,2"
PERSONAL = {"columns": GOODS | {"name": {"type": "text", "personal": True}}}


def open_shop(project, parquet=True, **declarations):
    declare_shop(project, **declarations)
    project.settings(parquet=parquet)
    project.export("goods", GOODS_HEADER, "g,Marguerite,2.50")
    sell(project, MARCH, APRIL)
    return project


def sell(project, *sales):
    project.export("sales", SALES_HEADER, *sales)
    project.run()


def current(project):
    return (project.root / ".meshmart/parquet/current").resolve()


def totals(version):
    return {row["sale_id"]: row["total"] for row in pq.read_table(version / "dw_sales").to_pylist()}


def files(project):
    found = project.root.glob(".meshmart/parquet/_files/*/*")
    return {f"{file.parent.name}/{file.name}": file.stat().st_mtime_ns for file in found}


def every_value(project):
    return str([pq.read_table(file).to_pylist() for file in project.root.rglob("*.parquet")])


def test_the_files_hold_the_warehouses_rows_after_each_run_and_only_changed_months_are_written(project):
    open_shop(project)
    first, before = current(project), files(project)
    project.run()
    assert (current(project), files(project)) == (first, before)

    sell(project, MARCH, "2,g,2024-04-01,4")

    assert totals(current(project)) == {1: Decimal("2.50"), 2: Decimal("10.00")}
    assert {name.split(".")[0] for name, _ in files(project).items() - before.items()} == {
        "dw_sales/2024-04",
        "dm_revenue/2024-04",
    }
    assert totals(first) == {1: Decimal("2.50"), 2: Decimal("5.00")}
    for table, rows in project.rows(layers=("dw_", "dm_")).items():
        found = pq.read_table(current(project) / table).to_pylist()
        assert {tuple(row[name] for name in sorted(row)) for row in found} == set(rows)
    assert not list(current(project).glob("ods_*"))


def test_a_sale_that_moves_or_is_deleted_leaves_its_month_and_replaced_files_go_in_time(embedded, monkeypatch):
    open_shop(embedded)
    sell(embedded, MARCH, "3,g,2024-03-31,1", APRIL)
    sell(embedded, MARCH, "2,g,2024-05-01,2")
    monkeypatch.setattr(published, "now", lambda: now() + timedelta(minutes=16))
    embedded.run()

    assert totals(current(embedded)) == {1: Decimal("2.50"), 2: Decimal("5.00")}
    assert sorted(name[9:16] for name in files(embedded) if "dw_sales" in name) == ["2024-03", "2024-05"]
    assert list(current(embedded).parent.iterdir()) == [current(embedded)]


def test_a_blocked_batch_is_not_published_and_the_other_tables_are(embedded):
    check = {"expect": "column_values_to_be_between", "column": "quantity", "max_value": 9, "else": "block"}
    open_shop(embedded, fact={"checks": [check]})
    embedded.export("goods", GOODS_HEADER, "g,Marguerite,2.50", "j,Jam,1.00")

    with pytest.raises(BlockedError):
        sell(embedded, MARCH, APRIL, "3,g,2024-04-02,99")

    assert totals(current(embedded)).keys() == {1, 2}
    assert "Jam" in pq.read_table(current(embedded) / "dw_goods/dw_goods.parquet")["name"].to_pylist()


def test_a_publication_that_is_cut_short_leaves_the_last_one_and_the_next_run_finishes_it(embedded, monkeypatch):
    open_shop(embedded)

    def full(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(MeshmartError, match="were not published in"):
        patch.setattr(published, "_share", full)
        sell(embedded, "1,g,2024-03-31,2", "2,g,2024-04-01,1")
    assert totals(current(embedded)) == {1: Decimal("2.50"), 2: Decimal("5.00")}

    embedded.run()
    assert totals(current(embedded)) == {1: Decimal("5.00"), 2: Decimal("2.50")}


def test_a_column_leaves_every_file_when_it_is_marked_personal_unless_it_is_asked_for(embedded):
    open_shop(embedded)
    assert "Marguerite" in every_value(embedded)

    declare_shop(embedded, goods=PERSONAL)
    embedded.run()
    listed = json.loads((embedded.root / ".meshmart/parquet/tables.json").read_text())["tables"]
    assert ("Marguerite" in every_value(embedded), listed["dw_goods"]["left_out"]) == (False, ["name"])

    embedded.settings(parquet={"personal": ["dw_goods.name"]})
    embedded.run()
    assert "Marguerite" in every_value(embedded)


@pytest.mark.system
@pytest.mark.parametrize("is_still_on", [True, False])
def test_forget_leaves_the_person_in_no_file(embedded, is_still_on):
    open_shop(embedded, parquet={"personal": ["dw_goods"]}, goods=PERSONAL)
    embedded.export("goods", GOODS_HEADER, "g,Marguerite,2.75")
    embedded.run()
    assert every_value(embedded).count("Marguerite") > 2
    if not is_still_on:
        embedded.settings(parquet=False)

    done = embedded.command("forget", "goods", "g")

    assert done.returncode == 0, done.stderr
    assert ("Marguerite" in every_value(embedded), "2.75" in every_value(embedded)) == (False, is_still_on)


@pytest.mark.system
def test_a_warehouse_that_is_loaded_afresh_replaces_the_files_and_another_one_does_not(embedded, tmp_path):
    open_shop(embedded)
    shutil.move(tmp_path / "warehouse.duckdb", tmp_path / "former.duckdb")
    sell(embedded, "1,g,2024-03-31,2", "2,g,2024-04-01,1")
    assert totals(current(embedded)) == {1: Decimal("5.00"), 2: Decimal("2.50")}

    with pytest.raises(MeshmartError, match="holds the tables of another warehouse"):
        Project(embedded.root, f"duckdb:///{tmp_path}/former.duckdb").run()


@pytest.mark.system
def test_the_live_loop_publishes(embedded):
    open_shop(embedded)
    embedded.export("sales", SALES_HEADER, MARCH, APRIL, "3,g,2024-04-02,4")

    embedded.live(iter([None]))

    assert totals(current(embedded))[3] == 10


def test_in_object_storage_the_list_names_each_tables_files(embedded, s3):
    open_shop(embedded, parquet={"folder": s3.url(f"{(bucket := s3.new_bucket())}/bi")})
    sell(embedded, MARCH, "2,g,2024-04-01,4")

    objects = s3.objects(bucket)
    listed = json.loads(objects["bi/tables.json"])["tables"]["dw_sales"]["files"]
    assert [pq.read_table(io.BytesIO(objects[f"bi/{file}"]))["total"].to_pylist() for file in listed] == [[2.5], [10]]
