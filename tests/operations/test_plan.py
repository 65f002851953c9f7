"""A plan against what the run after it does to the tables."""

import json
import os
from collections import Counter
from contextlib import suppress
from decimal import Decimal

import pytest

from meshmart.core.errors import MeshmartError
from meshmart.operations.plan import plan
from meshmart.operations.plan.rendering import as_markdown, as_text
from meshmart.runtime.runner import run_all, run_step
from tests.support.edits import EditedShop, everything, files_of
from tests.support.mysql_users import as_user, on_database
from tests.support.projects import Project
from tests.support.shops import GOODS, GOODS_HEADER, SALES, SALES_HEADER, declare_goods, declare_shop

SEED = int(os.environ.get("MESHMART_TEST_SEED", 1))
EDITS = int(os.environ.get("MESHMART_TEST_EDITS", 4))


def planned(project, **options):
    found = plan(project.context(confined=True, **options))
    return found, {one.table: one for one in found.tables}


def run_noting_failures(project):
    failed = set()

    def step(run, name):
        try:
            return run_step(run, name)
        except MeshmartError:
            failed.add(name)
            raise

    with suppress(MeshmartError):
        run_all(project.context(confined=True), do=step)
    return failed


def state_of(tables, table):
    found = (json.loads(row["state"]) for row in tables["meta_table"] if row["table_name"] == table)
    return next(found, {"columns": {}, "key": []})


def held_in(tables, table):
    return {row["row_key"]: row["is_blocked"] for row in tables["meta_quarantine"] if row["table_name"] == table}


def counted(before, after, table):
    """Rows added, removed and changed, in the columns that both have."""
    old, new = state_of(before, table), state_of(after, table)
    names = [name for name in new["columns"] if name in old["columns"]]
    was, now = before.get(table, []), after[table]
    if new["key"] and set(new["key"]) == set(old["key"]):
        was, now = ({tuple(row[c] for c in new["key"]): [row[c] for c in names] for row in rows} for rows in (was, now))
        return len(now.keys() - was), len(was.keys() - now), sum(was[key] != now[key] for key in was.keys() & now)
    was, now = (Counter(tuple(row[c] for c in names) for row in rows) for rows in (was, now))
    return (now - was).total(), (was - now).total(), 0


def assert_plan_is_what_run_does(project):
    before, files = everything(project), files_of(project)
    found, tables = planned(project)
    assert everything(project) == before and files_of(project) == files
    failed, after = run_noting_failures(project), everything(project)
    assert {one.table for one in found.tables if one.fails} == failed
    differs = False
    for table in (name for name in after if name.startswith(("dw_", "dm_"))):
        one, counts = tables.get(table), counted(before, after, table)
        old, new = state_of(before, table)["columns"], state_of(after, table)["columns"]
        differs = differs or any(counts) or old != new
        was, now = {key for key, blocked in held_in(before, table).items() if not blocked}, held_in(after, table).keys()
        if one and not one.held_back_by and not one.error:
            assert (one.quarantine.entering, one.quarantine.leaving) == (len(now - was), len(was - now)), table
        if not (one and one.rows):
            assert before[table] == after[table], table
            continue
        rows = one.rows
        assert (rows.added, rows.removed, rows.changed) == counts, table
        assert (rows.before, rows.after) == (len(before.get(table, [])), len(after[table])), table
        assert one.columns.gained == {name: new[name] for name in new.keys() - old}
        assert one.columns.lost == {name: old[name] for name in old.keys() - new}
        assert one.columns.retyped == {c: (old[c], new[c]) for c in old.keys() & new if old[c] != new[c]}
        assert one.amounts or not any(counts) or table not in ("dw_sales", "dm_days", "dm_goods")
        for name, amount in one.amounts.items():
            assert amount.after == sum(row[name] or 0 for row in after[table]), (table, name)
            assert amount.before == (sum(row[name] or 0 for row in before[table]) if name in old else None)
    assert found.verdict == "would fail" if failed else found.verdict == "changes" or not differs
    return found


@pytest.mark.system
def test_a_run_does_what_was_planned_for_random_edits(project):
    shop = EditedShop(project, SEED)
    project.run()
    for number in range(EDITS):
        shop.edit_at_random()
        if number % 3 == 2:
            shop.add_day()
            run_all(project.context(confined=True), ["ods_goods", "ods_sales"])
        print(number, shop.chosen, assert_plan_is_what_run_does(project).verdict)


def small_shop(project, **options):
    declare_shop(project, **options)
    project.export("goods", GOODS_HEADER, "a,Ada Lovelace,2.00", "b,```<b>|\x1b[2J,3.00")
    project.export("sales", SALES_HEADER, "1,a,2024-03-01,1", "2,b,2024-03-01,2", "3,a,2024-03-02,9")
    project.write("include/sql/reports/days.sql", "SELECT sale_date, revenue FROM dm_revenue")


def test_a_plan_names_the_edit_with_its_rows_totals_checks_and_reports(project):
    small_shop(project)
    project.run()
    check = {"expect": "column_values_to_be_between", "column": "quantity", "max_value": 5, "else": "quarantine"}
    declare_shop(project, fact={"checks": [check]})
    project.edit("include/tables/dw_sales.yaml", "quantity * price", "quantity * price + sale_id - 1")
    project.edit("include/sql/dm/dm_revenue.sql", "AS revenue", "AS takings")
    found = planned(project)[0]
    fact, mart = found.tables
    assert [(one.kind, one.of) for one in fact.causes] == [("edited", ["checks", "measures"])]
    assert [(one.kind, one.of) for one in mart.causes] == [("edited", ["SELECT"]), ("below", ["dw_sales"])]
    assert (fact.rows.added, fact.rows.removed, fact.rows.changed_by_column) == (0, 1, {"total": 1})
    assert [(one.key, one.before, one.after) for one in fact.rows.changed_examples] == [
        ({"sale_id": "2"}, {"total": "6.00"}, {"total": "7.00"})
    ]
    assert (fact.amounts["total"].before, fact.amounts["total"].after) == (Decimal(26), Decimal(9))
    assert [(one.effect, one.rows) for one in fact.checks] == [("quarantine", 1)]
    assert [row["sale_id"] for row in fact.quarantine.examples] == ["3"]
    assert (list(mart.columns.gained), list(mart.columns.lost), mart.rows.removed) == (["takings"], ["revenue"], 1)
    assert (mart.amounts["takings"].before, mart.amounts["takings"].after) == (None, Decimal(9))
    assert found.verdict == "would fail" and "revenue" in found.reports[0].error
    assert project.lines("SELECT SUM(revenue) FROM dm_revenue") == ["26.00"]


def test_an_edit_to_ods_is_never_no_change_and_what_it_would_read_is_not_predicted(embedded):
    small_shop(embedded)
    embedded.run()
    assert planned(embedded)[0].verdict == "no change" and not planned(embedded)[0].tables
    for edit in ({"max_shrink": 1}, {"source": "other"}, {"omit": ["note"]}):
        declare_shop(embedded, sales=edit)
        found, tables = planned(embedded)
        assert found.verdict == "changes" and tables["ods_sales"].causes[0].of == list(edit)
        assert tables["dm_revenue"].awaits == ["ods_sales"] and tables["dm_revenue"].causes[0].of == ["dw_sales"]

    declare_shop(embedded, sales={"columns": SALES | {"till": "integer"}})
    embedded.edit("include/sql/dw/dw_sales.sql", "quantity", "quantity, till")
    found, tables = planned(embedded)
    assert found.verdict == "changes"
    assert (tables["dw_sales"].columns.gained, tables["dw_sales"].rows) == ({"till": "integer"}, None)
    embedded.edit("include/sql/dw/dw_sales.sql", "till", "tilt")
    found, tables = planned(embedded)
    assert "tilt" in tables["dw_sales"].error and tables["dm_revenue"].held_back_by == "dw_sales"

    declare_shop(embedded, goods={"key": ["id", "name"]})
    assert "Neither can change" in planned(embedded)[1]["ods_goods"].error

    declare_shop(embedded, sales={"audits": [{"name": "small", "wrong_rows": "SELECT * FROM ods_sales_current"}]})
    found, tables = planned(embedded)
    assert found.verdict == "would fail" and [(one.name, one.rows) for one in tables["ods_sales"].checks] == [
        ("small", 3)
    ]

    declare_shop(embedded)
    embedded.edit("include/sql/dm/dm_revenue.sql", "GROUP", "WHERE quantity > 0 GROUP")
    found, tables = planned(embedded)
    assert found.verdict == "no change" and tables["dm_revenue"].causes[0].of == ["SELECT"]


def test_values_that_are_or_were_personal_are_masked_and_others_stay_text(embedded):
    def label(formula, goods=GOODS):
        declare_goods(embedded, columns=goods)
        embedded.declare("dm_labels", f"SELECT id, {formula} AS label FROM ods_goods_current", kind="mart", key=["id"])
        return planned(embedded)[0]

    small_shop(embedded)
    embedded.run()
    found = label("name")
    assert "Ada Lovelace" in as_text(found) and "\x1b" not in as_text(found)
    outside = "".join(as_markdown(found).split("````")[::2])
    assert "```<b>" in as_markdown(found) and "<b>" not in outside
    embedded.run()

    marked = GOODS | {"name": {"type": "text", "personal": True}}
    assert "Ada" not in label("id", marked).model_dump_json()
    assert "ada" not in label("LOWER(name)", marked).model_dump_json().lower()
    embedded.run()
    (example, _) = label("id", marked).tables[0].rows.changed_examples
    assert (example.before, example.after) == ({"label": "•••"}, {"label": "a"})


@pytest.mark.system
def test_a_load_goes_ahead_during_a_plan_which_keeps_its_view(project):
    small_shop(project)
    project.run()
    project.edit("include/sql/dm/dm_revenue.sql", "SUM(total)", "SUM(total) * 2")
    edited, loads = project.context(), []
    project.edit("include/sql/dm/dm_revenue.sql", " * 2", "")

    def load_meanwhile(task):
        if task == "dm_revenue":
            project.export("sales", SALES_HEADER, "1,a,2024-03-01,1", "2,b,2024-03-01,2", "3,a,2024-03-02,10")
            loads.append(project.command("run"))

    (mart,) = plan(edited, on_begin=load_meanwhile).tables
    assert [load.returncode for load in loads] == [0]
    assert project.lines("SELECT SUM(revenue) FROM dm_revenue") == ["28.00"]
    assert [(one.before["revenue"], one.after["revenue"]) for one in mart.rows.changed_examples] == [
        ("8.00", "16.00"),
        ("18.00", "36.00"),
    ]


@pytest.mark.system
def test_a_plan_on_mysql_needs_no_right_to_write(tmp_path, mariadb):
    small_shop(project := Project(tmp_path, mariadb.new_database()))
    project.run()
    project.edit("include/tables/dw_sales.yaml", "quantity * price", "quantity * price + 1")
    project.warehouse = as_user(project.warehouse, on_database("SELECT, CREATE TEMPORARY TABLES"))
    assert planned(project)[1]["dm_revenue"].amounts["revenue"].after == 29


@pytest.mark.system
def test_the_exit_status_tells_ci_the_verdict(embedded):
    small_shop(embedded)
    assert embedded.command("plan").returncode == 1
    embedded.run()
    assert embedded.command("plan").returncode == 0
    embedded.edit("include/sql/dm/dm_revenue.sql", "GROUP", "WHERE quantity < 5 GROUP")
    changes = embedded.command("plan", "--format", "json")
    assert changes.returncode == 3
    assert json.loads(changes.stdout)["tables"][0]["amounts"] == {"revenue": {"before": "26.00", "after": "8.00"}}
    embedded.edit("include/sql/dm/dm_revenue.sql", "WHERE", "WHERE WHERE")
    fails = embedded.command("plan", "--format", "markdown")
    assert fails.returncode == 4 and "not valid SQL" in fails.stdout
