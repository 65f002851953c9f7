"""The daily chores, and the readiness that sales_mining waits for."""

from datetime import timedelta

import duckdb
import pytest
from pydantic import ByteSize, TypeAdapter

from meshmart.core.business_time import now
from meshmart.core.errors import BlockedError, DamageError, DeclarationError, MeshmartError, StaleError
from meshmart.engines.duckdb import DuckDbWarehouse
from meshmart.engines.mysql import MySqlWarehouse
from meshmart.operations.housekeeping import archive, audit, do_chore
from meshmart.operations.housekeeping.readiness import unready_inputs
from meshmart.state.schema import META
from meshmart.state.status import table_statuses
from tests.support.shops import GOODS_HEADER, SALES_HEADER, declare_shop

LOGS = ("meta_run_log", "meta_check", "meta_profile")
ODS = ["ods_goods", "ods_sales"]


def sell(project, count, quantity=1):
    project.export("sales", SALES_HEADER, *(f"{n},a,2024-12-{n:02},{quantity}" for n in range(1, count + 1)))


def shop(project, **options):
    declare_shop(project, **options)
    project.export("goods", GOODS_HEADER, "a,Apples,2.50")
    sell(project, 2)
    return project


def chore(project, name):
    lines = []
    do_chore(project.context(), name, lines.append)
    return "\n".join(lines)


@pytest.fixture
def later(monkeypatch):
    def move(module, **time):
        monkeypatch.setattr(f"meshmart.operations.housekeeping.{module}.now", lambda: now() + timedelta(**time))

    return move


def stored(project):
    return {log: sorted(project.query(f"SELECT {', '.join(META[log].columns)} FROM {log}"), key=str) for log in LOGS}


def archived(project, log):
    """As docs/guides/housekeeping.md says to read it."""
    folder = project.root / ".meshmart/archive" / log
    if not list(folder.glob("*.parquet")):
        return []
    return duckdb.sql(f"SELECT {', '.join(META[log].columns)} FROM '{folder}/*.parquet'").fetchall()


def everywhere(project):
    return {log: sorted(rows + archived(project, log), key=str) for log, rows in stored(project).items()}


def with_history(project):
    """Eight loads of the sales, the first of them logged in an earlier month, and then a step that failed."""
    shop(project).run()
    project.tamper("UPDATE meta_run_log SET started_at = TIMESTAMP '2024-12-31 23:59:59.999999', note = 'a\n\"é\"'")
    for count in range(3, 10):
        sell(project, count)
        project.run(tables=["ods_sales"])
    project.export("sales", "wrong,header")
    with pytest.raises(MeshmartError):
        project.run()
    return project


def statuses(project):
    with project.context().reading() as warehouse:
        return table_statuses(project.context().project, warehouse)


@pytest.mark.system
def test_old_log_rows_move_to_the_archive_and_can_be_read_back(project, later):
    rows = stored(with_history(project))
    batches, status = project.query("SELECT * FROM meta_batch ORDER BY batch_id"), statuses(project)

    chore(project, "archive_logs")
    assert {row[0].year for row in archived(project, "meta_run_log")} == {2024}
    assert archived(project, "meta_check") == archived(project, "meta_profile") == []

    later("archive", days=91)
    for _ in range(2):
        chore(project, "archive_logs")
        assert everywhere(project) == rows
    assert all(archived(project, log) for log in LOGS)
    assert len(list((project.root / ".meshmart/archive/meta_run_log").iterdir())) >= 2
    assert sorted(project.lines("SELECT table_name FROM meta_run_log")) == sorted(project.context().project.tasks)
    assert project.lines("SELECT COUNT(DISTINCT batch_id) FROM meta_profile WHERE table_name = 'ods_sales'") == ["7"]
    assert project.query("SELECT * FROM meta_batch ORDER BY batch_id") == batches
    assert statuses(project) == status
    assert any(table.failure for table in status)


def test_a_crash_at_any_point_of_archiving_loses_no_row_and_doubles_none(project, later, monkeypatch):
    shop(project).run()
    sell(project, 3)
    project.run(tables=["ods_sales"])
    rows = stored(project)
    later("archive", days=91)

    def crash(*arguments):
        raise KeyboardInterrupt

    flush = archive._flush
    before_the_swap = [(archive, "_flush", crash)]
    after_the_swap = [(archive, "_flush", lambda path: crash() if path.is_dir() else flush(path))]
    at_the_delete = [(engine, "remove", crash) for engine in (DuckDbWarehouse, MySqlWarehouse)]
    for patches in (before_the_swap, after_the_swap, at_the_delete):
        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            for patch in patches:
                patched.setattr(*patch)
            chore(project, "archive_logs")
        assert stored(project) == rows
    assert archived(project, "meta_run_log")

    chore(project, "archive_logs")

    assert everywhere(project) == rows
    assert stored(project) != rows


def test_an_unreadable_archive_file_is_not_overwritten_and_its_months_rows_stay(embedded):
    shop(embedded).run(tables=ODS)
    embedded.tamper("UPDATE meta_run_log SET started_at = TIMESTAMP '2024-12-01'")
    embedded.run(tables=ODS)
    rows = stored(embedded)
    embedded.write(".meshmart/archive/meta_run_log/2024-12.parquet", "damaged")

    with pytest.raises(MeshmartError, match=r"2024-12\.parquet"):
        chore(embedded, "archive_logs")

    assert stored(embedded) == rows
    assert (embedded.root / ".meshmart/archive/meta_run_log/2024-12.parquet").read_text() == "damaged"


def test_pruning_keeps_recent_folders_each_flows_newest_and_what_is_not_meshmarts(embedded):
    shop(embedded).run(tables=ODS)
    embedded.settings(housekeeping={"keep_report_days": 30})

    def folder(days, flow):
        return f"{now() - timedelta(days=days):%Y-%m-%dT%H%M%S.%f}Z-{flow}"

    kept = [folder(1, "olap_reports"), folder(29, "olap_reports"), folder(50, "sales_mining"), "year-end"]
    kept += [folder(90, "olap_reports") + "-audited", "." + folder(0, "sales_mining")]
    old = [folder(32, "olap_reports"), folder(60, "sales_mining"), "." + folder(40, "sales_mining")]
    for name in kept + old:
        embedded.write(f".meshmart/reports/{name}/manifest.json", "")

    assert "Deleted 3 report folders" in chore(embedded, "prune_reports")
    assert {path.name for path in (embedded.root / ".meshmart/reports").iterdir()} == set(kept)


def test_storage_lists_the_largest_table_first_and_fails_on_a_full_disk(project):
    shop(project)
    project.export("goods", GOODS_HEADER, *(f"g{n},{hash(str(n))}{hash(f'{n}.')},1" for n in range(30_000)))
    project.settings(housekeeping={"min_free_disk": "1kB"})
    project.run(tables=ODS)

    report = chore(project, "check_storage")
    assert report.split()[:3] == ["ods_goods", "30,000", "rows"]
    assert TypeAdapter(ByteSize).validate_python("".join(report.split()[3:5])) > 500_000
    assert "MiB" in report.splitlines()[0] or project.warehouse.startswith("sc://")

    project.settings(housekeeping={"min_free_disk": "900PB"})
    with pytest.raises(MeshmartError, match=r"(?s)min_free_disk.*stage's disk") as failure:
        chore(project, "check_storage")
    assert "warehouse's disk" in str(failure.value) or not project.warehouse.startswith("duckdb")


@pytest.mark.system
def test_the_audit_finds_each_kind_of_damage_without_the_source_and_changes_nothing(project):
    shop(project).run()
    project.source = str(project.root / "gone")
    assert "dm_revenue: agrees" in chore(project, "audit_warehouse")

    for statement, table in [
        ("UPDATE dw_goods SET name = 'Pears' WHERE id = 'a'", "dw_goods"),
        ("UPDATE dw_sales SET total = 99 WHERE sale_id = 1", "dw_sales"),
        ("DELETE FROM dm_revenue", "dm_revenue"),
        ("DELETE FROM ods_sales WHERE sale_id = 2", "checkpoint_ods"),
    ]:
        project.tamper(statement)
        rows = project.rows(layers=("ods_", "dw_", "dm_", "meta_"))
        with pytest.raises(DamageError, match=f"\n{table}: "):
            chore(project, "audit_warehouse")
        assert project.rows(layers=("ods_", "dw_", "dm_", "meta_")) == rows
        project.run(tables=["dw_goods", "dw_sales", "dm_revenue"], full_refresh=True)


@pytest.mark.system
def test_work_that_waits_is_not_damage(project):
    positive = {"expect": "column_values_to_be_between", "column": "quantity", "min_value": 1, "else": "block"}
    shop(project, fact={"checks": [positive]}).run(tables=ODS)
    assert "dw_sales: not audited: not built yet" in chore(project, "audit_warehouse")

    project.run("2024-12-01")
    assert "dw_sales: not audited: dates wait" in chore(project, "audit_warehouse")

    project.run()
    sell(project, 3, quantity=-1)
    with pytest.raises(BlockedError):
        project.run()
    assert "dw_sales: not audited: behind ods_sales" in chore(project, "audit_warehouse")

    project.edit("include/sql/dm/dm_revenue.sql", "SUM(total)", "SUM(total) * 2")
    assert "dm_revenue: not audited: its definition has changed" in chore(project, "audit_warehouse")

    project.edit("include/sql/dw/dw_sales.sql", "quantity", "quantity, till")
    project.edit("include/tables/ods_sales.yaml", "  quantity: integer", "  quantity: integer\n  till: text")
    assert "dw_sales: not audited" in chore(project, "audit_warehouse")


@pytest.mark.system
def test_a_load_that_lands_during_the_audit_is_not_damage(embedded, monkeypatch):
    shop(embedded).run()
    compare_step = audit.compare_step

    def after_a_landing(run, name):
        if name == "dw_sales":
            sell(embedded, 3)
            embedded.run(tables=ODS)
        return compare_step(run, name)

    monkeypatch.setattr(audit, "compare_step", after_a_landing)

    assert "dw_sales: not audited: behind ods_sales" in chore(embedded, "audit_warehouse")


def test_data_goes_stale_after_26_hours_unless_it_is_read_again_or_excused(project, later, set_time):
    """A zipper reads an unchanged file again, and an incremental table does not."""
    shop(project).run()
    later("freshness", hours=25)
    assert "No loaded table is stale" in chore(project, "check_freshness")

    later("freshness", hours=27)
    set_time(str(now() + timedelta(hours=24)))
    project.run(tables=ODS)
    with pytest.raises(StaleError, match="ods_sales shows the source as it was 27 hours ago") as failure:
        chore(project, "check_freshness")
    assert "ods_goods" not in str(failure.value)

    project.settings(alerts={"may_be_stale": ["ods_sales"]})
    assert "No loaded table is stale" in chore(project, "check_freshness")


def test_a_dated_export_has_a_day_longer(embedded, monkeypatch):
    declare_shop(embedded)
    today = now().replace(hour=4)
    embedded.export(f"goods/{today - timedelta(days=2):%Y-%m-%d}", GOODS_HEADER, "a,Apples,2.50")
    embedded.run(tables=["ods_goods"])

    monkeypatch.setattr("meshmart.operations.housekeeping.freshness.now", lambda: today)
    assert "No loaded table is stale" in chore(embedded, "check_freshness")
    monkeypatch.setattr("meshmart.operations.housekeeping.freshness.now", lambda: today + timedelta(days=1))
    with pytest.raises(StaleError, match="ods_goods"):
        chore(embedded, "check_freshness")


def test_a_table_is_stale_once_it_has_been_behind_for_too_long(embedded, later):
    shop(embedded).run()
    embedded.settings(alerts={"may_be_stale": ODS})
    sell(embedded, 3)
    embedded.run(tables=ODS)
    assert "No loaded table is stale" in chore(embedded, "check_freshness")

    later("freshness", hours=27)
    with pytest.raises(StaleError, match="dw_sales has been behind ods_sales for 27 hours"):
        chore(embedded, "check_freshness")


def test_mining_waits_for_its_own_inputs_to_be_built_and_current(embedded, later):
    shop(embedded).write("include/sql/reports/odd.sql", "SELECT sale_id FROM dw_sales")
    embedded.write("include/reports/odd.yaml", "flow: sales_mining")

    def reasons(must_be_fresh=False):
        return unready_inputs(embedded.context(), "sales_mining", must_be_fresh)

    assert reasons() == ["the warehouse has not been loaded yet"]
    embedded.run(tables=[*ODS, "dw_goods"])
    assert reasons() == ["dw_sales: not built yet"]
    embedded.run(tables=["dw_sales"])
    assert reasons(must_be_fresh=True) == []

    later("freshness", hours=27)
    assert (reasons(), len(reasons(must_be_fresh=True))) == ([], 2)

    embedded.tamper("DELETE FROM dw_sales")
    embedded.export("goods", "wrong,header")
    with pytest.raises(MeshmartError):
        embedded.run(tables=["checkpoint_dw"])
    with pytest.raises(MeshmartError):
        embedded.run(tables=["ods_goods"])
    assert reasons() == ["ods_goods: its last step failed", "dw_sales: it failed checkpoint_dw"]


@pytest.mark.system
def test_the_command_does_every_chore_although_one_fails(embedded):
    shop(embedded)
    assert "has not been loaded yet" in embedded.command("run", "housekeeping").stdout
    embedded.run()
    embedded.tamper("DELETE FROM dm_revenue")

    done = embedded.command("run", "housekeeping")

    assert (done.returncode, "dm_revenue: 2 rows differ" in done.stderr) == (1, True)
    assert "No loaded table is stale" in done.stdout


@pytest.mark.system
def test_the_command_writes_only_the_mining_reports_or_says_that_there_are_none(embedded):
    shop(embedded).run()
    for name in ("odd", "plain"):
        embedded.write(f"include/sql/reports/{name}.sql", "SELECT sale_id FROM dw_sales")
    assert "no reports of the flow sales_mining" in embedded.command("run", "sales_mining").stderr
    embedded.write("include/reports/odd.yaml", "flow: sales_mining")

    folder = embedded.root / embedded.command("run", "sales_mining").stdout.strip()

    assert [path.name for path in folder.glob("*.csv")] == ["odd.csv"]


@pytest.mark.parametrize(
    "address", ["team", "a@example.com, b@example.com", "a@example.com\nBcc: b", "{{7}}@example.com"]
)
def test_a_recipient_is_one_plain_address(embedded, address):
    embedded.settings(alerts={"to": [address]})

    with pytest.raises(DeclarationError, match=r"meshmart\.yaml: alerts\.to\.0: .* is not one mail address"):
        embedded.context()
