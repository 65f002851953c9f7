"""Functions of numbers."""

import math

from meshmart.mysql_dialect.places import refuse_unsure
from meshmart.mysql_dialect.table import Call, Family, Form, RefusalError, everywhere, off_mysql
from meshmart.mysql_dialect.types import DOUBLE, INTEGER, decimal

numbers = Family("numbers", "Numbers")

numbers.rule("ABS", "number", "ABS(i)", "ABS(x)", "ABS(f)", "ABS(x / 3)")(lambda call: Form(call.types[0]))
numbers.add("SIGN", "number", off_mysql(INTEGER, "CAST(sign(@0) AS BIGINT)"), "SIGN(x)", "SIGN(f)", "SIGN(i)")


@numbers.rule(
    "FLOOR, CEIL, CEILING", "number", "FLOOR(x)", "CEIL(x)", "CEILING(f)", "FLOOR(i / 7)", "FLOOR(f)", "CEIL(i)"
)
def _whole(call: Call) -> Form | str:
    if (kind := call.types[0].kind) == "integer":
        return "@0"
    name = "floor" if call.name == "FLOOR" else "ceil"
    if kind == "decimal":
        return off_mysql(INTEGER, f"CAST({name}(@0) AS BIGINT)", f"CAST({name}(@0) AS SIGNED)")
    # Spark's own gives a whole number, which may not have room, and has no negative zero.
    spark = f"CASE WHEN abs(@0) >= 1e18 THEN @0 WHEN {name}(@0) = 0 THEN @0 * 0 ELSE CAST({name}(@0) AS DOUBLE) END"
    return Form(DOUBLE, f"{name}(@0)", spark)


def _places(call: Call) -> int:
    if abs(places := call.constant(1) or 0) > 18:
        raise RefusalError("Give at most 18 places.")
    return places


def _in_steps(whole: str, places: int) -> str:
    """MySQL shifts a double, makes it whole, and shifts it back."""
    there, back = ("*", "/") if places >= 0 else ("/", "*")
    return f"{whole.replace('@0', f'(@0 {there} 1e{abs(places)})')} {back} 1e{abs(places)}"


@numbers.rule(
    "ROUND",
    "number, integer!?",
    "ROUND(x)",
    "ROUND(x, 1)",
    "ROUND(y, 2)",
    "ROUND(x, -1)",
    "ROUND(i, -1)",
    "ROUND(i, 2)",
    "ROUND(f)",
    "ROUND(f, 2)",
    "ROUND(f, -1)",
    "ROUND(i / 7, 6)",
    "CONCAT(ROUND(x, 4))",
    note="An exact half goes away from zero, and a double's to the even number. It adds no places.",
)
def _round(call: Call) -> Form | str:
    type, places = call.types[0], _places(call)
    if type.kind == "double":
        # DuckDB's round_even does not stay a double.
        nearest = "(CASE WHEN abs(@0 - trunc(@0)) = 0.5 THEN 2 * round(@0 / 2) ELSE round(@0) END)"
        return Form(DOUBLE, _in_steps(nearest, places), _in_steps("rint(@0)", places), _in_steps("ROUND(@0)", places))
    if type.kind == "integer":
        return "@0" if places >= 0 else f"CAST(ROUND(@0:decimal, {places}) AS SIGNED)"
    places = min(places, type.scale)
    refuse_unsure(type, places)
    return everywhere(decimal(max(places, 0), digits=type.digits + 1), f"ROUND(@0, {places})")


@numbers.rule(
    "TRUNCATE",
    "number, integer!",
    "TRUNCATE(x, 1)",
    "TRUNCATE(y, 0)",
    "TRUNCATE(i, -1)",
    "TRUNCATE(f, 1)",
    "TRUNCATE(x / 7, 8)",
    "TRUNCATE(x, -2)",
)
def _truncate(call: Call) -> Form | str:
    type, places = call.types[0], _places(call)
    if type.kind == "double":
        return _in_steps("IF(@0 < 0, CEIL(@0), FLOOR(@0))", places)
    if type.kind == "integer":
        return "@0" if places >= 0 else f"@0 - @0 % {10**-places}"
    places = min(places, type.scale)
    step = f"0.{'0' * (places - 1)}1" if places > 0 else str(10**-places)
    return f"ROUND(@0 - @0 % {step}, {max(places, 0)})"


def _within(domain: str, value: str) -> Form:
    """NULL outside the domain, where DuckDB would stop, Spark give NaN, and MySQL refuse to write a table."""
    return everywhere(DOUBLE, f"CASE WHEN {domain} THEN {value} END")


def _finite(value: str) -> Form:
    """MySQL stops at a result that is no number, and so do the others."""
    stop = f"CAST(CAST({value} AS BIGINT) AS DOUBLE)"
    checked = f"CASE WHEN abs({value}) < CAST('inf' AS DOUBLE) THEN {value} ELSE {stop} END"
    return Form(DOUBLE, checked, checked)


numbers.add("SQRT", "double", _within("@0 >= 0", "sqrt(@0)"), "SQRT(x)")
numbers.add("LN, LOG", "double", _within("@0 > 0", "ln(@0)"), "LN(x)", "LOG(i)")
numbers.add("LOG", "double, double", "LN(@1) / LN(@0)", "LOG(n, x)")
numbers.add("LOG2", "double", _within("@0 > 0", "log2(@0)"), "LOG2(x)")
numbers.add("LOG10", "double", _within("@0 > 0", "log10(@0)"), "LOG10(i)")
numbers.add("EXP", "double", _finite("exp(@0)"), "EXP(n)")
numbers.add("POW, POWER", "double, double", _finite("pow(@0, @1)"), "POW(x, 2)", "POWER(2, n)", "POW(ABS(x), 0.5)")
numbers.add("SIN, COS, TAN, ATAN", "double", Form(DOUBLE), "SIN(x)", "COS(y)", "TAN(f)", "ATAN(i)")
numbers.add("ASIN", "double", _within("abs(@0) <= 1", "asin(@0)"), "ASIN(y)")
numbers.add("ACOS", "double", _within("abs(@0) <= 1", "acos(@0)"), "ACOS(y)")
numbers.add("ATAN2, ATAN", "double, double", everywhere(DOUBLE, "atan2(@0, @1)"), "ATAN2(x, y)", "ATAN(i, 2)")
numbers.add("PI", "", f"{math.pi}e0", "PI() * 1e0 + 0e0 > 3.14159265")
numbers.add("RADIANS", "double", f"@0 * {math.pi / 180}e0", "RADIANS(x)")
numbers.add("DEGREES", "double", f"@0 * {180 / math.pi}e0", "DEGREES(y)")
numbers.add("RAND", "", Form(DOUBLE, "random()"), "RAND() < 1", note="Only in reports, audits and `meshmart sql`.")


@numbers.rule("&", "integer, integer", "ABS(i) & 5", "i & 6", note="One side must not be negative.", written="@0 & @1")
@numbers.rule("|", "integer, integer", "ABS(i) | 5", note="Neither side may be negative.", written="@0 | @1")
def _bits(call: Call) -> str:
    """MySQL's result has no sign, and would not fit where ours is negative."""
    return f"CAST(MESHMART_BITS(@0, @1, '{call.name}') AS UNSIGNED)"


@numbers.rule("MESHMART_BITS", "integer, integer, text!")
def _signed_bits(call: Call) -> Form:
    bits = f"@0 {call.constant(2)} @1"
    return Form(INTEGER, bits, bits, f"CAST({bits} AS SIGNED)")


numbers.refuse("<<, >>, BITWISENOT, BIT_COUNT", "Multiply by a power of two, or divide by one with DIV.")
numbers.refuse("TRUNC", "Write TRUNCATE(x, 0).")
