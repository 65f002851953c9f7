"""Arithmetic. Exact numbers stay exact, and a quotient has the digits that MySQL gives it."""

from meshmart.core.column_types import MAX_PRECISION
from meshmart.mysql_dialect.places import (
    INCREMENT,
    WORD,
    fewest_places,
    quotient_places,
    sure_in_product,
    sure_in_quotient,
)
from meshmart.mysql_dialect.table import Call, Family, Form, RefusalError, everywhere
from meshmart.mysql_dialect.types import ALL_PLACES, DOUBLE, INTEGER, Type, decimal

arithmetic = Family("arithmetic", "Arithmetic")

_MOST_CARRIED = 24
_MOST_SHOWN = 30
_NARROW = 18
"""DuckDB computes in 64 bits, and overflows, if both sides have at most so many digits."""
_TRIED = {"+": "try_add", "-": "try_subtract", "*": "try_multiply"}


def _kind(call: Call) -> str:
    kinds = {type.kind for type in call.types}
    return next(kind for kind in ("double", "decimal", "integer") if kind in kinds)


def _in_doubles(call: Call) -> str | None:
    """The call again, if only one side is a double."""
    if _kind(call) == "double" and any(type.kind != "double" for type in call.types):
        return f"@0:double {call.name} @1:double"
    return None


def _exactly(place: str, scale: int, precision: int = MAX_PRECISION) -> str:
    return f"CAST({place} AS DECIMAL({precision},{scale}))"


def _overflowing(type: Type, name: str, left: str, right: str, spark_left: str) -> Form:
    """For a fact, MySQL computes whole numbers as decimals, which have room."""
    mysql = f"CAST(@0 AS DECIMAL(65,0)) {name} @1" if type.kind == "integer" else None
    guarded = Form(type, spark=f"{_TRIED[name]}({spark_left}, {right})", mysql=mysql)
    signed = f"CAST(@0 AS SIGNED) {name} CAST(@1 AS SIGNED)" if (type.kind, name) == ("integer", "-") else None
    forms = (f"{left} {name} {right}", f"{spark_left} {name} {right}", signed or f"@0 {name} @1")
    return Form(type, *forms, can_fail=True, guarded=guarded, only_overflows=True)


def _shed(call: Call) -> str | None:
    """The call again with fewer hidden digits, where they would leave too few before the point."""
    kept = [max(min(type.carried, 2 * WORD), type.scale) for type in call.types]
    if kept == [type.carried for type in call.types]:
        return None
    left, right = (
        f"MESHMART_CARRY(@{at}, {digits})" if digits < call.types[at].carried else f"@{at}"
        for at, digits in enumerate(kept)
    )
    return f"{left} {call.name} {right}"


@arithmetic.rule("MESHMART_CARRY", "decimal, integer!")
def _carry(call: Call) -> Form:
    given, carried = call.types[0], call.constant(1)
    return everywhere(decimal(given.scale, carried, sure=min(given.sure, carried)), _exactly("@0", carried))


@arithmetic.rule("+", "number, number", "i + n", "x + y", "x / 3 + y", "2000000000 + 2000000000", written="@0 + @1")
@arithmetic.rule("-", "number, number", "i - n", "x - i", "f - y", "SUM(x) OVER () - i / 7", written="@0 - @1")
@arithmetic.rule(
    "*",
    "number, number",
    "i * i",
    "x * y",
    "x * f",
    "x / 3 * 3",
    "x * x * y",
    "ROUND((x / y) * (y / 0.7), 6)",
    "(y / 0.3) * (y / 0.7)",
    written="@0 * @1",
)
def _operation(call: Call) -> Form | str:
    (a, b), kind = call.types, _kind(call)
    if kind == "double":
        return _in_doubles(call) or _overflowing(DOUBLE, call.name, "@0", "@1", "@0")
    if kind == "integer":
        return _overflowing(INTEGER, call.name, "CAST(@0 AS BIGINT)", "@1", "CAST(@0 AS BIGINT)")
    left, right = call.arguments
    sure = min(sure_in_product(left, right), sure_in_product(right, left)) if call.name == "*" else min(a.sure, b.sure)
    if call.name != "*":
        needed = max(a.digits, b.digits) + max(a.carried, b.carried)
        type = decimal(max(a.scale, b.scale), max(a.carried, b.carried), max(a.digits, b.digits) + 1, sure)
    elif a.carried + b.carried > _MOST_CARRIED:
        return _shed(call) or _long_product(a, b, sure)
    else:
        needed = a.digits + a.carried + b.digits + b.carried
        type = decimal(a.scale + b.scale, a.carried + b.carried, a.digits + b.digits, sure)
    wide = _exactly("@0", a.carried, max(a.digits + a.carried, _NARROW + 1)) if needed > _NARROW else "@0"
    return _overflowing(type, call.name, wide, "@1", "@0")


def _long_product(a: Type, b: Type, sure: int) -> Form:
    """Whole parts and fractions are multiplied apart, since 38 digits do not hold all of the product."""
    if a.carried + b.carried >= MAX_PRECISION:
        raise RefusalError("The product would have too many places. Round a factor first.")
    type = decimal(min(a.scale + b.scale, _MOST_CARRIED), _MOST_CARRIED, sure=min(sure, _MOST_CARRIED - 1))
    left, right = _exactly("@0 % 1", a.carried), _exactly("@1 % 1", b.carried)
    parts = (f"{_exactly(f'@0 - {left}', 0)} * @1", f"{left} * {_exactly(f'@1 - {right}', 0)}", f"{left} * {right}")
    exact = _exactly(" + ".join(_exactly(part, _MOST_CARRIED) for part in parts), _MOST_CARRIED)
    return Form(type, exact, exact, _exactly("@0 * @1", _MOST_CARRIED, 65))


@arithmetic.rule("NEGATIVE", "number", "-i", "-x", "-f", "- - x", "-b", written="-@0")
def _negative(call: Call) -> Form | str:
    (type,) = call.types
    return "0 - @0" if type.kind == "integer" else everywhere(type, "- @0")


def _unscaled(place: str, type: Type, more: int = 0) -> str:
    """In DuckDB, a decimal's digits as a whole number, with so many more zeros."""
    if type.carried > WORD:
        digits = f"replace(CAST({_exactly(place, type.carried)} AS VARCHAR), '.', '')"
    else:
        digits = f"{_exactly(place, type.carried)} * {10**type.carried}" if type.carried else place
    return f"(CAST({digits} AS HUGEINT) * {10**more})" if more else f"CAST({digits} AS HUGEINT)"


def _unit(scale: int) -> str:
    return f"0.{'0' * (scale - 1)}1"


@arithmetic.rule(
    "/",
    "number, number",
    "i / n",
    "x / y",
    "ROUND(x * 19 / 100, 2)",
    "ROUND(2.01 / 2, 2)",
    "f / n",
    "x / 7 / 3",
    "x / (i / 7)",
    "x / (y / 0.7)",
    "(x / y) / (i / 0.3)",
    "CAST(x / y AS DECIMAL(38,18))",
    "1 / 3 = 0.3333",
    "i / 3 * 3000000000",
    "99999999999999.99 / y",
    "ROUND(x / (i * 100000000.5 / 0.7), 6)",
    "x / 1.19 / n * 100",
    "x / (1 + COALESCE(y, 0)) * y",
    "ROUND((i / n - 1) / 7 * 100, 6)",
    note="Exact, with four more digits than the left side, and further ones for what is computed from it. "
    "Dividing by zero gives NULL.",
    written="@0 / @1",
)
def _quotient(call: Call) -> Form | str:
    a, b = call.types
    if _kind(call) == "double":
        return _in_doubles(call) or Form(DOUBLE, "@0 / NULLIF(@1, 0)", "try_divide(@0, @1)", "@0 / @1")
    if again := _shed(call):
        return again
    in_mysql = quotient_places(a.carried, b.carried)
    carried = min(in_mysql, 2 * WORD)
    kept = min(carried, fewest_places(*call.arguments))
    sure = min(sure_in_quotient(*call.arguments), kept if kept < in_mysql else ALL_PLACES)
    type = decimal(min(a.scale + INCREMENT, carried), carried, sure=sure)
    return Form(type, _divided_in_duckdb(a, b, carried), _divided_in_spark(a, b, carried), _divided_in_mysql(carried))


def _long_division(left: str, right: str, div: str, carried: int, scale: int) -> dict[int, str]:
    """The whole part, and then some places at a time, each by its last place. The rest is cut off, as in MySQL.

    A remainder must have room for a step's digits, beside the places of both sides.
    """
    parts, step = {}, WORD if scale <= WORD else 6
    for place in range(0, carried + 1, step):
        parts[place] = f"({left} {div} {right})"
        left = f"{left} % {right} * {10**step}"
    return parts


def _divided_in_mysql(carried: int) -> str:
    """MySQL 9.6 rounds a quotient to the places that it shows, so it is made to show all that it can."""
    dividend = _exactly("@0", _MOST_SHOWN - INCREMENT, 65)
    return _exactly(f"TRUNCATE({dividend} / @1, {carried})", carried, 65)


def _divided_in_duckdb(a: Type, b: Type, carried: int) -> str:
    """Its own quotient is a double."""
    if a.carried <= carried + b.carried <= _MOST_CARRIED:
        whole = f"{_unscaled('@0', a, carried + b.carried - a.carried)} // NULLIF({_unscaled('@1', b)}, 0)"
    else:
        scale = max(a.carried, b.carried)
        left, right = _unscaled("@0", a, scale - a.carried), f"NULLIF({_unscaled('@1', b, scale - b.carried)}, 0)"
        parts = _long_division(left, right, "//", carried, scale)
        whole = " + ".join(f"{part} * {10 ** (carried - place)}" for place, part in parts.items())
    return f"{_exactly(whole, 0)} * {_unit(carried)}"


def _divided_in_spark(a: Type, b: Type, carried: int) -> str:
    """Its own quotient is rounded, at a place that depends on the types."""
    scale = max(a.carried, b.carried)
    parts = _long_division(_exactly("@0", scale), f"NULLIF({_exactly('@1', scale)}, 0)", "div", carried, scale)
    return _exactly(" + ".join(f"{part} * {_unit(place)}" if place else part for place, part in parts.items()), carried)


@arithmetic.rule(
    "DIV", "number, number", "i DIV n", "19.99 DIV 2", "x DIV y", "ROUND(x) DIV 3", "f DIV 0.5", written="@0 DIV @1"
)
def _whole_quotient(call: Call) -> Form | str:
    a, b = call.types
    if _kind(call) == "double":
        left, right = (
            _exactly(f"@{at}", 16) if one.kind == "double" else f"@{at}" for at, one in enumerate(call.types)
        )
        return f"{left} DIV {right}"
    scale = max(a.carried, b.carried)
    left, right = _unscaled("@0", a, scale - a.carried), _unscaled("@1", b, scale - b.carried)
    duckdb = f"CAST({left} // NULLIF({right}, 0) AS BIGINT)" if _kind(call) == "decimal" else "@0 // NULLIF(@1, 0)"
    return Form(INTEGER, duckdb, f"{_exactly('@0', scale)} div NULLIF({_exactly('@1', scale)}, 0)", "@0 DIV @1")


@arithmetic.rule(
    "MOD", "number, number", "i % n", "MOD(x, y)", "x MOD 2", "x % 0.5 = 0", "f % 2", note="Also `a % b` and `a MOD b`."
)
def _remainder(call: Call) -> Form | str:
    (a, b), kind = call.types, _kind(call)
    if kind != "decimal":
        return _in_doubles(call) or Form(Type(kind), "@0 % NULLIF(@1, 0)", "try_mod(@0, @1)", "@0 % @1")
    type = decimal(
        max(a.scale, b.scale), max(a.carried, b.carried), sure=min(a.sure, sure_in_product(*call.arguments[::-1]))
    )
    exact = f"{_exactly('@0', type.carried)} % NULLIF({_exactly('@1', type.carried)}, 0)"
    # MariaDB would give a negative zero, which is not equal to 0.
    return Form(type, exact, exact, "@0 % @1", "@0 % @1 * 1")


arithmetic.refuse("+, -", "For dates write DATEDIFF(a, b), d + INTERVAL 1 DAY, or CAST(d AS SIGNED) for its digits.")
arithmetic.refuse("^", "It is a bitwise XOR. For a power write POW(a, b).")
