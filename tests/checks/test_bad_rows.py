"""One bad row never stops or jams a table: it is quarantined with its reason, and the rest is published."""

import pytest

from meshmart.builds.fact.measures import have_same_totals
from meshmart.core.column_types import INTEGER, ColumnType
from meshmart.core.errors import BlockedError, MeshmartError
from meshmart.core.statements import sql
from tests.support.mariadb_server import execute
from tests.support.shops import (
    FACTS,
    GOODS,
    GOODS_HEADER,
    REVENUE,
    SALES,
    SALES_HEADER,
    create_shop,
    declare_goods,
    declare_shop,
)

HELD = "SELECT row_key, reasons FROM meta_quarantine ORDER BY row_key"
BARCODE = 4006381333931
LARGEST = 2**63 - 1


def declare_stream(project, stream, **fields):
    columns = {"id": "integer", "day": "date", "n": "integer", "code": "text"}
    project.declare("ods_sales", kind="incremental", key=["id"], columns=columns)
    project.declare("dw_sales", stream, kind="fact", key=["id"], event_time="day", date_column="sale_date", **fields)


def export_stream(project, *rows):
    project.export("sales", "id,day,n,code", *(f"{at},2024-03-01,{row}" for at, row in enumerate(rows, 1)))


@pytest.mark.system
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York"])
def test_a_sale_at_an_end_of_the_calendar_is_quarantined_and_a_masters_never_lands(project, zone):
    project.settings(timezone=zone, holidays="DE")
    times = {"changed": "timestamp", "until": "timestamp"}
    declare_shop(project, goods={"columns": GOODS | times, "modified_at": "changed"})
    project.declare("dw_date", kind="calendar", covers=["dw_sales"])
    goods = ["g,tea,2,0001-01-01 00:00:00,9999-12-31 23:59:59", "h,jam,3,9999-12-31 23:59:59,9999-12-31T23:59:59-05:00"]
    project.export("goods", f"{GOODS_HEADER},changed,until", *goods)
    good = ["1,g,2024-03-01 12:00:00,1", "2,h,1001-01-01 00:00:00,1", "3,g,9998-12-31 12:00:00,1"]
    ends = ["9999-12-31 23:59:59", "0001-01-01 00:00:00", "1000-01-01 00:00:00"]
    project.export("sales", SALES_HEADER, *good, *(f"{at},g,{end},1" for at, end in enumerate(ends, 4)))
    project.run()
    assert project.lines(REVENUE) == ["1001-01-01,3.00", "2024-03-01,2.00", "9998-12-31,2.00"]
    assert project.lines(HELD) == [f"{at},sold_at is not in the years 1001 to 9998" for at in (4, 5, 6)]
    assert project.lines("SELECT DISTINCT until FROM dw_goods WHERE goods_key <> -1") == ["9999-12-31 23:59:59"]
    assert project.count("dw_date") == 365 + 366 + 365
    assert project.differences() == {}

    project.export("sales", SALES_HEADER, *good, *(f"{at},g,2024-03-01 13:00:00,1" for at in (4, 5, 6)))
    project.run()
    assert (project.lines(REVENUE)[1], project.lines(HELD)) == ("2024-03-01,8.00", [])


def test_a_date_that_means_never_is_no_business_date(project):
    declare_shop(project, sales={"columns": SALES | {"sold_at": "date"}})
    project.export("goods", GOODS_HEADER, "g,tea,2")
    project.export("sales", SALES_HEADER, "1,g,2024-03-01,1", "2,g,9999-12-31,1")
    project.run("2024-03-01")
    assert (project.lines(FACTS), project.count("meta_quarantine")) == (["1,2.00"], 1)
    assert project.lines("SELECT DISTINCT day FROM meta_day") == ["2024-03-01"]


def test_a_warehouse_that_holds_a_pending_date_past_the_calendar_recovers(embedded):
    declare_shop(embedded)
    embedded.export("goods", GOODS_HEADER, "g,tea,2")
    embedded.export("sales", SALES_HEADER, "1,g,2024-03-01 12:00:00,1", "2,g,9999-12-31 23:59:59,1")
    embedded.run()
    embedded.tamper("DELETE FROM meta_quarantine", "INSERT INTO meta_day VALUES ('dw_sales', '10000-01-01', NULL)")
    embedded.tamper("UPDATE meta_format SET version = 2")
    embedded.run()
    assert (embedded.lines(REVENUE), embedded.count("meta_quarantine")) == (["2024-03-01,2.00"], 1)
    assert embedded.differences() == {}


def test_a_marts_date_past_the_calendar_blocks_it_and_leaves_no_trace(project):
    declare_stream(project, "SELECT id, day, n FROM ods_sales_current")
    due = "SELECT id, CAST(DATE_ADD(day, INTERVAL n DAY) AS DATE) AS due FROM dw_sales"
    project.declare("dm_due", due, kind="mart", date_column="due")
    export_stream(project, "1,a", "3000000,a")
    with pytest.raises(BlockedError, match=r"dm_due.* the check .due "):
        project.run()
    export_stream(project, "1,a", "3,a")
    project.run()
    assert project.lines("SELECT due FROM dm_due ORDER BY id") == ["2024-03-02", "2024-03-04"]


@pytest.mark.system
def test_a_barcode_in_the_quantity_is_quarantined_until_it_is_corrected(project):
    declare_shop(project, fact={"columns": {"total": "decimal(10,2)"}})
    project.export("goods", GOODS_HEADER, "g,tea,2")
    others = ["1,g,2024-03-01,1", "3,g,2024-03-01,", f"4,unknown,2024-03-01,{BARCODE}"]
    project.export("sales", SALES_HEADER, f"2,g,2024-03-01,{BARCODE}", *others)
    project.run()
    assert project.lines(FACTS) == ["1,2.00", "3,", "4,"]
    assert project.query(HELD) == [("2", "the measure total cannot be computed as decimal(10,2)")]
    assert project.differences() == {}

    project.export("sales", SALES_HEADER, "2,g,2024-03-01,4", *others)
    project.run()
    assert (project.lines(REVENUE), project.lines(HELD)) == (["2024-03-01,10.00"], [])


def test_a_measure_that_fails_in_any_way_is_named_and_a_branch_not_taken_is_no_failure(project):
    measures = {
        "square": "COALESCE(n * n, 0)",
        "guarded": "CASE WHEN n < 1000 THEN n * n ELSE -1 END",
        "number": "CAST(code AS SIGNED)",
        "share": "1 / n",
        "huge": "CAST(code AS DOUBLE) * 1e300",
    }
    types = {"share": "decimal(6,2)", "huge": "double"}
    declare_stream(project, "SELECT * FROM ods_sales_current", measures=measures, columns=types)
    export_stream(project, "3,7", "0,", f"{BARCODE},7", "3,x", f"3,{BARCODE}")
    project.run()
    published = "SELECT id, square, guarded, number, share FROM dw_sales ORDER BY id"
    assert project.lines(published) == ["1,9,9,7,0.33", "2,0,0,,"]
    failed = "the measure {} cannot be computed as {}".format
    assert project.query(HELD) == [
        ("3", failed("square", "integer")),
        ("4", f"{failed('number', 'integer')}; {failed('huge', 'double')}"),
        ("5", f"{failed('huge', 'double')}; huge fits double"),
    ]


def test_a_stream_column_that_fails_or_does_not_fit_is_named(project):
    stream = """
        WITH coded AS (SELECT *, CAST(code AS DECIMAL(4,1)) AS amount FROM ods_sales_current)
        SELECT id, day, amount, n AS small, n > 2 AS many, (n - 1) * n AS pairs,
               IF(code = '7', CAST(code AS SIGNED), -1) AS whole
        FROM coded"""
    types = {"small": "decimal(3,0)", "many": "integer", "pairs": "integer", "amount": "decimal(4,1)"}
    declare_stream(project, stream, columns=types | {"whole": "integer"})
    export_stream(project, "3,7", ",2.5", "3,x", "3,1000", "1000,7", f"{LARGEST},7")
    project.run()
    published = "SELECT id, amount, small, many, pairs, whole FROM dw_sales ORDER BY id"
    assert project.lines(published) == ["1,7.0,3,1,6,7", "2,2.5,,,,-1"]
    held = dict(project.query(HELD))
    assert "column pairs" in held.pop("6")
    assert held == {
        "3": "the stream's column amount cannot be computed",
        "4": "the stream's column amount cannot be computed",
        "5": "the stream's column small does not fit decimal(3,0)",
    }


def test_a_row_that_the_streams_filter_cannot_judge_is_quarantined(project):
    declare_stream(project, "SELECT id, day FROM ods_sales_current WHERE n = 1 AND CAST(code AS SIGNED) > 5")
    export_stream(project, "1,7", "1,3", "1,x", "2,x")
    project.run(tables=["ods_sales", "dw_sales"])
    assert project.lines("SELECT id FROM dw_sales") == ["1"]
    assert project.lines(HELD) == ["3,the stream's WHERE cannot be computed"]


def test_a_failure_inside_a_joined_sum_holds_back_the_row_that_it_belongs_to(project):
    project.declare("ods_items", kind="full", columns={"sale": "integer", "amount": "text"})
    project.export("items", "sale,amount", "1,2.50", "1,1.25", "2,2.50", "2,n/a!")
    sums = "SELECT sale, SUM(CAST(amount AS DECIMAL(8,2))) AS total FROM ods_items GROUP BY sale"
    stream = f"SELECT id, day, total FROM ods_sales_current LEFT JOIN ({sums}) AS i ON i.sale = id"
    declare_stream(project, stream, columns={"total": "decimal(10,2)"})
    export_stream(project, "1,a", "1,a", "1,a")
    project.run()
    assert project.lines("SELECT id, total FROM dw_sales ORDER BY id") == ["1,3.75", "3,"]
    assert project.lines(HELD) == ["2,the stream's column total cannot be computed"]


def test_the_layers_audit_passes_over_a_row_whose_stream_fails(project):
    stream = "SELECT id, CAST(code AS DATE) AS day, n * n AS square FROM ods_sales_current"
    declare_stream(project, stream)
    export_stream(project, "3,2024-03-01", f"{BARCODE},2024-03-01", "3,soon")
    project.run()
    assert project.lines("SELECT id, square FROM dw_sales") == ["1,9"]
    (_, overflow), (_, no_date) = project.query(HELD)
    assert ("column square" in overflow, "column day" in no_date) == (True, True)


def test_a_marts_sum_that_overflows_names_its_column_and_the_remedy(project):
    declare_stream(project, "SELECT id, day, n FROM ods_sales_current")
    sums = "SELECT sale_date, COUNT(*) AS sales, SUM(n) AS units FROM dw_sales GROUP BY sale_date"
    project.declare("dm_units", sums, kind="mart", columns={"units": "decimal(3,0)"})
    export_stream(project, "600,a", "600,a")
    with pytest.raises(MeshmartError, match=r"dm_units: a value of units .* wider type under columns.units"):
        project.run()


@pytest.mark.only_on_mariadb
def test_a_lone_surrogate_in_a_databases_text_is_quarantined(embedded, mariadb):
    embedded.source = create_shop(mariadb.new_database())
    surrogate = "INSERT INTO goods VALUES ('s', _utf8mb4 X'EDA080', 2)"
    execute(embedded.source, "ALTER TABLE goods CONVERT TO CHARACTER SET utf8mb4", surrogate)
    declare_goods(embedded)
    embedded.run()
    assert embedded.lines("SELECT id FROM dw_goods WHERE goods_key <> -1") == ["g"]
    assert embedded.lines(HELD) == ["s,name is valid UTF-8"]


@pytest.mark.system
def test_extreme_keys_and_values_pass_profiles_and_checks(project):
    columns = GOODS | {"weight": "double", "until": "timestamp"}
    checks = [
        {"expect": "column_values_to_be_between", "column": "until", "min_value": "2000-01-01", "else": "warn"},
        {"expect": "column_values_to_be_between", "column": "weight", "min_value": 0, "else": "warn"},
    ]
    declare_shop(project, goods={"columns": columns, "checks": checks})
    goods = ["g,t\0a,2,1.7e308,9999-12-31 23:59:59", "a\0b,jam,3,-1e200,0001-01-01", "late,x,1,1,9999-12-31 24:00:00"]
    project.export("goods", f"{GOODS_HEADER},weight,until", *goods, f"{'k' * 100_000},long,1,1,2024-01-01")
    sales = [f"{LARGEST},g,2024-03-01,1", f"{-LARGEST - 1},a\0b,2024-03-01,1", f"1,{'k' * 100_000},2024-03-01,1"]
    project.export("sales", SALES_HEADER, *sales)
    project.run()
    assert project.lines(FACTS) == [f"{-LARGEST - 1},3.00", "1,", f"{LARGEST},2.00"]
    assert project.query("SELECT name FROM dw_goods WHERE id = 'g'") == [("t\0a",)]
    assert sorted(reason for _, reason in project.query(HELD)) == ["id fits varchar(255)", "until fits timestamp"]
    checked = "SELECT status, rows_bad FROM meta_check WHERE table_name = 'ods_goods' AND check_name LIKE '%between%'"
    assert project.lines(checked) == ["failed,1", "failed,1"]
    assert project.differences() == {}


def test_control_totals_tell_rows_apart_whose_sums_would_overflow(project):
    columns = {"id": INTEGER, "amount": ColumnType("decimal", 38)}
    rows = "SELECT {id} AS id, CAST({amount:value} AS DECIMAL(38,0)) AS amount FROM (VALUES (1), (2)) AS two (n)"
    with project.context().writing() as warehouse:
        these, those = (sql(rows, id=LARGEST, amount="9" * 37 + last) for last in "98")
        assert have_same_totals(warehouse.stage, columns, these, these)
        assert not have_same_totals(warehouse.stage, columns, these, those)
