"""The forecast and the anomalies: the shipped reports, over given rows."""

import json
from datetime import date, timedelta

import numpy as np
import pytest

from meshmart.core.errors import DeclarationError
from meshmart.project.mining import DailyCounts
from meshmart.reports import answer
from meshmart.reports.mining.daily_counts import unusual_days
from meshmart.reports.mining.robust_mean import forecast
from meshmart.reports.mining.weekends import Weekend
from tests.support.reports import declare_report

PRODUCTS = "product_id,product_name,supplier_id,supplier_name,price"
SALES = "transaction_id,product_id,customer_id,store_id,store_name,time_id,t_date,quantity"
TEA, RICE = "P-1,Tea,SP-1,Leaf Ltd,2.50", "P-2,Rice,SP-2,Paddy Ltd,4.00"
MONDAY = date(2024, 1, 1)


def on(offset):
    return MONDAY + timedelta(offset)


def sale(when, product="P-1", quantity=1, store="S-1", customer="C-1"):
    return f"{product},{customer},{store},Shop {store},T,{when},{quantity}"


def load(project, sales, price_lists=None):
    for day, products in (price_lists or {MONDAY: [TEA, RICE]}).items():
        project.export(f"products/{day}", PRODUCTS, *products)
    project.export(f"customers/{MONDAY}", "customer_id,customer_name", "C-1,Ada Private")
    project.export("transactions", SALES, *(f"{number},{line}" for number, line in enumerate(sales, 1)))
    project.run()


def ask(project, report, **given):
    run = project.context()
    with run.reading() as warehouse:
        return answer(warehouse, run.project.reports[report], {name: str(value) for name, value in given.items()})


def lines(rows):
    return [",".join("" if value is None else str(value) for value in row) for row in rows]


@pytest.mark.system
def test_forecasts_the_shops_own_weekend_from_whole_weekends_only(project):
    project.as_metro().settings(weekend=["sunday", "monday"])
    sundays = [6 + 7 * week for week in range(6)]
    tea = [sale(on(sunday + day), quantity=20) for sunday in sundays for day in (0, 1)]
    rice = [sale(on(sunday), "P-2", 3) for sunday in sundays[::2]]
    on_saturday, unlisted, half_a_weekend = sale(on(5), "P-2", 900), sale(on(6), "P-9", 900), sale(on(48))
    load(project, [*tea, *rice, on_saturday, unlisted, half_a_weekend])

    result = ask(project, "weekend_forecast")
    assert lines(row[:4] + row[6:9] for row in result.rows) == [
        "SP-1,Leaf Ltd,2024-02-25,100.00,12,0,0",
        "SP-2,Paddy Ltd,2024-02-25,6.00,3,0,0",
    ]
    assert lines(row[4:6] + row[9:] for row in result.rows) == ["100.00,100.00,0.00", "0.00,12.00,6.60"]
    assert "2024-02-25 to 2024-02-26, from the 6 whole weekends" in result.notes[0]
    assert "usually off by about 6% of these amounts" in result.notes[1]
    assert result.notes[2].startswith("2024-02-18 to 2024-02-19 is left out")
    assert result.notes[3] == "On the weekends used: 16 sales, 0 assumed sales, 1 placeholder sales."
    # Tea is never missed. Rice sold 12.00 and then nothing, where its means were 6.00 and 7.20.
    assert lines(row[:3] for row in result.extras[0].rows) == [
        "this forecast,2,3.30",
        "same as last weekend,2,6.00",
        "plain mean,2,3.30",
    ]

    early = ask(project, "weekend_forecast", last_day=on(27))
    assert (early.columns, early.rows) == (result.columns, [])
    assert early.notes == (
        "There is no forecast: it needs 4 whole weekends, and the data from 2024-01-06 to 2024-01-28 has 3.",
    )


def test_finds_one_anomaly_of_each_kind_and_leaves_refunds_and_walk_ins_alone(project):
    def trade(store, day):
        sales = 0 if (store, day) == ("S-2", 45) else 20
        return [sale(f"{on(day)} 10:{minute:02}:00", store=store) for minute in range(sales)]

    noon = f"{on(50)} 12:00:00"
    odd = [sale(noon, quantity=400), sale(noon, "P-2"), sale(noon, "P-2"), sale(noon, "P-9")]
    odd += [sale(noon, customer="C-9")]
    ordinary = [sale(noon, quantity=-1), sale(noon, customer=""), sale(noon, "P-2", store="S-3")]
    ordinary += [line for store in ("S-1", "S-2", "S-3", "S-4") for day in range(63) for line in trade(store, day)]
    others = ["P-3,tea ,SP-2,Paddy Ltd,3.00", "P-4,Salt,SP-2,Paddy Ltd,2.00", "P-5,Salt,SP-2,Paddy Ltd,2.00"]
    others += [f"P-1{n:02},Spice {n},SP-2,Paddy Ltd,3.00" for n in range(30)] + ["P-6,Mace,SP-2,Paddy Ltd,900.00"]
    prices = {on(0): "4.00", on(10): "40.00", on(20): "4.10", on(30): "4.50"}
    price_lists = {day: [TEA, RICE.replace("4.00", price), *others] for day, price in prices.items()}
    load(project.as_metro(), odd + ordinary, price_lists)

    result = ask(project, "anomalies")
    assert [(row[1], row[4]) for row in result.rows] == [
        ("Tea", "same_name/Tea"),
        ("Rice (P-2) on 2024-01-11", "price_outlier/P-2/2024-01-11"),
        ("Mace (P-6)", "price_outlier/P-6/900.00"),
        ("Sale 1", "quantity_outlier/1"),
        ("Sale 2", "repeated_sale/2/3"),
        ("Shop S-2 (S-2), 2024-02-15", "unusual_store_day/S-2/2024-02-15"),
        ("Product P-9", "unknown_key/product/P-9"),
        ("Customer C-9", "unknown_key/customer/C-9"),
    ]
    assert all(check_next for *_, check_next, _ in result.rows)
    assert "of Rice (P-2) to the same customer in Shop S-1 (S-1)" in result.rows[4][2]
    assert result.rows[1][2] == "The price of Rice (P-2) went from 4.00 to 40.00 on 2024-01-11."
    assert result.rows[5][2] == "Shop S-2 (S-2) had 0 sales on 2024-02-15, where about 20 were expected."
    assert "Searched 5,028 sales from 2024-01-01 to 2024-03-03" in result.notes[0]
    assert "Private" not in str((result.rows, result.notes))
    later = ask(project, "anomalies", first_day=on(51))
    assert [row[1] for row in later.rows] == ["Tea", "Mace (P-6)"]


@pytest.mark.system
def test_keeps_the_strongest_findings_and_takes_likeness_without_times_for_chance(project):
    project.as_metro().edit("include/reports/anomalies.yaml", "rows_per_search: 20", "rows_per_search: 2")
    unlisted = [sale(on(day), f"X-{n}") for n in range(1, 6) for day in range(n)]
    daily_pairs = [sale(on(day)) for day in range(20) for _ in range(2)]
    load(project, [*unlisted, *daily_pairs, sale("2999-01-01", "X-1")])
    result = ask(project, "anomalies")
    assert [row[1] for row in result.rows] == ["Product X-5", "Product X-4"]
    assert result.parameters["last_day"] == on(19)
    assert result.notes[1] == "unknown_key: only the 2 strongest of 5 findings are shown."
    assert result.extras[0].rows[-1] == ("unknown_key", 5, 2, 0)

    for right, wrong, message in [
        ("from: anomalies/odd_prices.sql", "from: namesake", "no step namesake. Did you mean namesakes"),
        ("{low_price}", "{low_prize}", "namesakes gives no column low_prize. Did you mean low_price"),
        ("{days}", "{dayz}", "a daily search gives no dayz"),
        ("acknowledged: {}", "acknowledged: {Tea: fine}", "Tea is not of the form kind/key"),
        ("score: copies", "score: null", "give either score or daily"),
    ]:
        project.edit("include/reports/anomalies.yaml", right, wrong)
        with pytest.raises(DeclarationError, match=rf"anomalies\.yaml: analysis.*{message}"):
            ask(project, "anomalies")
        project.edit("include/reports/anomalies.yaml", wrong, right)
    project.edit("include/sql/reports/anomalies/store_days.sql", "store.store_name", "store.name")
    with pytest.raises(DeclarationError, match=r"anomalies/store_days\.sql"):
        ask(project, "anomalies")


@pytest.mark.system
def test_a_search_is_a_step_of_the_select_or_a_file_with_steps_of_its_own(project):
    project.declare("ods_goods", kind="full", key=["id"], columns={"id": "text", "price": "integer"})
    project.export("goods", "id,price", "a,1", "b,5", "c,900")
    project.run()
    texts = {"score": "price", "subject": "{id}", "explanation": "It costs {price}."}
    searches = [{"kind": "dear", "from": "dear"} | texts, {"kind": "cheap", "from": "odd/cheap.sql"} | texts]
    select = "WITH dear AS (SELECT * FROM ods_goods WHERE price > 99) SELECT COUNT(*) AS goods FROM dear"
    declare_report(project, "odd", select, json.dumps({"analysis": {"anomalies": {"searches": searches}}}))
    declare_report(project, "odd/cheap", "WITH goods AS (SELECT * FROM ods_goods) SELECT * FROM goods WHERE price < 2")
    assert lines(ask(project, "odd").rows) == ["dear,c,It costs 900.,,dear/c", "cheap,a,It costs 1.,,cheap/a"]


def test_an_empty_warehouse_gives_notes_and_no_rows(project):
    load(project.as_metro(), [], {MONDAY: []})
    forecast, anomalies = ask(project, "weekend_forecast"), ask(project, "anomalies")
    assert (forecast.rows, forecast.notes) == ([], ("There is no forecast: the period has no data.",))
    assert (anomalies.rows, anomalies.notes) == ([], ("The period has no data.", "Nothing unusual was found."))


@pytest.mark.system
def test_metro_has_two_tomatoes_and_little_else(embedded, metro_data):
    embedded.source = str(metro_data)
    embedded.as_metro().run()
    rows = ask(embedded, "anomalies").rows
    assert [row[:2] for row in rows] == [("same_name", "Tomatoes"), ("repeated_sale", "Sale 935")]
    assert "1.79 (P-1014" in rows[0][2] and "19.40 (P-1088" in rows[0][2]
    forecast = ask(embedded, "weekend_forecast").rows
    assert len(forecast) == 10
    assert lines(row[:3] for row in forecast)[0] == "SP-3,A.G. Edwards Inc.,2018-01-06"


@pytest.mark.system
def test_a_store_that_sells_nothing_for_two_months_is_one_finding_until_it_is_acknowledged(embedded):
    random = np.random.default_rng(3)
    counts = {(f"S-{n}", day): random.poisson(4 - n / 2) for n in range(4) for day in range(180)}
    counts |= {("S-0", day): 0 for day in range(100, 161)} | {("S-0", 99): 4, ("S-0", 161): 4}
    times = ((store, f"{on(day)} 10:{n:02}:00") for (store, day), count in counts.items() for n in range(count))
    load(embedded.as_metro(), [sale(when, store=store) for store, when in times])

    ((*_, explanation, _, name),) = ask(embedded, "anomalies").rows
    assert explanation.startswith("Shop S-0 (S-0) had 0 sales on 2024-04-10 to 2024-06-09, where about 2")
    ((*_, so_far),) = ask(embedded, "anomalies", last_day=on(120)).rows
    assert [so_far, name] == [f"unusual_store_day/S-0/2024-04-10..2024-{end}" for end in ("04-30", "06-09")]

    embedded.edit("include/reports/anomalies.yaml", "acknowledged: {}", f"acknowledged: {{{so_far}: refit}}")
    result = ask(embedded, "anomalies")
    assert (result.rows, result.notes[-1]) == ([], "Nothing new was found.")
    assert ("unusual_store_day", 1, 0, 1) in result.extras[0].rows


def test_one_huge_sale_is_a_finding_that_can_be_acknowledged_and_does_not_move_the_forecast(embedded):
    usual = [sale(on(5 + 7 * week), id, 9 + week % 3) for week in range(12) for id in ("P-1", "P-2")]
    load(embedded.as_metro(), [sale(on(76), quantity=500), *usual, sale(on(85))])

    rice, tea = ask(embedded, "weekend_forecast").rows
    assert (rice[1], rice[3], tea[1]) == ("Paddy Ltd", 40, "Leaf Ltd")
    assert 25 <= tea[3] <= 25.5 and 27.5 <= tea[5] <= 32.5
    assert [row[4] for row in ask(embedded, "anomalies").rows] == ["quantity_outlier/1"]
    embedded.edit("include/reports/anomalies.yaml", "acknowledged: {}", "acknowledged: {quantity_outlier/1: a hotel}")
    assert ask(embedded, "anomalies").rows == []


def test_the_backtest_is_the_forecast_that_would_have_been_made_at_the_time():
    history = np.random.default_rng(1).gamma(3, 50, (30, 5)) * np.linspace(1, 3, 30)[:, None]
    whole = forecast(history, 0.8)
    for period in range(1, 30):
        then = forecast(history[:period], 0.8)
        for name in ("value", "low", "high", "mean", "last"):
            assert (getattr(then, name)[-1] == getattr(whole, name)[period]).all()


@pytest.mark.parametrize(
    ("weekdays", "first"),
    [({5, 6}, "2024-01-06 to 2024-01-07"), ({4}, "2024-01-05"), ({4, 6}, "2024-01-05 to 2024-01-07")],
)
def test_a_weekend_is_the_shortest_stretch_that_holds_its_days(weekdays, first):
    weekend = Weekend.of(weekdays)
    assert [weekend.spelled(start) for start in weekend.whole_between(on(0), on(11))] == [first]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({("A", 60): 0, ("A", 61): 0, ("A", 62): 0}, [("A", "2024-03-01 to 2024-03-03")]),
        ({(store, 60): 0 for store in "ABCDEFGH"}, [("All", "2024-03-01")]),
        ({("A", day): 9 for day in range(30, 44)}, [("A", "2024-01-31 to 2024-02-13")]),
        ({("A", day): 0 for day in range(25, 70)}, [("A", "2024-01-26 to 2024-03-10")]),
        ({(store, day): 40 for store in "ABCDEFGH" for day in range(50, 60)}, [("All", "2024-02-20 to 2024-02-29")]),
        ({("A", 69): 3}, []),
        ({("A", day): 0 for day in range(6, 70, 7)} | {("B", day): 0 for day in range(20)}, []),
    ],
    ids=[
        "a closure is one finding",
        "so is a holiday",
        "a slow fortnight",
        "closed for good",
        "a rush everywhere",
        "the last day is unfinished",
        "shut on Sundays, or new",
    ],
)
def test_unusual_days(changes, expected):
    counts = {(store, day): 20 for store in "ABCDEFGH" for day in range(70)} | changes
    records = [{"id": store, "day": on(day), "n": n} for (store, day), n in counts.items() if n]
    found = unusual_days(records, DailyCounts(id="id", name="id", day="day", count="n"))
    assert [(record["id"], record["days"]) for record in found] == expected


def test_chance_alone_makes_next_to_no_runs():
    random, fields = np.random.default_rng(5), DailyCounts(id="id", name="id", day="day", count="n")
    means = {store: (0.5, 3, 30, 300)[store % 4] for store in range(20)}
    counts = {store: random.poisson(mean * random.gamma(25, 1 / 25, 365)) for store, mean in means.items()}
    records = [{"id": id, "day": on(day), "n": n} for id, days in counts.items() for day, n in enumerate(days) if n]
    assert [found["days"] for found in unusual_days(records, fields) if " to " in found["days"]] == []
