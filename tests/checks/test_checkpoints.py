"""Declared expectations, the audits that close a layer, and profiles."""

import json

import pytest

from meshmart.checks import row_wise
from meshmart.core.errors import BlockedError, DeclarationError, MeshmartError
from meshmart.engines import local_stage
from meshmart.meshjoin import MeshJoin
from meshmart.project.privacy import personal_columns
from tests.support.shops import FACTS, GOODS, GOODS_HEADER, SALES_HEADER, VERSIONS, declare_goods, declare_shop


def chunks_of(monkeypatch, rows):
    for module in (row_wise, local_stage):
        monkeypatch.setattr(module, "CHUNK_ROWS", rows)


def check(expect, column, severity="block", **arguments):
    return {"expect": f"column_{expect}", "column": column, "else": severity, **arguments}


def open_shop(project, *sales, **declared):
    declare_shop(project, **declared)
    project.export("goods", GOODS_HEADER, "g,tea,2", "h,jam,3")
    project.export("sales", SALES_HEADER, *sales)


def failed_checks(project):
    return project.lines("SELECT status, rows_bad FROM meta_check WHERE status <> 'passed' ORDER BY batch_id, position")


def test_a_blocked_batch_leaves_its_table_and_those_below_until_the_source_is_corrected(project):
    open_shop(project, "1,g,2024-03-01,1", fact={"checks": [check("values_to_be_between", "quantity", max_value=99)]})
    project.run()
    before = project.rows(layers=("dw_sales", "dm_"), audit=())
    project.export("sales", SALES_HEADER, "1,g,2024-03-01,1", "2,g,2024-03-01,500", "3,g,2024-03-02,1")
    with pytest.raises(
        BlockedError, match=r"(?s)quantity, max_value=99.*clear the task .*ods_sales.*Held back: dm_rev"
    ):
        project.run()
    assert project.rows(layers=("dw_sales", "dm_"), audit=()) == before
    assert project.lines("SELECT row_key, is_blocked FROM meta_quarantine") == ["2,1"]

    project.edit("exports/sales.csv", "500", "5")
    project.run()
    assert (project.lines(FACTS), project.count("meta_quarantine")) == (["1,2.00", "2,10.00", "3,2.00"], 0)


def test_a_read_that_fails_a_blocking_check_never_enters_a_zippers_history(embedded):
    declare_goods(embedded, checks=[check("values_to_be_between", "price", min_value=0)])
    embedded.export("goods/2024-03-01", GOODS_HEADER, "g,tea,-2")
    with pytest.raises(BlockedError):
        embedded.run()
    embedded.export("goods/2024-03-01", GOODS_HEADER, "g,tea,2")
    embedded.run()
    assert (embedded.count("ods_goods"), embedded.count("meta_quarantine")) == (1, 0)


@pytest.mark.system
def test_a_zipper_carries_its_last_good_row_and_follows_a_corrected_rule(embedded):
    declare_goods(embedded, checks=[check("values_to_be_between", "price", "quarantine", max_value=5)])
    embedded.export("goods/2024-03-01", GOODS_HEADER, "g,tea,2")
    embedded.export("goods/2024-03-02", GOODS_HEADER, "g,fine tea,9")
    embedded.run()
    assert (embedded.lines(VERSIONS), embedded.count("meta_quarantine")) == (["g,tea,2024-03-01,9999-12-31"], 1)
    declare_goods(embedded, checks=[check("values_to_be_between", "price", "quarantine", max_value=10)])
    embedded.run()
    assert (embedded.lines(VERSIONS)[1], embedded.count("meta_quarantine")) == ("g,fine tea,2024-03-02,9999-12-31", 0)


def test_a_bad_row_is_kept_with_all_its_reasons_and_a_warning_holds_nothing_back(embedded):
    checks = [
        check("values_to_be_between", "quantity", "quarantine", max_value=9),
        check("values_to_be_between", "sold_at", "quarantine", min_value="2020-01-01"),
        check("values_to_be_in_set", "goods_id", "warn", value_set=["g"]),
    ]
    open_shop(embedded, "1,h,2024-03-01,1", "2,g,1970-01-01,10", fact={"checks": checks})
    embedded.run()
    ((reasons, row),) = embedded.query("SELECT reasons, row_data FROM meta_quarantine")
    assert [reason.partition("(")[2] for reason in reasons.split("; ")] == [
        "quantity, max_value=9)",
        "sold_at, min_value=2020-01-01)",
    ]
    assert json.loads(row) == {"sale_id": "2", "goods_id": "g", "sold_at": "1970-01-01", "quantity": "10"}
    assert embedded.lines(FACTS) == ["1,3.00"]


@pytest.mark.system
@pytest.mark.parametrize(
    "declared", [check("values_to_be_unique", "quantity"), check("mean_to_be_between", "quantity", min_value=5.5)]
)
def test_uniqueness_and_means_see_across_chunks_and_across_batches(embedded, monkeypatch, declared):
    chunks_of(monkeypatch, 2)
    sales = [f"{n},g,2024-03-01,{n}" for n in range(1, 11)]
    open_shop(embedded, *sales, "11,g,2024-03-01,1", fact={"checks": [declared]})
    with pytest.raises(BlockedError, match=declared["expect"]):
        embedded.run()
    embedded.export("sales", SALES_HEADER, *sales, "11,g,2024-03-01,11")
    embedded.run()
    embedded.export("sales", SALES_HEADER, *sales[:-1], "10,g,2024-03-01,1", "11,g,2024-03-01,11")
    with pytest.raises(BlockedError, match=declared["expect"]):
        embedded.run()


@pytest.mark.system
def test_mostly_is_judged_over_the_batch_and_not_chunk_by_chunk(embedded, monkeypatch):
    chunks_of(monkeypatch, 2)
    checks = [check("values_to_be_between", "quantity", "warn", max_value=8, mostly=share) for share in (0.8, 0.9)]
    open_shop(embedded, *(f"{n},g,2024-03-01,{n}" for n in range(1, 11)), fact={"checks": checks})
    embedded.run()
    assert embedded.lines(
        "SELECT status, rows_bad FROM meta_check WHERE check_name LIKE '%mostly%' ORDER BY position"
    ) == ["passed,2", "failed,2"]


@pytest.mark.system
def test_judging_a_columns_values_gives_the_results_of_judging_its_rows(embedded, monkeypatch, tmp_path):
    checks = [
        check("values_to_not_be_null", "quantity", "quarantine"),
        check("values_to_be_between", "sale_id", "quarantine", max_value=17),
        check("values_to_be_between", "quantity", "warn", max_value=2, mostly=0.7),
        check("values_to_be_in_set", "quantity", "quarantine", value_set=[1, 2]),
    ]
    open_shop(
        embedded,
        *(f"{n},g,2024-03-01,{n % 4 or ''}" for n in range(20)),
        fact={"checks": checks, "bad_rows": {"share": 1}},
    )
    found = []
    for chunk_rows, few_values in ((100, 0), (3, 0), (3, 10)):
        chunks_of(monkeypatch, chunk_rows)
        monkeypatch.setattr(row_wise, "_FEW_VALUES", few_values)
        embedded.warehouse = f"duckdb:///{tmp_path}/{chunk_rows}-{few_values}"
        embedded.run()
        results = (
            "SELECT status, rows_checked, rows_bad FROM meta_check WHERE check_name LIKE 'column%' ORDER BY position"
        )
        assert embedded.lines(results) == ["failed,20,5", "failed,20,2", "failed,15,5", "failed,15,5"]
        found.append(embedded.query("SELECT row_key, reasons FROM meta_quarantine ORDER BY row_key"))
    assert len(found[0]) == 11
    assert found[0] == found[1] == found[2]


@pytest.mark.system
def test_every_row_that_fails_is_quarantined_however_many_there_are(embedded):
    declared = {
        "checks": [check("values_to_be_between", "quantity", "quarantine", max_value=700)],
        "bad_rows": {"share": 1},
    }
    open_shop(embedded, *(f"{n},g,2024-03-01,{n}" for n in range(1, 1001)), fact=declared)
    embedded.run()
    assert (embedded.count("dw_sales"), embedded.count("meta_quarantine")) == (700, 300)


def test_a_check_that_crashes_blocks_even_if_it_only_warns(embedded):
    open_shop(
        embedded, "1,g,2024-03-01,1", fact={"checks": [check("values_to_be_between", "goods_id", "warn", min_value=1)]}
    )
    with pytest.raises(BlockedError, match="crashed"):
        embedded.run()
    assert failed_checks(embedded) == ["crashed,0"]


def test_a_mean_cannot_quarantine(embedded):
    open_shop(
        embedded,
        "1,g,2024-03-01,1",
        fact={"checks": [check("mean_to_be_between", "quantity", "quarantine", min_value=1)]},
    )
    with pytest.raises(DeclarationError, match="Use warn or block"):
        embedded.run()


def test_a_join_that_loses_a_row_is_blocked(embedded, monkeypatch):
    join = MeshJoin.join
    monkeypatch.setattr(MeshJoin, "join", lambda *arguments: (batch.slice(1) for batch in join(*arguments)))
    open_shop(embedded, "1,g,2024-03-01,1", "2,g,2024-03-01,1")
    with pytest.raises(BlockedError, match="the join keeps"):
        embedded.run()


@pytest.mark.system
def test_each_layers_checkpoint_finds_damage_in_what_was_published(project):
    open_shop(project, "1,g,2024-03-01,1", "2,g,2024-03-02,3", "3,x,2024-03-02,1")
    (project.exports / "goods.csv").unlink()
    project.export("goods/2024-03-01", GOODS_HEADER, "g,tea,2")
    project.export("goods/2024-03-02", GOODS_HEADER, "g,tea,4")
    project.run()
    assert failed_checks(project) == []
    first, second = (
        key for (key,) in project.query("SELECT goods_key FROM dw_sales WHERE sale_id < 3 ORDER BY sale_id")
    )
    for layer, table, change, undo, finding in (
        ("ods", "ods_sales", "_op = 'delete' WHERE sale_id = 1", "_op = 'upsert'", "2 instead of 3"),
        (
            "dw",
            "dw_goods",
            "valid_to = '9999-12-31' WHERE price = 2",
            "valid_to = '2024-03-02' WHERE price = 2",
            "overlap",
        ),
        ("dw", "dw_sales", "quantity = 9 WHERE sale_id = 1", "quantity = 1 WHERE sale_id = 1", "with its amounts"),
        ("dw", "dw_sales", "sale_id = 7 WHERE sale_id = 1", "sale_id = 1 WHERE sale_id = 7", "is published"),
        ("dw", "dw_sales", "price = 5 WHERE sale_id = 2", "price = 4 WHERE sale_id = 2", "of its time"),
        (
            "dw",
            "dw_sales",
            f"goods_key = {first}, price = 2 WHERE sale_id = 2",
            f"goods_key = {second}, price = 4 WHERE sale_id = 2",
            "of its time",
        ),
        ("dw", "dw_sales", "goods_id = 'g' WHERE sale_id = 3", "goods_id = 'x' WHERE sale_id = 3", "of its time"),
        ("dm", "dm_revenue", "revenue = revenue + 0.01", "revenue = revenue - 0.01", "14.02 instead of 14.00"),
    ):
        project.tamper(f"UPDATE {table} SET {change}")
        with pytest.raises(BlockedError, match=finding):
            project.run(tables=[f"checkpoint_{layer}"], full_refresh=True)
        project.tamper(f"UPDATE {table} SET {undo}")
        project.run(tables=[f"checkpoint_{layer}"])


def test_a_days_audit_sees_the_facts_at_both_ends_of_the_new_keys(project):
    open_shop(project, "5,g,2024-03-01,1")
    project.run()
    project.export("sales", SALES_HEADER, *(f"{id},g,2024-03-01,1" for id in (2, 5, 7, 9)))
    project.run(tables=["ods_sales", "dw_sales"])
    project.tamper("UPDATE dw_sales SET quantity = 3 WHERE sale_id = 2", "DELETE FROM dw_sales WHERE sale_id = 9")
    with pytest.raises(BlockedError, match=r"with its amounts.* failed on 2 rows"):
        project.run(tables=["checkpoint_dw"])


def test_a_declared_audit_spans_tables_and_holds_the_tables_below_back(project):
    audit = {
        "name": "all goods sell",
        "wrong_rows": "SELECT id FROM ods_goods_current WHERE id NOT IN (SELECT goods_id FROM dw_sales)",
    }
    open_shop(project, "1,g,2024-03-01,1", fact={"audits": [audit]})
    with pytest.raises(BlockedError, match=r"(?s)all goods sell. failed on 1 rows.*Held back: dm_revenue"):
        project.run()
    project.export("goods", GOODS_HEADER, "g,tea,2")
    project.run()
    assert project.count("dm_revenue") == 1


def test_a_profile_describes_each_batch_and_says_how_it_drifted(project):
    declare_goods(project, "snapshot")
    project.export(
        "goods/2024-03-01", GOODS_HEADER, *(f"{n},{'tea' if n % 4 else 'jam'},{2 + n % 2}" for n in range(40))
    )
    project.export(
        "goods/2024-03-02", GOODS_HEADER, *(f"{n},{'tea' if n % 2 else ''},{200 + n % 2}" for n in range(40))
    )
    project.run()
    profiles = """SELECT nulls, distinct_values, minimum, maximum, commonest, drift FROM meta_profile
                  WHERE position > 0 ORDER BY batch_id, position"""
    name, price, drifted_name, drifted_price = project.query(profiles)
    assert name == (0, 2, "jam", "tea", '[["tea", 0.75], ["jam", 0.25]]', "")
    assert price[2:4] == ("2.00", "3.00")
    assert drifted_name[-1] == "50% are NULL, against 0% before"
    assert drifted_price[-1] == "the mean is 200.50, against 2.50 before"


def test_a_personal_column_is_followed_through_selects_and_masked_in_profiles_checks_and_errors(embedded):
    secret = "Private Name"
    checks = [check("distinct_values_to_be_in_set", "name", "warn", value_set=["x"])]
    declare_goods(embedded, columns=GOODS | {"name": {"type": "text", "personal": True}}, checks=checks)
    people = """WITH renamed AS (SELECT id, UPPER(name) AS who FROM dw_goods UNION ALL SELECT id, name FROM ods_goods)
                SELECT id, MAX(who) AS person, COUNT(DISTINCT who) AS spellings FROM renamed GROUP BY id"""
    embedded.declare("dm_people", people, kind="mart")
    embedded.declare("dm_broken", "SELECT name AS n FROM dw_goods", kind="mart", columns={"n": "date"})
    embedded.export("goods", GOODS_HEADER, f"g,{secret},2")
    assert personal_columns(embedded.context().project)["dm_people"] == {"person"}
    with pytest.raises(MeshmartError, match="a value of n cannot be computed as date") as failure:
        embedded.run()
    shown = [embedded.query(f"SELECT * FROM meta_{table}") for table in ("profile", "check", "run_log", "batch")]
    assert failed_checks(embedded) == ["failed,0"]
    assert secret.lower() not in f"{shown}{failure.value}".lower()


@pytest.mark.parametrize(("ids", "kept"), [([3, 1, 2], 3), ([3, -1, 3, 2], 2), ([2**62, 1, -(2**62), 1], 2)])
def test_a_repeated_number_is_found_among_keys_in_no_order(embedded, ids, kept):
    embedded.declare("ods_t", kind="full", key=["id"], columns={"id": "integer", "n": "integer"})
    embedded.export("t", "id,n", *(f"{id},{n}" for n, id in enumerate(ids)))
    embedded.run()
    assert (embedded.count("ods_t"), embedded.count("meta_quarantine")) == (kept, len(ids) - kept)
