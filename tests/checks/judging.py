"""Takes the table of awkward values through a gate."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from meshmart.checks.gate import Gate
from meshmart.core.statements import sql
from meshmart.project.tables import Check
from tests.checks.expectation_cases import COLUMNS, ROWS, ZONE

TYPES = {name: type for name, (type, _) in COLUMNS.items()}


def stored(value):
    if isinstance(value, datetime) and value.year < 9999:
        value = value.replace(tzinfo=ZoneInfo(ZONE)).astimezone(UTC).replace(tzinfo=None)
    return None if value is None else str(value)


def gated(project, declared, where="TRUE"):
    """For each check its result, and the ids of the unexpected rows."""
    project.settings(timezone=ZONE)
    project.declare("ods_t", kind="full", key=["id"], columns=TYPES)
    run, checks = project.context(), [Check.model_validate(one | {"else": "warn"}) for one in declared]
    step = run.project.steps["ods_t"]
    columns = step.declaration.types
    with run.session(step) as session:
        values = [sql("({values:value})", values=[stored(value) for value in row]) for row in ROWS]
        casts = [sql("CAST({c} AS {type}) AS {c}", c=name, type=type) for name, type in columns.items()]
        rows = "SELECT CAST(id AS BIGINT) AS _row, {casts} FROM (VALUES {values}) AS t({names})"
        staged = session.stage.create(sql(rows, casts=casts, values=values, names=columns))
        staged = session.stage.create(sql(f"FROM {{staged}} WHERE {where}", staged=staged))
        gate = Gate(session, staged, columns)
        gate.expect_of_each_row(checks, gate.passing())
        gate.expect_of_all_rows(checks, gate.passing())
        failures = session.stage.rows(sql("SELECT position, _row FROM {listed} ORDER BY _row", listed=gate.listed))
    return [(result, [row for at, row in failures if at == position]) for position, result in enumerate(gate.results)]
