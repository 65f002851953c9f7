"""`run --select`: which tables a run takes, and what it says of the others."""

import pytest

from meshmart.airflow.refusals import check_form
from meshmart.core.errors import BlockedError, FormError, MeshmartError
from meshmart.project.graph import Project
from meshmart.project.selection import selected_tables
from tests.support.pages import site, status, store, text, verdict
from tests.support.shops import GOODS_HEADER, REVENUE, SALES_HEADER, declare_shop
from tests.support.views import command, declare_view

ABOVE = "ods_goods ods_sales dw_goods dw_sales"


def declare(project):
    declare_shop(project)
    project.declare("ods_stock", kind="full", flow="inventory_sync", connection="depot", columns={"n": "integer"})
    declare_view(project, "goods", "SELECT id, price FROM ods_goods_current")
    declare_view(project, "unread", "SELECT id FROM goods")
    project.declare("dm_prices", "SELECT id, price FROM goods", kind="mart", key=["id"])


def test_a_name_selects_its_table_and_a_plus_those_above_or_below(embedded):
    declare(embedded)
    project = Project.load(embedded.root)

    for choices, tables in {
        "DW_Sales": "dw_sales",
        "+dw_sales": ABOVE,
        "dw_goods+": "dw_goods dw_sales dm_revenue",
        "+dw_goods+": "ods_goods dw_goods dw_sales dm_revenue",
        "ods_sales_current ods_stock": "ods_sales ods_stock",
        "goods": "dm_prices",
        "+goods": "ods_goods dm_prices",
    }.items():
        assert selected_tables(project, choices.split()) == set(tables.split()), choices
    for given, reason in [
        (["+dw_sale"], "Did you mean dw_sales"),
        (["unread"], "no table is built from it"),
        (["ods_stock"], "Select it in inventory_sync"),
        ("dw_sales", "takes a list of names"),
    ]:
        with pytest.raises(FormError, match=reason):
            check_form(project, "warehouse_daily", ["from_date", "to_date", "as_of", "select"], {"select": given})


@pytest.mark.system
def test_a_partial_run_says_so_and_a_full_one_catches_up(project, monkeypatch, capsys):
    declare(project)
    project.settings(alerts={"may_be_stale": ["ods_goods", "ods_sales"]})
    project.export("goods/2024-03-01", GOODS_HEADER, "g,tea,2.00")
    project.export("sales/2024-03-01", SALES_HEADER, "1,g,2024-03-01,3")

    def run(*choices):
        done = command(project, monkeypatch, "run", *(f"--select={one}" for one in choices))
        return [line.split()[0] for line in done.stderr.splitlines() if " in " in line and " out" in line]

    with pytest.raises(MeshmartError, match="Did you mean dm_revenue"):
        run("+dm_revenu")
    with pytest.raises(MeshmartError, match=r"empty|no warehouse|does not exist"):
        project.context().require_warehouse()
    # The source of ods_stock is not even set.
    assert run("+goods") == ["ods_goods", "checkpoint_ods", "dm_prices", "checkpoint_dm"]
    (project.root / "include/tables/ods_stock.yaml").unlink()
    run()
    assert verdict(project) == "Good"

    project.export("goods/2024-03-02", GOODS_HEADER, "g,tea,5.00")
    project.export("sales/2024-03-02", SALES_HEADER, "1,g,2024-03-01,3", "2,g,2024-03-03,1")
    run("ods_sales+")
    assert project.lines(REVENUE) == ["2024-03-01,6.00", "2024-03-03,2.00"]
    said = status(project, monkeypatch, capsys)
    assert [line.split()[0] for line in said.splitlines() if "left out of" in line] == [
        *("ods_goods", "dw_goods", "dm_prices")
    ]
    assert "Partial: A run of selected tables left out 3 tables." in said
    overview = text(site(project).overview())
    assert overview.startswith("Partial") and "dm_prices left out" in overview
    runs = [text(site(project).run(*one)).split()[0] for one in store(project).recent_runs(9)]
    assert sorted(runs) == ["Good", "Partial", "Partial"]

    run()
    assert project.lines(REVENUE) == ["2024-03-01,6.00", "2024-03-03,5.00"]
    assert verdict(project) == "Good" and project.differences() == {}


def test_checkpoints_judge_a_selection_and_what_it_is_built_from_and_nothing_else(embedded, monkeypatch):
    declare(embedded)
    embedded.export("goods", GOODS_HEADER, "g,tea,2.00")
    embedded.export("sales", SALES_HEADER, "1,g,2024-03-01,3")
    embedded.run(flow="warehouse_daily")
    audit = "audits: [{name: few, wrong_rows: SELECT sale_id FROM ods_sales_current WHERE quantity > 2}]\nkind:"
    embedded.edit("include/tables/ods_sales.yaml", "kind:", audit)

    with pytest.raises(BlockedError, match=r"(?s)checkpoint_ods holds.*Held back: .*dm_revenue"):
        command(embedded, monkeypatch, "run", "--select", "dm_revenue")
    command(embedded, monkeypatch, "run", "--select", "dm_prices")
    assert verdict(embedded) == "Blocked"
