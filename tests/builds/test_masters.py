"""Masters that a fact need not have, and masters whose rows say when they are valid."""

import random
from datetime import date, timedelta

import pytest

from meshmart.core.errors import BlockedError, DeclarationError
from meshmart.operations.verify import account_for
from tests.support.mariadb_server import execute
from tests.support.shops import GOODS_HEADER, SALES, SALES_HEADER, declare_shop

PRICES = {"id": "integer", "sku": "text", "valid_from": "date", "valid_to": "date", "price": "integer"}
PRICED = "SELECT sale_id, price, is_assumed + 0, is_placeholder + 0 FROM dw_sales ORDER BY sale_id"


def test_a_sale_without_an_optional_master_has_none_and_an_unknown_key_is_still_a_placeholder(project):
    declare_shop(project)
    project.export("goods/2024-02-01", GOODS_HEADER, "g,tea,2")
    project.export("sales", SALES_HEADER, "1,g,2024-03-01,1", "2,,2024-03-01,1", "3,x,2024-03-01,1")
    project.run()
    assert project.count("dw_sales WHERE is_placeholder") == 2
    project.edit("include/tables/dw_sales.yaml", "  take:", "  optional: true\n  take:")
    assert "1 on a placeholder" in project.run()["dw_sales"].note
    joined = "SELECT sale_id, name, total, is_placeholder + 0 FROM dw_sales JOIN dw_goods USING (goods_key) ORDER BY 1"
    assert project.lines(joined) == ["1,tea,2.00,0", "2,(none),,0", "3,(unknown),,1"]
    project.export("goods/2024-02-02", GOODS_HEADER, "g,tea,2", "x,jam,3")
    project.run()
    assert project.lines(joined) == ["1,tea,2.00,0", "2,(none),,0", "3,jam,3.00,0"]
    assert project.differences() == {} and not account_for(project.context(), "dw_sales").problem


def declare_price_list(project, valid, prices=PRICES, sales=SALES):
    project.settings(timezone="America/New_York")
    project.declare("ods_prices", kind="incremental", key=["id"], columns=prices, max_shrink=1)
    project.declare("ods_sales", kind="incremental", key=["sale_id"], columns=sales)
    select = "SELECT sku, valid_from, valid_to, price FROM ods_prices_current"
    valid = {"from": "valid_from"} | valid
    project.declare("dw_prices", select, kind="dimension", key=["sku", "valid_from"], valid=valid)
    project.declare(
        "dw_sales",
        "SELECT sale_id, goods_id, sold_at, quantity FROM ods_sales_current",
        kind="fact",
        key=["sale_id"],
        event_time="sold_at",
        enrich=[{"master": "dw_prices", "by": "goods_id", "take": ["price", "valid_from"]}],
        measures={"total": "quantity * price"},
    )


@pytest.mark.parametrize(
    "times", [[""], pytest.param([" 00:00:00", " 12:00:00", " 23:59:59"], marks=pytest.mark.system)], ids=len
)
def test_each_sale_has_the_listed_price_of_its_day_while_past_rows_are_corrected(project, times):
    chance, days = random.Random(len(times)), [date(2024, 3, 1) + timedelta(n) for n in range(16)]
    sales = [(sku, day, chance.choice(times)) for sku in "abc" for day in days]
    periods = {
        at: (sku, days[first], days[first + 2], at)
        for at, (sku, first) in enumerate(zip("aab", (2, 9, 5), strict=True))
    }
    edits = [
        {},
        {0: ("a", days[2], days[4], 7)},
        {3: ("a", days[13], None, 8), 1: ("a", days[9], days[12], 1)},
        {4: ("c", days[8], days[8], 9), 5: ("b", days[1], days[1], 6)},
        {1: None},
    ]
    declare_price_list(project, {"through": "valid_to"})
    project.export("sales", SALES_HEADER, *(f"{at},{sku},{day}{time},1" for at, (sku, day, time) in enumerate(sales)))
    computed = []
    for edit in edits:
        periods = {at: row for at, row in (periods | edit).items() if row}
        lines = (f"{at},{sku},{first},{last or ''},{price}" for at, (sku, first, last, price) in periods.items())
        project.export("prices", ",".join(PRICES), *lines)
        computed.append(project.run()["dw_sales"].rows_in)
        expected = []
        for at, (sku, day, _) in enumerate(sales):
            listed = sorted(row[1:] for row in periods.values() if row[0] == sku)
            first, last, price = ([row for row in listed if row[0] <= day] or listed[:1] or [(day, day, "")])[-1]
            expected.append(f"{at},{price},{int(not first <= day <= (last or day))},{int(not listed)}")
        assert project.lines(PRICED) == expected
    assert computed == [48, 16, 7, 32, 48]
    assert not account_for(project.context(), "dw_sales").problem


def test_an_end_that_is_the_next_start_is_a_question_until_it_is_declared_as_before(embedded):
    declare_price_list(embedded, {"through": "valid_to"})
    embedded.export("prices", ",".join(PRICES), "1,a,2024-03-01,2024-03-05,1", "2,a,2024-03-05,9999-12-31,2")
    embedded.export("sales", SALES_HEADER, "1,a,2024-03-04,1", "2,a,2024-03-05,1")
    with pytest.raises(BlockedError, match="do not overlap; if a row no longer holds on its valid_to, declare that as"):
        embedded.run()
    embedded.edit("include/tables/dw_prices.yaml", "through", "before")
    embedded.run()
    assert embedded.lines(PRICED) == ["1,1,0,0", "2,2,0,0"]
    embedded.edit("include/tables/dw_prices.yaml", "before: valid_to", "before: price")
    with pytest.raises(DeclarationError, match="valid: price is integer, not a date or a timestamp"):
        embedded.run()


def test_a_rate_holds_until_the_next_and_is_found_by_any_spelling_of_its_key(embedded, mariadb):
    embedded.source = mariadb.new_database()
    execute(
        embedded.source,
        "CREATE TABLE prices (id INT PRIMARY KEY, sku CHAR(3), valid_from DATETIME, valid_to DATE, price INT)",
        "CREATE TABLE sales (sale_id INT PRIMARY KEY, goods_id CHAR(3), sold_at DATETIME, quantity INT)",
        "INSERT INTO prices VALUES (1, 'EUR', '2024-03-01 16:00', NULL, 1), (2, 'eur', '2024-03-04 16:00', NULL, 2)",
        "INSERT INTO sales VALUES (1, 'eur', '2024-03-04 15:59:59', 1), (2, 'EUR', '2024-03-04 16:00', 1)",
    )
    declare_price_list(embedded, {}, PRICES | {"valid_from": "timestamp"})
    embedded.run()
    assert embedded.lines(PRICED) == ["1,1,0,0", "2,2,0,0"]
