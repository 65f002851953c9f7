"""Audits that judge a table before it is published, and what `run`, `status` and the report say of them."""

import json
from collections import Counter

import pytest
from sqlglot import exp

from meshmart.builds.fact import build as fact
from meshmart.builds.mart import build as selected
from meshmart.checks.draft import Draft, over_drafts
from meshmart.core.column_types import INTEGER
from meshmart.core.errors import BlockedError, MeshmartError
from meshmart.core.statements import sql
from meshmart.operations.housekeeping.readiness import unready_inputs
from meshmart.pages.served.copies import ServedTable
from meshmart.project.privacy import MASK
from meshmart.project.selects import Select, parse_mysql
from meshmart.state.status import table_statuses
from tests.support.mariadb_server import execute
from tests.support.pages import on_disk, site, text
from tests.support.shops import (
    FACTS,
    GOODS,
    GOODS_HEADER,
    REVENUE,
    SALES_HEADER,
    create_shop,
    declare_goods,
    declare_shop,
)

BY_DAY = "SELECT sale_date, SUM(total) AS revenue FROM dw_sales GROUP BY sale_date"


def audit(wrong_rows, name="it holds", severity="block"):
    return {"audits": [{"name": name, "wrong_rows": wrong_rows, "else": severity}]}


def open_shop(project, *sales, **declared):
    declare_shop(project, **declared)
    project.export("goods", GOODS_HEADER, "g,tea,2", "h,jam,3")
    project.export("sales", SALES_HEADER, *sales)


def declare_revenue(project, select=BY_DAY, **fields):
    project.declare("dm_revenue", select, kind="mart", key=["sale_date"], date_column="sale_date", **fields)


def statuses(project):
    run = project.context()
    with run.reading() as warehouse:
        return {one.table: one for one in table_statuses(run.project, warehouse)}


def kept_rows(project):
    kept = project.query("SELECT wrong_rows FROM meta_check WHERE wrong_rows IS NOT NULL ORDER BY batch_id")
    return json.loads(kept[-1][0])["rows"]


def test_a_fact_is_judged_with_its_old_and_new_rows_by_an_audit_that_names_it_several_times(project):
    twice = """WITH sold AS (SELECT sale_id, quantity FROM dw_sales), pairs AS (
                   SELECT a.sale_id AS one, b.sale_id AS other FROM sold AS a JOIN sold AS b USING (quantity))
               SELECT one, other FROM pairs WHERE one < other AND other IN (SELECT dw_sales.sale_id FROM dw_sales)"""
    open_shop(project, "1,g,2024-03-01,1", "2,g,2024-03-01,2", fact=audit(twice, "quantities differ"))
    project.run()
    before = project.rows(layers=("dw_", "dm_"), audit=())
    project.export("sales", SALES_HEADER, "1,g,2024-03-01,1", "2,g,2024-03-01,2", "3,g,2024-03-02,1")
    with pytest.raises(BlockedError, match=r"(?s)dw_sales: batch.*quantities differ.*Held back: dm_revenue"):
        project.run()
    assert (project.rows(layers=("dw_", "dm_"), audit=()), kept_rows(project)) == (before, [["1", "3"]])
    found = statuses(project)
    assert (found["dw_sales"].is_blocked, found["dm_revenue"].is_blocked) == (True, False)

    project.export("sales", SALES_HEADER, "1,g,2024-03-01,5", "2,g,2024-03-01,2", "3,g,2024-03-02,1")
    project.run()
    assert project.lines(REVENUE) == ["2024-03-01,14.00", "2024-03-02,2.00"]
    assert not any(one.is_blocked or one.failure for one in statuses(project).values())


def test_no_temporary_table_is_opened_twice_in_a_query_which_mysql_refuses(embedded):
    query = """WITH RECURSIVE a AS (SELECT n FROM dm_x), b (m) AS (SELECT n FROM a JOIN a AS again USING (n)),
                   up AS (SELECT MIN(m) AS m FROM b UNION ALL SELECT m + 1 FROM up WHERE m < 3)
               SELECT b.m, (SELECT COUNT(*) FROM up) AS steps FROM b JOIN up USING (m) ORDER BY b.m"""
    draft = Draft({"n": INTEGER}, None, sql("SELECT unnest([1, 2, 7]) AS n"))
    with embedded.context().writing() as warehouse:
        drafted = over_drafts(warehouse, Select.of("audit", parse_mysql(query, "audit")), {"dm_x": draft})
        assert warehouse.rows(drafted) == [(1, 3), (2, 3)]
    mentions = Counter(table.name for table in drafted.find_all(exp.Table))
    assert {name: count for name, count in mentions.items() if count > 1} == {"up": 2, "_2_up": 2}


def test_a_mart_that_is_new_or_changes_its_columns_is_neither_published_nor_served(project):
    open_shop(project, "1,g,2024-03-01,50")
    declare_revenue(project, serve=True, **audit("SELECT * FROM dm_revenue WHERE revenue > 99"))
    with pytest.raises(BlockedError, match="it holds"):
        project.run()
    shelf = ServedTable(project.context().project, "dm_revenue")
    assert (project.rows(layers="dm_"), shelf.copies(), kept_rows(project)) == ({}, [], [["2024-03-01", "100.00"]])

    project.export("sales", SALES_HEADER, "1,g,2024-03-01,5")
    project.run()
    before = project.rows(layers="dm_"), shelf.copies()
    wider = BY_DAY.replace(" FROM", ", MAX(quantity) AS most FROM")
    declare_revenue(project, wider, serve=True, **audit("SELECT 1 FROM dm_revenue WHERE most > 4"))
    with pytest.raises(BlockedError, match="it holds"):
        project.run(tables=["dm_revenue"])
    assert (project.rows(layers="dm_"), shelf.copies()) == before


@pytest.mark.parametrize(
    ("kind", "name"),
    [("full", "ods_goods"), ("snapshot", "ods_goods"), ("incremental", "ods_goods_current"), ("zipper", "dw_goods")],
)
def test_a_read_is_judged_with_the_rows_before_it_and_without_those_that_it_replaces(project, kind, name):
    same = f"SELECT a.id FROM {name} AS a JOIN {name} AS b ON a.name = b.name AND a.id < b.id"
    declare_goods(project, kind, **audit(same))
    table, landed = name.removesuffix("_current"), ["ods_goods", *["dw_goods"] * (kind == "zipper")]
    project.export("goods/2024-03-01", GOODS_HEADER, "g,tea,2", "h,jam,3")
    project.run(tables=landed)
    before = project.rows(layers=table)
    project.export("goods/2024-03-02", GOODS_HEADER, "g,tea,2", "h,jam,3", "i,tea,4")
    with pytest.raises(BlockedError, match="it holds"):
        project.run(tables=landed)
    assert project.rows(layers=table) == before

    if kind == "zipper":
        project.discard("2024-03-02")
    project.export("goods/2024-03-02", GOODS_HEADER, "g,tea,2", "h,jam,3", "i,rye,4")
    project.run(tables=landed)
    project.export("goods/2024-03-02", GOODS_HEADER, "g,tea,2", "h,jam,3", "j,rye,4")
    project.run()
    assert project.lines(f"SELECT id FROM {name} WHERE name = 'rye'") == ["j"]


def test_a_zippers_audit_of_its_current_rows_keeps_a_bad_read_out_of_ods(embedded):
    declare_goods(embedded, **audit("SELECT id FROM ods_goods_current WHERE price < 0"))
    embedded.export("goods", GOODS_HEADER, "g,tea,-2")
    with pytest.raises(BlockedError, match="ods_goods: batch"):
        embedded.run()
    embedded.export("goods", GOODS_HEADER, "g,tea,2")
    embedded.run()
    assert embedded.lines("SELECT price FROM ods_goods") == ["2.00"]


def test_each_days_export_is_held_against_the_same_day_of_another_table(embedded):
    declare_goods(embedded, "incremental", max_shrink=1)
    unknown = "SELECT id FROM ods_stock_current WHERE id NOT IN (SELECT id FROM ods_goods_current)"
    embedded.declare("ods_stock", kind="incremental", key="id", columns={"id": "text"}, max_shrink=1, **audit(unknown))
    for day, goods, stock in ((1, "g", "g"), (2, "h", "i"), (3, "i", "i")):
        embedded.export(f"goods/2024-03-0{day}", GOODS_HEADER, f"{goods},tea,2")
        embedded.export(f"stock/2024-03-0{day}", "id", stock)
    with pytest.raises(BlockedError):
        embedded.run()
    assert embedded.lines("SELECT origin FROM meta_batch WHERE status = 'blocked'") == ["2024-03-02"]


@pytest.mark.system
def test_an_audit_that_is_added_or_edited_judges_the_rows_that_are_there(embedded):
    open_shop(embedded, "1,g,2024-03-01,50")
    embedded.run()
    declare_shop(embedded, fact=audit("SELECT sale_id FROM dw_sales WHERE quantity > 9"))
    for _ in range(2):
        with pytest.raises(BlockedError, match=r"(?s)already published.*Held back: dm_revenue\."):
            embedded.run()
    shown = embedded.command("status").stdout
    assert [line.split("  ")[-1].strip() for line in shown.splitlines() if line.startswith(("dw_s", "dm_"))] == [
        "blocked",
        "held back by dw_sales",
    ]
    declare_shop(embedded, fact=audit("SELECT sale_id FROM dw_sales WHERE quantity > 9", severity="warn"))
    assert embedded.run()["checkpoint_dw"].note.startswith("warning only, nothing is held back")
    assert 'Warning only, nothing is held back: in dw_sales, the check "it holds"' in embedded.command("status").stdout
    declare_shop(embedded)
    embedded.run()
    assert statuses(embedded)["dw_sales"].failed_checks == []


@pytest.mark.system
def test_two_marts_that_audit_each_other_get_through_together(embedded):
    open_shop(embedded, "1,g,2024-03-01,1")
    differs = audit("SELECT 1 FROM dm_a, dm_b WHERE dm_a.units <> dm_b.units")
    embedded.declare("dm_a", "SELECT SUM(quantity) AS units FROM dw_sales", kind="mart", **differs)
    embedded.declare("dm_b", "SELECT SUM(quantity) AS units FROM dw_sales WHERE quantity < 9", kind="mart", **differs)
    for quantity in (1, 2):
        embedded.export("sales", SALES_HEADER, f"1,g,2024-03-01,{quantity}")
        embedded.run()
    embedded.export("sales", SALES_HEADER, "1,g,2024-03-01,2", "2,g,2024-03-01,9")
    with pytest.raises(BlockedError, match="it holds"):
        embedded.run()
    assert embedded.lines("SELECT * FROM (SELECT units FROM dm_a UNION SELECT units FROM dm_b) AS u WHERE units = 2")
    embedded.export("sales", SALES_HEADER, "1,g,2024-03-01,2", "2,g,2024-03-01,3")
    embedded.run()
    assert embedded.lines("SELECT dm_a.units, dm_b.units FROM dm_a, dm_b") == ["5,5"]


@pytest.mark.system
def test_an_audit_that_reads_a_table_below_its_own_holds_that_table_back(embedded):
    open_shop(embedded, "1,g,2024-03-01,1")
    declare_revenue(embedded, **audit("SELECT 1 FROM dm_revenue JOIN dm_best ON best < revenue"))
    embedded.declare("dm_best", "SELECT MIN(revenue) AS best FROM dm_revenue", kind="mart")
    embedded.run()
    embedded.export("sales", SALES_HEADER, "1,g,2024-03-01,4")
    embedded.run()
    embedded.export("sales", SALES_HEADER, "1,g,2024-03-01,4", "2,g,2024-03-02,1")
    with pytest.raises(BlockedError, match=r"dm_best: batch.*dm_revenue: it holds"):
        embedded.run()
    assert embedded.lines("SELECT best FROM dm_best") == ["8.00"]


@pytest.mark.system
def test_a_table_waits_for_one_that_its_audit_reads_and_is_judged_again_when_that_changes(embedded):
    open_shop(embedded, "1,g,2024-03-01,1", fact=audit("SELECT 1 FROM dw_sales JOIN ods_banned ON id = goods_id"))
    embedded.declare("ods_banned", kind="full", columns={"id": "text"})
    embedded.export("banned", "id", "x")
    with pytest.raises(MeshmartError, match="reads ods_banned, which has not been built"):
        embedded.run(tables=["ods_goods", "ods_sales", "dw_goods", "dw_sales"])
    embedded.run()
    embedded.export("banned", "id", "x", "g")
    with pytest.raises(BlockedError, match="dw_sales is blocked"):
        embedded.run()


@pytest.mark.system
@pytest.mark.parametrize(("table", "rows"), [("sales", "ods_sales_current"), ("fact", "dw_sales")])
def test_the_live_loop_holds_a_batch_back_and_goes_on_once_it_is_corrected(embedded, binlog_server, table, rows):
    embedded.source = create_shop(binlog_server.new_database())
    embedded.settings(live={"capture": "binlog", "poll_seconds": 0.05})
    declare_shop(embedded, **{table: audit(f"SELECT sale_id FROM {rows} WHERE quantity > 9")})
    execute(embedded.source, "INSERT INTO sales () VALUES ()")

    def script():
        yield
        execute(embedded.source, "INSERT INTO sales (quantity) VALUES (2), (500)")
        yield
        assert embedded.count(rows) == 1
        assert statuses(embedded)[rows.removesuffix("_current")].is_blocked
        execute(embedded.source, "UPDATE sales SET quantity = 5 WHERE quantity = 500")
        while embedded.count("dw_sales") == 1:
            yield
        assert not any(one.failure for one in statuses(embedded).values())

    embedded.live(script())
    assert embedded.lines(FACTS) == ["1,2.00", "2,4.00", "3,10.00"]


@pytest.mark.system
@pytest.mark.parametrize(
    ("module", "step", "change", "table", "finding"),
    [
        (fact, "enrich", "price + 1 AS price", "dw_sales", "of its time"),
        (fact, "pull_stream", "quantity + 1 AS quantity", "dw_sales", "with its amounts"),
        (selected, "pull_selected", "revenue + 1 AS revenue", "dm_revenue", "adds up"),
    ],
)
def test_a_built_in_audit_keeps_a_miscomputed_batch_from_being_published(
    embedded, monkeypatch, module, step, change, table, finding
):
    compute = getattr(module, step)

    def miscompute(place, *arguments):
        staged = compute(place, *arguments)
        return place.stage.replace(staged, sql(f"SELECT * REPLACE ({change}) {staged.rows}"))

    for sales in (["1,g,2024-03-01,1"], ["1,g,2024-03-01,1", "2,g,2024-03-02,1"]):
        open_shop(embedded, *sales)
        embedded.run(tables=["ods_goods"])
        before = embedded.rows(layers=table)
        with monkeypatch.context() as patch:
            patch.setattr(module, step, miscompute)
            with pytest.raises(BlockedError, match=finding):
                embedded.run()
        assert embedded.rows(layers=table) == before
        embedded.run()


def test_a_join_that_changes_a_marts_rows_warns_until_it_is_declared(embedded):
    open_shop(embedded, "1,g,2024-03-01,1")
    doubled = BY_DAY.replace(" GROUP", " CROSS JOIN ods_goods_current GROUP")
    declare_revenue(embedded, doubled)
    for _ in range(2):
        note = embedded.run()["checkpoint_dm"].note
        assert all(part in note for part in ("warning only", "4.00 instead of 2.00", "joins_change_rows: true"))
    embedded.write("include/sql/reports/days.sql", "SELECT sale_date FROM dm_revenue")
    assert unready_inputs(embedded.context(), "olap_reports", must_be_fresh=False) == []
    declare_revenue(embedded, doubled, joins_change_rows=True)
    outcomes = embedded.run()
    assert (outcomes["dm_revenue"].note, outcomes["checkpoint_dm"].note) == (
        "nothing new upstream",
        "nothing new to check",
    )
    assert statuses(embedded)["dm_revenue"].failed_checks == []


def test_an_expectation_that_only_warns_is_named_by_run_status_and_the_report(embedded):
    cheap = {"expect": "column_values_to_be_between", "column": "price", "max_value": 1, "else": "warn"}
    declare_goods(embedded, "full", checks=[cheap])
    embedded.export("goods", GOODS_HEADER, "g,tea,2")
    assert embedded.run(run_id="one")["ods_goods"].note.startswith("warning only, nothing is held back")
    assert [(one.rows, one.blocks) for one in statuses(embedded)["ods_goods"].failed_checks] == [(1, False)]
    assert "only warns" in text(site(embedded).run("", "one"))


def test_the_report_shows_a_bounded_sample_of_an_audits_rows_without_personal_values(embedded):
    wrong = """SELECT id, name AS who, UPPER(name), d.*
               FROM ods_goods JOIN (SELECT id AS same, LOWER(name) AS low FROM ods_goods) AS d ON same = id"""
    columns = GOODS | {"name": {"type": "text", "personal": True}}
    declare_goods(embedded, "full", columns=columns, **audit(wrong))
    embedded.export("goods", GOODS_HEADER, *(f"id-{n},Secret,2" for n in range(30)))
    with pytest.raises(BlockedError, match="on 30 rows"):
        embedded.run(run_id="one")
    rows, page = kept_rows(embedded), text(site(embedded).run("", "one"))
    assert rows == [[row[0], MASK, MASK, row[0], MASK] for row in rows]
    assert ("20 of the 30 rows" in page, rows[0][0] in page, "secret" in page.lower()) == (True, True, False)

    declare_goods(embedded, "full", columns=columns | {"id": {"type": "text", "personal": True}})
    assert "id-" not in text(site(embedded).run("", "one"))
    embedded.run()
    assert "id-" not in on_disk(embedded)


@pytest.mark.system
@pytest.mark.parametrize(("audited", "other"), [("dm_a", "dm_b"), ("dm_b", "dm_a")])
def test_a_table_of_the_same_layer_that_an_audit_reads_is_built_first(embedded, audited, other):
    open_shop(embedded, "1,g,2024-03-01,1")
    units = "SELECT SUM(quantity) AS units FROM dw_sales"
    differs = audit("SELECT 1 FROM dm_a, dm_b WHERE dm_a.units <> dm_b.units")
    embedded.declare(audited, f"{units} WHERE quantity < 9", kind="mart", **differs)
    embedded.declare(other, units, kind="mart")
    embedded.run()
    embedded.export("sales", SALES_HEADER, "1,g,2024-03-01,2", "2,g,2024-03-01,9")
    with pytest.raises(BlockedError, match=f"{audited}: batch"):
        embedded.run()
    assert embedded.lines(f"SELECT {audited}.units, {other}.units FROM dm_a, dm_b") == ["1,11"]


def test_forgetting_erases_what_an_audit_kept_before_its_column_was_marked(embedded):
    declared = audit("SELECT name FROM ods_goods", severity="warn")
    declare_goods(embedded, "full", **declared)
    embedded.export("goods", GOODS_HEADER, "g,Secret,2")
    embedded.run()
    assert kept_rows(embedded) == [["Secret"]]
    declare_goods(embedded, "full", columns=GOODS | {"name": {"type": "text", "personal": True}}, **declared)
    assert embedded.command("forget", "goods", "g").returncode == 0
    assert "Secret" not in f"{embedded.query('SELECT * FROM meta_check')}{on_disk(embedded)}"
