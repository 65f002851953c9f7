"""The verdict describes the warehouse as it is, and what the pages say to do cures it."""

import random
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

import pytest
from sqlalchemy import make_url

from meshmart.core.business_time import now
from meshmart.core.errors import BlockedError, MeshmartError, SourceError, UnreachableError
from meshmart.operations.forget import forget, scrub
from meshmart.project.privacy import MASK
from meshmart.reports import write_reports
from meshmart.runtime.preflight import preflight
from tests.support import crashes
from tests.support.mariadb_server import execute
from tests.support.pages import DAILY, assert_counted, on_disk, site, status, text, verdict
from tests.support.ports import free_port
from tests.support.projects import Project
from tests.support.shops import GOODS, GOODS_HEADER, SALES_HEADER, create_shop, declare_goods, declare_shop

AT_MOST = {"expect": "column_values_to_be_between", "column": "quantity"}
TASKS = ("ods_goods", "ods_sales", "checkpoint_ods", "dw_goods", "dw_sales", "checkpoint_dw", "dm_revenue")
STATES = dict.fromkeys(TASKS, "success")


@pytest.fixture(autouse=True)
def in_the_daily_dag(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CTX_DAG_ID", DAILY)


@pytest.fixture
def shop(embedded):
    declare_shop(embedded)
    embedded.settings(alerts={"may_be_stale": ["ods_goods", "ods_sales"]})
    embedded.export("goods", GOODS_HEADER, "g,tea,2.00")
    embedded.export("sales", SALES_HEADER, "1,g,2024-03-01,3")
    return embedded


def follow_the_to_do(project, run_id):
    """Clears the tasks that it links to, with their downstream tasks."""
    remedy = site(project, states=STATES).overview().partition('class="remedy"')[2].partition("</dd>")[0]
    named, declared = re.findall(r'/tasks/(\w+)"', remedy), project.context().project
    cleared = {*named, *declared.checkpoints, *(table for task in named for table in declared.below(task))}
    project.run(run_id=run_id, tables=[task for task in declared.tasks if task in cleared])
    return named


@pytest.mark.parametrize("kind", ["full", pytest.param("zipper", marks=pytest.mark.system)])
def test_putting_the_last_good_file_back_clears_a_blocked_batch(embedded, kind):
    declare_goods(embedded, kind, bad_rows={"rows": 0})
    embedded.export("goods", GOODS_HEADER, "g,tea,2.00")
    embedded.run()
    embedded.export("goods", GOODS_HEADER, "g,tea,cheap")
    with pytest.raises(BlockedError):
        embedded.run(run_id="night")
    assert (verdict(embedded), embedded.count("meta_quarantine")) == ("Blocked", 1)

    embedded.export("goods", GOODS_HEADER, "g,tea,2.00")
    follow_the_to_do(embedded, "night")

    assert (verdict(embedded), embedded.count("meta_quarantine")) == ("Good", 0)


def test_a_bad_days_file_blocks_until_it_is_removed_whatever_other_days_are_loaded(project):
    declare_goods(project, "snapshot", bad_rows={"rows": 0})
    project.settings(alerts={"may_be_stale": ["ods_goods"]})
    for day, price in (("01", "2"), ("02", "cheap"), ("03", "dear")):
        project.export(f"goods/2024-03-{day}", GOODS_HEADER, f"g,tea,{price}")
    with pytest.raises(BlockedError):
        project.run(run_id="night")
    (project.exports / "goods/2024-03-03.csv").unlink()
    with pytest.raises(BlockedError):
        project.run(run_id="night")

    project.run("2024-03-01", run_id="backfill")
    assert "of ods_goods (2024-03-02), the check" in text(site(project).overview())
    assert project.lines("SELECT scope FROM meta_quarantine") == ["2024-03-02"]

    (project.exports / "goods/2024-03-02.csv").unlink()
    follow_the_to_do(project, "night")
    assert (verdict(project), project.count("meta_quarantine")) == ("Good", 0)


@pytest.mark.system
def test_taking_a_new_check_out_again_clears_the_batch_that_it_blocked(shop):
    shop.run()
    declare_shop(shop, fact={"checks": [AT_MOST | {"max_value": 1}]})
    with pytest.raises(BlockedError):
        shop.run()
    declare_shop(shop)
    shop.run()

    assert (verdict(shop), shop.count("meta_quarantine")) == ("Good", 0)


def test_corrected_rows_turn_their_run_good_and_are_counted_once(shop):
    shop.export("sales", SALES_HEADER, "1,g,2024-03-01,3", "2,g,2024-03-01,lots")
    shop.run(run_id="night")
    assert text(site(shop).run(DAILY, "night")).startswith("Warnings")

    shop.export("sales", SALES_HEADER, "1,g,2024-03-01,3", "2,g,2024-03-01,4")
    shop.run(run_id="night")

    page = site(shop).run(DAILY, "night")
    shown, _, earlier = text("<main>" + page.partition('id="ods_sales"')[2]).partition("Earlier in this run")
    assert text(page).startswith("Good") and verdict(shop) == "Good"
    assert "2 rows in, 1 written" in shown and "lots" not in shown
    assert "lots" in earlier


def test_sales_on_the_placeholder_stay_a_warning_with_their_rows_until_their_goods_arrive(shop):
    shop.export("sales", SALES_HEADER, "1,g,2024-03-01,3", "2,jam,2024-03-01,1", "3,jam,2024-03-01,1")
    shop.run()
    shop.run(run_id="quiet")

    for page in (site(shop).overview(), site(shop).run(DAILY, "quiet")):
        assert "with warnings on 1 table" in text(page)
        assert "no row is on a placeholder fails on 2 rows" in text(page)
        assert page.count("<td>jam</td>") == 2
    shop.export("goods", GOODS_HEADER, "g,tea,2.00", "jam,Jam,1.00")
    shop.run()
    assert verdict(shop) == "Good"


@pytest.mark.system
def test_a_sale_that_names_no_goods_warns_unless_they_are_optional(shop):
    shop.export("sales", SALES_HEADER, "1,,2024-03-01,3")
    shop.run()
    assert verdict(shop) == "Published"

    shop.edit("include/tables/dw_sales.yaml", "by: goods_id", "by: goods_id\n  optional: true")
    shop.run()
    assert verdict(shop) == "Good"


@pytest.mark.parametrize("table", ["sales", pytest.param("fact", marks=pytest.mark.system)])
def test_a_warning_shows_its_rows_and_outlasts_clean_batches_until_those_are_corrected(project, table):
    fields = {"sales": {"exports": "changes"}, "fact": {}}
    fields[table] |= {"checks": [AT_MOST | {"max_value": 50, "else": "warn"}]}
    declare_shop(project, **fields)
    project.export("goods", GOODS_HEADER, "g,tea,2.00")

    def load(day, *sales):
        project.export(f"sales/2024-03-0{day}", SALES_HEADER, *(f"{n},g,2024-03-01,{units}" for n, units in sales))
        project.run(run_id=f"day {day}")
        return [(one.rows, [row[3] for row in one.sample.rows]) for _, one in site(project).account.warnings]

    assert load(1, (1, 77), (2, 88), (3, 1)) == [(2, ["77", "88"])]
    assert "<td>77</td>" in site(project).run(DAILY, "day 1")
    assert load(2, (4, 1)) == [(2, ["77", "88"])]
    assert load(3, (1, 7), (5, 99)) == [(2, ["88", "99"])]
    assert load(4, (2, 8), (5, 9)) == []


@pytest.mark.system
def test_once_the_rows_that_a_warning_shows_are_corrected_it_shows_the_next(shop):
    declare_shop(shop, fact={"checks": [AT_MOST | {"max_value": 50, "else": "warn"}]})
    for corrected in (0, 20):
        shop.export("sales", SALES_HEADER, *(f"{n},g,2024-03-01,{1 if n < corrected else 99}" for n in range(22)))
        shop.run()

    ((_, warning),) = site(shop).account.warnings
    assert (warning.rows, [row[0] for row in warning.sample.rows]) == (2, ["20", "21"])


@pytest.mark.system
def test_a_warnings_rows_are_masked_and_are_reached_by_a_later_mark_and_by_forget(embedded, monkeypatch, capsys):
    personal = {"type": "text", "personal": True}
    check = {"expect": "column_values_to_be_between", "column": "price", "max_value": 5, "else": "warn"}
    declare_goods(embedded, "full", columns=GOODS | {"mail": personal}, checks=[check])
    embedded.export("goods", GOODS_HEADER + ",mail", "1,Secret,9,ana@private", "2,Other,1,bo@private")
    embedded.run(run_id="night")

    def stored():
        return str(embedded.query("SELECT state FROM meta_table") + embedded.query("SELECT wrong_rows FROM meta_check"))

    assert f"<td>Secret</td><td>9.00</td><td>{MASK}</td>" in site(embedded).overview()
    assert "private" not in on_disk(embedded) + stored()
    declare_goods(embedded, "full", columns=GOODS | {"mail": personal, "name": personal}, checks=[check])
    pages = site(embedded)
    assert "Secret" not in pages.overview() + pages.run(DAILY, "night") + status(embedded, monkeypatch, capsys)
    scrub(run := embedded.context(), forget(run, "goods", ["1"], []))
    assert "Secret" not in on_disk(embedded) + stored()


def test_the_overview_says_when_the_command_stops_on_a_missing_export(shop, monkeypatch):
    monkeypatch.delenv("AIRFLOW_CTX_DAG_ID")
    shop.run()
    (shop.exports / "sales.csv").unlink()

    preflight(shop.context())
    with pytest.raises(SourceError) as failure:
        shop.run(flow=DAILY)

    shown = text(site(shop).overview())
    assert shown.startswith("Failed ods_sales failed")
    assert str(failure.value).splitlines()[0] in shown and "then run meshmart run." in shown


def test_the_overview_says_when_the_warehouse_does_not_answer(shop):
    shop.run()
    away = Project(shop.root, f"mysql+pymysql://nobody@127.0.0.1:{free_port()}/warehouse")

    with pytest.raises(UnreachableError):
        preflight(away.context())

    assert verdict(shop) == "Failed"
    shop.run()
    assert verdict(shop) == "Good"


def test_a_killed_task_no_longer_counts_once_its_table_has_had_a_step(shop):
    shop.run(tables=["ods_goods"])
    killed = {"latest": "night", "states": {"ods_goods": "failed"}}

    assert verdict(shop, **killed, ended=now()) == "Failed"
    assert verdict(shop, **killed, ended=now() - timedelta(hours=1)) == "Pending"


@pytest.mark.parametrize("is_new", [False, pytest.param(True, marks=pytest.mark.system)])
def test_an_audit_that_blocks_shows_its_rows_and_a_task_whose_clearing_cures_it(shop, is_new):
    """A new audit on rows that have landed is caught by the layer's checkpoint."""
    shop.export("sales", SALES_HEADER, "1,g,2024-03-01,3", "2,g,2024-03-01,4000")
    if is_new:
        shop.run()
    query = f"SELECT sale_id, quantity FROM {'ods_sales_current' if is_new else 'dw_sales'} WHERE quantity > 100"
    declare_shop(shop, **{"sales" if is_new else "fact": {"audits": [{"name": "few units", "wrong_rows": query}]}})
    with pytest.raises(BlockedError):
        shop.run(run_id="night")
    assert "<td>2</td><td>4000</td>" in site(shop).run(DAILY, "night")

    shop.export("sales", SALES_HEADER, "1,g,2024-03-01,3", "2,g,2024-03-01,4")

    assert "ods_sales" in follow_the_to_do(shop, "night")
    assert verdict(shop) == "Good"


def test_the_reports_below_a_blocked_table_are_listed_and_say_so(shop, monkeypatch, capsys):
    declare_shop(shop, sales={"checks": [AT_MOST | {"max_value": 100}]})
    shop.write("include/sql/reports/by_day.sql", "SELECT sale_date, revenue FROM dm_revenue")
    shop.write("include/sql/reports/units.sql", "SELECT SUM(quantity) AS units FROM dw_sales")
    shop.write("include/sql/reports/prices.sql", "SELECT id, price FROM dw_goods")
    shop.run()
    shop.export("sales", SALES_HEADER, "1,g,2024-03-01,3", "2,g,2024-03-01,4000")
    with pytest.raises(BlockedError):
        shop.run()

    folder, pages = write_reports(shop.context()), site(shop)

    assert "Held back dw_sales dm_revenue Reports held back by_day units To do" in text(pages.overview())
    assert "Reports held back by_day waits for ods_sales units waits for ods_sales Table" in text(pages.lineage())
    assert "Reports that are held back: by_day, units." in status(shop, monkeypatch, capsys)
    says_so = {"by_day": True, "units": True, "prices": False}
    assert {name: "held back by ods_sales" in (folder / f"{name}.html").read_text() for name in says_so} == says_so
    assert {name: "held back" in text(pages.report(folder.name, name)) for name in says_so} == says_so


@pytest.mark.system
def test_each_kind_of_table_keeps_its_row_count_without_being_counted(embedded, monkeypatch):
    crashes.prepare(embedded)
    embedded.edit("include/tables/ods_copies.yaml", "kind: snapshot", "kind: snapshot\nkeep_days: 2")
    with monkeypatch.context() as patch:
        patch.setattr("meshmart.state.status.count_rows", lambda _, table: pytest.fail(f"{table} was counted"))
        for day in ("2024-03-01", "2024-03-03", "2024-03-02"):
            embedded.run(day)
            assert len(assert_counted(embedded)) == 7
        embedded.export("goods/2024-03-03", f"{GOODS_HEADER},note", "a,tea,6,new", "b,jam,2,", "e,salt,1,")
        embedded.run()
        assert len(assert_counted(embedded)) == 7

    embedded.discard("2024-03-02")
    embedded.run()
    assert len(assert_counted(embedded)) == 7


@pytest.mark.system
@pytest.mark.parametrize("server", ["mariadb", "binlog_server"])
def test_the_pages_follow_a_live_loop_over_a_mariadb_warehouse(request, server, mariadb, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CTX_DAG_ID", "sales_live")
    monkeypatch.setattr("meshmart.runtime.live._SURVEY_SECONDS", 0)
    source = create_shop(request.getfixturevalue(server).new_database())
    shop, viewer = Project(tmp_path, mariadb.new_database(), source), {"dags": ["sales_live"]}
    checks = [AT_MOST | {"max_value": 100}, AT_MOST | {"max_value": 50, "else": "warn"}]
    declare_shop(shop, sales={"checks": checks})
    shop.settings(live={"poll_seconds": 0.05, "capture": "cursor" if server == "mariadb" else "binlog"})

    def until(word):
        for _ in range(400):
            yield
            if verdict(shop, **viewer) == word:
                return
        pytest.fail(text(site(shop, **viewer).overview()))

    def script():
        execute(source, "INSERT INTO sales (quantity) VALUES (1), (2)")
        yield from until("Good")
        execute(source, "INSERT INTO sales (quantity) VALUES (4000)")
        yield from until("Blocked")
        pages = site(shop, **viewer, states={"loop": "running"})
        assert "the live loop tries again by itself" in text(pages.overview())
        assert "<td>4000</td>" in pages.quarantine()
        execute(source, "DELETE FROM sales WHERE quantity = 4000", "INSERT INTO sales (quantity) VALUES (60)")
        yield from until("Published")
        assert "<td>60</td>" in site(shop, **viewer).overview()
        execute(source, "DELETE FROM sales WHERE quantity = 60")
        yield from until("Good")

    shop.live(script())

    counts = {table: one.rows for table, one in site(shop, **viewer).account.tables.items()}
    assert counts == {table: shop.count(table) for table in counts} and counts["dw_sales"] == 2
    assert shop.count("meta_quarantine") == 0
    assert str(make_url(shop.warehouse).port) in site(shop, **viewer).overview()


@dataclass
class Model:
    """The source and the project, and what they call for."""

    sales: dict = field(default_factory=lambda: dict.fromkeys(range(30), ("g", "1")))
    faults: set = field(default_factory=set)

    def spoil(self, fault):
        self.faults.add(fault)
        if fault in SPOILT:
            self.sales[max(self.sales) + 1] = SPOILT[fault]

    def correct(self, fault, by_deleting):
        self.faults.remove(fault)
        for number in [number for number, sale in self.sales.items() if sale == SPOILT.get(fault)]:
            if by_deleting:
                del self.sales[number]
            else:
                self.sales[number] = "g", "2"

    def write(self, project):
        checks = [AT_MOST | {"max_value": 100}, AT_MOST | {"max_value": 50, "else": "warn"}]
        audits = [{"name": "no returns", "wrong_rows": "SELECT sale_id FROM dw_sales WHERE quantity < 0"}]
        declare_shop(project, fact={"checks": checks, "audits": audits})
        if "typo" in self.faults:
            project.edit("include/tables/dm_revenue.yaml", "kind: mart", "kind: mrat")
        project.export("goods", GOODS_HEADER, "g,tea,2.00")
        lines = (f"{n},{goods},2024-03-0{n % 3 + 1},{units}" for n, (goods, units) in self.sales.items())
        project.export("sales", SALES_HEADER, *lines)
        if "missing" in self.faults:
            (project.exports / "sales.csv").unlink()


SPOILT = {"blocks": ("g", "400"), "audit": ("g", "-1"), "warns": ("g", "60"), "bad": ("g", "x"), "unknown": ("z", "1")}


@pytest.mark.system
@pytest.mark.parametrize("seed", [1, 2])
def test_after_random_faults_corrections_and_reruns_the_verdict_agrees_with_the_warehouse(
    embedded, seed, monkeypatch, capsys
):
    dice, model, project = random.Random(seed), Model(), embedded
    is_refused = False

    def run_and_compare():
        nonlocal is_refused
        model.write(project)
        with suppress(MeshmartError):
            project.run(run_id=dice.choice(["night", "next", "other"]), confined=True)
        if "missing" not in model.faults:
            is_refused = bool(model.faults & {"blocks", "audit"})
        stopped = {"ods_sales": "missing" in model.faults, "dw_sales": is_refused, "dm_revenue": "typo" in model.faults}
        account, word = site(project).account, verdict(project)
        ((large, unknown, units),) = project.query(
            "SELECT COUNT(CASE WHEN quantity > 50 THEN 1 END), COUNT(*) - COUNT(total), SUM(quantity) FROM dw_sales"
        )
        assert [stop.task for stop in account.stops] == [task for task, is_so in stopped.items() if is_so]
        assert sorted(check.rows for _, check in account.warnings) == sorted(filter(None, [large, unknown]))
        assert account.quarantined == project.count("meta_quarantine")
        assert len(assert_counted(project)) == 5
        assert f"\n{word}: " in status(project, monkeypatch, capsys)
        if any(stopped.values()):
            assert word in ("Blocked", "Failed")
        else:
            assert word == ("Published" if model.faults else "Good")
            assert units == sum(int(units) for _, units in model.sales.values() if units != "x")

    run_and_compare()
    for _ in range(14):
        fault = dice.choice([*SPOILT, "missing", "typo", *sorted(model.faults), "rerun", "sell"])
        if fault in model.faults:
            model.correct(fault, by_deleting=dice.random() < 0.5)
        elif fault == "sell":
            model.sales[max(model.sales) + 1] = "g", "3"
        elif fault != "rerun":
            model.spoil(fault)
        run_and_compare()
    for fault in sorted(model.faults):
        model.correct(fault, by_deleting=dice.random() < 0.5)
        run_and_compare()

    assert (verdict(project), project.count("meta_quarantine")) == ("Good", 0)
