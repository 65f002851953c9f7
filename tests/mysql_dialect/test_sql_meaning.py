"""Users' SQL means what it means in MySQL, wherever it runs. The expected values are MySQL 8.4's."""

import pytest

from meshmart.core.errors import DeclarationError
from meshmart.reports import answer
from meshmart.runtime.preflight import mistakes

SALES = {
    "id": "integer",
    "paid_at": "timestamp",
    "net": "decimal(10,2)",
    "code": "text",
    "details": "text",
}


def load_sales(project, *lines):
    project.settings(timezone="America/New_York")
    project.declare("ods_sales", kind="full", key=["id"], columns=SALES)
    project.export("sales", ",".join(SALES), *lines)


def declare_fact(project, stream="SELECT id, paid_at, net, code FROM ods_sales", **fields):
    project.declare("dw_sales", stream, kind="fact", key=["id"], event_time="paid_at", **fields)


def test_marts_measures_reports_and_audits_give_mysqls_values(project):
    load_sales(project, '1,2024-11-30 21:05:00,1.50,A_1,"{""a"": ""x""}"')
    audit = {"name": "local", "wrong_rows": "SELECT id FROM dw_sales WHERE HOUR(paid_at) <> 21 OR net / 3 <> 0.5"}
    measures = {"tax": "ROUND(net*19/100, 2)", "hour": "HOUR(paid_at)", "third": "net / 7"}
    declare_fact(project, measures=measures, audits=[audit])
    cases = {
        "ROUND(2.01/2, 2)": "1.01",
        "AVG(net) OVER ()": "1.500000",
        "YEARWEEK('2023-01-01')": "202301",
        "WEEK('2023-01-01')": "1",
        "DATE_FORMAT('2023-01-01', '%X-%V')": "2023-01",
        "19.99 DIV 2": "9",
        "LENGTH('é')": "2",
        r"(code LIKE 'A\_%') + 0": "1",
        "(JSON_VALUE(details, '$.a') = 'x') + 0": "1",
        "details->>'$.a'": "x",
        "JSON_UNQUOTE(JSON_EXTRACT(details, '$.a'))": "x",
        "('abc' REGEXP 'b') + 0": "1",
        "SUBSTRING_INDEX(code, '_', -1)": "1",
        "FIND_IN_SET('b', 'a,b')": "2",
        "FIELD(code, 'x', 'A_1')": "2",
        "UNIX_TIMESTAMP(paid_at)": "1733018700",
        "PERIOD_DIFF(202401, 202311)": "2",
        "TIME(paid_at)": "21:05:00",
        "YEARWEEK('2023-01-01', 3)": "202252",
        "DATE(paid_at)": "2024-11-30",
        "HOUR(paid_at)": "21",
        "(paid_at < '2024-12-01') + 0": "1",
        "HOUR(CONVERT_TZ(paid_at, 'UTC', 'Europe/Berlin'))": "3",
    }
    select = f"SELECT {', '.join(f'{one} AS c{at}' for at, one in enumerate(cases))} FROM ods_sales"
    project.declare("dm_cases", select, kind="mart")
    project.write("include/sql/reports/cases.sql", select)
    project.run()
    run = project.context()
    with run.reading() as warehouse:
        reported = answer(warehouse, run.project.reports["cases"], {}).rows
    for (row,) in (project.query("SELECT * FROM dm_cases"), reported):
        assert dict(zip(cases, map(str, row), strict=False)) == cases
    assert project.lines("SELECT tax, hour, third FROM dw_sales") == ["0.29,21,0.214286"]


def test_a_mart_reads_as_much_of_a_text_as_is_a_number(project):
    """MySQL warns of the rest, and in strict mode a warning stops it from writing a table."""
    load_sales(project, "1,,1.50,12.5kg,", "2,,1.50,none,")
    values = "CAST(code AS SIGNED) AS whole, CAST(code * 2 AS SIGNED) AS twice, CAST(code AS DECIMAL(5,1)) AS exact"
    project.declare("dm_weights", f"SELECT id, {values} FROM ods_sales", kind="mart")
    project.run()
    assert project.query("SELECT whole, twice, exact FROM dm_weights ORDER BY id") == [(12, 25, 12.5), (0, 0, 0)]


def test_the_sql_command_and_verify_use_the_shops_time(embedded):
    load_sales(embedded, "1,2024-11-30 21:05:00,1.50,a,")
    declare_fact(embedded, measures={"hour": "HOUR(paid_at)"})
    embedded.run()
    printed = embedded.command("sql", "SELECT DATE(paid_at), net / 7 AS r FROM dw_sales").stdout
    assert printed.splitlines() == ["DATE(paid_at),r", "2024-11-30,0.214286"]
    assert embedded.command("verify").returncode == 0


def test_a_time_that_a_stream_makes_is_the_shops(project):
    load_sales(project, "1,,1.50,30.11.2024 23:30,")
    declare_fact(project, "SELECT id, STR_TO_DATE(code, '%d.%m.%Y %H:%i') AS paid_at FROM ods_sales")
    project.run()
    assert [tuple(map(str, row)) for row in project.query("SELECT paid_at, date_key FROM dw_sales")] == [
        ("2024-12-01 04:30:00", "20241130")
    ]


def test_a_timestamp_that_is_declared_a_date_gives_the_shops_day(embedded):
    load_sales(embedded, "1,2024-11-30 21:05:00,1.50,a,")
    embedded.declare("dm_days", "SELECT paid_at AS day FROM ods_sales", kind="mart", columns={"day": "date"})
    embedded.run()
    assert embedded.lines("SELECT day FROM dm_days") == ["2024-11-30"]


def test_results_do_not_depend_on_the_order_of_rows(project):
    """As doubles, 1e16 + 1 + 1 - 1e16 is 0 or 2."""
    project.declare("ods_rows", kind="full", columns={"f": "double", "name": "text"})
    select = """SELECT SUM(f) AS total, GROUP_CONCAT(DISTINCT name) AS names, MAX(IF(place = 1, name, NULL)) AS top,
                       (SELECT name FROM ods_rows LIMIT 1) AS one
                FROM (SELECT f, name, ROW_NUMBER() OVER (ORDER BY ABS(f) > 0) AS place FROM ods_rows) AS numbered"""
    project.declare("dm_all", select, kind="mart")
    project.export("rows", "f,name", "1e16,d", "1,c", "1,b", "-1e16,a")
    project.run()
    assert project.query("SELECT total, names, top, one FROM dm_all") == [(2.0, "a,b,c,d", "a", "a")]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("LOCALTIMESTAMP", "LOCALTIMESTAMP gives other rows on a rerun"),
        ("UNIX_TIMESTAMP()", r"UNIX_TIMESTAMP\(\) gives other rows"),
        ("UTC_DATE", "UTC_DATE.* gives other rows"),
        ("NVL(net, 0)", "NVL is not accepted. Write IFNULL"),
        ("list_sum(net)", "LIST_SUM is not accepted"),
        ("DATE(paid_at) - DATE(paid_at)", "DATEDIFF"),
        ("CAST(net AS FLOAT)", "AS FLOAT.* is not accepted"),
        ("ROUND(net, id)", "argument 2 as a literal"),
        ("JSON_ARRAYAGG(code)", "JSON_ARRAYAGG is not accepted"),
        ("nett", "there is no column nett. Did you mean net"),
    ],
)
def test_what_is_not_in_the_table_is_refused_before_a_run(embedded, expression, message):
    load_sales(embedded, "1,,1.50,a,")
    embedded.declare("dm_x", f"SELECT {expression} AS x FROM ods_sales", kind="mart")
    with pytest.raises(DeclarationError, match=f"dm_x.sql: .*{message}"):
        raise next(mistakes(embedded.context()))


def test_a_table_is_computed_again_when_the_meaning_of_sql_changes(embedded, monkeypatch):
    load_sales(embedded, "1,2024-11-30 21:05:00,1.50,a,")
    declare_fact(embedded, measures={"tax": "ROUND(net*19/100, 2)"})
    with monkeypatch.context() as earlier:
        earlier.setattr("meshmart.builds.base.MEANING", 0)
        embedded.run()
        embedded.tamper("UPDATE dw_sales SET tax = 0.28")
        embedded.run()
        assert embedded.lines("SELECT tax FROM dw_sales") == ["0.28"]
    embedded.run()
    assert embedded.lines("SELECT tax FROM dw_sales") == ["0.29"]
