"""A mistake stops what it touches, and nothing else."""

import pytest

from meshmart.core.errors import DeclarationError, MeshmartError
from meshmart.operations.forget import forget
from meshmart.pages import prune
from meshmart.project.graph import Project
from meshmart.reports import ReportsFailedError, write_reports
from meshmart.runtime.preflight import preflight
from tests.support.pages import site, status, text, verdict
from tests.support.shops import GOODS, GOODS_HEADER, REVENUE, SALES_HEADER, declare_shop

GOODS_FILE, FACT_FILE = "include/tables/ods_goods.yaml", "include/tables/dw_sales.yaml"
BELOW_GOODS = ["ods_goods", "dw_goods", "dw_sales", "dm_revenue"]


@pytest.fixture
def shop(embedded):
    declare_shop(embedded, goods={"columns": GOODS | {"name": {"type": "text", "personal": True}}})
    embedded.write("include/sql/reports/by_day.sql", "SELECT sale_date, revenue FROM dm_revenue")
    embedded.write("include/sql/reports/units.sql", "SELECT SUM(quantity) AS units FROM ods_sales_current")
    embedded.export("goods", GOODS_HEADER, "g,Secret,2.00", "h,Secret,cheap")
    embedded.export("sales", SALES_HEADER, "1,g,2024-03-01,3", "2,x,2024-03-01,1")
    return embedded


@pytest.mark.parametrize(
    ("file", "old", "new", "broken"),
    [
        (GOODS_FILE, "kind: zipper", "kind: ziper", BELOW_GOODS),
        (GOODS_FILE, "key:", "key: [", BELOW_GOODS),
        (GOODS_FILE, "key:", "flow: nightly\nkey:", BELOW_GOODS),
        (FACT_FILE, "master: dw_goods", "master: dw_good", ["dw_sales", "dm_revenue"]),
        (FACT_FILE, "quantity * price", "quantity * (", ["dw_sales", "dm_revenue"]),
        ("include/sql/dm/dm_revenue.sql", "FROM dw_sales", "FROM dw_sale", ["dm_revenue"]),
        ("include/sql/dm/dm_revenue.sql", "FROM dw_sales", "FROM dm_revenue", ["dm_revenue"]),
    ],
)
def test_a_mistake_sets_aside_its_table_and_what_rests_on_it(shop, file, old, new, broken):
    shop.edit(file, old, new)

    project = Project.read(shop.root)

    assert {table: one.cause for table, one in project.broken.items()} == dict.fromkeys(broken, broken[0])
    assert set(project.steps) == {"ods_sales", *BELOW_GOODS} - set(broken)
    assert (list(project.reports), project.broken_reports["by_day"].cause) == (["units"], broken[0])
    (mistake,) = project.mistakes
    assert broken[0] in mistake.partition(":")[0]


def test_a_table_whose_audit_reads_a_broken_one_is_not_published_unchecked(shop):
    audits = [{"name": "known", "wrong_rows": "SELECT 1 AS one FROM ods_goods_current WHERE price < 0"}]
    declare_shop(shop, sales={"audits": audits})
    shop.edit(GOODS_FILE, "key:", "keys:")

    assert Project.read(shop.root).broken["ods_sales"].cause == "ods_goods"


def test_a_broken_table_stays_declared_and_masked_while_the_others_load(shop, monkeypatch, capsys):
    shop.run()
    shop.edit(GOODS_FILE, "key:", "keys:")
    shop.export("sales", SALES_HEADER, "1,g,2024-03-01,3", "2,x,2024-03-01,1", "3,g,2024-03-01,1")

    preflight(shop.context(confined=True))
    with pytest.raises(DeclarationError, match=f"{GOODS_FILE}: keys.*\nHeld back: dw_goods, dw_sales, dm_revenue"):
        shop.run(confined=True)

    pages, printed = site(shop), status(shop, monkeypatch, capsys)
    assert shop.count("ods_sales") == 3
    for shown in (text(pages.overview()), printed):
        assert "ods_goods has a mistake" in shown and f"{GOODS_FILE}: keys" in shown and "by_day" in shown
    assert "No longer declared" not in printed and "held back" in pages.lineage()
    prune(Project.read(shop.root), keep_days=0)
    assert "1 row of ods_goods" in site(shop).quarantine() and "Secret" not in site(shop).quarantine()
    with pytest.raises(DeclarationError, match="Nothing was erased"):
        forget(shop.context(confined=True), "goods", ["g"], [])
    shop.edit(GOODS_FILE, "keys:", "key:")
    shop.run()
    assert (shop.lines(REVENUE), verdict(shop)) == (["2024-03-01,8.00"], "Published")


@pytest.mark.system
def test_a_broken_fact_leaves_its_master_the_placeholder(shop):
    shop.run()
    before = shop.rows()
    shop.edit(FACT_FILE, "measures:", "mesures:")

    with pytest.raises(DeclarationError):
        shop.run(confined=True)

    assert shop.rows() == before


@pytest.mark.system
def test_a_project_that_has_moved_is_not_taken_for_another_because_a_table_is_broken(shop, tmp_path):
    shop.run()
    moved = type(shop)(shop.root.rename(tmp_path / "moved"), shop.warehouse)
    moved.edit(GOODS_FILE, "key:", "keys:")

    assert moved.run(tables=["ods_sales"], confined=True)["ods_sales"].rows_out == 0


@pytest.mark.system
@pytest.mark.parametrize("severity", ["warn", "block"])
def test_a_wrong_column_in_an_audit_or_a_mart_leaves_the_other_tables_to_be_built(shop, severity):
    audits = [{"name": "odd", "wrong_rows": "SELECT nope FROM dw_names", "else": severity}]
    shop.declare("dw_names", "SELECT id FROM ods_goods_current", kind="dimension", audits=audits)
    shop.declare("dm_odd", "SELECT nope FROM dw_sales", kind="mart")

    with pytest.raises(MeshmartError, match=r"dm_odd\.sql"):
        shop.run()

    assert shop.lines(REVENUE) == ["2024-03-01,6.00"]
    assert "dw_names.yaml: audits.0: there is no column nope" in text(site(shop).overview())


def test_a_report_with_a_typo_fails_alone_and_by_name(shop):
    shop.write("include/reports/units.yaml", "titel: Units")
    shop.run(confined=True)

    with pytest.raises(ReportsFailedError, match=r"The report units failed: include/reports/units\.yaml") as failure:
        write_reports(shop.context(confined=True))

    assert (failure.value.folder / "by_day.html").is_file()
    for page in (site(shop).overview(), site(shop).reports()):
        assert "units fails Why include/reports/units.yaml: titel" in text(page)


@pytest.mark.system
def test_add_declares_another_table_beside_a_broken_one_and_never_overwrites_that(shop):
    shop.edit(GOODS_FILE, "key:", "keys:")
    shop.export("stores", "id,town", "1,Cork", "2,Sligo")

    again, other = (shop.command("add", table, "--load", "full") for table in ("goods", "stores"))

    assert "declared already" in again.stderr and "keys:" in (shop.root / GOODS_FILE).read_text()
    assert other.stdout.strip() == "include/tables/ods_stores.yaml"
