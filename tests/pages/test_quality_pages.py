"""What steps publish for the pages, and the pages made from it, without Airflow."""

import csv
import io
import json
import os
import time
from datetime import timedelta
from itertools import combinations

import pytest

from meshmart.checks.gate import Gate, Result
from meshmart.core.business_time import now
from meshmart.core.errors import BlockedError, SourceError
from meshmart.pages import extracts, prune
from meshmart.pages.lineage import lay_out
from meshmart.pages.publisher import KEPT_FAILURES
from meshmart.pages.viewer import NotFoundError, RefusedError
from meshmart.project.privacy import MASK
from tests.support.pages import DAILY, on_disk, site, store, text
from tests.support.shops import GOODS, GOODS_HEADER, SALES_HEADER, declare_goods, declare_shop

PERSONAL = {"type": "text", "personal": True}


@pytest.fixture(autouse=True)
def in_the_daily_dag(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CTX_DAG_ID", DAILY)


@pytest.fixture
def goods(embedded):
    declare_goods(embedded, "full")
    embedded.export("goods", GOODS_HEADER, "1,Tea,3.00")
    return embedded


def load(project, run_id="night", **options):
    return project.run(run_id=run_id, **options)


def test_a_blocked_batch_names_its_check_its_rows_what_waits_and_the_task_to_clear(project):
    check = {"expect": "column_values_to_be_between", "column": "quantity", "max_value": 100}
    declare_shop(project, fact={"checks": [check]})
    project.export("goods", GOODS_HEADER, "1,Tea,3.00")
    project.export("sales", SALES_HEADER, "1,1,2024-05-01,2", "2,1,2024-05-01,4000")
    with pytest.raises(BlockedError):
        load(project)

    pages = site(project, states=dict.fromkeys(["ods_sales", "dw_goods"], "success") | {"dw_sales": "failed"})
    report = pages.run(DAILY, "night")

    for shown in (text(report), text(pages.overview())):
        assert shown.startswith("Blocked dw_sales is blocked")
        assert "the check column_values_to_be_between(quantity, max_value=100) failed on 1 row" in shown
        assert "Held back dm_revenue To do" in shown
        assert "clear the task ods_sales with its downstream tasks" in shown
    assert 'href="/dags/warehouse_daily/runs/night/tasks/ods_sales"' in report
    assert "<td>4000</td>" in report
    assert text(report).index("failed column_values") < text(report).index("passed")
    assert "mart · held back" in pages.lineage()


def test_a_cleared_task_shows_as_published_and_keeps_its_earlier_failure(goods):
    goods.settings(bad_rows={"rows": 0})
    goods.export("goods", GOODS_HEADER, "1,Tea,cheap")
    with pytest.raises(BlockedError):
        load(goods)
    goods.export("goods", GOODS_HEADER, "1,Tea,3.00")
    load(goods)

    pages = site(goods)
    now_shown, _, earlier = text(pages.run(DAILY, "night")).partition("Earlier in this run")

    assert now_shown.startswith("Good Published, and every check passed")
    assert "cheap" in earlier
    assert text(pages.overview()).startswith("Good")
    assert "No rows" in pages.quarantine()


def test_a_crashed_check_says_that_it_crashed(goods, monkeypatch):
    crash = Result("prices are sane", "warn", "crashed", 1, detail="division by zero")
    monkeypatch.setattr(Gate, "conditions", lambda gate, *_: gate.results.append(crash))
    with pytest.raises(BlockedError):
        load(goods)

    assert "the check prices are sane crashed: division by zero" in text(site(goods).run(DAILY, "night"))


def test_a_failure_without_a_batch_shows_its_message(goods):
    (goods.exports / "goods.csv").unlink()
    with pytest.raises(SourceError) as failure:
        load(goods)

    assert str(failure.value) in text(site(goods).run(DAILY, "night"))


def test_a_task_that_published_nothing_turns_the_verdict_and_points_to_its_log(goods):
    load(goods)

    pages = site(goods, latest="next", states={"ods_goods": "failed"})

    for page in (pages.run(DAILY, "next"), pages.overview()):
        assert text(page).startswith("Failed ods_goods failed before it could report")
        assert "/runs/next/tasks/ods_goods" in page


def test_the_overview_is_not_good_before_the_first_load_or_after_a_missed_night(goods, monkeypatch):
    assert "Nothing has been loaded yet" in site(goods).overview()
    load(goods)
    monkeypatch.setattr("meshmart.state.account.now", lambda: now() + timedelta(days=2))

    assert "Nothing has run for 48 hours" in site(goods).overview()


def test_the_overview_is_not_good_when_runs_succeed_on_old_exports(goods):
    (goods.exports / "goods.csv").unlink()
    goods.export("goods/2024-05-01", GOODS_HEADER, "1,Tea,3.00")
    load(goods)

    assert text(site(goods).overview()).startswith("Stale ods_goods shows the source as it was")
    goods.settings(alerts={"may_be_stale": ["ods_goods"]})
    assert text(site(goods).overview()).startswith("Good")


def test_drift_is_shown(goods):
    for run_id, price in (("before", 3), ("night", 300)):
        goods.export("goods", GOODS_HEADER, *(f"{n},Tea,{price}" for n in range(40)))
        load(goods, run_id)

    assert "drift price the mean is 300.00, against 3.00 before" in text(site(goods).run(DAILY, "night"))


def test_markup_and_formulas_stay_text(goods):
    goods.export("goods", GOODS_HEADER, "1,<b>x</b>,bad", "2,=1+1,bad", "3,<b>x</b>,1")
    load(goods, '"><b>x</b>')

    pages = site(goods)

    for page in (pages.run(DAILY, '"><b>x</b>'), pages.quarantine(), pages.overview()):
        assert "<b>x</b>" not in page
        assert "<b>x</b>" in text(page)
    assert [row["name"] for row in csv.DictReader(io.StringIO(pages.quarantine_csv("ods_goods")))] == [
        "<b>x</b>",
        "'=1+1",
    ]


def test_personal_columns_keys_and_broken_lines_never_reach_the_files(goods):
    declare_goods(goods, "full", columns=GOODS | {"id": PERSONAL})
    goods.export("goods", GOODS_HEADER, "ana@secret,Tea,bad", "hemi@secret,Tea,1,extra", "mere@secret,Tea,1")
    load(goods)

    rows = list(csv.DictReader(io.StringIO(site(goods).quarantine_csv("ods_goods"))))

    assert "secret" not in on_disk(goods)
    assert sorted((row["id"], row["name"], row["_line"]) for row in rows) == [("", "", MASK), (MASK, "Tea", "")]


def test_a_column_marked_later_is_masked_in_older_pages_at_once_and_in_their_files_by_the_next_step(goods):
    check = {"expect": "column_most_common_value_to_be_in_set", "column": "name", "value_set": ["Tea"]}
    declare_goods(goods, "full", checks=[check])
    goods.export("goods", GOODS_HEADER, "1,Secret,bad", "2,Secret,1")
    with pytest.raises(BlockedError):
        load(goods)

    def shown():
        pages = site(goods)
        return [pages.run(DAILY, "night"), pages.overview(), pages.quarantine(), pages.quarantine_csv("ods_goods")]

    assert all("Secret" in page for page in shown())
    declare_goods(goods, "full", columns=GOODS | {"name": PERSONAL})
    assert not any("Secret" in page for page in shown())
    load(goods, "next")
    assert "Secret" not in on_disk(goods)


def test_many_batches_under_one_run_id_keep_the_latest_and_the_failures(goods):
    declare_goods(goods, "snapshot")
    goods.settings(bad_rows={"rows": 1})
    (goods.exports / "goods.csv").unlink()
    goods.export("goods/2024-05-01", GOODS_HEADER, "1,Tea,bad", "3,Oil,bad")
    for day in range(2, 12):
        goods.export(f"goods/2024-05-{day:02}", GOODS_HEADER, "1,Tea,3", f"2,Jam,{'bad' if day < 10 else 4}")
    with pytest.raises(BlockedError):
        load(goods, tables=["ods_goods"])
    for _ in range(KEPT_FAILURES + 2):
        with pytest.raises(BlockedError):
            load(goods, tables=["ods_goods"])

    step = store(goods).step(DAILY, "night", "ods_goods")

    assert step.batch_count == 11 + KEPT_FAILURES + 2
    assert [batch.is_blocked for batch in step.batches] == [True] * KEPT_FAILURES + [False] * KEPT_FAILURES
    assert len(step.earlier) == KEPT_FAILURES
    assert len(store(goods).table("ods_goods").trend) == 1


def test_a_quarantine_file_is_bounded_and_rewritten_only_when_its_rows_change(goods, monkeypatch):
    monkeypatch.setattr(extracts, "QUARANTINE_ROWS", 2)
    goods.export("goods", GOODS_HEADER, "1,Tea,bad", "2,Jam,bad", "3,Oil,bad", "4,Rye,1")
    load(goods)
    file = store(goods).folder.local / "quarantine/ods_goods.json"
    written = file.stat().st_mtime_ns

    load(goods, "next")
    assert file.stat().st_mtime_ns == written
    assert "3 rows of ods_goods in quarantine" in site(goods).quarantine()
    assert "have the newest 2" in site(goods).quarantine()

    goods.export("goods", GOODS_HEADER, "1,Tea,worse", "2,Jam,bad", "3,Oil,bad", "4,Rye,1")
    load(goods, "next", tables=["ods_goods"])
    assert "worse" in site(goods).quarantine()


def test_files_that_cannot_be_written_do_not_fail_the_load(goods, caplog):
    goods.write(".meshmart/quality", "a file in the folder's place")

    assert load(goods)["ods_goods"].rows_out == 1
    assert "The quality pages were not updated after ods_goods" in caplog.text


def test_a_damaged_file_is_replaced_by_the_next_step(goods):
    load(goods)
    for file in store(goods).folder.local.rglob("*.json"):
        file.write_text("{")
    assert "no quality report" in site(goods).run(DAILY, "night")

    load(goods)
    assert text(site(goods).overview()).startswith("Good")


def test_rows_are_only_for_those_who_may_see_a_dag_that_loads_the_table(goods, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CTX_DAG_ID", "stock")
    goods.export("goods", GOODS_HEADER, "1,Tea,cheap", "2,Jam,1")
    load(goods)
    monkeypatch.delenv("AIRFLOW_CTX_DAG_ID")
    load(goods, "by hand")

    allowed, other = site(goods, dags=["stock"]), site(goods, dags=[DAILY])

    assert "cheap" in allowed.run("stock", "night")
    assert "cheap" in allowed.quarantine()
    for page in (other.overview(), other.quarantine(), other.run(DAILY, "night"), other.run("", "by hand")):
        assert "ods_goods" not in page
    with pytest.raises(RefusedError):
        other.run("stock", "night")
    with pytest.raises(RefusedError):
        other.quarantine_csv("ods_goods")


def test_pruning_removes_old_runs_but_not_the_last_of_a_table(goods):
    for run_id in ("old", "recent", "last"):
        load(goods, run_id)
    for run_id, days in (("old", 31), ("recent", 29), ("last", 31)):
        then = time.time() - days * 86_400
        os.utime(store(goods).run_stamp(DAILY, run_id).local, (then, then))

    assert prune(goods.context().project, keep_days=30) == 1
    assert {run_id for _, run_id in store(goods).recent_runs(10)} == {"recent", "last"}


@pytest.fixture
def edition(goods):
    goods.write("include/sql/reports/names.sql", "SELECT id, name FROM ods_goods ORDER BY id")
    manifest = {"flow": "olap_reports", "run_id": "r", "written_at": "2024-05-01T00:00:00+00:00", "fresh_as_of": None}
    manifest["reports"] = [{"name": "names", "title": "<b>Names</b>", "description": ""}]
    for folder in ("2024-05-01", ".draft"):
        goods.write(f".meshmart/reports/{folder}/manifest.json", json.dumps(manifest))
        goods.write(f".meshmart/reports/{folder}/names.csv", "id,name\n1,Tea\n")
        goods.write(f".meshmart/reports/{folder}/names.html", "Tea")
    return "2024-05-01"


def test_only_the_listed_files_of_finished_reports_are_served(goods, edition):
    pages = site(goods)

    assert "<b>Names</b>" in text(pages.reports())
    assert f"/reports/{edition}/names" in pages.run("olap_reports", "r")
    assert pages.report_file(edition, "names", "html").read_text() == "Tea"
    for parts in [
        (".draft", "names", "html"),
        (f"../reports/{edition}", "names", "html"),
        (edition, "../../../exports/goods", "csv"),
        (edition, "manifest", "json"),
        (edition, "names", "xlsx"),
    ]:
        with pytest.raises(NotFoundError):
            pages.report_file(*parts)


def test_a_report_written_before_its_column_was_marked_personal_is_withheld(goods, edition):
    declare_goods(goods, "full", columns=GOODS | {"name": PERSONAL})

    with pytest.raises(NotFoundError, match="marked personal"):
        site(goods).report_file(edition, "names", "html")
    goods.write(f".meshmart/reports/{edition}/names.csv", f"id,name\n1,{MASK}\n")
    assert site(goods).report_file(edition, "names", "csv").is_file()


def test_lineage_draws_each_table_right_of_its_inputs_and_none_over_another():
    inputs = {"a": [], "b": [], "c": ["a"], "d": ["a", "b"], "a_table_with_a_very_long_name": ["c"], "e": ["a", "d"]}

    graph = lay_out(inputs)

    boxes = graph.boxes
    assert {(edge.source, edge.target) for edge in graph.edges} == {(s, t) for t in inputs for s in inputs[t]}
    assert all(boxes[edge.source].x + boxes[edge.source].width < boxes[edge.target].x for edge in graph.edges)
    assert all(one.x != other.x or abs(one.y - other.y) > one.height for one, other in combinations(boxes.values(), 2))
    assert all(0 <= box.y <= graph.height - box.height and box.x + box.width <= graph.width for box in boxes.values())


def test_a_checkpoint_that_failed_in_one_flow_stays_shown_when_another_flow_passes(embedded, monkeypatch):
    declare_shop(embedded)
    embedded.export("goods", GOODS_HEADER, "g,tea,2.00")
    embedded.export("sales", SALES_HEADER, "1,g,2024-03-01,3")
    audits = [{"name": "no store is shut", "wrong_rows": "SELECT id FROM ods_stores WHERE id = 'shut'"}]
    stores = {"kind": "full", "flow": "store_status", "columns": {"id": "text"}}
    embedded.declare("ods_stores", **stores)
    embedded.declare("dm_stores", "SELECT id FROM ods_stores", kind="mart")
    embedded.export("stores", "id", "shut")
    embedded.run(tables=["ods_stores"])
    embedded.declare("ods_stores", **stores, audits=audits)

    def run(flow):
        monkeypatch.setenv("AIRFLOW_CTX_DAG_ID", flow)
        embedded.run(flow=flow, run_id="night")

    with pytest.raises(BlockedError):
        run("store_status")
    run(DAILY)

    both = (DAILY, "store_status")
    assert "checkpoint_ods is blocked" in text(site(embedded, dags=both).overview())
    report = text(site(embedded, dags=both).run("store_status", "night"))
    assert ("dm_stores" in report, "dm_revenue" in report) == (True, False)
    assert "no store is shut" not in text(site(embedded, dags=(DAILY,)).overview())
    embedded.export("stores", "id", "open")
    run("store_status")
    assert "is blocked" not in text(site(embedded, dags=both).overview())
