from collections import Counter
from dataclasses import replace
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.csv
import pytest
import sqlalchemy as sa

from meshmart.core.errors import MeshmartError
from meshmart.generator import Shop
from meshmart.generator.shop import BATCH_ROWS
from meshmart.generator.tables import SCHEMAS, sql_table

SHOP = Shop(seed=7, sales=70_000, products=300, customers=400)
SMALL_SHOP = replace(SHOP, sales=3_000, faulty_share=0.05)


def rows(shop, table, as_of=None):
    return pa.Table.from_batches(shop.batches(table, as_of), SCHEMAS[table]).to_pylist()


@pytest.fixture(scope="module")
def sales():
    return rows(SHOP, "transactions")


def test_the_seed_decides_the_rows():
    assert rows(SMALL_SHOP, "transactions") == rows(SMALL_SHOP, "transactions")
    assert rows(SMALL_SHOP, "transactions") != rows(replace(SMALL_SHOP, seed=8), "transactions")


def test_batches_are_bounded_and_ids_run_on_across_them(sales):
    assert [batch.num_rows for batch in SHOP.batches("transactions")] == [BATCH_ROWS, SHOP.sales - BATCH_ROWS]
    assert [sale["transaction_id"] for sale in sales] == list(range(1, SHOP.sales + 1))


def test_no_two_products_or_customers_share_a_name():
    assert len({product["product_name"] for product in rows(SHOP, "products")}) == SHOP.products
    assert len({customer["customer_name"] for customer in rows(SHOP, "customers")}) == SHOP.customers


def test_trade_follows_the_week_the_day_and_the_season(sales):
    times = [sale["t_date"] for sale in sales if sale["t_date"]]
    weekdays, hours, months = (Counter(time.strftime(part) for time in times) for part in ("%w", "%H", "%m"))

    assert (times[0].date(), times[-1].date()) == (SHOP.first_day, SHOP.last_day)
    assert times == sorted(times)
    assert weekdays["6"] > 1.5 * weekdays["2"]
    assert hours["17"] > 3 * hours["07"] > hours["03"] == 0
    assert min(months["07"], months["12"]) > 1.15 * months["01"]


def test_every_fault_occurs_but_all_together_in_under_one_percent(sales):
    products = {product["product_id"] for product in rows(SHOP, "products")}
    customers = {customer["customer_id"] for customer in rows(SHOP, "customers")}
    faults = [
        sum(sale["quantity"] is None for sale in sales),
        sum(sale["quantity"] == 0 for sale in sales),
        sum(sale["t_date"] is None for sale in sales),
        sum(sale["product_id"] not in products for sale in sales),
        sum(sale["customer_id"] not in customers for sale in sales),
    ]

    assert all(faults)
    assert sum(faults) < SHOP.sales / 100
    assert any((sale["quantity"] or 0) < 0 for sale in sales)


def test_prices_change_on_price_days_only():
    first, second = SHOP.price_days[:2]
    before, after = rows(SHOP, "products", second - timedelta(1)), rows(SHOP, "products", second)

    assert before == rows(SHOP, "products", first)
    assert 10 < sum(old["price"] != new["price"] for old, new in zip(before, after, strict=True)) < 60


def test_an_earlier_day_has_the_sales_made_by_its_close(sales):
    day = date(2025, 3, 15)
    earlier = rows(SHOP, "transactions", day)

    assert earlier == sales[: len(earlier)]
    assert (earlier[-1]["t_date"].date(), sales[len(earlier)]["t_date"].date()) == (day, day + timedelta(1))


@pytest.mark.parametrize("database", ["sqlite", "mariadb"])
def test_a_database_gets_exactly_the_generated_rows(database, tmp_path, request):
    url = f"sqlite:///{tmp_path}/shop.db" if database == "sqlite" else request.getfixturevalue("mariadb").new_database()

    SMALL_SHOP.write(url)

    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        for table in SCHEMAS:
            stored = connection.execute(sql_table(table).select())
            assert {tuple(row) for row in stored} == {tuple(row.values()) for row in rows(SMALL_SHOP, table)}


def test_a_folder_gets_plain_and_dated_exports(tmp_path):
    day = date(2025, 2, 1)

    SMALL_SHOP.write(tmp_path, tables=["transactions"])
    SMALL_SHOP.write(tmp_path, tables=["products"], as_of=day, dated=True)

    for table, path, as_of in [("transactions", "transactions.csv", None), ("products", f"products/{day}.csv", day)]:
        options = pyarrow.csv.ConvertOptions(column_types=SCHEMAS[table])
        stored = pyarrow.csv.read_csv(tmp_path / path, convert_options=options)
        assert stored.to_pylist() == rows(SMALL_SHOP, table, as_of)


@pytest.mark.parametrize("target", ["{}", "sqlite:///{}/shop.db"])
def test_existing_tables_are_only_overwritten_on_request(target, tmp_path):
    target, written = target.format(tmp_path), []
    SMALL_SHOP.write(target, tables=["customers"])

    with pytest.raises(MeshmartError, match=r"already has .*customers"):
        SMALL_SHOP.write(target, on_rows=written.append)
    assert written == []

    SMALL_SHOP.write(target, replace=True, on_rows=written.append)
    assert written == [300, 400, 3_000]


@pytest.mark.parametrize("mistake", [{"products": 0}, {"last_day": date(2020, 1, 1)}, {"faulty_share": 2}])
def test_an_impossible_shop_is_refused(mistake):
    with pytest.raises(MeshmartError, match=next(iter(mistake))):
        Shop(**mistake)


def test_a_days_click_log_holds_only_that_day_and_continues_the_visits_of_the_night_before():
    shop, day = Shop(visits=500), date(2025, 3, 2)

    earlier, log = (next(shop.batches("clicks", one)).to_pylist() for one in (date(2025, 3, 1), day))

    assert {click["clicked_at"].date() for click in log} == {day}
    assert {click["action"] for click in log} == {"view", "add_to_cart", "purchase"}
    late = {
        click["visitor_id"] for click in earlier if (click["clicked_at"].hour, click["clicked_at"].minute) > (23, 49)
    }
    assert late & {click["visitor_id"] for click in log if click["clicked_at"].hour == 0}
