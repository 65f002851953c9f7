"""Random shop histories, loaded in any order, give the rows of a plain model that takes the days in order."""

import random
import tempfile
from collections import defaultdict
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.support.projects import Project
from tests.support.shops import GOODS, GOODS_HEADER, SALES_HEADER, declare_goods, declare_shop

DAYS = [date(2024, 3, 1) + timedelta(n) for n in range(5)]
VOID_DAYS = 1
TWICE, UNREADABLE, NEGATIVE = "twice", "unreadable", -1

# A key that a day's dictionary lacks is absent from that day's export.
prices = st.dictionaries(st.sampled_from("abc"), st.sampled_from([1, 1, 2, 2, 3, NEGATIVE, TWICE, UNREADABLE]))
sale = st.tuples(st.sampled_from("abcd"), st.sampled_from(DAYS), st.sampled_from([1, 2, None]))
sales = st.dictionaries(st.integers(1, 5), st.one_of(sale, sale, sale, st.sampled_from([TWICE, UNREADABLE])))
load = st.tuples(st.sampled_from(["load", "load", "whole", "ods_goods", "ods_sales"]), st.sampled_from(DAYS))


def goods_lines(day):
    spelled = {TWICE: [7, 8], UNREADABLE: ["x"]}
    return ["z,other,1", *(f"{key},n,{one}" for key, price in day.items() for one in spelled.get(price, [price]))]


def sales_lines(day):
    spelled = {TWICE: [("a", DAYS[0], 7), ("a", DAYS[0], 8)], UNREADABLE: [("a", DAYS[0], "x")]}
    rows = [(key, *one) for key, row in day.items() for one in spelled.get(row, [row])]
    return [f"0,z,{DAYS[0]},1", *(f"{key},{goods},{sold},{quantity or ''}" for key, goods, sold, quantity in rows)]


def model_versions(reads):
    """For each key, [price, first day, last day or None]."""
    history = defaultdict(list)
    for day, read in sorted(reads.items()):
        for key in "abcz":
            price, versions = (read | {"z": 1}).get(key), history[key]
            current = versions[-1] if versions and versions[-1][2] is None else None
            if price in (TWICE, UNREADABLE, NEGATIVE) or (current and current[0] == price):
                continue
            if current:
                current[2] = day - timedelta(1)
            if price:
                versions.append([price, day, None])
    return history


def model_facts(reads, history):
    """A key's fact is its row in the source or, if that is gone, the last one that was purged."""
    standing, purged = {}, {}
    for day, read in sorted(reads.items()):
        read = read | {0: ("z", DAYS[0], 1)}
        for key in standing.keys() - read.keys():
            if (day - (row := standing.pop(key))[1]).days > VOID_DAYS:
                purged[key] = row
        standing |= {key: row for key, row in read.items() if row not in (TWICE, UNREADABLE)}
    facts = []
    for key, (goods, sold, quantity) in sorted((purged | standing).items()):
        if quantity is None:
            continue
        begun = [version for version in history[goods] if version[1] <= sold]
        version = (begun[-1:] or history[goods][:1] or [None])[0]
        total = Decimal(quantity * version[0]) if version else None
        facts.append((key, sold, total, version and version[1], bool(version and not begun), key not in standing))
    return facts


@pytest.mark.system
def test_any_order_of_loads_reruns_and_discards_gives_the_rows_of_the_model(new_warehouse):
    @settings(max_examples=6, phases=[Phase.generate])
    @given(
        st.lists(st.tuples(prices, sales), min_size=len(DAYS), max_size=len(DAYS)),
        st.permutations(DAYS),
        st.lists(load, max_size=4),
        st.randoms(use_true_random=False),
    )
    def check(days, order, extras, chance):
        with tempfile.TemporaryDirectory() as folder:
            project = Project(Path(folder), new_warehouse())
            not_negative = {
                "expect": "column_values_to_be_between",
                "column": "price",
                "min_value": 0,
                "else": "quarantine",
            }
            declare_shop(
                project,
                goods={"max_shrink": 1, "checks": [not_negative]},
                sales={"max_shrink": 1},
                fact={
                    "void_days": VOID_DAYS,
                    "outages": dict.fromkeys(DAYS, "purged"),
                    "columns": {"quantity": {"required": True}},
                },
            )
            reads = {"ods_goods": {}, "ods_sales": {}}
            for day, (goods_of_day, sales_of_day) in zip(DAYS, days, strict=True):
                project.export(f"goods/{day}", GOODS_HEADER, *goods_lines(goods_of_day))
                project.export(f"sales/{day}", SALES_HEADER, *sales_lines(sales_of_day))
                reads["ods_goods"][day], reads["ods_sales"][day] = goods_of_day, sales_of_day
            actions, loaded = [("load", day) for day in order] + extras, set()
            chance.shuffle(actions)
            for action, day in actions:
                if action in reads and day in loaded and day in reads[action]:
                    project.discard(str(day), action)
                    del reads[action][day]
                else:
                    project.run(day, full_refresh=action == "whole", accept=["dw_sales"])
                    loaded.add(day)
            project.run(accept=["dw_sales"])

            history = model_versions(reads["ods_goods"])
            assert project.query(
                "SELECT id, price, start_date, end_date FROM dw_goods WHERE goods_key > 0 ORDER BY id, valid_from"
            ) == [(key, price, first, last or date.max) for key in "abcz" for price, first, last in history[key]]
            facts = model_facts(reads["ods_sales"], history)
            assert facts == project.query(
                """SELECT sale_id, sale_date, total, CASE WHEN goods_key <> -1 THEN start_date END,
                          is_assumed, is_archived
                   FROM dw_sales JOIN dw_goods USING (goods_key) ORDER BY sale_id"""
            )
            totals = {sold: [fact[2] for fact in facts if fact[1] == sold and fact[2]] for _, sold, *_ in facts}
            revenue = [(sold, sum(amounts) if amounts else None) for sold, amounts in sorted(totals.items())]
            assert project.query("SELECT sale_date, revenue FROM dm_revenue ORDER BY sale_date") == revenue

    check()


def test_versions_start_when_a_row_by_row_reading_of_the_time_rules_says(embedded, set_time):
    """Each of 2,000 keys has its own random prices and modification times over the same reads."""
    chance, start = random.Random(7), datetime(2024, 3, 1)
    stamps = [start + timedelta(hours=hours) for hours in (6, 9, 30, 33, 36, 80)]
    declare_goods(embedded, columns=GOODS | {"changed": "timestamp"}, modified_at="changed", max_shrink=1)
    expected, last_row, last_start = [], {}, {}
    for previous, stamp in zip([datetime.min, *stamps], stamps, strict=False):
        lines = []
        for key in range(2000):
            row = (
                (chance.randint(1, 3), start + timedelta(hours=3 * chance.randint(-1, 14)))
                if chance.random() < 0.9
                else None
            )
            before, last_row[key] = last_row.get(key), row
            lines += [f"{key},n,{row[0]},{row[1]}"] if row else []
            if (row and row[0]) == (before and before[0]):
                continue
            begins = max(datetime.combine(stamp, time()), previous)
            if row and row[1] != (before and before[1]) and last_start.get(key, datetime.min) < row[1] <= stamp:
                begins = row[1]
            last_start[key] = max(begins, last_start.get(key, datetime.min) + timedelta(microseconds=1))
            expected += [(str(key), last_start[key], row[0])] if row else []
        embedded.export("goods", f"{GOODS_HEADER},changed", *lines)
        set_time(str(stamp))
        embedded.run()
    assert embedded.query("SELECT id, valid_from, price FROM dw_goods ORDER BY id, valid_from") == sorted(expected)
