"""A dimension whose rows say when they were valid, such as a price list."""

from collections.abc import Mapping

from meshmart.builds.spellings import Spellings
from meshmart.checks.gate import Gate
from meshmart.core.business_time import END, Clock
from meshmart.core.column_types import DATE, Columns
from meshmart.core.statements import Sql, sql
from meshmart.project.graph import Project
from meshmart.project.key_joins import KeyJoins
from meshmart.project.steps import Step
from meshmart.project.tables import Validity
from meshmart.state.tables import TableState

_WRONG = """
    SELECT _row FROM (
        SELECT _row, _start, _end, lead(_start) OVER w AS _next,
               lag(_start) OVER w AS _previous, lag(_end) OVER w AS _open
        FROM (SELECT _row, {key}, {start} AS _start, {end} AS _end FROM ({rows}))
        WINDOW w AS (PARTITION BY {key} ORDER BY _start))
    WHERE _start IN (_next, _previous) OR {has_end} AND (_end < _start OR _next < _end OR _start < _open)"""


def spellings_in(project: Project, states: Mapping[str, TableState], step: Step) -> Spellings:
    return Spellings(step.master_key, KeyJoins(project.steps, states).foldings_of(step, step.master_key))


def period_of(valid: Validity, columns: Columns, clock: Clock) -> tuple[Sql, Sql]:
    """SQL for the instants at which a row begins to hold, and ceases to. An end that is missing is never reached."""

    def instant(name: str, is_last: bool = False) -> Sql:
        if columns[name] == DATE:
            day = "CAST(least(greatest({c}, DATE '1000-01-02'), DATE '9999-12-29') + {days} AS TIMESTAMP)"
            value = clock.instant(sql(day, c=name, days=int(is_last)))
        else:
            # A last time without a fraction stands for its whole second.
            after = "make_timestamp(epoch_us({c}) + CASE WHEN epoch_us({c}) % 1000000 = 0 THEN 1000000 ELSE 1 END)"
            value = sql(after if is_last else "{c}", c=sql("least({c}, {end})", c=name, end=END))
        return sql("CASE WHEN {c} IS NULL THEN {end} ELSE {value} END", c=name, end=END, value=value)

    last = valid.through or valid.before
    return instant(valid.start), instant(last, is_last=bool(valid.through)) if last else sql("{end}", end=END)


def check_periods(gate: Gate, valid: Validity, spellings: Spellings, clock: Clock) -> None:
    """Of all of the table's rows."""
    start, end = period_of(valid, gate.columns, clock)
    rows, has_end = spellings.keyed(gate.staged.rows), len(valid.columns) > 1
    hint = f"; if a row no longer holds on its {valid.through}, declare that as `before`" if valid.through else ""
    wrong = sql(_WRONG, key=spellings.key, start=start, end=end, rows=rows, has_end=has_end)
    gate.rule(f"the periods of a key do not overlap{hint}", "block", wrong)
