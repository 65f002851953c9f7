"""Freshness and pending work."""

import pytest

from meshmart.state.status import table_statuses
from tests.support.shops import GOODS_HEADER, SALES_HEADER, declare_shop


def statuses(project):
    run = project.context()
    with run.reading() as warehouse:
        return {one.table: (f"{one.fresh_as_of:%d}", one.pending) for one in table_statuses(run.project, warehouse)}


def test_a_table_is_as_fresh_as_the_oldest_read_that_it_is_up_to_date_with(project):
    declare_shop(project)
    for day, sales in (("01", 1), ("02", 1), ("03", 2)):
        project.export(f"goods/2024-03-{day}", GOODS_HEADER, "g,tea,2")
        project.export(f"sales/2024-03-{day}", SALES_HEADER, *(f"{n},g,2024-03-0{n + 1},1" for n in range(sales)))
    project.run("2024-03-01")
    project.run(tables=["ods_goods", "ods_sales"])
    assert statuses(project)["dw_sales"] == ("02", "behind ods_sales")
    project.run(tables=["dw_sales"])
    assert statuses(project)["dw_sales"] == ("03", "")
    assert statuses(project)["dm_revenue"] == ("02", "behind dw_sales")


@pytest.mark.system
def test_a_table_that_has_taken_in_no_read_of_one_input_is_not_fresh_by_the_other(embedded):
    declare_shop(embedded)
    embedded.export("goods/2024-03-02", GOODS_HEADER, "g,tea,2")
    embedded.export("sales/2024-03-01", SALES_HEADER, "1,g,2024-03-01,1")
    embedded.run("2024-03-02")
    embedded.run(tables=["ods_sales"])
    run = embedded.context()
    with run.reading() as warehouse:
        fresh = {one.table for one in table_statuses(run.project, warehouse) if one.fresh_as_of}
    assert fresh == {"ods_goods", "dw_goods", "ods_sales"}


@pytest.mark.system
def test_run_and_status_count_the_facts_that_are_archived_assumed_or_on_a_placeholder(embedded):
    declare_shop(embedded, sales={"max_shrink": 1}, fact={"void_days": 1})
    embedded.export("goods/2024-03-05", GOODS_HEADER, "g,tea,2")
    sales = ["1,g,2024-03-01,1", "2,g,2024-03-02,1", "3,x,2024-03-05,1", "4,y,2024-03-05,1", "5,z,2024-03-05,1"]
    embedded.export("sales/2024-03-05", SALES_HEADER, *sales)
    assert embedded.run()["dw_sales"].note == "2 assumed, 3 on a placeholder"
    embedded.export("sales/2024-03-06", SALES_HEADER, *sales[1:-1])
    embedded.run()
    counts = "1 archived, 2 assumed, 2 on a placeholder"
    assert embedded.run()["dw_sales"].note == f"nothing new upstream; {counts}"
    (embedded.root / "include/tables/dm_revenue.yaml").unlink()
    status = embedded.command("status").stdout
    assert counts in next(line for line in status.splitlines() if line.startswith("dw_sales"))
    assert "no longer kept up to date: dm_revenue." in status
