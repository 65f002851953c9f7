"""A total is right or absent. The truth is a sum over the shop's lines, in Python."""

import codecs
from collections import Counter
from decimal import Decimal

import pytest
from openpyxl import load_workbook

from meshmart.project.graph import Project
from meshmart.reports import answer, write_reports
from meshmart.reports.edition import Edition
from meshmart.reports.provenance import Provenance
from meshmart.reports.views import first_view
from tests.support.reports import LINES, bars, csv_rows, declare_report, lines_shop, table_rows
from tests.support.shops import GOODS_HEADER, SALES_HEADER, declare_shop

NONE = "\N{EN DASH}"
TOTAL = sum(line.amount for line in LINES)
BY_ITEM = "FROM ods_lines GROUP BY store, aisle, item"
STORES = "SELECT store, SUM(amount) AS revenue FROM ods_lines GROUP BY store"
DRILL = "drill_down: [store, aisle, item]\nchart: {values: x}\nformats: {x: money}"
FIGURES = "SUM(amount) AS revenue, AVG(amount) AS mean, COUNT(DISTINCT customer) AS customers"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return lines_shop(tmp_path_factory.mktemp("shop"))


def edition(shop, select, fields):
    declare_report(shop, "one", select, fields)
    project = Project.load(shop.root)
    with shop.context().reading() as warehouse:
        return Edition(answer(warehouse, project.reports["one"], {}), Provenance(None, False, None), project.settings)


def revenue_by(*names):
    sums = Counter()
    for line in LINES:
        sums[tuple(getattr(line, name) or "(none)" for name in names)] += line.amount
    return dict(sums)


def drawn(view):
    chart = view["chart"]
    return {(label,): number for label, number in zip(chart["labels"], chart["series"][0]["numbers"], strict=True)}


def opened(view, path=()):
    """The first amount of each row at each level."""
    for row in view["rows"]:
        name, amount = row["cells"][:2]
        yield (*path, name["text"]), amount.get("number")
        yield from opened(row["below"], (*path, name["text"])) if "below" in row else ()


@pytest.mark.parametrize(
    "select",
    [
        f"SELECT store, aisle, SUM(amount) AS x {BY_ITEM}",
        f"SELECT store, aisle, ROUND(COALESCE(SUM(amount * 2), 0) / 2, 2) AS x {BY_ITEM}",
        f"SELECT store, SUM(amount + 1) - COUNT(*) AS x {BY_ITEM}",
        "SELECT store, revenue AS x FROM dm_days",
        "SELECT * FROM (SELECT store, day, SUM(revenue) AS x FROM dm_days GROUP BY 1, 2) AS days",
        f"WITH s AS ({STORES}) SELECT store, d.revenue AS x FROM s JOIN dm_days AS d USING (store)",
        f"SELECT store, aisle, item, SUM(amount) AS x {BY_ITEM} WITH ROLLUP",
        "SELECT aisle, item, store, SUM(amount) AS x FROM ods_lines GROUP BY aisle, item, store WITH ROLLUP",
        "SELECT IFNULL(store, 'All') AS store, SUM(amount) AS x FROM ods_lines GROUP BY ods_lines.store WITH ROLLUP",
        """WITH t AS (SELECT store, day, SUM(revenue) AS x FROM dm_days GROUP BY store, day WITH ROLLUP)
           SELECT CASE WHEN store IS NULL THEN 'Total' ELSE store END AS store, day, x FROM t ORDER BY x DESC""",
    ],
)
def test_a_chart_adds_up_what_the_sql_shows_to_be_a_sum(shop, select):
    assert drawn(first_view(edition(shop, select, "chart: {by: store, values: x}"))) == revenue_by("store")


@pytest.mark.parametrize(
    "select",
    [
        f"SELECT store, AVG(amount) AS x {BY_ITEM}",
        f"SELECT store, COUNT(DISTINCT customer) AS x {BY_ITEM}",
        f"SELECT store, MAX(amount) AS x {BY_ITEM}",
        f"SELECT store, ROUND(100 * SUM(price) / SUM(amount)) AS x {BY_ITEM}",
        f"SELECT store, SUM(SUM(amount)) OVER (PARTITION BY store) AS x {BY_ITEM}",
        "SELECT store, price AS x FROM ods_lines",
        "SELECT store, customers AS x FROM dm_days",
        "SELECT store, COUNT(*) AS x FROM (SELECT DISTINCT store, item, customer FROM ods_lines) d GROUP BY 1, item",
        "SELECT store, MONTH(day) AS month, SUM(customers) AS x FROM dm_days GROUP BY store, MONTH(day)",
        f"WITH s AS ({STORES}) SELECT store, s.revenue AS x FROM s JOIN dm_days USING (store)",
        f"SELECT store, revenue AS x FROM dm_days UNION ALL {STORES}",
    ],
)
def test_nothing_else_is_added_up_and_the_page_says_so(shop, select):
    view = first_view(edition(shop, select, "chart: {by: store, values: x}\nformats: {x: money}"))
    assert ("chart" in view, view["noChart"]) == (False, "There is no chart by store, since X cannot be added up.")


def test_a_declaration_decides_where_the_sql_does_not_or_misleads(shop):
    chart = "chart: {by: store, values: x}\n"
    view = first_view(edition(shop, "SELECT store, amount AS x FROM ods_lines", chart + "adds_up: {x: true}"))
    assert drawn(view) == revenue_by("store")
    for field in ("adds_up: {x: false}", "formats: {x: percent}"):
        assert "chart" not in first_view(edition(shop, f"SELECT store, SUM(price) AS x {BY_ITEM}", chart + field))


def test_stock_adds_up_within_a_snapshot_and_not_across_them(embedded):
    embedded.declare("ods_stock", kind="snapshot", key=["store"], columns={"store": "text", "units": "integer"})
    for day in ("2024-05-01", "2024-05-02"):
        embedded.export(f"stock/{day}", "store,units", "a,5", "b,7")
    embedded.run()
    select = "SELECT dt, store, SUM(units) AS x FROM ods_stock GROUP BY dt, store"
    view = first_view(edition(embedded, select, "drill_down: [dt, store]"))
    assert ([row["cells"][1]["number"] for row in view["rows"]], view["total"]) == ([12, 12], None)


@pytest.mark.system
def test_a_facts_column_adds_up_if_a_mart_sums_it(embedded):
    declare_shop(embedded)
    embedded.export("goods", GOODS_HEADER, "a,Tea,2.50")
    embedded.export("sales", SALES_HEADER, "1,a,2024-12-19,2", "2,a,2024-12-20,1")
    embedded.run()
    view = first_view(
        edition(embedded, "SELECT goods_id, sale_id, total, price FROM dw_sales", "drill_down: [goods_id]")
    )
    assert [cell["text"] for cell in view["rows"][0]["cells"]] == ["a", NONE, "7.50", NONE]


@pytest.mark.parametrize("ending", ["", "WITH ROLLUP"])
def test_a_null_key_is_a_group_of_its_own_at_every_level(shop, ending):
    view = first_view(edition(shop, f"SELECT store, aisle, item, SUM(amount) AS x {BY_ITEM} {ending}", DRILL))
    expected = revenue_by("store") | revenue_by("store", "aisle") | revenue_by("store", "aisle", "item")
    assert (dict(opened(view)), view["total"][1]["number"]) == (expected, TOTAL)


def test_subtotals_written_out_with_union_are_taken_as_the_drill_down_declares(shop):
    select = f"SELECT store, day, revenue AS x FROM dm_days UNION ALL SELECT store, NULL, revenue FROM ({STORES}) AS s"
    view = first_view(edition(shop, select, "drill_down: [store, day]\nchart: {values: x}"))
    assert (drawn(view), view["total"][1]["number"]) == (revenue_by("store"), TOTAL)


@pytest.mark.parametrize(
    "select",
    [
        f"SELECT store, aisle, item, AVG(amount) AS x {BY_ITEM} WITH ROLLUP",
        f"SELECT store, aisle, CONCAT_WS('-', 'item', item) AS label, SUM(amount) AS x {BY_ITEM} WITH ROLLUP",
    ],
)
def test_subtotals_that_cannot_be_told_apart_give_a_plain_table_and_a_note(shop, select):
    unclear = edition(shop, select, "drill_down: [store, aisle]\nchart: {values: x}")
    assert first_view(unclear).keys() == {"headings", "rows", "cut"}
    assert (set(unclear.row_types), "nothing is totalled" in unclear.notes[0]) == ({"unknown"}, True)


def test_the_files_mark_subtotals_and_their_details_add_up_to_the_total(project):
    shop = lines_shop(project.root, project.warehouse)
    declare_report(shop, "one", f"SELECT store, aisle, item, {FIGURES} {BY_ITEM} WITH ROLLUP")
    file = write_reports(shop.context()).local / "one.csv"

    assert file.read_bytes().startswith(codecs.BOM_UTF8)
    rows = csv_rows(file)
    details = {
        tuple(row[name] or "(none)" for name in ("store", "aisle", "item")): Decimal(row["revenue"])
        for row in rows
        if row["_row_type"] == "detail"
    }
    assert details == revenue_by("store", "aisle", "item")
    assert [Decimal(row["revenue"]) for row in rows if row["_row_type"] == "total"] == [TOTAL]
    header, *cells = load_workbook(file.with_suffix(".xlsx"))["Report"].values
    assert (header[-1], [row[-1] for row in cells]) == ("Row type", [row["_row_type"] for row in rows])
    assert {row[2] for row in cells if row[-1] == "detail"} == {"a", "b", "c", "d", None}
    assert {row[2] for row in cells if row[-1] != "detail"} == {"All"}


def test_a_drill_down_shows_a_mean_or_a_distinct_count_only_where_the_select_gives_it(shop, browser):
    fields = "drill_down: [store, item]\nchart: {values: customers}"
    select = f"SELECT store, item, {FIGURES} FROM ods_lines GROUP BY store, item"
    declare_report(shop, "one", select, fields)
    declare_report(shop, "rolled", f"{select} WITH ROLLUP", fields)
    folder = write_reports(shop.context()).local
    with browser.new_page() as page:
        page.goto((folder / "one.html").as_uri())
        assert table_rows(page, 4, "tfoot") == [("Total", f"{TOTAL:,.2f}", NONE, NONE)]
        assert {row[2:] for row in table_rows(page, 4)} == {(NONE, NONE)}
        assert not page.locator("canvas").is_visible()
        assert "no chart by store, since Customers cannot be added up" in page.inner_text(".limits")

        page.get_by_role("link", name="S1").click()
        page.locator("canvas").wait_for()
        own = [line for line in LINES if line.store == "S1"]
        customers = {one.item or "(none)": len({o.customer for o in own if o.item == one.item}) for one in own}
        assert dict(bars(page)) == customers

        page.goto((folder / "rolled.html").as_uri())
        (total,) = table_rows(page, 4, "tfoot")
        assert (float(total[2]), total[3]) == (pytest.approx(float(TOTAL / len(LINES)), abs=1e-4), "4")
        assert dict(bars(page)) == {
            one.store: len({o.customer for o in LINES if o.store == one.store}) for one in LINES
        }
