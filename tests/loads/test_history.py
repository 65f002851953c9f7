"""Zippers and snapshots: given reads, expected history."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from meshmart.core.errors import BlockedError, MeshmartError
from tests.support.shops import GOODS, GOODS_HEADER, VERSIONS, declare_goods

DAYS = ["2024-12-20", "2024-12-21", "2024-12-22"]
OPEN = "9999-12-31"
OTHER = "z,other,1.00"


def export_days(project, *days):
    for day, lines in zip(DAYS, days, strict=False):
        project.export(f"goods/{day}", GOODS_HEADER, *lines)


def export_classic_days(project):
    first = {f"00{n}": "listed" for n in range(1, 5)}
    second = first | {"001": "sold", "005": "listed", "006": "listed"}
    third = second | {"003": "sold", "006": "sold", "007": "listed", "008": "listed"}
    export_days(project, *([f"{key},{name},1.00" for key, name in day.items()] for day in (first, second, third)))


def versions(project):
    return [line for line in project.lines(VERSIONS) if not line.startswith("z,")]


@pytest.mark.system
def test_a_snapshot_keeps_every_day_and_a_zipper_only_the_changes(project):
    declare_goods(project)
    project.declare("ods_copies", kind="snapshot", source="goods", key=["id"], columns=GOODS)
    project.declare("ods_latest", kind="full", source="goods", key=["id"], columns=GOODS)
    export_classic_days(project)
    counts = []
    for day in DAYS:
        project.run(day)
        counts.append([project.count(table) for table in ("ods_copies", "dw_goods", "ods_goods", "ods_latest")])
    assert counts == [[4, 4, 4, 4], [10, 7, 7, 6], [18, 11, 11, 8]]
    assert versions(project)[:2] == ["001,listed,2024-12-20,2024-12-20", f"001,sold,2024-12-21,{OPEN}"]
    for day in DAYS:
        as_of = f"SELECT id, name FROM dw_goods WHERE start_date <= '{day}' AND end_date >= '{day}' ORDER BY id"
        assert project.lines(as_of) == project.lines(f"SELECT id, name FROM ods_copies WHERE dt = '{day}' ORDER BY id")


def test_days_out_of_order_repeated_or_at_once_give_the_rows_of_days_in_order(project, new_warehouse):
    declare_goods(project)
    project.declare("ods_copies", kind="snapshot", source="goods", key=["id"], columns=GOODS)
    project.declare("ods_latest", kind="full", source="goods", key=["id"], columns=GOODS)
    export_classic_days(project)
    project.run()
    in_order = project.rows()

    project.warehouse = new_warehouse()
    for at in (0, 2, 1):
        project.run(DAYS[at])
    project.run(DAYS[0], full_refresh=True)
    assert project.rows() == in_order

    project.warehouse = new_warehouse()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(project.run, reversed(DAYS)))
    assert project.rows() == in_order


def test_a_value_that_comes_back_is_a_third_version_and_an_absence_is_a_gap(project):
    declare_goods(project)
    export_days(project, ["1,A,1", "2,A,1"], ["1,B,1"], ["1,A,1", "2,A,1"])
    project.run()
    assert versions(project) == [
        "1,A,2024-12-20,2024-12-20",
        "1,B,2024-12-21,2024-12-21",
        f"1,A,2024-12-22,{OPEN}",
        "2,A,2024-12-20,2024-12-20",
        f"2,A,2024-12-22,{OPEN}",
    ]


def test_null_empty_letter_case_and_trailing_blanks_all_differ(project):
    declare_goods(project)
    export_days(project, ["1,,1", "2,,1", "3,tea,1", "4,tea,1"], ["1,x,1", '2,"",1', "3,Tea,1", "4,tea ,1"])
    project.run()
    names = [name for (name,) in project.query("SELECT name FROM dw_goods ORDER BY id, valid_from")]
    assert names == [None, "x", None, "", "tea", "Tea", "tea", "tea "]


def test_keys_that_differ_in_case_or_blanks_are_different_keys(project):
    declare_goods(project)
    export_days(project, ["a,1,1", "A,2,1", "a ,3,1"], ["a,1,1", "A,9,1", "a ,3,1"])
    project.run(DAYS[0])
    project.run(DAYS[1])
    assert project.query("SELECT id, name FROM dw_goods ORDER BY name") == [
        ("a", "1"),
        ("A", "2"),
        ("a ", "3"),
        ("A", "9"),
    ]


@pytest.mark.quick_on_mariadb
@pytest.mark.also_on_spark
def test_a_duplicated_key_is_quarantined_and_its_history_untouched_in_any_order(project):
    declare_goods(project)
    export_days(project, ["1,A,1", OTHER], ["1,B,1", OTHER], ["1,C,1", "1,D,1", OTHER, OTHER])
    for at in (0, 2, 1):
        project.run(DAYS[at])
    assert versions(project) == ["1,A,2024-12-20,2024-12-20", f"1,B,2024-12-21,{OPEN}"]
    assert project.lines("SELECT row_key, reasons FROM meta_quarantine") == ["1,key (id) is unique"] * 2
    assert project.lines(
        "SELECT rows_bad FROM meta_check WHERE check_name LIKE '%exact copy%' AND status = 'failed'"
    ) == ["1"]

    project.export(f"goods/{DAYS[2]}", GOODS_HEADER, "1,C,1", OTHER)
    project.run()
    assert versions(project)[-1] == f"1,C,2024-12-22,{OPEN}"
    assert project.count("meta_quarantine") == 0


def test_an_unreadable_row_or_line_does_not_close_its_key(embedded):
    declare_goods(embedded)
    export_days(embedded, ["a,A,1", "b,B,1", "c,C,1"], ["a,A,1.005", "b,B,oh,dear", "c,C,1"])
    embedded.run()
    assert versions(embedded) == [f"{key},{key.upper()},2024-12-20,{OPEN}" for key in "abc"]
    assert embedded.query("SELECT reasons FROM meta_quarantine ORDER BY reasons") == [
        ("line 3: expected 3 fields, found 4",),
        ("price is a valid decimal(8,2)",),
    ]


@pytest.mark.system
@pytest.mark.parametrize("kind", ["zipper", "incremental", "snapshot", "full"])
def test_an_empty_or_shrunken_read_changes_nothing_until_it_is_accepted(project, kind):
    declare_goods(project, kind)
    project.export("goods", GOODS_HEADER, "1,A,1", "2,A,1", "3,A,1", "4,A,1")
    project.run()
    before = project.rows()
    for lines in ([], ["1,A,1"]):
        project.export("goods", GOODS_HEADER, *lines)
        with pytest.raises(BlockedError, match="--accept ods_goods"):
            project.run()
        assert project.rows() == before
    project.run(accept=["ods_goods"])
    assert project.count("ods_goods_current" if kind in ("zipper", "incremental") else "ods_goods") == 1
    assert not any(outcome.changed for outcome in project.run().values())


def test_an_empty_day_is_refused_also_when_it_is_loaded_before_the_day_it_follows(embedded):
    declare_goods(embedded)
    export_days(embedded, ["1,A,1"], [], ["1,A,1"])
    embedded.run(DAYS[1])
    embedded.run(DAYS[2])
    with pytest.raises(BlockedError, match="empty"):
        embedded.run(DAYS[1])
    with pytest.raises(BlockedError, match="missing"):
        embedded.run()
    embedded.run(DAYS[0])
    assert versions(embedded) == [f"1,A,2024-12-20,{OPEN}"]


def test_a_discarded_day_moves_its_change_to_the_next_and_stays_out_until_its_file_changes(project):
    declare_goods(project)
    export_days(project, ["1,A,1"], ["1,B,1"], ["1,B,1"])
    project.run()
    project.discard(DAYS[1])
    project.run()
    assert versions(project) == ["1,A,2024-12-20,2024-12-21", f"1,B,2024-12-22,{OPEN}"]
    assert project.differences() == {}

    project.export(f"goods/{DAYS[1]}", GOODS_HEADER, "1,C,1")
    project.run()
    assert versions(project) == ["1,A,2024-12-20,2024-12-20", "1,C,2024-12-21,2024-12-21", f"1,B,2024-12-22,{OPEN}"]


def test_a_discarded_snapshot_leaves_its_mart_and_a_full_copy_cannot_be_discarded(project):
    declare_goods(project, "snapshot")
    project.declare("ods_latest", kind="full", source="goods", columns=GOODS)
    project.declare(
        "dm_range", "SELECT dt, COUNT(*) AS goods FROM ods_goods GROUP BY dt", kind="mart", date_column="dt"
    )
    export_classic_days(project)
    project.run()
    project.discard(DAYS[1])
    project.run()
    assert project.lines("SELECT dt, goods FROM dm_range ORDER BY dt") == ["2024-12-20,4", "2024-12-22,8"]
    with pytest.raises(MeshmartError, match="keeps no earlier copy"):
        project.discard(DAYS[2], "ods_latest")


def test_a_restored_backup_is_spliced_in_with_as_of(project):
    declare_goods(project)
    for day, name in ((DAYS[2], "C"), (DAYS[0], "A"), (DAYS[1], "B")):
        project.export("goods", GOODS_HEADER, f"1,{name},1")
        project.run(as_of=day)
    assert versions(project) == ["1,A,2024-12-20,2024-12-20", "1,B,2024-12-21,2024-12-21", f"1,C,2024-12-22,{OPEN}"]


def test_several_changes_in_a_day_leave_one_version_at_its_close(project, set_time):
    declare_goods(project)
    for time, name in (("20 09:00", "A"), ("21 09:00", "B"), ("21 11:00", "B"), ("21 13:00", "C"), ("21 15:00", "D")):
        set_time(f"2024-12-{time}")
        project.export("goods", GOODS_HEADER, f"1,{name},1")
        project.run()
    assert project.lines("SELECT name, valid_from FROM dw_goods ORDER BY valid_from") == [
        "A,2024-12-20 00:00:00",
        "B,2024-12-21 00:00:00",
        "C,2024-12-21 11:00:00",
        "D,2024-12-21 13:00:00",
    ]
    assert project.lines("SELECT name FROM dw_goods WHERE start_date <= '2024-12-21' AND end_date >= '2024-12-21'") == [
        "D"
    ]


def test_the_midnight_run_stamps_the_day_just_ended_and_a_backfill_never_does(embedded, set_time):
    embedded.settings(timezone="Pacific/Auckland")
    declare_goods(embedded, "snapshot")
    embedded.export("goods", GOODS_HEADER, "1,A,1")
    midnight = datetime(2024, 12, 20, 11, tzinfo=UTC)
    set_time("2024-12-20 11:02")
    embedded.run(fired_at=midnight)
    assert embedded.lines("SELECT dt FROM ods_goods") == ["2024-12-20"]
    set_time("2024-12-20 11:16")
    embedded.run(fired_at=midnight)
    outcome = embedded.run("2024-12-18", "2024-12-20")["ods_goods"]
    assert embedded.lines("SELECT dt FROM ods_goods ORDER BY dt") == ["2024-12-20", "2024-12-21"]
    assert "no snapshot can be had for 2024-12-18, 2024-12-19" in outcome.note


def test_composite_keys_and_ignored_columns(project):
    columns = {"store": "integer", "goods": "text", "price": "decimal(8,2)", "views": "integer"}
    project.declare("ods_shelf", kind="zipper", key=["store", "goods"], ignore=["views"], columns=columns)
    for day, lines in zip(DAYS, (["1,a,5,0", "2,a,5,0"], ["1,a,5,7", "2,a,6,7"], ["1,a,5,9", "2,a,6,7"]), strict=True):
        project.export(f"shelf/{day}", ",".join(columns), *lines)
        project.run()
    assert project.lines("SELECT store, price, views, start_date FROM dw_shelf ORDER BY store, valid_from") == [
        "1,5.00,9,2024-12-20",
        "2,5.00,0,2024-12-20",
        "2,6.00,7,2024-12-21",
    ]

    project.edit("include/tables/ods_shelf.yaml", "ignore:", "track:")
    project.run()
    assert project.lines("SELECT store, views FROM dw_shelf ORDER BY store, valid_from") == [
        "1,0",
        "1,7",
        "1,9",
        "2,0",
        "2,7",
    ]


def test_a_surrogate_key_follows_from_the_key_and_valid_from_alone(project):
    declare_goods(project)
    export_days(project, ["001,A,1"])
    project.run()
    # printf '3:001|1734652800000000' | md5sum
    assert project.query("SELECT goods_key FROM dw_goods") == [(0xE1BB0D77A0BAF44,)]


def test_snapshots_are_kept_for_ever_unless_keep_days_is_declared(project):
    declare_goods(project, "snapshot", keep_days=2)
    export_classic_days(project)
    for at in (0, 2, 1, 0):
        project.run(DAYS[at])
    assert project.lines("SELECT DISTINCT dt FROM ods_goods ORDER BY dt") == DAYS[1:]


def test_a_blocked_day_stays_blocked_when_a_later_day_has_quarantined_some_of_its_keys(embedded):
    declare_goods(embedded, "snapshot")
    export_days(embedded, *([f"{n},A,{'x' if n < bad else 1}" for n in range(20)] for bad in (11, 5)))
    for _ in range(2):
        with pytest.raises(BlockedError, match="11 of 20 rows are bad"):
            embedded.run()
    assert embedded.lines("SELECT DISTINCT dt FROM ods_goods") == [DAYS[1]]


def test_a_run_that_lands_a_change_does_not_say_that_nothing_changed(embedded):
    declare_goods(embedded)
    for day, price in ((1, 2), (2, 2), (3, 5)):
        embedded.export(f"goods/2024-03-0{day}", GOODS_HEADER, f"g,tea,{price}")
    outcome = embedded.run()["ods_goods"]
    assert (outcome.rows_out, outcome.note) == (2, "")
