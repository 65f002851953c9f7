"""A mistake in a view is told with the view's file, and holds back only what reads it."""

import pytest

from meshmart.core.errors import MeshmartError
from meshmart.operations.check import check
from meshmart.project.graph import Project
from tests.support.reports import declare_report
from tests.support.shops import GOODS_HEADER, SALES_HEADER, declare_shop
from tests.support.views import declare_view

SQL, YAML = "include/sql/views/big.sql", "include/tables/big.yaml"
READERS = {"dw_big", "dm_big"}


@pytest.fixture
def shop(embedded):
    declare_shop(embedded, sales={"flow": "events_daily"})
    declare_view(embedded, "big", "SELECT sale_id, quantity FROM dw_sales WHERE quantity > 1")
    declare_view(embedded, "outer_view", "SELECT sale_id FROM big")
    select = "SELECT sale_id FROM dw_sales WHERE sale_id IN (SELECT sale_id FROM outer_view)"
    embedded.declare("dw_big", select.replace("dw_sales", "ods_sales_current"), kind="dimension")
    embedded.declare("dm_big", "SELECT COUNT(*) AS n FROM dw_big", kind="mart")
    declare_report(embedded, "big", "SELECT sale_id FROM outer_view")
    return embedded


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (YAML, "view", "veiw", f"{YAML}: kind: Input should be 'view'"),
        (YAML, "kind: view", "kind: [view", f"{YAML}, line 2: not valid YAML"),
        (YAML, "kind:", "key: [sale_id]\nkind:", f"{YAML}: key: a view is not stored"),
        (SQL, "WHERE", "WHERE AND", f"{SQL}, line 1: not valid SQL"),
        (SQL, "dw_sales", "dw_sale", f"{SQL}: there is no table dw_sale. Did you mean dw_sales?"),
        (SQL, "quantity FROM", "quantity + 1 FROM", f"{SQL}: quantity + 1 has no name"),
        (SQL, "> 1", "> :least", f"{SQL}: a view takes no parameters"),
        (SQL, "> 1", "> RAND()", f"{SQL}: RAND() gives other rows"),
        (SQL, "dw_sales", "outer_view", "views read each other in a circle: big → outer_view → big"),
    ],
)
def test_a_view_that_cannot_be_read_sets_aside_its_readers(shop, file, old, new, message):
    shop.edit(file, old, new)

    project = Project.read(shop.root)

    (mistake,) = project.mistakes
    assert message in mistake
    assert (project.broken.keys(), list(project.broken_reports), project.views) == (READERS, ["big"], {})
    assert "events_daily" in project.flows_of["dm_big"]


@pytest.mark.parametrize(
    ("reads", "message"),
    [
        ("dm_revenue", "a dimension cannot read the mart dm_revenue (through the view big)"),
        ("dw_big", "tables read each other in a circle: dw_big → dw_big (through the view big)"),
    ],
)
def test_a_reader_cannot_reach_through_a_view_what_it_could_not_read(shop, reads, message):
    shop.edit(SQL, "dw_sales", reads)

    project = Project.read(shop.root)

    assert project.broken.keys() == READERS
    assert project.mistakes == [project.broken["dw_big"].problem] and message in project.mistakes[0]


def test_names_that_are_taken_and_views_without_end_are_refused(shop):
    declare_view(shop, "dw_goods", "SELECT 1 AS one")
    declare_view(shop, "ods_mine", "SELECT 1 AS one")
    for name, width in (("deep", 1), ("wide", 4)):
        for level in range(30):
            reading = f"SELECT one FROM {name}_{level - 1}" if level else "SELECT 1 AS one"
            declare_view(shop, f"{name}_{level}", " UNION ALL ".join([reading] * width))

    mistakes = "\n".join(Project.read(shop.root).mistakes)

    assert "ods_goods.yaml: dw_goods is also declared in include/tables/dw_goods.yaml" in mistakes
    assert "the name ods_mine does not fit a view" in mistakes
    assert "deep_11.sql: its views lie over 10 deep" in mistakes
    assert "wide_4.sql: with the views that its views read, it reads views over 100 times" in mistakes


def test_a_mistake_that_only_the_columns_show_is_the_views_in_a_run_and_in_check(shop, monkeypatch):
    shop.export("goods", GOODS_HEADER, "g,tea,2.00")
    shop.export("sales", SALES_HEADER, "1,g,2024-03-01,3")
    monkeypatch.setenv("MESHMART_SOURCE", shop.source)
    # The reader's table has this column, and the view's does not.
    shop.write(SQL, "SELECT 1 AS sale_id FROM ods_goods_current WHERE quantity > 1")
    with pytest.raises(MeshmartError, match=rf"^{SQL}: there is no column quantity.*\nHeld back: dm_big.$"):
        shop.run()
    assert shop.count("dm_revenue") == 1

    shop.write(SQL, "SELECT sale_id, SUM(quantity) AS units FROM dw_sales GROUP BY goods_id")
    declare_view(shop, "unread", "SELECT id, price AS id FROM ods_goods_current")
    declare_view(shop, "described", "SELECT id FROM ods_goods_current", columns={"ids": {"description": "A code."}})
    failures = [one.text for one in check(shop.root) if one.level == "failure"]
    assert sorted(one.partition(":")[0] for one in failures) == [
        SQL,
        "include/sql/views/unread.sql",
        "include/tables/described.yaml",
    ]
