"""Exported files go through `meshmart add` and `meshmart run`, and are read as they were meant or asked about."""

import gzip
import os
import resource
import subprocess
import sys
import time

import pytest

from meshmart.core.errors import BlockedError, IdentityError, MeshmartError, SourceError
from meshmart.sources.files import limits
from tests.support.exports import User, workbook
from tests.support.mariadb_server import execute
from tests.support.projects import Project
from tests.support.shops import FACTS, GOODS_HEADER, SALES_HEADER, declare_shop

system = pytest.mark.system
KEYED = ("--key", "id")


@pytest.fixture
def user(embedded, monkeypatch):
    return User(embedded, monkeypatch)


@pytest.fixture
def anywhere(project, monkeypatch):
    return User(project, monkeypatch)


def test_add_shows_the_first_rows_as_typed_and_what_it_left_out(user):
    user.save("Prices / Item;Net price (€);Valid from / 001;1.234,5;13.02.2025 / 002;2;01.03.2025 / Summe;1.236,5;")
    said = " ".join(user.add("--key", "Item", load="zipper").split())
    assert "item text 001 002 net_price decimal(18,2) 1234.5 2 source_valid_from date 2025-02-13 2025-03-01" in said
    assert "The header is line 2" in said and "1 title or note (line 1); 1 total (line 5)" in said
    assert user.declared["file"] == {
        "decimal": ",",
        "dates": "day-first",
    }
    assert user.run() == ["001,1234.50,2025-02-13", "002,2.00,2025-03-01"]


def test_add_points_out_personal_and_secret_columns_and_shows_none_of_their_values(user):
    user.save("id,Name,contact,password_hash,remark / 7,Zqx,zqx@example.com,zqx1,likes zqx")
    said = user.add()
    assert "Looks personal: name, contact." in said and "Looks secret: password_hash." in said
    assert "zqx" not in said.lower()


def test_every_row_under_a_short_header_is_landed_or_quarantined(user):
    user.save("id,v / 1,a / 2,b / 3,c,x / 4,d,x / 5,e,x")
    user.add()
    assert user.run() == ["1,a", "2,b"]
    assert user.quarantined == [f"line {line}: expected 2 fields, found 3" for line in (4, 5, 6)]


@system
def test_rows_that_are_longer_than_a_header_with_a_last_separator_all_land(user):
    user.save("sale,item,amount, / 1,tea,2.50,ok / 2,gin,1.00,ok / 3,rum,4.00,ok")
    user.add()
    assert user.run() == ["1,tea,2.50,ok", "2,gin,1.00,ok", "3,rum,4.00,ok"]


def test_a_file_without_a_header_is_not_quoted_and_loses_no_row(user):
    user.save("\ufeff1,Zqx,2.50 / 2,Bob,3.00")
    assert "zqx" not in user.question().lower()
    user.add("--names", "id,who,amount", *KEYED)
    assert user.run() == ["1,Zqx,2.50", "2,Bob,3.00"]


@pytest.mark.parametrize("name", ["t.csv", pytest.param("t.xlsx", marks=system)])
def test_titles_and_totals_are_counted_in_a_check_that_passes(user, name):
    rows = [["Sales report", "", "March 2024"], ["sale", "item", "amount"], ["", "", "EUR"], [1, "tea", 1.5]]
    rows += [[2, "gin", 2.5], ["Total", "", 4.0]]
    user.save(workbook(Sales=rows) if "xlsx" in name else " / ".join(",".join(map(str, row)) for row in rows), name)
    user.add()
    assert user.run() == ["1,tea,1.50", "2,gin,2.50"]
    assert user.project.query("SELECT status, detail FROM meta_check WHERE check_name LIKE 'titles%'") == [
        ("passed", "1 title or note (line 1); 1 further header line (line 3); 1 total (line 6)")
    ]
    assert user.project.count("meta_check WHERE status <> 'passed'") == 0


LATER_DAYS = [
    ('"0,500"', '"1,250"', "1.250"),
    pytest.param("3/13/2024", "4/1/2024", "2024-04-01", marks=system),
    pytest.param("2.50", '"1,250"', "1250.00", marks=system),
    pytest.param('"2,50"', "1.250", "1250.00", marks=system),
]


@pytest.mark.parametrize(("first", "later", "meant"), LATER_DAYS)
@pytest.mark.parametrize("is_added_first", [True, pytest.param(False, marks=system)])
def test_what_one_day_proves_holds_for_the_next(user, first, later, meant, is_added_first):
    days = [f"id,v / 1,{first}", f"id,v / 1,{later}"]
    user.save_days(*days[: 1 if is_added_first else 2])
    user.add()
    user.save_days(*days)
    assert user.run() == [f"1,{meant}"]


def test_a_column_is_settled_by_its_earlier_reads_unless_they_were_discarded(user):
    user.project.declare("ods_t", kind="zipper", key=["id"], columns={"id": "integer", "v": "decimal(9,3)"})
    for value, meant in (("0,5", "0.500"), ("1,250", "1.250")):
        user.save(f"id;v / 1;{value}")
        assert user.run() == [f"1,{meant}"]
    user.project.discard("live", "ods_t")
    user.project.discard("live", "ods_t")
    user.save("id;v / 1;2,250")
    with pytest.raises(SourceError, match=r"decimal: \{v: '\.'\}.*decimal: \{v: ','\}"):
        user.run()


@system
def test_each_column_has_a_convention_of_its_own(user):
    user.save("id;sold;paid;kg;price / 1;13/01/2024;01/02/2024;1.250;1,5")
    assert "column paid" in user.question()
    assert "column kg" in user.question("--dates", "month-first")
    user.add("--dates", "month-first", "--decimal", "KG=.")
    assert user.run() == ["1,2024-01-13,2024-01-02,1.250,1.50"]


@pytest.mark.parametrize("later", ["0456", pytest.param("+4930123456", marks=system)])
def test_an_id_that_an_integer_would_change_is_quarantined(user, later):
    user.save_days("id,qty / 123,1")
    user.add(*KEYED, load="zipper")
    user.save_days(f"id,qty / 123,01 / {later},2 / 456,3", first=2)
    assert user.run() == ["123,1", "456,3"]
    assert user.quarantined == ["id is a valid integer; id is not null"]
    user.project.edit("include/tables/ods_t.yaml", "id: integer", "id: text")
    assert user.run() == sorted(["123,1", f"{later},2", "456,3"])


@system
def test_one_refund_among_numbered_invoices_makes_the_column_text(user):
    user.save(" / ".join(["InvoiceNo,amount", *(f"{number},1" for number in range(1, 121)), "C1001,-20"]))
    assert "invoiceno is text, since 1 of its 121 values" in user.add().replace("\n", " ")
    user.run()
    assert user.project.lines("SELECT COUNT(*), SUM(amount) FROM ods_t") == ["121,100.00"]


@system
def test_two_currencies_in_a_column_are_a_question(user):
    user.save("id,price / 1,$10 / 2,¥10")
    assert "--text 'price'" in (asked := user.question()) and "--currency '$'" in asked
    user.add("--text", "price")
    assert user.run() == ["1,$10", "2,¥10"]


@system
def test_another_currency_on_a_later_day_does_not_land_as_the_first(user):
    user.save_days("id,price / 1,$10")
    user.add(*KEYED, load="zipper")
    user.save_days("id,price / 1,10 USD / 2,¥10", first=2)
    assert (user.run(), user.quarantined) == (["1,10.00"], ["price is a valid decimal(18,2)"])
    user.project.declare("ods_t", **user.declared | {"file": {}})
    with pytest.raises(SourceError, match=r"amounts in \$ and ¥"):
        user.run()


@system
@pytest.mark.parametrize(("column", "first", "meant"), [("birth_date", 1927, 1955), ("since", 2000, 2055)])
def test_a_year_of_two_digits_that_is_far_ahead_is_a_question(user, column, first, meant):
    user.save(f"id,{column} / 1,25/12/55")
    assert "--years-from 2000" in user.question()
    user.add("--years-from", str(first))
    assert user.run() == [f"1,{meant}-12-25"]


def test_mysqls_escapes_are_read_by_one_option(user):
    user.save(r'id,note / 1,\N / 2,"12\" pizza" / 3,C:\\tmp')
    user.project.declare("ods_t", kind="full", columns={"id": "integer", "note": "text"})
    with pytest.raises(SourceError, match=r"dialect: mysql.*dialect: csv"):
        user.run()
    (user.project.root / "include/tables/ods_t.yaml").unlink()
    user.add()
    assert user.declared["file"]["dialect"] == "mysql"
    user.run()
    assert user.project.query("SELECT note FROM ods_t ORDER BY id") == [(None,), ('12" pizza',), (r"C:\tmp",)]


@system
@pytest.mark.parametrize(
    "clauses",
    [
        "",
        "FIELDS ENCLOSED BY '\"'",
        "FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"'",
        r"""FIELDS TERMINATED BY ';' ENCLOSED BY '"' LINES TERMINATED BY '\r\n'""",
        r"FIELDS TERMINATED BY ',' LINES TERMINATED BY '\r\n'",
    ],
)
def test_what_the_server_writes_into_an_outfile_comes_back(user, mariadb, clauses):
    notes = [None, "", "N", r"\N", "NULL", '12" pizza', '"Best" tea', "C:\\tmp\\", "a\tb,c;d", "two\nlines\r\nmore\r"]
    rows = [(number, note, "1.250") for number, note in enumerate([*notes, "nul\0", "茶", r"\x41"])]
    url = mariadb.new_database()
    execute(url, "CREATE TABLE t (id INT PRIMARY KEY, note TEXT, kg DECIMAL(9,3)) CHARSET utf8mb4")
    execute(url, "INSERT INTO t VALUES (%s, %s, %s)", rows=rows)
    execute(url, f"SELECT * FROM t INTO OUTFILE '{user.project.exports}/t.txt' CHARACTER SET utf8mb4 {clauses}")
    ((_, definition),) = execute(url, "SHOW CREATE TABLE t")
    user.save(f"-- dump\nDROP TABLE IF EXISTS `t`;\n{definition};", "t.sql")
    user.add(load="zipper")
    user.run()
    assert user.project.query("SELECT id, note, CAST(kg AS CHAR) FROM ods_t_current ORDER BY id") == rows


def rolling(day, days=3, voided=(), size=10):
    sales = (n for n in range(size * max(day - days, 0), size * day) if n not in voided)
    return " / ".join(["id,sold_on,qty", *(f"{n},2024-03-{n // size + 1:02},1" for n in sales)])


def test_a_rolling_export_keeps_the_rows_that_leave_its_window(user):
    user.save_days(*(rolling(day) for day in range(1, 9)))
    user.add(*KEYED, load="incremental")
    assert (user.declared["exports"], user.declared["window"]) == ("window", {"column": "sold_on", "days": 3})
    assert len(user.run()) == 80


@system
@pytest.mark.parametrize("order", [(1, 2, 3, 4, 5), (5, 4, 3, 2, 1), (3, 5, 1, 4, 2)])
def test_a_row_that_goes_within_the_window_is_void_in_whatever_order_the_days_land(anywhere, order):
    anywhere.save_days(*(rolling(day, voided=[3] * (day > 2), size=2) for day in range(1, 6)))
    anywhere.add(*KEYED, "--window", "sold_on", load="incremental")
    for day in order:
        rows = anywhere.run(first=f"2024-03-{day:02}")
    assert [int(row.split(",")[0]) for row in rows] == [0, 1, 2, 4, 5, 6, 7, 8, 9]
    assert anywhere.project.differences() == {}


@system
def test_an_old_row_that_comes_again_does_not_widen_the_window(user):
    user.save_days(*(rolling(day) for day in range(1, 6)))
    user.add(*KEYED, load="incremental")
    user.save_days(rolling(6) + " / 0,2024-03-01,5", first=6)
    assert len(user.run()) == 60


@system
def test_an_export_that_begins_to_roll_after_it_was_added_is_a_question(user):
    user.save(rolling(3))
    user.add(*KEYED, load="incremental")
    user.run()
    user.save(rolling(4))
    with pytest.raises(BlockedError, match=r"exports: window.*column: sold_on.*exports: whole"):
        user.run()
    declared = "exports: window\nwindow: {column: sold_on, days: 3}\ncolumns:"
    user.project.edit("include/tables/ods_t.yaml", "columns:", declared)
    assert len(user.run()) == 40


def numbered(*ids):
    return " / ".join(["id,qty", *(f"{id},1" for id in ids)])


@pytest.mark.parametrize(
    ("days", "load", "exports"),
    [
        ([numbered(1, 2), numbered(3, 4), numbered(2, 5)], "incremental", "changes"),
        ([numbered(1, 2, 3), numbered(1, 3, 4), numbered(1, 3, 4, 5)], "incremental", None),
        ([rolling(day, days=2) for day in (2, 3)], "incremental", "window"),
        ([numbered(*range(30)), numbered(*range(10, 40))], "incremental", "?"),
        ([numbered(1, 2, 3), numbered(1, 2, 3, 4), numbered(5)], "incremental", "?"),
        ([numbered(1, 2, 3, 4), numbered(2)], "zipper", "?"),
        ([numbered(1, 2, 3, 4), numbered(3, 4, 5)], "zipper", None),
    ],
)
def test_add_tells_whole_tables_changes_and_windows_apart_or_asks(user, days, load, exports):
    user.save_days(*days)
    if exports == "?":
        assert all(f"--exports {one}" in user.question(*KEYED, load=load) for one in ("whole", "changes", "window"))
    else:
        user.add(*KEYED, load=load)
        assert user.declared.get("exports") == exports


WHOLE_GOODS = f"{GOODS_HEADER}\nP5,tea,2\nP6,gin,3\nP7,rum,125.50\n"


@pytest.mark.parametrize("missing", [5, *(pytest.param(size, marks=system) for size in (7, 10, 13, 14))])
def test_a_read_of_a_file_that_was_still_being_written_leaves_no_trace(embedded, missing):
    declare_shop(embedded)
    embedded.write("exports/goods.csv", WHOLE_GOODS.replace("tea,2", "tea,1"))
    embedded.export("sales", SALES_HEADER)
    embedded.run()
    embedded.write("exports/goods.csv", WHOLE_GOODS[:-missing])
    embedded.run()
    embedded.export("sales", SALES_HEADER, f"1,P7,{time.strftime('%Y-%m-%d', time.gmtime())},1")
    embedded.run()
    embedded.write("exports/goods.csv", WHOLE_GOODS)
    embedded.run()
    assert embedded.lines("SELECT id, price, _op FROM ods_goods WHERE id <> 'P5' ORDER BY id") == [
        "P6,3.00,upsert",
        "P7,125.50,upsert",
    ]
    assert embedded.lines(FACTS) == ["1,125.50"]
    assert (embedded.count("dw_goods WHERE id = 'P7'"), embedded.count("meta_quarantine")) == (1, 0)


@system
def test_a_last_line_that_is_edited_later_is_a_change(user):
    path = user.save(b"id,price\nP7,1")
    user.add(*KEYED, load="zipper")
    user.run()
    user.save(b"id,price\nP7,12")
    os.utime(path, (time.time() + 3600,) * 2)
    user.run()
    assert user.project.lines("SELECT price FROM dw_t ORDER BY valid_from") == ["1.00", "12.00"]


@system
def test_a_workbooks_cells_give_their_value_or_are_quarantined(user):
    rows = [["id", "store", "amount"], [1, "a_x000D_b", 1], [2, None, 2], [3, "#N/A", 3], [4, "c", "=C2*2"]]
    user.save(workbook(["B2:B3"], Sales=rows, Notes=[["Read me"], ["Ask the office"]]), "t.xlsx")
    user.add()
    user.run()
    assert user.project.query("SELECT id, store FROM ods_t ORDER BY id") == [(1, "a\rb"), (2, "a\rb")]
    assert user.quarantined == [
        "line 4: store holds a spreadsheet's error",
        "line 5: amount is a formula that has no saved result",
    ]


@system
def test_add_is_told_which_of_two_tables_in_a_workbook_is_meant(user):
    user.save(workbook(Notes=[["topic", "note"], ["a", "b"]], Sales=[["id", "qty"], [1, 2]]), "t.xlsx")
    assert "--sheet Sales" in user.question()
    user.add("--sheet", "Sales")
    assert user.run() == ["1,2"]


@system
def test_any_heading_gives_a_name_that_needs_no_quotes(anywhere):
    long = "how much did the customer pay for this when they last came in " * 2
    anywhere.save(f"Valid from,Price 💰,💰,{long}a,{long}b,2024,Größe / a,2,3,4,5,6,7")
    anywhere.add()
    anywhere.save(f"Valid from,Price 💰,💰,{long}a,{long}b,2024,Größe,New 💰,{long}c,{long}d / a,2,3,4,5,6,7,8,9,0")
    assert anywhere.run() == ["a,2.00,3,4,5,6,7"]
    assert anywhere.project.lines("SELECT valid_from, price, column_3, column_2024, größe, new FROM ods_t") == [
        "a,2.00,3,6,7,8"
    ]


@system
@pytest.mark.parametrize("columns", [[f"c{number}" for number in range(260)], ["c0", "price 💰"]])
def test_a_table_that_the_warehouse_cannot_hold_is_named_with_the_remedy(anywhere, columns):
    anywhere.save(",".join(columns) + " / " + ",".join("x" * 35 for _ in columns))
    anywhere.project.declare("ods_t", kind="full", columns=dict.fromkeys(columns, "text"))
    try:
        assert len(anywhere.run()) == 1
    except MeshmartError as error:
        assert "mysql" in anywhere.project.warehouse
        assert "ods_t" in str(error) and ("`omit`" in str(error) or "from:" in str(error))


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("id,name\n1,ë\n".encode("utf-16"), "--encoding utf-16`"),
        ("id,name\n1,e\n".encode("utf-16-le"), "--encoding utf-16-le`"),
        ("id,name\n1,ë\n".encode("cp1252"), "--encoding cp1252"),
        ("id,name\n1,ë".encode()[:-1], "still being written"),
        (workbook(Sales=[["ë"]]), "begins like a workbook"),
        (b"", "t.csv is empty"),
        (b"\n \n", "t.csv is empty"),
    ],
    ids=["utf-16", "without a mark", "cp1252", "cut", "workbook", "empty", "blank"],
)
def test_a_file_that_is_no_text_gets_advice_that_fits(user, content, advice):
    user.save(content)
    assert advice in user.question()


@system
def test_text_is_printed_whatever_the_locale(user):
    user.save("name / ë")
    user.add()
    user.run()
    ascii = {"LANG": "C", "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert user.project.command("sql", "SELECT name FROM ods_t WHERE name = 'ë'", **ascii).stdout == "name\në\n"


@system
def test_another_project_with_the_same_tables_is_stopped(embedded, tmp_path):
    other = Project(tmp_path / "other", embedded.warehouse)
    for project, price in ((embedded, 2), (other, 9)):
        project.declare("ods_goods", kind="zipper", key=["id"], columns={"id": "text", "price": "integer"})
        project.export("goods", "id,price", f"g,{price}")
    embedded.run()
    with pytest.raises(IdentityError, match=r"warehouse of its own.*--accept ods_goods"):
        other.run()
    assert embedded.lines("SELECT price FROM ods_goods") == ["2"]
    other.run(accept=["ods_goods"])
    other.run()
    assert embedded.lines("SELECT price FROM ods_goods_current") == ["9"]


_SURVEY = """
import pathlib, sys
from meshmart.core.errors import SourceError
from meshmart.project.file_format import FileFormat
from meshmart.sources.files import Export, survey
try:
    survey.survey([Export(pathlib.Path(sys.argv[1]), None)], FileFormat(dialect=sys.argv[2] or None))
except SourceError as error:
    print(error)
"""


@system
@pytest.mark.parametrize(
    ("format", "dialect", "start"),
    [("csv", "", b""), ("csv", "csv", b"a,b\n" + b"1,2\n" * 500), ("csv", "mysql", b"a,b\n"), ("jsonl", "", b"")],
    ids=["first line", "later line", "mysql", "json"],
)
def test_a_line_of_gigabytes_is_refused_within_a_gibibyte(tmp_path, format, dialect, start):
    (path := tmp_path / f"t.{format}.gz").write_bytes(gzip.compress(start) + gzip.compress(b"x" * 10_000_000) * 150)
    done = subprocess.run(
        [sys.executable, "-c", _SURVEY, path, dialect],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30)),
        capture_output=True,
        text=True,
    )
    assert f"over {limits.LINE_CHARACTERS:,} characters" in done.stdout, done.stderr


@pytest.mark.parametrize("title", ["", "Report / "])
def test_too_many_columns_are_refused_as_such(user, title):
    user.save(title + ",".join(f"c{n}" for n in range(50_000)) + " / " + ",".join("1" * 50_000))
    assert f"over {limits.COLUMNS:,} columns" in user.question()
