"""Tables in which no columns identify a row. The truth is the source's own rows, with their repeats."""

import random
from collections import Counter

import pytest

from meshmart.core.errors import DeclarationError, SourceError
from meshmart.operations.verify import account_for
from tests.support.mariadb_server import execute

TILL = {"sold_on": "date", "item": "text", "quantity": "integer", "buyer": {"type": "text", "personal": True}}
HEADER = ",".join(TILL)
SOLD = "SELECT sold_on, item, quantity, buyer FROM dw_till"


def declare_till(project, fact=None, **fields):
    project.declare("ods_till", **{"kind": "incremental", "keyless": True, "columns": TILL, "max_shrink": 1} | fields)
    stream = "SELECT row_key, sold_on, item, quantity, buyer FROM ods_till_current"
    project.declare("dw_till", stream, kind="fact", key=["row_key"], event_time="sold_on", **fact or {})


def some_line(chance):
    values = ["2024-03-01", "2024-03-02"], ["tea", "jam", ""], ["1", "2"], ["ann", "bob", ""]
    return ",".join(map(chance.choice, values))


def test_whole_exports_in_any_order_leave_the_rows_of_the_last_with_their_repeats(project):
    chance, lines, days = random.Random(1), [], {}
    for day in range(1, 5):
        lines = [line for line in lines if chance.random() < 0.9] + [some_line(chance) for _ in range(15)]
        days[day] = chance.sample(lines, len(lines))
    declare_till(project)
    loaded = []
    for day in chance.sample(list(days), len(days)):
        project.export(f"till/2024-04-0{day}", HEADER, *days[day])
        project.run()
        loaded.append(day)
        assert Counter(project.lines(SOLD)) == Counter(days[max(loaded)])
    assert project.differences() == {} and not account_for(project.context(), "dw_till").problem


def test_only_new_rows_are_stored_and_a_bad_row_does_not_double_a_good_one(project):
    declare_till(project)
    project.export("till/2024-04-01", HEADER, "2024-03-01,tea,,ann", "2024-03-01,jam,1,", "2024-03-01,jam,1,")
    project.run()
    again = ["1 March 2024,jam,1,", "2024-03-01,jam,1,", "2024-03-01,jam,1,", "2024-03-01,tea,,ann"]
    project.export("till/2024-04-02", HEADER, *again)
    assert project.run()["ods_till"].rows_out == 1
    project.export("till/2024-04-03", HEADER, "2024-03-01,tea,many,ann", *again)
    assert "1 in quarantine" in project.run()["ods_till"].note
    assert Counter(project.lines(SOLD)) == {"2024-03-01,jam,1,": 3, "2024-03-01,tea,,ann": 1}


def test_equal_rows_in_the_files_of_two_days_are_two_and_a_day_can_be_sent_again(project):
    declare_till(project, exports="changes")
    project.export("till/2024-04-02", HEADER, "2024-03-01,tea,1,", "2024-03-01,jam,1,")
    project.run()
    project.export("till/2024-04-01", HEADER, "2024-03-01,tea,1,", "2024-03-01,tea,1,")
    project.export("till/2024-04-02", HEADER, "2024-03-01,tea,1,", "2024-03-01,jam,2,")
    project.run()
    assert Counter(project.lines(SOLD)) == {"2024-03-01,tea,1,": 3, "2024-03-01,jam,2,": 1}


def test_an_undated_file_of_new_rows_is_refused(embedded):
    declare_till(embedded, exports="changes")
    embedded.export("till", HEADER, "2024-03-01,tea,1,")
    with pytest.raises(SourceError, match="only an export's date tells new rows"):
        embedded.run()


@pytest.mark.system
def test_no_personal_value_is_in_the_key_and_a_person_can_be_forgotten(project):
    declare_till(project)
    project.export("till", HEADER, "2024-03-01,tea,1,ann", "2024-03-01,tea,1,bob")
    project.run()
    assert len({key.partition("-")[0] for key in project.lines("SELECT row_key FROM dw_till")}) == 1
    assert "--by" in project.command("forget", "ods_till", "ann").stderr
    assert project.command("forget", "ods_till", "ann", "--by", "buyer").returncode == 0
    project.run(full_refresh=True)
    buyers = project.lines("SELECT buyer FROM dw_till")
    assert len(buyers) == 2 and "bob" in buyers and "ann" not in buyers


@pytest.mark.parametrize("capture", ["cursor", "binlog"])
def test_the_live_loop_follows_edits_to_one_of_several_equal_rows(embedded, binlog_server, capture):
    project = embedded
    project.source = source_url = binlog_server.new_database()
    project.settings(live={"capture": capture})
    execute(
        source_url,
        "CREATE TABLE till (sold_on DATE, item VARCHAR(9), quantity INT, buyer TEXT)",
        "INSERT INTO till VALUES " + ", ".join(["('2024-03-01', 'tea', 1, NULL)"] * 3),
    )
    declare_till(project)

    def script():
        yield
        for statement, expected in [
            ("UPDATE till SET quantity = 2 LIMIT 1", {"tea,1": 2, "tea,2": 1}),
            ("DELETE FROM till WHERE quantity = 1 LIMIT 1", {"tea,1": 1, "tea,2": 1}),
            ("INSERT INTO till SELECT * FROM till", {"tea,1": 2, "tea,2": 2}),
        ]:
            execute(source_url, statement)
            yield
            yield
            assert Counter(project.lines("SELECT item, quantity FROM dw_till")) == expected

    project.live(script())


@pytest.mark.system
def test_add_declares_it_and_asks_what_its_exports_hold(embedded):
    for day in (1, 2):
        embedded.export(f"till/2024-04-0{day}", "row_key,item", "a,tea", "a,tea")
    add = ["add", "till", "--load", "incremental"]
    assert "--keyless" in embedded.command(*add).stderr
    assert "--exports changes" in embedded.command(*add, "--keyless").stderr
    assert embedded.command(*add, "--keyless", "--exports", "changes").returncode == 0
    embedded.run()
    assert embedded.lines("SELECT source_row_key, item FROM ods_till_current") == ["a,tea"] * 4


@pytest.mark.parametrize(
    ("fields", "fact", "message"),
    [
        ({"cursor": "sold_on"}, {}, "cursor: a keyless table has none"),
        ({"kind": "zipper"}, {}, "only an incremental table"),
        ({"keyless": False}, {}, "or `keyless: true`"),
        ({}, {"void_days": 7}, "would count twice"),
    ],
)
def test_what_would_miscount_is_refused(embedded, fields, fact, message):
    declare_till(embedded, fact, **fields)
    with pytest.raises(DeclarationError, match=message):
        embedded.context()
