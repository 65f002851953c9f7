"""`meshmart test`, as a user runs it. The expected rows are worked out by hand."""

import os
import re
import shutil
from textwrap import dedent

import pytest
from typer.testing import CliRunner

from meshmart.cli import app
from meshmart.operations.check import check
from meshmart.operations.unit_tests import read_suite
from meshmart.project.graph import Project
from tests.support.projects import REPOSITORY

SHOP = {
    "meshmart.yaml": """
        timezone: Europe/Oslo
        live: {capture: binlog}
        sources: {main: "mysql://127.0.0.1:1/shop", tills: nowhere}""",
    "tables/ods_things.yaml": """
        kind: full
        key: code
        columns: {code: text, note: text, amount: "decimal(38,20)", flag: boolean, n: integer, at: timestamp}""",
    "tables/ods_goods.yaml": """
        kind: zipper
        key: id
        columns: {id: integer, price: "decimal(8,2)"}
        audits: [{name: no gifts, wrong_rows: SELECT id FROM ods_goods_current WHERE price = 0}]""",
    "tables/ods_sales.yaml": """
        kind: incremental
        connection: tills
        source: sales_*
        timezone: UTC
        key: [till, id]
        columns: {till: {type: text, from: _shard}, id: integer, good: integer, at: date or timestamp, n: integer}""",
    "tables/ods_visits.yaml": "{kind: incremental, keyless: true, exports: changes, columns: {door: text}}",
    "tables/ods_stock.yaml": "{kind: snapshot, key: id, columns: {id: integer, kilos: {type: double, from: KG}}}",
    "tables/real_sales.yaml": "kind: view",
    "sql/views/real_sales.sql": "SELECT till, id, good, at, n FROM ods_sales_current WHERE n <> 0",
    "tables/dw_sales.yaml": """
        kind: fact
        key: [till, id]
        stream: dw/sales.sql
        event_time: at
        void_days: 2
        enrich: [{master: dw_goods, by: good, take: [price]}]
        measures: {total: n * price}""",
    "sql/dw/sales.sql": "SELECT till, id, good, at, n FROM real_sales",
    "tables/dm_units.yaml": "{kind: mart, key: good}",
    "sql/dm/dm_units.sql": "SELECT good, SUM(n) AS units FROM real_sales GROUP BY good",
}


def write(root, files):
    for name, text in files.items():
        path = root / name if name == "meshmart.yaml" else root / "include" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text), encoding="utf-8")


@pytest.fixture
def shop(tmp_path, monkeypatch):
    write(tmp_path, SHOP)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def meshmart_test(*arguments):
    result = CliRunner().invoke(app, ["test", *arguments], catch_exceptions=False)
    return result.exit_code, result.stdout.splitlines()


def test_days_go_through_the_real_loads_and_touch_nothing(shop, monkeypatch):
    assert "has no unit tests" in CliRunner().invoke(app, ["test"]).stderr
    write(
        shop,
        {
            "tables/dw_sales.test.yaml": """
                defaults: {ods_sales: {till: a, good: 1, n: 1}}
                tests:
                  - name: a price that is loaded late, a void and a purge
                    given: {ods_goods: [{id: 1, price: 0.10}]}
                    days:
                      - day: 2024-03-01
                        given:
                          ods_sales: [{id: 1, at: 2024-03-01 00:30, n: 3}, {id: 1, till: b, at: 2024-03-01 09:00}]
                      - day: 2024-03-03
                        deleted: {ods_sales: [{till: b}]}
                        expect: [{till: a, id: 1, total: 0.3}, {till: a, id: 2, total: 0.1}]
                      - day: 2024-03-02
                        given: {ods_goods: [{id: 1, price: 0.20}], ods_sales: [{id: 2, at: 2024-03-02 12:00}]}
                      - day: 2024-03-04
                        deleted: {ods_sales: [{id: 1}]}
                    expect: |
                      id, event_date, time_key, total, is_archived
                      2,  2024-03-02, 120000,   0.20,  no
                      1,  2024-03-01, 3000,     0.30,  yes
                  - name: a given master
                    given:
                      dw_goods: [{id: 1, price: 1}, {id: 1, price: 2, valid_from: 2024-03-01 12:00}]
                      ods_sales: [{at: 2024-03-01 11:59}, {at: 2024-03-01 12:00}, {at: 2024-03-01 12:00, good: 9}]
                    expect: |
                      id, total, is_placeholder
                      1,  1,     false
                      2,  2,     false
                      3,  ,      true""",
            "tables/ods_goods.test.yaml": """
                tests:
                  - name: an audit blocks, and a correction gets through
                    days:
                      - {day: 2024-03-01, given: {ods_goods: [{id: 1, price: 1}]}}
                      - day: 2024-03-02
                        given: {ods_goods: [{id: 1, price: 0}]}
                        blocked: {ods_goods: no gifts}
                        expect: [{price: 1}]
                      - {day: 2024-03-02, given: {ods_goods: [{id: 1, price: 2}]}, expect: [{price: 2}]}
                  - {name: without checks, checks: false, given: {ods_goods: [{price: 0}]}, contains: [{price: 0}]}""",
            "tables/ods_visits.test.yaml": """
                columns: {ods_visits: {people: integer}}
                tests:
                  - name: equal rows of two days
                    days:
                      - {day: 2024-03-02, given: {ods_visits: &one [{door: a, people: 2}]}, expect: *one}
                      - {day: 2024-03-01, given: {ods_visits: *one}}
                    expect: [{people: 2}, {people: 2}]""",
            "tables/ods_stock.test.yaml": """
                tests:
                  - name: a snapshot
                    days: [{day: 2024-03-01, given: {ods_stock: [{kilos: 1e-1}]}}, {day: 2024-03-02}]
                    expect: [{dt: 2024-03-01, kilos: 0.1}, {dt: 2024-03-02, kilos: 0.1}]""",
            "tables/real_sales.test.yaml": """
                tests: [{name: a view, given: {ods_sales: [{n: 0}, {n: 2}]}, expect: [{id: 2, n: 2}]}]""",
            "tables/dm_units.test.yaml": """
                tests: [{name: a given view, given: {real_sales: "good,n\\n1,2\\n1,3"}, expect: [{units: 5}]}]""",
        },
    )
    monkeypatch.setenv("MESHMART_WAREHOUSE", "mysql://127.0.0.1:1/warehouse")
    monkeypatch.setenv("MESHMART_STORAGE", "nowhere://pages")
    before = sorted(shop.rglob("*"))
    status, lines = meshmart_test()
    assert ([line[:6] for line in lines], status) == (["passed"] * 8, 0), "\n".join(lines)
    assert (sorted(shop.rglob("*")), os.environ["MESHMART_STORAGE"]) == (before, "nowhere://pages")

    write(shop, {"sql/views/real_sales.sql": SHOP["sql/views/real_sales.sql"].replace("<>", "=")})
    assert meshmart_test("real_sales", "dm_units", "--name", "A VIEW") == (
        1,
        ["FAILED  real_sales: a view", "        missing     {id: 2, n: 2}", "        unexpected  {id: 1, n: 0}"],
    )


def test_values_mean_what_is_written_and_a_failure_shows_the_cells(shop):
    write(
        shop,
        {
            "tables/ods_things.test.yaml": """
                given:
                  ods_things:
                    - {code: 001, note: no, amount: 0.12345678901234567891, flag: no, n: 010, at: 2024-07-01 12:30}
                    - {code: 1.10, note: 12:30, amount: 1.10}
                    - {code: 1_000, note: ""}
                    - {code: 2024-03-01, note: null}
                    - {code: "null", note: 'a, "b" '}
                tests:
                  - name: the same as CSV
                    expect: |
                      Code,       note,         amount,                 flag,  n,  at
                      001,        no,           0.12345678901234567891, false, 10, 2024-07-01T10:30Z
                      1.10,       12:30,        1.1,,,

                      1_000,      "",,,,
                      2024-03-01, ,,,,null
                      "null",     "a, ""b"" ",,,,
                  - name: other values
                    given: {ods_things: [{code: bad, n: 1_000}, {code: twice, n: 1}, {code: twice, n: 2}]}
                    expect:
                      - {code: 001, note: no, amount: 0.12345678901234567892}
                      - {code: 1.1, note: 12:30, amount: 1.10}
                      - {code: 1_000, note: null, amount: }
                      - {code: 2024-03-01, note: "", amount: }
                      - {code: "null", note: 'a, "b" ', amount: }
                    quarantined:
                      ods_things: [{code: bad, n: 1_000, _reason: valid integer}, {code: twice, n: 1, _reason: ""}]
                  - name: quarantine is never passed over
                    given: {ods_things: [{code: null}]}
                    contains: [{code: 001}]
                  - {name: not blocked, blocked: ods_things}
                  - name: blocked
                    days:
                      - day: 2024-03-01
                      - {day: 2024-03-02, deleted: {ods_things: [{amount: null}]}, accept: ods_things}
                      - {day: 2024-03-03, deleted: {ods_things: [{code: 001}, {code: 1.10}]}, expect: []}
                      - {day: 2024-03-04, blocked: ods_things}"""
        },
    )
    status, lines = meshmart_test()
    expected = """\
        passed  ods_things: the same as CSV
        FAILED  ods_things: other values
                changed     {code: 001} amount: expected 0.12345678901234567892, found 0.12345678901234567891
                missing     {code: 1.1, note: '12:30', amount: 1.10}
                changed     {code: 1_000} note: expected null, found ''
                changed     {code: 2024-03-01} note: expected '', found null
                unexpected  {code: 1.10, note: '12:30', amount: 1.10000000000000000000}
                in the quarantine of ods_things:
                  unexpected  {code: twice, n: 2, _reason:
        FAILED  ods_things: quarantine is never passed over
                in the quarantine of ods_things:
                  unexpected  {code: null, _reason:
        FAILED  ods_things: not blocked
                ods_things was expected to be blocked, and was not
        FAILED  ods_things: blocked
                after 2024-03-03:
                  ods_things was blocked: the check "the table has not shrunk" failed: 2 of the 2 rows
                  To expect that, add `blocked: ods_things`."""
    starts = dedent(expected).splitlines()
    assert ([line[: len(start)] for line, start in zip(lines, starts, strict=True)], status) == (starts, 1)


def test_a_test_that_could_not_fail_or_is_in_doubt_is_a_mistake(shop):
    def one(fields):
        return f"tests: [{{name: t, {fields}}}]"

    def given(rows, table="ods_sales"):
        return one(f"expect: [], given: {{{table}: {rows}}}")

    mistakes = {
        "": "tests: missing",
        "tests: []": "tests: there is none",
        one("given: {ods_sales: []}"): "tests.0: it expects nothing",
        one("quarantined: {}"): "tests.0: it expects nothing",
        one("expected: []"): "tests.0: expected: unknown field. Did you mean expect",
        one("expect: "): "tests.0: expect: has no value",
        one("contains: []"): "tests.0.contains:",
        one("expect: [{}]"): "tests.0.expect: expected a row with at least one column",
        one("expect: total"): "tests.0.expect: expected a list of rows",
        one("expect: [{totl: 1}]"): "tests.0.expect.0: dw_sales has no column totl. Did you mean total?",
        one("expect: [{total: 1,50}]"): "tests.0.expect.0: dw_sales has no column 50",
        one("expect: [{total: 1_000}]"): "tests.0.expect.0.total: '1_000' is not a valid decimal",
        one("expect: [{total: !!float 1.1}]"): "tests.0.expect: total is not a plain value",
        one("expect: [{id: 1, n: 1}, {id: 2}]"): "tests.0.expect.1: only some of the rows have n",
        one('expect: "id,n\\n1,2,3"'): "row 1 has 3 values, and the header has 2",
        one('expect: "id,till\\n1, \\"a"'): "line 2 of the CSV has a stray quote",
        one("blocked: dm_units"): "tests.0.blocked: this test does not build dm_units",
        one("expect: [], days: [{day: 2024-02-30}]"): "tests.0.days.0.day: 2024-02-30 is no day",
        one("expect: [], days: [{day: 2024-03-01, expect: []}]"): "both the test and its last day",
        one("expect: [], days: [{day: 2024-03-01, deleted: {ods_sales: [{id: 1}]}}]"): "no such row is there",
        given("[]", "ods_sale"): "tests.0.given.ods_sale: there is no table ods_sale. Did you mean ods_sales?",
        given("[]", "ods_things"): "dw_sales is not built from it",
        given("[]", "dw_sales"): "this is the table under test",
        given("[], dw_goods: []", "ods_goods"): "tests.0.given.ods_goods: the table that is built from it is given",
        given("[{colour: red}]"): "ods_sales has no column colour",
        given("[{n: 1.5}]"): "given.ods_sales.0.n: '1.5' is not a valid integer",
        given("[{price: 1.005}]", "dw_goods"): "1.005 does not fit decimal(8,2)",
        given("[{at: 2024-10-27 02:30}]"): "2024-10-27 02:30:00+02:00 or 2024-10-27 02:30:00+01:00",
    }
    project = Project.load(shop)
    for text, part in mistakes.items():
        write(shop, {"tables/dw_sales.test.yaml": text})
        suite = read_suite(project)
        (mistake,) = suite.mistakes
        assert mistake.startswith("include/tables/dw_sales.test.yaml: ") and part in mistake, text
    write(shop, {"tables/dw_sale.test.yaml": one("expect: []"), "meshmart.yaml": "timezone: Europe/Oslo"})
    status, lines = meshmart_test()
    assert status == 1 and len(lines) == 2 and "no table dw_sale. Did you mean dw_sales?" in lines[0]
    found = [finding.text for finding in check(shop) if (finding.level, finding.subject) == ("failure", "unit tests")]
    assert found == [line.removeprefix("ERROR   ") for line in lines]


@pytest.mark.system
def test_the_examples_and_the_guide_pass_their_own_tests(tmp_path, monkeypatch):
    for example in ("metro", "web-shop"):
        assert CliRunner().invoke(app, ["init", str(tmp_path / example), "--example", example]).exit_code == 0
    shutil.copytree(REPOSITORY / "examples/complete-journey", tmp_path / "complete-journey")
    shutil.copytree(tmp_path / "metro", tmp_path / "guide", ignore=shutil.ignore_patterns("*.test.yaml"))
    guide = (REPOSITORY / "docs/guides/testing.md").read_text(encoding="utf-8")
    write(tmp_path / "guide", dict(re.findall(r"```yaml\n# include/(\S+)\n(.*?)```", guide, re.DOTALL)))
    for example, tests in {"metro": 4, "guide": 3, "web-shop": 3, "complete-journey": 2}.items():
        monkeypatch.chdir(tmp_path / example)
        status, lines = meshmart_test()
        assert ([line[:6] for line in lines], status) == (["passed"] * tests, 0), "\n".join(lines)


@pytest.mark.system
def test_many_tests_run_in_several_processes_and_keep_their_order(shop, monkeypatch):
    monkeypatch.setattr("meshmart.operations.unit_tests._TURNS_A_PROCESS", 2)
    tests = [f"{{name: t{n}, given: {{ods_things: [{{n: {n}}}]}}, expect: [{{n: {n or 1}}}]}}" for n in range(4)]
    write(shop, {"tables/ods_things.test.yaml": f"tests: [{', '.join(tests)}]"})
    status, (first, _, _, *others) = meshmart_test()
    assert (status, first) == (1, "FAILED  ods_things: t0")
    assert others == [f"passed  ods_things: t{n}" for n in range(1, 4)]
