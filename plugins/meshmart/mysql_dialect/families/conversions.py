"""Conversions between numbers, truths and text, asked for or not."""

from meshmart.core.column_types import MAX_PRECISION
from meshmart.mysql_dialect.places import WORD, refuse_unsure
from meshmart.mysql_dialect.table import (
    Call,
    Family,
    Form,
    RefusalError,
    choices_of,
    everywhere,
    may_come_from,
    quoted,
    type_of,
)
from meshmart.mysql_dialect.types import BOOLEAN, DOUBLE, INTEGER, MOMENTS, TEXT, Type

casts = Family("conversions", "Casts")

_DIGITS = "([0-9]+[.]?[0-9]*|[.][0-9]+)"
_NUMBER = f"{_DIGITS}([eE][-+]?[0-9]+)?"
_TO_DOUBLE = Form(DOUBLE, "CAST(@0 AS DOUBLE)", "CAST(@0 AS DOUBLE)", "CAST(@0 AS DOUBLE)")


def _leading(pattern: str) -> str:
    """MySQL reads as much of a text as is a number, and takes none for 0."""
    found = f"regexp_extract(@0, {quoted(f'^[ {chr(9)}]*({pattern})')}, 1)"
    return f"CASE {found} WHEN '' THEN '0' ELSE {found} END"


def _leading_in_mysql(pattern: str, mark: str) -> str:
    """Its warning about the rest would stop it from writing a table. The outer CONCAT keeps the fraction."""
    parts = quoted(f"(?s)^[ {chr(9)}]+([-+]?)({pattern})?.*")
    return f"CONCAT(REGEXP_REPLACE(CONCAT(' ', @0), {parts}, {quoted(f'{mark}10{mark}2')}))"


def _from_text(type: Type, name: str, mysql: str, unsigned: str, fits: str = "TRUE") -> Form:
    """A fact whose text is no number goes to the quarantine."""
    pattern = f"[-+]?{unsigned}"
    whole = quoted(f"^ *{pattern}{'([.]0*)?' * (type == INTEGER)} *$")
    value, tried = (f"{cast}({_leading(pattern)} AS {name})" for cast in ("CAST", "TRY_CAST"))
    guarded = Form(
        type,
        f"CASE WHEN regexp_matches(@0, {whole}) THEN {tried} END",
        f"CASE WHEN @0 RLIKE {whole} THEN {tried} END",
        f"CASE WHEN @0 REGEXP {whole} AND {fits} THEN {mysql} END",
    )
    servers = (mysql.replace("@0", _leading_in_mysql(unsigned, mark)) for mark in "$\\")
    return Form(type, value, value, next(servers), next(servers), can_fail=True, guarded=guarded)


def _refuse_seeming_text(call: Call) -> None:
    """Where MySQL does not read the text that it would show."""
    if may_come_from(call.arguments[0], "DAYNAME"):
        raise RefusalError("MySQL takes DAYNAME for a number in some places, and for 0 in others. Write WEEKDAY.")
    choices = choices_of(call.arguments[0])
    spelled = [one.expressions[0] for one in choices if may_come_from(one, "TO text")]
    if len(choices) > 1 and any(type_of(one).kind in (*MOMENTS, "time") for one in spelled):
        raise RefusalError("It may be a date or a time, which MySQL would read by its digits. Choose among numbers.")


@casts.conversion("boolean", "integer", "(i > 0) + b", "CONCAT(b)")
def _truth_as_number(call: Call) -> Form:
    return Form(INTEGER, "CAST(@0 AS BIGINT)", "CAST(@0 AS BIGINT)", "@0")


def _as_truth(call: Call) -> Form:
    return everywhere(BOOLEAN, "@0 <> 0")


for _kind, _column in (("integer", "i"), ("decimal", "x"), ("double", "f")):
    casts.conversion(_kind, "boolean", f"NOT {_column}")(_as_truth)
casts.conversion("text", "boolean", "IF(digits, 1, 2)")(lambda _: "@0:double <> 0")
casts.conversion("integer", "double", "i + f")(lambda _: _TO_DOUBLE)
casts.conversion("integer", "decimal")(lambda _: everywhere(Type("decimal", precision=19), "CAST(@0 AS DECIMAL(19,0))"))


@casts.conversion("decimal", "double", "x + f", "x / 7 + f")
def _decimal_as_double(call: Call) -> Form:
    """DuckDB's own cast of a wide decimal does not always give the nearest double."""
    refuse_unsure(call.types[0], WORD)
    duckdb = "CAST(CAST(@0 AS VARCHAR) AS DOUBLE)" if call.types[0].precision > 15 else _TO_DOUBLE.duckdb
    return Form(DOUBLE, duckdb, _TO_DOUBLE.spark, _TO_DOUBLE.mysql)


@casts.conversion("text", "double", "digits + 1", "digits = 12", "s * 2", "IF(b, x / 7, s) + 0")
def _text_as_double(call: Call) -> Form:
    _refuse_seeming_text(call)
    return _from_text(DOUBLE, "DOUBLE", "CAST(@0 AS DOUBLE)", _NUMBER)


def _rounded(rounding: str, duckdb: str) -> Form:
    """Without the sum, MySQL cuts off the fraction of a double that a CAST of ours made."""
    mysql, spark = "CAST(@0 + 0 AS SIGNED)", f"CAST({rounding}(@0) AS BIGINT)"
    fitting = f"CASE WHEN ABS(@0) < 9223372036854775807.5 THEN {mysql} END"
    guarded = Form(INTEGER, f"TRY_CAST({duckdb} AS BIGINT)", f"TRY_{spark}", fitting)
    return Form(INTEGER, f"CAST({duckdb} AS BIGINT)", spark, mysql, can_fail=True, guarded=guarded)


@casts.conversion("decimal", "integer", "CAST(x AS SIGNED)")
def _decimal_as_integer(call: Call) -> Form:
    if may_come_from(call.arguments[0], "UNIX_TIMESTAMP"):
        raise RefusalError("MySQL cuts off the fraction of UNIX_TIMESTAMP, and rounds others. Write FLOOR or ROUND.")
    return _rounded("round", "@0")


@casts.conversion("double", "integer", "CAST(f AS SIGNED)", "CAST(digits + 0 AS SIGNED)")
def _double_as_integer(call: Call) -> Form:
    if may_come_from(call.arguments[0], "CAST AS DOUBLE"):
        raise RefusalError("MySQL cuts off a CAST(… AS DOUBLE), and rounds other doubles. Write ROUND or TRUNCATE.")
    return _rounded("rint", "round_even(@0, 0)")


@casts.conversion("text", "integer", "CAST(digits AS SIGNED)")
def _text_as_integer(call: Call) -> Form:
    _refuse_seeming_text(call)
    fits = "ABS(CAST(@0 AS DECIMAL(65,0))) <= 9223372036854775807"
    return _from_text(INTEGER, "BIGINT", "CAST(@0 AS SIGNED)", "[0-9]+", fits)


@casts.conversion("integer", "text", "CAST(i AS CHAR)")
def _integer_as_text(call: Call) -> Form:
    return Form(TEXT, "CAST(@0 AS VARCHAR)", "CAST(@0 AS STRING)", "CAST(@0 AS CHAR)")


@casts.conversion("decimal", "text", "CAST(x AS CHAR)", "CAST(x / 3 AS CHAR)", "CAST(y * y AS CHAR)")
def _decimal_as_text(call: Call) -> Form:
    """DuckDB leaves out the 0 before the point where a type has no room for it."""
    refuse_unsure(call.types[0], call.types[0].scale)
    shown = f"CAST(@0 AS DECIMAL(38,{call.types[0].scale}))"
    return Form(TEXT, f"CAST({shown} AS VARCHAR)", f"CAST({shown} AS STRING)", f"CAST({shown} AS CHAR)")


@casts.conversion(
    "double",
    "text",
    "SELECT CONCAT(f), CONCAT(ROUND(f, 2)), CONCAT(n / 3e0), CONCAT(f * 1e15), CONCAT(f / 1e15), "
    "CONCAT(-f), CONCAT(ROUND(-f / 10)), CONCAT(CEIL(-f / 10)) "
    "FROM awkward ORDER BY id",
)
def _double_as_text(call: Call) -> Form:
    """The shortest digits that tell it apart, with an exponent only where it is very large or very small."""
    digits = "CAST(@0 AS STRING)"

    def plain(scale: int) -> str:
        text = f"CAST(CAST({digits} AS DECIMAL(38,{scale})) AS STRING)"
        return f"regexp_replace({text}, '[.]?0*$', '')"

    whole = "CAST(CAST(CAST(abs(@0) AS STRING) AS DECIMAL(38,1)) * 10 AS DECIMAL(38,0))"
    first, rest = f"left(CAST({whole} AS STRING), 1)", f"substr(CAST({whole} AS STRING), 2)"
    # DuckDB's own exponents start at 16.
    mantissa = f"IF(@0 < 0, '-', '') || regexp_replace({first} || '.' || {rest}, '[.]?0*$', '')"
    form = f"""CASE WHEN @0 = 0 THEN replace({digits}, '.0', '')
        WHEN abs(@0) >= 1e16 OR abs(@0) < 1e-15 THEN replace(replace(lower({digits}), '.0e', 'e'), '+', '')
        WHEN abs(@0) >= 1e15 AND @0 % 1 = 0 THEN {mantissa} || 'e15'
        WHEN abs(@0) >= 1 THEN {plain(20)} ELSE {plain(37)} END"""
    return Form(
        TEXT, form, form, "CAST(@0 * 1e0 AS CHAR)", "CONCAT(IF(@0 = 0 AND ATAN2(@0, -1) < 0, '-', ''), @0 + 0e0)"
    )


casts.add("CAST AS SIGNED", "integer", "@0", "CAST(b AS SIGNED)", "CONVERT(-2.5, SIGNED)", written="CAST(@0 AS SIGNED)")
casts.add(
    "CAST AS DOUBLE",
    "double",
    everywhere(DOUBLE, "@0"),
    "CAST(x AS DOUBLE)",
    "CAST(digits AS DOUBLE)",
    written="CAST(@0 AS DOUBLE)",
)


@casts.rule(
    "CAST AS CHAR",
    "text",
    "CAST(s AS CHAR)",
    "CONVERT(i USING utf8mb4)",
    "CAST(IF(b, i, x) AS CHAR)",
    "CONCAT(IF(b, ROUND(f, 2), x), ' ', CAST(IF(b, x, f) AS SIGNED))",
    "CONCAT(CASE WHEN b THEN 0 WHEN i THEN y ELSE x END)",
    written="CAST(@0 AS CHAR)",
)
def _as_char(call: Call) -> Form | str:
    """After it, a choice among numbers is text, and no longer converts from the chosen number."""
    return everywhere(TEXT, "(@0)") if len(choices_of(call.arguments[0])) > 1 else "@0"


casts.add(
    "CAST AS CHAR",
    "text, integer!",
    everywhere(TEXT, "left(@0, @1)"),
    "CAST(s AS CHAR(2))",
    written="CAST(@0 AS CHAR(@1))",
)
casts.add(
    "CAST AS UNSIGNED",
    "integer",
    Form(
        INTEGER,
        "CAST(CAST(@0 AS UBIGINT) AS BIGINT)",
        "CASE WHEN @0 < 0 THEN CAST(concat('unsigned ', @0) AS BIGINT) ELSE @0 END",
        "CAST(CAST(0 AS UNSIGNED) + @0 AS SIGNED)",
        can_fail=True,
        guarded=everywhere(INTEGER, "CASE WHEN @0 >= 0 THEN @0 END"),
    ),
    "CAST(ABS(x) AS UNSIGNED)",
    note="A negative number is an error.",
    written="CAST(@0 AS UNSIGNED)",
)


@casts.rule(
    "CAST AS DECIMAL",
    "double|decimal|integer|text, integer!?, integer!?",
    "CAST(x AS DECIMAL(12,1))",
    "CAST(f AS DECIMAL(12,2))",
    "CAST(digits AS DECIMAL(12,1))",
    "CAST(x AS DECIMAL)",
    "CAST(i / 7 AS DECIMAL(18,6))",
    note="A number that does not fit is an error.",
    written="CAST(@0 AS DECIMAL(@1, @2))",
)
def _as_decimal(call: Call) -> Form:
    size, scale = min(call.constant(1) or 10, MAX_PRECISION), call.constant(2) or 0
    if scale > min(size, 30):
        raise RefusalError("The scale is at most the precision, and at most 30.")
    refuse_unsure(call.types[0], scale)
    _refuse_seeming_text(call)
    if may_come_from(call.arguments[0], "REGEXP_REPLACE"):
        raise RefusalError("MySQL drops the fraction of REGEXP_REPLACE here. Write CONCAT(…) around that.")
    type, name = Type("decimal", scale, precision=size), f"DECIMAL({size},{scale})"
    wide = f"CAST(@0 AS DECIMAL(65,{scale}))"
    fits = f"ABS({wide}) < {10 ** (size - scale)}"
    # MySQL would give the nearest value that fits. The sum overflows instead.
    mysql = f"{wide} + IF({fits}, 0, 9223372036854775807 + (@0 IS NOT NULL) - (@0 IS NULL))"
    if call.types[0].kind == "text":
        return _from_text(type, name, mysql, _NUMBER, fits)
    value = "CAST(@0 AS VARCHAR)" if call.types[0].kind == "double" else "@0"
    guarded = Form(type, f"TRY_CAST({value} AS {name})", f"TRY_CAST(@0 AS {name})", f"IF({fits}, {wide}, NULL)")
    return Form(type, f"CAST({value} AS {name})", f"CAST(@0 AS {name})", mysql, can_fail=True, guarded=guarded)


casts.refuse("CAST AS FLOAT", "Write CAST(… AS DOUBLE), or CAST(… AS DECIMAL(18,2)) for money.")
casts.refuse("CAST AS BINARY, CAST AS CHARACTER SET, COLLATE", "Leave it out: text compares exactly as it is.")
casts.refuse("CAST AS BOOLEAN", "Write a comparison, such as x <> 0.")
