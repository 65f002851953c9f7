"""A screened check gives the result that Great Expectations gives."""

import random
import subprocess
import sys
from datetime import datetime
from decimal import Decimal

import pytest

from meshmart.checks import expectations, screening
from meshmart.core.business_time import Clock
from meshmart.core.column_types import ColumnType
from meshmart.project.tables import Check
from tests.checks.expectation_cases import COLUMNS, ZONE
from tests.checks.judging import TYPES, gated

ODD = [None, True, 2, 0.105, 1e30, -(2**63), "1e2", "inf", "", "a'\\\0", "2024-12-01T05:00:00Z", "2024-11-30 12:00:00"]


def random_check(chance):
    column = chance.choice(list(COLUMNS))

    def value():
        one = chance.choice(
            ODD if chance.random() < 0.15 else [one for one in COLUMNS[column][1] if one is not None] or [0]
        )
        return str(one) if isinstance(one, Decimal) or (isinstance(one, datetime) and chance.random() < 0.5) else one

    expect = chance.choice(["be_null", "not_be_null", "be_unique", *["be_between", "be_in_set", "not_be_in_set"] * 3])
    check = {"expect": f"column_values_to_{expect}", "column": column}
    if expect == "be_between":
        for side in chance.sample(["min", "max"], chance.choice([0, 1, 1, 1, 2, 2])):
            check |= {f"{side}_value": value(), f"strict_{side}": chance.choice([True, False] * 5 + ["yes"])}
    elif expect.endswith("set"):
        check["value_set"] = [value() for _ in range(chance.choice([0, 1, 1, 2, 6]))]
    extras = [{"mostly": chance.choice([0, 0.5, 0.999, 1, 2, "x"])}, {"row_condition": "paid == True"}, {"mostli": 1}]
    return check | chance.choice([*extras, *[{}] * 8])


@pytest.mark.system
def test_screening_agrees_with_great_expectations_on_random_checks(embedded, monkeypatch):
    chance, columns = random.Random(21), {name: ColumnType.parse(type) for name, type in TYPES.items()}

    def is_plain(declared):
        return bool(screening.screen_of(Check.model_validate(declared), columns, Clock(ZONE)))

    drawn = [random_check(chance) for _ in range(400)]
    plain = list(filter(is_plain, drawn))
    assert {one["column"] for one in plain} == set(COLUMNS)
    assert [one for one in plain if {"row_condition", "mostli"} & one.keys()] == []
    for one in plain:
        expectations._verify_arguments(Check.model_validate(one), columns)

    statuses = set()
    for at, where in enumerate(["TRUE", "id < 2", "id IN (2, 3)", "id = 5"]):
        checks = plain[at::4]
        screened = gated(embedded, checks, where)
        with monkeypatch.context() as patch:
            patch.setattr(screening, "screen_of", lambda *_: None)
            assert screened == gated(embedded, checks, where)
        statuses |= {(result.check_name.partition("(")[0], result.status) for result, _ in screened}
    assert len(statuses) == 12


@pytest.mark.system
def test_plain_checks_are_judged_without_importing_great_expectations(embedded):
    checks = [
        {"expect": "column_values_to_be_between", "column": "price", "min_value": 0.1, "else": "warn"},
        {"expect": "column_values_to_be_unique", "column": "price"},
    ]
    embedded.declare("ods_t", kind="full", columns={"id": "integer", "price": "decimal(5,2)"}, checks=checks)
    embedded.export("t", "id,price", "1,0.10", "2,", "3,0.09")
    command = [sys.executable, "-X", "importtime", "-m", "meshmart", "run"]
    run = subprocess.run(
        command, cwd=embedded.root, env=embedded.environment, capture_output=True, text=True, check=True
    )
    assert "duckdb" in run.stderr
    assert "great_expectations" not in run.stderr
    recorded = "SELECT status, rows_checked FROM meta_check WHERE check_name LIKE 'column%' ORDER BY position"
    assert embedded.lines(recorded) == ["failed,2", "passed,2"]
