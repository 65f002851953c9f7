"""The forecast and the anomalies: the shipped reports, over given rows."""

from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pytest

from meshmart.core.errors import DeclarationError
from meshmart.project.mining import DailyCounts
from meshmart.reports import answer
from meshmart.reports.mining.daily_counts import unusual_days
from meshmart.reports.mining.smoothing import smooth
from meshmart.reports.mining.weekends import Weekend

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
    assert lines(row[:4] + row[6:] for row in result.rows) == [
        "SP-1,Leaf Ltd,2024-02-25,100.00,12,0,0",
        "SP-2,Paddy Ltd,2024-02-25,6.00,3,0,0",
    ]
    assert all(isinstance(low, Decimal) and 0 <= low < value < high for *_, value, low, high, _, _, _ in result.rows)
    assert "2024-02-25 to 2024-02-26, from the 6 whole weekends" in result.notes[0]
    assert result.notes[1].startswith("2024-02-18 to 2024-02-19 is left out")
    assert result.notes[2] == "On the weekends used: 16 sales, 0 assumed sales, 1 placeholder sales."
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
    assert [(kind, subject) for kind, subject, _ in result.rows] == [
        ("same_name", "Tea"),
        ("price_outlier", "P-2 on 2024-01-11"),
        ("price_outlier", "P-6"),
        ("quantity_outlier", "Sale 1"),
        ("repeated_sale", "Sale 2"),
        ("unusual_store_day", "S-2 on 2024-02-15"),
        ("unknown_key", "Product P-9"),
        ("unknown_key", "Customer C-9"),
    ]
    assert result.rows[1][2] == "The price of Rice (P-2) went from 4.00 to 40.00 on 2024-01-11."
    assert result.rows[5][2] == "Shop S-2 (S-2) had 0 sales on 2024-02-15, where about 20 were expected."
    assert "Searched 5,028 sales from 2024-01-01 to 2024-03-03" in result.notes[0]
    assert "Private" not in str((result.rows, result.notes))
    later = ask(project, "anomalies", first_day=on(51))
    assert [subject for _, subject, _ in later.rows] == ["Tea", "P-6"]


@pytest.mark.system
def test_keeps_the_strongest_findings_and_takes_likeness_without_times_for_chance(project):
    project.as_metro().edit("include/reports/anomalies.yaml", "rows_per_search: 20", "rows_per_search: 2")
    unlisted = [sale(on(day), f"X-{n}") for n in range(1, 6) for day in range(n)]
    daily_pairs = [sale(on(day)) for day in range(20) for _ in range(2)]
    load(project, [*unlisted, *daily_pairs, sale("2999-01-01", "X-1")])
    result = ask(project, "anomalies")
    assert [subject for _, subject, _ in result.rows] == ["Product X-5", "Product X-4"]
    assert result.parameters["last_day"] == on(19)
    assert result.notes[1:] == ("unknown_key: only the 2 strongest of 5 findings are shown.",)
    assert result.extras[0].rows[-1] == ("unknown_key", 5, 2)

    for right, wrong, message in [
        ("from: namesakes", "from: namesake", "no step namesake. Did you mean namesakes"),
        ("{low_price}", "{low_prize}", "namesakes gives no column low_prize. Did you mean low_price"),
        ("{days}", "{dayz}", "a daily search gives no dayz"),
        ("score: copies", "score: null", "give either score or daily"),
    ]:
        project.edit("include/reports/anomalies.yaml", right, wrong)
        with pytest.raises(DeclarationError, match=rf"anomalies\.yaml: analysis.*{message}"):
            ask(project, "anomalies")
        project.edit("include/reports/anomalies.yaml", wrong, right)


@pytest.mark.system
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
    assert lines(row[:4] for row in forecast)[0] == "SP-3,A.G. Edwards Inc.,2018-01-06,512.82"


def test_the_backtest_is_the_forecast_that_would_have_been_made_at_the_time():
    history = np.random.default_rng(1).gamma(3, 50, (30, 5)) * np.linspace(1, 3, 30)[:, None]
    whole = smooth(history, 0.8)
    for period in range(1, 30):
        then = smooth(history[:period], 0.8)
        for name in ("value", "low", "high", "mean", "last"):
            assert (getattr(then, name)[-1] == getattr(whole, name)[period]).all()


def test_the_forecast_follows_a_lasting_change_of_level():
    assert smooth(np.array([[100.0]] * 20 + [[300.0]] * 6), 0.8).value[-1] == [300]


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
        ({("A", 69): 3}, []),
        ({("A", day): 0 for day in range(6, 70, 7)} | {("B", day): 0 for day in range(20)}, []),
    ],
    ids=["a closure is one finding", "so is a holiday", "the last day is unfinished", "shut on Sundays, or new"],
)
def test_unusual_days(changes, expected):
    counts = {(store, day): 20 for store in "ABCDEFGH" for day in range(70)} | changes
    records = [{"id": store, "day": on(day), "n": n} for (store, day), n in counts.items() if n]
    found = unusual_days(records, DailyCounts(id="id", name="id", day="day", count="n"))
    assert [(record["id"], record["days"]) for record in found] == expected
