"""A zipper that starts with the versions of another warehouse. The truth is a list of timed changes."""

import random
from datetime import datetime, timedelta
from itertools import pairwise

import pytest

from meshmart.core.errors import BlockedError, DeclarationError
from meshmart.operations.verify import account_for
from tests.support.shops import GOODS, GOODS_HEADER, SALES, SALES_HEADER, declare_shop

OLD = GOODS | {"began": "timestamp", "ended": "timestamp"}
OLD_HEADER = ",".join(OLD)
IMPORT = {"table": "ods_old", "from": "began", "before": "ended"}
VERSIONS = "SELECT id, price, valid_from, valid_to FROM dw_goods WHERE goods_key >= 0 ORDER BY id, valid_from"
PRICED = "SELECT sale_id, price, is_assumed + 0 FROM dw_sales ORDER BY sale_id"
END, TICK = datetime(9999, 12, 31), timedelta(microseconds=1)


def declare(project, imported=IMPORT, old=OLD, **goods):
    declare_shop(project, {"import": imported, "max_shrink": 1} | goods, {"columns": SALES | {"sold_at": "timestamp"}})
    project.declare("ods_old", kind="full", columns=old, max_shrink=1)


def versions(project):
    return [(id, int(price), start, end) for id, price, start, end in project.query(VERSIONS)]


@pytest.mark.parametrize("seed", [1, pytest.param(0, marks=pytest.mark.system)])
def test_versions_and_sales_follow_the_imported_times_to_the_microsecond(project, seed):
    chance, old, prices = random.Random(seed), [], iter(range(1, 99))
    for id in "abcd":
        times = sorted(datetime(2020, 1, 1) + TICK * (2 * chance.randrange(10**13) + 1) for _ in range(4))
        periods = [*pairwise(times), (times[-1], END)]
        old += [(id, next(prices), *period) for period in periods if period[1] == END or chance.random() < 0.8]
    last = {id: price for id, price, _, end in old if end == END}
    sales = [(id, start + shift, price) for id, price, start, end in old for shift in (TICK * 0, TICK)]
    sales += [(id, end - TICK, price) for id, price, _, end in old if end != END]
    declare(project)
    project.export("sales", SALES_HEADER, *(f"{at},{id},{time},1" for at, (id, time, _) in enumerate(sales)))
    lines = [f"{id},tea,{price},{start},{'' if end == END else end}" for id, price, start, end in old]
    project.export("old", OLD_HEADER, *chance.sample(lines, len(lines)))
    # a stays, b has changed when meshmart first looks, c is gone by then, and d changes later.
    days = {1: {"a": last["a"], "b": 100, "d": last["d"]}, 3: {"a": last["a"], "b": 100, "d": 200}}
    for day in (3, 1) if seed else (1, 3):
        project.export(f"goods/2024-03-0{day}", GOODS_HEADER, *(f"{id},tea,{at}" for id, at in days[day].items()))
        project.run()
    first, third = datetime(2024, 3, 1), datetime(2024, 3, 3)
    ends = {"a": END, "b": first, "c": first, "d": third}
    expected = [(id, price, start, ends[id] if end == END else end) for id, price, start, end in old]
    expected += [("b", 100, first, END), ("d", 200, third, END)]
    assert versions(project) == sorted(expected, key=lambda version: (version[0], version[2]))
    assert [int(price) for _, price, _ in project.query(PRICED)] == [price for *_, price in sales]
    assert project.differences() == {} and not account_for(project.context(), "dw_sales").problem


def test_an_import_repairs_earlier_sales_and_so_does_a_correction_of_it(project):
    declare(project, None)
    project.export("goods/2024-03-01", GOODS_HEADER, "g,tea,3", "h,jam,9")
    project.export("sales", SALES_HEADER, "1,g,2021-06-01 12:00:00,1", "2,g,2023-06-01 12:00:00,1")
    project.export("old", OLD_HEADER, "g,tea,1,,2022-01-01", "g,tea,2,2022-01-01,", "h,jam,9,2023-01-01,")
    project.run()
    assert project.lines(PRICED) == ["1,3.00,1", "2,3.00,1"]
    declare(project)
    project.run()
    # The second was sold after the last thing that the old warehouse wrote down, and before a price that it never saw.
    assert project.lines(PRICED) == ["1,1.00,0", "2,2.00,1"]
    project.export("old", OLD_HEADER, "g,tea,4,,2022-01-01", "g,tea,2,2022-01-01,", "h,jam,9,2023-07-01,")
    project.run()
    assert project.lines(PRICED) == ["1,4.00,0", "2,2.00,0"]
    assert project.differences() == {}


@pytest.mark.system
def test_last_days_in_the_shops_zone_and_versions_from_after_the_first_read(embedded):
    embedded.settings(timezone="Asia/Tokyo")
    declare(
        embedded, {"table": "ods_old", "from": "began", "through": "ended"}, OLD | {"began": "date", "ended": "date"}
    )
    embedded.export("sales", SALES_HEADER, "1,g,2024-03-01 12:00:00,1")
    embedded.export("goods/2024-03-01", GOODS_HEADER, "g,tea,2")
    lines = "g,tea,1,2020-01-01,2020-01-31", "g,tea,2,2020-02-01,2024-03-04", "g,tea,7,2024-03-05,9999-12-31"
    embedded.export("old", OLD_HEADER, *lines)
    assert "1 imported versions are left out" in embedded.run()["dw_goods"].note
    changed = datetime(2020, 1, 31, 15)
    assert versions(embedded) == [("g", 1, datetime(2019, 12, 31, 15), changed), ("g", 2, changed, END)]


@pytest.mark.system
def test_a_key_that_the_old_warehouse_spelled_otherwise_is_the_same_key(project):
    declare(project, collations={"id": "utf8mb4_general_ci"})
    project.export("sales", SALES_HEADER, "1,g,2021-06-01 12:00:00,1")
    project.export("old", OLD_HEADER, "G,tea,1,2020-01-01,2022-01-01", "G,tea,2,2022-01-01,")
    for day in (1, 2):
        project.export(f"goods/2024-03-0{day}", GOODS_HEADER, f"g,tea,{day + 2}")
        project.run()
    found = versions(project)
    assert [price for _, price, *_ in found] == [1, 2, 3, 4] and [end for *_, end in found].count(END) == 1
    assert project.lines(PRICED) == ["1,1.00,0"] and project.differences() == {}


def test_overlapping_versions_block(embedded):
    declare(embedded)
    embedded.export("sales", SALES_HEADER, "1,g,2021-06-01 12:00:00,1")
    embedded.export("goods/2024-03-01", GOODS_HEADER, "g,tea,2")
    embedded.export("old", OLD_HEADER, "g,tea,1,2020-01-01,2022-01-02", "g,tea,2,2022-01-01,")
    with pytest.raises(BlockedError, match="1 rows of ods_old"):
        embedded.run()


@pytest.mark.system
def test_forgetting_a_person_reaches_the_imported_versions(project):
    personal = {"name": {"type": "text", "personal": True}}
    declare(project, old=OLD | personal, columns=GOODS | personal)
    project.export("sales", SALES_HEADER, "1,g,2021-06-01 12:00:00,1")
    project.export("goods/2024-03-01", GOODS_HEADER, "g,Ann Lee,2")
    project.export("old", OLD_HEADER, "g,Ann Roe,1,2020-01-01,2022-01-01", "g,Ann Lee,2,2022-01-01,")
    project.run()
    assert "imported history, ods_old" in project.command("forget", "ods_goods", "g").stderr
    project.run(full_refresh=True)
    assert "Ann" not in repr(project.rows()) and len(versions(project)) == 2


@pytest.mark.parametrize(
    ("imported", "old", "message"),
    [
        (IMPORT | {"table": "ods_sales"}, OLD, "not a table of kind full"),
        (IMPORT | {"from": "name"}, OLD, "no date or timestamp name"),
        (IMPORT, OLD | {"price": "decimal(8,3)"}, "price differs"),
        (IMPORT, {name: type for name, type in OLD.items() if name != "price"}, "no column price.*import.lacks"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(embedded, imported, old, message):
    declare(embedded, imported, old)
    with pytest.raises(DeclarationError, match=message):
        embedded.context()
