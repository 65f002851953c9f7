"""Says how a table's rows differ from the expected ones."""

from collections import Counter
from collections.abc import Sequence

from meshmart.core.business_time import Clock
from meshmart.operations.unit_tests.scenario import REASON
from meshmart.operations.unit_tests.values import Row, Value, shown

_MOST_LINES = 20


def _comparable(value: Value) -> Value:
    """The last digits of a double depend on the order in which it was summed."""
    return float(f"{value:.12g}") if isinstance(value, float) else value


def _values(row: Row, names: Sequence[str]) -> tuple[Value, ...]:
    return tuple(_comparable(row.get(name)) for name in names)


def _unmatched(expected: Sequence[Row], found: Sequence[Row], names: Sequence[str]) -> tuple[list[Row], list[Row]]:
    """A row that is expected twice has to be there twice."""
    names, left, missing = [name for name in names if name != REASON], dict[tuple[Value, ...], list[Row]](), []
    for row in found:
        left.setdefault(_values(row, names), []).append(row)
    for row in sorted(expected, key=lambda row: -len(str(row.get(REASON) or ""))):
        equal = left.get(_values(row, names), [])
        if match := next((one for one in equal if _has_reason(row, one)), None):
            equal.remove(match)
        else:
            missing.append(row)
    return missing, [row for rows in left.values() for row in rows]


def _has_reason(expected: Row, found: Row) -> bool:
    return str(expected.get(REASON) or "") in str(found.get(REASON, ""))


def difference(
    expected: Sequence[Row], found: Sequence[Row], key: Sequence[str], clock: Clock, allows_others: bool = False
) -> list[str]:
    """Empty if there is none. Rows that have a key to themselves on both sides are compared cell by cell."""
    names = list(expected[0]) if expected else []
    missing, unexpected = _unmatched(expected, found, names)

    def text(row: Row, columns: Sequence[str]) -> str:
        return "{" + ", ".join(f"{name}: {shown(row.get(name), clock)}" for name in columns) + "}"

    by, lines = [name for name in key if name in names], list[str]()
    ours, theirs = (Counter(_values(row, by) for row in rows) for rows in (missing, unexpected))
    paired = {values for values in ours if by and ours[values] == theirs[values] == 1}
    partners = {_values(row, by): row for row in unexpected}
    for row in missing:
        if _values(row, by) not in paired:
            lines.append(f"missing     {text(row, names)}")
            continue
        other = partners[_values(row, by)]
        for name in names:
            if not (_has_reason(row, other) if name == REASON else _values(row, [name]) == _values(other, [name])):
                cells = f"expected {shown(row[name], clock)}, found {shown(other.get(name), clock)}"
                lines.append(f"changed     {text(row, by)} {name}: {cells}")
    for row in () if allows_others else unexpected:
        if _values(row, by) not in paired:
            columns = dict.fromkeys([*key, *names, *[REASON] * (REASON in row)] if names or key else row)
            lines.append(f"unexpected  {text(row, list(columns))}")
    return lines[:_MOST_LINES] + [f"and {len(lines) - _MOST_LINES:,} more"] * (len(lines) > _MOST_LINES)
