"""An environment against a warehouse of its own that the edited project has built."""

import pytest

from meshmart.core.errors import MeshmartError
from meshmart.core.statements import sql
from meshmart.engines import Shape
from meshmart.operations import forget as forgetting
from meshmart.operations.backup import back_up
from meshmart.runtime.environments import run_in_environment, settle
from meshmart.runtime.runner import run_all
from meshmart.state.environments import Environment, summaries
from tests.support.edits import EditedShop, everything, files_of
from tests.support.projects import Project
from tests.support.shops import GOODS, GOODS_HEADER, SALES_HEADER, declare_goods, declare_shop


def run_env(project, name="dev"):
    run = project.context(confined=True, environment=name)
    return {one.table: one for one in run_all(run, settle(run).tasks, do=run_in_environment)}


def seen(project, environment=None):
    """The rows of DW and DM."""
    with project.context(environment=environment).reading() as warehouse:
        found = {}
        for table in (name for name in warehouse.tables() if name.startswith(("dw_", "dm_"))):
            names = sorted(set(warehouse.column_names(table)) - {"_batch"})
            found[table] = sorted(
                warehouse.rows(sql("SELECT {names} FROM {table}", names=names, table=table)), key=repr
            )
        return found


def of_production(project):
    return {name: rows for name, rows in everything(project).items() if "env_" not in name and name != "meta_layout"}


def own_tables(project):
    return sorted(name.removeprefix("env_dev__") for name in everything(project) if name.startswith("env_dev__"))


@pytest.mark.system
def test_an_environment_has_only_what_changed_follows_production_and_leaves_it_alone(project, tmp_path):
    shop = EditedShop(project, seed=1)
    branch = EditedShop(Project(tmp_path / "branch", project.warehouse), seed=1)
    alone = Project(branch.project.root, f"duckdb:///{tmp_path / 'alone.duckdb'}", project.source)
    project.run()

    def assert_is_the_branch(*own):
        before, files = of_production(project), (files_of(project), files_of(branch.project))
        outcomes = run_env(branch.project)
        assert of_production(project) == before and (files_of(project), files_of(branch.project)) == files
        assert own_tables(project) == sorted(own)
        alone.run()
        assert seen(branch.project, "dev") == seen(alone)
        return outcomes

    branch.edit(day_columns=1, day_filter=1)
    assert_is_the_branch("dm_days", "dm_best")
    branch.edit(total=1, fact=1)
    run_env(branch.project)
    shop.add_day()
    project.run()
    outcomes = assert_is_the_branch("dw_sales", "dw_dates", "dm_days", "dm_best", "dm_goods")
    assert outcomes["dw_sales"].rows_in < project.count("dw_sales")

    # Part of the edit ships, and production goes on.
    shop.edit(total=1, fact=1)
    shop.add_day()
    project.run()
    assert_is_the_branch("dm_days", "dm_best")
    assert not any("env" in table for table in back_up(project.context(), tmp_path / "backup").tables)

    before = of_production(project)
    with project.context().writing() as warehouse:
        assert [(one.name, one.tables) for one in summaries(warehouse)] == [("dev", ["dm_best", "dm_days"])]
        Environment.find(warehouse, "dev").destroy()
    assert {name: rows for name, rows in everything(project).items() if name != "meta_layout"} == before


def test_an_environment_cannot_write_to_production_and_forget_reaches_it(project, tmp_path):
    goods = GOODS | {"name": {"type": "text", "personal": True}}
    branch = Project(tmp_path / "branch", project.warehouse)
    for one in (project, branch):
        declare_goods(one, columns=goods)
    project.export("goods", GOODS_HEADER, "a,Ada Lovelace,2.00", "b,Mary Somerville,3.00")
    project.run()
    select = "SELECT id, name, UPPER(LEFT(name, 6)) AS short, price FROM dw_goods WHERE goods_key > 0"
    branch.declare("dm_names", select, kind="mart", key=["id"])
    run_env(branch)
    before = of_production(project)

    with branch.context(environment="dev").writing() as warehouse:
        keys = warehouse.stage.create(sql("SELECT 'a' AS id"))
        for write in (
            lambda: warehouse.execute(sql("DELETE FROM dw_goods")),
            lambda: warehouse.execute(sql("DROP TABLE dw_goods")),
            lambda: warehouse.remove("ods_goods", keys, {}),
            lambda: warehouse.append("dw_goods", keys.rows, {}),
            lambda: warehouse.replace_table("dw_goods", Shape({}), keys.rows),
            lambda: warehouse.drop_table("dw_goods"),
        ):
            with pytest.raises(MeshmartError, match="The environment dev"):
                write()
        warehouse.execute(sql("DELETE FROM meta_day"))
        warehouse.execute(sql("DELETE FROM meta_batch WHERE table_name = 'ods_goods'"))
    assert of_production(project) == before

    assert "ADA LO" in str(everything(project))
    erasure = forgetting.forget(run := project.context(), "goods", ["a"], [])
    run_all(run, erasure.to_follow)
    forgetting.scrub(run, erasure)
    assert "ada lo" not in str(everything(project)).lower()
    assert "Mary Somerville" in str(seen(branch, "dev")["dm_names"])
    run_env(branch)
    assert "MARY S" in str(seen(branch, "dev")["dm_names"]) and "ada lo" not in str(everything(project)).lower()


@pytest.mark.system
def test_the_commands_work_on_an_environment_and_a_failed_table_is_not_read_from_production(embedded):
    declare_shop(embedded)
    embedded.export("goods", GOODS_HEADER, "a,tea,2.00")
    embedded.export("sales", SALES_HEADER, "1,a,2024-03-01,1", "2,a,2024-03-01,2")
    embedded.write("include/sql/reports/days.sql", "SELECT revenue FROM dm_revenue")
    embedded.run()
    embedded.edit("include/sql/dm/dm_revenue.sql", "SUM(total)", "SUM(totals) * 10")
    assert "totals" in embedded.command("run", "--env", "dev").stderr
    assert "not been built" in embedded.command("report", "days", "--env", "dev").stderr
    embedded.edit("include/sql/dm/dm_revenue.sql", "totals", "total")
    assert embedded.command("run", "--env", "dev").returncode == 0
    both = "SELECT revenue, (SELECT SUM(total) FROM dw_sales) AS total FROM dm_revenue"
    assert embedded.command("sql", both, "--env", "dev").stdout.split() == ["revenue,total", "60.00,6.00"]
    assert embedded.command("report", "days", "--env", "dev").stdout.split() == ["revenue", "60.00"]
    assert embedded.lines(both) == ["6.00,6.00"]
    status = embedded.command("status").stdout
    assert "Environments: dev" in status and "No longer declared" not in status
    assert "dm_revenue" in embedded.command("envs").stdout
    assert embedded.command("drop-env", "dev").returncode == 0
    assert "There is no environment dev" in embedded.command("sql", both, "--env", "dev").stderr
