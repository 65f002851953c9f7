"""Turns a source's text into typed values. Nothing is rounded or cut: such a value is unreadable."""

from meshmart.core.business_time import Clock
from meshmart.core.column_types import ColumnType
from meshmart.core.statements import FALSE, Sql, sql
from meshmart.sources.base import SourceColumn

_OFFSET = r":\d\d(\.\d+)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)$"
_NUMBER = r" *[+-]?[\d.]+{exponent} *"
_ZERO_DATE = r"^(0000-|\d{4}-00-|\d{4}-\d\d-00)"


def is_held_by(column: ColumnType, offered: SourceColumn) -> bool:
    """Whether each of a source column's numbers is either too large for a type or exactly one of its values."""
    exact = ("integer", "decimal")
    return offered.is_strict and {offered.type.kind, column.kind} <= {*exact} and offered.type.scale <= column.scale


def parsed(text: Sql, column: ColumnType, clock: Clock, is_held: bool = False, is_exact: bool = False) -> Sql:
    """NULL where the text is no value of the type. A time without an offset is on `clock`."""
    if column.kind == "text":
        return text
    if column.kind == "timestamp":
        return sql(
            """CASE WHEN NOT {is_iso} THEN NULL
                    WHEN ends_with({text}, '+00:00') THEN TRY_CAST(left({text}, length({text}) - 6) AS TIMESTAMP)
                    WHEN strlen({text}) <> 19 AND regexp_matches({text}, {offset:value})
                        THEN CASE WHEN year({instant}) BETWEEN 1 AND 9999 THEN {instant}
                                  WHEN {instant} IS NOT NULL
                                  THEN TRY_CAST(regexp_extract({text}, '^.{{10}}[ T][0-9:.]+', 0) AS TIMESTAMP) END
                    ELSE {local} END""",
            is_iso=_is_iso(text),
            text=text,
            offset=_OFFSET,
            instant=sql("timezone('UTC', TRY_CAST({text} AS TIMESTAMPTZ))", text=text),
            local=sql(
                # The ends of the calendar mean "always" and "never", and have no room to shift.
                "CASE WHEN {text} < '0002' OR {text} >= '9999' THEN {plain} ELSE {shifted} END",
                text=text,
                plain=(plain := sql("TRY_CAST({text} AS TIMESTAMP)", text=text)),
                shifted=clock.instant(plain),
            ),
        )
    value = sql("TRY_CAST({text} AS {type})", text=text, type=column)
    if column.kind == "date":
        exact = sql(
            "{is_iso} AND (strlen({text}) <= 10 OR regexp_matches({text}, '^.{{10}}[ T]00:00(:00(\\.0+)?)?$'))",
            is_iso=_is_iso(text),
            text=text,
        )
    elif column.kind == "double":
        exact = sql("isfinite({value}) AND NOT regexp_matches({text}, '[dDfF]')", value=value, text=text)
    elif column.is_number and is_exact and not is_held:
        exact = sql("NOT regexp_matches({text}, {more:value})", text=text, more=rf"\.\d{{{column.scale}}}\d*[1-9]")
    elif column.is_number and not is_held:
        # A float's noise, as in 0.30000000000000004, is not a further decimal place.
        exact = sql(
            "CAST({value} AS VARCHAR) = {text} OR regexp_full_match({text}, {spelling:value}) AND "
            "abs(TRY_CAST({text} AS DOUBLE) - CAST({value} AS DOUBLE)) <= 1e-15 * greatest(4, abs({value}::DOUBLE))",
            # A whole number with an exponent is an id whose last digits a spreadsheet has dropped.
            spelling=_NUMBER.format(exponent="([eE][+-]?\\d+)?" if column.scale else ""),
            text=text,
            value=value,
        )
    else:
        return value
    return sql("CASE WHEN {exact} THEN {value} END", exact=exact, value=value)


def is_zero_date(text: Sql, column: ColumnType) -> Sql:
    """MySQL's way to say that a date is not known."""
    return sql("regexp_matches({text}, {zero:value})", text=text, zero=_ZERO_DATE) if column.is_time else FALSE


def _is_iso(text: Sql) -> Sql:
    return sql("({text} LIKE '____-%-%' AND {text} >= '0001' AND {text} NOT LIKE '% BC')", text=text)
