"""Every accepted expectation gives the verdict that plain Python gives on the whole table."""

import pytest

from meshmart.checks import expectations, frames, row_wise
from meshmart.core.errors import BlockedError, DeclarationError
from meshmart.engines import local_stage
from tests.checks import expectation_cases as cases
from tests.checks.expectation_cases import BIG, ROWS, ZONE, Case
from tests.checks.judging import TYPES, gated

EVERY_CASE = cases.ROW_WISE + cases.OTHERS + cases.OF_COLUMNS


@pytest.fixture
def in_chunks(monkeypatch):
    for module in (row_wise, local_stage):
        monkeypatch.setattr(module, "CHUNK_ROWS", 12)
    monkeypatch.setattr(row_wise, "_FEW_VALUES", 0)


def judged(project, declared):
    """For each check its status, and for one that names rows, how many it judged and the ids of the unexpected."""
    return [(result.status, result.rows_checked, ids) for result, ids in gated(project, declared)]


def assert_right(project, chosen):
    """The gate records the row-wise checks first, so those come first here too."""
    differences = {}
    for case, found in zip(chosen, judged(project, [case.declared for case in chosen]), strict=True):
        right = case.model(ROWS)
        if isinstance(right, tuple):
            rows, bad = right
            passed = not bad or (len(rows) - len(bad)) / len(rows) >= case.declared.get("mostly", 1)
            expected = ("passed" if passed else "failed", len(rows), [row.id for row in bad])
        else:
            expected = ("passed" if right else "failed",)
        if found[: len(expected)] != expected:
            differences[str(case.declared)] = (found, expected)
    assert differences == {}


def where(case, condition, holds):
    return Case(case.declared | {"row_condition": condition}, lambda rows: case.model([r for r in rows if holds(r)]))


def test_every_expectation_is_tried_on_a_failing_case_unless_it_needs_sql():
    def fails(right):
        return bool(right[1]) if isinstance(right, tuple) else not right

    assert {case.declared["expect"] for case in EVERY_CASE if fails(case.model(ROWS))} == set(frames.FRAMINGS)
    assert {case.declared["expect"] for case in cases.ROW_WISE} == set(frames.ROW_WISE)
    offered = expectations._library().expectations.registry.list_registered_expectation_implementations()
    others = {name.removeprefix("expect_") for name in offered} - set(frames.FRAMINGS)
    assert [name for name in others if not any(part in name for part in expectations._NEEDS_SQL)] == []


def test_each_expectation_is_right_on_a_table_of_several_chunks(embedded, in_chunks):
    assert_right(embedded, EVERY_CASE)


def test_each_expectation_is_right_on_a_columns_distinct_values(embedded, in_chunks, monkeypatch):
    monkeypatch.setattr(row_wise, "_FEW_VALUES", 100)
    alone = [case for case in cases.ROW_WISE if "column" in case.declared]
    on_itself = cases.each("values_to_be_between", "code", lambda v: v <= 17, max_value=17, mostly=0.3)
    assert_right(embedded, [*alone, where(on_itself, "code != 4006381333932", lambda r: r.code != 4006381333932)])


def test_each_expectation_judges_only_the_rows_of_its_condition(embedded, in_chunks):
    chosen = cases.ROW_WISE + cases.OTHERS
    assert_right(embedded, [where(case, "paid == True", lambda row: row.paid) for case in chosen])


def test_a_condition_compares_exactly_in_each_notation(embedded):
    no_row = cases.each("values_to_be_between", "id", lambda _: False, max_value=-1)
    assert_right(embedded, [where(no_row, *condition) for condition in cases.CONDITIONS])


def test_a_condition_that_no_row_meets_leaves_nothing_to_judge(embedded):
    wanted = ("to_be_unique", "row_count", "distinct_values", "most_common", "column_min", "column_sum")
    chosen = [case for case in cases.OTHERS if any(part in case.declared["expect"] for part in wanted)]
    assert_right(embedded, [where(case, "id < 0", lambda _: False) for case in chosen])


def results(project):
    return project.lines(
        "SELECT status, rows_checked, rows_bad, detail FROM meta_check WHERE check_name LIKE 'col%' ORDER BY position"
    )


def test_checks_written_in_yaml_see_each_type_as_it_is(project):
    project.settings(timezone=ZONE)
    project.write(
        "include/tables/ods_t.yaml",
        r"""
kind: full
columns: {ean: integer, id: integer, day: date, sold: timestamp, price: "decimal(22,2)"}
checks:
  - {expect: column_values_to_match_regex, column: ean, regex: '^\d{13}$'}
  - {expect: column_values_to_be_in_set, column: day, value_set: [2024-11-30, "9999-12-31"]}
  - {expect: column_values_to_be_between, column: sold, max_value: 2024-11-30 21:05:00, row_condition: price < 1}
  - {expect: column_values_to_be_unique, column: id}
  - {expect: column_values_to_be_increasing, column: id, else: warn}
  - {expect: column_sum_to_be_between, column: price, min_value: 1000000000000000000.31}
  - {expect: column_max_to_be_between, column: sold, max_value: 2024-12-01}
""",
    )
    project.export(
        "t",
        "ean,id,day,sold,price",
        f"4006381333931,{BIG + 1},2024-11-30,2024-11-30 21:05:00,0.10",
        f",{BIG},9999-12-31,,0.20",
        "4006381333932,,,2024-11-30 23:00:00,1000000000000000000.01",
    )
    project.run()
    assert results(project) == [
        "passed,2,0,",
        "passed,2,0,",
        "passed,1,0,",
        "passed,2,0,",
        "failed,2,1,",
        "passed,3,0,observed 1000000000000000000.31",
        "passed,3,0,observed 2024-11-30 23:00:00",
    ]


def test_mostly_is_a_share_of_the_rows_that_meet_the_condition(embedded, in_chunks):
    check = {"expect": "column_values_to_be_between", "column": "units", "min_value": 0, "mostly": 0.9}
    columns = {"id": "integer", "store": "text", "units": "integer"}
    embedded.declare("ods_t", kind="full", columns=columns, checks=[check | {"row_condition": 'store == "b"'}])
    embedded.export("t", "id,store,units", *(f"{n},a,1" if n % 20 else f"{n},b,-1" for n in range(100)))
    with pytest.raises(BlockedError, match="failed on 5 of 5 rows"):
        embedded.run()


def test_an_aggregate_that_crashes_is_recorded_as_crashed(embedded):
    ((status, _, _),) = judged(embedded, [{"expect": "column_min_to_be_between", "column": "name", "min_value": 1}])
    assert status == "crashed"


def test_the_order_of_a_mart_without_a_key_cannot_be_checked(embedded):
    embedded.declare("ods_t", kind="full", columns={"id": "integer"})
    rising = {"expect": "column_values_to_be_increasing", "column": "id"}
    embedded.declare("dm_t", "SELECT id FROM ods_t", kind="mart", checks=[rising])
    embedded.export("t", "id", "2", "1")
    with pytest.raises(DeclarationError, match=r"no order\. Declare its key"):
        embedded.run()


@pytest.mark.parametrize(
    ("expect", "arguments", "message"),
    [
        (
            "values_to_be_in_set",
            {"column": "name", "value_set": ["a", 10]},
            "10 is compared with text. Put it in quotes",
        ),
        ("values_to_be_in_set", {"column": "day", "value_set": ["1/2/2024"]}, "1/2/2024 is no date or time"),
        ("values_to_be_in_set", {"column": "day"}, "value_set: missing"),
        ("values_to_be_between", {"column": "price", "min_value": "low"}, "low is compared with numbers"),
        ("pair_values_to_be_equal", {"column_A": "name", "column_B": "id"}, "compares number with text"),
        ("sum_to_be_between", {"column": "day", "min_value": 1}, "needs numbers"),
        ("mean_to_be_between", {"column": "name", "min_value": 1}, "needs numbers"),
        ("values_to_match_regex", {"column": "name", "regex": "a", "row_condition": {"type": "if"}}, "no condition"),
        ("values_to_be_of_type", {"column": "id", "type_": "integr"}, "Did you mean integer"),
        ("values_to_match_like_pattern", {"column": "name", "like_pattern": "a%"}, "needs a SQL batch"),
        ("values_to_be_null", {"column": "id", "row_condition": "id > id.mean()"}, r"id.mean\(\) cannot be judged"),
        ("values_to_be_null", {"column": "id", "row_condition": "prise > 1"}, "Did you mean price"),
        ("values_to_be_null", {"column": "id", "row_condition": "id = 1"}, "row_condition: not valid"),
        ("values_to_be_null", {"column": "id", "row_condition": "name"}, "neither true nor false"),
        ("values_to_be_null", {"column": "id", "row_condition": "name.str.match('(')"}, "row_condition: missing"),
    ],
)
def test_a_check_that_could_not_judge_rightly_is_refused_by_name(embedded, expect, arguments, message):
    embedded.declare("ods_t", kind="full", columns=TYPES, checks=[{"expect": f"column_{expect}", **arguments}])
    step = embedded.context().project.steps["ods_t"]
    with pytest.raises(DeclarationError, match=rf"checks.0 \(column_{expect}\): .*{message}"):
        expectations.verify_checks(step, step.declaration.types)
